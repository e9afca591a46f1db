"""One go at a job: its tasks, its counts and its news, until it ends or is stopped."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

from bisectrix.jobs.parts import Parts
from bisectrix.model.cell import Cell
from bisectrix.model.errors import Unavailable
from bisectrix.model.finding import Remaining
from bisectrix.model.job import Job, JobProgress, Transfer
from bisectrix.store.cells import CellRecord
from bisectrix_runner.contract import NoRun, Obstacle, Outcome, Progress, Run, Stage, Task

_NEWS_SECONDS = 0.2
_QUIET_SECONDS = 1.0  # with no news, how often to see whether another process cancelled the job
_MOST_THREADS = 256


class Stopped(Exception):
    """The job was cancelled or deleted, or its process is ending."""


class OutOfTime(Exception):
    """The job's budget of seconds is spent."""


class Attempt:
    def __init__(self, parts: Parts, job: Job, on_change: Callable[[str], None]) -> None:
        self.parts = parts
        self.job_id = job.id
        # Set by whoever keeps the job's cells: those that changed since it was last asked.
        self.changed_cells: Callable[[], Sequence[CellRecord]] = tuple
        self._on_change = on_change
        self._before = job.stats
        self._began = time.monotonic()
        self._deadline = self._began + (job.request.max_seconds or parts.settings.max_seconds)
        self._stopped = threading.Event()
        self._halted = threading.Event()  # no new task may start
        self._background = ThreadPoolExecutor(2, "bisectrix-ahead")
        self._lock = threading.Lock()
        self._executed = self._loaded = self._lost = 0
        self._built: set[str] = set()
        self._doing = JobProgress(doing="Reading the index")
        self._under_way: Counter[Cell] = Counter()
        self._transfers: dict[str, Progress] = {}
        self._has_news = True
        self._told = 0.0

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def stop(self) -> None:
        """From any thread."""
        self._stopped.set()
        self._halt()

    def close(self) -> None:
        self.stop()
        self._background.shutdown(cancel_futures=True)

    def say(self, doing: str, remaining: Remaining | None = None) -> None:
        self._doing = JobProgress(doing=doing, remaining=remaining)
        self.touch()

    def touch(self) -> None:
        self._has_news = True

    def each(self, work: Callable[[Cell], object], cells: Iterable[Cell], width: int) -> None:
        """Do the work for every cell, in parallel, and keep the job's news flowing meanwhile."""
        with ThreadPoolExecutor(min(width, _MOST_THREADS), "bisectrix-cell") as threads:
            pending = {threads.submit(work, cell) for cell in cells}
            try:
                while pending:
                    self._keep_up()
                    done, pending = wait(pending, _NEWS_SECONDS, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
            except BaseException:
                self._halt()
                threads.shutdown(cancel_futures=True)
                if not self._stopped.is_set():
                    self._halted.clear()
                raise

    def ahead(self, work: Callable[[Cell], object], cell: Cell) -> Future[object]:
        """Work that may never be needed: if it fails, it is done again when it is."""
        return self._background.submit(work, cell)

    def stored_runs(self, key: str) -> list[Run]:
        runs = self.parts.runs.take(self.job_id, key)
        with self._lock:
            self._loaded += len(runs)
        return runs

    def run(self, cell: Cell, task: Task, key: str) -> Outcome:
        """Execute the task and store its run."""
        with self._lock:
            self._under_way[cell] += 1
        self.touch()
        try:
            outcome = self.execute(task)
            if isinstance(outcome, Run):
                with self._lock:
                    self.parts.runs.add(self.job_id, key, outcome)
                    self._executed += 1
            return outcome
        finally:
            with self._lock:
                self._under_way -= Counter([cell])
            self.touch()

    def execute(self, task: Task) -> Outcome:
        """A run, or why there can never be one. Lost attempts are repeated, up to a point."""
        retries = self.parts.settings.retries
        for retry in range(retries + 1):
            if self._halted.wait(min(0.25 * 2**retry, 15) if retry else 0):
                raise Stopped
            future = self.parts.pool.submit(task, lambda progress: self._note(task, progress))
            if self._halted.is_set():  # it may have been submitted just after the cancellation
                self.parts.pool.cancel(self.job_id)
            outcome = future.result()
            self._forget_transfer(task)
            if isinstance(outcome, NoRun) and outcome.obstacle is Obstacle.CANCELLED:
                if self._halted.is_set():
                    raise Stopped
            elif not isinstance(outcome, NoRun) or outcome.obstacle is not Obstacle.LOST:
                return outcome
            reason = outcome.reason
            with self._lock:
                self._lost += 1
        raise Unavailable(reason)

    def prepare(self, task: Task) -> None:
        if not self._halted.is_set():
            built = self.parts.pool.prepare(task, lambda progress: self._note(task, progress))
            built.add_done_callback(lambda _: self._forget_transfer(task))

    def publish(self, **fields: Any) -> None:
        self._has_news, self._told = False, time.monotonic()
        cells = self.changed_cells()
        with self._lock:  # a run stored meanwhile would have its count overwritten
            fields |= {"stats": self._stats(), "progress": self._progress()}
            if not self.parts.jobs.publish(self.job_id, fields, cells):
                raise Stopped
        self._on_change(self.job_id)

    def _keep_up(self) -> None:
        if self._stopped.is_set():
            raise Stopped
        if self.out_of_time:
            raise OutOfTime
        quiet = time.monotonic() - self._told
        if self._has_news and quiet >= _NEWS_SECONDS:
            self.publish()
        elif quiet >= _QUIET_SECONDS:
            self._told = time.monotonic()
            if self.parts.jobs.standing(self.job_id)[0].is_final:
                raise Stopped

    def _halt(self) -> None:
        self._halted.set()
        self.parts.pool.cancel(self.job_id)

    def _note(self, task: Task, progress: Progress) -> None:
        with self._lock:
            if progress.stage is Stage.BUILT:
                self._built.add(progress.subject)
            if progress.stage is Stage.BUILDING and progress.subject == task.lock.key:
                progress = replace(progress, subject="an environment")
            if progress.stage in (Stage.DOWNLOADING, Stage.BUILDING):
                self._transfers[task.lock.key] = progress
            else:
                self._transfers.pop(task.lock.key, None)
        self.touch()

    def _forget_transfer(self, task: Task) -> None:
        with self._lock:
            self._transfers.pop(task.lock.key, None)

    def _stats(self) -> dict[str, float]:
        before = self._before
        return {
            "runs_executed": before.runs_executed + self._executed,
            # After a restart, the job's own earlier runs are among those that it loads.
            "runs_reused": max(before.runs_reused, self._loaded - before.runs_executed),
            "environments_built": before.environments_built + len(self._built),
            "runs_lost": before.runs_lost + self._lost,
            "seconds": round(before.seconds + time.monotonic() - self._began, 2),
        }

    def _progress(self) -> dict[str, Any]:
        transfers = {one.subject: Transfer(**vars(one)) for one in self._transfers.values()}
        running = [cell.axes | dict(cell.pins) for cell in sorted(self._under_way)]
        news = {"running": running, "transfers": list(transfers.values())}
        return self._doing.model_copy(update=news).model_dump(mode="json")
