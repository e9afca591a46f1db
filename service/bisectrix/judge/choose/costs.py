"""For a slowdown or a growth in memory: finds a cheap cell, a costly one, and the threshold."""

import math
from itertools import chain

from bisectrix.judge.choose.choice import Certainty, Choice
from bisectrix.judge.choose.outputs import clean_runs
from bisectrix.judge.costs import MEASURES, costs_of
from bisectrix.model.cell import Cell
from bisectrix.model.lines import MAIN, Lines, TriedCell, Variation
from bisectrix.model.symptom import Costlier, Measure
from bisectrix_runner.contract import Run

_MARGIN = 0.85  # of the slow time: keeps the threshold clear of the slow releases' own jitter
_LEAST_GROWTH = {"wall": 0.5, "memory": 32 << 20}  # seconds and bytes

_Timed = tuple[float, Cell]  # a cell's fastest run
_Timings = dict[int, _Timed]  # of one line, by position, oldest first


def find_costlier(lines: Lines, cells: list[TriedCell]) -> Choice:
    """Written in terms of time. Memory is compared in the same way."""
    criteria = lines.space.criteria
    ratio = criteria.slower_than or criteria.more_memory_than or 1
    clean = [run for tried in cells for run in clean_runs(tried)]
    clock: Measure = _clock(clean) if criteria.slower_than else "memory"
    timings: dict[Variation, _Timings] = {variation: {} for variation in lines.variations}
    for tried in cells:
        if times := costs_of(tried.observed.runs, clock):
            timings[tried.place.variation][tried.place.position] = min(times), tried.cell
    main = timings[MAIN]
    pairs = chain(
        (_along(ratio, lines, line) for line in timings.values()),
        (_across(ratio, main, line) for line in timings.values()),
        (_across(ratio, timings[variation], main) for variation in lines.alternatives),
    )
    for fast, slow in filter(None, pairs):
        if lines.space.readings and not _may_be_reported(lines, clock, fast, slow):
            continue
        # The asked ratio, lowered to below the slow time, but never under half way (on a
        # logarithmic scale) from the fast time.
        seconds = max(min(ratio * fast[0], _MARGIN * slow[0]), math.sqrt(ratio) * fast[0])
        symptom = Costlier(threshold=seconds, measure=clock)
        return Choice(symptom, Certainty.SURE, timed_pair=(fast[1], slow[1]))
    return Choice()


def _may_be_reported(lines: Lines, clock: Measure, fast: _Timed, slow: _Timed) -> bool:
    """Over the years, a package and Python take ever more just to start. No report means that."""
    place = lines.place(slow[1])
    is_theirs = lines.bad is None or bool(place and place.position == lines.bad)
    return is_theirs and slow[0] - fast[0] >= _LEAST_GROWTH.get(clock, 0)


def _along(ratio: float, lines: Lines, line: _Timings) -> tuple[_Timed, _Timed] | None:
    """The reporter's release, else the newest, that is slow beside one before it."""
    pairs = []
    fastest: _Timed | None = None
    for position, timed in line.items():
        if fastest and timed[0] >= ratio * fastest[0]:
            pairs.append((position == lines.bad, position, fastest, timed))
        fastest = min(fastest, timed) if fastest else timed
    if not pairs:
        # The range may start with the bug. That a release got faster is no bug unless reported.
        later = [timed for at, timed in line.items() if lines.bad in line and at > (lines.bad or 0)]
        is_fixed = later and line[lines.bad or 0][0] >= ratio * min(later)[0]
        return (min(later), line[lines.bad or 0]) if is_fixed else None
    _, position, fast, slow = max(pairs)
    good = lines.good
    if good in line and good < position and slow[0] >= ratio * line[good][0]:
        return line[good], slow
    return fast, slow


def _across(ratio: float, fast: _Timings, slow: _Timings) -> tuple[_Timed, _Timed] | None:
    """A release that is slow on one line beside every release on another."""
    shared = [position for position in slow if position in fast]
    if not shared:
        return None
    slowest = max(slow[position] for position in shared)
    return (max(fast.values()), slowest) if slowest[0] >= ratio * max(fast.values())[0] else None


def _clock(runs: list[Run]) -> Measure:
    """The printed time, if every run has one. A number that never varies is no timing."""
    for clock in ("printed", "bare_number"):
        values = [value for run in runs if (value := MEASURES[clock](run)) is not None]
        if runs and len(values) == len(runs) and max(values) > 1.001 * min(values):
            return clock
    return "wall"
