"""Makes the Finding of a search's claims."""

from statistics import median

from bisectrix.judge.costs import costs_of
from bisectrix.judge.descriptions import describe_symptom, quoted_outputs, side_by_side
from bisectrix.judge.errors import is_similar
from bisectrix.judge.text import output_tail
from bisectrix.judge.verdicts import BUG, PASS
from bisectrix.model.cell import Cell
from bisectrix.model.finding import Culprit, Finding, Kind, MemoryGrowth, Slowdown, Window
from bisectrix.model.symptom import ChangedOutput, Costlier, Failure, Mismatch, WrongOutput
from bisectrix.model.wording import setting
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.finding.notes import is_unquoted, notes_for, other_bugs, repairs_of
from bisectrix.search.finding.summary import summary_of, why_unsettled
from bisectrix.search.stages.claims import Addition, Claims, unrun_good_claim
from bisectrix.search.stages.conditions import python_as_culprit
from bisectrix.search.stages.timeline import timeline_of
from bisectrix.search.stages.yanked import recommended

_MOST_CONFIDENCE = 0.999  # the model leaves out what it cannot see, such as a changing machine
_TODAY_CONFIDENCE = 0.995  # the doubt that SearchState.settle leaves about the passing side
_REWORDED_CONFIDENCE = 0.8  # a guess at how often another message from one function is the same bug
_OVERRULED_CONFIDENCE = 0.9  # a guess too: no run measures how often a person's verdict is right
_UNQUOTED_CONFIDENCE = 0.85  # and one for a report that holds no error or output to check against
_MODEL_WROTE_IT = "A language model wrote the script from the report: check that it shows this bug."


def no_answer(
    package: str | None, why: str, advice: str | None = None, question: str | None = None
) -> Finding:
    """For a job whose search could not begin."""
    summary = _joined(why, advice)
    return Finding(
        kind=Kind.INCONCLUSIVE, package=package, summary=summary, advice=advice, question=question
    )


def finding_of(state: SearchState, claims: Claims, *more: Addition) -> Finding:
    """For a bug that some release showed."""
    timeline = timeline_of(state, claims.bug_range.line)
    finding = Finding(kind=claims.kind, summary="", doubts=list(claims.doubts), timeline=timeline)
    _show_the_bug(finding, state, claims)
    if claims.is_withheld:
        _say_what_is_missing(finding, state, claims)
    else:
        _answer(finding, state, claims)
    return completed(finding, state, claims, *claims.additions, *more)


def completed(
    finding: Finding, state: SearchState, claims: Claims | None, *additions: Addition
) -> Finding:
    """With what every search's finding has. `claims` is None if no release showed the bug."""
    space, symptom = state.space, state.choice.symptom
    line = claims.bug_range.line if claims else space.line
    finding.package, finding.over, finding.repairs = space.package, space.over, repairs_of(state)
    finding.timeline = finding.timeline or timeline_of(state, line)
    notes = [*finding.notes, *notes_for(state, claims, finding)]
    for addition in additions:
        notes += addition.notes
        finding.summary = _joined(finding.summary, addition.summary)
        finding.conditions |= addition.conditions
        finding.workarounds += addition.workarounds
        finding = finding.model_copy(update=addition.fields)
    finding.origin = state.reading.origin if state.reading else "report"
    author = _MODEL_WROTE_IT if finding.origin == "model" else None
    finding.summary = _joined(finding.summary, author, finding.advice)
    finding.symptom = describe_symptom(symptom) if symptom else None
    if isinstance(symptom, WrongOutput):
        finding.wrong_output, finding.expected_output = quoted_outputs(symptom)
    finding.is_guess = is_unquoted(state) or isinstance(symptom, ChangedOutput)
    others = other_bugs(state, line)
    finding.other_bugs = [o for o in others if o.signature != finding.signature or finding.readings]
    certainty = state.reading.certainty if state.reading else 1
    finding.confidence = round(min(finding.confidence * certainty, _MOST_CONFIDENCE), 4)
    return Finding(**dict(finding) | {"notes": list(dict.fromkeys([*notes, *space.notes]))})


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def _answer(finding: Finding, state: SearchState, claims: Claims) -> None:
    start, end, over = claims.bug_range.main.start, claims.bug_range.main.end, state.space.over
    finding.fixed_in = state.value(claims.fixed) if claims.fixed else None
    finding.culprit = claims.culprit
    if claims.kind is Kind.NEVER_WORKED and not claims.doubt("start"):
        finding.is_from_first_release = state.space.starts_at_first_release
    if claims.kind is Kind.ENVIRONMENT:
        finding.culprit = python_as_culprit(claims)
    elif start:
        finding.last_good = state.value(claims.good) if claims.good else None
        finding.first_bad = state.value(claims.bad)
        unknown = (start.good,) if start.good and not claims.good else ()
        finding.untested = [*map(state.value, (*unknown, *start.untested))]
        finding.windows = _windows(state, claims, finding)
        own = Culprit(package=over, last_good=finding.last_good, first_bad=finding.first_bad)
        if not claims.good:
            finding.culprit = python_as_culprit(claims) or own
        elif over != state.space.package:
            finding.culprit = own

    def advised(verb: str, cell: Cell | None) -> list[str]:
        if not cell or state.is_overruled(cell):
            return []
        release = recommended(state, over, state.value(cell), claims.instead.get(state.value(cell)))
        return [f"{verb} {setting(over, [release])}."]

    finding.workarounds = [
        *advised("Upgrade to", claims.fixed),
        *(f"Run with {setting(*pair)}." for pair in claims.passes_with.items()),
        *advised("Use", claims.good if start else None),
    ]
    edges = [claims.good, claims.bad, *((end.bad, claims.fixed) if end and claims.fixed else ())]
    overruled = [*dict.fromkeys(state.value(c) for c in edges if c and state.is_overruled(c))]
    finding.confidence = (
        (end.confidence if end and end.settled else 1)
        * (start.confidence if start else _TODAY_CONFIDENCE)
        * (_REWORDED_CONFIDENCE if _is_reworded(state, claims.bad) else 1)
        * (_OVERRULED_CONFIDENCE if overruled else 1)
        * (_UNQUOTED_CONFIDENCE if is_unquoted(state) else 1)
    )
    finding.summary, finding.conditions = summary_of(state, claims, finding), {**claims.fails_with}
    if overruled:
        finding.summary += f" This rests on an overrule of {' and '.join(overruled)}, not on runs."


