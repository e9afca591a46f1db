"""Tells a fault of the package from one that comes with a Python."""

from enum import Enum, auto

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import PYTHON, Cell
from bisectrix.model.lines import Line
from bisectrix.search.bisect.posterior import KnownRuns
from bisectrix.search.bisect.state import SearchState

_DOING = "Trying another Python"
_FARTHEST_BACK = 3  # versions; older ones would mostly refuse the script's syntax


class Blame(Enum):
    PACKAGE = auto()
    PYTHON = auto()
    UNKNOWN = auto()


def _minor(python: str) -> tuple[int, ...]:
    return tuple(map(int, python.split(".")[:2]))


def _supports(state: SearchState, cell: Cell, python: str) -> bool:
    known = state.space.pythons.get(state.value(cell))
    return known is None or _minor(python) in map(_minor, known)


def on_python(state: SearchState, line: Line, python: str) -> Line:
    """The releases that have wheels for this Python, on it."""
    return tuple(c.with_axes({PYTHON: python}) for c in line if _supports(state, c, python))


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


def try_other_pythons(
    state: SearchState, failing: Cell, known_runs: KnownRuns
) -> dict[str, Detection | None]:
    """For a bug that no release brought: does the same release pass on a Python next to it?"""
    own = failing.axes.get(PYTHON)
    known = state.space.pythons.get(state.value(failing), ())
    if not own:
        return {}
    older = [python for python in known if _minor(python) < _minor(own)][-_FARTHEST_BACK:]
    newer = [python for python in known if _minor(python) > _minor(own)]
    results: dict[str, Detection | None] = {}

    def passes(python: str) -> bool:
        cell = failing.with_axes({PYTHON: python})
        results[python] = state.settle(cell, known_runs, _DOING, optional=True)
        return results[python] is Detection.PASS

    if not older:
        any(map(passes, newer[:1]))
    elif not passes(older[-1]) and not state.builds_are_slow and passes(older[0]):
        any(map(passes, reversed(older[1:-1])))
    return results
