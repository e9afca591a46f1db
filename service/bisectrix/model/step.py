"""What a search wants next."""

from dataclasses import dataclass, field

from bisectrix.model.cell import Cell
from bisectrix.model.facts import Question
from bisectrix.model.finding import Finding, Remaining
from bisectrix.model.symptom import Reproduction


@dataclass(frozen=True)
class Probe:
    """Run each of these cells once more. A cell named twice is run twice."""

    cells: tuple[Cell, ...]
    doing: str  # for progress, as in "Looking for the fix"
    remaining: Remaining | None = None
    likely_next: tuple[Cell, ...] = ()  # worth building meanwhile, likeliest first
    # Nobody asked for these cells, and the finding stands without them. If they cannot be had,
    # even through our own fault, they may be given as holes instead of failing the job.
    optional: bool = False
    until: int = 0  # if set, run each cell until it has this many runs, stored ones included
    reproduction: Reproduction | None = None  # once known: store it, and give it in Space
    so_far: Finding | None = None  # what is sure already
    runner: str | None = None  # the one to run them on, if it is there and fits


@dataclass(frozen=True)
class Conclusion:
    finding: Finding
    reproduction: Reproduction | None = field(default=None, compare=False)  # as in Probe
    notes: tuple[str, ...] = field(default=(), compare=False)  # for the job, on its adjustments


@dataclass(frozen=True)
class GridFilled:
    """A grid's end. It has no finding."""

    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class DropRuns:
    """Leave other jobs' runs out of the evidence from now on, and choose the symptom anew."""

    why: str  # for the finding
    own_before: float = 0.0  # and the job's own runs that finished before this time


Step = Probe | Question | DropRuns | Conclusion | GridFilled
