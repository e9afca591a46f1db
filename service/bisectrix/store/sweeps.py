"""Sweeps: each is a list of reports, with the job of each."""

import secrets
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import and_, delete, insert, or_, update
from sqlmodel import Field, SQLModel, col, select

from bisectrix.model.errors import NotFound
from bisectrix.model.job import State
from bisectrix.store.database import Store, now
from bisectrix.store.tables import JobRow


class SweepRow(SQLModel, table=True):
    __tablename__ = "sweep"

    id: str = Field(primary_key=True)
    key: str = Field(index=True)  # equal for the same command or request, by the same owner
    owner: str | None = None
    title: str
    public: bool
    created_at: datetime


class EntryRow(SQLModel, table=True):
    """It has neither a job nor an error until its turn comes, and is deleted with its job."""

    __tablename__ = "sweep_entry"

    sweep_id: str = Field(primary_key=True, foreign_key="sweep.id", ondelete="CASCADE")
    position: int = Field(primary_key=True)
    report: str
    job_id: str | None = Field(default=None, foreign_key="job.id", ondelete="CASCADE", index=True)
    request_key: str | None = None  # of that job, to notice that the report has changed
    error: str | None = None  # why it has no job


class SweepStore(Store):
    def begin(
        self, key: str, owner: str | None, title: str, public: bool, reports: Sequence[str]
    ) -> str:
        """Gives its id. An unfinished sweep with that key goes on, and keeps its jobs."""
        is_unfinished = or_(
            and_(col(EntryRow.job_id).is_(None), col(EntryRow.error).is_(None)),
            col(JobRow.state).not_in((State.DONE, State.FAILED)),
        )
        query = select(SweepRow.id).join(EntryRow).outerjoin(JobRow)
        with self._database.write(durable=True) as session:
            sweep_id = session.exec(query.where(SweepRow.key == key, is_unfinished)).first()
            if not sweep_id:
                sweep_id = secrets.token_hex(6)
                fields = {"key": key, "owner": owner, "title": title, "public": public}
                session.exec(insert(SweepRow).values(id=sweep_id, created_at=now(), **fields))
            its_own = col(EntryRow.sweep_id) == sweep_id
            kept = select(EntryRow.report, EntryRow.job_id, EntryRow.request_key).where(its_own)
            jobs = {
                name: {"job_id": id, "request_key": key} for name, id, key in session.exec(kept)
            }
            session.exec(delete(EntryRow).where(its_own))
            session.add_all(
                EntryRow(sweep_id=sweep_id, position=at, report=name, **jobs.get(name, {}))
                for at, name in enumerate(reports)
            )
            return sweep_id

    def update(self, entry: EntryRow, **fields: str | None) -> None:
        entry.sqlmodel_update(fields)
        this = update(EntryRow).filter_by(sweep_id=entry.sweep_id, position=entry.position)
        self._execute(this.values(**fields))

    def get(self, sweep_id: str, *, public_only: bool = False) -> SweepRow:
        found = self._rows(select(SweepRow).where(SweepRow.id == sweep_id))
        if not found or (public_only and not found[0].public):
            cure = " If it is a private one, sign in or send a token." * public_only
            raise NotFound(f"There is no {'public ' * public_only}sweep with that id.{cure}")
        return found[0]

    def entries(self, sweep_id: str) -> Sequence[EntryRow]:
        query = select(EntryRow).where(EntryRow.sweep_id == sweep_id)
        return self._rows(query.order_by(col(EntryRow.position)))

    def newest(self, limit: int, *, public_only: bool) -> Sequence[SweepRow]:
        query = select(SweepRow).order_by(col(SweepRow.created_at).desc()).limit(limit)
        return self._rows(query.filter_by(public=True) if public_only else query)

    def delete(self, sweep_id: str) -> None:
        self._execute(delete(SweepRow).filter_by(id=sweep_id))
