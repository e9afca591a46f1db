"""Tells whether somebody's own build has a bug that another job found."""

from typing import Literal

from bisectrix.judge.descriptions import describe_symptom
from bisectrix.judge.doubts import doubt_about_a_fix
from bisectrix.judge.text import output_tail
from bisectrix.judge.verdicts import BUG, OTHER, PASS
from bisectrix.model.cell import Cell, Overlay, OverlayKind
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.verification import Verification
from bisectrix.model.wording import sentence, setting
from bisectrix.search.bisect.posterior import KnownRuns, Tally
from bisectrix.search.bisect.state import GaveUp, SearchState
from bisectrix.search.stages.trials import Trials, published
from bisectrix_runner.contract import Run

_DOING = "Running the build"


def verify(state: SearchState, build: Verification) -> Finding:
    trials = Trials(state, KnownRuns(Tally(*build.bad_runs), Tally(*build.good_runs)))
    own = build.failing.with_overlay(Overlay(OverlayKind.OWN_BUILD, build.package))
    control, passing = published(build.failing), build.passing and published(build.passing)
    try:
        trials.once(filter(None, (passing, control, own)), _DOING)
        finding = check_build(trials, build.name, own, control, passing)
    except GaveUp as reason:
        finding = _not_judged(f"{build.name} could not be judged.", str(reason))
    finding.package, symptom = state.space.package, state.choice.symptom
    finding.symptom = describe_symptom(symptom) if symptom else None
    return finding


def check_build(
    trials: Trials, name: str, own: Cell, control: Cell, passing: Cell | None
) -> Finding:
    """`control` has the bug. A build is right only if it does what `passing` does."""
    state, judge = trials.state, trials.state.judge
    result, runs = trials.proved(own, _DOING), trials.runs_of(own)
    if result is BUG:
        run = state.runs(own, BUG)[0]
        return _finding(sentence(f"{name} still has the bug: {judge.reason(run)}"), run, "fail")
    if not runs:
        why = hole.reason if (hole := state.observed(own).hole) else ""
        return _finding(sentence(f"{name} could not be run. {why}"))
    run = runs[-1]
    if result is OTHER:
        return _finding(sentence(f"{name} fails in another way: {judge.other(run)}"), run)
    trials.once([control], _DOING)
    good = state.runs(passing, PASS) if passing else []
    if doubt := doubt_about_a_fix(judge, run, state.runs(control, BUG), good):
        return _finding(f"{name} does not show the bug, but {doubt}", run)
    # A pass says nothing if the bug no longer shows here, as on another machine or Python.
    release = setting(state.space.package or "", [control.axes.get(state.space.package or "", "")])
    if trials.contrast(own, control, "Running the release that has the bug"):
        return _finding(f"{name} passes, where {release} has the bug.", verdict="pass")
    if hole := state.observed(control).hole:
        return _not_judged(f"{name} passes, but {release} cannot be run beside it.", hole.reason)
    return _finding(f"{name} passes, but {release} does not show the bug here either.")


def _not_judged(summary: str, advice: str) -> Finding:
    """The `advice` may name the operator's machines, indexes or limits."""
    return _finding(f"{summary} {advice}").model_copy(update={"advice": advice})


def _finding(
    summary: str, run: Run | None = None, verdict: Literal["pass", "fail", "other"] = "other"
) -> Finding:
    """`run` is the build's, if it failed in any way."""
    output = run and output_tail(run)
    return Finding(kind=Kind.VERIFICATION, summary=summary, verdict=verdict, output=output)
