"""The former home of these names, until their last importers have moved."""

from bisectrix_runner.pools.pool import Pool, PoolError

__all__ = ["Pool", "PoolError"]
