"""Prefers a known bug of the script to a choice that a short range has misled."""

from collections.abc import Sequence
from dataclasses import replace

from bisectrix.judge.choose.choice import Certainty, Choice
from bisectrix.judge.verdicts import BUG, PASS, Judge
from bisectrix.model.evidence import Evidence
from bisectrix.model.symptom import ChangedOutput, Symptom


def with_known_bugs(own: Choice, known: Sequence[Symptom], evidence: Evidence) -> Choice:
    """A range that begins inside a bug of the output shows no change, or only the fix."""
    if own.symptom and not isinstance(own.symptom, ChangedOutput):
        return own
    ours = Judge(own.symptom, evidence)
    runs = [(cell, run) for cell, observed in evidence.items() for run in observed.runs]
    for symptom in known:
        theirs = Judge(symptom, evidence)
        taken_for = {ours.check(*pair) for pair in runs if theirs.check(*pair) is BUG}
        if PASS in taken_for and BUG not in taken_for:
            return replace(own, symptom=symptom, certainty=Certainty.WEAK)
    return own
