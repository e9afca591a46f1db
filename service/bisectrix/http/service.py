"""Holds what the routes need: the settings, the jobs, the stores and the metrics."""

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, TypeVar

from anyio import CapacityLimiter, Semaphore, to_thread
from fastapi import Depends, Request

from bisectrix.bugs.grid import GridStore
from bisectrix.bugs.records import Bugs
from bisectrix.github.backlog import of_request
from bisectrix.http.callbacks import Callbacks
from bisectrix.http.drafts import Drafts
from bisectrix.http.job_changes import JobChanges
from bisectrix.http.metrics import Metrics
from bisectrix.jobs.manager import Jobs
from bisectrix.jobs.sweeps import Sweeps
from bisectrix.model.request import JobRequest
from bisectrix.model.sweep import SweepRequest
from bisectrix.redaction.addresses import Addresses
from bisectrix.settings import Settings
from bisectrix.store.callbacks import CallbackStore
from bisectrix.store.database import Database
from bisectrix.store.job_reader import JobReader
from bisectrix.store.jobs import Sender
from bisectrix.store.tokens import TokenStore
from bisectrix_runner.pools.pool import Pool

_T = TypeVar("_T")
_SLOW_THREADS, _SLOW_THREADS_EACH = 16, 4
CALLER_NAME = ContextVar("caller_name", default="")  # of the request that is being answered


@dataclass(frozen=True)
class Readable:
    """What one kind of caller may read. A route takes it as `auth.Reading`."""

    jobs: JobReader
    grid: GridStore
    bugs: Bugs


class Service:
    def __init__(self, settings: Settings, database: Database, jobs: Jobs, pool: Pool) -> None:
        self.settings = settings
        self.jobs = jobs
        self.pool = pool
        self.sweeps = Sweeps(settings, database, jobs, pool)
        self.tokens = TokenStore(database)
        self.with_token, self.for_visitors = (
            Readable(
                JobReader(database, Addresses(settings), public_only=public_only),
                GridStore(database, public_only=public_only),
                Bugs(database, public_only=public_only),
            )
            for public_only in (False, True)
        )
        self.drafts = Drafts()
        self.changes = JobChanges(jobs.store)
        self.metrics = Metrics(jobs.store, pool)
        self.callbacks = Callbacks(settings, CallbackStore(database), jobs.store)
        self._slow_threads = CapacityLimiter(_SLOW_THREADS)
        self._own_threads = defaultdict[str, Semaphore](lambda: Semaphore(_SLOW_THREADS_EACH))
        jobs.subscribe(self.changes.notify)

    async def slowly(self, work: Callable[[], _T]) -> _T:
        """Runs work that may wait on an index in threads of its own, so that reads go on.

        No one caller gets them all.
        """
        async with self._own_threads[CALLER_NAME.get()]:
            return await to_thread.run_sync(work, limiter=self._slow_threads)

    def submit(self, request: JobRequest, sender: Sender) -> str:
        if request.callback_url:
            self.callbacks.check(request.callback_url)
        return self.jobs.submit(request, sender)

    def sweep(self, asked: SweepRequest, owner: str) -> str:
        return self.sweeps.submit(of_request(asked, self.settings, self.jobs), owner, self.submit)

    def set_expect(self, job_id: str, expect: str | None, by: str) -> None:
        why = f"{by} changed expect to {expect}" if expect else f"{by} removed expect."
        self.jobs.revise(job_id, {"expect": expect}, why)

    def url(self, request: Request, path: str) -> str:
        """The public address of a path of this service."""
        return (self.settings.public_url or str(request.base_url)).rstrip("/") + path


async def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(service_of)]
