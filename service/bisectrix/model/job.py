"""A job as every view shows it. Its fields are public: only add to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from bisectrix.model.cell import ANY_GPU, CUDA, GCC, GPU, OS, Cell, Dependencies, Patch, Verdict
from bisectrix.model.evidence import Overrule
from bisectrix.model.finding import Finding, Remaining
from bisectrix.model.hub import HubSnapshot
from bisectrix.model.patched import patched_request
from bisectrix.model.request import JobRequest
from bisectrix_runner.contract import Base, Lock, Run


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"
    FAILED = "failed"

    @property
    def is_final(self) -> bool:
        return self not in UNFINISHED


UNFINISHED = (State.QUEUED, State.RUNNING)


class JobCell(BaseModel):
    """One test: a release with a value on each other axis, such as the Python version."""

    number: int = Field(description="Names this cell within its job.")
    axes: dict[str, str] = Field(description="Its release, Python and other settings, by name.")
    verdict: Verdict = Field(description="What its runs mean for the bug.")
    runs: int = Field(0, description="How often it was run.")
    failures: int = Field(0, description="How many of those runs showed the bug.")
    detail: str = Field("", description="The error in one line, or why the cell cannot run.")
    dependencies: Dependencies = Field(
        Dependencies.OF_THE_DAY, description="Those of the release's date, or today's."
    )
    pins: dict[str, str] = Field({}, description="Dependencies held at a release.")
    notes: list[str] = Field([], description="About its environment.")
    overrule: Overrule | None = Field(None, description="Set if a person chose its verdict.")
    patch: Patch = Field(Patch(), description="What it ran in place of the script or the wheel.")

    @property
    def cell(self) -> Cell:
        values, pins = (tuple(sorted(pairs.items())) for pairs in (self.axes, self.pins))
        return Cell(values, self.dependencies, pins, self.patch)


@dataclass(frozen=True)
class CellDetail:
    """All that is kept of one cell. Internal: views choose what of it to show."""

    cell: JobCell
    lock: Lock | None = None
    base: Base | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    runs: Sequence[Run] = ()
    run_key: str | None = None  # under which they are stored


class Stats(BaseModel):
    runs_executed: int = Field(0, description="Runs that this job made.")
    runs_reused: int = Field(0, description="Stored runs that it took from earlier jobs.")
    environments_built: int = Field(0, description="Sets of packages that it installed.")
    runs_lost: int = Field(0, description="Attempts lost to the infrastructure; never evidence.")
    seconds: float = Field(0.0, description="How long it has worked.")


class Transfer(BaseModel):
    subject: str = Field(description="What is being fetched or built.")
    stage: str = Field(description="What is being done to it.")
    bytes_done: int | None = Field(None, description="So far, if known.")
    bytes_total: int | None = Field(None, description="In all, if known.")


class JobProgress(BaseModel):
    doing: str = Field("", description="The present step, in words.")
    remaining: Remaining | None = Field(
        None, description="Where the first bad release may still be."
    )
    running: list[dict[str, str]] = Field([], description="The axes of each cell under way.")
    transfers: list[Transfer] = Field([], description="Downloads and builds under way.")
    finding: Finding | None = Field(None, description="What is sure so far; the job adds to it.")


def seconds_between_updates(cell_count: int) -> float:
    """Saving or showing a job reads all its cells, so a large job is updated less often."""
    return max(0.2, cell_count / 500)


class BugJob(BaseModel):
    """A job that showed a known bug."""

    id: str = Field(description="The job's id.")
    title: str = Field(description="The job's title.")
    source_url: str | None = Field(description="Its bug report.")
    reproducer: str = Field(description="Equal for jobs with the same script and files.")
    public: bool = Field(description="Visitors without a token may read it.")
    created_at: datetime = Field(description="When it was submitted.")


class JobSummary(BaseModel):
    id: str = Field(description="Names it in every route.")
    state: State = Field(description="`done`, `cancelled` and `failed` are final.")
    mode: Literal["bisect", "grid"] = Field(description="Whether it searches, or runs every cell.")
    package: str | None = Field(None, description="The package whose releases it runs.")
    title: str = Field(description="As given, or from its script, file or error.")
    source_url: str | None = Field(None, description="The bug report.")
    finding: Finding | None = Field(
        None, description="The answer, once it has ended. A grid has none."
    )
    error: str | None = Field(None, description="Why the job failed.")
    stats: Stats = Field(Stats(), description="What it has cost.")
    created_at: datetime = Field(description="When it was submitted.")
    finished_at: datetime | None = Field(None, description="When it ended.")
    revision: int = Field(0, description="Grows with each change.")
    public: bool = Field(False, description="Visitors without a token may read it.")


class Job(JobSummary):
    request: JobRequest = Field(description="What was asked, with stand-ins for any secrets.")
    over: str | None = Field(None, description="The axis that is bisected.")
    releases: list[str] = Field([], description="Its values (a grid: the package's), oldest first.")
    yanked: list[str] = Field([], description="Those of `releases` that were withdrawn.")
    cells: list[JobCell] = Field([], description="Each release and setting that was tested.")
    experiments: list[JobCell] = Field([], description="Cells with other dependencies or code.")
    notes: list[str] = Field([], description="About the job itself, such as who changed it.")
    operator_notes: list[str] = Field([], description="Those of `notes` that no comment shows.")
    warnings: list[str] = Field([], description="What no runner could run when it was accepted.")
    progress: JobProgress | None = Field(None, description="While it runs.")
    hub: list[HubSnapshot] = Field([], description="The models and data sets that its runs had.")
    bug: str | None = Field(None, description="As `finding.bug`, which a grid does not have.")
    same_bug_as: list[BugJob] = Field([], description="The first 50 earlier jobs with that bug.")
    # Not a computed field: that would rename the released models in the OpenAPI schema.
    verdict: Literal["pass", "fail", "other"] | None = Field(
        None, description="Of a job that `verify` made, once it has ended."
    )

    @model_validator(mode="after")
    def _with_verdict(self) -> Self:
        if self.request.verify and self.state.is_final:
            self.verdict = (self.finding and self.finding.verdict) or "other"
        return self

    @property
    def as_run(self) -> JobRequest:
        """The request with the reading, the GPU and the reporter's options that the cells have."""
        cells = self.experiments if self.request.verify else self.cells
        if not cells:
            return self.request
        cell, given = cells[0], {*self.request.axes, self.over}
        added = {a: cell.axes[a] for a in (CUDA, GCC, OS) if a in cell.axes and a not in given}
        gpus = {"gpus": 1} if cell.axes.get(GPU) == ANY_GPU and GPU not in given else {}
        return patched_request(self.request, cell.patch).model_copy(update=added | gpus)
