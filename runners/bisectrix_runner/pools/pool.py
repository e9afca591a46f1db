"""Starts what the schedule assigns, each in a thread, and gives every task an outcome."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace

from cachetools import LRUCache, TTLCache

from bisectrix_runner.contract import (
    Needs,
    NoRun,
    Obstacle,
    OnProgress,
    Outcome,
    Progress,
    Runner,
    Task,
)
from bisectrix_runner.obstacles import CANCELLED, no_run_for
from bisectrix_runner.pools.fit import fits, why_unfit
from bisectrix_runner.pools.records import Host, QueuedTask, Work, WorkKind, first_in
from bisectrix_runner.pools.schedule import Schedule

log = logging.getLogger(__name__)
# Past this, the oldest prefetch is dropped: the search has most likely moved on from it.
MAX_PREFETCHES = 64
_REMEMBERED_LOSSES = 1024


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


class Pool:
    """Runs tasks on the runners that are added to it. Safe to call from any thread.

    A task waits up to `patience` seconds for a runner that has left, if no other fits it.
    """

    def __init__(self, patience: float = 0.0) -> None:
        self._patience = patience
        self._lock = threading.Lock()
        self._schedule = Schedule()
        self._threads: dict[Work, threading.Thread] = {}
        self._finished: list[tuple[QueuedTask, Outcome]] = []
        # Runners that left within the last `patience` seconds, and whether each had drained.
        self._departed = TTLCache[str, tuple[Runner, bool]](math.inf, patience, time.monotonic)
        self._unplaceable_since: dict[object, float] = {}  # by queue key
        # By a task's key: the runners that have lost it, and whether it was starved on the last.
        self._losses = LRUCache[str, tuple[frozenset[str], bool]](_REMEMBERED_LOSSES)
        self._closed = self._has_worked = False

    def add(self, host: Host) -> bool:
        """False if another runner has its name."""
        with self._changing():
            if is_new := all(one.runner.name != host.runner.name for one in self._schedule.hosts):
                self._departed.pop(host.runner.name, None)
                self._schedule.hosts.append(host)
        return is_new

    def update(self, host: Host, runner: Runner, *, draining: bool = False) -> None:
        with self._changing():
            host.runner, host.draining = runner, host.draining or draining

    def remove(self, host: Host) -> None:
        """Its calls in progress are not cancelled here: they must fail by themselves."""
        with self._changing():
            if host in self._schedule.hosts:
                self._schedule.hosts.remove(host)
                self._departed[host.runner.name] = (host.runner, host.draining)
                log.info("The runner %s left", host.runner.name)

    def review(self) -> None:
        """Fails the tasks that have waited too long for a runner. Call it regularly."""
        with self._changing():
            pass

    def runners(self) -> list[Runner]:
        """Includes those expected back, so that a job does not fail while its GPU host reboots."""
        self._refresh()
        with self._lock:
            here = [host.runner for host in self._schedule.hosts if not host.draining]
            return here + [runner for runner, drained in self._departed.values() if not drained]

    def status(self) -> PoolStatus:
        self._refresh()
        with self._lock:
            waiting = Counter(queued.group for queued in self._schedule.waiting())
            return PoolStatus(tuple(map(_status_of, self._schedule.hosts)), dict(waiting))

    def submit(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        """One attempt. The future never raises: every trouble is a NoRun."""
        self._refresh()
        queued = QueuedTask(task, on_progress)
        with self._changing():
            queued.avoid, was_starved = self._losses.get(queued.key, (frozenset(), False))
            if was_starved:  # alone, no other script can make it fail
                queued.needs = replace(queued.needs, alone=True)
            self._schedule.add(queued)
            self._has_worked = True
        return queued.future

    def prepare(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        """Builds the task's environment ahead of need, delaying no run. The outcome is empty."""
        self._refresh()
        queued = QueuedTask(task, on_progress)
        with self._changing():
            self._schedule.prefetches.append(queued)
            self._drop_prefetches(self._schedule.prefetches[:-MAX_PREFETCHES])
        return queued.future

    def slots_now(self, needs: Needs, group: str) -> int:
        """How many such runs the group may have under way, with those that it has. At least 1.

        It is 1 while another group waits for the same runners, or builds fill their cores.
        """
        self._refresh()
        with self._lock:
            return self._schedule.slots_now(needs, group)

    def stop(self, future: Future[Outcome]) -> None:
        """Ends one task of `submit` or `prepare`, and a build that only it was waiting for.

        It does not wait. The future then gets a NoRun that is CANCELLED, or a run that just ended.
        """
        with self._changing():
            own = (WorkKind.RUN, WorkKind.PREFETCH)
            ended = {one.build_key for one in self._cancel(lambda one: one.future is future, own)}
            waiting = {key for queue in self._schedule.queues.values() for key in queue}
            for work in self._threads:
                if work.kind is WorkKind.BUILD and work.queued.build_key in ended - waiting:
                    work.cancel.set()

    def cancel(self, group: str) -> None:
        """Ends the group's waiting, preparing and running tasks. Later ones are accepted."""
        with self._changing():
            self._cancel(lambda queued: queued.group == group)

    def close(self) -> None:
        """Cancels everything, and returns once every container and process is gone."""
        with self._changing():
            self._closed = True
            threads = list(self._threads.values())
        for thread in threads:
            thread.join()

    def _refresh(self) -> None:
        """For a pool whose runners do not report their changes by themselves."""

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Holds the lock for a change, and then starts whatever the change has made possible."""
        with self._lock:
            yield
            if self._closed:
                self._cancel(lambda _: True)
            self._fail_unplaceable()
            for work in self._schedule.begin():
                name = f"bisectrix-{work.kind.name.lower()}"
                thread = threading.Thread(
                    target=self._carry_out, args=[work], name=name, daemon=True
                )
                self._threads[work] = thread
                thread.start()
            finished, self._finished = self._finished, []
        # Outside the lock, since a future's callbacks may call the pool.
        for queued, outcome in finished:
            queued.future.set_result(outcome)

    def _finish_waiting(self, waiting: list[QueuedTask], outcome: Outcome) -> None:
        for queued in waiting:
            self._schedule.remove(queued)
            self._finished.append((queued, outcome))

    def _drop_prefetches(self, waiting: list[QueuedTask]) -> None:
        for queued in waiting:
            self._schedule.prefetches.remove(queued)
            self._finished.append((queued, CANCELLED))

    def _cancel(
        self, is_meant: Callable[[QueuedTask], bool], kinds: Iterable[WorkKind] = WorkKind
    ) -> list[QueuedTask]:
        """Ends those tasks, and their work of these kinds. Returns the ones that were waiting."""
        waiting = list(filter(is_meant, self._schedule.waiting()))
        self._finish_waiting(waiting, CANCELLED)
        self._drop_prefetches(list(filter(is_meant, self._schedule.prefetches)))
        for work in self._threads:
            if work.kind in kinds and is_meant(work.queued):
                work.cancel.set()
        return waiting

    def _fail_unplaceable(self) -> None:
        schedule, now = self._schedule, time.monotonic()
        self._drop_prefetches(
            [one for one in schedule.prefetches if not schedule.hosts_for(one.needs)]
        )
        since, self._unplaceable_since = self._unplaceable_since, {}
        for key, queue in list(schedule.queues.items()):
            needs = first_in(queue).needs
            if schedule.hosts_for(needs):
                continue
            if self._may_return(needs) and now - since.setdefault(key, now) < self._patience:
                self._unplaceable_since[key] = since[key]
                continue
            present = [host.runner for host in schedule.hosts if not host.draining]
            is_lost = key in since or _only_the_base_is_missing(needs, present)
            obstacle = Obstacle.LOST if is_lost else Obstacle.UNRUNNABLE
            waiting = [queued for tasks in queue.values() for queued in tasks]
            self._finish_waiting(waiting, NoRun(obstacle, why_unfit(needs, present) or ""))

    def _may_return(self, needs: Needs) -> bool:
        hosts = self._schedule.hosts
        away = [runner for runner, _ in self._departed.values()]
        away += [host.runner for host in hosts if host.draining]
        return all(host.draining for host in hosts) or any(fits(needs, one) for one in away)

    def _carry_out(self, work: Work) -> None:
        def report(progress: Progress) -> None:
            work.progress = f"{progress.stage} {progress.subject}".strip()
            try:
                queued.on_progress(progress)
            except Exception:
                log.exception("A progress callback failed")

        host, queued, runner = work.host, work.queued, None
        call = host.executor.execute if work.kind is WorkKind.RUN else host.executor.prepare
        try:
            outcome = call(queued.task, report, work.cancel)
            # Only a build, a fault or the use of a GPU changes what a runner can take.
            has_built = work.kind in (WorkKind.BUILD, WorkKind.PREFETCH)
            if has_built or queued.needs.gpus or _is_lost(outcome):
                runner = host.executor.describe()
        except Exception as error:
            outcome = no_run_for(error, host.runner.name)
        with self._changing():
            host.runner = runner or host.runner
            self._schedule.finish(work)
            if work.kind is WorkKind.PREFETCH:
                self._finished.append((queued, CANCELLED))  # prepare() shows no outcome
            if outcome is None:
                host.ready.add(queued.build_key)
            elif work.kind is WorkKind.RUN:
                self._record_loss(queued, host, outcome)
                self._finished.append((queued, outcome))
            elif work.kind is not WorkKind.PREFETCH:
                self._after_failed_build(work, outcome)
        with self._lock:
            del self._threads[work]

    def _after_failed_build(self, work: Work, outcome: Outcome) -> None:
        """It is the outcome of the group's tasks that no other runner can take over."""
        host, built = work.host, work.queued
        if work.cancel.is_set() or host.draining or host not in self._schedule.hosts:
            return  # the tasks that still wait get a build of their own
        host.failed.add(built.build_key)
        for queued in self._schedule.waiting():
            if (queued.group, queued.build_key) == (built.group, built.build_key):
                hosts = self._schedule.hosts_for(queued.needs, queued.avoid)
                if host in hosts and not any(other.has_or_builds(queued) for other in hosts):
                    self._record_loss(queued, host, outcome)
                    self._finish_waiting([queued], outcome)

    def _record_loss(self, queued: QueuedTask, host: Host, outcome: Outcome) -> None:
        """Remembers where a task was lost, so that its next attempt goes elsewhere."""
        before, _ = self._losses.pop(queued.key, (frozenset[str](), False))
        if isinstance(outcome, NoRun) and _is_lost(outcome):
            others = {one.runner.name for one in self._schedule.hosts_for(queued.needs)}
            tried = before | {host.runner.name}
            # Once every runner has had a try, start another round.
            avoid = tried if others - tried else frozenset({host.runner.name})
            self._losses[queued.key] = avoid, outcome.starved


def _status_of(host: Host) -> RunnerStatus:
    activities = tuple(
        Activity(work.queued.group, work.progress or doing, time.monotonic() - work.began)
        for doing, works in (("running", host.runs), ("preparing", host.builds))
        for work in works
    )
    return RunnerStatus(host.runner, activities, host.draining)


def _only_the_base_is_missing(needs: Needs, runners: list[Runner]) -> bool:
    """Then the task is lost and not unrunnable: a restarted job can take another base."""
    if needs.default_base and not any(needs.sandbox in one.sandboxes for one in runners):
        return True
    anywhere = replace(needs, default_base=None, preinstalled=None)
    return any(fits(anywhere, one) for one in runners)


def _is_lost(outcome: Outcome | None) -> bool:
    return isinstance(outcome, NoRun) and outcome.obstacle is Obstacle.LOST
