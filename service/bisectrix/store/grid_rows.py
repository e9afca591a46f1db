"""Keeps the rows of the compatibility grid, so that no page has to read their jobs."""

from collections.abc import Iterable

from sqlalchemy import Index, delete, exists, insert, or_
from sqlmodel import Field, Session, SQLModel, col, select

from bisectrix.model.cell import Verdict
from bisectrix.model.grid import standings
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


def include(session: Session, row: JobRow) -> None:
    """Add what a job that has just ended found."""
    query = select(GridEntryRow.id, GridEntryRow.content).order_by(col(GridEntryRow.id))
    stored = session.exec(query.where(GridEntryRow.reproducer_id == row.reproducer_id))
    entries = {number: GridEntry.model_validate_json(content) for number, content in stored}
    if any(row.id in entry.job_ids for entry in entries.values()):
        return rebuild(session, row.reproducer_id)  # it was revised, and may take something back
    if not belongs_in_grid(row):
        return None
    job = EndedJob(session, row)
    if not entries or (job.bug and not any(entry.is_bug_of(job) for entry in entries.values())):
        return rebuild(session, row.reproducer_id)  # earlier jobs may bear on a new row
    for number, entry in entries.items():
        if entry.add(job):
            session.exec(delete(GridEntryRow).where(col(GridEntryRow.id) == number))
            _keep(session, row.reproducer_id, entry)
    return None


def rebuild(session: Session, reproducer_id: str) -> None:
    session.exec(delete(GridEntryRow).where(col(GridEntryRow.reproducer_id) == reproducer_id))
    query = select(JobRow).where(JobRow.reproducer_id == reproducer_id)
    if session.exec(query.where(_HAS_SEEN_A_BUG).limit(1)).first():
        rows = session.exec(query.order_by(col(JobRow.finished_at))).all()
        for entry in entries_of([EndedJob(session, row) for row in rows if belongs_in_grid(row)]):
            _keep(session, reproducer_id, entry)


def refill(session: Session) -> None:
    """A migration that changes how rows are made empties the grid, and this makes them again."""
    if session.exec(select(GridEntryRow.id).limit(1)).first():
        return
    newest_first = select(JobRow.reproducer_id).order_by(col(JobRow.finished_at).desc())
    for reproducer_id in reversed(dict.fromkeys(session.exec(newest_first))):
        rebuild(session, reproducer_id)


def _keep(session: Session, reproducer_id: str, entry: GridEntry) -> None:
    package = entry.package
    added = insert(GridEntryRow).values(
        package=package,
        reproducer_id=reproducer_id,
        words=" ".join(filter(None, dict.fromkeys(_texts(entry)))).casefold(),
        content=entry.model_dump_json(exclude_defaults=True),
    )
    entry_id = session.exec(added).lastrowid
    marks = {item for cell in entry.cells for item in cell.axes.items()}
    marks |= {(package, release) for release in entry.releases}
    marks |= {(EFFECT_PREFIX + standing, at) for standing, at in standings(entry, package)}
    values = [
        {"package": package, "facet": facet, "value": value, "entry_id": entry_id}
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
