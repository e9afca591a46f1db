"""Looks for a cell that shows the bug, from the likeliest place to the least.

The order is the reported releases, the newest release, the other axes, and the range from coarse to
fine. Then come today's dependencies, and last the repeats that a flaky bug needs.
"""

import math
from collections.abc import Iterator

from bisectrix.judge.choose.choice import Certainty
from bisectrix.judge.choose.failures import FLUKE_RUNS
from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.setup_failures import NO_GPU
from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell, Verdict
from bisectrix.model.evidence import Evidence
from bisectrix.model.lines import TODAY, Line, Variation, is_feature_release
from bisectrix.model.symptom import ChangedOutput, Failure, Pattern
from bisectrix.search.bisect.spread import first_round, spread
from bisectrix.search.bisect.state import SearchState

# Each round has seconds to spend. They buy every release of a small package, and a few of torch.
_QUICK_SECONDS, _WIDE_SECONDS, _REPEAT_SECONDS = 15, 90, 60
_PATCH_SECONDS, _FULL_SECONDS = 600, 2400  # for patch releases, and for feature releases
_LEAST_RELEASES, _MOST_RELEASES = 3, 32
_NEAR = 2  # releases on each side of the reporter's, who may have misread their version
# A bug that strikes one time in five shows in 10 runs with a chance of 89%, and in 18 with 98%.
_NEIGHBOUR_RUNS, _FOCUS_RUNS, _EXHAUSTIVE_RUNS = 10, 18, 24
_CLAIM_RUNS = 8
# However costly they are: a harmless change of output must not hide a crash in one release.
_RELEASES_BEFORE_OUTPUT_CHANGE = 16
_DOING, _REPEATING = "Looking for the bug", "Repeating, in case the bug is flaky"


def reproduce(state: SearchState) -> Variation | None:
    """The line on which the bug shows, if there is one."""
    with state.meanwhile(first_round(state)):
        for needed, on_any_line in _rounds(state):
            variation, certainty = _line_with_bug(state), state.choice.certainty
            is_enough = certainty >= needed or certainty is Certainty.NONE  # then it was overruled
            if variation and is_enough and (on_any_line or variation != TODAY):
                break
    _repeat_reported_release(state)
    pair = state.choice.timed_pair
    if any(len(state.observed(cell).runs) < 3 for cell in pair):
        state.ask(pair, "Timing two releases in turn")
    return _line_with_bug(state)


