"""Detects the changed output of a script that only prints."""

from collections.abc import Sequence
from typing import Any

from bisectrix.detect.detector import Detection, Detector
from bisectrix.judge.masks import Output, masked_lines, overlap, printed, tokens_of
from bisectrix.judge.signatures import signature_of
from bisectrix.judge.text import excerpt, one_line, plain
from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence
from bisectrix.model.finding import Outputs
from bisectrix.model.symptom import ChangedOutput
from bisectrix_runner.contract import Ending, Run

_LINES_OF_CONTEXT = 10


class ChangedOutputDetector(Detector):
    """Looks only at the tokens in which the bad output differs from the good one."""

    # A script that prints one of two random values does so six times alike once in 32 tries.
    runs_to_confirm = runs_to_compare = 6

    def __init__(self, symptom: ChangedOutput, evidence: Evidence) -> None:
        self._symptom, self._evidence = symptom, evidence
        self._good, self._bad = (
            Output(masked_lines(Run(Ending.EXITED, 0, stdout=side.text)), side.versions)
            for side in (symptom.good, symptom.bad)
        )

    def check(self, cell: Cell, run: Run) -> Detection:
        if signature_of(run):
            return Detection.OTHER
        symptom = self._symptom
        output = Output(masked_lines(run), {**cell.axes, **self._evidence[cell].versions})
        if not overlap(symptom.positions, self._bad.differences(output)):
            return Detection.BUG
        if not overlap(symptom.positions, self._good.differences(output)):
            return Detection.PASS
        # A third output is no fix; but before the bug, it is still a release without it.
        is_before = cell.axes.get(symptom.over) in symptom.before and not cell.is_experiment
        return Detection.PASS if is_before else Detection.OTHER

    def reason(self, run: Run) -> str:
        line = self._first_new_line(printed(run))
        return f"Prints {line}" if line else "Prints less"

    def description(self) -> str:
        line = self._first_new_line(self._symptom.bad.text)
        return f"The script's output changes: it prints {line or 'less'}"

    def contrast(self, good: Sequence[Run], bad: Sequence[Run]) -> dict[str, Any]:
        return {"outputs": side_by_side(good[0], bad[0])}

    def _first_new_line(self, text: str) -> str:
        """As the script wrote it, without masks."""
        masked = self._bad.lines
        changed = {masked[n] for n, _ in self._symptom.positions if n < len(masked)}
        lines, old = plain(text).split("\n"), set(plain(self._symptom.good.text).split("\n"))
        exact = [line for line in lines if tokens_of(line) in changed]
        new = exact or [line for line in lines if line.strip() and line not in old]
        return one_line(new[0]) if new else ""


def side_by_side(good: Run, bad: Run) -> Outputs:
    """A screenful of each, from just above the first line that differs."""
    before, after = plain(printed(good)), plain(printed(bad))
    pairs = zip(before.split("\n"), after.split("\n"), strict=False)
    first = next((number for number, (a, b) in enumerate(pairs) if a != b), 0)
    start = max(0, first - _LINES_OF_CONTEXT)
    return Outputs(good=excerpt(before, start), bad=excerpt(after, start))
