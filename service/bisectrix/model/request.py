"""What a person or a bot asks for. These names are the public options."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from bisectrix.model import checked
from bisectrix_runner.contract import Language

MAX_CELLS = 2000


class Reported(BaseModel):
    """What a bug report says, beyond the options that it implies."""

    model_config = ConfigDict(extra="forbid")

    error: checked.Line | None = None
    environment: dict[checked.Line, checked.Line] = Field(
        {}, max_length=100, description="os, gcc, gpu, driver, python, cuda and package versions."
    )
    repairs: list[checked.Line] = Field([], max_length=100)
    alternatives: list[checked.Script] = Field(
        [], max_length=8, description="Other repairs of the script; the error decides among them."
    )
    why_not: checked.Line | None = Field(None, description="Why it cannot be run; what to ask for.")


class JobRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", populate_by_name=True, serialize_by_alias=True)

    script: checked.Script = Field(description="The reproducer, at most 1 MB.")
    language: Language | None = Field(None, description="Default: read from the script.")
    files: checked.Files = Field({}, description="Text files beside the script, by path.")
    binary_files: checked.BinaryFiles = Field({}, description="The same, in base64.")
    mode: Literal["bisect", "grid"] | None = Field(
        None, description="Default: a grid if there are axes and no `over`, else a bisection."
    )
    package: checked.PackageName | None = Field(None, description="Default: from the imports.")
    range: checked.Specifier | None = Field(None, description="A PEP 440 specifier.")
    good: checked.Claim | None = Field(None, description="Tried first, never trusted.")
    bad: checked.Claim | None = Field(None, description="Tried first, never trusted.")
    python: checked.PythonVersion | None = None
    cuda: checked.CudaVersion | None = None
    os: checked.Name | None = None
    gcc: checked.GccVersion | None = None
    gpu: checked.Line | None = Field(None, description="Part of a GPU's name, as in H100.")
    gpus: int | None = Field(None, ge=0, le=64, description="Default: what the script uses.")
    axes: checked.Axes = Field({}, description="The values to try, or one range, by axis.")
    over: checked.AxisName | None = Field(None, description="The axis to bisect.")
    with_: list[checked.Requirement] = Field([], alias="with", max_length=100)
    env: checked.Variables = {}
    requires_python: checked.Specifier | None = Field(None, description="As in PEP 723.")
    expect: checked.Regex | None = Field(None, description="The bug shows when output matches.")
    slower_than: float | None = Field(
        None, gt=1, le=1e6, description="The bug is being this many times slower."
    )
    timeout: float | None = Field(None, gt=0, le=86400, description="Seconds for one run.")
    memory: checked.Memory | None = Field(None, description="For one run, as in 4G.")
    stop_at: Literal["first-bad"] | None = None
    nightlies: bool = Field(False, description="Go on through candidates and nightlies.")
    candidates: list[checked.Claim] = Field(
        [], max_length=10, description="Pre-releases to try after the newest release."
    )
    repeats: int = Field(1, ge=1, le=1000, description="Runs of each cell of a grid.")
    max_runs: int | None = Field(None, ge=1, le=1_000_000, description="The job's budget.")
    max_seconds: float | None = Field(None, gt=0, le=1e7, description="The job's budget.")
    title: checked.Title | None = None
    source_url: checked.Url | None = None
    callback_url: checked.Url | None = Field(None, description="Gets the finished job, signed.")
    reported: Reported | None = None

    @property
    def is_grid(self) -> bool:
        return self.mode == "grid" if self.mode else bool(self.axes) and not self.over
