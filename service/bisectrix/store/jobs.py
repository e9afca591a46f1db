"""Jobs, from acceptance to deletion."""

import secrets
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

from sqlalchemy import bindparam, delete, exists, func, insert, or_
from sqlmodel import Session, col, select

from bisectrix.model.errors import Conflict, QueueFull
from bisectrix.model.evidence import Overrule
from bisectrix.model.job import UNFINISHED, CellDetail, Job, JobCell, State
from bisectrix.model.notes import operator_notes
from bisectrix.model.request import JobRequest
from bisectrix.model.symptom import Reproduction
from bisectrix.store import callbacks, cells, old_jobs, runs
from bisectrix.store.database import now
from bisectrix.store.job_reader import REPRODUCER_FIELDS, JobReader
from bisectrix.store.releases import SeenReleasesRow
from bisectrix.store.tables import CellRow, FileUseRow, JobRow, ReproducerRow
from bisectrix_runner.contract import content_key

UNTITLED = "A reproducer for "  # and its package, until its error is known
_LONGEST_TITLE = 120
# Each job inherits the cells of those before it, so only an early end makes older ones matter.
_EARLIER_JOBS = 4

# Each submission runs these, and building a statement costs several times as much as running it.
_ADD = insert(JobRow)
_KEEP_REPRODUCER = insert(ReproducerRow).prefix_with("OR IGNORE")
_COUNT_UNFINISHED = select(func.count()).where(
    or_(*(col(JobRow.state) == state for state in UNFINISHED)), JobRow.owner == bindparam("owner")
)


@dataclass(frozen=True)
class Sender:
    """Who submits a job to the service."""

    owner: str
    idempotency_key: str | None = None
    uploads: Collection[str] = ()  # the hashes of the files that the request was made from
    script_name: str | None = None  # of the file that the script came in


@dataclass(frozen=True)
class Unfinished:
    id: str
    owner: str | None
    is_grid: bool


