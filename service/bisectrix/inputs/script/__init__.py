"""Reads a submitted script without running it: its language, header, imports and needs."""
