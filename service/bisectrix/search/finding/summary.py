"""The sentence that a maintainer pastes, for a bug that was reproduced."""

from bisectrix.model.cell import PYTHON, Verdict
from bisectrix.model.finding import Finding, Kind, Window
from bisectrix.model.symptom import (
    ChangedOutput,
    Failure,
    Mismatch,
    MissingError,
    Symptom,
    WrongOutput,
)
from bisectrix.model.wording import sentence, setting, settings, span
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.finding.unreproduced import unrun_claim
from bisectrix.search.stages.claims import Claims, unrun_good_claim

_MOST_ERRORS = 4


def summary_of(state: SearchState, claims: Claims, finding: Finding) -> str:
    space, contrast = state.space, claims.bug_range.python_contrast
    failing_at = state.value(
        contrast[0] if contrast and claims.bug_range.main.start else claims.bad
    )
    over, first_bad, untested = space.over, finding.first_bad or "", finding.untested
    fixed = f", fixed in {finding.fixed_in}" if finding.fixed_in else ""
    failing, passing = settings(claims.fails_with), settings(claims.passes_with, "or")
    only = f" with {failing} only" if failing else ""
    fails, culprit, cause = _how_it_fails(state.choice.symptom, finding), finding.culprit, ""
    if culprit and culprit.package not in (over, PYTHON):
        cause = f" The cause is {culprit.package} {culprit.first_bad}; {culprit.last_good} passes."
    match finding.kind:
        case Kind.REGRESSION:
            since = f"since {first_bad},{only}" if only else f"from {first_bad}"
            errors = _each_error(state, finding)
            is_told = errors and all(
                state.observed(cell).runs
                for cell in claims.bug_range.line
                if state.value(cell) in untested[:1]
            )
            gap = f" {span(untested)} could not be judged." if untested and not is_told else ""
            good = setting(over, [finding.last_good or ""])
            text = f"Passes on {good}, {fails} {since}{fixed}.{gap}{cause}{errors}"
        case Kind.DEPENDENCY:
            text = (
                f"{setting(over, [failing_at])} passes with the dependencies of its day and "
                f"{fails} with today's{only and ',' + only}{fixed}.{cause}"
            )
        case Kind.REPRODUCED:
            seen = [*dict.fromkeys(map(state.value, claims.bug_range.failing))]
            where = setting(over, [span([*dict.fromkeys([seen[0], seen[-1]])])])
            text = f"It {fails} on {where}{fixed}. Where it starts was not looked for."
        case Kind.ENVIRONMENT:
            text = "No release is to blame: " if len(space.line) > 1 else ""
            text += (
                f"{setting(over, [failing_at])} {fails} with {failing} and passes with "
                f"{passing}{fixed}."
            )
        case _:
            condition, first = f" with {failing}" if passing else "", setting(over, [first_bad])
            if doubt := claims.doubt("start"):
                text = (
                    f"Already {fails} on {first}{condition}{fixed}. Where it starts is not known: "
                    f"{doubt}"
                )
            elif finding.is_from_first_release:
                before = ", and no release before it passes" if untested else ""
                text = f"Never worked{condition}: {fails} from {first}{before}{fixed}."
            elif untested:
                text = f"Already {fails} on {first}{condition}{fixed}. "
                text += f"{span(untested)} could not be judged."
            else:
                text = f"Already {fails} on {first}{condition}, the oldest tried{fixed}."
            text += f" It passes with {passing}." if passing else ""
            text += _each_error(state, finding)
    end = claims.bug_range.main.end
    if doubt := claims.doubt("fix"):
        text += f" Whether it is fixed is not known. {doubt}"
    elif finding.fixed_in and end and end.untested:
        unknown = span([*map(state.value, end.untested)])
        text += f" The fix may be in {unknown} already, which could not be judged."
    windows = finding.windows
    named = {finding.fixed_in, *(v for w in windows for v in (w.first_bad, w.fixed_in))}
    text += _other_windows(windows, first_bad) if windows else ""
    candidates = (one for one in space.candidates if one in named)
    return text + "".join(f" {one} is a candidate, not a final release." for one in candidates)


