"""Finds where the error got today's words, if the first bad release raises it in others.

The same error from the same function is usually one bug that was reworded, but may be two. If a
release between them passes, they become two windows. If none does, the finding gives both starts.
"""

from bisectrix.detect.detector import Detection
from bisectrix.judge.reported_error import is_similar
from bisectrix.judge.signatures import signature_of
from bisectrix.model.cell import Cell
from bisectrix.model.symptom import Failure
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.bug_range import BugRange


def find_rewording(state: SearchState, bug_range: BugRange) -> Cell | None:
    """The first release that was seen to use the symptom's own words."""
    own = next((cell for cell in bug_range.failing if not is_reworded(state, cell)), None)
    if not own or own == bug_range.failing[0]:
        return None
    line, before = bug_range.line, bug_range.failing[bug_range.failing.index(own) - 1]
    between = line[line.index(before) + 1 : line.index(own)]
    if untried := [cell for cell in between if not state.is_tried(cell)]:
        state.ask([untried[len(untried) // 2]], "Looking for where the error's words change")
    return own


def is_reworded(state: SearchState, cell: Cell) -> bool:
    """Whether its failure has only the type and the place in common with the symptom."""
    symptom, runs = state.choice.symptom, state.runs(cell, Detection.BUG)
    signature = signature_of(runs[0]) if runs else None
    if not isinstance(symptom, Failure) or not signature or not signature.function:
        return False
    return not is_similar(symptom.message, signature.message)
