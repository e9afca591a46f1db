"""The pool of many machines.

    service: RayPool - node process (gateway) ==Ray== relay actor - Agent - Executor :runner

Ray knows who is in the cluster, notices who has died, checks the token and carries the bytes. It
ends a process that loses its cluster, so only the node processes load it, and they are restarted.
"""

from bisectrix_runner.pools.ray.agent import Agent
from bisectrix_runner.pools.ray.pool import RayPool

__all__ = ["Agent", "RayPool"]
