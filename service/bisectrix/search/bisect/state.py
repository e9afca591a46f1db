"""What one step of a search knows, and how a stage asks for more.

A stage is written as if its runs happened at once. If it lacks one, `ask` raises Need, and `step`
returns the probe in it. The next step starts again from the top, and gets further. Once the budget
is spent, `ask` does nothing, and each stage returns the best result that the evidence supports.
"""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Concatenate, ParamSpec, TypeVar, cast

from bisectrix.judge.choose.order import choose_symptom
from bisectrix.judge.faking import without_fakes
from bisectrix.judge.report import passages_of, report_of
from bisectrix.judge.verdicts import Detection, Judge
from bisectrix.model.cell import GPU, Cell, Patch, Verdict
from bisectrix.model.evidence import Evidence, Observed
from bisectrix.model.facts import Facts, Question, Unanswerable
from bisectrix.model.finding import Remaining
from bisectrix.model.lines import Lines
from bisectrix.model.reading import GUESS, QuoteKind
from bisectrix.model.space import Space
from bisectrix.model.step import DropRuns, Probe
from bisectrix.model.symptom import Adjustments, Reproduction
from bisectrix.search.bisect.posterior import KnownRuns, Tally
from bisectrix_runner.contract import Run

_RUN_OVERHEAD = 0.2  # seconds, to start a sandbox
_LEAST_BUILD, _QUICK_BUILD, _SLOW_BUILD = 0.5, 1.0, 10.0  # seconds
_BUILD_SLOTS, _SLOW_BUILD_SLOTS = 2, 6  # a slow one fills the link and the disk too
_DOUBT = 0.005  # left about one cell that is compared with a failing one
MOST_RUNS_OF_A_CELL = 150
_RUNS_TO_BE_SLOW = 3  # one slow run may be the machine's load
_Answer = TypeVar("_Answer")
_Arguments = ParamSpec("_Arguments")
_NOTHING, _NO_RUNS = Observed(), Tally()


class Need(Exception):
    def __init__(self, step: Probe | DropRuns | Question) -> None:
        self.step = step


class GaveUp(Exception):
    """Ends a stage without its result. The message says why."""


class _Stages:
    """See `SearchState.side_by_side`."""

    def __init__(self, has_idle_slots: bool) -> None:
        self._has_idle_slots = has_idle_slots
        self.probe: Probe | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if self.probe and isinstance(error, Need | GaveUp):
            self.probe = self.probe.beside(error.step) if isinstance(error, Need) else self.probe
            return True
        if self._has_idle_slots and isinstance(error, Need) and isinstance(error.step, Probe):
            self.probe = error.step
            return True
        return False


