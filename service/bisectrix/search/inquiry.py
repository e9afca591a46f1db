"""The evidence of one step, read for one bug, and the means to ask for more.

The stages are written as if probes ran at once. One that needs a run raises Wanted; the next step
starts again from the top and gets further. Once the budget is spent, asking does nothing, and each
stage makes do with what there is.
"""

import statistics
from collections.abc import Iterable, Sequence
from functools import cached_property

from bisectrix.model.cell import Cell, Verdict
from bisectrix.model.evidence import Evidence, Observed
from bisectrix.model.finding import Remaining
from bisectrix.model.space import Space
from bisectrix.model.step import Lookup, Probe
from bisectrix.search.bugs import Sign
from bisectrix.search.choice import choose_bug
from bisectrix.search.layout import Layout
from bisectrix.search.posterior import Elsewhere, Tally
from bisectrix_runner.contract import Run

_RUN_OVERHEAD = 0.2  # seconds, to start a sandbox
_LEAST_BUILD = 0.5
_HEAVY_BUILD = 10.0
_DOUBT = 0.005  # left about one cell that is compared with a failing one
_MAX_RUNS_OF_A_COMPARISON = 100
_NOTHING, _NO_RUNS = Observed(), Tally()


class Wanted(Exception):
    def __init__(self, step: Probe | Lookup) -> None:
        self.step = step


class Inquiry:
    def __init__(self, space: Space, evidence: Evidence) -> None:
        self.space, self.evidence = space, evidence
        self.layout = Layout(space)
        self.choice = choose_bug(space.criteria, self.layout, evidence)
        self.bug = self.choice.bug
        self.notes: list[str] = []
        self.cut_short = False
        self._tallies = {cell: self._count(cell, seen) for cell, seen in evidence.items()}
        experiments = {seen.run_key or cell: len(seen.runs) for cell, seen in evidence.items()}
        self._runs_left = 0 if space.out_of_time else space.max_runs - sum(experiments.values())

    def _count(self, cell: Cell, observed: Observed) -> Tally:
        if observed.overrule:
            verdict = observed.overrule.verdict
            return Tally(int(verdict.shows_bug), int(verdict is Verdict.PASS), certain=True)
        signs = [self.bug.sign(cell, run) for run in observed.runs]
        return Tally(signs.count(Sign.BUG), signs.count(Sign.PASS))

    def observed(self, cell: Cell) -> Observed:
        return self.evidence.get(cell, _NOTHING)

    def tally(self, cell: Cell) -> Tally:
        return self._tallies.get(cell, _NO_RUNS)

    def runs(self, cell: Cell, sign: Sign) -> list[Run]:
        return [run for run in self.observed(cell).runs if self.bug.sign(cell, run) is sign]

    def is_tried(self, cell: Cell) -> bool:
        observed = self.observed(cell)
        return bool(observed.runs or observed.hole or observed.overrule)

    def is_unjudgeable(self, cell: Cell) -> bool:
        return self.is_tried(cell) and not self.tally(cell).runs

    def can_run(self, cell: Cell) -> bool:
        observed = self.observed(cell)
        return not observed.hole and not observed.overrule

    def value(self, cell: Cell) -> str:
        return self.layout.value(cell)

    def build_seconds(self, cell: Cell) -> float:
        if self.observed(cell).runs:
            return 0.0
        return self.space.build_seconds.get(self.value(cell), self.cold_build_seconds)

    @cached_property
    def cold_build_seconds(self) -> float:
        space = self.space
        typical = space.cold_build_seconds or max(space.build_seconds.values(), default=0.0)
        return max(typical, _LEAST_BUILD)

    @property
    def is_heavy(self) -> bool:
        return self.cold_build_seconds >= _HEAVY_BUILD

    @cached_property
    def _typical_seconds(self) -> tuple[float, float]:
        passing: list[float] = []
        failing: list[float] = []
        for cell, observed in self.evidence.items():
            side = passing if self.tally(cell).passes else failing
            side.extend(run.seconds for run in observed.runs[-1:])
        good, bad = (statistics.median(s or passing + failing or [0]) for s in (passing, failing))
        return good, bad

    def run_seconds(self, chance_of_failure: float) -> float:
        """A hang takes the whole time-out, so a failure may cost far more than a pass."""
        good, bad = self._typical_seconds
        return _RUN_OVERHEAD + good + chance_of_failure * (bad - good)

    def affordable(self, seconds: float, chance_of_failure: float = 0.0) -> int:
        """How many new releases can be tried in this time."""
        return int(seconds / (self.cold_build_seconds + self.run_seconds(chance_of_failure)))

    def ask(
        self,
        cells: Iterable[Cell],
        doing: str,
        remaining: Remaining | None = None,
        likely_next: Iterable[Cell] = (),
        optional: bool = False,
    ) -> None:
        wanted = tuple(filter(self.can_run, cells))
        if wanted and self._runs_left > 0:
            ahead = (c for c in likely_next if not self.is_tried(c) and c not in wanted)
            likely = tuple(dict.fromkeys(ahead))
            raise Wanted(Probe(wanted[: self._runs_left], doing, remaining, likely, optional))
        self.cut_short |= bool(wanted)

    def ensure(self, cells: Sequence[Cell], runs: int, doing: str) -> None:
        """Until each of these has so many runs, or has shown that it cannot be judged."""
        short = [
            cell
            for cell in dict.fromkeys(cells)
            if len(self.observed(cell).runs) < runs and not self.is_unjudgeable(cell)
        ]
        self.ask(short, doing)

    def look_up(self, lookup: Lookup) -> None:
        if self._runs_left > 0:
            raise Wanted(lookup)
        self.cut_short = True

    def settle(
        self, cell: Cell, rates: Elsewhere, doing: str, optional: bool = False
    ) -> Sign | None:
        """Whether one cell has the bug, after as many runs as its rate calls for."""
        tally = self.tally(cell)
        if self.is_unjudgeable(cell):
            return Sign.OTHER
        chance = rates.chance_bad(tally)
        if tally.runs and min(chance, 1 - chance) <= _DOUBT:
            return Sign.BUG if chance > 0.5 else Sign.PASS
        if tally.failures and not tally.passes and tally.runs >= 2 and not rates.good.failures:
            return Sign.BUG
        if len(self.observed(cell).runs) < _MAX_RUNS_OF_A_COMPARISON:
            self.ask([cell], doing, optional=optional)
        return None
