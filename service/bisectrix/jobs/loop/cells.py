"""Gathers a job's evidence: locks each cell, finds its stored runs, and executes more."""

import statistics
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from bisectrix.catalog.plan.own_wheel import OwnWheel
from bisectrix.jobs.loop.changes.overlays import plan_with_overlay
from bisectrix.jobs.loop.changes.workspace import Workspace
from bisectrix.jobs.loop.hub_mounts import HubMounts
from bisectrix.jobs.loop.source_build import build_wheel
from bisectrix.jobs.setup.job_setup import JobSetup
from bisectrix.jobs.setup.tasks import task_of
from bisectrix.knowledge.cuda import CPU
from bisectrix.model.cell import ANY_GPU, CUDA, GPU, Cell, Patch, Verdict
from bisectrix.model.errors import BadInput
from bisectrix.model.evidence import Hole, Observed, Overrule
from bisectrix.model.job import Job, JobCell
from bisectrix.model.patched import patched_request
from bisectrix.model.plan import Plan
from bisectrix.model.space import CpuWheels, Space
from bisectrix.model.step import Probe
from bisectrix_runner.contract import SEARCHED_FOR, Language, Needs, NoRun, Obstacle, Run, Task

_MOST_THREADS = 256


@dataclass(frozen=True)
class PlannedCell:
    """Ready to be run, unless it has a hole."""

    hole: Hole | None = None
    plan: Plan | None = None
    task: Task | None = None
    key: str | None = None  # the task's, which takes time to work out
    given_up: bool = False  # its hole is our own trouble, and so no verdict


