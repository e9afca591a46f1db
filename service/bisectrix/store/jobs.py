"""Jobs, from acceptance to deletion."""

import secrets
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

from sqlalchemy import bindparam, delete, exists, func, insert, or_
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from bisectrix.model.errors import Conflict, QueueFull
from bisectrix.model.evidence import Overrule
from bisectrix.model.finding import Finding
from bisectrix.model.job import Job, State
from bisectrix.model.notes import operator_notes
from bisectrix.model.request import JobRequest
from bisectrix.model.symptom import Reproduction
from bisectrix.store import callbacks, cells, old_jobs, releases
from bisectrix.store.database import now
from bisectrix.store.job_reader import REPRODUCER_FIELDS, JobReader
from bisectrix.store.tables import (
    CellRow,
    FileUseRow,
    JobRow,
    ReproducerRow,
    RunRow,
    RunUseRow,
)
from bisectrix_runner.contract import content_key

UNTITLED = "A reproducer for "  # and its package, until its error is known
_LONGEST_TITLE = 120
_UNFINISHED = (State.QUEUED, State.RUNNING)

# Each submission runs these, and building a statement costs several times as much as running it.
_ADD = insert(JobRow)
_KEEP_REPRODUCER = insert(ReproducerRow).prefix_with("OR IGNORE")
_COUNT_UNFINISHED = select(func.count()).where(
    or_(*(col(JobRow.state) == state for state in _UNFINISHED)), JobRow.owner == bindparam("owner")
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
        warnings: Sequence[str] = (),
        *,
        notes: Sequence[str] = (),
        callback_url: str | None = None,
    ) -> str:
        """Gives its id. With a sender it is queued, unless the sender has `most` unfinished.

        `on_id` gets a new job's id before anybody else can see the job. `notes` say what was
        changed in the request, and `callback_url` is that option as it was given.
        """
        with self._database.write(durable=True) as session:
            if sender and (earlier := _retried(session, request, sender)):
                return earlier
            if sender and _count_unfinished(session, sender.owner) >= most:
                raise QueueFull(
                    f"{sender.owner} has {most} unfinished jobs. Wait for one, or cancel one."
                )
            key = sender.idempotency_key if sender else None
            job_id = secrets.token_hex(6)
            values = {
                "id": job_id,
                "state": State.QUEUED,
                "served": sender is not None,
                "owner": sender.owner if sender else None,
                "idempotency_key": key,
                "request_key": _request_key(request) if key else None,
                "mode": "grid" if request.is_grid else "bisect",
                "package": package,
                "title": title,
                "source_url": request.source_url,
                "reproducer_id": _keep_reproducer(session, request),
                "options": _options(request),
                **dict.fromkeys(("releases", "yanked", "notes"), ()),
                "revisions": list(notes),
                "public": bool(request.public),
                "has_stand_ins": True,
                "callback_url": callback_url or request.callback_url,
                "warnings": list(warnings),
                "stats": {},
                "reproduction": request.verify and self._symptom_of(session, request.verify.job),
                "created_at": now(),
            }
            session.connection().execute(_ADD, values)
            session.add_all(
                FileUseRow(job_id=job_id, sha256=one) for one in set(request.attachments.values())
            )
            if on_id:
                on_id(job_id)
            if sender and request.callback_url:
                callbacks.owe(session, job_id)
            return job_id

    def as_stored(self, job_id: str) -> Job:
        """To run it, never to show it: a job of an earlier release still has its secrets."""
        with self._database.read() as session:
            return self._whole(session, job_id)[1]

    def made_with(self, sender: Sender) -> str | None:
        """The job that has the sender's idempotency key."""
        with self._database.read() as session:
            found = _with_key(session, sender)
        return found[0] if found else None

    def count_by_state(self) -> dict[State, int]:
        query = select(JobRow.state, func.count()).group_by(JobRow.state)
        with self._database.read() as session:
            return {State(state): count for state, count in session.exec(query)}

    def unfinished(self, *, served: bool) -> list[Unfinished]:
        """Oldest first."""
        query = select(JobRow.id, JobRow.owner, JobRow.mode).order_by(col(JobRow.number))
        query = query.where(col(JobRow.state).in_(_UNFINISHED), JobRow.served == served)
        with self._database.read() as session:
            return [
                Unfinished(id, owner, mode == "grid") for id, owner, mode in session.exec(query)
            ]

    def start(self, job_id: str) -> bool:
        """False if it was cancelled or deleted meanwhile."""
        return self._update(job_id, _UNFINISHED, {"state": State.RUNNING})

    def publish(
        self, job_id: str, fields: Mapping[str, Any], changed: Sequence[cells.CellRecord] = ()
    ) -> bool:
        """Record a running job's progress. False, with nothing written, if it no longer runs."""
        records = [replace(one, cell=self._cell_without_addresses(one.cell)) for one in changed]
        return self._update(
            job_id, (State.RUNNING,), fields, lambda session, _: cells.put(session, job_id, records)
        )

    def finish(self, job_id: str, state: State, **fields: Any) -> bool:
        """False if it had already ended. Only a cancellation can end a job that is queued."""
        allowed = _UNFINISHED if state is State.CANCELLED else (State.RUNNING,)

        def end(session: Session, row: JobRow) -> None:
            if state is State.CANCELLED:
                row.finding = _answer_after_cancel(row)
            elif state is State.DONE:
                _name_after_error(session, row)
            row.progress = None
            self._after_end(session, row)

        return self._update(job_id, allowed, {"state": state, "finished_at": now(), **fields}, end)

    def succeed(self, job_id: str, finding: Finding | None) -> None:
        self.finish(job_id, State.DONE, finding=finding and finding.model_dump(mode="json"))

    def fail(self, job_id: str, error: str) -> None:
        """It keeps its earlier finding, and counts as done if it was only trying new releases."""
        error = self._addresses.without_credentials(error)
        with self._database.write() as session:
            standing = releases.postpone(session, job_id, error)
            query = select(JobRow.earlier_finding).where(JobRow.id == job_id)
            earlier = session.exec(query).first()
        if standing:
            self.finish(job_id, State.DONE, finding=standing)
        else:
            self.finish(job_id, State.FAILED, error=error, finding=earlier)

    def owner(self, job_id: str) -> str | None:
        with self._database.read() as session:
            return self._row(session, job_id).owner

    def callback_url(self, job_id: str) -> str | None:
        with self._database.read() as session:
            return self._row(session, job_id).callback_url

    def set_public(self, job_id: str, public: bool) -> None:
        with self._database.write(durable=True) as session:
            row = self._row(session, job_id)
            if row.public != public:
                with self._changing_readers(session, row):
                    row.public, row.revision = public, row.revision + 1

    def reasons_for_dropping(self, job_id: str) -> list[str]:
        with self._database.read() as session:
            return self._row(session, job_id).dropped or []

    def reproduction(self, job_id: str) -> Reproduction | None:
        with self._database.read() as session:
            stored = self._row(session, job_id).reproduction
            return Reproduction.model_validate(stored) if stored else None

    def keep_cells(self, job_id: str, numbers: Sequence[int]) -> None:
        with self._database.write() as session:
            cells.keep_only(session, job_id, numbers)

    def revise(
        self, job_id: str, request: JobRequest, why: str | None, *, keep_symptom: bool
    ) -> None:
        """Queue an ended job again, for the service, with another request."""
        with self._database.write(durable=True) as session:
            row = _reopened(session, self._row(session, job_id))
            _set_request(session, row, request)
            row.reproduction = row.reproduction if keep_symptom else None
            row.revisions = [*row.revisions, why] if why else row.revisions

    def amend(self, job_id: str, request: JobRequest, *, starts_over: bool) -> bool:
        """Change a running job's request. To start over, it keeps only its runs and counts."""

        def amend(session: Session, row: JobRow) -> None:
            _set_request(session, row, request)
            if starts_over:
                row.package, row.releases, row.reproduction = request.package, [], None
                cells.keep_only(session, job_id, ())
                seen = releases.SeenReleasesRow
                session.exec(delete(seen).where(col(seen.job_id) == job_id))

        return self._update(job_id, (State.RUNNING,), {}, amend)

    def overrule(self, job_id: str, number: int, overrule: Overrule | None) -> None:
        """Likewise, with a verdict overruled, or with that undone."""
        with self._database.write(durable=True) as session:
            _reopened(session, self._row(session, job_id))
            cells.set_overrule(session, job_id, number, overrule)

    def delete(self, job_id: str) -> None:
        """With its script and its logs, unless another job has the same ones."""
        with self._database.write(durable=True) as session:
            row = self._row(session, job_id)
            other = aliased(RunUseRow)
            shared = exists().where(col(other.key) == RunUseRow.key, col(other.job_id) != job_id)
            own_keys = select(RunUseRow.key).where(RunUseRow.job_id == job_id, ~shared)
            session.exec(delete(RunRow).where(col(RunRow.key).in_(own_keys)))
            cells.keep_only(session, job_id, ())
            with self._changing_readers(session, row):
                session.delete(row)
            _leave_reproducer(session, row.reproducer_id)
        self._database.scrub()

    def _after_end(self, session: Session, row: JobRow) -> None:
        """In the transaction that ends the job."""

    def _changing_readers(self, session: Session, row: JobRow) -> AbstractContextManager[None]:
        """Around its deletion, and around making it public or private."""
        return nullcontext()

    def _symptom_of(self, session: Session, job_id: str) -> dict[str, Any] | None:
        row = self._row(session, job_id)
        return old_jobs.masked(row.reproduction, self._secrets(session, row))

    def _update(
        self,
        job_id: str,
        allowed: Sequence[State],
        fields: Mapping[str, Any],
        also: Callable[[Session, JobRow], None] | None = None,
    ) -> bool:
        declared = {"operator_notes": operator_notes(fields["notes"])} if "notes" in fields else {}
        fields = self._without_addresses({**fields, **declared})
        with self._database.write() as session:
            row = session.exec(select(JobRow).where(JobRow.id == job_id)).first()
            if row is None or row.state not in allowed:
                return False
            row.sqlmodel_update({**fields, "revision": row.revision + 1})
            if also:
                also(session, row)
            return True


