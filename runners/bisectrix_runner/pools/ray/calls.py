"""Both ends of the service's calls to a runner.

A change in these messages, or in the methods of `RunnerApi`, must raise CONTRACT_VERSION.
"""

import logging
import queue
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event, Thread
from typing import Any

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import (
    NoRun,
    Obstacle,
    OnProgress,
    Outcome,
    Run,
    Runner,
    SandboxKind,
    Task,
)
from bisectrix_runner.obstacles import no_run_for
from bisectrix_runner.pools.local import DESCRIPTION_SECONDS
from bisectrix_runner.pools.ray import rpc
from bisectrix_runner.pools.ray.shipping import FileBatch, FileRequest, IncomingCall, read_batches
from bisectrix_runner.pools.records import AnyExecutor, Host

log = logging.getLogger(__name__)
_STOP_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGKILL")
Node = tuple[Path, str]  # the socket of the service's driver, and the id of a runner's node


@dataclass(frozen=True)
class RunnerState:
    runner: Runner
    draining: bool = False
    taken: bool = False  # by another service on the same cluster


@dataclass(frozen=True)
class Finished:
    outcome: Outcome | None


def restricted(runner: Runner, sandbox: SandboxKind | None) -> Runner:
    """The service's choice of sandbox binds every runner, and `none` needs both to choose it."""
    allowed = {sandbox} if sandbox else set(SandboxKind) - {SandboxKind.NONE}
    kept = {kind: base for kind, base in runner.sandboxes.items() if kind in allowed}
    barred = dict.fromkeys(
        runner.sandboxes.keys() - allowed, "The service's BISECTRIX_SANDBOX does not allow it."
    )
    return replace(runner, sandboxes=kept, missing_sandboxes={**runner.missing_sandboxes, **barred})


class RemoteExecutor:
    """The service's end, for one life of a runner's actor."""

    def __init__(
        self, node: Node, sandbox: SandboxKind | None, on_failure: Callable[[Host], None]
    ) -> None:
        self.node, self._sandbox, self._on_failure = node, sandbox, on_failure
        self.host, self.has_failed = Host(self, Runner("", {})), False

    def call(self, method: str, *arguments: object) -> Any:
        driver, node_id = self.node
        return rpc.call(driver, "call", node_id, method, *arguments)

    def describe(self) -> Runner:
        with suppress(*rpc.DISCONNECTED):
            return restricted(self.call("describe"), self._sandbox)
        return self.host.runner

    def prepare(self, task: Task, on_progress: OnProgress, cancel: Event) -> Outcome | None:
        return self._follow(task, on_progress, cancel, runs=False)

    def execute(self, task: Task, on_progress: OnProgress, cancel: Event) -> Outcome | None:
        return self._follow(task, on_progress, cancel, runs=True)

    def _follow(
        self, task: Task, on_progress: OnProgress, cancel: Event, *, runs: bool
    ) -> Outcome | None:
        (driver, node_id), call_id = self.node, uuid.uuid4().hex
        batches: Iterator[FileBatch] = iter(())
        with suppress(*rpc.DISCONNECTED):
            for event in rpc.stream(driver, "call", node_id, "work", call_id, task, runs):
                if isinstance(event, Finished):
                    return event.outcome
                if isinstance(event, FileRequest):
                    batches = read_batches(task, event.urls) if event.urls else batches
                    self.call("receive_files", call_id, next(batches))
                elif event:
                    on_progress(event)
                # Not ray.cancel, which would not wait for the runner to remove its container.
                # It is repeated, since the first may overtake the call itself.
                if cancel.is_set():
                    self.call("cancel", call_id)
        # Out of the pool before anyone hears of the loss, or the retry could come back here.
        self._on_failure(self.host)
        self.has_failed, name = True, self.host.runner.name
        obstacle = Obstacle.CANCELLED if cancel.is_set() else Obstacle.LOST
        return NoRun(obstacle, f"The runner {name} was stopped or cut off.", name)


class RunnerApi:
    """The runner's end. Its actor calls these methods in the agent's process."""

    def __init__(self, executor: AnyExecutor, runner: Runner, config: RunnerConfig) -> None:
        self._executor, self._runner, self._config = executor, runner, config
        self._calls: dict[str, IncomingCall] = {}
        self.draining = False
        self.has_service = False
        self.last_warning: str | None = None  # since joining; the agent does not repeat it

    def describe(self) -> Runner:
        try:
            self._runner = self._executor.describe()
        except Exception:
            log.exception("This machine could not be described")
        return self._runner

    def watch(self) -> Iterator[RunnerState | None]:
        """Streams this runner's state for as long as the service wants it in the pool."""
        self.has_service, was_draining, due = True, False, 0.0
        try:
            while True:
                if self.draining != was_draining or time.monotonic() > due:
                    was_draining, due = self.draining, time.monotonic() + DESCRIPTION_SECONDS
                    yield RunnerState(self.describe(), was_draining)
                time.sleep(rpc.POLL_SECONDS)
                yield None
        finally:
            self.has_service = False

    def log_admission(self, refusal: str | None) -> None:
        self.last_warning = None
        if not refusal:
            log.info("Joined the service.")
        elif not self.draining:
            log.warning("The service sends no task. %s", refusal)

    def cancel(self, call_id: str) -> None:
        if call := self._calls.get(call_id):
            call.cancel()

    def receive_files(self, call_id: str, batch: FileBatch) -> None:
        if call := self._calls.get(call_id):
            call.batches.put(batch)

    def work(self, call_id: str, task: Task, runs: bool) -> Iterator[object]:
        """Prepares or executes. Yields progress and requests for files, and `Finished` last."""
        call = self._calls[call_id] = IncomingCall(self._executor, self._config)
        thread = Thread(target=self._work, args=(call, task, runs), daemon=True)
        thread.start()
        try:
            event = None
            while not isinstance(event, Finished):
                event = None
                with suppress(queue.Empty):
                    event = call.events.get(timeout=rpc.POLL_SECONDS)
                yield event
        finally:
            call.cancel()  # for a service that has gone before the end
            thread.join()
            del self._calls[call_id]

    def _work(self, call: IncomingCall, task: Task, runs: bool) -> None:
        name = self._runner.name
        try:
            outcome = call.carry_out(task, runs=runs)
        except Exception as error:
            outcome = no_run_for(error, name)
        # A machine that shuts down signals every process, the script among them.
        if isinstance(outcome, Run) and outcome.signal in _STOP_SIGNALS and self.draining:
            reason = f"The run got {outcome.signal} while the runner {name} was stopping."
            outcome = NoRun(Obstacle.LOST, reason, name)
        call.events.put(Finished(outcome))
