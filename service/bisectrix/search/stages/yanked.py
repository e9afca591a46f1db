"""Finds a release to recommend in place of a yanked one, which installers avoid."""

from collections.abc import Iterable
from itertools import islice

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell, is_package_axis
from bisectrix.model.facts import Facts
from bisectrix.search.bisect.posterior import KnownRuns
from bisectrix.search.bisect.state import GaveUp, SearchState
from bisectrix.search.stages.bug_range import BugRange

_MOST_TRIED = 3
_DOING = "Looking for a release to recommend in place of a yanked one"


def replacement(
    state: SearchState,
    package: str,
    nearest_first: Iterable[tuple[Cell, str]],
    known_runs: KnownRuns,
) -> str | None:
    """The first of these versions that is not yanked, that breaks no bound, and that passes."""
    usable = (pair for pair in nearest_first if not is_yanked(state, package, pair[1]))
    for cell, version in islice(usable, _MOST_TRIED):
        result = state.settle(cell, known_runs, _DOING, optional=True)
        if result is Detection.PASS and not state.observed(cell).forced:
            return version
    return None


def replacements_on_line(state: SearchState, bug_range: BugRange) -> dict[str, str]:
    """For the last good release and the one with the fix, if they are yanked."""
    found, over, line = {}, state.space.over, bug_range.line
    for boundary, way in ((bug_range.main.start, -1), (bug_range.main.end, 1)):
        good = boundary.good if boundary and boundary.settled else None
        if good and over == state.space.package and is_yanked(state, over, state.value(good)):
            beyond = ((cell, state.value(cell)) for cell in line[line.index(good) :: way])
            if other := replacement(state, over, beyond, bug_range.known_runs):
                found[state.value(good)] = other
    return found


def recommended(state: SearchState, package: str, version: str, instead: str | None) -> str:
    """The version to name in a workaround, with a remark if `version` is yanked."""
    if instead:
        return f"{instead} ({version} is yanked)"
    if is_yanked(state, package, version):
        return f"{version} (it is yanked, but no other release near it was seen to pass)"
    return version


def is_yanked(state: SearchState, package: str, version: str) -> bool:
    if package == state.space.package:
        return version in state.space.yanked
    try:
        return is_package_axis(package) and version in state.fact(Facts.yanked, package)
    except GaveUp:
        return False
