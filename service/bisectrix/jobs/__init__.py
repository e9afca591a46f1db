"""The loop: ask the search, run, store, repeat. The CLI and the service both go through `Jobs`."""
