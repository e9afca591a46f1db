"""Gathers evidence: locks each cell, finds its stored runs, and executes more."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bisectrix.jobs.attempt import Attempt
from bisectrix.jobs.setup import Setup
from bisectrix.jobs.source_build import build_wheel
from bisectrix.model.cell import Cell, Verdict
from bisectrix.model.evidence import Hole, Observed, Overrule
from bisectrix.model.job import JobCell
from bisectrix.model.plan import Plan
from bisectrix_runner.contract import NoRun, Obstacle, Run, Task


@dataclass(frozen=True)
class Entry:
    """A cell, ready to be run unless it has a hole."""

    hole: Hole | None = None
    plan: Plan | None = None
    task: Task | None = None
    key: str | None = None
    given_up: bool = False  # its hole is our own trouble, and so no verdict


class Observer:
    def __init__(self, attempt: Attempt, setup: Setup) -> None:
        self._attempt = attempt
        self._setup = setup
        self._lock = threading.Lock()
        self._turns: defaultdict[Cell | str, threading.Lock] = defaultdict(threading.Lock)
        self._entries: dict[Cell, Entry] = {}  # also of cells that were only locked ahead
        self._opened: dict[Cell, None] = {}  # the cells that count as evidence, in order
        self._runs: dict[str, tuple[Run, ...]] = {}
        self._overrules: dict[Cell, Overrule] = {}

    def evidence(self) -> dict[Cell, Observed]:
        with self._lock:
            seen = {cell: self._observed(cell) for cell in self._opened}
        return {cell: one for cell, one in seen.items() if one.runs or one.hole or one.overrule}

    def entry(self, cell: Cell) -> Entry:
        with self._turn(cell):
            if cell not in self._entries:
                self._entries[cell] = self._plan(cell)
        return self._entries[cell]

    def recall(self, cells: Sequence[JobCell], own: Sequence[JobCell]) -> None:
        """Take in what is stored for these cells and for the job's own, executing nothing."""
        self._overrules = {one.cell: one.overrule for one in own if one.overrule}
        self._each(self._open, dict.fromkeys(one.cell for one in [*own, *cells]))

    def probe(self, cells: Sequence[Cell]) -> None:
        """One more run for each mention of a cell. A new cell's stored runs will do instead."""
        new = {cell for cell in cells if cell not in self._opened}
        had_runs: dict[Cell, bool] = {}

        def probe(cell: Cell) -> None:
            found = self._open(cell)
            if not (cell in new and had_runs.setdefault(cell, found > 0)):
                self._run(cell)

        self._each(probe, cells)

    def fill(self, cells: Sequence[Cell], repeats: int) -> None:
        """Until each cell has this many runs."""

        def fill(cell: Cell) -> None:
            # Cells that are one experiment take turns, so that it is not run twice over.
            with self._turn(f"fill {self.entry(cell).key}"):
                while self._open(cell) < repeats and not self._entries[cell].hole:
                    self._run(cell)

        self._each(fill, cells)

    def give_up(self, cells: Iterable[Cell], reason: str) -> None:
        """Have the search go on without these cells, this time."""
        with self._lock:
            for cell in cells:
                self._entries[cell] = Entry(Hole(Verdict.UNRUNNABLE, reason), given_up=True)
                self._opened[cell] = None

    def _each(self, work: Callable[[Cell], object], cells: Iterable[Cell]) -> None:
        # Timed runs keep the order in which the search interleaves them. Otherwise there are more
        # threads than slots, so that some cells are locked and built while others run.
        width = 1 if self._setup.request.slower_than else 2 * self._setup.slots + 2
        self._attempt.each(work, cells, width)

    def _open(self, cell: Cell) -> int:
        """Count the cell as evidence, with its stored runs; give their number."""
        key = self.entry(cell).key
        if key:
            with self._turn(key):
                if key not in self._runs:
                    self._runs[key] = tuple(self._attempt.stored_runs(key))
        with self._lock:
            self._opened[cell] = None
        self._attempt.touch()
        return len(self._runs[key]) if key else 0

    def _run(self, cell: Cell) -> None:
        entry = self._entries[cell]
        if entry.hole or not entry.task or not entry.key:
            return
        task = replace(entry.task, trial=len(self._runs[entry.key]))
        outcome = self._attempt.run(cell, task, entry.key)
        with self._lock:
            if isinstance(outcome, NoRun):
                unfit = outcome.obstacle is Obstacle.UNRUNNABLE
                hole = Hole(Verdict.UNRUNNABLE if unfit else Verdict.UNBUILDABLE, outcome.reason)
                self._entries[cell] = replace(entry, hole=hole)
            else:
                self._runs[entry.key] += (outcome,)
        self._attempt.touch()

    def _plan(self, cell: Cell) -> Entry:
        setup = self._setup
        if setup.platform.unfit:
            return Entry(Hole(Verdict.UNRUNNABLE, setup.platform.unfit))
        plan = self._attempt.parts.catalog.plan(
            setup.request,
            setup.traits,
            setup.survey,
            cell,
            setup.platform.runners,
            partial(build_wheel, self._attempt, setup.platform),
        )
        if isinstance(plan, Hole):
            return Entry(plan)
        task = setup.task(plan, self._attempt.job_id)
        return Entry(None, plan, task, task.key)

    def _observed(self, cell: Cell) -> Observed:
        entry = self._entries[cell]
        return Observed(
            runs=self._runs[entry.key] if entry.key else (),
            hole=entry.hole,
            versions=entry.plan.lock.versions if entry.plan else {},
            forced=bool(entry.plan and entry.plan.forced),
            overrule=self._overrules.get(cell),
            run_key=entry.key,
        )

    def _turn(self, subject: Cell | str) -> threading.Lock:
        with self._lock:
            return self._turns[subject]
