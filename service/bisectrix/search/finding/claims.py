"""What the runs allow a finding to claim. Each claim has its own runs, and its own doubts."""

from dataclasses import dataclass, field
from itertools import takewhile

from bisectrix.judge.doubts import Seen, doubts_about
from bisectrix.judge.verdicts import BUG, OTHER, PASS
from bisectrix.model.cell import Cell
from bisectrix.model.finding import Doubt, Kind, Window
from bisectrix.model.symptom import Failure
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.bug_range import BugRange
from bisectrix.search.stages.conditions import Conditions
from bisectrix.search.stages.culprit import CulpritResult
from bisectrix.search.stages.follow_up import FollowUp
from bisectrix.search.stages.sides import Sides


@dataclass(frozen=True)
class Claims:
    """The result of each stage. One that did not run leaves its default."""

    bug_range: BugRange
    sides: Sides | None = None  # None if the start is not settled
    fixed: Cell | None = None  # the first release with the fix
    doubts: tuple[Doubt, ...] = ()
    conditions: Conditions = field(default_factory=Conditions)
    culprit: CulpritResult = field(default_factory=CulpritResult)
    nightly: Window | None = None
    instead: dict[str, str] = field(default_factory=dict)  # what to use for a yanked release
    follow_up: FollowUp = field(default_factory=FollowUp)
    notes: tuple[str, ...] = ()
    skips_start: bool = False

    def doubt(self, claim: str) -> str | None:
        return next((one.why for one in self.doubts if one.claim == claim), None)

    @property
    def kind(self) -> Kind:
        if not self.sides:
            return Kind.INCONCLUSIVE
        if not self.bug_range.main.start:
            return Kind.REPRODUCED if self.skips_start else Kind.DEPENDENCY
        if self.sides.good:
            return Kind.REGRESSION
        is_everywhere = self.bug_range.python_contrast or not self.fixed
        return Kind.ENVIRONMENT if self.conditions.failing and is_everywhere else Kind.NEVER_WORKED


def claims_on_releases(state: SearchState, bug_range: BugRange, sides: Sides | None) -> Claims:
    """The start and the fix, less what the judge doubts."""
    end, line = bug_range.main.end, bug_range.line
    # A fix that coincides with a change of Python is not claimed.
    fixed = end.good if end and end.settled and end not in bug_range.confounded else None
    if not sides:
        return Claims(bug_range)
    low = line.index(sides.bad) if sides.bad in line else 0
    high = line.index(end.bad if end else bug_range.failing[-1]) + 1
    # Beyond another window of the bug, a release says nothing about this one's edges.
    before, bad, after = (
        [one for cell in cells if (one := _seen(state, cell))]
        for cells in (line[:low][::-1], line[low:high], line[high:] if end else ())
    )
    before, after = ([*takewhile(lambda one: one.found is not BUG, s)] for s in (before, after))
    has_pass = any(state.tally(cell).passes for cell in state.evidence)
    doubts = doubts_about(state.judge, before, bad, after, has_pass)
    is_guess = isinstance(symptom := state.choice.symptom, Failure) and not symptom.is_quoted
    if state.space.left_out and is_guess and not has_pass:
        doubts.append(
            Doubt(
                claim="bug",
                why=(
                    "No release passes, but the script was not run as it was sent. "
                    f"{state.space.left_out}"
                ),
            )
        )
    doubted = {one.claim for one in doubts}
    if "fix" not in doubted and (why := _why_the_fix_is_unknown(state, bug_range)):
        doubts.append(Doubt(claim="fix", why=why))
    if any(map(state.is_overruled, (sides.good, fixed))):
        doubts, doubted = [], set()
    fixed = None if "fix" in doubted else fixed
    good = None if "start" in doubted else sides.good
    says_nothing = "fix" in doubted and not good and state.reading and bug_range.main.start
    if "bug" in doubted or says_nothing:
        return Claims(bug_range, doubts=tuple(doubts))
    return Claims(bug_range, Sides(sides.bad, good, good or fixed), fixed, tuple(doubts))


def _why_the_fix_is_unknown(state: SearchState, bug_range: BugRange) -> str | None:
    end = bug_range.main.end
    if end and end.good and end in bug_range.confounded:
        return f"{state.value(end.good)} passes, but on another Python, which may be the reason."
    return "The search for a fix was not finished." if end and not end.settled else None


def _seen(state: SearchState, cell: Cell) -> Seen | None:
    position, lines = state.lines.position(cell), state.lines
    for found in (BUG, PASS, OTHER):
        if runs := state.runs(cell, found):
            if state.is_overruled(cell):
                tally = state.tally(cell)
                found = BUG if tally.failures else PASS if tally.passes else OTHER
            return Seen(
                state.value(cell), found, runs[0], position == lines.bad, position == lines.good
            )
    return None
