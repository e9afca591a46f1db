"""Where tasks run: on this machine, or on many through Ray."""
