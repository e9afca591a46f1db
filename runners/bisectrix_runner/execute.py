"""Executes a task on this machine: builds its environment, and runs its script in a sandbox."""

import contextlib
import functools
import logging
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from bisectrix_runner.cell import BuiltCell
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import (
    Language,
    Lock,
    NoRun,
    Obstacle,
    OnProgress,
    Outcome,
    Preinstalled,
    Progress,
    Run,
    Runner,
    SandboxKind,
    Stage,
    Task,
)
from bisectrix_runner.environments import languages, preinstalled, toolchain, wheels
from bisectrix_runner.environments.cache import Cache, Lease
from bisectrix_runner.environments.conda import conda_python, from_conda
from bisectrix_runner.environments.entries import CacheKind
from bisectrix_runner.environments.environment import environment_for
from bisectrix_runner.environments.mounts import mount_layers
from bisectrix_runner.first_import import Compilation, Compiler, needs_it_first
from bisectrix_runner.gpu_checks import GpuRuns
from bisectrix_runner.launch import Layer, Python
from bisectrix_runner.machine import host
from bisectrix_runner.machine.gpus import GpuAllocator
from bisectrix_runner.obstacles import (
    CACHE_DELETED,
    LostError,
    NoRunError,
    UnrunnableError,
    no_run_for,
    stop_if_cancelled,
)
from bisectrix_runner.sandboxes.available import Sandboxes
from bisectrix_runner.scratch import check_not_deleted, scratch, sweep_scratch

log = logging.getLogger(__name__)
T = TypeVar("T")

# Checking that no cached file was deleted takes milliseconds. A pass this short skips the check.
_QUICK_SECONDS = 0.25
_NOT_LINUX = (
    "Runs need Linux with glibc. Start the service with `docker compose up`, or on such a "
    "machine, and use `--server`."
)


