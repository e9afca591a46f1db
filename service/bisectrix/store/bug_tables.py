"""The tables of the known bugs, which `bugs/` fills. A change here needs a migration."""

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

FACET = "+"  # before the name of a mark's facet that is no axis; no axis starts with it
# Visitors get rows of their own, made from the public jobs alone. Those are stored under the
# package's name with this before it, which sorts after every name.
PUBLIC = "~"


class BugRow(SQLModel, table=True):
    __tablename__ = "bug"

    id: str = Field(primary_key=True)
    title: str | None = None  # that a person gave it; otherwise it has its first job's
    title_is_public: bool = False
    merged_into: str | None = Field(None, foreign_key="bug.id", ondelete="CASCADE", index=True)


class SightingRow(SQLModel, table=True):
    """What one ended job saw, and the bug that it is filed under."""

    __tablename__ = "sighting"

    job_id: str = Field(primary_key=True, foreign_key="job.id", ondelete="CASCADE")
    script: str = Field(index=True)  # its key; empty while the job waits to be filed
    bug_id: str | None = Field(default=None, foreign_key="bug.id", index=True)
    shows_bug: bool = False  # an overrule or another `expect` may have taken that away
    title: str = ""  # the job's, with the secrets of an old job masked
    source_url: str | None = None
    content: str  # a Sighting, in JSON


class GridEntryRow(SQLModel, table=True):
    """A bug's row under one package, kept so that no page has to read its jobs."""

    __tablename__ = "grid_entry"
    __table_args__ = (Index("ix_grid_entry_search", "package", "id", "words"),)

    id: int | None = Field(default=None, primary_key=True)  # the newest change has the highest
    package: str
    bug_id: str = Field(foreign_key="bug.id", ondelete="CASCADE", index=True)
    title: str = ""  # this and the counts are for sorting
    job_count: int = 0
    release_count: int = 0
    words: str  # what a search reads, in lower case
    content: str  # a GridRow, in JSON


class GridMarkRow(SQLModel, table=True):
    """Finds the entries that have a value on an axis, or on which a release has an effect."""

    __tablename__ = "grid_mark"
    __table_args__ = ({"sqlite_with_rowid": False},)

    package: str = Field(primary_key=True)
    facet: str = Field(primary_key=True)
    value: str = Field(primary_key=True)
    entry_id: int = Field(
        primary_key=True, foreign_key="grid_entry.id", ondelete="CASCADE", index=True
    )
