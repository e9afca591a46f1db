"""Holds what all requests share: the settings, the jobs and the stores."""

from collections import defaultdict

from anyio import CapacityLimiter, Semaphore

from bisectrix.bugs.grid import GridStore
from bisectrix.bugs.records import Bugs
from bisectrix.http.callbacks import Callbacks
from bisectrix.http.drafts import Drafts
from bisectrix.http.job_changes import JobChanges
from bisectrix.jobs.manager import Jobs
from bisectrix.jobs.sweeps import Sweeps
from bisectrix.model.request import JobRequest
from bisectrix.redaction.addresses import Addresses
from bisectrix.settings import Settings
from bisectrix.store.callbacks import CallbackStore
from bisectrix.store.database import Database
from bisectrix.store.job_reader import JobReader
from bisectrix.store.jobs import Sender
from bisectrix.store.tokens import TokenStore
from bisectrix_runner.pools.pool import Pool

_SLOW_THREADS, _SLOW_THREADS_EACH = 16, 4


class Service:
    def __init__(self, settings: Settings, database: Database, jobs: Jobs, pool: Pool) -> None:
        self.settings = settings
        self.jobs = jobs
        self.pool = pool
        self.sweeps = Sweeps(settings, database, jobs, pool)
        self.tokens = TokenStore(database)
        self.readable = {
            public_only: (
                JobReader(database, Addresses(settings), public_only=public_only),
                GridStore(database, public_only=public_only),
                Bugs(database, public_only=public_only),
            )
            for public_only in (False, True)
        }
        self.drafts = Drafts()
        self.changes = JobChanges()
        self.callbacks = Callbacks(settings, CallbackStore(database), jobs.store)
        self.slow_threads = CapacityLimiter(_SLOW_THREADS)
        self.slow_threads_of = defaultdict[str, Semaphore](lambda: Semaphore(_SLOW_THREADS_EACH))
        jobs.subscribe(self.changes.notify)

    def submit(self, request: JobRequest, sender: Sender) -> str:
        if request.callback_url:
            self.callbacks.check(request.callback_url)
        return self.jobs.submit(request, sender)

    def set_expect(self, job_id: str, expect: str | None, by: str) -> None:
        why = f"{by} changed expect to {expect}" if expect else f"{by} removed expect."
        self.jobs.revise(job_id, {"expect": expect}, why)
