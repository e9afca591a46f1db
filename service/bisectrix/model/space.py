"""What a search may try, and how it recognises the bug."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from bisectrix.model.cell import Cell
from bisectrix.model.facts import Question
from bisectrix.model.reading import Passage, Reading
from bisectrix.model.request import DEFAULT_RUNS
from bisectrix.model.symptom import Reproduction, Symptom
from bisectrix.model.verification import Verification


@dataclass(frozen=True)
class Criteria:
    """What says which bug is meant. A change here judges stored runs anew."""

    expect: str | None = None
    slower_than: float | None = None
    more_memory_than: float | None = None
    passages: tuple[Passage, ...] = ()  # of the bug report

    @property
    def is_given(self) -> bool:
        """Whether an option says what the bug is."""
        return bool(self.expect or self.slower_than or self.more_memory_than)


class CpuWheels(Enum):
    """Whether the search begins on torch's +cpu wheels."""

    NO = auto()
    ALONE = auto()  # a boundary that they show is the answer
    CONFIRMED = auto()  # if the default wheels have it too


@dataclass(frozen=True)
class Space:
    over: str  # the axis to bisect: a package's name, or another ordered axis such as gcc
    package: str | None  # the package under test; equal to `over` unless --over says otherwise
    # One cell for each value of `over`, oldest first. Their Python may differ along the line.
    line: tuple[Cell, ...]
    # Other axes, each with the values to try. The cells of the line have the first value.
    alternatives: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # For each value of `over`, the Pythons that it has wheels for, oldest first.
    pythons: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    good: str | None = None  # the reporter's claims, as values of `over`
    bad: str | None = None
    criteria: Criteria = Criteria()
    stop_at_first_bad: bool = False
    stop_at_fix: bool = False  # do not look for the start
    nightlies: bool = False
    max_runs: int = DEFAULT_RUNS
    out_of_time: bool = False  # conclude from what there is
    slots: int = 1  # how many runs the job may have under way now
    running: frozenset[Cell] = frozenset()  # the cells that have one
    # Seconds to build each value's environment; one that has a run in the evidence costs nothing.
    build_seconds: Mapping[str, float] = field(default_factory=dict)
    # The same for a typical value and an empty cache. It decides how widely to look, so it must
    # not change as the cache fills, or a repeat would run more. Default: the longest build.
    cold_build_seconds: float | None = None
    facts: Mapping[Question, object] = field(default_factory=dict)  # the answers so far
    # From an earlier step. Without it, the search chooses the symptom anew.
    reproduction: Reproduction | None = None
    known: tuple[Symptom, ...] = ()  # of the script's known bugs that the line begins inside of
    repeats: int = 0  # for a grid, whose `line` is all its cells: the runs of each
    new_values: tuple[str, ...] = ()  # of `over`: run these even if the search has no use for them
    candidates: tuple[str, ...] = ()  # values of `over` that are not final releases
    readings: tuple[Reading, ...] = ()  # of the bug report, if the job comes from one
    named: tuple[str, ...] = ()  # values of `over` that the report names, beside good and bad
    starts_at_first_release: bool = False  # the package has no release before the line's first
    has_given_python: bool = False  # by an option, so other Pythons are tried only if that is cheap
    can_add_gpu: bool = False  # the request left `gpus` open, and a runner has one
    pins: tuple[str, ...] = ()  # requirements, as in JobRequest
    reporter_environment: Mapping[str, str] = field(default_factory=dict)
    # The reporter's values on costly axes, to try if the bug does not show: the fullest first.
    reporter_axes: tuple[Mapping[str, str], ...] = ()
    # The runs with this job_id are the job's own. If it is set, stored ones alone prove nothing.
    job_id: str | None = None
    obstacle: str | None = None  # why no cell can run
    notes: tuple[str, ...] = ()  # for the finding, on what could not be looked up or tried
    yanked: frozenset[str] = frozenset()  # releases of the package
    # The last release of each series that went on beside a newer one, and may have its fixes.
    maintained: frozenset[str] = frozenset()
    finds_change: bool = False  # go on to the function and the commit
    shrinks: bool = False
    is_about_main: bool = False  # try the main branch if no release has the bug
    verify: Verification | None = None  # in place of a search: try this build on a known bug
    may_use_gpu: bool = False  # the script would take one, and the request leaves that open
    only_defines: bool = False  # the script calls nothing, so a clean run says little
    exhaustive: bool = False  # try every release, and repeat each for a flaky bug
    forecast: str | None = None  # what the report seems to lack, should its bug not show
    question: str | None = None  # for the reporter, about that
    left_out: str | None = None  # what of the reproducer is not run as it was sent
    cpu_wheels: CpuWheels = CpuWheels.NO

    @property
    def is_grid(self) -> bool:
        return bool(self.repeats)
