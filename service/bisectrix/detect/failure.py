"""Detects an exception, a crash, a hang or an exit code, though releases reword or move it."""

import re
from collections.abc import Iterable

from bisectrix.detect.detector import Detection, Detector
from bisectrix.judge.reported_error import is_similar
from bisectrix.judge.signatures import is_tool_report, signature_of
from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence
from bisectrix.model.symptom import Failure
from bisectrix_runner.contract import Run

_INCIDENTAL = re.compile(r"0x[0-9a-f]+|(?<![\w.])/[\w./+-]+|\d+|did you mean.*")

Family = frozenset[Failure]  # the forms that one bug takes


class FailureDetector(Detector):
    runs_to_confirm = 3

    def __init__(self, symptom: Failure, evidence: Evidence) -> None:
        self._symptom = symptom
        seen = failures_in(evidence)
        if symptom.is_quoted:
            seen = [one for one in seen if is_similar(symptom.message, one.message)]
        self._family = families([symptom, *seen])[symptom]

    def shows_bug(self, cell: Cell, run: Run) -> bool:
        signature = signature_of(run)
        return signature is not None and signature.failure in self._family

    def check(self, cell: Cell, run: Run) -> Detection:
        found, signature = super().check(cell, run), signature_of(run)
        # Once its crash is fixed, a checker still exits with an error for what it finds.
        is_complaint = signature and signature.name.startswith("Exit code") and is_tool_report(run)
        is_fixed = found is Detection.OTHER and self._symptom.is_quoted and is_complaint
        return Detection.PASS if is_fixed else found

    def description(self) -> str:
        failure = self._symptom
        return "The script ends with " + ": ".join(filter(None, [failure.name, failure.message]))


def failures_in(evidence: Evidence) -> list[Failure]:
    runs = (run for observed in evidence.values() for run in observed.runs)
    return [signature.failure for signature in map(signature_of, runs) if signature]


def families(failures: Iterable[Failure]) -> dict[Failure, Family]:
    """For each failure, all that are the same bug, directly or through one another."""
    groups: list[set[Failure]] = []
    for failure in set(failures):
        joined = [one for one in groups if any(_is_same_bug(failure, other) for other in one)]
        groups = [one for one in groups if one not in joined] + [{failure}.union(*joined)]
    return {failure: family for family in map(frozenset, groups) for failure in family}


def _is_same_bug(one: Failure, other: Failure) -> bool:
    """A release may reword an error or move it, but not both."""
    if (one.name, one.statements) != (other.name, other.statements):
        return False
    if one.origin and one.origin == other.origin:
        return True
    if not (one.origin and other.origin) and one.message and other.message:
        return is_similar(one.message, other.message)
    return _wording(one) == _wording(other)


def _wording(failure: Failure) -> str:
    return _INCIDENTAL.sub("#", failure.message.lower()).rstrip(". #")
