"""Adds the cluster's runners to the dispatcher, and removes those that fail or have drained."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pydantic import TypeAdapter

from bisectrix_runner.contract import (
    NoRun,
    Obstacle,
    OnProgress,
    Outcome,
    Progress,
    Runner,
    SandboxKind,
    Task,
)
from bisectrix_runner.pools.dispatch import Dispatcher
from bisectrix_runner.pools.interface import RunnerStatus
from bisectrix_runner.pools.ray import rpc
from bisectrix_runner.pools.ray.messages import (
    ClusterState,
    FileBatch,
    FileRequest,
    Finished,
    RunnerState,
)
from bisectrix_runner.pools.ray.shipping import read_batches
from bisectrix_runner.pools.records import PoolHost

log = logging.getLogger(__name__)
_RUNNERS = TypeAdapter(list[Runner])
_RETRY_SECONDS = 1.0
_Node = tuple[Path, str]  # the socket of the driver that sees it, and its id


def restricted(runner: Runner, sandbox: SandboxKind | None) -> Runner:
    """The service's choice of sandbox binds every runner, and `none` needs both to choose it."""
    allowed = {sandbox} if sandbox else set(SandboxKind) - {SandboxKind.NONE}
    kept = {kind: base for kind, base in runner.sandboxes.items() if kind in allowed}
    barred = dict.fromkeys(
        runner.sandboxes.keys() - allowed, "The service's BISECTRIX_SANDBOX does not allow it."
    )
    return replace(runner, sandboxes=kept, missing_sandboxes={**runner.missing_sandboxes, **barred})


class RemoteExecutor:
    def __init__(
        self,
        driver: Path,
        node_id: str,
        sandbox: SandboxKind | None,
        on_failure: Callable[["RemoteExecutor"], None],
    ) -> None:
        self._driver, self._node_id = driver, node_id
        self._sandbox, self._on_failure = sandbox, on_failure
        self.runner = Runner("", {})  # as last described

    def update(self, runner: Runner) -> None:
        self.runner = restricted(runner, self._sandbox)

    def call(self, method: str, *arguments: object) -> Any:
        return rpc.call(self._driver, "call", self._node_id, method, *arguments)

    def describe(self) -> Runner:
        with suppress(*rpc.DISCONNECTED):
            self.update(self.call("describe"))
        return self.runner

    def prepare(self, task: Task, on_progress: OnProgress, cancel: threading.Event) -> NoRun | None:
        return cast(NoRun | None, self._follow("prepare", task, on_progress, cancel))

    def execute(self, task: Task, on_progress: OnProgress, cancel: threading.Event) -> Outcome:
        return cast(Outcome, self._follow("execute", task, on_progress, cancel))

    def _follow(
        self, method: str, task: Task, on_progress: OnProgress, cancel: threading.Event
    ) -> Outcome | None:
        call_id = uuid.uuid4().hex
        batches: Iterator[FileBatch] = iter(())
        with suppress(*rpc.DISCONNECTED):
            for event in rpc.stream(
                self._driver, "call", self._node_id, "work", method, call_id, task
            ):
                match event:
                    case Finished(outcome):
                        return outcome
                    case Progress():
                        on_progress(event)
                    case FileRequest(urls):
                        batches = read_batches(task, urls) if urls else batches
                        self.call("receive_files", call_id, next(batches))
                # Not ray.cancel, which would not wait for the runner to remove its container.
                # It is repeated, since the first may overtake the call itself.
                if cancel.is_set():
                    self.call("cancel", call_id)
        # Out of the pool before anyone hears of the loss, or the retry could come back here.
        self._on_failure(self)
        name, obstacle = self.runner.name, Obstacle.CANCELLED if cancel.is_set() else Obstacle.LOST
        return NoRun(obstacle, f"The runner {name} was stopped or cut off.", name)


