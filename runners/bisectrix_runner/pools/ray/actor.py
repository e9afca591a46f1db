"""The Ray actor on each runner, and the service's Ray driver that creates and calls them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray

from bisectrix_runner.contract import Runner
from bisectrix_runner.pools.ray import rpc
from bisectrix_runner.pools.ray.messages import RunnerState
from bisectrix_runner.pools.ray.process import SOCKET_VARIABLE

# A runner's node has only this resource, so Ray places nobody else's work on it.
SLOTS = "bisectrix_slots"
# Beside a thread for each run: those for builds, for `watch` and for short calls.
_SPARE_THREADS = 32


class RunnerActor:
    """Passes each call on to the agent's `RunnerApi`, which cancels its work if the actor dies."""

    def call(self, method: str, *arguments: object) -> Iterator[object]:
        values = rpc.stream(Path(os.environ[SOCKET_VARIABLE]), method, *arguments)
        yield from (value for value in values if value is not None)


class ActorHandles:
    """Owns the actors. When its process ends, Ray ends them, and the runners are free again."""

    def __init__(self) -> None:
        self._class: Any = ray.remote(RunnerActor)
        self._actors: dict[str, Any] = {}

    def watch(self, node_id: str) -> Iterator[RunnerState | None]:
        """Creates the node's actor, which lives until it fails or the caller hangs up."""
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        node = next(one for one in nodes if one["NodeID"] == node_id)
        slots = int(node["Resources"][SLOTS])
        try:
            actor = self._class.options(
                name=node_id,  # unique in the cluster, so a runner works for one service
                namespace="bisectrix",
                label_selector={"ray.io/node-id": node_id},
                num_cpus=0,
                resources={SLOTS: slots},
                max_concurrency=slots + _SPARE_THREADS,
            ).remote()
        except ValueError:  # the name is in use
            if node_id not in self._actors:
                yield RunnerState(Runner(node["NodeName"], {}), taken=True)
            return
        self._actors[node_id] = actor
        try:
            states = actor.call.remote("watch")
            while True:
                is_ready = ray.wait([states], timeout=rpc.POLL_SECONDS)[0]
                yield ray.get(next(states)) if is_ready else None
        finally:
            ray.kill(actor)  # this also fails its other calls
            del self._actors[node_id]

    def call(self, node_id: str, method: str, *arguments: object) -> Iterator[object]:
        """Raises Ray's error if the actor or its node dies. No call is retried."""
        yield from map(ray.get, self._actors[node_id].call.remote(method, *arguments))