def _say_what_is_missing(finding: Finding, state: SearchState, claims: Claims) -> None:
    bug_range, start = claims.bug_range, claims.bug_range.main.start
    finding.summary, finding.advice = why_unsettled(state, claims)
    if claims.doubts and state.reading:
        newest = state.value([*filter(state.is_tried, bug_range.line)][-1])
        finding.question = (
            "Is this the failure that you are reporting?"
            if claims.doubt("bug")
            else f"Is the result on {newest} the one that you expect?"
        )
    elif start and start.settled and unrun_good_claim(state, bug_range):
        finding.untested = [*map(state.value, start.untested)]
    elif start and not claims.doubts:
        finding.remaining = start.remaining


def _show_the_bug(finding: Finding, state: SearchState, claims: Claims) -> None:
    """Fills in how it shows, how often, and how the two sides differ."""
    if (tally := claims.bug_range.known_runs.bad).runs:
        finding.failure_rate = round(tally.failures / tally.runs, 3)
    if not (failures := state.runs(claims.bad, BUG)):
        return
    finding.signature, finding.output = state.judge.reason(failures[0]), output_tail(failures[0])
    if not (passes := claims.passing and state.runs(claims.passing, PASS)):
        return
    symptom = state.choice.symptom
    if isinstance(symptom, ChangedOutput | WrongOutput | Mismatch):
        finding.outputs = side_by_side(passes[0], failures[0])
    elif isinstance(symptom, Costlier):
        low, high = (median(costs_of(runs, symptom.measure)) for runs in (passes, failures))
        if symptom.measure == "memory":
            finding.memory = MemoryGrowth(good_bytes=low, bad_bytes=high, ratio=high / low)
        else:
            measured = "wall" if symptom.measure == "wall" else "printed"
            finding.slowdown = Slowdown(
                good_seconds=low, bad_seconds=high, ratio=high / low, measured=measured
            )


def _is_reworded(state: SearchState, cell: Cell) -> bool:
    """Whether its error has only the class and the function in common with the newest one."""
    symptom, runs = state.choice.symptom, state.runs(cell, BUG)
    error = state.judge.error_in(runs[0]) if runs else None
    if not isinstance(symptom, Failure) or symptom.is_quoted or not error or not error.function:
        return False
    return not is_similar(symptom.message, error.message)


def _windows(state: SearchState, claims: Claims, finding: Finding) -> list[Window]:
    own = finding.model_dump(include={"last_good", "first_bad", "fixed_in"})
    return [
        Window(**own)
        if window is claims.bug_range.main
        else Window(
            last_good=start.good and state.value(start.good),
            first_bad=state.value(start.bad),
            fixed_in=state.value(end.good) if end and end.settled and end.good else None,
        )
        for window in claims.bug_range.windows
        for start, end in [(window.start, window.end)]
        if start
    ]
