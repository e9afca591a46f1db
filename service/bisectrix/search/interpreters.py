"""Tells a fault of the package from one that comes with a Python."""

from enum import Enum, auto

from bisectrix.model.cell import PYTHON, Cell
from bisectrix.search.bugs import Sign
from bisectrix.search.inquiry import Inquiry
from bisectrix.search.layout import Line
from bisectrix.search.posterior import Elsewhere

_DOING = "Trying another Python"
_FARTHEST_BACK = 3  # versions; older ones would mostly refuse the script's syntax


class Blame(Enum):
    PACKAGE = auto()
    PYTHON = auto()
    UNKNOWN = auto()


def _minor(python: str) -> tuple[int, ...]:
    return tuple(map(int, python.split(".")[:2]))


def _supports(inquiry: Inquiry, cell: Cell, python: str) -> bool:
    known = inquiry.space.pythons.get(inquiry.value(cell))
    return known is None or _minor(python) in map(_minor, known)


def on_python(inquiry: Inquiry, line: Line, python: str) -> Line:
    """The releases that have wheels for this Python, on it."""
    return tuple(c.with_axes({PYTHON: python}) for c in line if _supports(inquiry, c, python))


def blame_for(
    inquiry: Inquiry, good: Cell, bad: Cell, rates: Elsewhere
) -> tuple[Blame, tuple[Cell, Cell] | None]:
    """Runs one release on both Pythons. Blaming Python, gives its failing and its passing cell."""
    good_python, bad_python = good.axes.get(PYTHON), bad.axes.get(PYTHON)
    if inquiry.space.over == PYTHON or not good_python or not bad_python:
        return Blame.PACKAGE, None
    if good_python == bad_python:
        return Blame.PACKAGE, None
    for bridge in on_python(inquiry, (good,), bad_python):
        match inquiry.settle(bridge, rates, _DOING):
            case Sign.PASS:
                return Blame.PACKAGE, None
            case Sign.BUG:
                return Blame.PYTHON, (bridge, good)
    for bridge in on_python(inquiry, (bad,), good_python):
        match inquiry.settle(bridge, rates, _DOING):
            case Sign.BUG:
                return Blame.PACKAGE, None
            case Sign.PASS:
                return Blame.PYTHON, (bad, bridge)
    return Blame.UNKNOWN, None


def try_other_pythons(inquiry: Inquiry, failing: Cell, rates: Elsewhere) -> dict[str, Sign | None]:
    """For a bug that no release brought: does the same release pass on a Python next to it?"""
    own = failing.axes.get(PYTHON)
    known = inquiry.space.pythons.get(inquiry.value(failing), ())
    if not own:
        return {}
    older = [python for python in known if _minor(python) < _minor(own)][-_FARTHEST_BACK:]
    newer = [python for python in known if _minor(python) > _minor(own)]
    signs: dict[str, Sign | None] = {}

    def passes(python: str) -> bool:
        cell = failing.with_axes({PYTHON: python})
        signs[python] = inquiry.settle(cell, rates, _DOING, optional=True)
        return signs[python] is Sign.PASS

    if not older:
        any(map(passes, newer[:1]))
    elif not passes(older[-1]) and not inquiry.is_heavy and passes(older[0]):
        any(map(passes, reversed(older[1:-1])))
    if set(signs.values()) == {Sign.OTHER}:
        inquiry.notes.append("No other Python could be judged, so Python is not ruled out.")
    return signs
