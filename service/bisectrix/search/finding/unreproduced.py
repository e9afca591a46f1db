"""What to say when no cell showed the bug: what was covered, or what was missing."""

from collections import Counter
from typing import Any

from bisectrix.detect.detector import Detection
from bisectrix.judge.setup_failures import BROKEN_SCRIPT
from bisectrix.judge.signatures import signature_of
from bisectrix.judge.text import output_tail
from bisectrix.model.cell import Cell
from bisectrix.model.finding import Kind
from bisectrix.search.bisect.posterior import FAILURE_RATES
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.lines import TODAY
from bisectrix.search.wording import counted, sentence, setting, settings

Fields = dict[str, Any]  # of a Finding, by name

_CURE_OUTPUT = "Assert what is right, or give --expect."
_WINDOW_GOES_ON = 0.8  # from one release to the next, for a bug that gets fixed


def unreproduced(state: SearchState) -> Fields:
    line = state.space.line
    placed = [cell for cell in state.evidence if state.lines.place(cell)]
    if not any(state.tally(cell).passes for cell in placed):
        return _nothing_passed(state)
    if once := [cell for cell in placed if state.tally(cell).failures]:
        [run] = state.runs(once[0], Detection.BUG)
        return {
            "kind": Kind.INCONCLUSIVE,
            "summary": f"One run in {state.tally(once[0]).runs} failed on "
            f"{setting(state.space.over, [state.value(once[0])])}, which is too rare to "
            "bisect. Have the script try many times in one run.",
            "signature": state.detector.reason(run),
            "output": output_tail(run),
        }
    if state.space.only_defines:
        return {
            "kind": Kind.INCONCLUSIVE,
            "summary": "No run fails, but the script only defines things and calls none of them.",
            "advice": "Add the call that shows the bug, or name the function test_something.",
        }
    if doubt := _doubt_about_output(state):
        return {"kind": Kind.INCONCLUSIVE, "summary": doubt, "advice": _CURE_OUTPUT}
    passing = [cell for cell in line if state.tally(cell).passes]
    covered = f"{len(passing)} of {counted(len(line), 'release')}"
    untested = [state.value(cell) for cell in line if state.is_unjudgeable(cell)]
    claim = state.lines.bad
    if claim is not None and (unrun := unrun_claim(state, line[claim], "bad")):
        summary = f"The bug did not show on {covered}, but {unrun[0]}"
        return {
            "kind": Kind.INCONCLUSIVE,
            "untested": untested,
            "summary": summary,
            "advice": unrun[1],
        }
    if state.ran_out_of_budget and not all(map(state.is_tried, line)):
        return {
            "kind": Kind.INCONCLUSIVE,
            "summary": f"The search was not finished. There was no sign of the bug in {covered}.",
            "advice": "The budget ran out: raise it, or narrow --range.",
        }
    places = [(state.lines.place(c), state.tally(c).passes) for c in state.evidence]
    runs = sum(passes for place, passes in places if place and place.variation != TODAY)
    today = sum(bool(passes) for place, passes in places if place and place.variation == TODAY)
    ends = [state.value(line[0]), state.value(line[-1])]
    from_to = setting(state.space.over, [" to ".join(dict.fromkeys(ends))])
    ratio = state.space.criteria.slower_than
    summary = f"No release is {ratio:g} times slower" if ratio else "The bug did not show"
    if ratio := state.space.criteria.more_memory_than:
        summary = f"No release needs {ratio:g} times more memory"
    summary += f" in {counted(runs, 'run')} on {covered} ({from_to})"
    if today:
        summary += f", nor on {today} with today's dependencies"
    gap = f" {counted(len(untested), 'release')} could not be judged." if untested else ""
    return {
        "kind": Kind.NOT_REPRODUCED,
        "untested": untested,
        # From even odds that there is a bug.
        "confidence": 1 / (1 + _chance_of_a_miss(state)),
        "summary": f"{summary}.{gap}",
    }


def unrun_claim(state: SearchState, cell: Cell, word: str) -> tuple[str, str] | None:
    """A reporter is not contradicted about a release that could not be run."""
    hole = state.observed(cell).hole
    if not hole or state.tally(cell).runs:
        return None
    # Which side a report means is only our reading of it.
    role = "which the report names" if state.reading else f"reported as {word}"
    return f"{state.value(cell)}, {role}, could not be run.", sentence(hole.reason)


def _chance_of_a_miss(state: SearchState) -> float:
    """That a bug somewhere in the range would have passed every run that was made.

    Summed over its failure rate and its first release. Half of the bugs are never fixed; the others
    go on to each next release with the chance _WINDOW_GOES_ON.
    """
    passes = [state.tally(cell).passes for cell in state.space.line]
    chance = 0.0
    for rate, prior in FAILURE_RATES.items():
        unfixed = fixed = 1.0
        for count in reversed(passes):
            hides = (1 - rate) ** count
            unfixed *= hides
            fixed = hides * (1 - _WINDOW_GOES_ON + _WINDOW_GOES_ON * fixed)
            chance += prior * (unfixed + fixed) / (2 * len(passes))
    return chance


def _doubt_about_output(state: SearchState) -> str | None:
    comparison = state.choice.comparison
    if cell := comparison.unstable_cell:
        release = setting(state.space.over, [state.value(cell)])
        return f"No run fails, and the output differs between runs of {release}."
    if comparison.scattered:
        return "No run fails, and the output differs on most releases."
    if variation := comparison.variation:
        changed = settings({axis: [value] for axis, value in variation.axes})
        return f"No run fails, and the output differs with {changed}."
    return None


def _nothing_passed(state: SearchState) -> Fields:
    line = state.space.line
    claimed = [] if state.lines.bad is None else [line[state.lines.bad]]
    runs = [run for cell in [*claimed, *line[::-1]] for run in state.runs(cell, Detection.OTHER)]
    failures = [(signature, run) for run in runs if (signature := signature_of(run))]
    holes = Counter(hole.reason for cell in line[::-1] if (hole := state.observed(cell).hole))
    untested = [state.value(cell) for cell in line if state.is_unjudgeable(cell)]
    fields: Fields = {"kind": Kind.INCONCLUSIVE, "untested": untested}
    if failures:
        signature, run = next((pair for pair in failures if pair[0].setup), failures[0])
        fields |= {"signature": str(signature), "output": output_tail(run)}
        if setup := signature.setup:
            lack = "" if setup == BROKEN_SCRIPT else f" because it lacks {setup.lack}"
            summary = f"The script fails on every release tried{lack} ({signature})."
            advice = setup.cure
        else:
            summary = "No release tried passes, and none shows the bug: they fail with "
            summary += sentence(str(signature))
            advice = "Fix the script, or say what the bug prints with --expect."
    elif state.ran_out_of_budget:
        summary, advice = "No release was judged.", "The budget ran out: raise it."
    elif holes:
        summary, advice = "No release could be run.", sentence(holes.most_common(1)[0][0])
    else:
        summary, advice = "No release can be judged.", "Widen --range."
    return fields | {"summary": summary, "advice": advice}