class SearchState:
    def __init__(
        self,
        space: Space,
        evidence: Evidence,
        adjustments: Adjustments,
        runs_left: int,
        whole: tuple[Space, Evidence],
    ) -> None:
        self.whole = whole  # before any adjustment, and with the cells of all of them
        self.space, self.evidence, self.adjustments = space, evidence, adjustments
        self.lines = Lines(space)
        self.reading = space.readings[adjustments.reading] if space.readings else None
        code = (
            "\n".join([self.reading.script, *self.reading.files.values()]) if self.reading else ""
        )
        passages = space.criteria.passages
        is_guess = self.reading is not None and self.reading.certainty < GUESS
        self.report = report_of(passages, code, is_guess) if passages or self.reading else None
        self.choice = choose_symptom(self.lines, self.report, evidence)
        if self.reading and self.reading.origin == "model" and not space.reproduction:
            self.choice = without_fakes(self.choice, self.reading.script, evidence)
        self.judge = Judge(self.choice.symptom, evidence)
        self.ran_out_of_budget = False
        self._tallies = {cell: self._count(cell, seen) for cell, seen in evidence.items()}
        self._runs_left = runs_left

    @property
    def reproduction(self) -> Reproduction | None:
        symptom = self.choice.symptom
        return Reproduction(symptom=symptom, adjustments=self.adjustments) if symptom else None

    def adjusted(self, **changes: object) -> "SearchState":
        return adjusted_state(*self.whole, self.adjustments.model_copy(update=changes))

    def with_follow_ups(self) -> "SearchState":
        """With the same symptom. The releases are judged without these cells, whose odd failures
        could otherwise change what counts as the bug."""
        later = {cell: seen for cell, seen in self.whole[1].items() if cell.is_follow_up}
        space = replace(self.space, reproduction=self.reproduction)
        evidence = {**self.evidence, **later}
        return SearchState(space, evidence, self.adjustments, self._runs_left, self.whole)

    def with_options(self, space: Space) -> "SearchState":
        """The same evidence and verdicts, for a search that stops elsewhere."""
        other = copy(self)
        other.space = space
        return other

    def _count(self, cell: Cell, observed: Observed) -> Tally:
        if observed.overrule:
            verdict = observed.overrule.verdict
            return Tally(int(verdict.shows_bug), int(verdict is Verdict.PASS), certain=True)
        found = [self.judge.check(cell, run) for run in observed.runs]
        return Tally(found.count(Detection.BUG), found.count(Detection.PASS))

    def observed(self, cell: Cell) -> Observed:
        return self.evidence.get(cell, _NOTHING)

    def tally(self, cell: Cell) -> Tally:
        return self._tallies.get(cell, _NO_RUNS)

    def runs(self, cell: Cell, detection: Detection) -> list[Run]:
        return [run for run in self.observed(cell).runs if self.judge.check(cell, run) is detection]

    @property
    def has_a_pass(self) -> bool:
        return any(tally.passes for tally in self._tallies.values())

    @property
    def is_symptom_confirmed(self) -> bool:
        """A report's symptom is not, until the releases are known: each one may sharpen it."""
        most = max((t.failures for t in self._tallies.values() if not t.certain), default=0)
        is_open = self.report and not self.space.criteria.is_given
        return not is_open and most >= self.choice.runs_to_confirm

    @property
    def reporters_cell(self) -> Cell:
        """The release that was reported as bad, else the newest."""
        return self.space.line[-1 if self.lines.bad is None else self.lines.bad]

    def own_runs(self, cell: Cell) -> list[Run]:
        """Those that this job executed, as opposed to finding them stored."""
        return [run for run in self.observed(cell).runs if run.job_id == self.space.job_id]

    def run_here(self, cell: Cell, optional: bool = False) -> None:
        """Once in this job, if the cell has only stored runs."""
        if self.space.job_id and self.observed(cell).runs and not self.own_runs(cell):
            self.ask([cell], "Checking the stored runs", optional=optional)

    def is_tried(self, cell: Cell) -> bool:
        observed = self.observed(cell)
        return bool(observed.runs or observed.hole or observed.overrule)

    def is_unjudgeable(self, cell: Cell) -> bool:
        return self.is_tried(cell) and not self.tally(cell).runs

    def is_overruled(self, cell: Cell | None) -> bool:
        """Such a cell places a boundary, but it is no run: nothing else may rest on it."""
        return bool(cell and self.observed(cell).overrule)

    def can_run(self, cell: Cell) -> bool:
        observed = self.observed(cell)
        return not observed.hole and not observed.overrule

    def value(self, cell: Cell) -> str:
        return self.lines.value(cell)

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
    def builds_are_slow(self) -> bool:
        return self.cold_build_seconds >= _SLOW_BUILD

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

    def fitting(self, cells: Iterable[Cell]) -> list[Cell]:
        """The first so many that fill the slots, and at least one. A build takes several."""
        found: list[Cell] = []
        taken = 0
        for cell in cells:
            seconds = self.build_seconds(cell)
            is_quick = seconds <= max(_QUICK_BUILD, self.run_seconds(0))
            taken += 1 if is_quick else _BUILD_SLOTS if seconds < _SLOW_BUILD else _SLOW_BUILD_SLOTS
            if found and taken > self.space.slots:
                break
            found.append(cell)
        return found

    @contextmanager
    def side_by_side(self) -> Iterator[_Stages]:
        """For stages that do not depend on each other, each in a `with` block of what this gives.

        The first one that lacks a run is waited for. What the later ones lack is spare work.
        """
        yield (stages := _Stages(self.space.slots > 1))
        if stages.probe:
            raise Need(stages.probe)

    @contextmanager
    def meanwhile(self, cells: Iterable[Cell]) -> Iterator[None]:
        """While the block waits for a new cell, these are tried in the idle slots."""
        try:
            yield
        except Need as need:
            probe = need.step
            if isinstance(probe, Probe) and not all(map(self.is_tried, probe.cells)):
                new = (c for c in cells if not self.is_tried(c) and c not in probe.cells)
                fitting = self.fitting(chain(probe.cells, new))
                need.step = probe.beside(Probe(tuple(fitting), probe.doing))
            raise

    def ask(
        self,
        cells: Iterable[Cell],
        doing: str,
        remaining: Remaining | None = None,
        likely_next: Iterable[Cell] = (),
        optional: bool = False,
        runner: str | None = None,
        spare: Iterable[Cell] = (),
        sides: Iterable[Cell] = (),
    ) -> None:
        """One more run of each cell. The arguments are those of Probe."""
        wanted = tuple(filter(self.can_run, cells))
        if wanted and self._runs_left > 0:
            ahead = (c for c in likely_next if not self.is_tried(c) and c not in wanted)
            likely = tuple(dict.fromkeys(ahead))
            probe = Probe(wanted[: self._runs_left], doing, remaining, likely, optional)
            spare, sides = (tuple(filter(self.can_run, some)) for some in (spare, sides))
            raise Need(replace(probe, runner=runner, spare=spare, sides=sides))
        self.ran_out_of_budget |= bool(wanted)

    def ensure(self, cells: Sequence[Cell], runs: int, doing: str) -> None:
        """Until each of these has so many runs, or has shown that it cannot be judged."""
        short = [
            cell
            for cell in dict.fromkeys(cells)
            if len(self.observed(cell).runs) < runs and not self.is_unjudgeable(cell)
        ]
        self.ask(short, doing)

    def fill(self, cells: Sequence[Cell], runs: int, doing: str) -> None:
        """Until each has so many runs or a hole. Only time limits this, not max_runs."""
        seen = {cell: self.observed(cell) for cell in cells}
        short = tuple(cell for cell in cells if len(seen[cell].runs) < runs and not seen[cell].hole)
        if short and not self.space.out_of_time:
            raise Need(Probe(short, doing, until=runs))

    def fact(
        self,
        method: Callable[Concatenate[Facts, _Arguments], _Answer],
        *arguments: _Arguments.args,
        **_: _Arguments.kwargs,
    ) -> _Answer:
        """What a method of Facts gives. Raises GaveUp if that cannot be had."""
        question = Question(method.__name__, arguments)
        if question not in self.space.facts:
            self.ran_out_of_budget |= self.space.out_of_time
            raise GaveUp("The job's time ran out.") if self.space.out_of_time else Need(question)
        if isinstance(answer := self.space.facts[question], Unanswerable):
            raise GaveUp(answer.reason)
        return cast(_Answer, answer)

    def decided(self, cell: Cell, known_runs: KnownRuns, doubt: float) -> Detection | None:
        """What the cell's runs say, if they leave no more than this chance of error."""
        tally = self.tally(cell)
        if not tally.runs:
            return Detection.OTHER if self.is_tried(cell) else None
        if self.space.criteria.slower_than or tally.certain:
            if tally.passes or tally.certain or tally.runs >= _RUNS_TO_BE_SLOW:
                return Detection.PASS if tally.passes else Detection.BUG
        elif tally.failures >= 2 and not known_runs.good.failures:
            return Detection.BUG
        elif min(chance := known_runs.chance_bad(tally), 1 - chance) <= doubt:
            return Detection.BUG if chance > 0.5 else Detection.PASS
        return None

    def settle(
        self, cell: Cell, known_runs: KnownRuns, doing: str, optional: bool = False
    ) -> Detection | None:
        """Whether one cell has the bug, after as many runs as its rate calls for.

        None if the budget, or the limit on one cell's runs, is reached first.
        """
        self.run_here(cell, optional)
        if self.is_overruled(cell):
            return Detection.OTHER
        found = self.decided(cell, known_runs, _DOUBT)
        if not found and len(self.observed(cell).runs) < MOST_RUNS_OF_A_CELL:
            self.ask([cell], doing, optional=optional)
        return found


