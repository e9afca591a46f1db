"""The symptom that was chosen, and how sure that choice is."""

from dataclasses import dataclass, field
from enum import IntEnum

from bisectrix.judge.choose.outputs import Comparison
from bisectrix.model.cell import Cell
from bisectrix.model.symptom import ChangedOutput, Costlier, Failure, Mismatch, Symptom


class Certainty(IntEnum):
    """The less sure a choice is, the longer the search looks for a better one."""

    NONE = 0
    TOO_OLD = 1  # the oldest releases lack something that the script uses
    NO_EARLIER_PASS = 2  # no release before it passes, and later ones may hide the real bug
    WEAK = 3  # a change of output, or an output that all releases tried have in common
    SURE = 4


@dataclass(frozen=True)
class Choice:
    symptom: Symptom | None = None
    certainty: Certainty = Certainty.NONE
    comparison: Comparison = field(default_factory=Comparison)  # if outputs were compared
    timed_pair: tuple[Cell, ...] = ()  # for a slowdown: the fast cell and the slow one
    needs_today: bool = False  # a failure that shows only with today's dependencies

    @property
    def is_unquoted_failure(self) -> bool:
        """It is taken for the bug only because it fails, so it may be another one."""
        return isinstance(self.symptom, Failure) and not self.symptom.is_quoted

    @property
    def runs_to_compare(self) -> int:
        """How often both sides of a boundary must run, in turn, for a symptom that is a comparison.

        A script that prints one of two random values does so six times alike once in 32 tries.
        """
        if isinstance(self.symptom, Mismatch):
            return 3
        return 6 if isinstance(self.symptom, ChangedOutput | Costlier) else 0

    @property
    def runs_to_confirm(self) -> int:
        """How often one cell must show it before it is kept for good, and not taken for a fluke."""
        return self.runs_to_compare or (3 if isinstance(self.symptom, Failure) else 1)
