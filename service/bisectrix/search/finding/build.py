"""The one place where a Finding is made."""

from dataclasses import dataclass, field

from bisectrix.detect.detector import Detection
from bisectrix.judge.signatures import signature_of
from bisectrix.judge.text import output_tail
from bisectrix.model.cell import Cell
from bisectrix.model.finding import Culprit, Finding, Kind, Window
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.finding.notes import differences_from_reporter, general_notes, other_bugs
from bisectrix.search.finding.reports import as_answer_to_report
from bisectrix.search.finding.summary import summary_of, why_unsettled
from bisectrix.search.finding.unreproduced import Fields, unreproduced
from bisectrix.search.stages.bug_range import BugRange
from bisectrix.search.stages.conditions import Conditions
from bisectrix.search.stages.culprit import CulpritResult
from bisectrix.search.stages.device import DeviceResult
from bisectrix.search.stages.follow_up import FollowUp
from bisectrix.search.stages.rewording import is_reworded
from bisectrix.search.stages.sides import Sides, unrun_good_claim
from bisectrix.search.stages.verify import Verified
from bisectrix.search.stages.yanked import recommended
from bisectrix.search.wording import setting, span
from bisectrix_runner.contract import Ending

_MOST_CONFIDENCE = 0.999  # the model leaves out what it cannot see, such as a changing machine
_TODAY_CONFIDENCE = 0.995  # the doubt that SearchState.settle leaves about the passing side
_REWORDED_CONFIDENCE = 0.8  # a guess at how often another message from one function is the same bug
_OVERRULED_CONFIDENCE = 0.9  # a guess too: no run measures how often a person's verdict is right


@dataclass(frozen=True)
class Results:
    """What each stage returned. A stage that did not run leaves its default."""

    bug_range: BugRange
    sides: Sides | None = None
    conditions: Conditions = field(default_factory=Conditions)
    culprit: CulpritResult = field(default_factory=CulpritResult)
    nightly: Window | None = None
    reworded_in: Cell | None = None
    instead: dict[str, str] = field(default_factory=dict)  # what to use for a yanked release
    follow_up: FollowUp = field(default_factory=FollowUp)


def no_answer(package: str | None, why: str, advice: str | None = None) -> Finding:
    """For a job whose search could not begin."""
    return Finding(
        kind=Kind.INCONCLUSIVE, package=package, summary=_joined(why, advice), advice=advice
    )


def verification_finding(state: SearchState, verified: Verified) -> Finding:
    return Finding(
        kind=Kind.VERIFICATION,
        package=state.space.package,
        summary=verified.summary,
        verdict=verified.verdict,
        symptom=state.detector.description(),
        output=verified.run and output_tail(verified.run),
    )


def build_finding(
    state: SearchState, results: Results | None, readings: list[SearchState], device: DeviceResult
) -> Finding:
    """`results` is None if no cell showed the bug."""
    space = state.space
    if not results:
        fields, notes = unreproduced(state), []
    elif not results.sides:
        fields, notes = _unsettled(state, results.bug_range), _on_rates(results.bug_range)
    else:
        fields, notes = _answer(state, results, results.sides), _notes(state, results)
    fields = as_answer_to_report(
        state, readings, _unless_at_import(state, fields | {"notes": notes})
    )
    notes = [*fields.pop("notes", ()), *device.notes, *general_notes(state), *space.notes]
    fields["summary"] = _joined(fields["summary"], device.summary, fields.get("advice"))
    if "workarounds" in fields:
        fields["conditions"] = {**fields["conditions"], **device.conditions}
        fields["workarounds"] += device.workarounds
    if fields["kind"] is Kind.NOT_REPRODUCED or fields.get("readings"):
        notes += differences_from_reporter(state)
    others = other_bugs(state, results.bug_range.line if results else space.line)
    fields["confidence"] = round(min(fields.get("confidence", 0), _MOST_CONFIDENCE), 4)
    return Finding(
        **fields,
        package=space.package,
        over=space.over,
        symptom=state.detector.description(),
        other_bugs=[
            other
            for other in others
            if other.signature != fields.get("signature") or fields.get("readings")
        ],
        notes=list(dict.fromkeys(notes)),
    )


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def _unless_at_import(state: SearchState, fields: Fields) -> Fields:
    """If no release can even be imported, the fault is likelier ours than the package's."""
    runs = [run for cell in state.evidence for run in state.runs(cell, Detection.BUG)]
    signature = signature_of(runs[0]) if runs else None
    criteria = state.space.criteria
    if (
        not (signature and signature.is_at_import)
        or (criteria.expect or criteria.reported_error)
        or any(state.tally(cell).passes for cell in state.evidence)
    ):
        return fields
    return {
        "kind": Kind.INCONCLUSIVE,
        "summary": f"The script stops at an import on every release tried ({signature}).",
        "advice": "Try another --python, or give --expect if that is the bug.",
        "signature": str(signature),
        "output": output_tail(runs[0]),
    }


