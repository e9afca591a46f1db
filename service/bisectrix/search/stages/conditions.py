"""Finds which axes matter, by changing one at a time in a failing cell."""

from packaging.version import Version

from bisectrix.judge.verdicts import BUG, OTHER, PASS, Detection
from bisectrix.model.cell import PYTHON
from bisectrix.model.finding import Culprit
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.claims import Claims
from bisectrix.search.stages.pythons import minor

_FARTHEST_BACK = 3  # versions; older ones would mostly refuse the script's syntax
_CHEAP_BYTES = 100e6  # numpy, SciPy and pandas together are less; one wheel of torch is more


def find_conditions(state: SearchState, claims: Claims) -> None:
    space, bad, bug_range = state.space, claims.bad, claims.bug_range
    results: dict[str, dict[str, Detection | None]] = {}

    def result_with(axis: str, value: str) -> Detection | None:
        cell = bad.with_axes({axis: value})
        return BUG if cell == bad else state.settle(cell, bug_range.known_runs, f"Varying {axis}")

    # Off the main line the conditions are part of the answer, so they cannot be skipped.
    place = state.lines.place(bad)
    if not space.stop_at_first_bad or (place and place.variation.axes):
        with state.side_by_side() as stage:
            for axis in [axis for axis in space.alternatives if axis != space.over]:
                results[axis] = {}
                for value in space.alternatives[axis]:
                    with stage:
                        results[axis][value] = result_with(axis, value)
    is_explained = claims.good or any(PASS in by_value.values() for by_value in results.values())
    python = bad.axes.get(PYTHON) if space.over == space.package else None
    if bug_range.python_contrast:
        failing, passing = (cell.axes[PYTHON] for cell in bug_range.python_contrast)
        results[PYTHON] = {passing: PASS, failing: BUG}
    elif python and not (is_explained or space.stop_at_first_bad):
        tried = {**results.get(PYTHON, {}), **_other_pythons(state, claims, python), python: BUG}
        results[PYTHON] = {value: tried[value] for value in sorted(tried, key=Version)}
    for axis, by_value in results.items():
        if PASS in by_value.values():
            claims.passes_with[axis] = [value for value in by_value if by_value[value] is PASS]
            claims.fails_with[axis] = [value for value in by_value if by_value[value] is BUG]


def python_as_culprit(claims: Claims) -> Culprit | None:
    if PYTHON not in claims.fails_with:
        return None
    first_bad = min(claims.fails_with[PYTHON], key=Version)
    older = [one for one in claims.passes_with[PYTHON] if Version(one) < Version(first_bad)]
    last_good = max(older, key=Version, default=None)
    return Culprit(package=PYTHON, last_good=last_good, first_bad=first_bad)


def _other_pythons(state: SearchState, claims: Claims, own: str) -> dict[str, Detection | None]:
    """For a bug that no release brought: does the same release pass on a Python next to it?"""
    if state.space.has_given_python and state.observed(claims.bad).python_bytes > _CHEAP_BYTES:
        claims.python_note = f"Only Python {own} was tried, so Python is not ruled out."
        return {}
    known = state.space.pythons.get(state.value(claims.bad), ())
    older = [python for python in known if minor(python) < minor(own)][-_FARTHEST_BACK:]
    newer = [python for python in known if minor(python) > minor(own)]
    results: dict[str, Detection | None] = {}

    def passes(python: str) -> bool:
        cell, known_runs = claims.bad.with_axes({PYTHON: python}), claims.bug_range.known_runs
        results[python] = state.settle(cell, known_runs, "Trying another Python", optional=True)
        return results[python] is PASS

    if not older:
        any(map(passes, newer[:1]))
    elif not passes(older[-1]) and not state.builds_are_slow and passes(older[0]):
        any(map(passes, reversed(older[1:-1])))
    if set(results.values()) == {OTHER}:
        claims.python_note = "No other Python could be judged, so Python is not ruled out."
    return results
