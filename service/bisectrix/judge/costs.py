"""Reads what a run cost: its memory, or its time by the clock or as the script printed it."""

import re
from collections.abc import Callable, Iterable

from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.text import per_run, plain
from bisectrix_runner.contract import Ending, Run

_LEAST = 1e-12  # so that a printed time of zero can be divided by
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0}
_UNIT_WORDS = {"nano": "ns", "micro": "us", "milli": "ms", "nsec": "ns", "usec": "us", "msec": "ms"}
_WITH_UNIT = re.compile(
    rf"(?<![\w.])({NUMBER}) ?((?:nano|micro|milli)?seconds?|[num]?secs?|[nuµμm]?s|min)\b"
)
_WITH_LABEL = re.compile(
    rf"(?i)(?<![a-z])(?:time|elapsed|took|duration|latency|seconds|runtime)(?![a-z])"
    rf"[a-z_ ()]{{0,20}}[:= ] *({NUMBER})(?![\w.])"
)


def has_time(line: str) -> bool:
    return bool(_WITH_UNIT.search(line) or _WITH_LABEL.search(line))


@per_run
def printed_seconds(run: Run) -> float | None:
    """The last time that the script prints: with a unit, or after a word like "elapsed"."""
    for line in reversed(plain(run.stdout).strip().split("\n")[-50:]):
        if match := _WITH_UNIT.search(line):
            word = next((u for w, u in _UNIT_WORDS.items() if match[2].startswith(w)), match[2])
            return float(match[1]) * _UNITS.get(word, 1.0)
        if match := _WITH_LABEL.search(line):
            return float(match[1])
    return None


def bare_number(run: Run) -> float | None:
    """The last line, if it is a fraction and nothing else. It may be a time or a result."""
    line = plain(run.stdout[-200:]).strip().rpartition("\n")[2].strip()
    return float(line) if re.fullmatch(rf"(?=.*[.eE]){NUMBER}", line) else None


# By the names that a Costlier symptom uses.
MEASURES: dict[str, Callable[[Run], float | None]] = {
    "wall": lambda run: run.seconds,
    "printed": printed_seconds,
    "bare_number": bare_number,
    "memory": lambda run: run.peak_memory,
}


def costs_of(runs: Iterable[Run], measure: str) -> list[float]:
    """A run that hit the limit counts with what it had used. One that failed otherwise does not."""
    limit, used = (
        (Ending.OUT_OF_MEMORY, "memory") if measure == "memory" else (Ending.TIMED_OUT, "wall")
    )
    costs = (
        MEASURES[used if run.ending is limit else measure](run)
        for run in runs
        if run.ending is limit or not signature_of(run)
    )
    return [max(cost, _LEAST) for cost in costs if cost is not None]
