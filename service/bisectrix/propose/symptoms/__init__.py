"""Reads what a report says that the bug looks like. Runs decide which of its quotes is the bug."""
