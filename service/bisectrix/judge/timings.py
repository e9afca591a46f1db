"""Reads how long a run took, by the wall clock or from what the script printed."""

import re
from collections.abc import Callable

from bisectrix.judge.cache import per_run
from bisectrix.judge.text import plain
from bisectrix_runner.contract import Run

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
