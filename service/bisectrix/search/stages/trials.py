"""Judges the cells of the stages that follow the releases' answer, with as few runs as will do.

Those stages ask for one cell after another. To fill idle slots, `side_by_side` lets them go on with
assumed results, and notes the cells that they would ask for next. What was assumed only picks runs,
so an answer is the same with any number of slots, and in whatever order the runs end.
"""

import heapq
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import count
from statistics import median
from typing import Any

from bisectrix.judge.costs import costs_of
from bisectrix.judge.verdicts import BUG, OTHER, PASS, Detection
from bisectrix.model.cell import Cell, Overlay, OverlayKind, Verdict
from bisectrix.model.notes import ForOperator
from bisectrix.model.step import Probe
from bisectrix.model.symptom import Costlier
from bisectrix.search.bisect.confirm import has_come_back
from bisectrix.search.bisect.posterior import KnownRuns, total
from bisectrix.search.bisect.state import MOST_RUNS_OF_A_CELL, GaveUp, Need, SearchState
from bisectrix_runner.contract import Ending, Run

# The chance of error that is left about a cell. A wrong step of a search only costs runs, since
# what it leads to is proved in the end. A flaky bug's proof gets more tries, and so less doubt.
_STEP_DOUBT_IF_FLAKY, _PROOF_DOUBT, _PROOF_DOUBT_IF_FLAKY = 0.05, 0.01, 0.001
_MOST_TURNS, _MOST_TURNS_IF_FLAKY = 3, 60
_EXPECTED = 0.9  # the chance of a result that is expected
_GUESSES_PER_SLOT = 3


class _Unknown(Exception):
    """Ends a search on assumed results: it needs these cells, or else the first one's result."""

    def __init__(self, cells: Sequence[Cell], chances: dict[Detection, float]) -> None:
        self.cells, self.chances = cells, chances


