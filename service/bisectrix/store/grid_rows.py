"""Keeps the rows of the compatibility grid, so that no page has to read their jobs."""

from collections.abc import Iterable, Sequence

from sqlalchemy import ColumnElement, Index, delete, exists, insert, or_
from sqlmodel import Field, Session, SQLModel, col, select

from bisectrix.model.cell import Verdict
from bisectrix.model.grid import standings
from bisectrix.store import old_jobs
from bisectrix.store.grid_entries import GridEntry, entries_of
from bisectrix.store.grid_jobs import EndedJob, belongs_in_grid
from bisectrix.store.tables import CellRow, JobRow

_MOST_ERRORS, _LONGEST_ERROR = 12, 300  # of one row, for the search

_HAS_SEEN_A_BUG = exists().where(
    col(CellRow.job_id) == JobRow.id,
    or_(col(CellRow.verdict).in_((Verdict.FAIL, Verdict.FLAKY)), col(CellRow.failures) > 0),
)


class GridEntryRow(SQLModel, table=True):
    __tablename__ = "grid_entry"
    __table_args__ = (
        Index("ix_grid_entry_reproducer", "reproducer_id"),
        Index("ix_grid_entry_search", "package", "id", "words"),
    )

    id: int | None = Field(default=None, primary_key=True)  # the newest change has the highest
    package: str
    reproducer_id: str
    words: str  # what a search reads, in lower case
    content: str  # a GridEntry, in JSON


class GridMarkRow(SQLModel, table=True):
    """Finds the entries that have a value on an axis, or on which a release has an effect."""

    __tablename__ = "grid_mark"
    __table_args__ = ({"sqlite_with_rowid": False},)

    package: str = Field(primary_key=True)
    facet: str = Field(primary_key=True)  # an axis, or an Effect or a Standing after EFFECT_PREFIX
    value: str = Field(primary_key=True)
    entry_id: int = Field(
        primary_key=True, foreign_key="grid_entry.id", ondelete="CASCADE", index=True
    )


EFFECT_PREFIX = "+"  # no axis starts with it, and it sorts before them all
# Visitors get rows of their own, made from the public jobs alone. Those are stored under the
# package's name with this before it, which sorts after every name.
PUBLIC = "~"


def include(session: Session, row: JobRow) -> None:
    """Add what a job that has just ended found."""
    for prefix in ("", PUBLIC) if row.public else ("",):
        _include(session, row, prefix)


def rebuild(session: Session, reproducer_id: str) -> None:
    for prefix in ("", PUBLIC):
        _rebuild(session, reproducer_id, prefix)


def has_prefix(prefix: str) -> ColumnElement[bool]:
    package = col(GridEntryRow.package)
    return package >= PUBLIC if prefix else package < PUBLIC


def _include(session: Session, row: JobRow, prefix: str) -> None:
    query = select(GridEntryRow.id, GridEntryRow.content).order_by(col(GridEntryRow.id))
    query = query.where(GridEntryRow.reproducer_id == row.reproducer_id, has_prefix(prefix))
    entries = {n: GridEntry.model_validate_json(content) for n, content in session.exec(query)}
    if any(row.id in entry.job_ids for entry in entries.values()):
        # It was revised, and may take something back.
        return _rebuild(session, row.reproducer_id, prefix)
    if not belongs_in_grid(row):
        return None
    job = EndedJob(session, row, for_visitors=bool(prefix))
    if not entries or (job.bug and not any(entry.is_bug_of(job) for entry in entries.values())):
        return _rebuild(session, row.reproducer_id, prefix)  # earlier jobs may bear on a new row
    for number, entry in entries.items():
        if entry.add(job):
            session.exec(delete(GridEntryRow).where(col(GridEntryRow.id) == number))
            _keep(session, entry, [job], prefix)
    return None


def _rebuild(session: Session, reproducer_id: str, prefix: str) -> None:
    its_own = (col(GridEntryRow.reproducer_id) == reproducer_id, has_prefix(prefix))
    session.exec(delete(GridEntryRow).where(*its_own))
    query = select(JobRow).where(JobRow.reproducer_id == reproducer_id)
    query = query.where(col(JobRow.public)) if prefix else query
    if session.exec(query.where(_HAS_SEEN_A_BUG).limit(1)).first():
        rows = filter(belongs_in_grid, session.exec(query.order_by(col(JobRow.finished_at))).all())
        jobs = [EndedJob(session, row, for_visitors=bool(prefix)) for row in rows]
        for entry in entries_of(jobs):
            _keep(session, entry, jobs, prefix)


def refill(session: Session) -> None:
    """A migration that changes how rows are made empties the grid, and this makes them again."""
    if session.exec(select(GridEntryRow.id).limit(1)).first():
        return
    newest_first = select(JobRow.reproducer_id).order_by(col(JobRow.finished_at).desc())
    for reproducer_id in reversed(dict.fromkeys(session.exec(newest_first))):
        rebuild(session, reproducer_id)


def _keep(session: Session, entry: GridEntry, jobs: Sequence[EndedJob], prefix: str) -> None:
    for job in jobs:
        entry = old_jobs.masked(entry, job.secrets)
    package = entry.package
    added = insert(GridEntryRow).values(
        package=prefix + package,
        reproducer_id=jobs[0].row.reproducer_id,
        words=" ".join(filter(None, dict.fromkeys(_texts(entry)))).casefold(),
        content=entry.model_dump_json(exclude_defaults=True),
    )
    entry_id = session.exec(added).lastrowid
    marks = {item for cell in entry.cells for item in cell.axes.items()}
    marks |= {(package, release) for release in entry.releases}
    marks |= {(EFFECT_PREFIX + standing, at) for standing, at in standings(entry, package)}
    values = [
        {"package": prefix + package, "facet": facet, "value": value, "entry_id": entry_id}
        for facet, value in marks
    ]
    session.connection().execute(insert(GridMarkRow), values)


def _texts(entry: GridEntry) -> Iterable[str | None]:
    yield from (entry.title, entry.source_url)
    if entry.finding:
        yield from (entry.finding.summary, entry.finding.signature)
    with_bug_first = sorted(entry.cells, key=lambda cell: not cell.verdict.shows_bug)
    errors = dict.fromkeys(cell.detail[:_LONGEST_ERROR] for cell in with_bug_first if cell.runs)
    yield from list(errors)[:_MOST_ERRORS]