class JobStore(JobReader):
    """Use it as `bugs.filing.JobsAndBugs`, which keeps the known bugs in step with the jobs."""

    def add(
        self,
        request: JobRequest,
        title: str,
        package: str | None,
        sender: Sender | None = None,
        most: int = 0,
        on_id: Callable[[str], object] | None = None,
        **columns: Any,
    ) -> str:
        """Gives its id. With a sender it is queued, unless the sender has `most` unfinished.

        `on_id` gets a new job's id before anybody else can see the job.
        """
        job_id = secrets.token_hex(6)
        with self._database.write(durable=True) as session:
            if sender:
                key, owner = sender.idempotency_key, {"owner": sender.owner}
                request_key = key and content_key(_dump(request))
                if earlier := _with_key(session, sender):
                    if earlier.request_key == request_key:
                        return earlier.id
                    cause = f"That idempotency key made job {earlier.id}, from another request."
                    raise Conflict(f"{cause} Use a new key.")
                if session.connection().execute(_COUNT_UNFINISHED, owner).scalar_one() >= most:
                    cause = f"{sender.owner} has {most} unfinished jobs."
                    raise QueueFull(f"{cause} Wait for one, or cancel one.")
                columns |= {**owner, "idempotency_key": key, "request_key": request_key}
            if request.verify:
                checked = self._row(session, request.verify.job)
                its_secrets = self._secrets(session, checked)
                columns["reproduction"] = old_jobs.masked(checked.reproduction, its_secrets)
            columns |= _request_columns(session, request) | {
                "id": job_id,
                "served": sender is not None,
                "mode": "grid" if request.is_grid else "bisect",
                "package": package,
                "title": title,
                "source_url": request.source_url,
                "public": bool(request.public),
                "created_at": now(),
            }
            session.connection().execute(_ADD, columns)
            for sha256 in set(request.attachments.values()):
                session.add(FileUseRow(job_id=job_id, sha256=sha256))
            if on_id:
                on_id(job_id)
            if sender and request.callback_url:
                callbacks.owe(session, job_id)
            return job_id

    def row(self, job_id: str) -> JobRow:
        with self._database.read() as session:
            return self._row(session, job_id)

    def as_stored(self, job_id: str) -> Job:
        """To run it, never to show it: a job of an earlier release still has its secrets."""
        with self._database.read() as session:
            return self._whole(session, job_id)[1]

    def reasons_for_dropping(self, job_id: str) -> list[str]:
        return self.row(job_id).dropped or []

    def reproduction(self, job_id: str) -> Reproduction | None:
        stored = self.row(job_id).reproduction
        return Reproduction.model_validate(stored) if stored else None

    def made_with(self, sender: Sender) -> str | None:
        """The job that has the sender's idempotency key."""
        with self._database.read() as session:
            found = _with_key(session, sender)
        return found.id if found else None

    def unfinished(self, *, served: bool) -> list[Unfinished]:
        """Oldest first."""
        query = select(JobRow.id, JobRow.owner, col(JobRow.mode) == "grid")
        query = query.where(col(JobRow.state).in_(UNFINISHED), JobRow.served == served)
        with self._database.read() as session:
            return [Unfinished(*row) for row in session.exec(query.order_by(col(JobRow.number)))]

    def cells_of_earlier_jobs(self, setup_key: str, job_id: str) -> list[JobCell]:
        """What the latest other jobs with the same set-up went through."""
        jobs = select(JobRow.id).where(JobRow.setup_key == setup_key, JobRow.id != job_id)
        jobs = jobs.order_by(col(JobRow.number).desc()).limit(_EARLIER_JOBS)
        query = select(CellRow).where(col(CellRow.job_id).in_(jobs)).order_by(col(CellRow.number))
        return [cells.cell_of(row) for row in self._rows(query)]

    def start(self, job_id: str) -> bool:
        """False if it was cancelled or deleted meanwhile."""
        with self._database.write() as session:
            return bool(_update(session, job_id, {"state": State.RUNNING}, UNFINISHED))

    def publish(
        self, job_id: str, fields: Mapping[str, Any], changed: Sequence[CellDetail] = ()
    ) -> bool:
        """Record a running job's progress. False, with nothing written, if it no longer runs."""
        declared = {"operator_notes": operator_notes(fields["notes"])} if "notes" in fields else {}
        columns = self._without_addresses({**fields, **declared})
        stats = columns.pop("stats", {})
        records = [replace(one, cell=self._cell_without_addresses(one.cell)) for one in changed]
        with self._database.write() as session:
            if row := _update(session, job_id, columns):
                row.stats = row.stats | stats  # runs are counted where they are stored
                cells.put(session, job_id, records)
            return bool(row)

    def keep_cells(self, job_id: str, numbers: Sequence[int]) -> None:
        with self._database.write() as session:
            cells.keep_only(session, job_id, numbers)

    def amend(self, job_id: str, request: JobRequest, *, starts_over: bool) -> bool:
        """Change a running job's request. To start over, it keeps only its runs and counts."""
        with self._database.write() as session:
            if not (row := _update(session, job_id, {})):
                return False
            _set_request(session, row, request)
            if starts_over:
                row.package, row.releases, row.reproduction = request.package, [], None
                cells.keep_only(session, job_id, ())
                session.exec(delete(SeenReleasesRow).filter_by(job_id=job_id))
            return True

    def finish(self, job_id: str, state: State, **fields: Any) -> bool:
        """False if it had already ended. Only a cancellation can end a job that is queued."""
        allowed = UNFINISHED if state is State.CANCELLED else (State.RUNNING,)
        fields = self._without_addresses({"state": state, "finished_at": now(), **fields})
        with self._database.write() as session:
            if not (row := _update(session, job_id, fields, allowed)):
                return False
            if state is State.CANCELLED:
                row.finding = _answer_after_cancel(row)
            elif state is State.DONE:
                _name_after_error(session, row)
                self._after_done(session, row)
            row.progress = None
        self._files.remove_wheel(job_id)
        return True

    def fail(self, job_id: str, error: str) -> bool:
        """It keeps its earlier finding, and counts as done if it was only trying new releases."""
        with self._database.write() as session:
            watch, standing = session.get(SeenReleasesRow, job_id), None
            if watch and watch.pending:
                watch.trouble, standing = self._addresses.without_credentials(error), watch.finding
            earlier = session.exec(select(JobRow.earlier_finding).filter_by(id=job_id)).first()
        if standing:
            return self.finish(job_id, State.DONE, finding=standing)
        return self.finish(job_id, State.FAILED, error=error, finding=earlier)

    def revise(
        self, job_id: str, request: JobRequest, why: str | None, *, keep_symptom: bool
    ) -> None:
        """Queue an ended job again, for the service, with another request."""
        with self._database.write(durable=True) as session:
            row = _reopened(session, self._row(session, job_id))
            _set_request(session, row, request)
            row.reproduction = row.reproduction if keep_symptom else None
            row.revisions = [*row.revisions, why] if why else row.revisions

    def overrule(self, job_id: str, number: int, overrule: Overrule | None) -> None:
        """Likewise, with a verdict overruled, or with that undone."""
        with self._database.write(durable=True) as session:
            _reopened(session, self._row(session, job_id))
            cells.set_overrule(session, job_id, number, overrule)

    def set_public(self, job_id: str, public: bool) -> None:
        with self._database.write(durable=True) as session:
            row = self._row(session, job_id)
            if row.public != public:
                with self._changing_readers(session, row):
                    row.public, row.revision = public, row.revision + 1

    def delete(self, job_id: str) -> None:
        """With its script and its logs, unless another job has the same ones."""
        with self._database.write(durable=True) as session:
            row = self._row(session, job_id)
            runs.release(session, job_id)
            cells.keep_only(session, job_id, ())
            with self._changing_readers(session, row):
                session.delete(row)
            _leave_reproducer(session, row.reproducer_id)
        self._database.scrub()

    def _after_done(self, session: Session, row: JobRow) -> None:
        """In the transaction that ends the job."""

    def _changing_readers(self, session: Session, row: JobRow) -> AbstractContextManager[None]:
        """Around its deletion, and around making it public or private."""
        return nullcontext()


