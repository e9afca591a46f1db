"""Runs the default branch, or the newest nightly, and finds the commit if it differs there."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from bisectrix.judge.choose.order import choose_symptom
from bisectrix.judge.text import output_tail
from bisectrix.judge.verdicts import BUG, PASS
from bisectrix.knowledge.packages import has_cuda_label
from bisectrix.model.cell import Cell, Overlay, OverlayKind
from bisectrix.model.evidence import Observed
from bisectrix.model.facts import Facts, WheelPair
from bisectrix.model.finding import Finding, Kind, Main
from bisectrix.model.lines import Lines
from bisectrix.model.notes import ForOperator, joined
from bisectrix.model.step import Probe
from bisectrix.model.symptom import ChangedOutput, Failure, Pattern, WrongOutput
from bisectrix.search.bisect.posterior import KnownRuns, total
from bisectrix.search.bisect.state import GaveUp, Need, SearchState
from bisectrix.search.stages.change.explain import ChangeResult, find_change, notes_on_changes
from bisectrix.search.stages.change.transition import Transition, tags_of, wheels_of
from bisectrix.search.stages.claims import Addition
from bisectrix.search.stages.trials import Trials, published
from bisectrix.search.stages.verify import check_build

_DOING, _NOT_TRIED = "Running the main branch", "The main branch was not tried."
_CONFIDENCE = 0.99  # the doubt that Trials.contrast leaves


class MainResult(NamedTuple):
    main: Main | None = None
    summary: str = ""  # a sentence to add to the finding's
    found: ChangeResult = ChangeResult()
    notes: tuple[str, ...] = ()


class OnlyOnMain(NamedTuple):
    state: SearchState  # with the symptom that main showed
    finding: Finding


class _Tip:
    """The newest code, and the cells that run it."""

    quick: Cell | None = None  # None if it is the release's own code
    built: Cell | None = None  # where its Python files over the release do not tell everything

    def __init__(self, state: SearchState, newest: Cell) -> None:
        self._state, self._newest, package = state, newest, state.space.over
        later = self._later_versions() if has_cuda_label(package) else []
        if nightly := next((str(one) for one in reversed(later) if one.is_devrelease), None):
            self._main = Main(verdict="fail", version=nightly)
            self._place = self.exact_place = f"in the nightly {nightly}"
            self.quick = published(newest.with_axes({package: nightly}))
            return
        branch = tags_of(state, WheelPair(package, newest, newest)).default_branch()
        self._main, sha = branch.main, branch.main.sha or ""
        self._place = f"on {branch.main.branch}"
        self.exact_place = f"{self._place} ({sha[:12]})"
        if not branch.is_released:
            self.quick = newest.with_overlay(Overlay(OverlayKind.COMMIT, package, sha, commit=sha))
            build = Overlay(OverlayKind.OWN_BUILD, package, sha, commit=sha)
            self.built = newest.with_overlay(build) if branch.needs_build else None

    def described(self, verdict: str | None) -> Main:
        main = self._main.model_copy(update={"verdict": verdict})
        with suppress(GaveUp):
            if self.quick and main.version:
                nightly = WheelPair(self._state.space.over, self.quick, self.quick)
                main.sha = wheels_of(self._state, nightly).built_from()
        return main

    def transition_to(self, cell: Cell, *, is_fix: bool) -> Transition:
        pair = WheelPair(self._state.space.over, self._newest, cell)
        return Transition(pair, self._state.value(self._newest), self._main.name, is_fix)

    def whereabouts(self, found: ChangeResult, word: str) -> str:
        """The end of a sentence, as in: on main by #12, not yet released."""
        where = self.exact_place
        if commit := found.change and found.change.commit:
            label = f"#{commit.pull_request}" if commit.pull_request else commit.sha[:12]
            where = f"{self._place} {word} {label}"
        # A range may leave out releases that have the commit.
        if any(not one.is_prerelease for one in self._later_versions()):
            return f"{where}. The releases after {self._state.value(self._newest)} were not tried."
        return f"{where}, not yet released."

    def _later_versions(self) -> list[Version]:
        try:
            known = map(Version, self._state.fact(Facts.prereleases, self._state.space.over))
        except GaveUp:
            return []
        return [one for one in known if one > Version(self._state.value(self._newest))]