def _reopened(session: Session, row: JobRow) -> JobRow:
    job_id = row.id
    if row.state in _UNFINISHED:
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


def _count_unfinished(session: Session, owner: str) -> int:
    return session.connection().execute(_COUNT_UNFINISHED, {"owner": owner}).scalar_one()


def _request_key(request: JobRequest) -> str:
    return content_key(request.model_dump(mode="json", exclude_defaults=True))


def _with_key(session: Session, sender: Sender) -> tuple[str, str | None] | None:
    if not sender.idempotency_key:
        return None
    query = select(JobRow.id, JobRow.request_key).where(
        JobRow.owner == sender.owner, JobRow.idempotency_key == sender.idempotency_key
    )
    return session.exec(query).first()


def _retried(session: Session, request: JobRequest, sender: Sender) -> str | None:
    found = _with_key(session, sender)
    if found and found[1] != _request_key(request):
        raise Conflict(
            f"That idempotency key made job {found[0]}, from another request. Use a new key."
        )
    return found[0] if found else None


def _options(request: JobRequest) -> dict[str, Any]:
    apart = {*REPRODUCER_FIELDS, "public"}
    return request.model_dump(mode="json", exclude_defaults=True, exclude=apart)


def _set_request(session: Session, row: JobRow, request: JobRequest) -> None:
    former = row.reproducer_id
    row.reproducer_id, row.options = _keep_reproducer(session, request), _options(request)
    if former != row.reproducer_id:
        _leave_reproducer(session, former)


def _keep_reproducer(session: Session, request: JobRequest) -> str:
    content = request.model_dump(include=REPRODUCER_FIELDS)
    key = content_key(content, *[request.attachments] * bool(request.attachments))
    session.connection().execute(_KEEP_REPRODUCER, {"id": key, **content})
    return key


def _leave_reproducer(session: Session, key: str) -> None:
    """It goes with its last job."""
    session.flush()
    used = exists().where(col(JobRow.reproducer_id) == key)
    session.exec(delete(ReproducerRow).where(col(ReproducerRow.id) == key, ~used))