def _answer(state: SearchState, results: Results, sides: Sides) -> Fields:
    bug_range, conditions, over = results.bug_range, results.conditions, state.space.over
    start, end = bug_range.main.start, bug_range.main.end
    # A fix that coincides with a change of Python is not claimed.
    end = end if end and end.settled and end not in bug_range.confounded else None
    fixed_in = state.value(end.good) if end and end.good else None
    edges = [sides.good, sides.bad, *((end.bad, end.good) if end and end.good else ())]
    overruled = [*dict.fromkeys(state.value(c) for c in edges if c and state.is_overruled(c))]
    workarounds = []
    if fixed_in and fixed_in not in overruled:
        workarounds.append(f"Upgrade to {_to_install(state, results, fixed_in)}.")
    workarounds += [f"Run with {setting(*pair)}." for pair in conditions.passing.items()]
    fields = _failure(state, bug_range, sides.passing, sides.bad) | {
        "fixed_in": fixed_in,
        "conditions": conditions.failing,
        "culprit": results.culprit.culprit,
        "nightly": results.nightly,
        "change": results.follow_up.change.change,
        "fix": results.follow_up.fix.change,
        "shrunk_script": results.follow_up.shrunk.script,
        "shrunk_test": results.follow_up.shrunk.test,
        "confidence": (end.confidence if end else 1)
        * (start.confidence if start else _TODAY_CONFIDENCE)
        * (_REWORDED_CONFIDENCE if is_reworded(state, sides.bad) else 1)
        * (_OVERRULED_CONFIDENCE if overruled else 1),
    }
    if not start:
        fields["kind"] = Kind.DEPENDENCY
    elif not sides.good and conditions.failing and (bug_range.python_contrast or not fixed_in):
        fields |= {"kind": Kind.ENVIRONMENT, "culprit": conditions.python_culprit()}
    else:
        last_good, first_bad = sides.good and state.value(sides.good), state.value(sides.bad)
        own = Culprit(package=over, last_good=last_good, first_bad=first_bad)
        fields |= {
            "kind": Kind.REGRESSION if last_good else Kind.NEVER_WORKED,
            "last_good": last_good,
            "first_bad": first_bad,
            "untested": [*map(state.value, start.untested)],
            "windows": _windows(state, bug_range),
        }
        if not last_good:
            fields["culprit"] = conditions.python_culprit() or own
        else:
            fields |= {"culprit": own} if over != state.space.package else {}
            workarounds += [f"Use {_to_install(state, results, last_good)}."] * (
                last_good not in overruled
            )
    fields["workarounds"] = [*workarounds, *results.culprit.workarounds]
    shown = bug_range.python_contrast[0] if start and bug_range.python_contrast else sides.bad
    summary = summary_of(state, fields, conditions, state.value(shown))
    if start and results.reworded_in:
        later = state.value(results.reworded_in)
        summary += f" Before {later} the error has other words: if that is another bug, "
        summary += f"this one starts in {later}."
    if overruled:
        summary += f" This rests on an overrule of {' and '.join(overruled)}, not on runs."
    return fields | {"summary": summary}