def _update(
    session: Session,
    job_id: str,
    fields: Mapping[str, Any],
    allowed: Sequence[State] = (State.RUNNING,),
) -> JobRow | None:
    """None, with nothing changed, unless the job is in one of these states."""
    row = session.exec(select(JobRow).filter_by(id=job_id)).first()
    if row is None or row.state not in allowed:
        return None
    return row.sqlmodel_update({**fields, "revision": row.revision + 1})


def _reopened(session: Session, row: JobRow) -> JobRow:
    job_id = row.id
    if row.state in UNFINISHED:
        raise Conflict(f"Job {job_id} is still {row.state}. Wait for it to end, or cancel it.")
    if row.options.get("verify"):
        raise Conflict(f"Job {job_id} tried a build that is not kept. Verify that build again.")
    if row.state == State.CANCELLED and not row.finding:
        raise Conflict(
            f"Job {job_id} was cancelled, and judging it again would restart it. Run it again as "
            "a new job, which reuses its runs."
        )
    row.state, row.served, row.revision = State.QUEUED, True, row.revision + 1
    row.earlier_finding = row.finding or row.earlier_finding
    row.finding = row.error = row.finished_at = row.warnings = None
    if row.options.get("callback_url"):
        callbacks.owe(session, job_id)
    return row


def _answer_after_cancel(row: JobRow) -> dict[str, Any] | None:
    """What was sure so far, or else the answer from before the job was judged again."""
    so_far, earlier = (row.progress or {}).get("finding"), row.earlier_finding
    edge = itemgetter("kind", "last_good", "first_bad")
    if so_far and not (earlier and edge(earlier) == edge(so_far)):
        finding, remark = so_far, "The search was cancelled here, before it had finished."
    elif earlier:
        finding, remark = earlier, "This is the earlier answer: the new search was cancelled."
    else:
        return row.finding
    advice = finding.get("advice") or ""  # it must stay at the end
    summary = finding["summary"].removesuffix(advice).strip().removesuffix(remark).strip()
    return {**finding, "summary": f"{summary} {remark} {advice}".strip()}


def _name_after_error(session: Session, row: JobRow) -> None:
    """For a job that has no title, or one that says nothing, or that of its earlier error."""

    def title_of(error: str) -> str:
        return textwrap.shorten(error.partition(" (/")[0], _LONGEST_TITLE, placeholder=" …")

    earlier = title_of((row.earlier_finding or {}).get("signature") or "")
    is_unnamed = row.title.startswith((UNTITLED, "repro.")) or row.title == earlier
    if is_unnamed and not row.options.get("title"):
        failing = select(CellRow.detail).where(CellRow.job_id == row.id, CellRow.failures > 0)
        error = row.finding.get("signature") if row.finding else session.exec(failing).first()
        row.title = title_of(error) if error else row.title


def _with_key(session: Session, sender: Sender) -> JobRow | None:
    if not sender.idempotency_key:
        return None
    query = select(JobRow).filter_by(owner=sender.owner, idempotency_key=sender.idempotency_key)
    return session.exec(query).first()


def _dump(request: JobRequest, *apart: str) -> dict[str, Any]:
    return request.model_dump(mode="json", exclude_defaults=True, exclude=set(apart))


def _request_columns(session: Session, request: JobRequest) -> dict[str, Any]:
    """Stores its reproducer, which jobs share."""
    content = request.model_dump(include=REPRODUCER_FIELDS)
    key = content_key(content, *[request.attachments] * bool(request.attachments))
    session.connection().execute(_KEEP_REPRODUCER, {"id": key, **content})
    return {"reproducer_id": key, "options": _dump(request, *REPRODUCER_FIELDS, "public")}


def _set_request(session: Session, row: JobRow, request: JobRequest) -> None:
    former = row.reproducer_id
    row.sqlmodel_update(_request_columns(session, request))
    _leave_reproducer(session, former)


def _leave_reproducer(session: Session, key: str) -> None:
    """It goes with its last job."""
    session.flush()
    used = exists().where(col(JobRow.reproducer_id) == key)
    session.exec(delete(ReproducerRow).where(col(ReproducerRow.id) == key, ~used))
