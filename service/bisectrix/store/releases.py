"""Which releases each job has seen or is to try next, and which jobs are open to new ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import and_, exists, func, or_
from sqlmodel import Field, SQLModel, col, select

from bisectrix.model.finding import Finding, Kind
from bisectrix.model.job import State
from bisectrix.settings import Settings
from bisectrix.store.database import Store
from bisectrix.store.issues import IssueJobRow, IssueRow
from bisectrix.store.tables import JobRow, json_column
from bisectrix_runner.contract import content_key


class SeenReleasesRow(SQLModel, table=True):
    __tablename__ = "watch"

    job_id: str = Field(primary_key=True, foreign_key="job.id", ondelete="CASCADE")
    index_key: str  # a name on another index may be another package
    seen: list[str] = json_column()  # on the index when the job began, or tried since
    pending: list[str] | None = json_column(nullable=True)  # being tried, or to be tried again
    finding: dict[str, Any] | None = json_column(nullable=True)  # from before those
    trouble: str | None = None  # why the last try at them failed


@dataclass(frozen=True)
class OpenJob:
    row: SeenReleasesRow
    package: str
    cuda: str | None


def index_key(settings: Settings) -> str:
    """The same for every way of naming one index, whatever its credentials."""
    index = (settings.index or "").strip().removeprefix("file://")
    is_folder = index and "://" not in index
    place = Path(index).expanduser().resolve() if is_folder else index.rpartition("@")[2]
    return content_key(str(place).rpartition("://")[2].rstrip("/"))


class ReleaseStore(Store):
    def begin(self, job_id: str, settings: Settings, published: list[str]) -> list[str]:
        """The releases that the job has seen. Only its first call records any."""
        with self._database.write() as session:
            if row := session.get(SeenReleasesRow, job_id):
                return row.seen
            row = SeenReleasesRow(job_id=job_id, index_key=index_key(settings), seen=published)
            if session.exec(select(JobRow.number).where(JobRow.id == job_id)).first():
                session.add(row)
            return published

    def open(self) -> list[OpenJob]:
        """Each open issue's job, and the newest of any other jobs with one script. Newest first."""
        kind = func.json_extract(JobRow.finding, "$.kind")
        from_report = func.json_extract(JobRow.options, "$.reported").is_not(None)
        has_answer = and_(
            col(JobRow.state) == State.DONE,
            kind != Kind.INCONCLUSIVE,
            # A report that was never reproduced has no known failure to look for.
            or_(kind != Kind.NOT_REPRODUCED, ~from_report),
        )
        interrupted = and_(
            col(SeenReleasesRow.pending).is_not(None), col(JobRow.state) != State.CANCELLED
        )
        on_open_issue = exists().where(col(IssueRow.job_id) == JobRow.id, ~col(IssueRow.closed))
        from_bot = exists().where(col(IssueJobRow.job_id) == JobRow.id)
        cuda = func.json_extract(JobRow.options, "$.cuda")
        query = (
            select(SeenReleasesRow, JobRow.package, JobRow.reproducer_id)
            .add_columns(cuda, on_open_issue)
            .join(JobRow)
            .where(or_(has_answer, interrupted), or_(on_open_issue, ~from_bot))
            .order_by(col(JobRow.number).desc())
        )
        found, taken = [], set()
        with self._database.read() as session:
            for row, package, reproducer, variant, on_issue in session.execute(query):
                script = (package, reproducer, row.index_key)
                if on_issue or row.pending or script not in taken:
                    taken.add(script)
                    found.append(OpenJob(row, package, variant))
        return found

    def get(self, job_id: str) -> SeenReleasesRow | None:
        with self._database.read() as session:
            return session.get(SeenReleasesRow, job_id)

    def mark_pending(self, job_id: str, releases: Sequence[str], finding: Finding | None) -> bool:
        """Note that the job is about to try these. False if none of them is new any more."""
        with self._database.write() as session:
            row = session.get(SeenReleasesRow, job_id)
            if not row or not (new := [one for one in releases if one not in row.seen]):
                return False
            row.pending, row.trouble = new, None
            row.finding = finding.model_dump(mode="json") if finding else row.finding
            return True

    def mark_seen(self, job_id: str, releases: Sequence[str]) -> None:
        """The job has tried these, or need not."""
        with self._database.write() as session:
            if row := session.get(SeenReleasesRow, job_id):
                row.seen = list(dict.fromkeys([*row.seen, *releases]))
                row.pending = row.finding = row.trouble = None