def why_unsettled(state: SearchState, claims: Claims) -> tuple[str, str | None]:
    """The summary, and any advice for the operator."""
    over, bug_range, start = state.space.over, claims.bug_range, claims.bug_range.main.start
    if doubt := claims.doubt("bug"):
        return doubt, "Try another --python, or give --expect if that is the bug."
    if claims.doubts:
        where = setting(over, [span([*map(state.value, bug_range.failing)])])
        unknown = f"The bug shows on {where}, but whether it is fixed is not known."
        return " ".join([unknown, *(doubt.why for doubt in claims.doubts)]), None
    if all(map(state.is_overruled, bug_range.failing)):
        return "Only an overrule says that the bug shows, and that cannot tell its cause.", None
    if not start:
        return (
            f"{setting(over, [state.value(bug_range.failing[-1])])} shows the bug with today's "
            "dependencies, but could not be judged with those of its day."
        ), None
    if start.good and start in bug_range.confounded:
        return (
            f"Passes on {setting(over, [state.value(start.good)])} and fails on "
            f"{state.value(start.bad)}, but they could not be run on one Python, so either the "
            "release or Python may be to blame."
        ), None
    if start.settled and (claimed := unrun_good_claim(state, bug_range)):
        doubt, reason = unrun_claim(state, claimed, "good") or ("", None)
        return f"{setting(over, [state.value(start.bad)])} fails, but {doubt}", reason
    if start.good and not state.ran_out_of_budget:
        return (
            f"{setting(over, [state.value(start.bad)])} showed the bug, but not when it was run in "
            f"turn with {state.value(start.good)}. The cause may be the machine or the date."
        ), None
    remaining = start.remaining
    after = f"after {remaining.after} and " if remaining.after else ""
    return (
        f"The search was not finished. The bug starts {after}no later than "
        f"{setting(over, [remaining.up_to])} ({min(int(remaining.probability * 100), 99)}% likely)."
    ), "The budget ran out: raise it to go on from there."


def _how_it_fails(symptom: Symptom | None, finding: Finding) -> str:
    if slowdown := finding.slowdown:
        return f"is {slowdown.ratio:.1f} times slower"
    if memory := finding.memory:
        return f"needs {memory.ratio:.1f} times more memory"
    if isinstance(symptom, ChangedOutput):
        return "prints something else"
    if isinstance(symptom, WrongOutput):
        return "prints the wrong output"
    if isinstance(symptom, MissingError):
        return "lacks the expected error"
    if isinstance(symptom, Mismatch):
        return "gives results that disagree"
    if isinstance(symptom, Failure) and symptom.is_survived and "Warning" in symptom.name:
        return "warns"
    rate = finding.failure_rate
    return f"fails in {max(rate, 0.01):.0%} of runs" if rate and rate < 0.995 else "fails"


def _other_windows(windows: list[Window], first_bad: str) -> str:
    main = [window.first_bad for window in windows].index(first_bad)
    earlier = [f"from {w.first_bad} until {w.fixed_in}" for w in windows[:main]]
    text = f" The bug also shows {', and '.join(earlier)}." if earlier else ""
    for window in windows[main + 1 :]:
        again = f", and was fixed again in {window.fixed_in}" if window.fixed_in else ""
        text += f" It came back in {window.first_bad}{again}."
    return text


def _each_error(state: SearchState, finding: Finding) -> str:
    """If the error changes between the last pass and the fix."""
    order = [state.value(cell) for cell in state.space.line]
    if not isinstance(state.choice.symptom, Failure) or finding.first_bad not in order:
        return ""
    low = order.index(finding.last_good or finding.first_bad) + bool(finding.last_good)
    high = order.index(finding.fixed_in) if finding.fixed_in else len(order)
    failing = [
        one
        for one in finding.timeline
        if one.first in order[low:high] and one.verdict is not Verdict.PASS
    ]
    while failing and not failing[-1].verdict.shows_bug:
        failing.pop()
    if not 1 < len({one.outcome for one in failing}) <= len(failing) <= _MOST_ERRORS:
        return ""
    each = (
        f"{span([*dict.fromkeys([one.first, one.last])]).replace(' and ', ' to ')}: {one.outcome}"
        for one in failing
    )
    return " " + sentence("The error changes. On " + "; on ".join(each))
