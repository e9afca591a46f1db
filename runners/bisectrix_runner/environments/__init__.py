"""Interpreters, wheels and compilers: fetched once, kept in the cache, mounted read-only."""