class Roster:
    """`file` remembers the runners, so that after a restart jobs wait for those not yet back."""

    def __init__(self, dispatcher: Dispatcher, sandbox: SandboxKind | None, file: Path) -> None:
        self._dispatcher, self._sandbox, self._file = dispatcher, sandbox, file
        self._lock = threading.RLock()  # the dispatcher resolves futures, whose callbacks call us
        self._nodes: set[_Node] = set()
        self._hosts: dict[RemoteExecutor, PoolHost] = {}
        self._refused: dict[_Node, RunnerStatus] = {}
        self._incompatible: Mapping[str, str] = {}
        self._saved_names: set[str] | None = None
        with suppress(OSError, ValueError):
            for runner in _RUNNERS.validate_json(file.read_bytes()):
                dispatcher.expect(restricted(runner, sandbox))

    def refused(self) -> tuple[RunnerStatus, ...]:
        old = (
            RunnerStatus(Runner(name, {}), refused=why) for name, why in self._incompatible.items()
        )
        return (*self._refused.copy().values(), *old)

    def update(self, driver: Path, cluster: ClusterState) -> None:
        """Call it regularly, since it also ends the waits for runners that have left."""
        for _, reason in cluster.incompatible.items() - self._incompatible.items():
            log.warning("%s", reason)
        self._incompatible = cluster.incompatible
        known, self._nodes = self._nodes, {(driver, node_id) for node_id in cluster.runner_nodes}
        for node in self._nodes - known:
            threading.Thread(target=self._follow, args=(node,), daemon=True).start()
        self._dispatcher.review()
        runners = self._dispatcher.runners()
        if (names := {runner.name for runner in runners}) != self._saved_names:
            bare = [replace(one, environments=frozenset(), wheels=frozenset()) for one in runners]
            with suppress(OSError):
                self._file.write_bytes(_RUNNERS.dump_json(bare))
                self._saved_names = names

    def _follow(self, node: _Node) -> None:
        """Gives the node a new actor whenever the last has ended, until the node is gone."""
        while node in self._nodes:
            executor = RemoteExecutor(*node, self._sandbox, self._remove)
            with suppress(*rpc.DISCONNECTED):
                self._watch(node, executor)
            self._remove(executor)
            time.sleep(_RETRY_SECONDS)
        self._refused.pop(node, None)

    def _watch(self, node: _Node, executor: RemoteExecutor) -> None:
        """Returning ends the actor, which lets a draining runner exit."""
        host, draining, logged = None, False, ""
        for state in rpc.stream(node[0], "watch", node[1]):
            if host and executor not in self._hosts:
                return  # one of its calls has failed
            if state:
                executor.update(state.runner)
                draining = state.draining
                if host:
                    self._dispatcher.update(host, executor.runner, draining=draining)
                elif not draining:
                    refusal = self._admit(node, executor, state)
                    host = self._hosts.get(executor)
                    if not state.taken and logged != (refusal or "joined"):
                        logged = refusal or "joined"
                        executor.call("log_admission", refusal)
            if draining and (not host or not host.runs):
                return

    def _admit(self, node: _Node, executor: RemoteExecutor, state: RunnerState) -> str | None:
        """Adds the runner to the pool, or says why not."""
        runner, name, refusal = executor.runner, executor.runner.name, None
        with self._lock:
            if state.taken:
                refusal = f"The runner {name} works for another service. Give each its own cluster."
            elif any(other.runner.name == name for other in self._hosts):
                refusal = f"Another runner is called {name}. Stop it, or give this one a --name."
            if refusal:
                if node not in self._refused:
                    log.warning("%s", refusal)
                self._refused[node] = RunnerStatus(runner, refused=refusal)
                return refusal
            self._refused.pop(node, None)
            self._hosts[executor] = self._dispatcher.add(executor, runner)
        log.info("The runner %s joined", name)
        self._warn_of_other_bases(runner)
        return None

    def _warn_of_other_bases(self, runner: Runner) -> None:
        for other in self._dispatcher.runners():
            for kind, base in runner.sandboxes.items():
                if (theirs := other.sandboxes.get(kind, base)) != base:
                    log.warning(
                        "Under %s, %s has the base %s and %s has %s, so no job uses both. "
                        "Give them the same base to let them share jobs.",
                        *(kind, runner.name, base, other.name, theirs),
                    )
                    return

    def _remove(self, executor: RemoteExecutor) -> None:
        with self._lock:
            if host := self._hosts.pop(executor, None):
                self._dispatcher.remove(host)
                log.info("The runner %s left", host.runner.name)
