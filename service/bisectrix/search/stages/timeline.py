"""What each release did, and where that changes among the releases next to the bug."""

import re
from itertools import groupby, pairwise

from bisectrix.judge.descriptions import PASSES, Worded
from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell, Verdict
from bisectrix.model.finding import Stretch
from bisectrix.model.lines import Line
from bisectrix.model.symptom import Failure, Mismatch
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.bug_range import BugRange

_INCIDENTAL = re.compile(r"0x[0-9a-f]+|(?<![\w.])/[\w./+-]+|(?<=python)3[\d.]+")
_MOST_ERRORS = 4  # beyond that the message holds something random


def timeline_of(state: SearchState, line: Line) -> list[Stretch]:
    each = filter(None, (_stretch_of(state, cell) for cell in line))
    groups = ([*group] for _, group in groupby(each, lambda one: _key(state, one)))
    return [group[-1].model_copy(update={"first": group[0].first}) for group in groups]


def place_changes_of_error(state: SearchState, bug_range: BugRange) -> None:
    """Between the last pass and the end of the bug, so that each error has its exact releases."""
    start, line = bug_range.main.start, bug_range.line
    if not isinstance(state.choice.symptom, Failure) or not start:
        return
    first = line.index(start.good) + 1 if start.good else line.index(start.bad)
    stretch = line[first : line.index(bug_range.failing[-1]) + 1]
    each = enumerate(_stretch_of(state, cell) for cell in stretch)
    keys = {at: _key(state, one) for at, one in each if one and one.verdict is not Verdict.PASS}
    for low, high in pairwise(keys) if len(set(keys.values())) <= _MOST_ERRORS else ():
        untried = [cell for cell in stretch[low + 1 : high] if not state.is_tried(cell)]
        if untried and keys[low][1] != keys[high][1]:
            state.ask([untried[len(untried) // 2]], "Looking for where the error changes")


def _stretch_of(state: SearchState, cell: Cell) -> Stretch | None:
    if not (judgement := state.observed(cell).runs and state.judge.judgement(cell)):
        return None
    release, outcome = state.value(cell), judgement.detail
    if passes := judgement.verdict is Verdict.PASS and state.runs(cell, Detection.PASS):
        is_failure = isinstance(state.choice.symptom, Failure)
        outcome = PASSES if is_failure else state.judge.reason(passes[0])
    stretch = Stretch(first=release, last=release, verdict=judgement.verdict, outcome=outcome)
    stretch.is_error = not isinstance(outcome, Worded)
    stretch.printed = outcome.output if isinstance(outcome, Worded) else ""
    return stretch


def _key(state: SearchState, one: Stretch) -> tuple[Verdict, str]:
    """Numbers tell outputs apart, but not errors, times or results on random input."""
    has_values = one.printed and not isinstance(state.choice.symptom, Mismatch)
    text = _INCIDENTAL.sub("", one.outcome)
    return one.verdict, text if has_values else re.sub(r"[\d.-]+|\s", "", text)
