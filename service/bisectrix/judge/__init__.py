"""Reads what a run printed: tracebacks, set-up failures, times, and output to compare."""
