"""Sends a task's `file:` wheels and mounted files from the service to a runner that lacks them."""

import queue
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import MountedFile, NoRun, Outcome, Task, Wheel
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.downloads import fetch_files, read_url, save
from bisectrix_runner.obstacles import CANCELLED, LostError, no_run_for, stop_if_cancelled
from bisectrix_runner.pools.records import AnyExecutor
from bisectrix_runner.scratch import scratch

# A batch costs one round trip, so a thousand small files share a few.
_BATCH_BYTES = 4 << 20
# Chunks of the requested files, in order. An empty chunk ends a file.
FileBatch = list[bytes] | NoRun


@dataclass(frozen=True)
class FileRequest:
    """Asks for the first batch of these files of the service. With no URL, for the next batch."""

    urls: tuple[str, ...] = ()


def read_batches(task: Task, urls: Sequence[str]) -> Iterator[FileBatch]:
    """On the service. A runner can ask only for files of the task that it was given."""
    wheels, files = _on_service(task)
    names = {wheel.url: wheel.filename for wheel in wheels} | {one.url: one.path for one in files}
    batch, size = [], 0
    try:
        for url in urls:
            for chunk in chain(read_url(url, f"The service's file {names[url]}"), [b""]):
                batch.append(chunk)
                if (size := size + len(chunk)) >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        yield batch
    except LostError as error:
        yield no_run_for(error)


class IncomingCall:
    """On the runner: one `prepare` or `execute`, with the files that it must fetch first."""

    def __init__(self, executor: AnyExecutor, config: RunnerConfig) -> None:
        self.events: queue.SimpleQueue[object] = queue.SimpleQueue()  # to the service
        self.batches: queue.SimpleQueue[FileBatch] = queue.SimpleQueue()  # from it
        self._executor, self._cancelled = executor, threading.Event()
        self._lease = Lease(config, self._cancelled, self.events.put)

    def cancel(self) -> None:
        self._cancelled.set()
        self.batches.put(CANCELLED)

    def carry_out(self, task: Task, *, runs: bool) -> Outcome | None:
        work = self._executor.execute if runs else self._executor.prepare
        wheels, files = _on_service(task)
        if not wheels and not files:
            return work(task, self.events.put, self._cancelled)
        with scratch(self._lease.cache) as folder:
            lacking = []  # a run follows its build, so it lacks none unless the cache has changed
            if runs and files:
                # The executor then finds them in the cache, where the links in `folder` keep them.
                fetch_files(files, task.group, folder, self._lease, self._download)
            elif wheels and not runs:
                has = self._executor.describe()
                if task.lock.key not in has.environments:
                    lacking = [wheel for wheel in wheels if wheel.filename not in has.wheels]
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
                    report = partial(self._lease.downloading, wheel.filename, wheel.size)
                    save(chunks, paths[wheel], self._lease, report)
                outcome = work(task, self.events.put, self._cancelled)
                if not isinstance(outcome, NoRun) or needed == wheels or self._cancelled.is_set():
                    break
            return outcome

    def _download(self, files: Sequence[Wheel | MountedFile]) -> Iterator[Iterator[bytes]]:
        chunks = self._chunks(FileRequest(tuple(one.url for one in files)))
        return (iter(chunks.__next__, b"") for _ in files)

    def _chunks(self, request: FileRequest) -> Iterator[bytes]:
        while True:
            self.events.put(request)
            if isinstance(batch := self.batches.get(), NoRun):
                stop_if_cancelled(self._cancelled)
                raise LostError(batch.reason)
            yield from batch
            request = FileRequest()


def _on_service(task: Task) -> tuple[list[Wheel], list[MountedFile]]:
    wheels = [wheel for wheel in task.lock.wheels if wheel.url.startswith("file:")]
    files = [one for mount in task.mounts for one in mount.files if one.url.startswith("file:")]
    return wheels, files
