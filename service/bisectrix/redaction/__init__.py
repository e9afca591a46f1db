"""Keeps secrets, and the operator's addresses, out of what is stored and shown."""
