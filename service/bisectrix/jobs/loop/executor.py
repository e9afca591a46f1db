"""Executes one job's tasks on the pool, and saves its progress and its counts."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from bisectrix.jobs.setup.services import Services
from bisectrix.model.cell import Cell
from bisectrix.model.errors import Unavailable
from bisectrix.model.finding import Remaining
from bisectrix.model.job import CellDetail, Job, JobProgress, Transfer
from bisectrix_runner.contract import NoRun, Obstacle, Outcome, Progress, Run, Stage, Task

_LOSSES = (Obstacle.LOST, Obstacle.CANCELLED)  # the second, if this job did not ask for it


class Stopped(Exception):
    """The job was cancelled or deleted, or its process is ending."""


class JobExecutor:
    """Safe to call from any thread."""

    def __init__(self, services: Services, job: Job, stopped: threading.Event) -> None:
        self._services, self.job_id, self._before = services, job.id, job.stats
        self._owner = services.jobs.row(job.id).owner or ""
        self._began = time.monotonic()
        self._deadline = self._began + (job.request.max_seconds or services.settings.max_seconds)
        self._stopped = stopped
        # Set while no task may start, and work on this machine, such as a clone, should end.
        self.halted = threading.Event()
        # For work that may never be needed. If it fails, it is done again when it is.
        self.background = ThreadPoolExecutor(2, "bisectrix-ahead")
        self._lock = threading.Lock()
        self._lost = 0
        self.reused: dict[str, int] = {}  # other jobs' runs, by key
        self._built: set[str] = set()
        self.progress = JobProgress(doing="Reading the index")
        self._submitted: dict[Future[Outcome], Cell | None] = {}  # less those that were stopped
        self._transfers: dict[str, Progress | None] = {}
        self.changed = True  # since the progress was last saved
        self._saved = 0.0
        services.running_jobs.add(job.id)

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def halt(self) -> None:
        self.halted.set()
        self._services.pool.cancel(self.job_id)

    def check_stopped(self) -> None:
        if self._stopped.is_set():
            raise Stopped

    def close(self) -> None:
        self._services.running_jobs.discard(self.job_id)
        self.halt()
        self.background.shutdown(cancel_futures=True)

    def abandon(self, futures: Collection[Future[Any]]) -> None:
        """End the tasks that these are waiting for. Later ones can start."""
        if running := [future for future in futures if not future.done() and not future.cancel()]:
            self.halt()
            wait(running)
            if not self._stopped.is_set():
                self.halted.clear()

    def stop_runs(self, cells: Collection[Cell]) -> None:
        with self._lock:
            futures = [future for future, cell in self._submitted.items() if cell in cells]
            for future in futures:
                del self._submitted[future]
        for future in futures:
            self._services.pool.stop(future)

    def execute(self, task: Task, cell: Cell | None = None) -> Outcome:
        """A run, or why there can never be one. Lost attempts are repeated, up to a point."""
        with self._services.catalog.keeping_downloads(task.lock):
            for retry in range(self._services.settings.retries + 1):
                if self.halted.wait(min(0.25 * 2**retry, 15) if retry else 0):
                    raise Stopped
                outcome = self._attempt(replace(task, owner=self._owner), cell)
                if isinstance(outcome, Run) or outcome.obstacle not in _LOSSES:
                    return outcome
                reason = outcome.reason
                with self._lock:
                    self._lost += 1
        raise Unavailable(reason)

    def _attempt(self, task: Task, cell: Cell | None) -> Outcome:
        future = self._services.pool.submit(task, partial(self._note, task))
        if self.halted.is_set():  # it may have been submitted just after the cancellation
            self._services.pool.cancel(self.job_id)
        with self._lock:
            self._submitted[future], self.changed = cell, True
        outcome = future.result()
        with self._lock:
            is_stopped = future not in self._submitted or self.halted.is_set()
            self._submitted.pop(future, None)
        self._show(task.lock.key, None)
        if is_stopped and isinstance(outcome, NoRun) and outcome.obstacle is Obstacle.CANCELLED:
            raise Stopped
        return outcome

    def build_environment(self, task: Task) -> None:
        if not self.halted.is_set():
            task = replace(task, owner=self._owner)
            built = self._services.pool.prepare(task, partial(self._note, task))
            built.add_done_callback(lambda _: self._show(task.lock.key, None))

    def set_progress(self, doing: str, remaining: Remaining | None) -> None:
        self.progress.doing, self.progress.remaining, self.changed = doing, remaining, True

    @contextmanager
    def transfer(self, key: str) -> Iterator[Callable[[Progress], None]]:
        """Shows a download of the service's own beside those of the runners."""
        try:
            yield partial(self._show, key)
        finally:
            self._show(key, None)

    def has_unsaved_progress(self, seconds: float) -> bool:
        """And the last save is at least so old."""
        return self.changed and time.monotonic() - self._saved >= seconds

    def save_progress(self, cells: Sequence[CellDetail] = (), **fields: Any) -> None:
        self.changed, self._saved = False, time.monotonic()
        with self._lock:
            fields |= {"stats": self._stats(), "progress": self._progress()}
            if not self._services.jobs.publish(self.job_id, fields, cells):
                raise Stopped
        self._services.announce_change(self.job_id)

    def _note(self, task: Task, progress: Progress) -> None:
        if progress.stage is Stage.BUILT:
            self._built.add(progress.subject)
        if progress.stage is Stage.BUILDING and progress.subject == task.lock.key:
            progress = replace(progress, subject="an environment")
        is_transfer = progress.stage in (Stage.DOWNLOADING, Stage.BUILDING)
        self._show(task.lock.key, progress if is_transfer else None)

    def _show(self, key: str, progress: Progress | None) -> None:
        with self._lock:
            self._transfers[key], self.changed = progress, True

    def _stats(self) -> dict[str, float]:
        before, reused = self._before, self.reused.copy()
        return {
            "runs_reused": sum(reused.values()) if reused else before.runs_reused,
            "environments_built": before.environments_built + len(self._built),
            "runs_lost": before.runs_lost + self._lost,
            "seconds": round(before.seconds + time.monotonic() - self._began, 2),
        }

    def _progress(self) -> dict[str, Any]:
        transfers = {one.subject: Transfer(**vars(one)) for one in self._transfers.values() if one}
        cells = sorted({cell for cell in self._submitted.values() if cell})
        self.progress.running = [cell.axes | dict(cell.pins) for cell in cells]
        self.progress.transfers = list(transfers.values())
        return self.progress.model_dump(mode="json")
