"""The process that holds a Ray node, on the service's machine or on a runner."""

import asyncio
import json
import os
import shutil
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import ray
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._raylet import GcsClient, build_address  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError, RayError

from bisectrix_runner.pools.interface import PoolError
from bisectrix_runner.pools.ray.process import Membership, NodeSpec, Rejected, end_session
from bisectrix_runner.pools.ray.tunnel import Gateway
from bisectrix_runner.pools.ray.versions import why_incompatible

# These keys, and the JSON under them, are read across versions: never change them.
_NAMESPACE, _SERVICE, _REFUSED = b"bisectrix", b"service", b"refused/"
_CONTRACT_LABEL = "bisectrix/contract"
_REFUSAL_SECONDS = 3600  # how long a refused runner stays listed
_SERVICE_SECONDS = 30  # a service's cluster answers a little before the service is ready
_ASK_SECONDS = 5


class _QuietNode(Node):
    """Why this is not `ray start`: even with the dashboard and usage statistics off, that starts
    a process which probes the clouds' metadata addresses."""

    def start_api_server(self, *_: Any, **__: Any) -> None:
        pass


def main(descriptor: int) -> NoReturn:
    line = Connection(descriptor)
    spec, folder = line.recv()
    threading.Thread(target=_end_with_parent, args=(line, folder), daemon=True).start()
    try:
        if spec.agent:
            _be_runner(spec, folder)
        else:
            asyncio.run(_be_service(spec, folder, line))
    except Exception as error:
        traceback.print_exc()
        if not isinstance(error, PoolError):
            error = PoolError(f"Ray's node failed: {str(error).strip()[:500] or repr(error)}")
        with suppress(OSError):
            line.send(error)
    _end(folder)


def _end_with_parent(line: Connection, folder: Path) -> None:
    line.poll(None)
    _end(folder)


def _end(folder: Path) -> NoReturn:
    end_session(os.getpid())
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _connect(spec: NodeSpec) -> Any:
    address = build_address(*spec.cluster)
    try:
        cluster = GcsClient(address=address)
        _get(cluster, _SERVICE)
    except AuthenticationError:
        raise Rejected(
            f"The cluster at {address} refused the token. Set BISECTRIX_RAY_TOKEN to the "
            "cluster's own, which a service keeps in the file ray-token in its home."
        ) from None
    except RayError as error:
        raise PoolError(
            f"What answers at {address} is not a Ray cluster ({error}). "
            "Give the cluster's port, which is not that of the service's pages."
        ) from None
    return cluster


def _get(cluster: Any, key: bytes) -> Any:
    return json.loads(cluster.internal_kv_get(key, _NAMESPACE, _ASK_SECONDS) or "null")


def _put(cluster: Any, key: bytes, value: object) -> None:
    cluster.internal_kv_put(key, json.dumps(value).encode(), True, _NAMESPACE, _ASK_SECONDS)


def _start(spec: NodeSpec, folder: Path) -> Node:
    # It offers Ray no resources, so that nothing but its relay is ever placed on it.
    params = RayParams(
        node_name=spec.name,
        node_ip_address=spec.host,
        gcs_address=None if spec.head else build_address(*spec.cluster),
        gcs_server_port=spec.cluster[1] if spec.head else None,
        labels={_CONTRACT_LABEL: spec.versions["Bisectrix contract"]} if spec.agent else {},
        num_cpus=0,
        num_gpus=0,
        object_store_memory=80 << 20,
        plasma_directory=str(folder),
        temp_dir=str(folder),
        no_monitor=True,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
    )
    return _QuietNode(params, head=spec.head)


def _check_alive(node: Node) -> None:
    if dead := node.dead_processes():  # type: ignore[no-untyped-call]
        raise PoolError(f"Ray's {dead[0][0]} ended, as it does when it loses its cluster.")


def _be_runner(spec: NodeSpec, folder: Path) -> NoReturn:
    cluster = _connect(spec)
    deadline = time.monotonic() + _SERVICE_SECONDS
    while not _check_versions(cluster, spec):
        if time.monotonic() > deadline:
            raise PoolError("The cluster has no service yet. Start `bisectrix serve --pool ray`.")
        time.sleep(0.2)
    node = _start(spec, folder)
    while True:
        time.sleep(1)
        _check_alive(node)
        # A cluster that the service only joined outlives it, and may see it upgraded.
        with suppress(RayError):
            _check_versions(cluster, spec)


def _check_versions(cluster: Any, spec: NodeSpec) -> bool:
    """Whether a service has been here. A runner that is refused tells the service so."""
    service = _get(cluster, _SERVICE)
    if service and (reason := why_incompatible(spec.name, spec.versions, service)):
        _put(cluster, _REFUSED + spec.name.encode(), dict(spec.versions))
        raise Rejected(reason)
    return bool(service)


async def _be_service(spec: NodeSpec, folder: Path, line: Connection) -> NoReturn:
    if not spec.head:
        _connect(spec)
    node = _start(spec, folder)
    cluster = _connect(spec)
    ray.init(
        build_address(*spec.cluster),
        log_to_driver=False,
        _node_ip_address=spec.host,
        _temp_dir=str(folder),
    )
    _put(cluster, _SERVICE, dict(spec.versions))
    gateway = Gateway(folder / "gateway")
    await gateway.open()
    refusals: dict[str, tuple[str, float]] = {}
    reported = None
    while True:
        _check_alive(node)
        nodes = await asyncio.to_thread(_runner_nodes, spec)
        await asyncio.to_thread(_collect_refusals, cluster, spec, refusals)
        gateway.keep(nodes)
        refused = {name: reason for name, (reason, _) in refusals.items()}
        if (membership := Membership(gateway.path, nodes, refused)) != reported:
            line.send(reported := membership)
        await asyncio.sleep(0.5)


def _runner_nodes(spec: NodeSpec) -> frozenset[str]:
    return frozenset(
        node["NodeID"]
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"]
        if node["Labels"].get(_CONTRACT_LABEL) == spec.versions["Bisectrix contract"]
    )


def _collect_refusals(cluster: Any, spec: NodeSpec, known: dict[str, tuple[str, float]]) -> None:
    with suppress(RayError):  # a slow answer is no reason to drop every run
        for key in cluster.internal_kv_keys(_REFUSED, _NAMESPACE, _ASK_SECONDS):
            name, versions = key.removeprefix(_REFUSED).decode(), _get(cluster, key)
            cluster.internal_kv_del(key, False, _NAMESPACE, _ASK_SECONDS)
            if versions and (reason := why_incompatible(name, versions, spec.versions)):
                known[name] = reason, time.monotonic()
    for name, (_, when) in list(known.items()):
        if time.monotonic() - when > _REFUSAL_SECONDS:
            del known[name]