def fix_on_main(trials: Trials, newest: Cell, good: Cell | None) -> MainResult:
    """For a bug that the newest release has."""
    try:
        tip = _Tip(trials.state, newest)
        if not tip.quick:
            return MainResult(tip.described("fail"))
        cell = tip.quick
        if trials.likely(cell, _DOING) is not PASS and tip.built:
            trials.once([cell := tip.built], _DOING)
        if hole := trials.state.observed(cell).hole:
            raise GaveUp(ForOperator(hole.reason))
        verdict = check_build(trials, "It", cell, published(newest), good).verdict
    except GaveUp as stop:
        return MainResult(notes=(joined(_NOT_TRIED, stop.args[0]),))
    main = tip.described(verdict)
    if verdict == "fail":
        return MainResult(main, f"It still fails {tip.exact_place}.")
    if verdict == "other":
        return MainResult(main, f"Whether it is fixed {tip.exact_place} could not be judged.")
    found = find_change(trials, tip.transition_to(cell, is_fix=True))
    return MainResult(main, f"Fixed {tip.whereabouts(found, 'by')}", found)


def bug_on_main(state: SearchState) -> OnlyOnMain | Addition:
    """For a bug that no release shows."""
    space = state.space
    if not (space.is_about_main and space.finds_change and space.over == space.package):
        return Addition()
    newest, later = next(reversed(space.line), None), state.with_follow_ups()
    if not newest or not state.runs(newest, PASS) or state.is_overruled(newest):
        return Addition()
    try:
        tip = _Tip(later, newest)
        for cell in filter(None, (tip.quick, tip.built)):
            Trials(later, KnownRuns()).once([cell], _DOING)
            chosen = _with_symptom_of(state, later.observed(cell))
            symptom = chosen.choice.symptom
            # Python files that do not fit the release's compiled code fail in many ways.
            is_quoted = isinstance(symptom, Failure) and symptom.is_quoted
            is_sure = is_quoted or isinstance(symptom, WrongOutput | Pattern)
            is_exact = cell == (tip.built or cell)
            if chosen.runs(cell, BUG) and chosen.runs(newest, PASS) and (is_sure or is_exact):
                quickest = tip.quick if tip.quick and chosen.runs(tip.quick, BUG) else cell
                return _explain_bug(chosen, tip, newest, quickest)
        if tip.quick and (hole := later.observed(cell).hole):
            raise GaveUp(ForOperator(hole.reason))
    except GaveUp as stop:
        return Addition(notes=[joined(_NOT_TRIED, stop.args[0])])
    if not tip.quick or later.runs(cell, PASS):
        summary = f"Nor did it show {tip.exact_place}." if tip.quick else ""
        return Addition(summary, fields={"main": tip.described("pass")})
    summary = f"The script fails in another way {tip.exact_place}."
    return Addition(summary, fields={"main": tip.described("other")})


def _explain_bug(state: SearchState, tip: _Tip, newest: Cell, cell: Cell) -> OnlyOnMain | Addition:
    passes = total(map(state.tally, state.space.line))
    trials, release = Trials(state, KnownRuns(state.tally(cell), passes)), state.value(newest)
    try:
        if not trials.contrast(published(newest), cell, _DOING):
            return Addition(f"A failure {tip.exact_place} did not come again.")
        transition = tip.transition_to(cell, is_fix=False)
        [found] = trials.side_by_side(lambda: find_change(trials, transition))
    except Need as need:
        if isinstance(need.step, Probe):
            need.step = replace(need.step, reproduction=state.reproduction)
        raise
    run = state.runs(cell, BUG)[0]
    finding = Finding(
        kind=Kind.REGRESSION,
        main=tip.described("fail"),
        summary=f"Passes on {state.space.over} {release}, fails {tip.whereabouts(found, 'since')}",
        last_good=release,
        confidence=_CONFIDENCE,
        change=found.change,
        signature=state.judge.reason(run),
        output=output_tail(run),
        notes=notes_on_changes(found, ChangeResult()),
    )
    return OnlyOnMain(state, finding)


def _with_symptom_of(state: SearchState, observed: Observed) -> SearchState:
    """Has the judge choose as if these runs were of one more release, and the reporter's own."""
    space, newest = state.space, state.space.line[-1]
    version = f"{Version(state.value(newest)).base_version}.post999"
    release = newest.with_axes({space.over: version})
    lines = Lines(replace(space, line=(*space.line, release), bad=version))
    choice = choose_symptom(lines, state.report, {**state.evidence, release: observed})
    chosen = state.with_options(space)
    # The version that a branch prints is not known, and so would look like a change of output.
    chosen.choice = state.choice if isinstance(choice.symptom, ChangedOutput) else choice
    return chosen.with_follow_ups()
