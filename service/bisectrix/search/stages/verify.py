"""Tells whether somebody's own build has a bug that another job found."""

from dataclasses import dataclass
from typing import Literal

from bisectrix.judge.doubts import doubt_about_a_fix
from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell, Overlay, OverlayKind
from bisectrix.model.verification import Verification
from bisectrix.model.wording import sentence, setting
from bisectrix.search.bisect.posterior import KnownRuns, Tally
from bisectrix.search.bisect.state import GaveUp, SearchState
from bisectrix.search.stages.trials import Trials
from bisectrix_runner.contract import Run

_DOING = "Running the build"


@dataclass(frozen=True)
class Verified:
    verdict: Literal["pass", "fail", "other"]
    summary: str
    run: Run | None = None  # the build's, if it failed in any way


def verify(state: SearchState, build: Verification) -> Verified:
    trials = Trials(state, KnownRuns(Tally(*build.bad_runs), Tally(*build.good_runs)))
    own = build.failing.with_overlay(Overlay(OverlayKind.OWN_BUILD, build.package))
    control, passing = _published(build.failing), build.passing and _published(build.passing)
    try:
        trials.once(filter(None, (passing, control, own)), _DOING)
        return check_build(trials, build.name, own, control, passing)
    except GaveUp as reason:
        return Verified("other", f"{build.name} could not be judged. {reason}")


def check_build(
    trials: Trials, name: str, own: Cell, control: Cell, passing: Cell | None
) -> Verified:
    """`control` has the bug. A build is right only if it does what `passing` does."""
    state = trials.state
    result, observed = trials.proved(own, _DOING), state.observed(own)
    runs = trials.runs_of(own)
    if result is Detection.BUG:
        run = state.runs(own, Detection.BUG)[0]
        return Verified(
            "fail", sentence(f"{name} still has the bug: {state.judge.reason(run)}"), run
        )
    if not runs:
        why = observed.hole.reason if observed.hole else ""
        return Verified("other", sentence(f"{name} could not be run. {why}"))
    if result is Detection.OTHER:
        run = runs[-1]
        return Verified(
            "other", sentence(f"{name} fails in another way: {state.judge.other(run)}"), run
        )
    trials.once([control], _DOING)
    run, good = runs[-1], state.runs(passing, Detection.PASS) if passing else []
    if doubt := doubt_about_a_fix(state.judge, run, state.runs(control, Detection.BUG), good):
        return Verified("other", f"{name} does not show the bug, but {doubt}", run)
    # A pass says nothing if the bug no longer shows here, as on another machine or Python.
    release = setting(state.space.package or "", [control.axes.get(state.space.package or "", "")])
    if trials.contrast(own, control, "Running the release that has the bug"):
        return Verified("pass", f"{name} passes, where {release} has the bug.")
    if hole := state.observed(control).hole:
        return Verified(
            "other", f"{name} passes, but {release} cannot be run beside it. {hole.reason}"
        )
    return Verified("other", f"{name} passes, but {release} does not show the bug here either.")


def _published(cell: Cell) -> Cell:
    return cell.with_overlay(Overlay(OverlayKind.PUBLISHED))
