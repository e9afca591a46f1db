"""Facts about packages, CUDA and GPUs, kept in TOML files, and the functions that look them up.

Nothing here reads anything but those files. Each starts with a comment that describes it.
"""
