"""Starts the service's queued jobs, fairly, and resumes those that a restart interrupted."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from bisectrix.background import repeating
from bisectrix.jobs.queue.claims import claim_service, end_abandoned
from bisectrix.jobs.queue.worker import JobWorker
from bisectrix.jobs.setup.services import Services
from bisectrix.store.database import now
from bisectrix.store.jobs import Unfinished

_IDLE_SECONDS = 1.0  # another process may queue a job, and cannot wake us
_CLEANUP_SECONDS = 30
_REST_SECONDS = 0.02  # a burst of submissions is looked at in batches


def next_to_start(
    unfinished: Sequence[Unfinished], active_ids: Collection[str], most: int
) -> list[Unfinished]:
    """The owner with the fewest active jobs goes first, and grids take at most half the places.

    An owner with no active job never waits for a place: the pool shares its slots by owner.
    """
    active = [job for job in unfinished if job.id in active_ids]
    waiting = [job for job in unfinished if job.id not in active_ids]
    by_owner = Counter(job.owner for job in active)
    chosen: list[Unfinished] = []
    while len(active) < 2 * most:
        grids_full = 2 * sum(job.is_grid for job in active) >= most
        allowed = [
            job
            for job in waiting
            if not by_owner[job.owner] or (len(active) < most and not (job.is_grid and grids_full))
        ]
        if not allowed:
            break
        job = min(allowed, key=lambda job: by_owner[job.owner])
        waiting.remove(job)
        active.append(job)
        chosen.append(job)
        by_owner[job.owner] += 1
    return chosen


class Scheduler:
    def __init__(self, services: Services) -> None:
        self._services, self._settings = services, services.settings
        self._workers: dict[str, JobWorker] = {}
        self._woken = threading.Event()
        services.listeners.append(self._wake)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Runs the queue. Jobs that are unfinished at the end go on at the next start."""
        with claim_service(self._settings.home):
            try:
                with (
                    repeating("The queue", self._start, _IDLE_SECONDS, self._woken, rest=0),
                    repeating("The clean-up", self._clean_up, _CLEANUP_SECONDS),
                ):
                    yield
            finally:
                for worker in self._workers.values():
                    worker.stop()
                for worker in self._workers.values():
                    worker.join()

    def stop_job(self, job_id: str) -> None:
        if worker := self._workers.get(job_id):
            worker.stop()

    def _start(self, stopping: threading.Event) -> None:
        began = time.thread_time()
        self._workers = {
            job_id: worker for job_id, worker in self._workers.items() if not worker.ended.is_set()
        }
        unfinished = self._services.jobs.unfinished(served=True)
        for job in next_to_start(unfinished, self._workers, self._settings.active_jobs):
            worker = JobWorker(self._services, job.id, waits_out_outages=True)
            worker.start()  # first, or a thread that cannot start would hold its job for ever
            self._workers[job.id] = worker
        # A long queue is read less often, so that it takes at most a thirtieth of a core.
        stopping.wait(min(_REST_SECONDS + 30 * (time.thread_time() - began), _IDLE_SECONDS))

    def _clean_up(self, _: threading.Event) -> None:
        end_abandoned(self._settings.home, self._services.jobs)
        self._services.files.sweep(self._settings.keep_files_days)
        if days := self._settings.keep_logs_days:
            self._services.runs.expire(now() - timedelta(days=days))

    def _wake(self, job_id: str) -> None:
        """When a job is queued or has ended. One that is stuck would be started without a pause."""
        worker = self._workers.get(job_id)
        if not worker or (worker.ended.is_set() and not worker.is_stuck):
            self._woken.set()
