"""The callbacks that are owed. Each is written with its job, so no crash can lose one."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import delete, exists, update
from sqlmodel import Field, Session, SQLModel, col, select

from bisectrix.store.columns import time_column
from bisectrix.store.database import Database, now
from bisectrix.store.tables import JobRow


class CallbackRow(SQLModel, table=True):
    __tablename__ = "callback"

    job_id: str = Field(primary_key=True, foreign_key="job.id", ondelete="CASCADE")
    failures: int
    due_at: datetime = time_column()


@dataclass(frozen=True)
class Due:
    job_id: str
    failures: int


def owe(session: Session, job_id: str) -> None:
    session.merge(CallbackRow(job_id=job_id, failures=0, due_at=now()))


class CallbackStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def due(self, limit: int) -> list[Due]:
        ended = exists().where(
            col(JobRow.id) == CallbackRow.job_id, col(JobRow.finished_at).is_not(None)
        )
        query = select(CallbackRow).where(CallbackRow.due_at <= now(), ended)
        with self._database.read() as session:
            rows = session.exec(query.order_by(col(CallbackRow.due_at)).limit(limit))
            return [Due(row.job_id, row.failures) for row in rows]

    def settle(self, job_id: str, revision: int) -> None:
        """Unless the job has changed since, in which case another is owed."""
        unchanged = exists().where(col(JobRow.id) == job_id, col(JobRow.revision) == revision)
        with self._database.write() as session:
            session.exec(delete(CallbackRow).where(col(CallbackRow.job_id) == job_id, unchanged))

    def put_off(self, due: Due, until: datetime) -> None:
        change = update(CallbackRow).where(col(CallbackRow.job_id) == due.job_id)
        with self._database.write() as session:
            session.exec(change.values(failures=due.failures + 1, due_at=until))
