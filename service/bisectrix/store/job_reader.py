"""Reads jobs as they may be shown: to someone with a token, or to a visitor."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import bindparam
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from bisectrix.model.errors import NotFound
from bisectrix.model.job import BugJob, CellDetail, Job, JobCell, JobSummary, State
from bisectrix.model.visitors import public_cell, public_job
from bisectrix.redaction.addresses import Addresses
from bisectrix.redaction.requests import Redacted
from bisectrix.store import cells, old_jobs
from bisectrix.store.bug_tables import SightingRow
from bisectrix.store.database import Database, Store
from bisectrix.store.files import FileStore
from bisectrix.store.tables import JobRow, ReproducerRow

_Job = TypeVar("_Job", bound=JobSummary)
REPRODUCER_FIELDS = {"script", "files", "binary_files"}
_MAY_BE_POSTED = ("finding", "progress", "notes", "operator_notes")
_MOST_EARLIER_JOBS = 50
# Each submission runs this, and building a statement costs several times as much as running it.
_WHOLE = (
    select(JobRow)
    .add_columns(*(getattr(ReproducerRow, name) for name in sorted(REPRODUCER_FIELDS)))
    .join(ReproducerRow)
    .where(col(JobRow.id) == bindparam("id"))
)


def jobs_of_bug(
    session: Session, bug_id: str | None, *conditions: Any, most: int | None = None
) -> list[BugJob]:
    """Those that showed it, oldest first."""
    query = select(
        SightingRow.job_id, SightingRow.title, SightingRow.source_url, SightingRow.script
    )
    query = query.where(SightingRow.bug_id == bug_id, SightingRow.shows_bug, *conditions)
    whole = query.add_columns(col(JobRow.public), col(JobRow.created_at)).join(JobRow)
    rows = session.connection().execute(whole.order_by(col(JobRow.number)).limit(most))
    return [BugJob(**dict(zip(BugJob.model_fields, row, strict=True))) for row in rows]


class JobReader(Store):
    """With `public_only`, a private job cannot be told from one that does not exist."""

    def __init__(
        self, database: Database, addresses: Addresses | None = None, *, public_only: bool = False
    ) -> None:
        super().__init__(database)
        self.public_only = public_only
        self._addresses = addresses or Addresses()
        self._files = FileStore(database)

    def get(self, job_id: str) -> Job:
        with self._database.read() as session:
            row, job = self._whole(session, job_id)
            if job.revision and (seen := session.get(SightingRow, job_id)) and seen.shows_bug:
                job.bug, earlier = seen.bug_id, col(JobRow.number) < row.number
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

    def newest(
        self, limit: int, offset: int = 0, *, state: State | None = None
    ) -> list[JobSummary]:
        query = select(JobRow).order_by(col(JobRow.number).desc()).limit(limit).offset(offset)
        return self._summaries(query.where(JobRow.state == state) if state else query)

    @property
    def _readable(self) -> Sequence[Any]:
        return [col(JobRow.public).is_(True)] if self.public_only else []

    def _summaries(self, query: SelectOfScalar[JobRow]) -> list[JobSummary]:
        with self._database.read() as session:
            return [
                self._shown(session, row, JobSummary.model_validate(row, from_attributes=True))
                for row in session.exec(query.where(*self._readable)).all()
            ]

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
        reproducer = {name: getattr(row, name) for name in REPRODUCER_FIELDS}
        published = [one for one in found if not one.cell.is_experiment]
        return row, Job.model_validate(
            {
                **row._asdict(),
                "request": row.options | reproducer | {"public": row.public},
                "cells": cells.in_order(published, row.over or row.package),
                "experiments": [one for one in found if one.cell.is_experiment],
                "notes": row.notes + row.revisions,
                "operator_notes": row.operator_notes or [],
                "hub": row.hub or [],
                "warnings": row.warnings or [],
            }
        )

    def _shown(self, session: Session, row: JobRow, job: _Job) -> _Job:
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
