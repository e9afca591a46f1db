"""The answer of a job. Its fields are public, in JSON and in the database: only add to them."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from bisectrix.model.cell import Verdict
from bisectrix.model.notes import operator_notes


class Kind(StrEnum):
    REGRESSION = "regression"
    NEVER_WORKED = "never_worked"
    REPRODUCED = "reproduced"  # where it starts was not looked for
    DEPENDENCY = "dependency"
    ENVIRONMENT = "environment"
    NOT_REPRODUCED = "not_reproduced"
    INCONCLUSIVE = "inconclusive"
    VERIFICATION = "verification"  # of somebody's own build: see `verdict`


class Culprit(BaseModel):
    package: str = Field(description="The package, or an axis such as `python`.")
    last_good: str | None = Field(None, description="The last release before the bug.")
    first_bad: str | None = Field(None, description="The first release with the bug.")


class Window(BaseModel):
    """Consecutive releases that have the bug."""

    last_good: str | None = Field(None, description="The last release before the bug.")
    first_bad: str = Field(description="The first release with the bug.")
    fixed_in: str | None = Field(None, description="The first later release without it.")


class Stretch(BaseModel):
    """Releases in a row that did the same. The first and the last were both run."""

    first: str = Field(description="The oldest of them.")
    last: str = Field(description="The newest of them.")
    verdict: Verdict = Field(description="What their runs mean for the bug.")
    outcome: str = Field(description="What they did, in one line.")
    printed: str = Field("", description="The end of `outcome`, if that is the script's output.")
    is_error: bool | None = Field(None, description="Whether `outcome` quotes an error, if known.")


class Doubt(BaseModel):
    """Why one claim is not made."""

    claim: Literal["bug", "start", "fix"] = Field(
        description="That this is the reported bug, where it starts, or where it ends."
    )
    why: str = Field(description="In a sentence.")


class Remaining(BaseModel):
    """Where the first bad release lies, when the search is not finished."""

    after: str | None = Field(description="It is later than this release.")
    up_to: str = Field(description="It is no later than this release.")
    probability: float = Field(description="That it lies between the two.")


class OtherBug(BaseModel):
    signature: str = Field(description="A different error, in one line.")
    releases: list[str] = Field(description="Those that gave it.")


class Outputs(BaseModel):
    """What the script prints on either side of the boundary."""

    good: str = Field(description="Without the bug.")
    bad: str = Field(description="With the bug.")


class Slowdown(BaseModel):
    good_seconds: float = Field(description="The median without the bug.")
    bad_seconds: float = Field(description="The median with it.")
    ratio: float = Field(description="How many times slower.")
    measured: str = Field(description='"wall" for the time the script takes, or "printed".')


class MemoryGrowth(BaseModel):
    """The peak memory of a run on either side of the boundary."""

    good_bytes: float = Field(description="The median without the bug.")
    bad_bytes: float = Field(description="The median with it.")
    ratio: float = Field(description="How many times as much.")


class TriedReading(BaseModel):
    """A reading of a bug report that did not show what the report quotes."""

    number: int = Field(0, description="Its place among the request's readings, from 0.")
    release: str = Field(description="The release that it ran on.")
    repairs: list[str] = Field(description="What was changed in the report's code.")
    quoted: str | None = Field(description="What the report says that it gives.")
    got: str = Field(description="What it gave.")


class Commit(BaseModel):
    sha: str = Field(description="Its full hash.")
    subject: str = Field(description="The first line of its message.")
    pull_request: int | None = Field(None, description="The number that its message names.")
    url: str | None = Field(None, description="Its web page.")
    pull_request_url: str | None = Field(None, description="The web page of that pull request.")


class CommitRange(BaseModel):
    """The commits of the main branch between two nightlies."""

    after: str = Field(description="The commit of the older nightly.")
    up_to: str = Field(description="The commit of the newer one.")
    url: str | None = Field(None, description="A web page that lists them.")


class Change(BaseModel):
    """What differs between two releases and turns the bug on or off."""

    functions: list[str] = Field(
        [], description="The smallest set that runs showed to matter: `path:name`, or a path alone."
    )
    diff: str = Field("", description="Of those, from the old release to the new one.")
    commit: Commit | None = Field(None, description="Set only if runs proved it.")
    suspects: list[Commit] = Field([], description="Not proved; the likeliest first.")
    package: str = Field(description="The package that changed.")
    old: str = Field(description="The release before the change.")
    new: str = Field(description="The release with it.")
    is_compiled: bool = Field(False, description="Runs showed that it is in compiled code.")
    proof: list[str] = Field([], description="What was run, in sentences.")
    commit_range: CommitRange | None = Field(None, description="Set if nightlies narrowed it down.")
    suspect_library: str | None = Field(
        None, description="Where the native stack ends, if no swap could prove a library."
    )
    suspect_functions: list[str] = Field(
        [], description="If none was proved: the changed ones on the traceback, innermost first."
    )
    native_frame: str | None = Field(None, description="The function in which that stack ends.")


class Main(BaseModel):
    """The repository's default branch, or the newest nightly."""

    verdict: Literal["pass", "fail", "other"] = Field(description="Whether it has the bug.")
    sha: str | None = Field(None, description="The commit that was run.")
    branch: str | None = Field(None, description="Its name, unless a nightly was run.")
    version: str | None = Field(None, description="Of the nightly.")
    repository: str | None = Field(None, description="Its web address.")

    @property
    def name(self) -> str:
        return self.branch or self.version or ""


