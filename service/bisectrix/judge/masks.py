"""Tells whether two runs printed the same thing.

Only addresses, the paths of a run's own files and installed versions are masked outright. Whatever
else varies, such as a time, must be seen to differ between two runs of one cell.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest

from bisectrix.judge.cache import per_run
from bisectrix.judge.text import plain, without_echoes
from bisectrix.judge.timings import NUMBER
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
_NUMPY_SCALAR = re.compile(r"np\.(?:(?:float|u?int|complex|str_)\d*\(([^()]*)\)|(True|False)_)")
_VERSION = r"\d+\.\d+(?:(?:\.\d+)+|(?=\.?(?:a|b|rc|dev|post)\d))(?:\.?[a-z]+\d+)*(?:\+[\w.]+)?"
_FLOAT = re.compile(rf"-?(?=.*[.eE]){NUMBER}")
_TOKEN = re.compile(
    rf"{_NUMPY_SCALAR.pattern}|'[^'\s]*'|{_VERSION}|(?:(?<!\w)-)?{NUMBER}|[^\W\d]\w*|\S| "
)

Position = tuple[int, int]  # of a token: its line and its place in it; -1 stands for a whole line


@dataclass(frozen=True)
class Output:
    lines: tuple[tuple[str, ...], ...]  # as tokens
    versions: Mapping[str, str]  # of its cell: "22.0" may be a version or a result

    def differences(self, other: "Output") -> set[Position]:
        if self.lines == other.lines:
            return set()
        both = {(version, other.versions.get(name)) for name, version in self.versions.items()}

        def same(ours: str, theirs: str) -> bool:
            pair = tuple(token.strip("'").partition("+")[0] for token in (ours, theirs))
            return ours == theirs or pair in both or same_value(ours, theirs)

        found: set[Position] = set()
        for line, (ours, theirs) in enumerate(zip_longest(self.lines, other.lines, fillvalue=())):
            if len(ours) != len(theirs):
                found.add((line, -1))
            else:
                found |= {(line, n) for n in range(len(ours)) if not same(ours[n], theirs[n])}
        return found


def overlap(ours: frozenset[Position] | set[Position], theirs: set[Position]) -> set[Position]:
    """Those of `theirs` that are also in `ours`."""
    lines = {line for line, _ in ours}
    return {
        (line, place)
        for line, place in theirs
        if (line, place) in ours or (line, -1) in ours or (place == -1 and line in lines)
    }


@per_run
def masked_lines(run: Run) -> tuple[tuple[str, ...], ...]:
    lines = (line.rpartition("\r")[2] for line in without_echoes(plain(printed(run))).split("\n"))
    kept = (line for line in lines if line.strip() and not _WARNING_OR_PROGRESS.search(line[:2000]))
    return tuple(map(tokens_of, kept))


def tokens_of(line: str) -> tuple[str, ...]:
    """Any run of spaces is one token, so that a lost space counts and alignment does not."""
    line = _OWN_PATH.sub("<path>", _ADDRESS.sub("<address>", re.sub(r"\s+", " ", line.rstrip())))
    return tuple(match[0] for match in _TOKEN.finditer(line))


def printed(run: Run) -> str:
    """Stdout, or for a script that leaves that empty, stderr."""
    if run.stdout.strip():
        return run.stdout
    # A warning may run over any number of lines, so none of such a stream can be compared.
    return "" if re.search("(?i)warn|deprecat", run.stderr) else run.stderr


def same_value(ours: str, theirs: str) -> bool:
    """For two tokens. NumPy 2 prints np.float64(1.5) where NumPy 1 printed 1.5."""
    if ours.startswith("np.") or theirs.startswith("np."):
        scalars = [_NUMPY_SCALAR.fullmatch(token) for token in (ours, theirs)]
        if all(scalars) and ours.partition("(")[0] != theirs.partition("(")[0]:
            return False
        ours, theirs = (
            found[1] or found[2] or "" if found else token
            for found, token in zip(scalars, (ours, theirs), strict=True)
        )
    return ours == theirs or _close(ours, theirs)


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
