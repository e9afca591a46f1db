"""Hands out this machine's GPUs: each to one run, or to several runs of one job."""

import contextlib
import functools
import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cachetools import LRUCache

from bisectrix_runner.contract import Gpu, Task
from bisectrix_runner.gpu_sharing import CROWDED_SHARE, Place, places_for, runs_per_gpu, sharer_of
from bisectrix_runner.launch import GpuAccess
from bisectrix_runner.locks import POLL_SECONDS, try_lock
from bisectrix_runner.machine import nvidia
from bisectrix_runner.obstacles import CancelFlag, LostError, UnrunnableError, stop_if_cancelled

# Not in the cache: runners with different caches share the machine's GPUs too.
_LOCKS = Path("/tmp")
_SECONDS_PAUSED_AFTER_FAILURE = 300
_REMEMBERED_GROUPS = 256


@dataclass(eq=False)
class ReservedGpus:
    """One run's GPUs."""

    task: Task
    kind: Gpu  # one of them; they are all alike
    access: GpuAccess
    has_room_to_share: bool
    was_shared: bool = False  # with another run, at any time so far
    was_crowded: bool = False  # and they took so much memory that one may have found no more


class GpuAllocator:
    def __init__(self) -> None:
        self._failures: dict[str, tuple[str, float]] = {}  # by UUID: why, and until when
        self._lock = threading.Lock()
        self._runs: list[ReservedGpus] = []
        # What this process has locked: a GPU with only its free memory, and what releases it.
        self._held: dict[Place, tuple[Gpu, contextlib.ExitStack]] = {}
        self._waiting: dict[object, Task] = {}  # in the order of arrival
        self._memory_per_run = LRUCache[str, int](_REMEMBERED_GROUPS)

    @functools.cached_property
    def inventory(self) -> nvidia.GpuInventory:
        return nvidia.discover()

    @property
    def sick(self) -> str | None:
        """Why no GPU at all takes runs."""
        reasons = [self._why_paused(gpu) for gpu in self.inventory.gpus]
        return reasons[0] if reasons and all(reasons) else None

    def mark_failed(self, reason: str, uuids: Sequence[str]) -> None:
        """Pauses these alone: one may just be full of someone else's work.

        After the pause, the next run checks them again.
        """
        until = time.monotonic() + _SECONDS_PAUSED_AFTER_FAILURE
        self._failures |= dict.fromkeys(uuids, (reason, until))

    def _why_paused(self, gpu: Gpu) -> str | None:
        reason, until = self._failures.get(gpu.uuid, (None, 0))
        return reason if time.monotonic() < until else None

    @property
    def memory_per_run(self) -> dict[str, int]:
        with self._lock:
            return dict(self._memory_per_run)

    def stop_sharing(self, group: str, gpu: Gpu) -> None:
        with self._lock:
            self._memory_per_run[group] = gpu.memory

    @contextlib.contextmanager
    def reserve(self, task: Task, cancel: CancelFlag) -> Iterator[ReservedGpus]:
        reserved = self._wait_for_place(task, cancel)
        try:
            yield reserved
        finally:
            place, release = reserved.access.uuids, contextlib.ExitStack()
            with release, self._lock:
                self._runs.remove(reserved)
                if not self._runs_on(place):
                    release.push(self._held.pop(place)[1])

    def _wait_for_place(self, task: Task, cancel: CancelFlag) -> ReservedGpus:
        needs, gpus, ticket = task.needs, self.inventory.gpus, object()
        if not places_for(needs, None, gpus):
            raise UnrunnableError(
                f"The run needs {needs.gpus} {needs.gpu_kind or 'GPU'}, and this machine has too "
                "few. Use a machine that has enough."
            )
        try:
            while True:
                paused = {gpu: why for gpu in gpus if (why := self._why_paused(gpu))}
                working = [gpu for gpu in gpus if gpu not in paused]
                if not places_for(needs, None, working):
                    raise LostError(next(iter(paused.values())))
                with self._lock:
                    self._waiting[ticket] = task
                    if not self._must_let_others_go(ticket) and (run := self._take(task, working)):
                        return run
                stop_if_cancelled(cancel)
                time.sleep(POLL_SECONDS)
        finally:
            with self._lock:
                self._waiting.pop(ticket, None)

    def _must_let_others_go(self, ticket: object) -> bool:
        """Or runs that overlap would keep a GPU from an earlier run that cannot share it."""
        task = self._waiting[ticket]
        earlier = list(self._waiting.values())[: list(self._waiting).index(ticket)]
        return bool(sharer_of(task)) and any(
            sharer_of(other) != sharer_of(task) and other.needs.gpu_kind == task.needs.gpu_kind
            for other in earlier
        )

    def _take(self, task: Task, working: list[Gpu]) -> ReservedGpus | None:
        sharer, per_run = sharer_of(task), self._memory_per_run.get(task.group, 0)
        running = [(sharer_of(run.task), run.access.uuids) for run in self._runs]
        held = {gpu.uuid: gpu for gpu, _ in self._held.values()}
        # All free ones are locked for a moment, so that two processes cannot each hold half.
        with contextlib.ExitStack() as others:
            locks = {g.uuid: _lock(g, others) for g in working if g.uuid not in held}
            ours = {g.uuid: held.get(g.uuid, g) for g in working if locks.get(g.uuid, True)}
            if not (places := places_for(task.needs, sharer, [*ours.values()], running, per_run)):
                return None
            place, gpu = places[0], ours[places[0][0]]
            access = GpuAccess(place, self.inventory.nodes(place), self.inventory.driver_for(place))
            if place not in self._held:
                release, free = contextlib.ExitStack(), 0
                for lock in filter(None, map(locks.get, place)):
                    release.push(lock.pop_all())
                if sharer:
                    on_use = functools.partial(self._note_memory, place)
                    free = release.enter_context(nvidia.watching_memory(gpu.uuid, on_use))
                self._held[place] = replace(gpu, memory=free), release
        has_room = runs_per_gpu(self._held[place][0].memory, per_run) > 1
        kind = next(one for one in working if one.uuid == gpu.uuid)
        self._runs.append(ReservedGpus(task, kind, access, has_room))
        for run in (runs := self._runs_on(place)):
            run.was_shared |= len(runs) > 1
        return runs[-1]

    def _runs_on(self, place: Place) -> list[ReservedGpus]:
        return [run for run in self._runs if run.access.uuids == place]

    def _note_memory(self, place: Place, used: int) -> None:
        with self._lock:
            for run in (runs := self._runs_on(place)):
                group, free = run.task.group, self._held[place][0].memory
                each = used // len(runs)
                self._memory_per_run[group] = max(each, self._memory_per_run.get(group, 0))
                run.was_crowded |= len(runs) > 1 and used > CROWDED_SHARE * free


def _lock(gpu: Gpu, stack: contextlib.ExitStack) -> contextlib.ExitStack | None:
    """None if it is in use. Otherwise `stack` releases it, unless the result is taken over."""
    path = _LOCKS / f"bisectrix-{re.sub(r'[^A-Za-z0-9-]', '_', gpu.uuid)}.lock"
    with contextlib.suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o644)  # other users' runners lock it too
    if (descriptor := try_lock(path, flags=os.O_RDONLY)) is None:
        return None
    lock = stack.enter_context(contextlib.ExitStack())
    lock.callback(os.close, descriptor)
    return lock
