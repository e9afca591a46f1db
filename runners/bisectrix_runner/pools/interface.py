"""What the service asks of a pool, whether of one machine or of many."""

from concurrent.futures import Future
from dataclasses import dataclass
from threading import Event
from typing import Protocol

from bisectrix_runner.contract import Needs, NoRun, OnProgress, Outcome, Runner, Task


class PoolError(Exception):
    """A pool cannot be started or joined. The message says why, and what to do."""


@dataclass(frozen=True)
class Activity:
    group: str
    doing: str  # the newest progress, in words
    seconds: float


@dataclass(frozen=True)
class RunnerStatus:
    runner: Runner
    activities: tuple[Activity, ...] = ()
    draining: bool = False
    refused: str | None = None  # why it gets no task at all


@dataclass(frozen=True)
class PoolStatus:
    runners: tuple[RunnerStatus, ...]
    waiting: dict[str, int]  # tasks not yet started, by group


class AnyExecutor(Protocol):
    """An executor, on this machine or another."""

    def describe(self) -> Runner: ...

    def prepare(self, task: Task, on_progress: OnProgress, cancel: Event, /) -> NoRun | None: ...

    def execute(self, task: Task, on_progress: OnProgress, cancel: Event, /) -> Outcome: ...


class Pool(Protocol):
    """Safe to call from any thread."""

    def runners(self) -> list[Runner]:
        """Those that take tasks now or are expected back. Cheap enough to call at each step."""

    def status(self) -> PoolStatus: ...

    def submit(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        """One attempt. The future never raises: every trouble is a NoRun."""

    def prepare(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        """Build the task's environment ahead of need, delaying no run. The outcome says nothing."""

    def stop(self, future: Future[Outcome]) -> None:
        """End one task of `submit` or `prepare`, and a build that only it was waiting for.

        It does not wait. The future then gets a NoRun that is CANCELLED, or a run that just ended.
        """

    def slots_now(self, needs: Needs, group: str) -> int:
        """How many such runs the group may have under way, with those that it has. At least 1.

        It is 1 while another group waits for the same runners, or builds fill their cores.
        """

    def cancel(self, group: str) -> None:
        """End the group's waiting, preparing and running tasks. Later ones are accepted."""

    def close(self) -> None:
        """Cancel everything, and return once every container and process is gone."""
