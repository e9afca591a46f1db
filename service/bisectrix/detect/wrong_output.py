"""Detects the wrong output that a report quotes."""

from collections.abc import Sequence
from typing import Any

from bisectrix.detect.changed_output import side_by_side
from bisectrix.detect.detector import Detection, Detector
from bisectrix.judge.quoted_output import Match, is_past, match_of
from bisectrix.judge.signatures import is_tool_report, signature_of
from bisectrix.judge.text import one_line
from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence
from bisectrix.model.reading import ECHO
from bisectrix.model.symptom import WrongOutput
from bisectrix_runner.contract import Run


class WrongOutputDetector(Detector):
    """The quoted output is the bad side and the expected one the good side, in any order of time.

    What a third output means depends on what the other releases print, so that is read first.
    """

    def __init__(self, symptom: WrongOutput, evidence: Evidence) -> None:
        self._symptom = symptom
        runs = [(cell, run) for cell, observed in evidence.items() for run in observed.runs]
        # What is printed beside the wrong output, as by a line that works, is no sign of a fix.
        is_apart = symptom.actual.strip(".") not in symptom.expected and (
            symptom.expected.strip(".") not in symptom.actual
        )
        if is_apart and any(self._prints_both(run) for _, run in runs):
            self._symptom = symptom.model_copy(update={"expected": ""})
        self._saw_expected = any(self._is_expected(run) for _, run in runs)
        quoted = [(self._match(run), run) for _, run in runs if not self._is_expected(run)]
        # Pasting loses spaces, so they count only if some run prints the very ones that are quoted.
        closest = max((match for match, _ in quoted), default=Match.NONE)
        self._enough = max(Match.SPACING, min(closest, Match.ROUNDING))
        self._endings = {_ending(run) for match, run in quoted if match >= self._enough}
        self._saw_real_change = any(
            self._is_expected(run) or (self._ran_to_its_end(run) and not self._match(run))
            for cell, run in runs
            if not self._is_older(cell)
        )

    def check(self, cell: Cell, run: Run) -> Detection:
        if self._is_expected(run):
            return Detection.PASS
        match = self._match(run)
        if match >= self._enough:
            return Detection.BUG
        if not self._ran_to_its_end(run):
            return Detection.OTHER
        if not self._symptom.actual:
            is_other_form = match_of(run, self._symptom.expected)
            return Detection.BUG if self._saw_expected and not is_other_form else Detection.OTHER
        if match and self._saw_real_change and self._endings:
            # Beside a real change, other brackets are the same wrong value in another format.
            return Detection.BUG if self._is_older(cell) else Detection.OTHER
        return Detection.OTHER if self._saw_expected and self._endings else Detection.PASS

    def reason(self, run: Run) -> str:
        symptom = self._symptom
        return f"Prints {_brief(symptom.actual)}" if symptom.actual else "Prints something else"

    def description(self) -> str:
        actual, expected = _brief(self._symptom.actual), _brief(self._symptom.expected)
        if not actual:
            return f"The script does not print {expected}"
        return f"The script prints {actual}" + (f" in place of {expected}" if expected else "")

    def contrast(self, good: Sequence[Run], bad: Sequence[Run]) -> dict[str, Any]:
        return {"outputs": side_by_side(good[0], bad[0])}

    def _match(self, run: Run) -> Match:
        return match_of(run, self._symptom.actual)

    def _prints_both(self, run: Run) -> bool:
        return min(self._match(run), match_of(run, self._symptom.expected)) >= Match.EXACT

    def _is_expected(self, run: Run) -> bool:
        """If both match, as when one holds the other, the closer and then the longer decides."""
        actual, expected = self._symptom.actual, self._symptom.expected
        match = match_of(run, expected)
        return match >= Match.SPACING and (match, len(expected)) > (self._match(run), len(actual))

    def _ran_to_its_end(self, run: Run) -> bool:
        """A linter or a test run exits with an error with the bug and without it."""
        signature = signature_of(run)
        if not signature or is_tool_report(run) or is_past(run, self._symptom.actual):
            return True
        return _ending(run) in self._endings and not (signature.setup or signature.missing_name)

    def _is_older(self, cell: Cell) -> bool:
        return cell.axes.get(self._symptom.over) in self._symptom.before


def _ending(run: Run) -> str:
    signature = signature_of(run)
    return signature.name.rstrip("0123456789") if signature else ""


def _brief(quoted: str) -> str:
    """Without the wildcards at its ends, and the statements that a session's script echoes."""
    lines = (line for line in quoted.split("\n") if not line.startswith(ECHO))
    return one_line(" ".join(lines).strip().removeprefix("...").removesuffix("..."))
