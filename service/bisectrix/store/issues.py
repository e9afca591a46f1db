"""The GitHub issues that the bot answers, and how far each one's comment has got."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, and_, delete, exists, or_, update
from sqlalchemy.dialects.sqlite import insert
from sqlmodel import Field, SQLModel, col, select

from bisectrix.model.job import State
from bisectrix.store.database import Store
from bisectrix.store.tables import JobRow, json_column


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
