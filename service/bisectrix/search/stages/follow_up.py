"""The stages that follow once the releases are known. None of them can change that answer."""

from dataclasses import dataclass, field, replace

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import PYTHON, Cell
from bisectrix.model.facts import WheelPair
from bisectrix.model.finding import Window
from bisectrix.model.notes import ForOperator
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.bug_range import BugRange
from bisectrix.search.stages.change.explain import ChangeResult, find_change
from bisectrix.search.stages.change.parts import Transition
from bisectrix.search.stages.culprit import CulpritResult
from bisectrix.search.stages.shrink.shortest import ShrinkResult, shrink
from bisectrix.search.stages.sides import Sides
from bisectrix.search.stages.trials import Trials


@dataclass(frozen=True)
class FollowUp:
    change: ChangeResult = field(default_factory=ChangeResult)
    fix: ChangeResult = field(default_factory=ChangeResult)
    shrunk: ShrinkResult = field(default_factory=ShrinkResult)

    @property
    def notes(self) -> list[str]:
        reasons = {"the bug": self.change.why_no_commit, "the fix": self.fix.why_no_commit}
        if self.change.why_no_commit == self.fix.why_no_commit:
            reasons = {"the bug or its fix": self.change.why_no_commit}
        unnamed = [f"No commit is named for {what}. {why}" for what, why in reasons.items() if why]
        unnamed = [*map(ForOperator, unnamed)]  # the reasons name flags, hosts and repositories
        return [*self.change.notes, *self.fix.notes, *unnamed, *self.shrunk.notes]


def follow_up(
    state: SearchState,
    bug_range: BugRange,
    sides: Sides,
    fixed: Cell | None,
    culprit: CulpritResult,
    nightly: Window | None,
) -> FollowUp:
    """`state` has the follow-up cells too."""
    trials, space = Trials(state, bug_range.known_runs), state.space
    if state.is_overruled(sides.good) or state.is_overruled(sides.bad):
        return FollowUp()
    found = FollowUp()
    if space.finds_change and space.package and space.over == space.package:
        found = _changes(trials, bug_range, sides, fixed, culprit, nightly)
    passing = None if state.is_overruled(sides.passing) else sides.passing
    return replace(found, shrunk=shrink(trials, passing, sides.bad)) if space.shrinks else found


def _changes(
    trials: Trials,
    bug_range: BugRange,
    sides: Sides,
    fixed: Cell | None,
    culprit: CulpritResult,
    nightly: Window | None,
) -> FollowUp:
    state = trials.state
    change = fix = ChangeResult()
    package, blamed = state.space.over, culprit.culprit
    old, new = culprit.sides or (sides.good, sides.bad)
    if blamed and old and (brought := _transition(state, blamed.package, old, new, is_fix=False)):
        nightlies = None
        if nightly and nightly.last_good and blamed.package == package:
            cells = (new.with_axes({package: v}) for v in (nightly.last_good, nightly.first_bad))
            nightlies = WheelPair(package, *cells)
        change = find_change(trials, brought, nightlies=nightlies)
    end = bug_range.main.end
    if ended := end and fixed and _transition(state, package, end.bad, fixed, is_fix=True):
        fix = find_change(trials, ended, tuple(change.change.functions if change.change else ()))
    return FollowUp(change, fix)


def _transition(
    state: SearchState, package: str, old: Cell, new: Cell, is_fix: bool
) -> Transition | None:
    """On one Python if that was run, since a library is built for one. None unless runs differ."""
    results = (Detection.BUG, Detection.PASS) if is_fix else (Detection.PASS, Detection.BUG)

    def on_python_of(cell: Cell, other: Cell) -> Cell:
        return cell.with_axes({PYTHON: other.axes[PYTHON]}) if PYTHON in other.axes else cell

    def release(cell: Cell) -> str:
        version = cell.axes.get(package) or state.observed(cell).versions.get(package, "")
        return version.partition("+")[0]

    for pair in ((on_python_of(old, new), new), (old, on_python_of(new, old)), (old, new)):
        if all(map(state.runs, pair, results)) and not any(map(state.is_overruled, pair)):
            return Transition(WheelPair(package, *pair), release(old), release(new), is_fix)
    return None
