"""The service's side of a fleet."""

import ipaddress
import logging
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import OnProgress, Outcome, Runner, Task
from bisectrix_runner.pools.dispatch import Dispatcher
from bisectrix_runner.pools.interface import PoolError, PoolStatus
from bisectrix_runner.pools.ray import addresses
from bisectrix_runner.pools.ray.process import Membership, NodeSpec, node_process
from bisectrix_runner.pools.ray.remote import Link
from bisectrix_runner.pools.ray.roster import Roster
from bisectrix_runner.pools.ray.versions import own_versions

log = logging.getLogger(__name__)
_START_SECONDS = 120
_PAUSE_SECONDS = 1.0  # before starting a node, or calling a runner, again


class RayPool:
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
        self._versions = own_versions()
        self._address = addresses.parse_address(address) if address else None
        self._host, self._port = addresses.own_address(host), port
        self._token = addresses.checked_token(token)
        self._log = state_dir / "ray.log"
        self._dispatcher = Dispatcher(patience)
        self._roster = Roster(self._dispatcher, config.sandbox, state_dir / "runners.json")
        self._closed = threading.Event()
        self._up: Future[None] = Future()
        self._keeper = threading.Thread(target=self._keep_up, name="bisectrix-ray", daemon=True)
        self._keeper.start()
        try:
            self._up.result()
        except BaseException:
            self.close()
            raise

    def runners(self) -> list[Runner]:
        return self._dispatcher.runners()

    def status(self) -> PoolStatus:
        status = self._dispatcher.status()
        return replace(status, runners=status.runners + self._roster.refused())

    def submit(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        return self._dispatcher.submit(_grounded(task), on_progress)

    def prepare(self, task: Task, on_progress: OnProgress) -> Future[None]:
        return self._dispatcher.prepare(_grounded(task), on_progress)

    def cancel(self, group: str) -> None:
        self._dispatcher.cancel(group)

    def close(self) -> None:
        self._dispatcher.close()
        self._closed.set()
        self._keeper.join()

    def _keep_up(self) -> None:
        said = None
        while not self._closed.is_set():
            try:
                self._hold_node()
            except Exception as error:
                if not self._up.done():
                    self._up.set_exception(error)
                    return
                if str(error) != said:
                    log.error("%s Starting again.", said := str(error))
            self._roster.review()
            self._closed.wait(_PAUSE_SECONDS)

    def _spec(self) -> NodeSpec:
        if not self._address:
            addresses.check_port(self._host, self._port)
            return NodeSpec("service", self._host, (self._host, self._port), self._versions, True)
        chosen = None if ipaddress.ip_address(self._host).is_loopback else self._host
        return NodeSpec("service", *addresses.reach(self._address, chosen), self._versions)

    def _hold_node(self) -> None:
        members: Membership | None = None
        links: dict[str, tuple[Link, float]] = {}
        deadline = time.monotonic() + _START_SECONDS
        try:
            with node_process(self._spec(), self._token, self._log) as node:
                while not self._closed.is_set():
                    members = node.report(0.2) or members
                    if members:
                        self._follow(members, links)
                        if not self._up.done():
                            self._up.set_result(None)
                    elif time.monotonic() > deadline:
                        raise PoolError(f"Ray was not up in {_START_SECONDS} s. See {self._log}.")
                    self._roster.review()
        finally:
            for link, _ in links.values():
                link.cut.set()

    def _follow(self, members: Membership, links: dict[str, tuple[Link, float]]) -> None:
        self._roster.note_incompatible(members.refused)
        now = time.monotonic()
        for node, (link, made) in list(links.items()):
            if node not in members.nodes or (link.cut.is_set() and now - made > _PAUSE_SECONDS):
                link.cut.set()
                del links[node]
        for node in members.nodes - links.keys():
            link = Link(members.gateway, node)
            links[node] = link, now
            threading.Thread(
                target=self._roster.follow, args=(link,), name="bisectrix-watch", daemon=True
            ).start()


def _grounded(task: Task) -> Task:
    """Were a job's runs spread over different bases, a release could take the blame for one."""
    base = None if task.base.image else task.default_base or None
    needs = replace(task.needs, default_base=base, preinstalled=task.lock.preinstalled)
    return replace(task, needs=needs)
