"""What a runner and the service send each other, and the versions that they must share.

A change here, or in the methods of `RunnerApi`, must raise CONTRACT_VERSION.
"""

import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata

from bisectrix_runner import contract
from bisectrix_runner.contract import NoRun, Outcome, Runner
from bisectrix_runner.pools.interface import PoolError

Versions = Mapping[str, str]
CONTRACT = "Bisectrix contract"


@dataclass(frozen=True)
class ClusterState:
    runner_nodes: frozenset[str]  # Ray's id of each
    incompatible: Mapping[str, str]  # why a runner could not join, by its name


@dataclass(frozen=True)
class RunnerState:
    runner: Runner
    draining: bool = False
    taken: bool = False  # by another service on the same cluster


@dataclass(frozen=True)
class FileRequest:
    """Asks for the first batch of these files of the service. With no URL, for the next batch."""

    urls: tuple[str, ...] = ()


# Chunks of the requested files, in order. An empty chunk ends a file.
FileBatch = list[bytes] | NoRun


@dataclass(frozen=True)
class Finished:
    outcome: Outcome | None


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
