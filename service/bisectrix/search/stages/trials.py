"""Judges the cells of the stages that follow the releases' answer, with as few runs as will do."""

from collections.abc import Callable
from statistics import median

from bisectrix.judge.costs import costs_of
from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell, Verdict
from bisectrix.model.symptom import Costlier
from bisectrix.search.bisect.confirm import has_come_back
from bisectrix.search.bisect.posterior import KnownRuns, total
from bisectrix.search.bisect.state import MOST_RUNS_OF_A_CELL, GaveUp, SearchState
from bisectrix_runner.contract import Ending, Run

# The chance of error that is left about a cell. A wrong step of a search only costs runs, since
# what it leads to is proved in the end. A flaky bug's proof gets more tries, and so less doubt.
_STEP_DOUBT_IF_FLAKY, _PROOF_DOUBT, _PROOF_DOUBT_IF_FLAKY = 0.05, 0.01, 0.001
_MOST_TURNS, _MOST_TURNS_IF_FLAKY = 3, 60
_MOST_UNRUNNABLE = 2


class Trials:
    """A stored run is as good as a new one here: the boundary was just confirmed in this job."""

    def __init__(self, state: SearchState, known_runs: KnownRuns) -> None:
        self.state, self.fact = state, state.fact
        self._cells = [cell for cell in state.evidence if cell.is_follow_up]
        tallies = (state.tally(cell) for cell in self._cells)
        mixed = [tally for tally in tallies if tally.failures and tally.passes]
        is_noisy = bool(known_runs.good.failures)  # then a mixed cell may be a good one
        self._known = KnownRuns(
            total([known_runs.bad, *([] if is_noisy else mixed)]), known_runs.good
        )
        self._is_flaky = bool(self._known.bad.passes) or is_noisy

    def once(self, cell: Cell, doing: str) -> None:
        if not self.state.is_tried(cell):
            self._run(cell, doing)

    def ever(self, cell: Cell, wanted: Callable[[Run], bool], doing: str) -> bool:
        """Whether a run is as wanted, within as many as the bug's rate calls for."""
        self.once(cell, doing)
        runs = self.state.observed(cell).runs
        if (
            runs
            and not any(map(wanted, runs))
            and self._is_flaky
            and len(runs) < _MOST_TURNS_IF_FLAKY
        ):
            self._run(cell, doing)
        return any(map(wanted, runs))

    def likely(self, cell: Cell, doing: str) -> Detection:
        """Sure enough to take the next step by."""
        return self._settle(cell, doing, _STEP_DOUBT_IF_FLAKY if self._is_flaky else 0.5)

    def proved(self, cell: Cell, doing: str) -> Detection:
        return self._settle(cell, doing, _PROOF_DOUBT_IF_FLAKY if self._is_flaky else _PROOF_DOUBT)

    def contrast(self, passing: Cell, failing: Cell, doing: str) -> bool:
        """Whether one passes and the other has the bug, beyond chance or a drifting machine."""
        sides = ((failing, Detection.BUG), (passing, Detection.PASS))
        if any(self.likely(cell, doing) is not result for cell, result in sides):
            return False
        if any(self.proved(cell, doing) is not result for cell, result in sides):
            return False
        if any(self.state.tally(cell).certain for cell, _ in sides):
            return True
        # Any follow-up cell's result shows how the machine was at that time.
        failures, passes = (
            [run for cell in self._cells for run in self.state.runs(cell, result)]
            for _, result in sides
        )
        first = min(run.finished_at for run in self.state.runs(failing, Detection.BUG))
        if not has_come_back(failures, passes) or max(r.finished_at for r in passes) < first:
            latest = max(failures, key=lambda run: run.finished_at)
            has_passed = any(run.finished_at > latest.finished_at for run in passes)
            cell = failing if has_passed else passing
            tries = sum(r.finished_at > latest.finished_at for r in self.state.observed(cell).runs)
            if tries >= (_MOST_TURNS_IF_FLAKY if self._is_flaky else _MOST_TURNS):
                return False
            self._run(cell, doing)
        return self._are_far_apart(passing, failing)

    def _are_far_apart(self, passing: Cell, failing: Cell) -> bool:
        """Swapped files lack bytecode. That small cost must not be what crosses a limit."""
        state, criteria = self.state, self.state.space.criteria
        good, bad = state.runs(passing, Detection.PASS), state.runs(failing, Detection.BUG)
        if isinstance(symptom := state.choice.symptom, Costlier):
            low, high = (median(costs_of(runs, symptom.measure)) for runs in (good, bad))
            # The threshold lies between the two releases, so half of their gap, as a ratio.
            return (high / low) ** 2 >= (criteria.slower_than or criteria.more_memory_than or 1)
        return bad[0].ending is not Ending.TIMED_OUT or good[0].seconds < 0.8 * bad[0].seconds

    def _settle(self, cell: Cell, doing: str, doubt: float) -> Detection:
        self.once(cell, doing)
        found = self.state.decided(cell, self._known, doubt)
        can_repeat = len(self.state.observed(cell).runs) < MOST_RUNS_OF_A_CELL
        if not found and can_repeat and self.state.can_run(cell):
            self._run(cell, doing)
        return found or Detection.OTHER

    def _run(self, cell: Cell, doing: str) -> None:
        holes = (self.state.observed(one).hole for one in self._cells)
        troubles = [hole.reason for hole in holes if hole and hole.verdict is Verdict.UNRUNNABLE]
        if len(troubles) >= _MOST_UNRUNNABLE or (hole := self.state.observed(cell).hole):
            raise GaveUp(troubles[-1] if troubles else hole and hole.reason)
        self.state.ask([cell], doing, optional=True)
        raise GaveUp("The budget ran out: raise it to go on from there.")
