"""The main program of the child process that holds a Ray node, for the service or for a runner."""

import os
import pickle
import shutil
import ssl
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import ray
from cachetools import TTLCache
from ray.exceptions import AuthenticationError, RayError

from bisectrix_runner.contract import Runner
from bisectrix_runner.pools.pool import PoolError
from bisectrix_runner.pools.ray import rpc
from bisectrix_runner.pools.ray.calls import RunnerState
from bisectrix_runner.pools.ray.joining import CONTRACT, why_incompatible
from bisectrix_runner.pools.ray.process import ERROR, SOCKET, JoinRefused, NodeSpec, kill_session
from bisectrix_runner.pools.ray.quiet_start import ClusterStore, QuietNode, connect_driver
from bisectrix_runner.pools.ray.tls import shake_hands

# These keys, and the JSON under them, are read across versions: never change them.
_SERVICE, _REFUSED = "service", "refused/"
_CONTRACT_LABEL = "bisectrix/contract"
_SECONDS_LISTED_AS_REFUSED = 3600
_SECONDS_TO_WAIT_FOR_SERVICE = 30  # its cluster answers a little before it is ready
_POLL_SECONDS = 0.5
# A runner's node has only this resource, so Ray places nobody else's work on it.
_SLOTS = "bisectrix_slots"
# Beside a thread for each run: those for builds, for `watch` and for short calls.
_SPARE_THREADS = 32


def main() -> NoReturn:
    spec, folder = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, args=(folder,), daemon=True).start()
    try:
        (_run_runner_node if spec.slots else _run_service_node)(spec, folder)
    except Exception as error:
        traceback.print_exc()
        if not isinstance(error, PoolError):
            error = PoolError(f"Ray's node failed: {str(error).strip()[:500] or repr(error)}")
        (folder / ERROR).write_bytes(pickle.dumps(error))
    finally:
        kill_session(os.getpid())
        os._exit(1)


def _end_with_parent(folder: Path) -> None:
    os.read(0, 1)  # returns when the parent dies
    kill_session(os.getpid())
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _connect(spec: NodeSpec) -> ClusterStore:
    address = "{} port {}".format(*spec.cluster)
    try:
        shake_hands(spec.cluster)
        store = ClusterStore(spec)
        store.get(_SERVICE)
    except (AuthenticationError, ssl.SSLCertVerificationError):
        raise JoinRefused(
            f"The cluster at {address} refused the token. Set BISECTRIX_RAY_TOKEN to the "
            "cluster's own, which a service keeps in the file ray-token in its home."
        ) from None
    except (RayError, OSError) as error:
        raise PoolError(
            f"What answers at {address} is not a Ray cluster with TLS ({error}). Give the "
            "cluster's port, which is not that of the service's pages, or upgrade the service."
        ) from None
    return store


def _run_runner_node(spec: NodeSpec, folder: Path) -> NoReturn:
    store = _connect(spec)
    deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_SERVICE
    while not _check_versions(store, spec):
        if time.monotonic() > deadline:
            raise PoolError("The cluster has no service yet. Start `bisectrix serve --pool ray`.")
        time.sleep(_POLL_SECONDS)
    node = QuietNode(spec, folder, {_CONTRACT_LABEL: spec.versions[CONTRACT]}, {_SLOTS: spec.slots})
    while True:
        time.sleep(_POLL_SECONDS)
        node.check_alive()
        # A cluster that the service only joined outlives it, and may see it upgraded.
        with suppress(RayError):
            _check_versions(store, spec)


def _check_versions(store: ClusterStore, spec: NodeSpec) -> bool:
    """False if no service has stored its versions yet. If they differ, tells it and raises."""
    service = store.get(_SERVICE)
    if service and (reason := why_incompatible(spec.name, spec.versions, service)):
        store.put(_REFUSED + spec.name, spec.versions)
        raise JoinRefused(reason)
    return bool(service)


def _run_service_node(spec: NodeSpec, folder: Path) -> NoReturn:
    if not spec.head:
        _connect(spec)  # with a wrong token, a node would retry for minutes
    node = QuietNode(spec, folder, {}, {})
    store = _connect(spec)
    connect_driver(spec, folder)
    store.put(_SERVICE, spec.versions)
    rpc.RpcServer(folder / SOCKET, ServiceDriver(spec, store))
    while True:
        time.sleep(_POLL_SECONDS)
        node.check_alive()


class RunnerActor:
    """Passes each call on to the agent, which cancels its work if the actor dies."""

    def call(self, method: str, *arguments: object) -> Iterator[object]:
        values = rpc.stream(Path(os.environ[rpc.SOCKET_VARIABLE]), method, *arguments)
        yield from (value for value in values if value is not None)


class ServiceDriver:
    """What the service can ask of its node. When that ends, so do the actors that it owns."""

    def __init__(self, spec: NodeSpec, store: ClusterStore) -> None:
        self._versions, self._store = spec.versions, store
        self._class: Any = ray.remote(RunnerActor)
        self._actors: dict[str, Any] = {}

    def watch(self, node_id: str) -> Iterator[RunnerState | None]:
        """Creates the node's actor, which lives until it fails or the caller hangs up."""
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        node = next(one for one in nodes if one["NodeID"] == node_id)
        slots = int(node["Resources"][_SLOTS])
        try:
            actor = self._class.options(
                name=node_id,  # unique in the cluster, so a runner works for one service
                namespace="bisectrix",
                label_selector={"ray.io/node-id": node_id},
                num_cpus=0,
                resources={_SLOTS: slots},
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

    def watch_cluster(self) -> Iterator[tuple[set[str], dict[str, str]]]:
        """The id of each runner's node, and by name why any other runner could not join."""
        refused = TTLCache[str, str](maxsize=1024, ttl=_SECONDS_LISTED_AS_REFUSED)
        while True:
            with suppress(RayError):  # a slow answer is no reason to drop every run
                for name, versions in self._store.pop_all(_REFUSED).items():
                    if versions and (reason := why_incompatible(name, versions, self._versions)):
                        refused[name] = reason
            runners = {
                node["NodeID"]: node["NodeName"]
                for node in ray.nodes()  # type: ignore[no-untyped-call]
                if node["Alive"] and node["Labels"].get(_CONTRACT_LABEL) == self._versions[CONTRACT]
            }
            for name in runners.values():
                refused.pop(name, None)  # it has been upgraded
            yield set(runners), dict(refused)
            time.sleep(_POLL_SECONDS)