class CellRunner:
    def __init__(self, job: Job, workspace: Workspace, hub: HubMounts) -> None:
        services, setup = workspace.services, workspace.setup
        self._services, self._job, self._setup = services, job, setup
        self._workspace, self._executor, self._hub = workspace, workspace.executor, hub
        self._lock = threading.Lock()
        self._locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._setups = {(Patch(), False): setup}  # by reading, and whether a GPU was added
        self._planned: dict[Cell, PlannedCell] = {}  # also those that were only locked ahead
        self._opened: dict[Cell, None] = {}  # the cells that count as evidence, in order
        self._runs: dict[str, tuple[Run, ...]] = {}
        self._overrules: dict[Cell, Overrule] = {}
        # Once the job has dropped runs: the time before which its own go too.
        self._dropped_before = 0.0 if services.jobs.reasons_for_dropping(job.id) else None

    def evidence(self) -> dict[Cell, Observed]:
        with self._lock:
            seen = {cell: self._observed(cell) for cell in self._opened}
        return {cell: one for cell, one in seen.items() if one.runs or one.hole or one.overrule}

    def planned(self, cell: Cell) -> PlannedCell:
        with self._lock_for(cell):
            if cell not in self._planned:
                self._planned[cell] = self._plan(cell)
        return self._planned[cell]

    def recall(self, own: Sequence[JobCell], space: Space) -> list[Future[object]]:
        """Load the stored runs of the job's own cells and of like jobs' cells. Executes nothing."""
        self._overrules = {one.cell: one.overrule for one in own if one.overrule}
        setup, values = self._setup, set(self._setup.values)
        if not setup.survey.over:
            return self._each(self._open, self._overrules)
        # Not the releases that only another job's index had. Nightlies are on no job's list.
        earlier = [
            one
            for one in self._services.jobs.cells_of_earlier_jobs(setup.key, self._job.id)
            if setup.request.nightlies or one.axes.get(setup.survey.over) in values
        ]
        if space.cpu_wheels is CpuWheels.NO and not any(CUDA in cell.axes for cell in space.line):
            # Those jobs could reach the +cpu wheels, and this one cannot.
            earlier = [one for one in earlier if one.axes.get(CUDA) != CPU]
        # A follow-up cell may take a clone to plan. Its runs are found once the search asks for it.
        cells = (one.cell for one in [*own, *earlier] if not one.cell.is_follow_up)
        return self._each(self._open, dict.fromkeys(cells))

    def start(self, probe: Probe) -> list[Future[object]]:
        new = {cell for cell in probe.cells if cell not in self._opened}
        had_runs: dict[Cell, bool] = {}

        def run_once(cell: Cell) -> None:
            # A new cell's stored runs take the place of its first ones.
            found = self._open(cell)
            if not (cell in new and had_runs.setdefault(cell, found > 0)):
                self._run(cell, probe.runner)

        def fill(cell: Cell) -> None:
            # Cells with one key take turns, so that their runs are not made twice over.
            with self._lock_for(("fill", self.planned(cell).key)):
                while self._open(cell) < probe.until and not self._planned[cell].hole:
                    self._run(cell)

        return self._each(fill if probe.until else run_once, probe.cells)

    def prepare(self, likely_next: Sequence[Cell], space: Space) -> None:
        """Locks are cheap enough to guess at. A build is, only if it fits in the time of a run."""
        seconds = [run.seconds for runs in list(self._runs.values()) for run in runs]
        idle = statistics.fmean(seconds) if seconds and not space.criteria.slower_than else 0

        def prepare(cell: Cell) -> None:
            task = self.planned(cell).task
            if task and space.build_seconds.get(cell.axes.get(space.over, ""), 0) < idle:
                self._executor.build_environment(task)

        for cell in likely_next[:2]:
            self._executor.background.submit(prepare, cell)

    def slots_now(self) -> int:
        """For runs like the latest ones: the search may have added a GPU."""
        tasks = (one.task for one in reversed(list(self._planned.values())) if one.task)
        usual = Needs(self._setup.platform.sandbox, self._setup.request.gpus or 0)
        needs = next((task.needs for task in tasks), usual)
        # Another job's share is not free, though that job may be between two runs.
        share = max(1, self._setup.slots // max(1, len(self._services.running_jobs)))
        return min(share, self._services.pool.slots_now(needs, self._job.id))

    def own_run_count(self) -> int:
        return sum(run.job_id == self._job.id for runs in list(self._runs.values()) for run in runs)

    def drop_runs(self, own_before: float) -> None:
        self._dropped_before = own_before
        self._runs.update({key: self._stored_runs(key) for key in list(self._runs)})

    def give_up(self, cells: Iterable[Cell], reason: str) -> None:
        """Have the search go on without these cells, this time."""
        with self._lock:
            for cell in cells:
                self._planned[cell] = PlannedCell(Hole(Verdict.UNRUNNABLE, reason), given_up=True)
                self._opened[cell] = None

    def _each(self, work: Callable[[Cell], object], cells: Iterable[Cell]) -> list[Future[object]]:
        # Timed runs keep the order in which the search interleaves them. Otherwise there are more
        # threads than slots, so that some cells are locked and built while others run.
        width = 1 if self._setup.request.slower_than else 2 * self._setup.slots + 2
        threads = ThreadPoolExecutor(min(width, _MOST_THREADS), "bisectrix-cell")
        futures = [threads.submit(work, cell) for cell in cells]
        threads.shutdown(wait=False)
        return futures

    def _open(self, cell: Cell) -> int:
        """Count the cell as evidence, with its stored runs; give their number."""
        key = self.planned(cell).key
        if key:
            with self._lock_for(key):
                if key not in self._runs:
                    self._runs[key] = self._stored_runs(key)
        with self._lock:
            self._opened[cell] = None
        self._executor.changed = True
        return len(self._runs[key]) if key else 0

    def _stored_runs(self, key: str) -> tuple[Run, ...]:
        if self._dropped_before is not None:
            self._services.runs.drop(self._job.id, key, self._dropped_before)
        # A time counts only beside others from the same moment, so stored ones are of no use.
        request = self._setup.request
        own_only = request.fresh or bool(request.slower_than)
        runs = self._services.runs.take(self._job.id, key, own_only=own_only)
        self._executor.reused[key] = sum(run.job_id != self._job.id for run in runs)
        # A match may lie in the part of a long output that was not kept.
        if expect := request.expect:
            runs = [r for r in runs if not r.is_excerpt or r.facts.get(SEARCHED_FOR) == expect]
        return tuple(runs)

    def _run(self, cell: Cell, runner: str | None = None) -> None:
        planned = self._planned[cell]
        if planned.hole or not planned.task or not planned.key:
            return
        task = tied = planned.task
        if not task.needs.runner and runner in [one.name for one in self._services.pool.runners()]:
            tied = replace(task, needs=replace(task.needs, runner=runner))
        outcome = self._executor.execute(tied, cell)
        if tied != task and isinstance(outcome, NoRun) and outcome.obstacle is Obstacle.UNRUNNABLE:
            outcome = self._executor.execute(task, cell)
        if isinstance(outcome, NoRun):
            unfit = outcome.obstacle is Obstacle.UNRUNNABLE
            hole = Hole(Verdict.UNRUNNABLE if unfit else Verdict.UNBUILDABLE, outcome.reason)
            self._planned[cell] = replace(planned, hole=hole)
        else:
            # It is stored under the planned key, whichever runner it was tied to.
            with self._lock_for(planned.key):
                run = self._services.runs.add(self._job.id, planned.key, outcome)
                self._runs[planned.key] += (run,)
        self._executor.changed = True

    def _plan(self, cell: Cell) -> PlannedCell:
        try:
            setup = self._setup_of(cell)
        except BadInput as error:
            return PlannedCell(Hole(Verdict.UNBUILDABLE, str(error)))
        if setup.platform.unfit:
            return PlannedCell(Hole(Verdict.UNRUNNABLE, setup.platform.unfit))
        catalog, runners = self._services.catalog, setup.platform.runners
        values = tuple(pair for pair in cell.values if pair != (GPU, ANY_GPU))
        published = replace(cell, values=values, patch=Patch())

        def plan_with(own: OwnWheel | None) -> Plan | Hole:
            build = partial(build_wheel, self._services, self._executor, setup.platform)
            request, traits, survey = setup.request, setup.traits, setup.survey
            return catalog.plan(request, traits, survey, published, runners, build, own)

        plan, mounts = plan_with_overlay(self._workspace, cell.patch.overlay, plan_with)
        if isinstance(plan, Hole):
            return PlannedCell(plan)
        try:
            mounts = (*mounts, *self._hub.mounts(setup, plan.lock))
        except BadInput as error:
            return PlannedCell(Hole(Verdict.UNBUILDABLE, str(error)))
        task = task_of(self._services, setup, plan, cell.patch, self._job.id)
        task = replace(task, mounts=(*task.mounts, *mounts))
        return PlannedCell(None, plan, task, task.key)

    def _setup_of(self, cell: Cell) -> JobSetup:
        reading = Patch(cell.patch.reading, cell.patch.imports, cell.patch.requirements)
        key = _, adds_gpu = reading, (GPU, ANY_GPU) in cell.values
        if key not in self._setups:
            request = patched_request(self._job.request, reading)
            if adds_gpu and not request.gpus:
                request = request.model_copy(update={"gpus": 1})
            self._setups[key] = JobSetup.of(self._services, request, self._setup.survey)
        return self._setups[key]

    def _observed(self, cell: Cell) -> Observed:
        planned = self._planned[cell]
        task, wheels = planned.task, planned.plan.lock.wheels if planned.plan else ()
        return Observed(
            runs=self._runs[planned.key] if planned.key else (),
            hole=planned.hole,
            versions=planned.plan.lock.versions if planned.plan else {},
            forced=bool(planned.plan and planned.plan.forced),
            overrule=self._overrules.get(cell),
            run_key=planned.key,
            python_bytes=sum(w.size or 0 for w in wheels if w.filename.count("-cp3") > 1),
            script=task.script if task and task.language is Language.PYTHON else "",
        )

    def _lock_for(self, subject: Hashable) -> threading.Lock:
        with self._lock:
            return self._locks[subject]
