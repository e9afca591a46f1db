"""Programs that run inside a sandbox, on any Python from 3.6, with its standard library alone."""
