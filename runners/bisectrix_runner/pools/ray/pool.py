"""The service's pool of runners: keeps its Ray node running, and admits the runners it sees."""

import ipaddress
import logging
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import Runner
from bisectrix_runner.pools.pool import Pool, PoolError, PoolStatus, RunnerStatus
from bisectrix_runner.pools.ray import joining, rpc
from bisectrix_runner.pools.ray.calls import Node, RemoteExecutor, restricted
from bisectrix_runner.pools.ray.process import SOCKET, NodeSpec, node_process
from bisectrix_runner.pools.records import Host

log = logging.getLogger(__name__)
_RUNNERS = TypeAdapter(list[Runner])
_START_SECONDS = 120
_RETRY_SECONDS = 1.0


class RayPool(Pool):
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
        self._versions = joining.own_versions()
        self._address = joining.parse_address(address) if address else None
        self._host, self._port = joining.own_address(host), port
        self._token = joining.checked_token(token)
        self._log = state_dir / "ray.log"
        self._sandbox = config.sandbox
        self._nodes: set[Node] = set()
        self._refused: dict[Node, RunnerStatus] = {}
        self._incompatible: Mapping[str, str] = {}  # why a runner could not join, by its name
        # The runners are remembered, so that after a restart jobs wait for those not yet back.
        self._file, self._saved_names = state_dir / "runners.json", set[str]()
        with suppress(OSError, ValueError):
            for runner in _RUNNERS.validate_json(self._file.read_bytes()):
                self._departed[runner.name] = restricted(runner, config.sandbox), False
                self._saved_names.add(runner.name)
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
        status, refused = super().status(), list(self._refused.values())
        for name, reason in self._incompatible.items():
            refused.append(RunnerStatus(Runner(name, {}), refused=reason))
        return replace(status, runners=(*status.runners, *refused))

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
            self._note_cluster(set(), {})
            self._leaving.wait(_RETRY_SECONDS)

    def _spec(self) -> NodeSpec:
        if not self._address:
            joining.check_port(self._host, self._port)
            return NodeSpec("service", self._host, (self._host, self._port), self._versions, True)
        chosen = None if ipaddress.ip_address(self._host).is_loopback else self._host
        return NodeSpec("service", *joining.reach(self._address, chosen), self._versions)

    def _run_node(self) -> None:
        """Notes what the node sees, until the node ends or the pool is closed."""
        deadline = time.monotonic() + _START_SECONDS
        with (
            rpc.socket_folder() as folder,
            node_process(self._spec(), folder, self._token, self._log) as check_alive,
        ):
            while not self._leaving.wait(rpc.POLL_SECONDS):
                check_alive()
                if time.monotonic() > deadline:
                    raise PoolError(f"Ray did not answer for {_START_SECONDS} s. See {self._log}.")
                with suppress(*rpc.DISCONNECTED):  # as it is until the node is up
                    for cluster in rpc.stream(driver := folder / SOCKET, "watch_cluster"):
                        if self._leaving.is_set():
                            return
                        if cluster:
                            deadline = time.monotonic() + _START_SECONDS
                            node_ids, incompatible = cluster
                            self._note_cluster({(driver, one) for one in node_ids}, incompatible)
                            if not self._started.done():
                                self._started.set_result(None)

    def _note_cluster(self, nodes: set[Node], incompatible: Mapping[str, str]) -> None:
        """Called regularly, so it also ends the waits for runners that have left."""
        for _, reason in incompatible.items() - self._incompatible.items():
            log.warning("%s", reason)
        known, self._nodes, self._incompatible = self._nodes, nodes, incompatible
        for node in nodes - known:
            threading.Thread(target=self._follow, args=(node,), daemon=True).start()
        self.review()
        runners = self.runners()
        if (names := {runner.name for runner in runners}) != self._saved_names:
            bare = [replace(one, environments=frozenset(), wheels=frozenset()) for one in runners]
            with suppress(OSError):
                self._file.write_bytes(_RUNNERS.dump_json(bare))
                self._saved_names = names

    def _follow(self, node: Node) -> None:
        """Gives the node a new actor whenever the last has ended, until the node is gone."""
        while node in self._nodes:
            executor = RemoteExecutor(node, self._sandbox, on_failure=self.remove)
            with suppress(*rpc.DISCONNECTED):
                self._watch(executor)
            self.remove(executor.host)
            time.sleep(_RETRY_SECONDS)
        self._refused.pop(node, None)

    def _watch(self, executor: RemoteExecutor) -> None:
        """Returning ends the actor, which lets a draining runner exit."""
        (driver, node_id), host = executor.node, executor.host
        refusal: str | None = "It has not been described yet."
        for state in rpc.stream(driver, "watch", node_id):
            if state:
                self.update(host, restricted(state.runner, self._sandbox), draining=state.draining)
            if state and refusal and not host.draining:
                before, refusal = refusal, self._admit(executor.node, host, state.taken)
                if refusal != before and not state.taken:
                    executor.call("log_admission", refusal)
            if executor.has_failed or (host.draining and not host.runs):
                return

    def _admit(self, node: Node, host: Host, is_taken: bool) -> str | None:
        """Adds the runner to the pool, or says why not."""
        name = host.runner.name
        if is_taken:
            refusal = f"The runner {name} works for another service. Give each its own cluster."
        elif not self.add(host):
            refusal = f"Another runner is called {name}. Stop it, or give this one a --name."
        else:
            self._refused.pop(node, None)
            log.info("The runner %s joined", name)
            self._warn_of_other_bases(host.runner)
            return None
        if node not in self._refused:
            log.warning("%s", refusal)
        self._refused[node] = RunnerStatus(host.runner, refused=refusal)
        return refusal

    def _warn_of_other_bases(self, runner: Runner) -> None:
        for other in self.runners():
            for kind, base in runner.sandboxes.items():
                if (theirs := other.sandboxes.get(kind, base)) != base:
                    log.warning(
                        "Under %s, %s has the base %s and %s has %s, so no job uses both. "
                        "Give them the same base to let them share jobs.",
                        *(kind, runner.name, base, other.name, theirs),
                    )
                    return
