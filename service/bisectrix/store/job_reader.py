"""Reads and finds jobs as they may be shown: to someone with a token, or to a visitor."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import bindparam, exists, func, or_
from sqlmodel import Session, col, select

from bisectrix.model.errors import NotFound
from bisectrix.model.finding import Kind
from bisectrix.model.job import BugJob, CellDetail, Job, JobCell, JobSummary, State
from bisectrix.model.visitors import public_cell, public_job
from bisectrix.redaction.addresses import Addresses
from bisectrix.redaction.requests import Redacted
from bisectrix.store import cells, old_jobs
from bisectrix.store.database import Database, Store, distinct
from bisectrix.store.files import FileStore
from bisectrix.store.tables import CellRow, JobRow, ReproducerRow, SightingRow

_Job = TypeVar("_Job", bound=JobSummary)
REPRODUCER_FIELDS = {"script", "files", "binary_files"}
MOST_WORDS = 10  # of one search; further ones are ignored
_SEARCHED_OF_SCRIPT = 10_000  # characters
_MAY_BE_POSTED = ("finding", "progress", "notes", "operator_notes")
_MOST_EARLIER_JOBS, _MOST_CHECKS = 50, 20
# A person may move a job to another bug, so its finding is given the bug's id when it is read.
_BUG = select(SightingRow.bug_id).where(SightingRow.job_id == JobRow.id, SightingRow.shows_bug)
_JOBS = select(JobRow).add_columns(_BUG.label("bug"))
# Each submission runs this, and building a statement costs several times as much as running it.
_WHOLE = (
    _JOBS.add_columns(*(getattr(ReproducerRow, name) for name in sorted(REPRODUCER_FIELDS)))
    .join(ReproducerRow)
    .where(col(JobRow.id) == bindparam("id"))
)


@dataclass(frozen=True)
class JobFilter:
    words: str = ""  # each is in the id, title, link, script, answer, function or an error
    package: str | None = None
    state: State | None = None
    kind: Kind | None = None


class JobReader(Store):
    """With `public_only`, a private job cannot be told from one that does not exist."""

    def __init__(
        self, database: Database, addresses: Addresses | None = None, *, public_only: bool = False
    ) -> None:
        super().__init__(database)
        self.public_only = public_only
        self._readable = [col(JobRow.public).is_(True)] if public_only else []
        self._addresses = addresses or Addresses()
        self._files = FileStore(database)

    def get(self, job_id: str) -> Job:
        with self._database.read() as session:
            row, job = self._whole(session, job_id)
            if job.bug:
                earlier = col(JobRow.number) < row.number
                job.same_bug_as = jobs_of_bug(
                    session, job.bug, earlier, *self._readable, most=_MOST_EARLIER_JOBS
                )
            return self._shown(session, row, job)

    def cell(self, job_id: str, number: int, *, with_runs: bool = True) -> CellDetail:
        with self._database.read() as session:
            row = self._row(session, job_id)
            detail = cells.detail_of(session, job_id, number, with_runs=with_runs)
            detail = old_jobs.masked(detail, self._secrets(session, row))
            if not row.has_stand_ins:
                lock = self._addresses.without_credentials(detail.lock)
                detail = replace(detail, lock=lock, cell=self._cell_without_addresses(detail.cell))
        return replace(detail, cell=public_cell(detail.cell)) if self.public_only else detail

    def attachments(self, job: Job) -> dict[str, Path | bytes]:
        """By name. Raises BadInput if one is no longer kept."""
        with self._database.read() as session:
            secrets = self._secrets(session, self._row(session, job.id))
        paths = self._files.paths(job.request.attachments)
        return {**paths, **(secrets.attachments if secrets else {})}

    def state_and_revision(self, job_id: str) -> tuple[State, int]:
        """Cheap enough to poll."""
        query = select(JobRow.state, JobRow.revision).where(JobRow.id == job_id, *self._readable)
        with self._database.read() as session:
            if found := session.exec(query).first():
                return State(found[0]), found[1]
        raise self._missing(job_id)

    def find(self, wanted: JobFilter, limit: int, offset: int = 0) -> list[JobSummary]:
        """Newest first."""
        equal = (
            (col(JobRow.package), wanted.package),
            (col(JobRow.state), wanted.state),
            (_of_finding("kind"), wanted.kind),
        )
        conditions = [column == value for column, value in equal if value]
        conditions += map(self._has_word, wanted.words.casefold().split()[:MOST_WORDS])
        return self._summaries(conditions, limit, offset)

    def newest(self, limit: int, *, state: State | None = None) -> list[JobSummary]:
        return self.find(JobFilter(state=state), limit)

    def checks_of(self, job_id: str) -> list[JobSummary]:
        """The newest jobs that tried a build on this one's bug."""
        # They have its reproducer, which has an index.
        reproducer = select(JobRow.reproducer_id).where(JobRow.id == job_id).correlate(None)
        has_reproducer = JobRow.reproducer_id == reproducer.scalar_subquery()
        is_check = func.json_extract(JobRow.options, "$.verify.job") == job_id
        return self._summaries([has_reproducer, is_check], _MOST_CHECKS)

    def packages(self) -> list[str]:
        with self._database.read() as session:
            if not self.public_only:
                return distinct(session, col(JobRow.package))
            query = select(JobRow.package).where(*self._readable).distinct()
            return sorted(filter(None, session.exec(query)))

    def doing(self) -> dict[str, str | None]:
        """What each running job last said of itself, by its id."""
        query = select(JobRow.id, func.json_extract(JobRow.progress, "$.doing"))
        with self._database.read() as session:
            return dict(session.exec(query.where(JobRow.state == State.RUNNING)).all())

    def count_by_state(self, states: Collection[State]) -> dict[str, int]:
        query = select(JobRow.state, func.count()).group_by(JobRow.state)
        query = query.where(col(JobRow.state).in_(states), *self._readable)
        with self._database.read() as session:
            return dict.fromkeys(states, 0) | dict(session.exec(query).all())

    def _has_word(self, word: str) -> Any:
        """A visitor must not learn, by what matches, an old job's secret or an operator's text."""

        def is_in(text: Any) -> Any:
            return func.instr(func.casefold(text), word) > 0

        parts: list[Any] = [JobRow.id, JobRow.title, JobRow.package, JobRow.source_url]
        parts += map(_of_finding, ("summary", "signature", "change.functions", "fix.functions"))
        script = select(func.substr(ReproducerRow.script, 1, _SEARCHED_OF_SCRIPT))
        parts.append(script.where(ReproducerRow.id == JobRow.reproducer_id).scalar_subquery())
        in_cell = exists().where(col(CellRow.job_id) == JobRow.id, is_in(CellRow.detail))
        if self.public_only:
            in_cell = in_cell.where(col(CellRow.runs) > 0)
        else:
            parts.append(JobRow.error)
        in_job = is_in(func.printf("%s " * len(parts), *parts))
        found = or_(in_job, (col(JobRow.mode) == "grid") & in_cell)
        return found & col(JobRow.has_stand_ins) if self.public_only else found

    def _summaries(self, wanted: Sequence[Any], limit: int, offset: int = 0) -> list[JobSummary]:
        query = _JOBS.where(*wanted, *self._readable).order_by(col(JobRow.number).desc())
        with self._database.read() as session:
            rows = session.connection().execute(query.limit(limit).offset(offset)).all()
            return [self._shown(session, row, JobSummary(**row._asdict())) for row in rows]

    def _row(self, session: Session, job_id: str) -> JobRow:
        if row := session.exec(select(JobRow).where(JobRow.id == job_id, *self._readable)).first():
            return row
        raise self._missing(job_id)

    def _whole(self, session: Session, job_id: str) -> tuple[Any, Job]:
        """Its row, and the job as it is stored."""
        row = session.connection().execute(_WHOLE, {"id": job_id}).first()
        if row is None or (self.public_only and not row.public):
            raise self._missing(job_id)
        found = cells.of_job(session, job_id) if row.revision else []  # 0: it has not begun
        published = [one for one in found if not one.cell.is_experiment]
        fields = {name: value for name, value in row._asdict().items() if value is not None}
        return row, Job(
            **fields | {"notes": row.notes + row.revisions},
            request=row.options | {name: fields[name] for name in (*REPRODUCER_FIELDS, "public")},
            cells=cells.in_order(published, row.over or row.package),
            experiments=[one for one in found if one.cell.is_experiment],
        )

    def _shown(self, session: Session, row: Any, job: _Job) -> _Job:
        if job.finding:
            job.finding.bug = row.bug
        if not row.has_stand_ins:
            fields, secrets = dict(job), self._secrets(session, row)
            fields.pop("request", None)
            fields = self._without_addresses(old_jobs.masked(fields, secrets))
            if isinstance(job, Job):
                for name in ("cells", "experiments"):
                    fields[name] = list(map(self._cell_without_addresses, fields[name]))
                as_run = {"public": row.public, "replaced_secrets": []}
                fields |= {"request": secrets.request.model_copy(update=as_run)} if secrets else {}
            job = job.model_copy(update=fields)
        return public_job(job) if self.public_only else job

    def _secrets(self, session: Session, row: JobRow) -> Redacted | None:
        return old_jobs.secrets_of(session, row, self._files.path)

    def _without_addresses(self, fields: dict[str, Any]) -> dict[str, Any]:
        posted = {name: fields[name] for name in _MAY_BE_POSTED if name in fields}
        own = {name: fields[name] for name in ("error", "dropped") if name in fields}
        return fields | self._addresses.hidden(posted) | self._addresses.without_credentials(own)

    def _cell_without_addresses(self, cell: JobCell) -> JobCell:
        changes: dict[str, Any] = self._addresses.hidden({"notes": cell.notes})
        changes |= {} if cell.runs else {"detail": self._addresses.without_credentials(cell.detail)}
        return cell.model_copy(update=changes)

    def _missing(self, job_id: str) -> NotFound:
        if self.public_only:
            cure = "If it is a private one, sign in or send a token."
            return NotFound(f"There is no public job with that id. {cure}")
        return NotFound(f"There is no job {job_id[:40]!r}. `bisectrix show` lists the jobs.")


def jobs_of_bug(
    session: Session, bug_id: str, *conditions: Any, most: int | None = None
) -> list[BugJob]:
    """Those that showed it, oldest first."""
    query = select(JobRow.id, JobRow.public, JobRow.created_at).join(SightingRow)
    query = query.where(SightingRow.bug_id == bug_id, SightingRow.shows_bug, *conditions)
    reproducer: Any = col(SightingRow.script).label("reproducer")
    whole = query.add_columns(col(SightingRow.title), col(SightingRow.source_url), reproducer)
    rows = session.connection().execute(whole.order_by(col(JobRow.number)).limit(most))
    return [BugJob(**row._asdict()) for row in rows]


def _of_finding(field: str) -> Any:
    return func.json_extract(JobRow.finding, f"$.{field}")