class Standalone(BaseModel):
    """How to see the bug without Bisectrix."""

    axes: dict[str, str] = Field(description="The release and the settings that it repeats.")
    command: str = Field(description="A `uv run` line, for a folder with the script and its files.")
    script: str = Field(description="As plain Python or bash runs it.")


class Finding(BaseModel):
    kind: Kind = Field(description="What sort of answer this is.")
    package: str | None = Field(None, description="The package whose releases were run.")
    last_good: str | None = Field(None, description="The last release before the bug.")
    first_bad: str | None = Field(None, description="The first release with the bug.")
    fixed_in: str | None = Field(None, description="The first later release without it.")
    untested: list[str] = Field([], description="Releases at the boundary that cannot be judged.")
    confidence: float = Field(
        0.0, description="From 0 to 1: that chance did not mislead the search."
    )
    conditions: dict[str, list[str]] = Field(
        {}, description="What the bug needs, such as a Python, by axis."
    )
    culprit: Culprit | None = Field(None, description="What brought the bug.")
    summary: str = Field(description="The answer in a few sentences.")
    timeline: list[Stretch] = Field([], description="What was seen, the oldest release first.")
    doubts: list[Doubt] = Field([], description="The claims that are withheld.")
    over: str | None = Field(None, description="The axis of last_good, first_bad and fixed_in.")
    signature: str | None = Field(None, description="The bug, in one line.")
    output: str | None = Field(None, description="The end of a failing run's output.")
    failure_rate: float | None = Field(None, description="Measured, in the cells with the bug.")
    windows: list[Window] = Field([], description="Every run of releases seen to have the bug.")
    remaining: Remaining | None = Field(
        None, description="Set if the search ended before the boundary."
    )
    other_bugs: list[OtherBug] = Field([], description="Failures that are not this bug.")
    outputs: Outputs | None = Field(None, description="Set if the bug is a wrong output.")
    slowdown: Slowdown | None = Field(None, description="Set if the bug is being slower.")
    nightly: Window | None = Field(None, description="The boundary among pre-releases.")
    workarounds: list[str] = Field([], description="Each was run, and passed.")
    notes: list[str] = Field([], description="Further remarks, in sentences.")
    links: dict[str, str] = Field({}, description="Upstream pages, by label.")
    symptom: str | None = Field(None, description="What counted as the bug, in a sentence.")
    wrong_output: str = Field("", description="If that is an output which the report quotes.")
    expected_output: str = Field("", description="What the report expects in its place.")
    memory: MemoryGrowth | None = Field(None, description="Set if the bug is needing more memory.")
    repairs: list[str] = Field([], description="What was changed in the report's code to run it.")
    origin: Literal["report", "model"] = Field("report", description="Who wrote the script.")
    readings: list[TriedReading] = Field(
        [], description="A report's scripts that did not show its bug."
    )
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
    is_from_first_release: bool = Field(False, description="No older release can have worked.")
    is_guess: bool = Field(False, description="Nothing in a report or a script names this symptom.")
    standalone: Standalone | None = Field(None, description="How to see it without Bisectrix.")
    operator_notes: list[str] = Field([], description="Those of `notes` that no comment shows.")

    @model_validator(mode="before")
    @classmethod
    def _list_operator_notes(cls, fields: Any) -> Any:
        """Before validation, which makes plain strings of them. `model_copy` skips this."""
        if isinstance(fields, dict) and (marked := operator_notes(fields.get("notes", ()))):
            listed = dict.fromkeys([*fields.get("operator_notes", ()), *marked])
            return fields | {"operator_notes": list(listed)}
        return fields
