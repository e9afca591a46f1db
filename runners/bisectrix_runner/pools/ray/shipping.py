"""Sends a task's `file:` wheels and mounted files from the service to a runner that lacks them."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import (
    MountedFile,
    NoRun,
    Obstacle,
    OnProgress,
    Outcome,
    Progress,
    Stage,
    Task,
    Wheel,
)
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.downloads import fetch_files, read_url, save
from bisectrix_runner.obstacles import CANCELLED, NoRunError
from bisectrix_runner.pools.interface import AnyExecutor
from bisectrix_runner.pools.ray.messages import FileBatch, FileRequest
from bisectrix_runner.scratch import scratch

# A batch costs one round trip, so a thousand small files share a few.
_BATCH_BYTES = 4 << 20
FileT = TypeVar("FileT", Wheel, MountedFile)


def read_batches(task: Task, urls: Sequence[str]) -> Iterator[FileBatch]:
    """On the service. A runner can ask only for files of the task that it was given."""
    names = {wheel.url: wheel.filename for wheel in _on_service(task.lock.wheels)}
    names |= {one.url: one.path for mount in task.mounts for one in _on_service(mount.files)}
    batch, size = [], 0
    try:
        for url in urls:
            for chunk in chain(read_url(url, f"The service's file {names[url]}"), [b""]):
                batch.append(chunk)
                if (size := size + len(chunk)) >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        yield batch
    except NoRunError as error:
        yield NoRun(Obstacle.LOST, error.reason)


class IncomingCall:
    """On the runner: one `prepare` or `execute`, with the files that it must fetch first."""

    def __init__(self, executor: AnyExecutor, config: RunnerConfig) -> None:
        self._executor, self._cache = executor, config.cache
        self._cancelled = threading.Event()
        self._lease = Lease(config, self._cancelled)
        self.events: queue.SimpleQueue[object] = queue.SimpleQueue()  # to the service
        self.batches: queue.SimpleQueue[FileBatch] = queue.SimpleQueue()  # from it

    def cancel(self) -> None:
        self._cancelled.set()
        self.batches.put(CANCELLED)

    def prepare(self, task: Task) -> Outcome | None:
        lacking = _on_service(task.lock.wheels)
        if lacking:
            has = self._executor.describe()
            is_built = task.lock.key in has.environments
            lacking = [one for one in lacking if not is_built and one.filename not in has.wheels]
        return self._with_wheels(self._executor.prepare, task, lacking)

    def execute(self, task: Task) -> Outcome | None:
        """A run follows its build, so it lacks no wheel unless the cache has changed since."""
        files = [one for mount in task.mounts for one in _on_service(mount.files)]
        with ExitStack() as stack:
            if files:
                # The executor then finds them in the cache, where the links in `folder` keep them.
                folder = stack.enter_context(scratch(self._cache))
                fetch_files(files, task.group, folder, self._lease, self.events.put, self._download)
            return self._with_wheels(self._executor.execute, task, [])

    def _with_wheels(
        self,
        method: Callable[[Task, OnProgress, threading.Event], Outcome | None],
        task: Task,
        lacking: list[Wheel],
    ) -> Outcome | None:
        if not (wheels := _on_service(task.lock.wheels)):
            return method(task, self.events.put, self._cancelled)
        with scratch(self._cache) as folder:
            paths = {wheel: folder / Path(wheel.filename).name for wheel in wheels}
            # No key changes, since none depends on a URL. The executor checks the hashes.
            moved = [
                replace(w, url=paths[w].as_uri()) if w in paths else w for w in task.lock.wheels
            ]
            task = replace(task, lock=replace(task.lock, wheels=tuple(moved)))
            # After a failure, once more with them all: an eviction, or a rebuilt wheel of the same
            # name, must not pass for a lock that cannot be built.
            for needed in (lacking, wheels):
                for wheel, chunks in zip(needed, self._download(needed), strict=True):
                    save(chunks, paths[wheel], self._lease, partial(self._report, wheel))
                outcome = method(task, self.events.put, self._cancelled)
                if not isinstance(outcome, NoRun) or needed == wheels or self._cancelled.is_set():
                    break
            return outcome

    def _report(self, wheel: Wheel, done: int) -> None:
        self.events.put(Progress(Stage.DOWNLOADING, wheel.filename, done, wheel.size))

    def _download(self, files: Sequence[Wheel | MountedFile]) -> Iterator[Iterator[bytes]]:
        chunks = self._chunks(FileRequest(tuple(one.url for one in files)))
        return (iter(chunks.__next__, b"") for _ in files)

    def _chunks(self, request: FileRequest) -> Iterator[bytes]:
        while True:
            self.events.put(request)
            if isinstance(batch := self.batches.get(), NoRun):
                raise NoRunError(batch.obstacle, batch.reason)
            yield from batch
            request = FileRequest()


def _on_service(files: Iterable[FileT]) -> list[FileT]:
    return [one for one in files if one.url.startswith("file:")]
