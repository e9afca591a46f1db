"""What the bug is, as data. It is stored with the job, so a change of its form needs a migration.

`judge/choose/` picks one from the runs, and `judge/verdicts.py` looks for it in each run. A `step`
is the name of a statement, a shell command or a test; the empty name stands for the whole run.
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
    is_finding: bool = False  # of a checker or a test runner, which did not itself crash
    is_quoted: bool = False  # by a report; then another message is another bug
    step: str = ""
    tolerated: frozenset[str] = frozenset()  # steps that fail with the bug and without it
    is_survived: bool = False  # a warning, or an exception that the script catches
    is_about_the_message: bool = False  # the error is right, and only its words are the bug
    earlier_forms: tuple["Failure", ...] = ()  # on a release that the reporter calls bad


class Pattern(_Frozen):
    """Output that matches a regular expression, as given with --expect."""

    kind: Literal["pattern"] = "pattern"
    regex: str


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


class QuotedStep(_Frozen):
    """What a report holds of one step's output. See `judge/quotes.py` for the form of a quote."""

    step: str = ""
    wrong: tuple[str, ...] = ()  # the bug prints all of these
    expected: tuple[str, ...] = ()  # and none of these
    printed: str = ""  # by a release with the bug
    exit_code: int = 0  # of that release


class WrongOutput(_Frozen):
    """Output that a report holds."""

    kind: Literal["wrong_output"] = "wrong_output"
    steps: tuple[QuotedStep, ...]
    tolerated: frozenset[str] = frozenset()  # as in Failure
    is_exact: bool = False  # spaces and the last digits count
    is_about_form: bool = False  # other brackets or another order are another result


class Mismatch(_Frozen):
    """Two ways to one result give different numbers, whatever those are."""

    kind: Literal["mismatch"] = "mismatch"
    steps: tuple[str, str]  # the same one twice, if it prints both results
    tolerated: frozenset[str] = frozenset()


class MissingError(_Frozen):
    """A step ends well, although it should raise an error."""

    kind: Literal["missing_error"] = "missing_error"
    expected: str  # its class; any error, if this is empty
    step: str = ""
    tolerated: frozenset[str] = frozenset()


Measure = Literal["wall", "printed", "bare_number", "memory"]  # see `judge/costs.py`


class Costlier(_Frozen):
    """A slowdown, or a growth in memory."""

    kind: Literal["costlier"] = "costlier"
    threshold: float  # a cell has the bug if its cheapest run takes so many seconds or bytes
    measure: Measure


Symptom = Annotated[
    Failure | Pattern | ChangedOutput | WrongOutput | Mismatch | MissingError | Costlier,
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
