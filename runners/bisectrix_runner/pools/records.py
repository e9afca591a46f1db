"""The dispatcher's records: tasks that wait, runners, and what each runner is doing."""

import itertools
import logging
import threading
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from bisectrix_runner.contract import (
    Needs,
    OnProgress,
    Outcome,
    Progress,
    Runner,
    Task,
    content_key,
)
from bisectrix_runner.gpu_sharing import Place, places_for, sharer_of
from bisectrix_runner.pools.interface import Activity, AnyExecutor, RunnerStatus

log = logging.getLogger(__name__)
next_turn = itertools.count().__next__


class QueuedTask:
    """A submitted task, with the future for its outcome.

    With `alone`, it is scheduled as if it had asked to run alone, and executed as it was submitted.
    """

    def __init__(self, task: Task, on_progress: OnProgress, *, alone: bool = False) -> None:
        self.submitted = task
        self.task = replace(task, needs=replace(task.needs, alone=True)) if alone else task
        self.owner = f"owner {task.owner}" if task.owner else f"group {task.group}"
        self.on_progress = on_progress
        self.key = task.key
        self.environment = task.lock.key
        # One call of `prepare` serves all tasks with the same key.
        self.build_key = content_key(
            self.environment, repr(task.base), task.default_base, task.needs.sandbox, task.imports
        )
        self.sharer = sharer_of(self.task)
        self.turn = next_turn()
        self.future: Future[Outcome] = Future()
        self.future.set_running_or_notify_cancel()  # only Pool.cancel may end it


@dataclass(eq=False)
class TaskQueue:
    """The waiting tasks of one group that have the same needs, by build key, oldest first."""

    owner: str
    group: str
    needs: Needs
    avoid: frozenset[str]  # the runners that lost these tasks before
    by_build: dict[str, deque[QueuedTask]] = field(default_factory=dict)
    unplaceable_since: float | None = None  # when the last runner that fits left

    @property
    def first(self) -> QueuedTask:
        return next(iter(self.by_build.values()))[0]

    @property
    def waiting(self) -> list[QueuedTask]:
        return [queued for waiting in self.by_build.values() for queued in waiting]


class WorkKind(Enum):
    RUN = auto()
    BUILD = auto()
    CHECK = auto()  # a build of an environment that the runner says it has, so likely instant
    PREFETCH = auto()  # a build for a task that may be submitted later


@dataclass(eq=False)
class Assignment:
    """A run or a build in progress on a runner."""

    kind: WorkKind
    queued: QueuedTask
    host: "PoolHost"
    place: Place = ()  # where the runner will put it, unless another process has those GPUs
    cancel: threading.Event = field(default_factory=threading.Event)
    began: float = field(default_factory=time.monotonic)
    progress: Progress | None = None

    @property
    def group(self) -> str:
        return self.queued.task.group

    def report(self, progress: Progress) -> None:
        self.progress = progress
        try:
            self.queued.on_progress(progress)
        except Exception:
            log.exception("A progress callback failed")

    def activity(self) -> Activity:
        doing = "running" if self.kind is WorkKind.RUN else "preparing"
        if self.progress:
            doing = f"{self.progress.stage} {self.progress.subject}".strip()
        return Activity(self.group, doing, time.monotonic() - self.began)


@dataclass(eq=False)
class PoolHost:
    """A runner in the pool, and what it is doing."""

    executor: AnyExecutor
    runner: Runner
    draining: bool = False
    runs: list[Assignment] = field(default_factory=list)
    builds: list[Assignment] = field(default_factory=list)
    # Build keys. They are kept only while a task needs them, since the cache may evict any build.
    ready: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    # A task that is next in line and waits for GPUs or the whole runner, which are kept free.
    reserved_for: QueuedTask | None = None

    @property
    def is_kept_quiet(self) -> bool:
        """For a run that must be alone, now or next. A build would take cores from it."""
        tasks = (self.reserved_for, *(work.queued for work in self.runs))
        return any(queued.task.needs.alone for queued in tasks if queued)

    @property
    def free_slots(self) -> int:
        if any(work.queued.task.needs.alone for work in self.runs):
            return 0
        return self.runner.slots - len(self.runs)

    @property
    def load(self) -> float:
        return (len(self.runs) + len(self.builds)) / self.runner.slots

    def room_for(self, queued: QueuedTask) -> int:
        """How many runs like this one could start now."""
        needs = queued.task.needs
        if needs.alone:
            return int(not self.runs and not self.builds)
        return min(self.free_slots, len(self.places_for(queued))) if needs.gpus else self.free_slots

    def places_for(self, queued: QueuedTask) -> list[Place]:
        running = ((work.queued.sharer, work.place) for work in self.runs)
        per_run = self.runner.gpu_memory_per_run.get(queued.task.group, 0)
        return places_for(queued.task.needs, queued.sharer, self.runner.gpus, running, per_run)

    def has_or_builds(self, build_key: str) -> bool:
        return build_key in self.ready or any(
            work.queued.build_key == build_key for work in self.builds
        )

    def status(self) -> RunnerStatus:
        activities = tuple(work.activity() for work in self.runs + self.builds)
        return RunnerStatus(self.runner, activities, self.draining)
