"""The tables of jobs, runs and known bugs. A change here needs a migration."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Column, Index
from sqlmodel import Field, SQLModel

FACET = "+"  # before the name of a mark's facet that is no axis; no axis starts with it
# Visitors get rows of their own, made from the public jobs alone. Those are stored under the
# package's name with this before it, which sorts after every name.
PUBLIC = "~"


def json_column(default: object = None, *, nullable: bool = False) -> Any:
    column = Column(JSON(none_as_null=True), default=default, nullable=nullable)
    return Field(default=None, sa_column=column)


class ReproducerRow(SQLModel, table=True):
    __tablename__ = "reproducer"

    id: str = Field(primary_key=True)  # by content, so jobs with the same script share it
    script: str
    files: dict[str, str] = json_column()
    binary_files: dict[str, str] = json_column()


class JobRow(SQLModel, table=True):
    __tablename__ = "job"
    __table_args__ = (
        Index("ix_job_idempotency", "owner", "idempotency_key", unique=True),
        Index("ix_job_state", "state", "owner"),
        Index("ix_job_package", "package", "reproducer_id"),
        Index("ix_job_newest_by_state", "state"),
        Index("ix_job_newest_by_package", "package"),
        Index("ix_job_public", "public"),
        {"sqlite_autoincrement": True},
    )

    number: int | None = Field(default=None, primary_key=True)  # the order of arrival
    id: str = Field(unique=True)
    state: str = "queued"
    served: bool  # the service runs it; otherwise the command that made it does
    owner: str | None = None
    idempotency_key: str | None = None
    request_key: str | None = None  # of the request that came with that key
    mode: str
    package: str | None = None
    title: str
    source_url: str | None = None
    reproducer_id: str = Field(foreign_key="reproducer.id", index=True)
    options: dict[str, Any] = json_column()  # the request, less the reproducer
    setup_key: str | None = Field(default=None, index=True)  # equal where cells mean the same
    over: str | None = None
    releases: list[str] = json_column(list)
    yanked: list[str] = json_column(list)
    notes: list[str] = json_column(list)
    operator_notes: list[str] | None = json_column(nullable=True)
    revisions: list[str] = json_column(list)  # who or what changed the request, and how
    finding: dict[str, Any] | None = json_column(nullable=True)
    reproduction: dict[str, Any] | None = json_column(nullable=True)  # holds the symptom
    dropped: list[str] | None = json_column(nullable=True)  # why it dropped runs, if it did
    earlier_finding: dict[str, Any] | None = json_column(nullable=True)  # while it is run again
    hub: list[dict[str, Any]] | None = json_column(nullable=True)  # its pinned models
    warnings: list[str] | None = json_column(nullable=True)
    error: str | None = None
    stats: dict[str, Any] = json_column(dict)
    progress: dict[str, Any] | None = json_column(nullable=True)
    revision: int = 0
    created_at: datetime
    finished_at: datetime | None = None
    public: bool = Field(default=False, sa_column_kwargs={"server_default": "0"})
    # False if an earlier release stored it, with whatever secrets it came with.
    has_stand_ins: bool = Field(default=True, sa_column_kwargs={"server_default": "0"})
    callback_url: str | None = None  # as it was given; the one in `options` has stand-ins


class CellRow(SQLModel, table=True):
    """One cell of one job. The verdict is derived, and kept for the views."""

    __tablename__ = "cell"

    job_id: str = Field(primary_key=True, foreign_key="job.id", ondelete="CASCADE")
    number: int = Field(primary_key=True)
    axes: dict[str, str] = json_column()
    dependencies: str
    pins: dict[str, str] = json_column()
    patch: dict[str, Any] | None = json_column(nullable=True)
    verdict: str
    runs: int
    failures: int
    detail: str
    notes: list[str] = json_column()
    overrule: dict[str, str] | None = json_column(nullable=True)
    run_key: str | None = None
    trials: list[int] | None = json_column(nullable=True)  # the runs that its verdict rests on
    plan_id: str | None = Field(default=None, foreign_key="plan.id", index=True)
    variables: dict[str, str] = json_column()


class PlanRow(SQLModel, table=True):
    """A lock and a base, shared by all the cells that have them."""

    __tablename__ = "plan"

    id: str = Field(primary_key=True)
    lock: dict[str, Any] = json_column()
    base: dict[str, Any] = json_column()


class RunRow(SQLModel, table=True):
    __tablename__ = "run"

    key: str = Field(primary_key=True)
    trial: int = Field(primary_key=True)
    ending: str
    exit_code: int | None = None
    signal: str | None = None
    seconds: float
    peak_memory: int | None = None
    runner: str
    facts: dict[str, str] = json_column()
    created_at: datetime = Field(index=True)
    stdout: str
    stderr: str
    job_id: str | None = None  # that executed it
    steps: list[dict[str, Any]] | None = json_column(nullable=True)
    dropped_by: str | None = None  # a job whose own runs contradicted it; no later job takes it


class RunUseRow(SQLModel, table=True):
    """A job relies on the runs with this key. They go when the last such job goes."""

    __tablename__ = "run_use"

    job_id: str = Field(primary_key=True, foreign_key="job.id", ondelete="CASCADE")
    key: str = Field(primary_key=True, index=True)


class FileUseRow(SQLModel, table=True):
    """A job has this attachment. It goes when the last such job goes."""

    __tablename__ = "file_use"

    job_id: str = Field(primary_key=True, foreign_key="job.id", ondelete="CASCADE")
    sha256: str = Field(primary_key=True)


class UploadRow(SQLModel, table=True):
    """A token uploaded this file, which counts against its quota while the file is there."""

    __tablename__ = "upload"

    owner: str = Field(primary_key=True)
    sha256: str = Field(primary_key=True)
    job_id: str | None = None  # the latest job that was made from it, with which it is deleted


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
