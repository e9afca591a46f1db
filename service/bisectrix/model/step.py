"""What a search wants next."""

from collections import Counter
from dataclasses import dataclass, field, replace

from bisectrix.model.cell import Cell
from bisectrix.model.facts import Question
from bisectrix.model.finding import Finding, Remaining
from bisectrix.model.symptom import Reproduction


@dataclass(frozen=True)
class Probe:
    """Run each of `cells` once more, and then ask again. A cell named twice is run twice.

    A run that is under way already counts as one of them.
    """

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
    # Further runs and a question that will probably be needed. Nothing waits for them.
    spare: tuple[Cell, ...] = ()
    question: Question | None = None
    # The cells next to a boundary that this round will find. Slots that nothing else wants repeat
    # them.
    sides: tuple[Cell, ...] = ()

    def beside(self, later: "Step") -> "Probe":
        """With what a later stage wants as spare work."""
        if isinstance(later, Question):
            return replace(self, question=self.question or later)
        if not isinstance(later, Probe):
            return self
        more = Counter([*later.cells, *later.spare]) - Counter([*self.cells, *self.spare])
        spare = (*self.spare, *more.elements())
        return replace(self, spare=spare, question=self.question or later.question)


@dataclass(frozen=True)
class Conclusion:
    finding: Finding
    reproduction: Reproduction | None = field(default=None, compare=False)  # as in Probe
    notes: tuple[str, ...] = field(default=(), compare=False)  # for the job, on its adjustments


@dataclass(frozen=True)
class GridFilled:
    """A grid's end. It has no finding."""

    notes: tuple[str, ...] = ()
    reproduction: Reproduction | None = field(default=None, compare=False)  # as in Probe


@dataclass(frozen=True)
class DropRuns:
    """Leave other jobs' runs out of the evidence from now on, and choose the symptom anew."""

    why: str  # for the finding
    own_before: float = 0.0  # and the job's own runs that finished before this time


Step = Probe | Question | DropRuns | Conclusion | GridFilled
