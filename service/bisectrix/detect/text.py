"""Detects text in a run's output, whatever the run's exit code."""

from dataclasses import dataclass

from bisectrix.detect.detector import Detection, Detector
from bisectrix.judge.reported_error import line_with_error
from bisectrix.judge.signatures import is_tool_report
from bisectrix.judge.text import matching_line
from bisectrix.judge.tracebacks import TRACEBACK_HEADING
from bisectrix.model.cell import Cell
from bisectrix.model.symptom import Message, Pattern
from bisectrix_runner.contract import Run


@dataclass
class PatternDetector(Detector):
    symptom: Pattern

    def shows_bug(self, cell: Cell, run: Run) -> bool:
        return matching_line(run, self.symptom.regex) is not None

    def reason(self, run: Run) -> str:
        return matching_line(run, self.symptom.regex) or ""

    def description(self) -> str:
        return f"The output matches the pattern {self.symptom.regex}"


@dataclass
class MessageDetector(Detector):
    symptom: Message

    def shows_bug(self, cell: Cell, run: Run) -> bool:
        return line_with_error(run, self.symptom.text) is not None

    def check(self, cell: Cell, run: Run) -> Detection:
        found = super().check(cell, run)
        if found is Detection.PASS and TRACEBACK_HEADING in run.stdout + run.stderr:
            return Detection.OTHER  # the script caught another error
        return Detection.PASS if found is Detection.OTHER and is_tool_report(run) else found

    def reason(self, run: Run) -> str:
        return line_with_error(run, self.symptom.text) or ""

    def description(self) -> str:
        return f"The script prints {self.symptom.text}"
