"""Interpreters, wheels and compilers: fetched once, kept in the cache, mounted read-only."""

from bisectrix_runner.environments.cache import Cache, Share, Usage

__all__ = ["Cache", "Share", "Usage"]