class Trials:
    """A stored run is as good as a new one here: the boundary was just confirmed in this job."""

    def __init__(self, state: SearchState, known_runs: KnownRuns) -> None:
        self.state = state
        self._cells = [cell for cell in state.evidence if cell.is_follow_up]
        tallies = (state.tally(cell) for cell in self._cells)
        mixed = [tally for tally in tallies if tally.failures and tally.passes]
        is_noisy = bool(known_runs.good.failures)  # then a mixed cell may be a good one
        self._known = KnownRuns(
            total([known_runs.bad, *([] if is_noisy else mixed)]), known_runs.good
        )
        self._is_flaky = bool(self._known.bad.passes) or is_noisy
        self._assumed: dict[Cell, Detection] | None = None

    def side_by_side(self, *searches: Callable[[], Any]) -> list[Any]:
        """Their results. They must not depend on each other's runs, and are called many times."""
        results, waiting = [], list(searches)
        try:
            with self.state.side_by_side() as stage:
                for search in searches:
                    with stage:
                        results.append(search())
                        waiting.remove(search)
        except Need as need:
            # A repeated job finds all that it needs among the stored runs.
            is_repeat = self._cells and not any(map(self.state.own_runs, self._cells))
            if isinstance(probe := need.step, Probe) and not is_repeat:
                need.step = probe.beside(Probe(self._next_cells(waiting), probe.doing))
            raise
        return results

    def _next_cells(self, searches: Sequence[Callable[[], Any]]) -> tuple[Cell, ...]:
        """Those that these are likeliest to need, as many as there are slots."""
        slots, order, found = self.state.space.slots, count(), dict[Cell, None]()
        guesses = [(-1.0, next(order), search, dict[Cell, Detection]()) for search in searches]
        for _ in range(_GUESSES_PER_SLOT * slots if slots > 1 else 0):
            if not guesses or len(found) >= slots:
                break
            chance, _, search, assumed = heapq.heappop(guesses)
            self._assumed = assumed
            try:
                with suppress(Need, GaveUp):
                    search()
            except _Unknown as unknown:
                found |= dict.fromkeys(filter(_is_cheap, unknown.cells))
                for result, share in unknown.chances.items():
                    further = assumed | {unknown.cells[0]: result}
                    heapq.heappush(guesses, (chance * share, next(order), search, further))
        self._assumed = None
        return tuple(found)

    def once(self, cells: Iterable[Cell], doing: str) -> None:
        if new := [cell for cell in cells if not self.state.is_tried(cell)]:
            self._run(new, doing)

    def runs_of(self, cell: Cell) -> Sequence[Run]:
        """For a cell whose result is known. If that is only assumed, the search ends here."""
        if self._assumed and cell in self._assumed:
            raise _Unknown((), {})
        return self.state.observed(cell).runs

    def ever(self, cell: Cell, wanted: Callable[[Run], bool], doing: str) -> bool:
        """Whether a run is as wanted, within as many as the bug's rate calls for."""
        if self._assumed and cell in self._assumed:
            return self._assumed[cell] is PASS
        self._give_up_if_unrunnable(cell)
        runs = self.state.observed(cell).runs
        may_come = self._is_flaky and 0 < len(runs) < _MOST_TURNS_IF_FLAKY
        if not self.state.is_tried(cell) or (may_come and not any(map(wanted, runs))):
            self._run([cell], doing, {PASS: 0.5, OTHER: 0.5})
        return any(map(wanted, runs))

    def likely(self, cell: Cell, doing: str, expected: Detection | None = None) -> Detection:
        """Sure enough to take the next step by."""
        return self._settle(cell, doing, _STEP_DOUBT_IF_FLAKY if self._is_flaky else 0.5, expected)

    def proved(self, cell: Cell, doing: str) -> Detection:
        return self._settle(cell, doing, _PROOF_DOUBT_IF_FLAKY if self._is_flaky else _PROOF_DOUBT)

    def contrast(self, passing: Cell, failing: Cell, doing: str) -> bool:
        """Whether one passes and the other has the bug, beyond chance or a drifting machine."""
        sides = ((failing, BUG), (passing, PASS))
        if any(self.likely(cell, doing, result) is not result for cell, result in sides):
            return False
        if self._assumed is not None:
            return True
        if any(self.proved(cell, doing) is not result for cell, result in sides):
            return False
        if any(self.state.tally(cell).certain for cell, _ in sides):
            return True
        # Any follow-up cell's result shows how the machine was at that time.
        failures, passes = (
            [run for cell in self._cells for run in self.state.runs(cell, result)]
            for _, result in sides
        )
        first = min(run.finished_at - run.seconds for run in self.state.runs(failing, BUG))
        if not has_come_back(failures, passes) or max(r.finished_at for r in passes) < first:
            latest = max(failures, key=lambda run: run.finished_at)
            has_passed = any(run.finished_at > latest.finished_at for run in passes)
            cell = failing if has_passed else passing
            tries = sum(r.finished_at > latest.finished_at for r in self.state.observed(cell).runs)
            if tries >= (_MOST_TURNS_IF_FLAKY if self._is_flaky else _MOST_TURNS):
                return False
            self._run([cell], doing)
        return self._are_far_apart(passing, failing)

    def _are_far_apart(self, passing: Cell, failing: Cell) -> bool:
        """Swapped files lack bytecode. That small cost must not be what crosses a limit."""
        state, criteria = self.state, self.state.space.criteria
        good, bad = state.runs(passing, PASS), state.runs(failing, BUG)
        if isinstance(symptom := state.choice.symptom, Costlier):
            low, high = (median(costs_of(runs, symptom.measure)) for runs in (good, bad))
            # The threshold lies between the two releases, so half of their gap, as a ratio.
            return (high / low) ** 2 >= (criteria.slower_than or criteria.more_memory_than or 1)
        return bad[0].ending is not Ending.TIMED_OUT or good[0].seconds < 0.8 * bad[0].seconds

    def _settle(
        self, cell: Cell, doing: str, doubt: float, expected: Detection | None = None
    ) -> Detection:
        if self._assumed and cell in self._assumed:
            return self._assumed[cell]
        self._give_up_if_unrunnable(cell)
        found = self.state.decided(cell, self._known, doubt)
        can_repeat = len(self.state.observed(cell).runs) < MOST_RUNS_OF_A_CELL
        if not found and can_repeat and self.state.can_run(cell):
            tally = self.state.tally(cell)
            expected = BUG if tally.failures else PASS if tally.passes else expected
            chance = {BUG: _EXPECTED, PASS: 1 - _EXPECTED, None: 0.5}[expected]
            self._run([cell], doing, {BUG: chance, PASS: 1 - chance})
        return found or OTHER

    def _give_up_if_unrunnable(self, cell: Cell) -> None:
        """A lost runner or a full disk says nothing about the code that was to be run."""
        if (hole := self.state.observed(cell).hole) and hole.verdict is Verdict.UNRUNNABLE:
            raise GaveUp(ForOperator(hole.reason))

    def _run(
        self, cells: Sequence[Cell], doing: str, chances: dict[Detection, float] | None = None
    ) -> None:
        if hole := self.state.observed(cells[0]).hole:
            raise GaveUp(ForOperator(hole.reason))
        if self._assumed is not None:
            raise _Unknown(cells, chances or {})
        self.state.ask(cells, doing, optional=True)
        limit = "time limit" if self.state.space.out_of_time else "limit on runs"
        raise GaveUp(f"The job reached its {limit}. Run it again with a higher one to go on.")


def published(cell: Cell) -> Cell:
    """The same cell as a follow-up, whose runs are no evidence about the releases."""
    return cell.with_overlay(Overlay(OverlayKind.PUBLISHED))


def _is_cheap(cell: Cell) -> bool:
    """A build or a copy of a library would hold up the runs that are needed."""
    overlay = cell.patch.overlay
    is_built = overlay.kind in (OverlayKind.BUILD, OverlayKind.OWN_BUILD)
    return not is_built and not any(".so" in part.partition(":")[0] for part in overlay.parts)
