"""Starts a Ray node that contacts nothing outside its cluster. All of Ray's private API is here.

Even with the dashboard and usage statistics off, `ray start` and `ray.init` start an API server
that probes the clouds' metadata addresses. No public option leaves it out.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._raylet import GcsClient, build_address  # type: ignore[attr-defined]

from bisectrix_runner.pools.pool import PoolError
from bisectrix_runner.pools.ray.process import NodeSpec

_NAMESPACE = b"bisectrix"
_TIMEOUT_SECONDS = 5


class QuietNode(Node):
    def __init__(
        self, spec: NodeSpec, folder: Path, labels: Mapping[str, str], resources: Mapping[str, int]
    ) -> None:
        params = RayParams(
            node_name=spec.name,
            node_ip_address=spec.host,
            gcs_address=None if spec.head else build_address(*spec.cluster),
            gcs_server_port=spec.cluster[1] if spec.head else None,
            labels=dict(labels),
            resources=dict(resources),
            num_cpus=0,
            num_gpus=0,
            object_store_memory=80 << 20,  # the least that Ray accepts
            plasma_directory=str(folder),
            temp_dir=str(folder),
            no_monitor=True,
            include_dashboard=False,
            include_log_monitor=False,  # type: ignore[arg-type]
        )
        super().__init__(params, head=spec.head)

    def start_api_server(self, *_: Any, **__: Any) -> None:
        pass

    def check_alive(self) -> None:
        if dead := self.dead_processes():  # type: ignore[no-untyped-call]
            raise PoolError(f"Ray's {dead[0][0]} ended, as it does when it loses its cluster.")


def connect_driver(spec: NodeSpec, folder: Path) -> None:
    address = build_address(*spec.cluster)
    ray.init(address, log_to_driver=False, _node_ip_address=spec.host, _temp_dir=str(folder))


class ClusterStore:
    """The cluster's key-value store. Unlike an actor, any version of Ray can reach it."""

    def __init__(self, spec: NodeSpec) -> None:
        self._gcs = GcsClient(address=build_address(*spec.cluster))

    def get(self, key: str) -> Any:
        value = self._gcs.internal_kv_get(key.encode(), _NAMESPACE, _TIMEOUT_SECONDS)
        return json.loads(value or "null")

    def put(self, key: str, value: object) -> None:
        data = json.dumps(value).encode()
        self._gcs.internal_kv_put(key.encode(), data, True, _NAMESPACE, _TIMEOUT_SECONDS)

    def pop_all(self, prefix: str) -> dict[str, Any]:
        """By the rest of each key."""
        keys = self._gcs.internal_kv_keys(prefix.encode(), _NAMESPACE, _TIMEOUT_SECONDS)
        values = {key.decode().removeprefix(prefix): self.get(key.decode()) for key in keys}
        for key in keys:
            self._gcs.internal_kv_del(key, False, _NAMESPACE, _TIMEOUT_SECONDS)
        return values
