"""What every Detector does. The base class is the one for a job that has no symptom yet."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from bisectrix.judge.signatures import signature_of
from bisectrix.model.cell import Cell
from bisectrix_runner.contract import GPU_CONTROL, Ending, Run

GPU_UNUSED = "The script never used its GPU, so this says nothing about CUDA."


class Detection(Enum):
    PASS = auto()
    BUG = auto()
    OTHER = auto()  # it failed in another way, so it is neither good nor bad


class Detector:
    # A symptom that was guessed from runs is kept for good once one cell has shown it this often.
    # Before that it may be a fluke, and a likelier one can take its place.
    runs_to_confirm = 1
    # How often both sides of the boundary must run, in turn, for a symptom that is a comparison.
    runs_to_compare = 0

    def shows_bug(self, cell: Cell, run: Run) -> bool:
        return False

    def check(self, cell: Cell, run: Run) -> Detection:
        if self.shows_bug(cell, run):
            return Detection.BUG
        return Detection.OTHER if signature_of(run) else Detection.PASS

    def reason(self, run: Run) -> str:
        """One line on a run that shows the bug."""
        return describe_failure(run)

    def description(self) -> str | None:
        """What counts as the bug, as a sentence for the finding."""
        return None

    def contrast(self, good: Sequence[Run], bad: Sequence[Run]) -> dict[str, Any]:
        """Fields of the finding that set the two sides of the boundary beside each other."""
        return {}


def describe_failure(run: Run) -> str:
    if GPU_CONTROL in run.facts:
        return run.facts[GPU_CONTROL]
    after = f" after {run.seconds:.0f} s" if run.ending is Ending.TIMED_OUT else ""
    return f"{signature_of(run) or 'Prints something else'}{after}"
