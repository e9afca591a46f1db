"""The stores, the catalog and the pool that all jobs of a process share."""

import logging
from collections.abc import Callable
from contextlib import suppress

from bisectrix.bugs.filing import JobsAndBugs
from bisectrix.catalog.catalog import Catalog
from bisectrix.model.errors import NotFound
from bisectrix.redaction.addresses import Addresses
from bisectrix.settings import Settings
from bisectrix.store.database import Database
from bisectrix.store.files import FileStore
from bisectrix.store.releases import ReleaseStore
from bisectrix.store.runs import RunStore
from bisectrix_runner.pools.pool import Pool

log = logging.getLogger(__name__)


class Services:
    def __init__(
        self, settings: Settings, database: Database, catalog: Catalog, pool: Pool
    ) -> None:
        self.settings, self.catalog, self.pool = settings, catalog, pool
        self.jobs = JobsAndBugs(database, Addresses(settings))
        self.runs = RunStore(database)
        self.releases = ReleaseStore(database)
        self.files = FileStore(database)
        self.running_jobs: set[str] = set()  # in this process
        self.listeners: list[Callable[[str], None]] = []

    def announce_change(self, job_id: str) -> None:
        for listener in self.listeners:
            try:
                with suppress(NotFound):
                    listener(job_id)
            except Exception:
                log.exception("A listener failed on job %s", job_id)
