"""Reads one bug, and lets a person rename, merge and split bugs."""

import re
from collections.abc import Collection
from itertools import groupby

from sqlalchemy import func, update
from sqlmodel import Session, col, select

from bisectrix.bugs import filing
from bisectrix.bugs.grid import GridQuery, completed
from bisectrix.bugs.marks import Marks
from bisectrix.model.errors import BadInput, NotFound
from bisectrix.model.finding import Stretch
from bisectrix.model.grid import Bug, GridCell, GridRow
from bisectrix.redaction.stand_ins import without_secrets
from bisectrix.store.database import Database, Store
from bisectrix.store.job_reader import jobs_of_bug
from bisectrix.store.tables import PUBLIC, BugRow, GridEntryRow, JobRow, SightingRow


class Bugs(Store):
    """With `public_only`, a bug has only its public jobs, and does not exist without one."""

    def __init__(self, database: Database, *, public_only: bool = False) -> None:
        super().__init__(database)
        self._public_only = public_only

    def get(self, bug_id: str) -> Bug:
        """The id of a bug that was merged gives the one that it became part of."""
        with self._database.read() as session:
            return self._get(session, bug_id)

    def belongs_to(self, owner: str, bug_id: str) -> bool:
        """Whether that token submitted every one of its jobs."""
        others = select(JobRow.id).join(SightingRow).where(SightingRow.bug_id == bug_id)
        return not self._rows(others.where(col(JobRow.owner).is_distinct_from(owner)).limit(1))

    def rename(self, bug_id: str, title: str | None, is_public: bool | None) -> None:
        """By default, visitors see the title only if they see all of the bug's jobs."""
        with self._database.write(durable=True) as session:
            bug = self._get(session, bug_id)
            is_public = all(job.public for job in bug.jobs) if is_public is None else is_public
            row = session.get_one(BugRow, bug.bug)
            row.title = without_secrets(title, by_name=False) or None
            row.title_is_public = bool(title and is_public)
            filing.refresh(session, [bug.bug])

    def merge(self, bug_id: str, into: str) -> None:
        with self._database.write(durable=True) as session:
            bug, target = self._get(session, bug_id), self._get(session, into)
            if bug.package != target.package:
                packages = f"{bug.package} and {target.package}"
                raise BadInput(f"These are bugs of {packages}. Name a bug of one package.", "into")
            if bug.bug == target.bug:
                return
            session.exec(update(SightingRow).filter_by(bug_id=bug.bug).values(bug_id=target.bug))
            gone = (col(BugRow.id) == bug.bug) | (col(BugRow.merged_into) == bug.bug)
            session.exec(update(BugRow).where(gone).values(merged_into=target.bug))
            filing.refresh(session, [target.bug, bug.bug])
            filing.announce(session, target.bug)

    def split(self, bug_id: str, job_ids: Collection[str]) -> str:
        """Makes a new bug of these jobs, and gives its id."""
        with self._database.write(durable=True) as session:
            bug = self._get(session, bug_id)
            if not job_ids or not {*job_ids} < {job.id for job in bug.jobs}:
                raise BadInput("Choose some of this bug's jobs, but not all of them.", "jobs")
            filing.announce(session, bug.bug)
            new_id, chosen = filing.new_bug(session), col(SightingRow.job_id).in_(job_ids)
            session.exec(update(SightingRow).where(chosen).values(bug_id=new_id))
            filing.refresh(session, [bug.bug, new_id])
            return new_id

    def _get(self, session: Session, bug_id: str) -> Bug:
        current = select(func.coalesce(BugRow.merged_into, BugRow.id)).where(BugRow.id == bug_id)
        bug_id = session.exec(current).first() or ""
        readable = [JobRow.public] if self._public_only else []
        if not (jobs := jobs_of_bug(session, bug_id, *readable)):
            cure = " If its jobs are private, sign in or send a token." * self._public_only
            raise NotFound(f"There is no known bug with that id.{cure}")
        package = session.exec(select(JobRow.package).where(JobRow.id == jobs[0].id)).one() or ""
        entry = select(GridEntryRow.content).where(GridEntryRow.bug_id == bug_id)
        entry = entry.where(GridEntryRow.package == PUBLIC * self._public_only + package)
        row = GridRow.model_validate_json(session.exec(entry).one())
        return Bug(
            **dict(completed(row, GridQuery(package))),
            package=package,
            timeline=_timeline(row, package),
            jobs=jobs,
            title_is_public=session.get_one(BugRow, bug_id).title_is_public,
        )


def _timeline(row: GridRow, package: str) -> list[Stretch]:
    spots = Marks(row, package).by_release
    ran = [spots[one] for one in row.releases if one in spots and not spots[one].conditional]
    cells = [spot.cell for spot in ran if spot.cell and spot.cell.runs]
    return [
        Stretch(
            first=alike[0].axes[package],
            last=alike[-1].axes[package],
            verdict=alike[-1].verdict,
            outcome=alike[-1].detail or "Passes",
        )
        for alike in ([*group] for _, group in groupby(cells, _outcome))
    ]


def _outcome(cell: GridCell) -> tuple[str, str]:
    """A pattern quotes an error with its module, and a failure without."""
    return cell.verdict, re.sub(r"^[\w.]+\.(?=\w+:)", "", cell.detail)
