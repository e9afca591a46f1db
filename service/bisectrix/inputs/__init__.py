"""Reads reproducers as people have them: notebooks, folders, archives and attached files.

A file is passed around as its name and a path to read it from. The name is a stranger's, and is
never used as a path on this machine.
"""
