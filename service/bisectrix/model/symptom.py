"""What the bug is, as data. It is stored with the job, so only add kinds and defaulted fields.

Each kind has a Detector in `bisectrix.detect`, which looks for it in a run.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Failure(_Frozen):
    """An exception, a crash, a hang or an exit code. The fields are those of its Signature."""

    kind: Literal["failure"] = "failure"
    name: str
    message: str = ""
    statements: tuple[str, ...] = ()
    origin: str = ""  # empty if only the message can tell it from others
    is_quoted: bool = False  # by a report; then another message is another bug


class Pattern(_Frozen):
    """Output that matches a regular expression, as given with --expect."""

    kind: Literal["pattern"] = "pattern"
    regex: str


class Message(_Frozen):
    """The reported error, printed as a warning or by a script that catches it."""

    kind: Literal["message"] = "message"
    text: str


class Printout(_Frozen):
    text: str
    # The installed versions that the script prints, by package. They differ in every release.
    versions: dict[str, str] = {}


class ChangedOutput(_Frozen):
    """A script that only prints, and prints something else on some releases."""

    kind: Literal["changed_output"] = "changed_output"
    good: Printout
    bad: Printout
    # The tokens in which the two differ, less those that differ between runs of one release.
    positions: frozenset[tuple[int, int]]
    over: str
    before: frozenset[str]  # the values of the axis `over` that are older than the bad output


class WrongOutput(_Frozen):
    """Output that a report quotes, as in a Quote. With no `actual`, any but the expected one."""

    kind: Literal["wrong_output"] = "wrong_output"
    actual: str
    expected: str
    over: str
    before: frozenset[str]  # as in ChangedOutput


class MissingError(_Frozen):
    """The script ends well, although it should raise an error."""

    kind: Literal["missing_error"] = "missing_error"
    expected: str  # any error, if this names no type
    actual: str = ""  # what it prints instead


Measure = Literal["wall", "printed", "bare_number", "memory"]  # see `bisectrix.judge.timings`


class Costlier(_Frozen):
    """A slowdown, or a growth in memory."""

    kind: Literal["costlier"] = "costlier"
    threshold: float  # a cell has the bug if its cheapest run takes so many seconds or bytes
    measure: Measure


Symptom = Annotated[
    Failure | Pattern | Message | ChangedOutput | WrongOutput | MissingError | Costlier,
    Field(discriminator="kind"),
]


class Adjustments(_Frozen):
    """What the search changed in every cell so that the bug could show."""

    # As in Patch.
    reading: int = 0
    imports: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    axes: dict[str, str] = {}  # a GPU, or the reporter's CUDA, gcc and system


class Reproduction(_Frozen):
    """How the bug was reproduced. Later runs never change it."""

    symptom: Symptom
    adjustments: Adjustments = Adjustments()
