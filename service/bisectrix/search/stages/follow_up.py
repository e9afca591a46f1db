"""The stages that follow once the releases are known. None of them can change that answer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import PYTHON, Cell
from bisectrix.model.facts import WheelPair
from bisectrix.model.finding import Window
from bisectrix.model.notes import joined
from bisectrix.search.bisect.state import GaveUp, SearchState
from bisectrix.search.stages.bug_range import BugRange
from bisectrix.search.stages.change.explain import ChangeResult, find_change
from bisectrix.search.stages.change.parts import PartsSearch
from bisectrix.search.stages.change.smallest import Parts
from bisectrix.search.stages.change.transition import Transition
from bisectrix.search.stages.compile_layers import Layers, compare_backends
from bisectrix.search.stages.culprit import CulpritResult
from bisectrix.search.stages.main_branch import MainResult, fix_on_main
from bisectrix.search.stages.shrink.shortest import ShrinkResult, shrink
from bisectrix.search.stages.sides import Sides
from bisectrix.search.stages.trials import Trials


@dataclass(frozen=True)
class FollowUp:
    change: ChangeResult = field(default_factory=ChangeResult)
    released_fix: ChangeResult = field(default_factory=ChangeResult)
    main: MainResult = field(default_factory=MainResult)
    layers: Layers = field(default_factory=Layers)
    shrunk: ShrinkResult = field(default_factory=ShrinkResult)

    @property
    def fix(self) -> ChangeResult:
        """If the bug came back after a release fixed it, the finding stays with that fix."""
        return self.main.found if self.released_fix == ChangeResult() else self.released_fix

    @property
    def notes(self) -> list[str]:
        reasons = {"the bug": self.change.why_no_commit, "the fix": self.fix.why_no_commit}
        if self.change.why_no_commit == self.fix.why_no_commit:
            reasons = {"the bug or its fix": self.change.why_no_commit}
        unnamed = [joined(f"No commit is named for {x}.", why) for x, why in reasons.items() if why]
        on_main = (n for n in self.main.notes if not n.endswith((*filter(None, reasons.values()),)))
        later = (*on_main, *self.layers.notes, *self.shrunk.notes)
        return [*self.change.notes, *self.fix.notes, *unnamed, *later]


def follow_up(
    state: SearchState,
    bug_range: BugRange,
    sides: Sides,
    fixed: Cell | None,
    culprit: CulpritResult,
    nightly: Window | None,
) -> FollowUp:
    """`state` has the follow-up cells too."""
    trials, space, newest = Trials(state, bug_range.known_runs), state.space, bug_range.line[-1]
    searches: dict[str, Callable[[], object]] = {}  # by the field for their result, in order
    if not space.stop_at_first_bad:
        searches["layers"] = partial(compare_backends, trials, sides.bad)
    if space.finds_change and space.package and space.over == space.package:
        if state.runs(newest, Detection.BUG) and not state.is_overruled(newest):
            searches["main"] = partial(fix_on_main, trials, newest, sides.passing)
        searches |= _changes(trials, bug_range, sides, fixed, culprit, nightly)
    if space.shrinks:
        passing = (c for c in (sides.passing, fixed) if c and not state.is_overruled(c))
        searches["shrunk"] = partial(shrink, trials, [*dict.fromkeys(passing)], sides.bad)
    return FollowUp(**dict(zip(searches, trials.side_by_side(*searches.values()), strict=True)))


def _changes(
    trials: Trials,
    bug_range: BugRange,
    sides: Sides,
    fixed: Cell | None,
    culprit: CulpritResult,
    nightly: Window | None,
) -> dict[str, Callable[[], ChangeResult]]:
    state, found = trials.state, dict[str, Transition]()
    package, blamed, end = state.space.over, culprit.culprit, bug_range.main.end
    old, new = culprit.sides or (sides.good, sides.bad)
    nightlies = None
    if blamed and old and (brought := _transition(state, blamed.package, old, new, is_fix=False)):
        found["change"] = brought
        if nightly and nightly.last_good and blamed.package == package:
            cells = (new.with_axes({package: v}) for v in (nightly.last_good, nightly.first_bad))
            nightlies = WheelPair(package, *cells)
    if ended := end and fixed and _transition(state, package, end.bad, fixed, is_fix=True):
        found["released_fix"] = ended
    # Patch releases differ little. What is found there is the best guess across a feature release.
    order = sorted(found, key=lambda name: not found[name].is_patch)

    def guess(transition: Transition) -> Parts:
        with suppress(GaveUp):
            if (first := found[order[0]]).is_patch and not transition.is_patch:
                return PartsSearch(trials, first).find().parts
        return ()

    return {
        name: partial(
            find_change, trials, one, partial(guess, one), None if one.is_fix else nightlies
        )
        for name, one in zip(order, map(found.__getitem__, order), strict=True)
    }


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
