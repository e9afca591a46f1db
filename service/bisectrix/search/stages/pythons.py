"""Tells a fault of the package from one that comes with a Python."""

from enum import Enum, auto
from itertools import compress

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import PYTHON, Cell
from bisectrix.model.lines import Line
from bisectrix.search.bisect.posterior import KnownRuns
from bisectrix.search.bisect.state import SearchState

_DOING = "Trying another Python"


class Blame(Enum):
    PACKAGE = auto()
    PYTHON = auto()
    UNKNOWN = auto()


def minor(python: str) -> tuple[int, ...]:
    return tuple(map(int, python.split(".")[:2]))


def on_python(state: SearchState, line: Line, python: str) -> Line:
    """The releases that have wheels for this Python, on it."""
    pythons = (state.space.pythons.get(state.value(cell), [python]) for cell in line)
    supported = (minor(python) in map(minor, known) for known in pythons)
    return tuple(cell.with_axes({PYTHON: python}) for cell in compress(line, supported))


def blame_for(
    state: SearchState, good: Cell, bad: Cell, known_runs: KnownRuns
) -> tuple[Blame, tuple[Cell, Cell] | None]:
    """Runs one release on both Pythons. Blaming Python, gives its failing and its passing cell."""
    good_python, bad_python = good.axes.get(PYTHON), bad.axes.get(PYTHON)
    if state.space.over == PYTHON or not good_python or not bad_python:
        return Blame.PACKAGE, None
    if good_python == bad_python or state.is_overruled(good) or state.is_overruled(bad):
        return Blame.PACKAGE, None
    for bridge in on_python(state, (good,), bad_python):
        match state.settle(bridge, known_runs, _DOING):
            case Detection.PASS:
                return Blame.PACKAGE, None
            case Detection.BUG:
                return Blame.PYTHON, (bridge, good)
    for bridge in on_python(state, (bad,), good_python):
        match state.settle(bridge, known_runs, _DOING):
            case Detection.BUG:
                return Blame.PACKAGE, None
            case Detection.PASS:
                return Blame.PYTHON, (bad, bridge)
    return Blame.UNKNOWN, None
