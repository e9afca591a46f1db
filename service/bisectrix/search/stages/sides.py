"""Picks the passing cell and the failing cell that the later stages compare."""

from dataclasses import dataclass, replace
from itertools import filterfalse

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell, Dependencies
from bisectrix.search.bisect.confirm import confirm_boundary
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.bug_range import BugRange


@dataclass(frozen=True)
class Sides:
    bad: Cell
    # The last good release, or the same release with the dependencies of its day.
    good: Cell | None
    passing: Cell | None  # `good`, else the release with the fix


def find_sides(state: SearchState, bug_range: BugRange) -> Sides | None:
    """None if the runs do not settle where the bug starts."""
    start, end = bug_range.main.start, bug_range.main.end
    if not start:
        sides = _today_and_its_day(state, bug_range)
    elif not start.settled or start in bug_range.confounded or unrun_good_claim(state, bug_range):
        sides = None
    else:
        sides = Sides(start.bad, start.good, start.good or (end.good if end else None))
    if sides and sides.passing:
        # In turn, so that chance and a machine's changing load fall on both alike.
        pair = [cell for cell in (sides.passing, sides.bad) if state.can_run(cell)]
        if any(len(state.observed(cell).runs) < state.choice.runs_to_compare for cell in pair):
            state.ask(pair, "Comparing the two sides")
    return sides


def unrun_good_claim(state: SearchState, bug_range: BugRange) -> Cell | None:
    """The reported good release, if it cannot be run and no other release passes before the bug."""
    start = bug_range.main.start
    untested = start.untested if start and not start.good else ()
    claimed = (cell for cell in untested if state.value(cell) == state.space.good)
    return next((cell for cell in claimed if state.observed(cell).hole), None)


def _today_and_its_day(state: SearchState, bug_range: BugRange) -> Sides | None:
    claimed = [cell for cell in bug_range.failing if state.value(cell) == state.space.bad]
    for bad in filterfalse(state.is_overruled, [*claimed, *bug_range.failing[::-1]]):
        state.ensure([bad], 3, "Trying today's dependencies")
        good = replace(bad, dependencies=Dependencies.OF_THE_DAY)
        result = state.settle(good, bug_range.known_runs, "Trying the dependencies of that time")
        if result is Detection.PASS and confirm_boundary(state, good, bad):
            return Sides(bad, good, good)
    return None
