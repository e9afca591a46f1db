"""The stages that follow once the releases are known. None of them can change that answer."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import PYTHON, Cell
from bisectrix.model.facts import WheelPair
from bisectrix.model.finding import Window
from bisectrix.search.bisect.state import GaveUp, SearchState
from bisectrix.search.stages.change.explain import ChangeResult, find_change, notes_on_changes
from bisectrix.search.stages.change.parts import PartsSearch
from bisectrix.search.stages.change.smallest import Parts
from bisectrix.search.stages.change.transition import Transition
from bisectrix.search.stages.claims import Addition, Claims
from bisectrix.search.stages.compile_layers import compare_backends
from bisectrix.search.stages.main_branch import MainResult, fix_on_main
from bisectrix.search.stages.nightlies import narrow_by_nightlies
from bisectrix.search.stages.shrink.shortest import shrink
from bisectrix.search.stages.trials import Trials


def follow_up(state: SearchState, claims: Claims) -> list[Addition]:
    """The nightly, the function, the commit and the shortest script, if they are asked for."""
    space, nightly = state.space, narrow_by_nightlies(state, claims)
    if (space.stop_at_first_bad or claims.skips_start) and not space.shrinks:
        return [nightly]
    state, newest = state.with_follow_ups(), claims.bug_range.line[-1]
    trials = Trials(state, claims.bug_range.known_runs)
    searches: dict[str, Callable[[], object]] = {}
    if not space.stop_at_first_bad:
        searches["layers"] = partial(compare_backends, trials, claims.bad)
    if space.finds_change and space.package and space.over == space.package:
        if state.runs(newest, Detection.BUG) and not state.is_overruled(newest):
            searches["main"] = partial(fix_on_main, trials, newest, claims.passing)
        searches |= _searches_for_changes(trials, claims, nightly.fields.get("nightly"))
    if space.shrinks:
        passing = [c for c in (claims.good, claims.fixed) if c and not state.is_overruled(c)]
        searches["shrunk"] = partial(shrink, trials, passing, claims.bad)
    found = dict(zip(searches, trials.side_by_side(*searches.values()), strict=True))
    change, fix = (found.get(name, ChangeResult()) for name in ("change", "fix"))
    changes = _on_changes(change, fix, found.get("main", MainResult()))
    return [changes, *(found[name] for name in ("layers", "shrunk") if name in found), nightly]


def _on_changes(change: ChangeResult, fix: ChangeResult, main: MainResult) -> Addition:
    # If the bug came back after a release fixed it, the finding stays with that fix.
    fix = fix if any(fix) else main.found
    reasons = tuple(filter(None, (change.why_no_commit, fix.why_no_commit)))
    notes = notes_on_changes(change, fix) + [one for one in main.notes if not one.endswith(reasons)]
    fields = {"change": change.change, "fix": fix.change, "main": main.main}
    return Addition(main.summary, notes, fields=fields)


def _searches_for_changes(
    trials: Trials, claims: Claims, nightly: Window | None
) -> dict[str, Callable[[], ChangeResult]]:
    state, found = trials.state, dict[str, Transition]()
    package, blamed, end = state.space.over, claims.culprit, claims.bug_range.main.end
    old, new = claims.culprit_sides or (claims.good, claims.bad)
    nightlies = None
    if blamed and old and (brought := _transition(state, blamed.package, old, new, is_fix=False)):
        found["change"] = brought
        if nightly and nightly.last_good and blamed.package == package:
            cells = (new.with_axes({package: v}) for v in (nightly.last_good, nightly.first_bad))
            nightlies = WheelPair(package, *cells)
    if (
        ended := end
        and claims.fixed
        and _transition(state, package, end.bad, claims.fixed, is_fix=True)
    ):
        found["fix"] = ended
    # Patch releases differ little. What is found there is the best guess across a feature release.
    order = sorted(found.items(), key=lambda pair: not pair[1].is_patch)

    def guess(transition: Transition) -> Parts:
        with suppress(GaveUp):
            if (first := order[0][1]).is_patch and not transition.is_patch:
                return PartsSearch(trials, first).find().parts
        return ()

    return {
        name: partial(find_change, trials, x, partial(guess, x), None if x.is_fix else nightlies)
        for name, x in order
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
