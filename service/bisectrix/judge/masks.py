"""Tells whether two runs printed the same thing.

Only addresses, the paths of a run's own files and installed versions are masked outright. Whatever
else varies, such as a time, must be seen to differ between two runs of one cell.
"""

import math
import re
from collections.abc import Set
from functools import lru_cache
from itertools import zip_longest

from bisectrix.judge.costs import NUMBER
from bisectrix.judge.text import per_run, plain, without_echoes
from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Observed
from bisectrix.model.symptom import Printout
from bisectrix_runner.contract import Run

# Loose enough for another BLAS or order of summation in float32.
_RELATIVE, _ABSOLUTE = 1e-5, 1e-10

_WARNING_OR_PROGRESS = re.compile(
    r"\w*Warning: |^\W*(?:WARN(?:ING)?|[Ww]arning|DEPRECAT\w+)\b|^\[?[WI]\d{3,4} "
    r"|\d+%\||\d(?:it/s|s/it)"
)
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,}\b")
# Only where a run's own files lie: a URL's path may be the very result.
_OWN_PATH = re.compile(
    r"(?<![\w./])/(?:(?:tmp|work|env)\b|[\w./+@-]*(?:-packages|/lib/python3|/bin/python))[\w./+@-]*"
)
_LINE_IN_A_PACKAGE = re.compile(r"(-packages/[\w./-]{1,200}\.py)(?::|\", line )\d+")
_NUMPY_SCALAR = re.compile(r"np\.(?:(?:float|u?int|complex|str_)\d*\(([^()]*)\)|(True|False)_)")
_VERSION = r"\d+\.\d+(?:(?:\.\d+)+|(?=\.?(?:a|b|rc|dev|post)\d))(?:\.?[a-z]+\d+)*(?:\+[\w.]+)?"
_FLOAT = re.compile(rf"-?(?=.*[.eE]){NUMBER}")
_TOKEN = re.compile(
    rf"{_NUMPY_SCALAR.pattern}|'[^'\s]*'|{_VERSION}|(?:(?<!\w)-)?{NUMBER}|[^\W\d]\w*|\S| "
)

Position = tuple[int, int]  # of a token: its line and its place in it; -1 stands for a whole line


def printout(cell: Cell, observed: Observed, run: Run) -> Printout:
    return Printout(text=printed(run), versions={**cell.axes, **observed.versions})


def differences(one: Printout, other: Printout) -> set[Position]:
    if one.text == other.text:
        return set()
    both = {(version, other.versions.get(name)) for name, version in one.versions.items()}

    def same(ours: str, theirs: str) -> bool:
        is_version = (as_version(ours), as_version(theirs)) in both
        return ours == theirs or is_version or same_value(ours, theirs)

    found: set[Position] = set()
    pairs = zip_longest(masked_lines(one.text), masked_lines(other.text), fillvalue=())
    for line, (ours, theirs) in enumerate(pairs):
        if len(ours) != len(theirs):
            found.add((line, -1))
        elif ours != theirs:
            found |= {(line, n) for n in range(len(ours)) if not same(ours[n], theirs[n])}
    return found


def as_version(token: str) -> str:
    return token.strip("'").partition("+")[0]


def overlap(ours: Set[Position], theirs: Set[Position]) -> set[Position]:
    """Those of `theirs` that are also in `ours`."""
    lines = {line for line, _ in ours}
    return {
        (line, place)
        for line, place in theirs
        if (line, place) in ours or (line, -1) in ours or (place == -1 and line in lines)
    }


@lru_cache(64)
def masked_lines(text: str) -> tuple[tuple[str, ...], ...]:
    lines = (line.rpartition("\r")[2] for line in without_echoes(plain(text)).split("\n"))
    kept = (line for line in lines if line.strip() and not _WARNING_OR_PROGRESS.search(line[:2000]))
    return tuple(map(tokens_of, kept))


def tokens_of(line: str) -> tuple[str, ...]:
    """Any run of spaces is one token, so that a lost space counts and alignment does not."""
    line = _LINE_IN_A_PACKAGE.sub(r"\1", re.sub(r"\s+", " ", line.rstrip()))
    line = _OWN_PATH.sub("<path>", _ADDRESS.sub("<address>", line))
    return tuple(match[0] for match in _TOKEN.finditer(line))


@per_run
def printed(run: Run) -> str:
    """Stdout and a session's values, or for a script that has neither, stderr."""
    values = "".join(f"{step.values[0]}\n" for step in run.steps if step.values)
    if run.stdout.strip() or values:
        return run.stdout + values
    # A warning may run over any number of lines, so none of such a stream can be compared.
    return "" if re.search("(?i)warn|deprecat", run.stderr) else run.stderr


def unwrapped(token: str) -> str:
    """NumPy 2 prints np.float64(1.5) where NumPy 1 printed 1.5."""
    scalar = token.startswith("np.") and _NUMPY_SCALAR.fullmatch(token)
    return scalar[1] or scalar[2] or "" if scalar else token


def same_value(ours: str, theirs: str) -> bool:
    """For two tokens."""
    bare = unwrapped(ours), unwrapped(theirs)
    if ours not in bare and theirs not in bare:  # NumPy's scalars, which also give their type
        return ours.partition("(")[0] == theirs.partition("(")[0] and same_value(*bare)
    return bare[0] == bare[1] or _close(*bare)


def _close(ours: str, theirs: str) -> bool:
    if not all(t[:1] in "-.0123456789" and _FLOAT.fullmatch(t) for t in (ours, theirs)):
        return False
    # Printing rounds, so the last of many decimals may flip.
    decimals = max(len(t.partition(".")[2]) if "e" not in t.lower() else 0 for t in (ours, theirs))
    long_enough = max(len(token.lstrip("-0.")) for token in (ours, theirs)) >= 4
    rounding = 1.01 * 10.0**-decimals if decimals >= 4 and long_enough else 0.0
    return math.isclose(
        float(ours), float(theirs), rel_tol=_RELATIVE, abs_tol=max(_ABSOLUTE, rounding)
    )
