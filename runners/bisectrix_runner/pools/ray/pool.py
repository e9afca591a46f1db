"""The service's pool of runners, reached through Ray."""

import ipaddress
import logging
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import OnProgress, Outcome, Task
from bisectrix_runner.pools.dispatch import Dispatcher
from bisectrix_runner.pools.interface import PoolError, PoolStatus
from bisectrix_runner.pools.ray import addresses, rpc
from bisectrix_runner.pools.ray.messages import ClusterState, own_versions
from bisectrix_runner.pools.ray.process import SOCKET, NodeSpec, node_process
from bisectrix_runner.pools.ray.roster import Roster
from bisectrix_runner.pools.ray.rpc import socket_folder

log = logging.getLogger(__name__)
_START_SECONDS = 120
_RETRY_SECONDS = 1.0


class RayPool(Dispatcher):
    """Starts a cluster at `host` and `port`, or joins the one at `address`.

    This machine runs no task unless a runner is started on it too, so only `config.sandbox`
    counts. A task waits up to `patience` seconds for a runner that has left, or for the first one.
    """

    def __init__(
        self,
        config: RunnerConfig,
        *,
        address: str | None,
        host: str,
        port: int,
        token: str,
        state_dir: Path,
        patience: float = 300.0,
    ) -> None:
        super().__init__(patience)
        self._versions = own_versions()
        self._address = addresses.parse_address(address) if address else None
        self._host, self._port = addresses.own_address(host), port
        self._token = addresses.checked_token(token)
        self._log = state_dir / "ray.log"
        self._roster = Roster(self, config.sandbox, state_dir / "runners.json")
        self._leaving = threading.Event()
        self._started: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._keep_node_running, name="bisectrix-ray", daemon=True
        )
        self._thread.start()
        try:
            self._started.result()
        except BaseException:
            self.close()
            raise

    def status(self) -> PoolStatus:
        status = super().status()
        return replace(status, runners=status.runners + self._roster.refused())

    def submit(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        return super().submit(_with_base_needs(task), on_progress)

    def prepare(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        return super().prepare(_with_base_needs(task), on_progress)

    def close(self) -> None:
        super().close()
        self._leaving.set()
        self._thread.join()

    def _keep_node_running(self) -> None:
        logged = None
        while not self._leaving.is_set():
            try:
                self._run_node()
            except Exception as error:
                if not self._started.done():
                    if isinstance(error, OSError):
                        error = PoolError(f"Ray's node cannot be started: {error}.")
                    self._started.set_exception(error)
                    return
                if str(error) != logged:
                    log.error("%s Starting again.", logged := str(error))
            self._roster.update(Path(), ClusterState(frozenset(), {}))
            self._leaving.wait(_RETRY_SECONDS)

    def _spec(self) -> NodeSpec:
        if not self._address:
            addresses.check_port(self._host, self._port)
            return NodeSpec("service", self._host, (self._host, self._port), self._versions, True)
        chosen = None if ipaddress.ip_address(self._host).is_loopback else self._host
        return NodeSpec("service", *addresses.reach(self._address, chosen), self._versions)

    def _run_node(self) -> None:
        """Passes what the node sees to the roster, until the node ends or the pool is closed."""
        deadline = time.monotonic() + _START_SECONDS
        with (
            socket_folder() as folder,
            node_process(self._spec(), folder, self._token, self._log) as check_alive,
        ):
            while not self._leaving.wait(rpc.POLL_SECONDS):
                check_alive()
                if time.monotonic() > deadline:
                    raise PoolError(f"Ray did not answer for {_START_SECONDS} s. See {self._log}.")
                with suppress(*rpc.DISCONNECTED):  # as it is until the node is up
                    for cluster in rpc.stream(folder / SOCKET, "watch_cluster"):
                        if self._leaving.is_set():
                            return
                        if cluster:
                            deadline = time.monotonic() + _START_SECONDS
                            self._roster.update(folder / SOCKET, cluster)
                            if not self._started.done():
                                self._started.set_result(None)


def _with_base_needs(task: Task) -> Task:
    """Keeps a job on one base: otherwise a release could be blamed for a difference between two."""
    base = None if task.base.image else task.default_base or None
    needs = replace(task.needs, default_base=base, preinstalled=task.lock.preinstalled)
    return replace(task, needs=needs)
