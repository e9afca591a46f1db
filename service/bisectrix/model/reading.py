"""What is read from a bug report: the scripts that it may mean, and what it says around them."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from bisectrix.model import checked
from bisectrix_runner.contract import Language

# A script of less certainty is a guess, and counts only if the report holds what it does.
GUESS = 0.9
ANY_STATEMENT = "#"  # for a comment inside a function or a loop, or on a line of its own
MAX_READINGS, MAX_PASSAGES, MAX_PASSAGE, MAX_TEXT = 16, 400, 8000, 24_000


class Side(StrEnum):
    """What the reporter thinks of an output or an error."""

    WRONG = "wrong"  # called wrong in so many words
    ACTUAL = "actual"  # what the reporter gets
    RIGHT = "right"  # what the reporter gets from code that works, shown for contrast
    EXPECTED = "expected"  # what the reporter wants in place of the wrong result

    @property
    def is_good(self) -> bool:
        return self in (Side.RIGHT, Side.EXPECTED)


class Passage(BaseModel):
    """A part of a report's text, in which the judge looks for what the runs did."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["output", "prose", "error"] = Field(description="How the report presents it.")
    text: str = Field(max_length=MAX_PASSAGE, description="As the report has it.")
    side: Side | None = Field(None, description="What the words around it say of it.")
    statement: str = Field("", max_length=220, description="The code that it stands beside.")
    raised_in: str = Field("", max_length=200, description="The function, of a bare exception.")


class QuoteKind(StrEnum):
    ERROR = "error"  # an exception, a crash, a hang, a warning or a tool's error message
    OUTPUT = "output"
    MISSING_ERROR = "missing_error"
    SLOWDOWN = "slowdown"
    MEMORY = "memory"


class Quote(BaseModel):
    """What the bug looks like. A person may state it, in place of the report's passages."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: QuoteKind = Field(description="How the bug shows.")
    actual: checked.QuotedText = Field(
        "", description="The error, or whole lines of the wrong output; ... stands for any text."
    )
    expected: checked.QuotedText = Field(
        "", description="The right output in the same form, or the error that should be raised."
    )
    ratio: float = Field(2.0, gt=1, le=1e6, description="How much slower or larger counts.")
    is_about_form: bool = Field(
        True, description="A change in nothing but spaces, brackets or order can be the fix."
    )

    @property
    def is_a_cost(self) -> bool:
        return self.kind in (QuoteKind.SLOWDOWN, QuoteKind.MEMORY)


class Reading(BaseModel):
    """One reproducer that a report may mean. Runs decide among them."""

    model_config = ConfigDict(extra="forbid", populate_by_name=True, serialize_by_alias=True)

    script: checked.Script = Field(description="The code, or the commands that use the files.")
    language: Language | None = Field(None, description="Default: the request's.")
    files: checked.Files = Field({}, description="Text files beside the script, by path.")
    with_: list[checked.Requirement] = Field(
        [], alias="with", max_length=100, description="Other packages to install."
    )
    env: checked.Variables = Field({}, description="Environment variables for the script.")
    gpus: int | None = Field(None, ge=0, le=64, description="Default: the request's.")
    quote: Quote | None = Field(
        None, description="A time or a size to compare; else used only if there are no passages."
    )
    repairs: list[checked.Line] = Field([], max_length=100, description="What was changed.")
    import_finder: checked.Script | None = Field(
        None, description="A script that prints the imports that this one lacks, one a line."
    )
    certainty: float = Field(
        1.0, gt=0, le=1, description="That it means the same as the reporter's code."
    )
    is_complete: bool = Field(
        True, description="It is all that the reporter ran, so a clean run speaks against the bug."
    )
    origin: Literal["report", "model"] = Field("report", description="Who wrote the script.")


class TriedScript(BaseModel):
    """A reading that did not show the bug."""

    model_config = ConfigDict(extra="forbid")

    reading: Reading = Field(description="The script, with what it needs.")
    outcome: checked.Line = Field("", description="What it did, or why it was not run.")


class PossiblePackage(BaseModel):
    """A package that a report may be about, with the releases of it that the report names."""

    model_config = ConfigDict(extra="forbid")

    package: checked.PackageName = Field(description="Its name on the index.")
    good: checked.ReleaseVersion | None = Field(
        None, description="The release that is said to work."
    )
    bad: checked.ReleaseVersion | None = Field(
        None, description="The release that is said to fail."
    )
    releases: list[checked.ReleaseVersion] = Field(
        [], max_length=10, description="Others that the report names."
    )
    is_plausible: bool = Field(
        True, description="Otherwise it is tried only if the index has none of those before it."
    )
    score: int | None = Field(None, description="Set by Bisectrix: how much its search explained.")