class Executor:
    """Safe to use from many threads, and beside other processes on the same cache and engine."""

    def __init__(self, config: RunnerConfig) -> None:
        self._config = replace(config, cache=config.cache.absolute())
        self._name = config.name or socket.gethostname()
        self._cache = Cache(self._config)
        self._sandboxes = Sandboxes(self._config)
        self._gpus = GpuAllocator()
        self._gpu_runs = GpuRuns(self._gpus, self._name)
        self._compiler = Compiler()
        self._calls: set[Lease] = set()
        self._cleaners = ThreadPoolExecutor(thread_name_prefix="bisectrix-clean")
        self._installed_tools: dict[tuple[str, str], toolchain.InstalledTools] = {}

    def describe(self) -> Runner:
        if not host.glibc():
            return Runner(self._name, {}, missing_sandboxes=dict.fromkeys(SandboxKind, _NOT_LINUX))
        sandboxes, missing = self._sandboxes.survey()
        try:
            below = self._preinstalled and self._preinstalled[0]
        except NoRunError as error:
            # Without the operator's preinstalled environment, no sandbox may be used.
            missing = dict.fromkeys({**missing, **sandboxes}, error.reason)
            below, sandboxes = None, {}
        return Runner(
            name=self._name,
            sandboxes=sandboxes,
            slots=self._config.slots or host.default_slots(),
            gpus=self._gpus.inventory.gpus,
            driver=self._gpus.inventory.driver,
            os=host.system(),
            glibc=host.glibc(),
            free_disk=self._cache.free_disk(),
            preinstalled=below,
            environments=frozenset(self._cache.names(CacheKind.ENVIRONMENT)),
            wheels=frozenset(map(wheels.filename_of, self._cache.names(CacheKind.WHEEL))),
            missing_sandboxes=missing,
            sick=self._gpus.sick,
            gpu_memory_per_run=self._gpus.memory_per_run,
        )

    def prepare(self, task: Task, on_progress: OnProgress, cancel: threading.Event) -> NoRun | None:
        """Builds the task's base, environment and compilers."""
        return self._catching_errors(self._prepare, task, Lease(self._config, cancel, on_progress))

    def execute(self, task: Task, on_progress: OnProgress, cancel: threading.Event) -> Outcome:
        return self._catching_errors(self._run, task, Lease(self._config, cancel, on_progress))

    def sweep(self) -> None:
        """Removes the containers, cgroups and temporary folders of processes that were killed."""
        try:
            self._sandboxes.sweep()
            sweep_scratch(self._config.cache)
        except Exception:
            log.exception("The containers and files of earlier runs could not be removed")

    def close(self) -> None:
        """Call it once all calls have ended. Returns when their containers and files are gone."""
        self._compiler.close()
        self._cleaners.shutdown()
        self._sandboxes.close()

    @property
    def _idle_cores(self) -> int:
        cores = min(host.default_slots(), self._config.slots or sys.maxsize)
        return cores - len(self._calls) - len(self._compiler.under_way)

    def _catching_errors(
        self, work: Callable[[Task, Lease], T], task: Task, lease: Lease
    ) -> T | NoRun:
        with lease:
            try:
                self._calls.add(lease)
                stop_if_cancelled(lease.cancel)
                return work(task, lease)
            except Exception as error:
                failure = no_run_for(error, self._name)
            finally:
                self._calls.remove(lease)
            if failure.obstacle is not Obstacle.CANCELLED and not lease.is_intact(every_file=True):
                return NoRun(Obstacle.LOST, CACHE_DELETED, self._name)
            return failure

    def _build(self, task: Task, lease: Lease) -> tuple[BuiltCell, Compilation | None]:
        """The cell, and the compilation of its bytecode if that is not there yet."""
        base = task.base
        if task.language is Language.CUDA:
            base = replace(base, nvcc=base.nvcc or "any")
        sandbox = self._sandboxes.get(task.needs.sandbox)
        root = sandbox.root(base, lease)
        # The pool may not know yet that a pruned image has just been pulled again.
        if not base.image and task.default_base not in ("", sandbox.default.identity):
            raise LostError(f"The default base changed on {self._name}. Submit the job again.")
        python, tools = self._python(task.lock, lease), []
        if base.compiles or base.gcc or base.nvcc or base.cuda_libraries:
            key = (task.needs.sandbox, root.identity)
            if key not in self._installed_tools:
                start = functools.partial(sandbox.run, root=root, cancel=lease.cancel)
                self._installed_tools[key] = toolchain.list_tools(python, start)
            install = functools.partial(from_conda, lease=lease)
            installed, driver_cuda = self._installed_tools[key], self._gpus.inventory.cuda
            compilers = toolchain.Toolchain(installed, install, driver_cuda)
            tools = compilers.layers(base, preinstalled=bool(task.lock.preinstalled))
        environment = environment_for(task.lock, python, lease)
        layers = (environment.layer, *tools, python.layer)
        cell = BuiltCell(task, lease, sandbox, root, environment, layers)
        compilation = self._compiler.begin(cell)
        if lease.has_built:
            lease.make_room()
        return cell, compilation

    def _python(self, lock: Lock, lease: Lease) -> Python:
        if not lock.preinstalled:
            return conda_python(lock.python, lease)
        if self._preinstalled and self._preinstalled[0].identity == lock.preinstalled:
            return self._preinstalled[1]
        raise UnrunnableError(
            f"{self._name} does not have the preinstalled environment that this cell needs. "
            "Set BISECTRIX_PREINSTALLED alike on every runner."
        )

    def _prepare(self, task: Task, lease: Lease) -> None:
        cell, compilation = self._build(task, lease)
        # Where no core is idle, a run beside the import would only compile everything twice.
        if compilation and (needs_it_first(task) or self._idle_cores < 0):
            compilation.wait(lease.cancel)
        if _may_get_ready(task):
            cell.sandbox.get_ready(cell.launch(), cell.root)

    def _run(self, task: Task, lease: Lease) -> Run:
        languages.check_task(task)  # not in `prepare`, whose outcome other tasks share
        cell, compilation = self._build(task, lease)
        if task.needs.alone:
            for one in self._compiler.under_way:
                one.wait(lease.cancel)
        if compilation and needs_it_first(task):
            compilation.wait(lease.cancel)
            compilation = None
        run = self._run_once(cell)
        if compilation and compilation.may_have_spoilt(run, task.limits, lease.cancel):
            run = self._run_once(cell)
        if not lease.is_intact(every_file=run.exit_code != 0 or run.seconds > _QUICK_SECONDS):
            raise LostError(CACHE_DELETED)
        facts = {**run.facts, "sandbox": str(task.needs.sandbox), **cell.root.facts}
        if task.language is Language.SHELL:
            facts["shell"] = "bash"  # whose exit code 139 stands for a crash
        for layer in cell.layers:
            facts |= layer.facts
        return replace(run, runner=self._name, facts=facts)

    def _run_once(self, cell: BuiltCell) -> Run:
        if not any(mount.files for mount in cell.task.mounts):
            return self._start(cell, [])
        removal = contextlib.ExitStack()
        folder = removal.enter_context(scratch(self._config.cache))
        try:
            run = self._start(cell, mount_layers(cell.task, cell.environment, folder, cell.lease))
            check_not_deleted(folder)
            return run
        finally:
            # Removing a copy of torch's thousand folders can take longer than the run.
            self._cleaners.submit(removal.close)

    def _start(self, cell: BuiltCell, mounts: list[Layer]) -> Run:
        if cell.task.needs.gpus:
            return self._gpu_runs.run(cell, mounts)
        cell.lease.report(Progress(Stage.RUNNING, cell.task.lock.key))
        may_repeat = _may_get_ready(cell.task) and self._idle_cores > 0
        return cell.start(replace(cell.launch(*mounts), may_repeat=may_repeat))

    @functools.cached_property
    def _preinstalled(self) -> tuple[Preinstalled, Python] | None:
        interpreter = self._config.preinstalled
        return preinstalled.inspect(interpreter) if interpreter else None


def _may_get_ready(task: Task) -> bool:
    """Whether its sandbox is known beforehand, and may be started while something else runs."""
    return not (task.needs.gpus or task.needs.alone or task.mounts)
