"""Runs a sweep's reports as ordinary jobs, and reads its table from their findings."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from bisectrix.inputs.options import parse_request
from bisectrix.jobs.manager import Jobs
from bisectrix.model.errors import BadInput, BisectrixError, NotFound, QueueFull
from bisectrix.model.job import State
from bisectrix.model.request import JobRequest
from bisectrix.model.sweep import Row, Sweep
from bisectrix.model.wording import counted
from bisectrix.redaction.addresses import Addresses
from bisectrix.redaction.stand_ins import without_secrets
from bisectrix.report.sweep import row_of, with_duplicates
from bisectrix.report.words import plain
from bisectrix.settings import Settings
from bisectrix.store.database import Database
from bisectrix.store.job_reader import JobReader
from bisectrix.store.jobs import Sender
from bisectrix.store.sweeps import EntryRow, SweepStore
from bisectrix_runner.contract import content_key
from bisectrix_runner.pools.pool import Pool

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.2
# By its name in the table: what makes a report's request, given the options.
Reports = Mapping[str, Callable[[Mapping[str, object]], JobRequest]]


@dataclass(frozen=True)
class Backlog:
    """What a sweep is to do. A report is read only when its turn comes."""

    reports: Reports
    options: Mapping[str, object]  # as `checked_options` gives them
    repository: str | None = None  # with its labels, if the reports are its issues

    def request(self, name: str) -> JobRequest:
        return self.reports[name]({k: v for k, v in self.options.items() if k != "title"})


def checked_options(given: Mapping[str, object]) -> dict[str, object]:
    """A mistake is told once, before any report is read."""
    options = {"stop_at": "fix"} | {k: v for k, v in given.items() if v is not None}
    request = parse_request(options | {"script": "pass"})
    if request.stop_at == "first-bad":
        raise BadInput("A sweep looks for the fix, which first-bad skips. Omit it.", "stop_at")
    return options | {"mode": "bisect", "public": request.public, "title": request.title}


class Sweeps:
    def __init__(self, settings: Settings, database: Database, jobs: Jobs, pool: Pool) -> None:
        self.store = SweepStore(database)
        self._settings, self._jobs, self._pool = settings, jobs, pool

    def read(self, sweep_id: str, reader: JobReader | None = None) -> Sweep:
        """A visitor's reader leaves out each row but those of public jobs."""
        reader = reader or self._jobs.store
        stored = self.store.get(sweep_id, public_only=reader.public_only)
        sweep = Sweep.model_validate(stored, from_attributes=True)
        for entry in self.store.entries(sweep_id):
            with suppress(NotFound):
                job = reader.get(entry.job_id) if entry.job_id else None
                if job or not reader.public_only:
                    sweep.rows.append(row_of(entry.report, job, entry.error))
                    sweep.running += bool(job and not job.state.is_final)
        with_duplicates(sweep.rows)
        return sweep

    def submit(
        self, backlog: Backlog, owner: str, submit: Callable[[JobRequest, Sender], str]
    ) -> str:
        """Queues a job for each report. They must all fit into the owner's part of the queue."""
        most, count = self._settings.max_queued, len(backlog.reports)
        if count > most:
            raise BadInput(f"This service takes {most} reports in a sweep. Give fewer.", "limit")
        sweep_id = self._begin(backlog, owner)
        entries = self.store.entries(sweep_id)
        own = {entry.job_id for entry in entries}
        queued = self._jobs.store.unfinished(served=True)
        others = sum(job.owner == owner and job.id not in own for job in queued)
        if others + count > most:
            if not any(own):
                self.store.delete(sweep_id)
            raise QueueFull(
                f"{owner} has {others} unfinished jobs, and may have {most}. Wait for them, or "
                f"sweep at most {most - others} reports."
            )

        def start(entry: EntryRow, request: JobRequest, key: str) -> None:
            # With this key, a retry that overtakes the first try gets the same job.
            once = f"sweep:{sweep_id}:{entry.position}:{key}:{entry.job_id}"
            job_id = submit(request, Sender(owner, once, list(request.attachments.values())))
            self.store.update(entry, job_id=job_id, request_key=key)

        with self._jobs.files.holding() as held:
            for entry, name in zip(entries, backlog.reports, strict=True):
                self._take(entry, partial(backlog.request, name), start, (State.CANCELLED,), held)
        return sweep_id

    @contextmanager
    def running(
        self, backlog: Backlog, *, is_owners: bool
    ) -> Iterator[tuple[str, Sequence[Future[Row]]]]:
        """Runs a sweep in this process. Leaving before all its rows are there interrupts it."""
        sweep_id, stopping = self._begin(backlog, None), threading.Event()

        def start(entry: EntryRow, request: JobRequest, key: str) -> None:
            with self._jobs.running(request, entry.report, is_owners=is_owners) as worker:
                self.store.update(entry, job_id=worker.job_id, request_key=key)
                while not (worker.ended.wait(_POLL_SECONDS) or stopping.is_set()):
                    pass

        def take(entry: EntryRow, name: str) -> Row:
            not_done = [state for state in State if state is not State.DONE]
            self._take(entry, partial(backlog.request, name), start, not_done, held)
            job = self._jobs.store.get(entry.job_id) if entry.job_id else None
            return row_of(entry.report, job, entry.error)

        # One job more than there are slots keeps them busy while another job is deciding.
        slots = sum(runner.slots for runner in self._pool.runners())
        threads = ThreadPoolExecutor(min(slots + 1, self._settings.active_jobs), "bisectrix-sweep")
        with self._jobs.files.holding() as held:
            try:
                pairs = zip(self.store.entries(sweep_id), backlog.reports, strict=True)
                yield sweep_id, [threads.submit(take, *pair) for pair in pairs]
            finally:
                stopping.set()
                threads.shutdown(cancel_futures=True)

    def cancel(self, sweep_id: str) -> None:
        for entry in self.store.entries(sweep_id):
            with suppress(NotFound):
                if entry.job_id:
                    self._jobs.cancel(entry.job_id)

    def _begin(self, backlog: Backlog, owner: str | None) -> str:
        options, names = backlog.options, list(backlog.reports)
        if not names:
            raise BadInput("There is no report to sweep. Check the repository and the label.")
        key = content_key(owner, backlog.repository or names, options, self._settings.index)
        title = str(options["title"] or backlog.repository or counted(len(names), "report"))
        title, names = without_secrets((title, list(map(plain, names))), by_name=False)
        return self.store.begin(key, owner, title, bool(options["public"]), names)

    def _take(
        self,
        entry: EntryRow,
        read: Callable[[], JobRequest],
        start: Callable[[EntryRow, JobRequest, str], None],
        redo: Sequence[State],
        held: set[str],
    ) -> None:
        """Starts its job, unless it has one from an earlier try. One bad report stops no other."""
        try:
            request = read()
            # A job releases a file whose secrets it replaced, and the next report may need it too.
            held.update(request.attachments.values())
            key = content_key(request.model_dump(mode="json"))
            is_same = entry.job_id and entry.request_key == key
            if not is_same or self._jobs.store.state_and_revision(entry.job_id or "")[0] in redo:
                start(entry, request, key)
        except QueueFull:
            raise
        except Exception as error:
            said = Addresses(self._settings).hidden(plain(str(error)))
            said = without_secrets(said, by_name=False)
            if not isinstance(error, BisectrixError):
                log.error("A report could not be read: %r", error)
                said = f"Bisectrix itself failed ({type(error).__name__}). Please report this."
            self.store.update(entry, job_id=None, error=said)
