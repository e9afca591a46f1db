"""The service's end of its calls to a runner, and the messages that come back.

A change in these messages, or in the agent's methods, must raise CONTRACT_VERSION.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Any

from bisectrix_runner.contract import (
    NoRun,
    Obstacle,
    OnProgress,
    Outcome,
    Runner,
    SandboxKind,
    Task,
)
from bisectrix_runner.pools.ray import rpc
from bisectrix_runner.pools.ray.shipping import FileBatch, FileRequest, read_batches
from bisectrix_runner.pools.records import Host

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