def _to_install(state: SearchState, results: Results, value: str) -> str:
    over = state.space.over
    return setting(over, [recommended(state, over, value, results.instead.get(value))])


def _unsettled(state: SearchState, bug_range: BugRange) -> Fields:
    start = bug_range.main.start
    summary, advice = why_unsettled(state, bug_range)
    if all(map(state.is_overruled, bug_range.failing)):
        summary = "Only an overrule says that the bug shows, and that cannot tell its cause."
    fields: Fields = {"kind": Kind.INCONCLUSIVE, "summary": summary, "advice": advice}
    if start and start.settled and unrun_good_claim(state, bug_range):
        fields["untested"] = [*map(state.value, start.untested)]
    elif start:
        fields["remaining"] = start.remaining
    return fields | _failure(state, bug_range, None, bug_range.failing[0])


def _failure(state: SearchState, bug_range: BugRange, good: Cell | None, bad: Cell) -> Fields:
    """How the bug shows, and how often."""
    fields: Fields = {}
    if (tally := bug_range.known_runs.bad).runs:
        fields["failure_rate"] = round(tally.failures / tally.runs, 3)
    if failures := state.runs(bad, Detection.BUG):
        fields |= {
            "signature": state.detector.reason(failures[0]),
            "output": output_tail(failures[0]),
        }
        if passes := good and state.runs(good, Detection.PASS):
            fields |= state.detector.contrast(passes, failures)
    return fields


def _windows(state: SearchState, bug_range: BugRange) -> list[Window]:
    return [
        Window(
            last_good=start.good and state.value(start.good),
            first_bad=state.value(start.bad),
            fixed_in=state.value(end.good) if end and end.settled and end.good else None,
        )
        for start, end in ((window.start, window.end) for window in bug_range.windows)
        if start
    ]


def _notes(state: SearchState, results: Results) -> list[str]:
    bug_range, sides = results.bug_range, results.sides
    start, end = bug_range.main.start, bug_range.main.end
    notes = [*results.conditions.notes, *_on_rates(bug_range)]
    if sides and sides.passing and not state.space.criteria.slower_than:
        passes = state.runs(sides.passing, Detection.PASS)[:1]
        hangs = [r for r in state.runs(sides.bad, Detection.BUG) if r.ending is Ending.TIMED_OUT]
        if passes and hangs and passes[0].seconds > hangs[0].seconds / 2:
            notes.append("Passing runs come close to the time-out, so this may be a slowdown.")
    if sides and is_reworded(state, sides.bad) and not results.reworded_in:
        notes.append(
            f"{state.value(sides.bad)} raises the error from the same function, in other words. "
            "It may be another bug."
        )
    if end and end.good and end in bug_range.confounded:
        fix = state.value(end.good)
        notes.append(f"{fix} passes, but on another Python, which may be the reason.")
    elif end and not end.settled:
        notes.append("The search for a fix was not finished.")
    elif end and end.untested:
        unknown = span([*map(state.value, end.untested)])
        notes.append(f"Whether the bug is still in {unknown} could not be judged.")
    if skipped := start and sum(not state.is_tried(cell) for cell in start.untested):
        notes.append(
            f"{skipped} of the untested releases were not run: those around them cannot be judged."
        )
    notes += [*results.culprit.notes, *results.follow_up.notes]
    if state.ran_out_of_budget:
        notes.append("The budget ran out before every check was made.")
    elif state.space.prereleases is not None and start and start.good and not results.nightly:
        low, high = state.value(start.good), state.value(start.bad)
        notes.append(f"The index has no usable pre-release between {low} and {high}.")
    return notes


def _on_rates(bug_range: BugRange) -> list[str]:
    good = bug_range.known_runs.good
    note = f"The script also fails now and then on good releases: {good.failures} of {good.runs}"
    return [f"{note} runs."] if good.failures else []