def _rounds(state: SearchState) -> Iterator[tuple[Certainty, bool]]:
    """After each round, yields the certainty that is enough, and whether today's line counts."""
    lines, line, exhaustive = state.lines, state.space.line, state.space.exhaustive
    claims = [line[position] for position in lines.named]
    claimed = [] if lines.bad is None else [line[lines.bad]]
    state.ensure(claimed, 1, "Trying the reported release")
    # These symptoms need no good release to compare with, so that may never have to be built.
    is_plain = isinstance(state.choice.symptom, Failure | Pattern)
    if claimed and is_plain and state.tally(claimed[0]).failures:
        yield Certainty.SURE, False
    state.ensure(claims, 1, "Trying the reported releases")
    if claimed and not state.tally(claimed[0]).failures:
        state.ensure(claimed, 2, "Trying the reported release again")
    if claimed and state.tally(claimed[0]).failures:
        yield Certainty.SURE, False
    state.ensure(line[-1:], 1, "Trying the newest release")
    yield Certainty.SURE, False

    focus = state.reporters_cell
    for variation in lines.alternatives:
        with state.meanwhile(other.of(focus) for other in lines.alternatives):
            state.ensure([variation.of(focus)], 1, "Trying the other settings")
        yield Certainty.SURE, False
    if _no_runner_fits(state):
        return
    spread(state, line, _LEAST_RELEASES, _DOING)
    yield Certainty.SURE, False
    if wants_gpu(state.evidence):
        return
    if _only_setup_failures(state):
        spread(state, line, _count(state, _QUICK_SECONDS), _DOING)
        return
    if state.choice.comparison.kinds > 1:
        judged = [cell for cell in line if state.tally(cell).runs]
        state.ensure(judged[-1:], 2, "Checking that the output is repeatable")
    if claimed:
        state.ensure(_neighbours(state, _NEAR), 1, "Trying the releases next to the reported one")
    spread(state, line, _count(state, _WIDE_SECONDS), _DOING)
    if isinstance(state.choice.symptom, ChangedOutput) and not claimed:
        spread(
            state, line, _RELEASES_BEFORE_OUTPUT_CHANGE, "Checking that no release fails outright"
        )
    yield Certainty.WEAK, False

    # Without a dependency in the lock, today's cell is the same experiment.
    has_dependencies = any(
        set(observed.versions) - {state.space.package} for observed in state.evidence.values()
    )
    # There the bug would only show again where a person has overruled it.
    has_dependencies &= not any(
        state.runs(cell, Detection.BUG) for cell in filter(state.is_overruled, line)
    )
    if has_dependencies and claimed:
        state.ensure([TODAY.of(focus)], 1, "Trying today's dependencies")
        yield Certainty.WEAK, True
    if state.choice.certainty is Certainty.NO_EARLIER_PASS:
        _repeat(state, line, int(_QUICK_SECONDS / state.run_seconds(0)))
        yield Certainty.NO_EARLIER_PASS, True
    if state.builds_are_slow:
        state.ensure([focus], 4, _REPEATING)
    features = tuple(cell for cell in line if is_feature_release(state.value(cell)))
    spread(state, features, state.affordable(_FULL_SECONDS), _DOING)
    affordable = min(state.affordable(_PATCH_SECONDS), state.space.max_runs // 2)
    spread(state, line, len(line) if exhaustive else max(_LEAST_RELEASES, affordable), _DOING)
    yield Certainty.WEAK, True
    for variation in lines.alternatives:
        count = _count(state, _FULL_SECONDS / len(lines.alternatives))
        spread(state, lines.line(variation), count, "Trying the other settings")
        yield Certainty.WEAK, True
    if has_dependencies:
        count = len(line) if exhaustive else _LEAST_RELEASES
        spread(state, lines.line(TODAY), count, "Trying today's dependencies")
        yield Certainty.WEAK, True
    if not (state.space.criteria.slower_than or state.space.criteria.more_memory_than):
        _repeat_for_a_flaky_bug(state)


def _neighbours(state: SearchState, distance: int) -> list[Cell]:
    """Of the reporter's release, the nearest first."""
    line, at = state.space.line, state.lines.position(state.reporters_cell)
    around = (at + side * step for step in range(1, distance + 1) for side in (-1, 1))
    return [line[position] for position in around if 0 <= position < len(line)]


def _repeat_for_a_flaky_bug(state: SearchState) -> None:
    space, affordable = state.space, int(_REPEAT_SECONDS / state.run_seconds(0))
    runs = _EXHAUSTIVE_RUNS if space.exhaustive else min(affordable, _FOCUS_RUNS)
    state.ensure([state.reporters_cell], runs, _REPEATING)
    if space.exhaustive:
        _repeat(state, space.line, space.max_runs)
    elif state.lines.bad is not None:
        near = [cell for cell in _neighbours(state, 1) if state.is_tried(cell)]
        state.ensure(near, min(affordable // 2, _NEIGHBOUR_RUNS), _REPEATING)
    else:
        # The same number of runs, but nothing says where to spend them.
        tried = tuple(cell for cell in space.line[:-1] if state.tally(cell).passes)
        extra = min(affordable, 2 * (_NEIGHBOUR_RUNS - 1))
        sample = tried[:: -math.ceil(len(tried) / extra)][::-1] if tried and extra else ()
        _repeat(state, sample, extra)


def _repeat_reported_release(state: SearchState) -> None:
    """A failure elsewhere may be another bug, if the reporter's own is flaky."""
    claim = state.lines.bad
    if claim is not None and state.choice.is_unquoted_failure and _line_with_bug(state) != TODAY:
        cell = state.space.line[claim]
        if not state.tally(cell).failures:
            runs = min(int(_QUICK_SECONDS / state.run_seconds(0)), _CLAIM_RUNS)
            state.ensure([cell], runs, "Trying the reported release again")


def _count(state: SearchState, seconds: float) -> int:
    return max(_LEAST_RELEASES, min(state.affordable(seconds), _MOST_RELEASES))


def _repeat(state: SearchState, line: Line, extra: int) -> None:
    """At most so many more runs, in rounds over the releases that passed, newest first."""
    passing = [cell for cell in reversed(line) if state.tally(cell).passes]
    passing = [cell for cell in passing if state.can_run(cell)]
    if passing:
        rounds = min(1 + min(extra, state.space.max_runs // 2) // len(passing), _EXHAUSTIVE_RUNS)
        runs = {cell: len(state.observed(cell).runs) for cell in passing}
        behind = sorted((cell for cell in passing if runs[cell] < rounds), key=runs.__getitem__)
        state.ask(behind[: state.space.slots], _REPEATING)


def _line_with_bug(state: SearchState) -> Variation | None:
    """The first line with the bug. One failure beside passes counts only if it comes again."""
    failing = {
        cell: place.variation
        for cell in state.evidence
        if state.tally(cell).failures and (place := state.lines.place(cell))
    }
    if len(failing) == 1:
        [cell] = failing
        tally = state.tally(cell)
        if tally.failures == 1 and tally.passes:
            state.ensure([cell], FLUKE_RUNS, "Checking that the failure comes again")
            return None
    return next((v for v in state.lines.variations if v in failing.values()), None)


def wants_gpu(evidence: Evidence) -> bool:
    """Every run failed because it had no GPU."""
    signatures = [signature_of(run) for observed in evidence.values() for run in observed.runs]
    return bool(signatures) and all(s is not None and s.setup == NO_GPU for s in signatures)


def _only_setup_failures(state: SearchState) -> bool:
    signatures = [signature_of(run) for seen in state.evidence.values() for run in seen.runs]
    return all(signatures) and any(signature and signature.setup for signature in signatures)


def _no_runner_fits(state: SearchState) -> bool:
    holes = [observed.hole for observed in state.evidence.values() if not observed.runs]
    reasons = [hole.reason for hole in holes if hole and hole.verdict is Verdict.UNRUNNABLE]
    has_runs = len(holes) < len(state.evidence)
    return not has_runs and len(reasons) >= _LEAST_RELEASES and len(set(reasons)) == 1
