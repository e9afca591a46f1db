"""Finds the bug of a script that only got slower."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence
from bisectrix.model.finding import Slowdown
from bisectrix.search.bugs import Sighting, Sign
from bisectrix.search.layout import MAIN, Layout
from bisectrix.search.outputs import bare_number, printed_seconds
from bisectrix.search.signatures import signature_of
from bisectrix_runner.contract import Ending, Run

# Keeps the line between fast and slow clear of the slow releases' own jitter.
_MARGIN = 0.85
_SHORTEST = 1e-12

_Clock = Callable[[Run], float | None]


def _wall(run: Run) -> float:
    return run.seconds


def _seconds(clock: _Clock, run: Run) -> float | None:
    if run.ending is Ending.TIMED_OUT:
        return run.seconds
    return None if signature_of(run) else clock(run)


def _times(clock: _Clock, runs: tuple[Run, ...]) -> list[float]:
    return [max(s, _SHORTEST) for run in runs if (s := _seconds(clock, run)) is not None]


@dataclass(frozen=True)
class Slower:
    """A cell is slow if even its fastest run is: a busy machine only ever adds time."""

    fast: Cell
    slow: Cell
    threshold: float
    clock: _Clock
    evidence: Evidence

    def times(self, cell: Cell) -> list[float]:
        return _times(self.clock, self.evidence[cell].runs)

    def sign(self, cell: Cell, run: Run) -> Sign:
        if _seconds(self.clock, run) is None:
            return Sign.OTHER
        return Sign.BUG if min(self.times(cell)) >= self.threshold else Sign.PASS

    def detail(self, run: Run) -> str:
        if run.ending is Ending.TIMED_OUT:
            return "Timed out"
        return f"Takes {_seconds(self.clock, run):.3g} s"

    def measure(self, good: Cell, bad: Cell) -> Slowdown | None:
        if not (self.times(good) and self.times(bad)):
            return None
        fast, slow = (statistics.median(self.times(cell)) for cell in (good, bad))
        measured = "wall" if self.clock is _wall else "printed"
        return Slowdown(good_seconds=fast, bad_seconds=slow, ratio=slow / fast, measured=measured)


def find_slowdown(
    ratio: float, layout: Layout, seen: list[Sighting], evidence: Evidence
) -> Slower | None:
    main = [sighting for sighting in seen if sighting.place.variation == MAIN]
    clock = _clock([run for sighting in main for run in sighting.clean_runs])
    best = {
        sighting.place.position: (min(times), sighting.cell)
        for sighting in main
        if (times := _times(clock, sighting.observed.runs))
    }
    pairs = []
    fastest: tuple[float, Cell] | None = None
    for position, timed in best.items():
        if fastest and timed[0] >= ratio * fastest[0]:
            pairs.append((position == layout.bad, position, fastest, timed))
        fastest = min(fastest, timed) if fastest else timed
    if not pairs:
        return None
    _, position, fast, slow = max(pairs)
    good = layout.good
    if good in best and good < position and slow[0] >= ratio * best[good][0]:
        fast = best[good]
    threshold = max(min(ratio * fast[0], _MARGIN * slow[0]), math.sqrt(ratio) * fast[0])
    return Slower(fast[1], slow[1], threshold, clock, evidence)


def _clock(runs: list[Run]) -> _Clock:
    """The printed time, if every run has one. A number that never varies is no timing."""
    for clock in (printed_seconds, bare_number):
        values = [value for run in runs if (value := clock(run)) is not None]
        if runs and len(values) == len(runs) and max(values) > 1.001 * min(values):
            return clock
    return _wall
