"""The GitHub issues that the bot answers: their deliveries, and how far each comment has got."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Index, and_, delete, exists, or_, text, update
from sqlalchemy.dialects.sqlite import insert
from sqlmodel import Field, SQLModel, col, select

from bisectrix.model.job import State
from bisectrix.store.database import Store, now
from bisectrix.store.tables import JobRow, json_column

_REMEMBERED = timedelta(days=30)  # GitHub redelivers for three days


class DeliveryRow(SQLModel, table=True):
    """Kept whole until it is dealt with, then by its id alone."""

    __tablename__ = "github_delivery"
    __table_args__ = (
        Index("ix_github_delivery_waiting", "number", sqlite_where=text("event IS NOT NULL")),
    )

    number: int | None = Field(default=None, primary_key=True)  # the order of arrival
    id: str = Field(unique=True)
    issue_key: str
    event: dict[str, Any] | None = json_column(nullable=True)
    received_at: datetime = Field(index=True)


class IssueRow(SQLModel, table=True):
    __tablename__ = "github_issue"

    key: str = Field(primary_key=True)
    repository: str
    number: int
    installation: int | None = None
    closed: bool = False
    # Deliveries come in any order. These are GitHub's times for the ones that count.
    state_at: datetime | None = None
    asked_at: datetime | None = None

    # What the comment should say.
    job_id: str | None = Field(default=None, index=True)
    request_key: str | None = None
    notice: str | None = None  # why the last trigger started nothing
    edition: int = 0  # grows with each trigger
    options: dict[str, Any] | None = json_column(nullable=True)  # None unless it was a command

    # What it says. Its text is never kept: a deleted job must leave nothing behind.
    comment_id: int | None = None
    shown_edition: int = 0
    shown_revision: int | None = None
    shown_key: str | None = None
    settled: bool = False  # it holds an answer, which only another answer replaces
    labels: list[str] | None = json_column(nullable=True)  # that the bot has added


class IssueJobRow(SQLModel, table=True):
    """Each job made for an issue. It outlives its job until the comment has been purged."""

    __tablename__ = "github_job"

    job_id: str = Field(primary_key=True)
    issue_key: str = Field(foreign_key="github_issue.key", index=True)


@dataclass(frozen=True)
class Behind:
    """An issue whose comment is out of date."""

    issue: IssueRow
    state: State | None  # of its job
    deleted_jobs: list[str]


class IssueStore(Store):
    def add_delivery(self, delivery_id: str, issue_key: str, event: dict[str, Any]) -> bool:
        """False if it has come before."""
        row = insert(DeliveryRow).values(
            id=delivery_id, issue_key=issue_key, event=event, received_at=now()
        )
        with self._database.write(durable=True) as session:
            return session.exec(row.on_conflict_do_nothing()).rowcount == 1

    def has_delivery(self, delivery_id: str) -> bool:
        return bool(self._rows(select(DeliveryRow.id).where(DeliveryRow.id == delivery_id)))

    def waiting_deliveries(self) -> Sequence[tuple[str, str]]:
        """The id and the issue's key of each, oldest first."""
        query = select(DeliveryRow.id, DeliveryRow.issue_key).order_by(col(DeliveryRow.number))
        with self._database.read() as session:
            return session.exec(query.where(col(DeliveryRow.event).is_not(None))).all()

    def event(self, delivery_id: str) -> dict[str, Any] | None:
        return self._rows(select(DeliveryRow).where(DeliveryRow.id == delivery_id))[0].event

    def finish_delivery(self, delivery_id: str) -> None:
        """Its text goes, so that deleting a job leaves no copy of the report."""
        this = update(DeliveryRow).where(col(DeliveryRow.id) == delivery_id)
        old = delete(DeliveryRow).where(col(DeliveryRow.received_at) < now() - _REMEMBERED)
        self._execute(this.values(event=None), old.where(col(DeliveryRow.event).is_(None)))

    def get(self, key: str) -> IssueRow | None:
        with self._database.read() as session:
            return session.get(IssueRow, key)

    def repositories(self) -> Sequence[str]:
        return self._rows(select(IssueRow.repository).distinct())

    def jobs_of(self, key: str) -> Sequence[str]:
        return self._rows(select(IssueJobRow.job_id).where(IssueJobRow.issue_key == key))

    def ask(self, key: str, **fields: Any) -> None:
        """Record a trigger: where the issue is, and its new job or its notice."""
        row = insert(IssueRow).values(key=key, edition=1, **fields)
        changes = {**fields, "edition": IssueRow.edition + 1}
        with self._database.write(durable=True) as session:
            session.exec(row.on_conflict_do_update(index_elements=["key"], set_=changes))
            if job_id := fields.get("job_id"):
                link = insert(IssueJobRow).values(job_id=job_id, issue_key=key)
                session.exec(link.on_conflict_do_nothing())

    def update(self, key: str, **fields: Any) -> None:
        self._execute(update(IssueRow).where(col(IssueRow.key) == key).values(**fields))

    def move(self, key: str, new_key: str, **fields: Any) -> None:
        """Hand an issue's jobs to its new place, unless a trigger has come from there already.

        The comment has moved too, and is found again by its marker. The old row stays, so that
        late deliveries for the old place are still known to be late.
        """
        with self._database.write(durable=True) as session:
            old, new = session.get(IssueRow, key), session.get(IssueRow, new_key)
            if not old or new:
                return
            fields |= {"key": new_key, "comment_id": None, "edition": old.edition + 1}
            session.exec(insert(IssueRow).values(old.model_dump() | fields))
            its_jobs = update(IssueJobRow).where(col(IssueJobRow.issue_key) == key)
            session.exec(its_jobs.values(issue_key=new_key))
            old.job_id = old.request_key = old.notice = old.comment_id = None

    def behind(self) -> list[Behind]:
        job_is_gone = ~exists().where(col(JobRow.id) == IssueJobRow.job_id).correlate(IssueJobRow)
        orphans = select(IssueJobRow.issue_key, IssueJobRow.job_id).where(job_is_gone)
        query = select(IssueRow, JobRow.state).outerjoin(JobRow, col(JobRow.id) == IssueRow.job_id)
        deleted: dict[str, list[str]] = {}
        with self._database.read() as session:
            for key, job_id in session.exec(orphans):
                deleted.setdefault(key, []).append(job_id)
            rows = session.exec(query.where(or_(_has_news(), col(IssueRow.key).in_(deleted))))
            return [
                Behind(issue, State(state) if state else None, deleted.get(issue.key, []))
                for issue, state in rows
            ]

    def purged(self, key: str, job_ids: list[str]) -> None:
        """The comment that showed these deleted jobs is gone. Another job gets a new one."""
        this = update(IssueRow).where(col(IssueRow.key) == key)
        its_job_is_gone = this.where(col(IssueRow.job_id).in_(job_ids))
        with self._database.write() as session:
            session.exec(delete(IssueJobRow).where(col(IssueJobRow.job_id).in_(job_ids)))
            session.exec(this.values(comment_id=None, shown_key=None, shown_edition=0))
            nothing = dict.fromkeys(("job_id", "request_key", "notice", "options"))
            session.exec(its_job_is_gone.values(**nothing))


def _has_news() -> ColumnElement[bool]:
    job_changed = and_(
        col(JobRow.id).is_not(None),
        col(JobRow.revision).is_distinct_from(col(IssueRow.shown_revision)),
        or_(~col(IssueRow.settled), col(JobRow.state) == State.DONE),
    )
    return or_(col(IssueRow.edition) != IssueRow.shown_edition, job_changed)
