"""Decides which waiting task goes to which runner next. It has no threads, I/O or lock.

A task runs on a runner only after a build (`prepare`) for its build key has succeeded there.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from bisectrix_runner.contract import Needs
from bisectrix_runner.pools.fit import fits, slots_for
from bisectrix_runner.pools.records import (
    Host,
    Queue,
    QueuedTask,
    Work,
    WorkKind,
    first_in,
    next_turn,
)

# Builds at once on a small runner. A group that has none there may go past the first number, so a
# small job does not wait for a grid's long downloads. The last place is for an owner with none.
USUAL_BUILDS, MAX_BUILDS = 2, 4
_CORES_PER_BUILD = 2  # by which a larger runner has more


class Schedule:
    def __init__(self) -> None:
        self.hosts: list[Host] = []
        self.queues: dict[object, Queue] = {}
        self.prefetches: list[QueuedTask] = []
        # When each waiting group and owner arrived or was last served.
        self._turns: dict[str, int] = {}

    def waiting(self) -> list[QueuedTask]:
        return [one for queue in self.queues.values() for tasks in queue.values() for one in tasks]

    def add(self, queued: QueuedTask) -> None:
        queue = self.queues.setdefault(queued.queue_key, {})
        queue.setdefault(queued.build_key, deque()).append(queued)
        for name in (queued.group, queued.owner):
            self._turns.setdefault(name, next_turn())

    def remove(self, queued: QueuedTask) -> None:
        queue = self.queues[queued.queue_key]
        queue[queued.build_key].remove(queued)
        if not queue[queued.build_key]:
            del queue[queued.build_key]
        if not queue:
            del self.queues[queued.queue_key]
            others = map(first_in, self.queues.values())
            names = {name for one in others for name in (one.group, one.owner)}
            self._turns = {name: self._turns[name] for name in names}
        for host in self.hosts:
            if host.reserved_for is queued:
                host.reserved_for = None

    def finish(self, work: Work) -> None:
        (work.host.runs if work.kind is WorkKind.RUN else work.host.builds).remove(work)
        if work.kind is WorkKind.RUN:
            self._move_to_back(work.queued)

    def hosts_for(self, needs: Needs, avoid: frozenset[str] = frozenset()) -> list[Host]:
        """The runners that fit, without those to avoid unless no other is left."""
        fitting = [host for host in self.hosts if not host.draining and fits(needs, host.runner)]
        return [host for host in fitting if host.runner.name not in avoid] or fitting

    def slots_now(self, needs: Needs, group: str) -> int:
        hosts = self.hosts_for(needs)
        others = (one for one in map(first_in, self.queues.values()) if one.group != group)
        if needs.alone or any(set(self.hosts_for(one.needs)) & set(hosts) for one in others):
            return 1
        total = 0
        for host in hosts:
            runs = [work for work in host.runs if work.queued.group != group]
            builds = sum(work.kind is not WorkKind.CHECK for work in host.builds)
            free = host.runner.slots - len(runs) - _CORES_PER_BUILD * builds
            taken = {uuid for work in runs for uuid in work.place}
            gpus = tuple(gpu for gpu in host.runner.gpus if gpu.uuid not in taken)
            if not host.is_kept_quiet:
                total += max(0, min(free, slots_for(needs, replace(host.runner, gpus=gpus), group)))
        return max(1, total)

    def begin(self) -> list[Work]:
        """Assigns everything that can start now, in order of priority, and returns it."""
        self._forget_what_is_not_needed()
        begun, held = [], {(host, work.place) for host in self.hosts for work in host.runs}
        for choose in (self._run, self._first_build, self._extra_build, self._prefetch):
            while work := choose():
                (work.host.runs if work.kind is WorkKind.RUN else work.host.builds).append(work)
                begun.append(work)
        for first in [work for work in begun if (work.host, work.place) not in held]:
            while work := self._run_beside(first):
                work.host.runs.append(work)
                begun.append(work)
        return begun

    def _move_to_back(self, served: QueuedTask) -> None:
        for name in self._turns.keys() & {served.group, served.owner}:
            self._turns[name] = next_turn()

    def _forget_what_is_not_needed(self) -> None:
        for host in self.hosts:
            running = {work.queued.build_key for work in host.runs}
            for build_key in (host.ready | host.failed) - running:
                if not any(build_key in queue for queue in self.queues.values()):
                    host.ready.discard(build_key)
                    host.failed.discard(build_key)
            if (one := host.reserved_for) and host not in self.hosts_for(one.needs, one.avoid):
                host.reserved_for = None

    def _in_fair_order(self, held: Iterable[Work]) -> Iterator[tuple[Queue, list[Host]]]:
        """By owner and then by group: the one with the fewest `held`, or served longest ago."""
        count = Counter(name for work in held for name in (work.queued.owner, work.queued.group))

        def rank(queue: Queue) -> tuple[int, ...]:
            first = first_in(queue)
            owner = count[first.owner], self._turns[first.owner]
            return *owner, count[first.group], self._turns[first.group], first.turn

        for queue in sorted(self.queues.values(), key=rank):
            yield queue, self.hosts_for(first_in(queue).needs, first_in(queue).avoid)

    def _take(self, queued: QueuedTask, host: Host) -> Work:
        self.remove(queued)
        self._move_to_back(queued)
        return Work(WorkKind.RUN, queued, host, next(iter(host.places_for(queued)), ()))

    def _run(self) -> Work | None:
        for host in self.hosts:
            if host.reserved_for and host.room_for(host.reserved_for):
                return self._take(host.reserved_for, host)
        if not any(host.free_slots > 0 for host in self.hosts):
            return None
        for queue, hosts in self._in_fair_order(one for host in self.hosts for one in host.runs):
            choices = [
                (queue[build_key][0], host)
                for host in hosts
                if host.free_slots > 0 and not _is_reserved(host, first_in(queue).needs)
                for build_key in host.ready & queue.keys()
            ]
            choices.sort(key=lambda choice: (choice[0].turn, choice[1].load))
            for queued, host in choices:
                if host.room_for(queued):
                    return self._take(queued, host)
            # Without a reservation, smaller runs would take each slot or GPU as it came free.
            if choices and _could_starve(*choices[0]):
                queued, host = choices[0]
                if all(other.reserved_for is not queued for other in hosts):
                    host.reserved_for = host.reserved_for or queued
        return None

    def _run_beside(self, first: Work) -> Work | None:
        """Fills a GPU that a group has just got, even if another group is waiting for it."""
        host, sharer = first.host, first.queued.sharer
        if not first.place or not sharer or host.free_slots <= 0 or host.is_kept_quiet:
            return None
        for queue in self.queues.values():
            queued = next((tasks[0] for key, tasks in queue.items() if key in host.ready), None)
            if (
                queued
                and queued.sharer == sharer
                and host in self.hosts_for(queued.needs, queued.avoid)
                and first.place in host.places_for(queued)
            ):
                self.remove(queued)
                return Work(WorkKind.RUN, queued, host, first.place)
        return None

    def _upcoming(self) -> Iterator[tuple[deque[QueuedTask], list[Host]]]:
        """The tasks that will run soon. Building a whole grid would push them out of the cache."""
        for queue, hosts in self._in_fair_order(one for host in self.hosts for one in host.builds):
            first = first_in(queue)
            slots = sum(slots_for(first.needs, host.runner, first.group) for host in hosts)
            for waiting in islice(queue.values(), slots + USUAL_BUILDS * len(hosts)):
                yield waiting, hosts

    def _first_build(self) -> Work | None:
        """Builds for an upcoming task that no runner is ready for."""
        for waiting, hosts in self._upcoming():
            queued = waiting[0]
            if not any(host.has_or_builds(queued) for host in hosts):
                having = [host for host in hosts if host.has_environment(queued)]
                if work := _build(queued, having or hosts):
                    return work
        return None

    def _extra_build(self) -> Work | None:
        """Builds on an idle runner too, when tasks are waiting for the busy ones that are ready."""
        for waiting, hosts in self._upcoming() if len(self.hosts) > 1 else ():
            queued = waiting[0]
            building = [host for host in hosts if host.has_or_builds(queued)]
            if len(waiting) <= sum(host.room_for(queued) for host in building):
                continue
            built = any(host.has_environment(queued) for host in hosts)
            idle = [
                host
                for host in hosts
                if host not in building and queued.build_key not in host.failed
                if host.room_for(queued) > len(host.builds)
            ]
            if built and (work := _build(queued, idle)):
                return work
        return None

    def _prefetch(self) -> Work | None:
        """Starts a prefetch on a runner that builds nothing else and has no run to keep alone."""
        for queued in self.prefetches:
            hosts = self.hosts_for(queued.needs)
            having = [
                host for host in hosts if host.has_environment(queued) or host.has_or_builds(queued)
            ]
            quiet = [host for host in having or hosts if not host.builds and not host.is_kept_quiet]
            if quiet:
                self.prefetches.remove(queued)
                return Work(WorkKind.PREFETCH, queued, min(quiet, key=lambda host: host.load))
        return None


def _build(queued: QueuedTask, hosts: list[Host]) -> Work | None:
    for host in sorted(hosts, key=lambda host: (not host.has_environment(queued), host.load)):
        kind = WorkKind.CHECK if host.has_environment(queued) else WorkKind.BUILD
        others = [work.queued for work in host.builds if work.kind is kind]
        most = MAX_BUILDS - any(other.owner == queued.owner for other in others)
        if any(other.group == queued.group for other in others):
            most = USUAL_BUILDS
        most += max(0, host.runner.slots // _CORES_PER_BUILD - USUAL_BUILDS)
        if not host.is_kept_quiet and len(others) < most:
            return Work(kind, queued, host)
    return None


def _could_starve(queued: QueuedTask, host: Host) -> bool:
    """It needs more than one run leaves behind, or a GPU on which another group's runs overlap."""
    needs = queued.needs
    rivals = {work.queued.sharer for work in host.runs if _share_gpus(needs, work.queued.needs)}
    is_shut_out = any(rivals) and (not queued.sharer or queued.sharer not in rivals)
    return needs.alone or needs.gpus > 1 or is_shut_out


def _is_reserved(host: Host, needs: Needs) -> bool:
    if not host.reserved_for:
        return False
    return host.reserved_for.needs.alone or _share_gpus(host.reserved_for.needs, needs)


def _share_gpus(one: Needs, other: Needs) -> bool:
    """Whether the two could be given the same GPU."""
    kinds = {one.gpu_kind, other.gpu_kind} - {None}
    return bool(one.gpus and other.gpus) and len(kinds) < 2
