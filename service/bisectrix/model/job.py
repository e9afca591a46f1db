"""A job as every view shows it. Its fields are public: only add to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
        return self not in (State.QUEUED, State.RUNNING)


class JobCell(BaseModel):
    number: int = Field(description="Names this cell within its job.")
    axes: dict[str, str]
    verdict: Verdict
    runs: int = 0
    failures: int = 0
    detail: str = Field("", description="The error in one line, or why the cell cannot run.")
    dependencies: Dependencies = Dependencies.OF_THE_DAY
    pins: dict[str, str] = {}
    notes: list[str] = []
    overrule: Overrule | None = None
    patch: Patch = Patch()

    @property
    def cell(self) -> Cell:
        values, pins = (tuple(sorted(pairs.items())) for pairs in (self.axes, self.pins))
        return Cell(values, self.dependencies, pins, self.patch)


@dataclass(frozen=True)
class CellDetail:
    """All that is kept of one cell. Internal: views choose what of it to show."""

    cell: JobCell
    lock: Lock | None
    base: Base | None
    variables: Mapping[str, str]
    runs: Sequence[Run]


class Stats(BaseModel):
    runs_executed: int = 0
    runs_reused: int = 0
    environments_built: int = 0
    runs_lost: int = Field(0, description="Attempts lost to the infrastructure; never evidence.")
    seconds: float = 0.0


class Transfer(BaseModel):
    subject: str
    stage: str
    bytes_done: int | None = None
    bytes_total: int | None = None


class JobProgress(BaseModel):
    doing: str = ""
    remaining: Remaining | None = None
    running: list[dict[str, str]] = Field([], description="The axes of each cell under way.")
    transfers: list[Transfer] = []
    finding: Finding | None = Field(None, description="What is sure so far; the job adds to it.")


class BugJob(BaseModel):
    """A job that showed a known bug."""

    id: str
    title: str
    source_url: str | None
    reproducer: str = Field(description="Equal for jobs with the same script and files.")
    public: bool
    created_at: datetime


class JobSummary(BaseModel):
    id: str
    state: State
    mode: Literal["bisect", "grid"]
    package: str | None = None
    title: str
    source_url: str | None = None
    finding: Finding | None = None
    error: str | None = Field(None, description="Why the job failed.")
    stats: Stats = Stats()
    created_at: datetime
    finished_at: datetime | None = None
    revision: int = Field(0, description="Grows with each change.")
    public: bool = Field(False, description="Visitors without a token may read it.")


class Job(JobSummary):
    request: JobRequest
    over: str | None = Field(None, description="The axis that is bisected.")
    releases: list[str] = Field([], description="Its values (a grid: the package's), oldest first.")
    yanked: list[str] = []
    cells: list[JobCell] = []
    experiments: list[JobCell] = Field([], description="Cells with other dependencies or code.")
    notes: list[str] = []
    operator_notes: list[str] = Field([], description="Those of `notes` that no comment shows.")
    warnings: list[str] = Field([], description="What no runner could run when it was accepted.")
    progress: JobProgress | None = None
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
