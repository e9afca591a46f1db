"""Known bugs: which jobs are one bug, and what their runs say about each release."""
