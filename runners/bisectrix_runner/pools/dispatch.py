"""Starts what the schedule assigns, each in a thread, and gives every task an outcome."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace

from cachetools import LRUCache, TTLCache

from bisectrix_runner.contract import Needs, NoRun, Obstacle, OnProgress, Outcome, Runner, Task
from bisectrix_runner.obstacles import CANCELLED
from bisectrix_runner.pools.fit import fits, why_unfit
from bisectrix_runner.pools.interface import AnyExecutor, PoolStatus
from bisectrix_runner.pools.records import (
    Assignment,
    PoolHost,
    QueuedTask,
    TaskQueue,
    WorkKind,
)
from bisectrix_runner.pools.schedule import MAX_PREFETCHES, Schedule

log = logging.getLogger(__name__)
_REMEMBERED_LOSSES = 1024


class Dispatcher:
    """A pool of the runners that are added to it.

    A task waits up to `patience` seconds for a runner that has left, if no other fits it.
    """

    def __init__(self, patience: float = 0.0) -> None:
        self._patience = patience
        self._lock = threading.Lock()
        self._schedule = Schedule()
        self._threads: dict[Assignment, threading.Thread] = {}
        self._finished: list[tuple[QueuedTask, Outcome]] = []
        # Runners that left within the last `patience` seconds, and whether each had drained.
        self._departed = TTLCache[str, tuple[Runner, bool]](math.inf, patience, time.monotonic)
        # The runners that have lost a task, by its key.
        self._lost_on = LRUCache[str, frozenset[str]](_REMEMBERED_LOSSES)
        self._starved = LRUCache[str, None](_REMEMBERED_LOSSES)  # keys whose last attempt was
        self._closed = False

    def add(self, executor: AnyExecutor, runner: Runner) -> PoolHost:
        host = PoolHost(executor, runner)
        with self._changing():
            self._departed.pop(runner.name, None)
            self._schedule.hosts.append(host)
        return host

    def update(self, host: PoolHost, runner: Runner, *, draining: bool = False) -> None:
        with self._changing():
            host.runner, host.draining = runner, host.draining or draining

    def remove(self, host: PoolHost) -> None:
        """Its calls in progress are not cancelled here: they must fail by themselves."""
        with self._changing():
            self._schedule.hosts.remove(host)
            self._departed[host.runner.name] = (host.runner, host.draining)

    def expect(self, runner: Runner) -> None:
        """Makes tasks wait for this runner, as if it had been cut off just now."""
        with self._changing():
            self._departed[runner.name] = (runner, False)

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
            waiting = Counter(queue.group for queue in self._schedule.queues for _ in queue.waiting)
            return PoolStatus(tuple(host.status() for host in self._schedule.hosts), dict(waiting))

    def submit(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        """A task that was starved is next run alone, so that no other script can make it fail."""
        self._refresh()
        queued = QueuedTask(task, on_progress)
        with self._changing():
            if queued.key in self._starved:
                queued = QueuedTask(task, on_progress, alone=True)
            if self._closed:
                self._finished.append((queued, CANCELLED))
            else:
                self._schedule.add(queued, self._lost_on.get(queued.key, frozenset()))
        return queued.future

    def prepare(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        self._refresh()
        queued = QueuedTask(task, on_progress)
        with self._changing():
            prefetches = self._schedule.prefetches
            prefetches.append(queued)
            if self._closed or len(prefetches) > MAX_PREFETCHES:
                self._finished.append((prefetches.popleft(), CANCELLED))
        return queued.future

    def slots_now(self, needs: Needs, group: str) -> int:
        self._refresh()
        with self._lock:
            return self._schedule.slots_now(needs, group)

    def stop(self, future: Future[Outcome]) -> None:
        with self._changing():
            ended = {one.build_key for one in self._cancel(lambda one: one.future is future)}
            waiting = {key for queue in self._schedule.queues for key in queue.by_build}
            for work in self._threads:
                if work.kind is WorkKind.BUILD and work.queued.build_key in ended - waiting:
                    work.cancel.set()

    def cancel(self, group: str) -> None:
        with self._changing():
            self._cancel(lambda queued: queued.task.group == group, with_builds=True)

    def close(self) -> None:
        with self._changing():
            self._closed = True
            self._cancel(lambda _: True, with_builds=True)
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
            self._fail_unplaceable()
            for work in self._schedule.begin():
                name = f"bisectrix-{work.kind.name.lower()}"
                thread = threading.Thread(
                    target=self._carry_out, args=(work,), name=name, daemon=True
                )
                self._threads[work] = thread
                thread.start()
            finished, self._finished = self._finished, []
        # Outside the lock, since a future's callbacks may call the pool.
        for queued, outcome in finished:
            queued.future.set_result(outcome)

    def _finish_waiting(self, queue: TaskQueue, waiting: list[QueuedTask], outcome: NoRun) -> None:
        for queued in waiting:
            self._schedule.remove(queue, queued)
            self._finished.append((queued, outcome))

    def _drop_prefetches(self, waiting: list[QueuedTask]) -> None:
        for queued in waiting:
            self._schedule.prefetches.remove(queued)
            self._finished.append((queued, CANCELLED))

    def _cancel(
        self, is_meant: Callable[[QueuedTask], bool], *, with_builds: bool = False
    ) -> list[QueuedTask]:
        """Returns those that were waiting."""
        ended: list[QueuedTask] = []
        for queue in self._schedule.queues:
            ended += (waiting := [*filter(is_meant, queue.waiting)])
            self._finish_waiting(queue, waiting, CANCELLED)
        self._drop_prefetches([*filter(is_meant, self._schedule.prefetches)])
        for work in self._threads:
            is_its_own = work.kind in (WorkKind.RUN, WorkKind.PREFETCH)
            if is_meant(work.queued) and (is_its_own or with_builds):
                work.cancel.set()
        return ended

    def _fail_unplaceable(self) -> None:
        schedule, now = self._schedule, time.monotonic()
        self._drop_prefetches(
            [one for one in schedule.prefetches if not schedule.hosts_for(one.task.needs)]
        )
        for queue in schedule.queues:
            if schedule.hosts_for(queue.needs):
                queue.unplaceable_since = None
                continue
            if self._may_return(queue.needs):
                queue.unplaceable_since = queue.unplaceable_since or now
                if now - queue.unplaceable_since < self._patience:
                    continue
            present = [host.runner for host in schedule.hosts if not host.draining]
            lost = queue.unplaceable_since or _only_the_base_is_missing(queue.needs, present)
            obstacle = Obstacle.LOST if lost else Obstacle.UNRUNNABLE
            self._finish_waiting(
                queue, queue.waiting, NoRun(obstacle, why_unfit(queue.needs, present) or "")
            )

    def _may_return(self, needs: Needs) -> bool:
        hosts = self._schedule.hosts
        away = [runner for runner, _ in self._departed.values()]
        away += [host.runner for host in hosts if host.draining]
        return all(host.draining for host in hosts) or any(fits(needs, one) for one in away)

    def _carry_out(self, work: Assignment) -> None:
        host, task = work.host, work.queued.submitted
        call = host.executor.execute if work.kind is WorkKind.RUN else host.executor.prepare
        outcome: Outcome | None
        runner = None
        try:
            outcome = call(task, work.report, work.cancel)
            # Only a build, a fault or the use of a GPU changes what a runner can take.
            if (
                work.kind in (WorkKind.BUILD, WorkKind.PREFETCH)
                or task.needs.gpus
                or _is_lost(outcome)
            ):
                runner = host.executor.describe()
        except Exception as error:
            log.exception("The runner %s failed", host.runner.name)
            outcome = NoRun(Obstacle.LOST, f"The runner failed: {error!r}", host.runner.name)
        with self._changing():
            host.runner = runner or host.runner
            self._schedule.finish(work)
            if work.kind is not WorkKind.RUN:
                self._after_build(work, outcome)
            elif outcome:
                self._record_loss(work.queued, host, outcome)
                self._finished.append((work.queued, outcome))
        with self._lock:
            del self._threads[work]

    def _after_build(self, work: Assignment, outcome: Outcome | None) -> None:
        """A failed build is the outcome of the group's tasks that no other runner can take over."""
        host, build_key = work.host, work.queued.build_key
        if work.kind is WorkKind.PREFETCH:
            self._finished.append((work.queued, CANCELLED))  # prepare() shows no outcome
        if not isinstance(outcome, NoRun):
            host.ready.add(build_key)
            return
        # In these cases the tasks that still wait get a build of their own.
        if work.kind is WorkKind.PREFETCH or work.cancel.is_set():
            return
        if host.draining or host not in self._schedule.hosts:
            return
        host.failed.add(build_key)
        for queue in self._schedule.queues:
            hosts = self._schedule.hosts_for(queue.needs, queue.avoid)
            if (
                queue.group == work.group
                and host in hosts
                and not any(other.has_or_builds(build_key) for other in hosts)
            ):
                waiting = list(queue.by_build.get(build_key, ()))
                for queued in waiting:
                    self._record_loss(queued, host, outcome)
                self._finish_waiting(queue, waiting, outcome)

    def _record_loss(self, queued: QueuedTask, host: PoolHost, outcome: Outcome) -> None:
        """Remember where a task was lost, so that its next attempt goes elsewhere."""
        before = self._lost_on.pop(queued.key, frozenset())
        self._starved.pop(queued.key, None)
        if isinstance(outcome, NoRun) and outcome.starved:
            self._starved[queued.key] = None
        if _is_lost(outcome):
            others = {one.runner.name for one in self._schedule.hosts_for(queued.task.needs)}
            tried = before | {host.runner.name}
            # Once every runner has had a try, start another round.
            self._lost_on[queued.key] = tried if others - tried else frozenset({host.runner.name})


def _only_the_base_is_missing(needs: Needs, runners: list[Runner]) -> bool:
    """Then the task is lost and not unrunnable: a restarted job can take another base."""
    if needs.default_base and not any(needs.sandbox in one.sandboxes for one in runners):
        return True
    anywhere = replace(needs, default_base=None, preinstalled=None)
    return any(fits(anywhere, one) for one in runners)


def _is_lost(outcome: Outcome | None) -> bool:
    return isinstance(outcome, NoRun) and outcome.obstacle is Obstacle.LOST
