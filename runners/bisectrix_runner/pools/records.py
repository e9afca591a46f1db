"""The pool's records: tasks that wait, runners, and what each runner is doing."""

import itertools
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from threading import Event
from typing import Protocol

from bisectrix_runner.contract import OnProgress, Outcome, Runner, Task, content_key
from bisectrix_runner.gpu_sharing import Place, Sharer, places_for, sharer_of

next_turn = itertools.count().__next__


class AnyExecutor(Protocol):
    """An executor, on this machine or another."""

    def describe(self) -> Runner: ...

    def prepare(self, task: Task, on_progress: OnProgress, cancel: Event, /) -> Outcome | None: ...

    def execute(self, task: Task, on_progress: OnProgress, cancel: Event, /) -> Outcome | None: ...


class QueuedTask:
    """A submitted task, with the future for its outcome."""

    def __init__(self, task: Task, on_progress: OnProgress) -> None:
        self.task, self.on_progress = task, on_progress
        # A job keeps to one base, or a release could be blamed for a difference between two.
        base = None if task.base.image else task.default_base or None
        self.needs = replace(task.needs, default_base=base, preinstalled=task.lock.preinstalled)
        self.group = task.group
        self.owner = f"owner {task.owner}" if task.owner else f"group {task.group}"
        self.key, self.environment = task.key, task.lock.key
        # One call of `prepare` serves all tasks with the same key.
        self.build_key = content_key(
            self.environment, repr(task.base), task.default_base, task.needs.sandbox, task.imports
        )
        self.avoid: frozenset[str] = frozenset()  # the runners that lost it before
        self.turn = next_turn()
        self.future: Future[Outcome] = Future()
        self.future.set_running_or_notify_cancel()  # only the pool may end it

    @property
    def sharer(self) -> Sharer:
        return None if self.needs.alone else sharer_of(self.task)

    @property
    def queue_key(self) -> object:
        """Equal for the tasks of one group that may go to the same runners."""
        return self.owner, self.group, self.needs, self.avoid


# The waiting tasks that have one queue key, by build key and oldest first. It is never empty.
Queue = dict[str, deque[QueuedTask]]


def first_in(queue: Queue) -> QueuedTask:
    return next(iter(queue.values()))[0]


class WorkKind(Enum):
    RUN = auto()
    BUILD = auto()
    CHECK = auto()  # a build of an environment that the runner says it has, so likely instant
    PREFETCH = auto()  # a build for a task that may be submitted later


@dataclass(eq=False)
class Work:
    """A run or a build in progress on a runner."""

    kind: WorkKind
    queued: QueuedTask
    host: "Host"
    place: Place = ()  # where the runner will put it, unless another process has those GPUs
    cancel: Event = field(default_factory=Event)
    began: float = field(default_factory=time.monotonic)
    progress: str = ""  # the newest, in words


@dataclass(eq=False)
class Host:
    """A runner in the pool, and what it is doing."""

    executor: AnyExecutor
    runner: Runner
    draining: bool = False
    runs: list[Work] = field(default_factory=list)
    builds: list[Work] = field(default_factory=list)
    # Build keys. They are kept only while a task needs them, since the cache may evict any build.
    ready: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    # A task that is next in line and waits for GPUs or the whole runner, which are kept free.
    reserved_for: QueuedTask | None = None

    @property
    def is_kept_quiet(self) -> bool:
        """For a run that must be alone, now or next. A build would take cores from it."""
        tasks = (self.reserved_for, *(work.queued for work in self.runs))
        return any(queued.needs.alone for queued in tasks if queued)

    @property
    def free_slots(self) -> int:
        if any(work.queued.needs.alone for work in self.runs):
            return 0
        return self.runner.slots - len(self.runs)

    @property
    def load(self) -> float:
        return (len(self.runs) + len(self.builds)) / self.runner.slots

    def room_for(self, queued: QueuedTask) -> int:
        """How many runs like this one could start now."""
        needs = queued.needs
        if needs.alone:
            return int(not self.runs and not self.builds)
        return min(self.free_slots, len(self.places_for(queued))) if needs.gpus else self.free_slots

    def places_for(self, queued: QueuedTask) -> list[Place]:
        running = ((work.queued.sharer, work.place) for work in self.runs)
        per_run = self.runner.gpu_memory_per_run.get(queued.group, 0)
        return places_for(queued.needs, queued.sharer, self.runner.gpus, running, per_run)

    def has_environment(self, queued: QueuedTask) -> bool:
        return queued.build_key in self.ready or queued.environment in self.runner.environments

    def has_or_builds(self, queued: QueuedTask) -> bool:
        return queued.build_key in self.ready or any(
            work.queued.build_key == queued.build_key for work in self.builds
        )
