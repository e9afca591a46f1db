"""Finds which axes matter, by changing one at a time in a failing cell."""

from dataclasses import dataclass, field

from packaging.version import Version

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import PYTHON, Cell
from bisectrix.model.finding import Culprit
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.bug_range import BugRange
from bisectrix.search.stages.pythons import try_other_pythons

_CHEAP_BYTES = 100e6  # numpy, SciPy and pandas together are less; one wheel of torch is more


@dataclass(frozen=True)
class Conditions:
    """Only axes on which some value passes."""

    failing: dict[str, list[str]] = field(default_factory=dict)
    passing: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def python_culprit(self) -> Culprit | None:
        if PYTHON not in self.failing:
            return None
        first_bad = min(self.failing[PYTHON], key=Version)
        older = [python for python in self.passing[PYTHON] if Version(python) < Version(first_bad)]
        last_good = max(older, key=Version, default=None)
        return Culprit(package=PYTHON, last_good=last_good, first_bad=first_bad)


def find_conditions(
    state: SearchState, bug_range: BugRange, failing: Cell, *, never_worked: bool
) -> Conditions:
    space, conditions = state.space, Conditions()
    results: dict[str, dict[str, Detection | None]] = {}
    # Off the main line the conditions are part of the answer, so they cannot be skipped.
    place = state.lines.place(failing)
    if not space.stop_at_first_bad or (place and place.variation.axes):
        with state.side_by_side() as stage:
            for axis in [axis for axis in space.alternatives if axis != space.over]:
                results[axis] = {}
                for value in space.alternatives[axis]:
                    with stage:
                        results[axis][value] = _result_with(state, bug_range, failing, axis, value)
    explained = any(Detection.PASS in by_value.values() for by_value in results.values())
    python = failing.axes.get(PYTHON) if space.over == space.package else None
    if bug_range.python_contrast:
        bad, good = (cell.axes[PYTHON] for cell in bug_range.python_contrast)
        results[PYTHON] = {good: Detection.PASS, bad: Detection.BUG}
    elif never_worked and python and not (explained or space.stop_at_first_bad):
        is_costly = space.has_given_python and state.observed(failing).python_bytes > _CHEAP_BYTES
        others = {} if is_costly else try_other_pythons(state, failing, bug_range.known_runs)
        if is_costly:
            conditions.notes.append(f"Only Python {python} was tried, so Python is not ruled out.")
        elif set(others.values()) == {Detection.OTHER}:
            conditions.notes.append("No other Python could be judged, so Python is not ruled out.")
        tried = {**results.get(PYTHON, {}), **others, python: Detection.BUG}
        results[PYTHON] = {value: tried[value] for value in sorted(tried, key=Version)}
    for axis, by_value in results.items():
        if passing := [value for value, result in by_value.items() if result is Detection.PASS]:
            conditions.passing[axis] = passing
            conditions.failing[axis] = [
                v for v, result in by_value.items() if result is Detection.BUG
            ]
    return conditions


def _result_with(
    state: SearchState, bug_range: BugRange, failing: Cell, axis: str, value: str
) -> Detection | None:
    cell = failing.with_axes({axis: value})
    return (
        Detection.BUG
        if cell == failing
        else state.settle(cell, bug_range.known_runs, f"Varying {axis}")
    )
