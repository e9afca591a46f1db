"""Detects code that is accepted although it should raise an error."""

from dataclasses import dataclass

from bisectrix.detect.detector import Detection, Detector
from bisectrix.judge.quoted_output import Match, match_of
from bisectrix.judge.reported_error import error_type, line_with_error
from bisectrix.judge.signatures import signature_of
from bisectrix.model.cell import Cell
from bisectrix.model.symptom import MissingError
from bisectrix_runner.contract import Ending, Run


@dataclass
class MissingErrorDetector(Detector):
    symptom: MissingError

    def check(self, cell: Cell, run: Run) -> Detection:
        signature, actual = signature_of(run), self.symptom.actual
        # The reporter can only guess at the message, so the type alone counts.
        wanted = error_type(self.symptom.expected)
        if signature and (signature.setup or signature.missing_name):
            return Detection.OTHER
        if line_with_error(run, wanted) if wanted else signature and run.ending is Ending.EXITED:
            return Detection.PASS
        if signature or (actual and match_of(run, actual) < Match.SPACING):
            return Detection.OTHER
        return Detection.BUG

    def reason(self, run: Run) -> str:
        return f"Raises no {error_type(self.symptom.expected) or 'error'}"

    def description(self) -> str:
        return f"The script ends without {error_type(self.symptom.expected) or 'an error'}"
