"""Decides which waiting task goes to which runner next. It has no threads, I/O or lock.

A task runs on a runner only after a build (`prepare`) for its build key has succeeded there.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from bisectrix_runner.contract import Needs
from bisectrix_runner.pools.fit import fits, slots_for
from bisectrix_runner.pools.records import (
    Assignment,
    PoolHost,
    QueuedTask,
    TaskQueue,
    WorkKind,
    next_turn,
)

# Builds at once on a small runner. A group that has none there may go past the first number, so a
# small job does not wait for a grid's long downloads. The last place is for an owner with none.
USUAL_BUILDS, MAX_BUILDS = 2, 4
_CORES_PER_BUILD = 2  # by which a larger runner has more
# Past this, the oldest prefetch is dropped: the search has most likely moved on from it.
MAX_PREFETCHES = 64


class Schedule:
    def __init__(self) -> None:
        self.hosts: list[PoolHost] = []
        self.prefetches: deque[QueuedTask] = deque()
        self._queues: dict[tuple[str, str, Needs, frozenset[str]], TaskQueue] = {}
        # When each waiting group and owner arrived or was last served.
        self._group_turns: dict[str, int] = {}
        self._owner_turns: dict[str, int] = {}

    @property
    def queues(self) -> list[TaskQueue]:
        return list(self._queues.values())

    def add(self, queued: QueuedTask, avoid: frozenset[str]) -> None:
        key = (queued.owner, queued.task.group, queued.task.needs, avoid)
        queue = self._queues.setdefault(key, TaskQueue(*key))
        queue.by_build.setdefault(queued.build_key, deque()).append(queued)
        self._group_turns.setdefault(queue.group, next_turn())
        self._owner_turns.setdefault(queue.owner, next_turn())

    def remove(self, queue: TaskQueue, queued: QueuedTask) -> None:
        queue.by_build[queued.build_key].remove(queued)
        if not queue.by_build[queued.build_key]:
            del queue.by_build[queued.build_key]
        if not queue.by_build:
            del self._queues[queue.owner, queue.group, queue.needs, queue.avoid]
            if all(other.group != queue.group for other in self._queues.values()):
                del self._group_turns[queue.group]
            if all(other.owner != queue.owner for other in self._queues.values()):
                del self._owner_turns[queue.owner]
        for host in self.hosts:
            if host.reserved_for is queued:
                host.reserved_for = None

    def finish(self, work: Assignment) -> None:
        (work.host.runs if work.kind is WorkKind.RUN else work.host.builds).remove(work)
        if work.kind is WorkKind.RUN:
            self._move_to_back(work.queued)

    def hosts_for(self, needs: Needs, avoid: frozenset[str] = frozenset()) -> list[PoolHost]:
        """The runners that fit, without those to avoid unless no other is left."""
        fitting = [host for host in self.hosts if not host.draining and fits(needs, host.runner)]
        return [host for host in fitting if host.runner.name not in avoid] or fitting

    def slots_now(self, needs: Needs, group: str) -> int:
        hosts = self.hosts_for(needs)
        others = (queue for queue in self.queues if queue.group != group)
        if needs.alone or any(set(self.hosts_for(one.needs)) & set(hosts) for one in others):
            return 1
        total = 0
        for host in hosts:
            runs = [work for work in host.runs if work.group != group]
            builds = sum(work.kind is not WorkKind.CHECK for work in host.builds)
            free = host.runner.slots - len(runs) - _CORES_PER_BUILD * builds
            taken = {uuid for work in runs for uuid in work.place}
            gpus = tuple(gpu for gpu in host.runner.gpus if gpu.uuid not in taken)
            if not host.is_kept_quiet:
                total += max(0, min(free, slots_for(needs, replace(host.runner, gpus=gpus), group)))
        return max(1, total)

    def begin(self) -> list[Assignment]:
        """Assigns everything that can start now, in order of priority, and returns it."""
        self._forget_unneeded_builds()
        begun, held = [], {(host, work.place) for host in self.hosts for work in host.runs}
        for choose in (
            self._reserved_run,
            self._run,
            self._first_build,
            self._extra_build,
            self._prefetch,
        ):
            while work := choose():
                (work.host.runs if work.kind is WorkKind.RUN else work.host.builds).append(work)
                begun.append(work)
        for first in [work for work in begun if (work.host, work.place) not in held]:
            while work := self._run_beside(first):
                work.host.runs.append(work)
                begun.append(work)
        return begun

    def _move_to_back(self, served: QueuedTask) -> None:
        if served.task.group in self._group_turns:
            self._group_turns[served.task.group] = next_turn()
        if served.owner in self._owner_turns:
            self._owner_turns[served.owner] = next_turn()

    def _forget_unneeded_builds(self) -> None:
        for host in self.hosts:
            running = {work.queued.build_key for work in host.runs}
            for build_key in (host.ready | host.failed) - running:
                if not any(build_key in queue.by_build for queue in self._queues.values()):
                    host.ready.discard(build_key)
                    host.failed.discard(build_key)

    def _queues_in_fair_order(
        self, held: Callable[[PoolHost], list[Assignment]]
    ) -> Iterator[tuple[TaskQueue, list[PoolHost]]]:
        """By owner and then by group: the one with the fewest `held`, or served longest ago."""
        holding = [work.queued for host in self.hosts for work in held(host)]
        by_owner = Counter(queued.owner for queued in holding)
        by_group = Counter(queued.task.group for queued in holding)

        def rank(queue: TaskQueue) -> tuple[int, ...]:
            owner = by_owner[queue.owner], self._owner_turns[queue.owner]
            return *owner, by_group[queue.group], self._group_turns[queue.group], queue.first.turn

        for queue in sorted(self._queues.values(), key=rank):
            yield queue, self.hosts_for(queue.needs, queue.avoid)

    def _take(self, queue: TaskQueue, queued: QueuedTask, host: PoolHost) -> Assignment:
        self.remove(queue, queued)
        self._move_to_back(queued)
        return Assignment(WorkKind.RUN, queued, host, next(iter(host.places_for(queued)), ()))

    def _reserved_run(self) -> Assignment | None:
        for host in self.hosts:
            if not (queued := host.reserved_for):
                continue
            queue = next(
                one for one in self.queues if queued in one.by_build.get(queued.build_key, ())
            )
            if host not in self.hosts_for(queue.needs, queue.avoid):
                host.reserved_for = None
            elif host.room_for(queued):
                return self._take(queue, queued, host)
        return None

    def _run(self) -> Assignment | None:
        if not any(host.free_slots > 0 for host in self.hosts):
            return None
        for queue, hosts in self._queues_in_fair_order(lambda host: host.runs):
            choices = [
                (queue.by_build[build_key][0], host)
                for host in hosts
                if host.free_slots > 0 and not _is_reserved(host, queue.needs)
                for build_key in host.ready
                if build_key in queue.by_build
            ]
            choices.sort(key=lambda choice: (choice[0].turn, choice[1].load))
            for queued, host in choices:
                if host.room_for(queued):
                    return self._take(queue, queued, host)
            # Without a reservation, smaller runs would take each slot or GPU as it came free.
            if choices and _could_starve(*choices[0]):
                queued, host = choices[0]
                if not host.reserved_for and all(
                    other.reserved_for is not queued for other in hosts
                ):
                    host.reserved_for = queued
        return None

    def _run_beside(self, first: Assignment) -> Assignment | None:
        """Fills a GPU that a group has just got, even if another group is waiting for it."""
        host, sharer = first.host, first.queued.sharer
        if not first.place or not sharer or host.free_slots <= 0 or host.is_kept_quiet:
            return None
        for queue in self.queues:
            if queue.first.sharer == sharer and host in self.hosts_for(queue.needs, queue.avoid):
                ready = (tasks[0] for key, tasks in queue.by_build.items() if key in host.ready)
                if (queued := next(ready, None)) and first.place in host.places_for(queued):
                    self.remove(queue, queued)
                    return Assignment(WorkKind.RUN, queued, host, first.place)
        return None

    def _upcoming(self) -> Iterator[tuple[deque[QueuedTask], list[PoolHost]]]:
        """The tasks that will run soon. Building a whole grid would push them out of the cache."""
        for queue, hosts in self._queues_in_fair_order(lambda host: host.builds):
            window = sum(
                slots_for(queue.needs, host.runner, queue.group) + USUAL_BUILDS for host in hosts
            )
            for waiting in islice(queue.by_build.values(), window):
                yield waiting, hosts

    def _first_build(self) -> Assignment | None:
        """Builds for an upcoming task that no runner is ready for."""
        for waiting, hosts in self._upcoming():
            queued = waiting[0]
            if not any(host.has_or_builds(queued.build_key) for host in hosts):
                having = [host for host in hosts if _has_environment(host, queued)]
                if work := self._build(queued, having or hosts):
                    return work
        return None

    def _extra_build(self) -> Assignment | None:
        """Builds on an idle runner too, when tasks are waiting for the busy ones that are ready."""
        for waiting, hosts in self._upcoming() if len(self.hosts) > 1 else ():
            queued = waiting[0]
            building = [host for host in hosts if host.has_or_builds(queued.build_key)]
            if len(waiting) <= sum(host.room_for(queued) for host in building):
                continue
            built = any(_has_environment(host, queued) for host in hosts)
            idle = [
                host
                for host in hosts
                if host not in building and queued.build_key not in host.failed
                if host.room_for(queued) > len(host.builds)
            ]
            if built and (work := self._build(queued, idle)):
                return work
        return None

    def _build(self, queued: QueuedTask, hosts: list[PoolHost]) -> Assignment | None:
        for host in sorted(hosts, key=lambda host: (not _has_environment(host, queued), host.load)):
            kind = WorkKind.CHECK if _has_environment(host, queued) else WorkKind.BUILD
            others = [work.queued for work in host.builds if work.kind is kind]
            more = max(0, host.runner.slots // _CORES_PER_BUILD - USUAL_BUILDS)
            if not host.is_kept_quiet and len(others) < _most_builds(queued, others) + more:
                return Assignment(kind, queued, host)
        return None

    def _prefetch(self) -> Assignment | None:
        """Starts a prefetch on a runner that builds nothing else and has no run to keep alone."""
        for queued in self.prefetches:
            hosts = self.hosts_for(queued.task.needs)
            having = [
                host
                for host in hosts
                if _has_environment(host, queued) or host.has_or_builds(queued.build_key)
            ]
            quiet = [host for host in having or hosts if not host.builds and not host.is_kept_quiet]
            if quiet:
                self.prefetches.remove(queued)
                return Assignment(WorkKind.PREFETCH, queued, min(quiet, key=lambda host: host.load))
        return None


def _most_builds(queued: QueuedTask, building: list[QueuedTask]) -> int:
    if any(other.task.group == queued.task.group for other in building):
        return USUAL_BUILDS
    return MAX_BUILDS - any(other.owner == queued.owner for other in building)


def _has_environment(host: PoolHost, queued: QueuedTask) -> bool:
    return queued.build_key in host.ready or queued.environment in host.runner.environments


def _could_starve(queued: QueuedTask, host: PoolHost) -> bool:
    """It needs more than one run leaves behind, or a GPU on which another group's runs overlap."""
    needs = queued.task.needs
    rivals = {
        work.queued.sharer for work in host.runs if _share_gpus(needs, work.queued.task.needs)
    }
    is_shut_out = any(rivals) and (not queued.sharer or queued.sharer not in rivals)
    return needs.alone or needs.gpus > 1 or is_shut_out


def _is_reserved(host: PoolHost, needs: Needs) -> bool:
    if not host.reserved_for:
        return False
    return host.reserved_for.task.needs.alone or _share_gpus(host.reserved_for.task.needs, needs)


def _share_gpus(one: Needs, other: Needs) -> bool:
    """Whether the two could be given the same GPU."""
    kinds = {one.gpu_kind, other.gpu_kind} - {None}
    return bool(one.gpus and other.gpus) and len(kinds) < 2
