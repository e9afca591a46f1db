"""Holds one job's runs and symptom against those of a bug that is already known."""

import re
from collections.abc import Iterator

from bisectrix.judge.descriptions import describe_symptom
from bisectrix.judge.errors import families, wording
from bisectrix.judge.signatures import Signature
from bisectrix.judge.verdicts import BUG, Judge
from bisectrix.model.cell import Cell
from bisectrix.model.errors import BadInput
from bisectrix.model.evidence import Evidence, Judgement
from bisectrix.model.symptom import Costlier, Failure, Symptom
from bisectrix_runner.contract import content_key

# What a misspelt name or a wrong call raises, and so does a release that is too old for the script.
_MISTAKE = re.compile(r"(?:Attribute|Import|ModuleNotFound|Name|Type)Error")


def symptom_key(symptom: Symptom | None) -> str:
    """Equal for symptoms that two jobs of one script chose alike, over whatever ranges."""
    if isinstance(symptom, Costlier):
        return "memory" if symptom.measure == "memory" else "time"
    statements = symptom.statements if isinstance(symptom, Failure) else ()
    return content_key(symptom and describe_symptom(symptom), statements)


def is_same_symptom(one: Symptom | None, other: Symptom | None) -> bool:
    """As far as that can be told without their runs."""
    if symptom_key(one) == symptom_key(other):
        return True
    if isinstance(one, Failure) and isinstance(other, Failure):
        return not (one.is_quoted or other.is_quoted) and other in families([one, other])[one]
    return False


def judge_again(symptom: Symptom | None, evidence: Evidence) -> dict[Cell, Judgement]:
    """Empty for a time, which counts only beside the others that were taken with it."""
    judge, cells = Judge(symptom, evidence), () if isinstance(symptom, Costlier) else evidence
    try:
        return {cell: found for cell in cells if (found := judge.judgement(cell))}
    except BadInput:  # the pattern takes too long on this output
        return {}


def clean_exit_passes(symptom: Symptom | None) -> bool:
    """Whether a run that ended well lacks it, whatever that run printed."""
    return isinstance(symptom, Failure) and not symptom.is_survived


def may_be_a_mistake(symptom: Symptom | None, evidence: Evidence) -> bool:
    """Nobody named this error, and the script's own code raises it."""
    if not isinstance(symptom, Failure) or symptom.is_quoted:
        return False
    functions = (error.function for error in _errors(symptom, evidence) if error)
    is_inside_package = any(one and not one.endswith("__getattr__") for one in functions)
    return bool(_MISTAKE.fullmatch(symptom.name)) and not is_inside_package


def error_traces(symptom: Symptom | None, evidence: Evidence) -> set[tuple[str, str]]:
    """How the bug shows whatever the script: an error's class and frames, and then its wording.

    The wording is empty where it would be the script's own, or could come from anywhere.
    """
    if isinstance(symptom, Costlier):
        return {(symptom_key(symptom), "")}
    traces = set()
    for error in _errors(symptom, evidence):
        if error and (inside := [f"{f.module}:{f.function}" for f in error.frames if f.module]):
            traces.add((" ".join([error.name, *inside]), wording(error.failure)))
        else:  # a failed assertion of the script is a wrong output too
            traces.add((error.name if error and error.name != "AssertionError" else "", ""))
    return traces


def _errors(symptom: Symptom | None, evidence: Evidence) -> Iterator[Signature | None]:
    """Of one run with the bug in each cell."""
    judge = Judge(symptom, evidence)
    for cell, observed in evidence.items():
        with_bug = (run for run in observed.runs if judge.check(cell, run) is BUG)
        if run := next(with_bug, None):
            yield judge.error_in(run)
