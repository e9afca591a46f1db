"""The answer of a job. Its fields are public, in JSON and in the database: only add to them."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from bisectrix.model.cell import Verdict
from bisectrix.model.notes import operator_notes


class Kind(StrEnum):
    REGRESSION = "regression"
    NEVER_WORKED = "never_worked"
    DEPENDENCY = "dependency"
    ENVIRONMENT = "environment"
    NOT_REPRODUCED = "not_reproduced"
    INCONCLUSIVE = "inconclusive"
    VERIFICATION = "verification"  # of somebody's own build: see `verdict`


class Culprit(BaseModel):
    package: str
    last_good: str | None = None
    first_bad: str | None = None


class Window(BaseModel):
    """Consecutive releases that have the bug."""

    last_good: str | None = None
    first_bad: str
    fixed_in: str | None = None


class Stretch(BaseModel):
    """Releases in a row that did the same. The first and the last were both run."""

    first: str
    last: str
    verdict: Verdict
    outcome: str = Field(description="What they did, in one line.")


class Doubt(BaseModel):
    """Why one claim is not made."""

    claim: Literal["bug", "start", "fix"] = Field(
        description="That this is the reported bug, where it starts, or where it ends."
    )
    why: str


class Remaining(BaseModel):
    """Where the first bad release lies, when the search is not finished."""

    after: str | None
    up_to: str
    probability: float


class OtherBug(BaseModel):
    signature: str
    releases: list[str]


class Outputs(BaseModel):
    """What the script prints on either side of the boundary."""

    good: str
    bad: str


class Slowdown(BaseModel):
    good_seconds: float
    bad_seconds: float
    ratio: float
    measured: str = Field(description='"wall" for the time the script takes, or "printed".')


class MemoryGrowth(BaseModel):
    """The peak memory of a run on either side of the boundary."""

    good_bytes: float
    bad_bytes: float
    ratio: float


class TriedReading(BaseModel):
    """A reading of a bug report that did not show what the report quotes."""

    number: int = Field(0, description="Its place among the request's readings, from 0.")
    release: str
    repairs: list[str]
    quoted: str | None
    got: str


class Commit(BaseModel):
    sha: str
    subject: str
    pull_request: int | None = None
    url: str | None = None
    pull_request_url: str | None = None


class CommitRange(BaseModel):
    """The commits of the main branch between two nightlies."""

    after: str
    up_to: str
    url: str | None = None


class Change(BaseModel):
    """What differs between two releases and turns the bug on or off."""

    functions: list[str] = Field(
        [], description="The smallest set that runs showed to matter: `path:name`, or a path alone."
    )
    diff: str = Field("", description="Of those, from the old release to the new one.")
    commit: Commit | None = Field(None, description="Set only if runs proved it.")
    suspects: list[Commit] = Field([], description="Not proved; the likeliest first.")
    package: str
    old: str = Field(description="The release before the change.")
    new: str = Field(description="The release with it.")
    is_compiled: bool = Field(False, description="Runs showed that it is in compiled code.")
    proof: list[str] = Field([], description="What was run, in sentences.")
    commit_range: CommitRange | None = None
    suspect_library: str | None = Field(
        None, description="Where the native stack ends, if no swap could prove a library."
    )
    suspect_functions: list[str] = Field(
        [], description="If none was proved: the changed ones on the traceback, innermost first."
    )
    native_frame: str | None = Field(None, description="The function in which that stack ends.")


class Main(BaseModel):
    """The repository's default branch, or the newest nightly."""

    verdict: Literal["pass", "fail", "other"]
    sha: str | None = None
    branch: str | None = Field(None, description="Its name, unless a nightly was run.")
    version: str | None = Field(None, description="Of the nightly.")
    repository: str | None = Field(None, description="Its web address.")

    @property
    def name(self) -> str:
        return self.branch or self.version or ""


class Finding(BaseModel):
    kind: Kind
    package: str | None = None
    last_good: str | None = None
    first_bad: str | None = None
    fixed_in: str | None = None
    untested: list[str] = Field([], description="Releases at the boundary that cannot be judged.")
    confidence: float = 0.0
    conditions: dict[str, list[str]] = {}
    culprit: Culprit | None = None
    summary: str
    timeline: list[Stretch] = Field([], description="What was seen, the oldest release first.")
    doubts: list[Doubt] = Field([], description="The claims that are withheld.")
    over: str | None = Field(None, description="The axis of last_good, first_bad and fixed_in.")
    signature: str | None = Field(None, description="The bug, in one line.")
    output: str | None = Field(None, description="The end of a failing run's output.")
    failure_rate: float | None = Field(None, description="Measured, in the cells with the bug.")
    windows: list[Window] = Field([], description="Every run of releases seen to have the bug.")
    remaining: Remaining | None = None
    other_bugs: list[OtherBug] = []
    outputs: Outputs | None = None
    slowdown: Slowdown | None = None
    nightly: Window | None = Field(None, description="The boundary among pre-releases.")
    workarounds: list[str] = Field([], description="Each was run, and passed.")
    notes: list[str] = []
    links: dict[str, str] = Field({}, description="Upstream pages, by label.")
    symptom: str | None = Field(None, description="What counted as the bug, in a sentence.")
    memory: MemoryGrowth | None = None
    repairs: list[str] = Field([], description="What was changed in the report's code to run it.")
    origin: Literal["report", "model"] = Field("report", description="Who wrote the script.")
    readings: list[TriedReading] = []
    question: str | None = Field(None, description="What to ask the reporter.")
    advice: str | None = Field(
        None, description="The end of the summary, if that is for the operator and not the thread."
    )
    change: Change | None = Field(None, description="What brought the bug.")
    fix: Change | None = Field(None, description="What ended it.")
    main: Main | None = Field(None, description="Null if it was not tried.")
    shrunk_script: str | None = Field(None, description="With `shrink`: the shortest script.")
    shrunk_test: str | None = Field(None, description="The same as a pytest test.")
    verdict: Literal["pass", "fail", "other"] | None = Field(None, description="Of a verification.")
    bug: str | None = Field(None, description="The id of the known bug, once the job has ended.")
    operator_notes: list[str] = Field([], description="Those of `notes` that no comment shows.")

    @model_validator(mode="before")
    @classmethod
    def _list_operator_notes(cls, fields: Any) -> Any:
        """Before validation, which makes plain strings of them. `model_copy` skips this."""
        if isinstance(fields, dict) and (marked := operator_notes(fields.get("notes", ()))):
            listed = dict.fromkeys([*fields.get("operator_notes", ()), *marked])
            return fields | {"operator_notes": list(listed)}
        return fields
