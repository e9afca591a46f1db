"""Finds which axes matter, by changing one at a time in a failing cell."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.version import Version

from bisectrix.model.cell import PYTHON, Cell
from bisectrix.model.finding import Culprit
from bisectrix.search.bugs import Sign
from bisectrix.search.extent import Extent
from bisectrix.search.inquiry import Inquiry
from bisectrix.search.interpreters import try_other_pythons


@dataclass(frozen=True)
class Conditions:
    """Only axes on which some value passes."""

    failing: dict[str, list[str]] = field(default_factory=dict)
    passing: dict[str, list[str]] = field(default_factory=dict)

    def python_culprit(self) -> Culprit | None:
        if PYTHON not in self.failing:
            return None
        first_bad = min(self.failing[PYTHON], key=Version)
        older = [python for python in self.passing[PYTHON] if Version(python) < Version(first_bad)]
        last_good = max(older, key=Version, default=None)
        return Culprit(package=PYTHON, last_good=last_good, first_bad=first_bad)


def find_conditions(
    inquiry: Inquiry, extent: Extent, failing: Cell, *, never_worked: bool
) -> Conditions:
    space = inquiry.space
    signs: dict[str, Mapping[str, Sign | None]] = {}
    # Off the main line the conditions are part of the answer, so they cannot be skipped.
    place = inquiry.layout.place(failing)
    if not space.stop_at_first_bad or (place and place.variation.axes):
        for axis, values in space.alternatives.items():
            if axis != space.over:
                signs[axis] = {v: _sign_with(inquiry, extent, failing, axis, v) for v in values}
    explained = any(Sign.PASS in by_value.values() for by_value in signs.values())
    python = failing.axes.get(PYTHON) if space.over == space.package else None
    if extent.python_contrast:
        bad, good = (cell.axes[PYTHON] for cell in extent.python_contrast)
        signs[PYTHON] = {good: Sign.PASS, bad: Sign.BUG}
    elif never_worked and python and not (explained or space.stop_at_first_bad):
        others = try_other_pythons(inquiry, failing, extent.rates)
        tried = {**signs.get(PYTHON, {}), **others, python: Sign.BUG}
        signs[PYTHON] = {value: tried[value] for value in sorted(tried, key=Version)}
    conditions = Conditions()
    for axis, by_value in signs.items():
        if passing := [value for value, sign in by_value.items() if sign is Sign.PASS]:
            conditions.passing[axis] = passing
            conditions.failing[axis] = [v for v, sign in by_value.items() if sign is Sign.BUG]
    return conditions


def _sign_with(
    inquiry: Inquiry, extent: Extent, failing: Cell, axis: str, value: str
) -> Sign | None:
    cell = failing.with_axes({axis: value})
    return Sign.BUG if cell == failing else inquiry.settle(cell, extent.rates, f"Varying {axis}")