def adjusted_state(space: Space, evidence: Evidence, adjustments: Adjustments) -> SearchState:
    """The search as it is with these adjustments, and the evidence that was gathered with them."""
    whole = space, evidence
    adjustable = {GPU, *(axis for axes in space.reporter_axes for axis in axes), *adjustments.axes}
    adjustable -= {*space.alternatives, *(axis for cell in space.line[:1] for axis in cell.axes)}
    patch = Patch(adjustments.reading, adjustments.imports, adjustments.requirements)

    def belongs(cell: Cell) -> bool:
        added = {axis: value for axis, value in cell.values if axis in adjustable}
        own = Patch(cell.patch.reading, cell.patch.imports, cell.patch.requirements)
        return own == patch and added == adjustments.axes and not cell.is_follow_up

    # Cells with one key share their runs, so each key counts once. Stored ones are free.
    runs = {
        seen.run_key or cell: sum(run.job_id == space.job_id for run in seen.runs)
        for cell, seen in evidence.items()
    }
    runs_left = 0 if space.out_of_time else space.max_runs - sum(runs.values())
    if patch != Patch() or adjustments.axes:
        line = (replace(cell.with_axes(adjustments.axes), patch=patch) for cell in space.line)
        space = replace(space, line=tuple(line))
    criteria, quote = space.criteria, space.readings and space.readings[adjustments.reading].quote
    if quote and not criteria.is_given:
        if quote.kind is QuoteKind.SLOWDOWN:
            criteria = replace(criteria, slower_than=quote.ratio)
        elif quote.kind is QuoteKind.MEMORY:
            criteria = replace(criteria, more_memory_than=quote.ratio)
        elif not criteria.passages:
            criteria = replace(criteria, passages=passages_of(quote))
        space = replace(space, criteria=criteria)
    own = {cell: observed for cell, observed in evidence.items() if belongs(cell)}
    return SearchState(space, own, adjustments, runs_left, whole)
