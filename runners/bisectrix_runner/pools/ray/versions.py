"""The versions that the service and a runner must share."""

import platform
import sys
from collections.abc import Mapping
from importlib import metadata

from bisectrix_runner import contract
from bisectrix_runner.pools.interface import PoolError

Versions = Mapping[str, str]
CONTRACT = "Bisectrix contract"


def own_versions() -> Versions:
    try:
        ray = metadata.version("ray")
    except metadata.PackageNotFoundError:
        raise PoolError(
            "Many machines need Ray, which is not installed. Run `pip install '.[ray]'` in a clone."
        ) from None
    return {
        CONTRACT: str(contract.CONTRACT_VERSION),
        "Ray": ray,
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "the processor": platform.machine(),  # the service chooses wheels for its own
    }


def why_incompatible(name: str, runner: Versions, service: Versions) -> str | None:
    parts = [part for part in service if runner.get(part) != service[part]]
    if not parts:
        return None
    has = " and ".join(f"{part} {runner.get(part, 'unknown')}" for part in parts)
    wanted = " and ".join(f"{part} {service[part]}" for part in parts)
    return (
        f"The runner {name} has {has}, and the service has {wanted}. Install the service's "
        f"release of bisectrix[ray] on the runner, with Ray {service['Ray']} and "
        f"Python {service['Python']}."
    )
