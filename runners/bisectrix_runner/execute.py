"""Executes a task on this machine: builds its environment, and runs its script in a sandbox."""

import contextlib
import functools
import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import (
    Language,
    Lock,
    MountedFile,
    NoRun,
    Obstacle,
    OnProgress,
    Outcome,
    Progress,
    Run,
    Runner,
    SandboxKind,
    Stage,
    Task,
)
from bisectrix_runner.environments import languages, preinstalled, pythons, toolchain, wheels
from bisectrix_runner.environments.cache import Cache, Lease
from bisectrix_runner.environments.conda import from_conda
from bisectrix_runner.environments.downloads import fetch_files
from bisectrix_runner.environments.entries import CacheKind
from bisectrix_runner.environments.environment import Environment, environment_for
from bisectrix_runner.environments.mounts import files_to_mount, mount_layer
from bisectrix_runner.environments.recipes import Recipe
from bisectrix_runner.first_import import Compilation, Compiler, needs_it_first
from bisectrix_runner.gpu_checks.runs import GpuRun, GpuRuns
from bisectrix_runner.launch import Launch, Layer
from bisectrix_runner.machine import host
from bisectrix_runner.machine.gpus import GpuAllocator, ReservedGpus
from bisectrix_runner.obstacles import (
    CACHE_DELETED,
    CancelFlag,
    LostError,
    NoRunError,
    UnrunnableError,
    no_run_for,
    stop_if_cancelled,
)
from bisectrix_runner.sandboxes.available import Sandboxes
from bisectrix_runner.sandboxes.interface import Root, Sandbox
from bisectrix_runner.scratch import check_not_deleted, scratch, sweep_scratch

log = logging.getLogger(__name__)
T = TypeVar("T")

# Checking that no cached file was deleted takes milliseconds. A pass this short skips the check.
_QUICK_SECONDS = 0.25
_NOT_LINUX = (
    "Runs need Linux with glibc. Start the service with `docker compose up`, or on such a "
    "machine, and use `--server`."
)


@dataclass(frozen=True)
class _BuiltCell:
    """The sandbox, base and environment of a task, built and protected from eviction."""

    sandbox: Sandbox
    root: Root
    environment: Environment
    layers: tuple[Layer, ...]
    compilation: Compilation | None  # of its bytecode, if that is not there yet

    def launch(self, task: Task, gpus: ReservedGpus | None = None) -> Launch:
        steps, extra = languages.steps_for(task, gpus.kind.capability if gpus else None)
        return Launch(
            steps,
            self.environment.python.interpreter,
            (*self.layers, extra),
            task.limits,
            languages.work_files(task),
            task.variables,
            task.collect,
            gpus.access if gpus else None,
            script=task.script,
            search_for=task.search_for,
            is_timed=task.needs.alone,
        )


class Executor:
    """Safe to use from many threads, and beside other processes on the same cache and engine."""

    def __init__(self, config: RunnerConfig) -> None:
        self._config = replace(config, cache=config.cache.absolute())
        self._name = config.name or socket.gethostname()
        self._cache = Cache(self._config)
        self._sandboxes = Sandboxes(self._config, self._fetch_bubblewrap)
        self._gpus = GpuAllocator()
        self._gpu_runs = GpuRuns(self._gpus, self._name)
        self._compiler = Compiler()
        self._calls: set[Lease] = set()
        self._closing = threading.Event()
        self._cleaners = ThreadPoolExecutor(thread_name_prefix="bisectrix-clean")
        self._bubblewrap_lease = Lease(self._config, self._closing)
        self._bubblewrap: Path | None = None
        self._installed_tools: dict[tuple[str, str], toolchain.InstalledTools] = {}

    def describe(self) -> Runner:
        if not host.glibc():
            return Runner(self._name, {}, missing_sandboxes=dict.fromkeys(SandboxKind, _NOT_LINUX))
        sandboxes, missing = self._sandboxes.survey()
        try:
            below = self._preinstalled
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
            preinstalled=below.description if below else None,
            environments=frozenset(self._cache.names(CacheKind.ENVIRONMENT)),
            wheels=frozenset(map(wheels.filename_of, self._cache.names(CacheKind.WHEEL))),
            missing_sandboxes=missing,
            sick=self._gpus.sick,
            gpu_memory_per_run=self._gpus.memory_per_run,
        )

    def prepare(self, task: Task, on_progress: OnProgress, cancel: threading.Event) -> NoRun | None:
        """Builds the task's base, environment and compilers."""

        def prepare(lease: Lease) -> None:
            cell = self._build(task, lease, on_progress)
            # Where no core is idle, a run beside the import would only compile everything twice.
            if cell.compilation and (needs_it_first(task) or self._idle_cores < 0):
                cell.compilation.wait(cancel)
            if _may_get_ready(task):
                cell.sandbox.get_ready(cell.launch(task), cell.root)

        return self._catching_errors(prepare, on_progress, cancel)

    def execute(self, task: Task, on_progress: OnProgress, cancel: threading.Event) -> Outcome:
        return self._catching_errors(
            lambda lease: self._run(task, lease, on_progress), on_progress, cancel
        )

    def sweep(self) -> None:
        """Removes the containers, cgroups and temporary folders of processes that were killed."""
        try:
            self._sandboxes.sweep()
            sweep_scratch(self._config.cache)
        except Exception:
            log.exception("The containers and files of earlier runs could not be removed")

    def close(self) -> None:
        """Call it once all calls have ended. Returns when their containers and files are gone."""
        self._closing.set()
        self._compiler.close()
        self._cleaners.shutdown()
        self._sandboxes.close()
        self._bubblewrap_lease.release()

    @property
    def _idle_cores(self) -> int:
        cores = min(host.default_slots(), self._config.slots or sys.maxsize)
        return cores - len(self._calls) - len(self._compiler.under_way)

    def _catching_errors(
        self, work: Callable[[Lease], T], on_progress: OnProgress, cancel: CancelFlag
    ) -> T | NoRun:
        with Lease(self._config, cancel, on_progress) as lease:
            try:
                self._calls.add(lease)
                stop_if_cancelled(lease.cancel)
                return work(lease)
            except Exception as error:
                failure = no_run_for(error, self._name)
            finally:
                self._calls.remove(lease)
            if failure.obstacle is not Obstacle.CANCELLED and not lease.is_intact(every_file=True):
                return NoRun(Obstacle.LOST, CACHE_DELETED, self._name)
            return failure

    @contextlib.contextmanager
    def _scratch_removed_later(self) -> Iterator[Path]:
        """Removing a copy of torch's thousand folders can take longer than the run."""
        removal = contextlib.ExitStack()
        folder = removal.enter_context(scratch(self._config.cache))
        try:
            yield folder
            check_not_deleted(folder)
        finally:
            self._cleaners.submit(removal.close)

    def _build(self, task: Task, lease: Lease, on_progress: OnProgress) -> _BuiltCell:
        base = task.base
        if task.language is Language.CUDA:
            base = replace(base, nvcc=base.nvcc or "any")
        sandbox = self._sandboxes.get(task.needs.sandbox)
        root = sandbox.root(base, on_progress, lease.cancel)

        def start(launch: Launch, cancel: CancelFlag = lease.cancel) -> Run:
            return sandbox.run(launch, root, cancel)

        python = self._python(task.lock, lease, on_progress)
        tools = []
        if base.compiles or base.gcc or base.nvcc or base.cuda_libraries:
            key = (task.needs.sandbox, root.identity)
            if key not in self._installed_tools:
                self._installed_tools[key] = toolchain.list_tools(python, start)
            install = functools.partial(from_conda, lease=lease, on_progress=on_progress)
            installed, driver_cuda = self._installed_tools[key], self._gpus.inventory.cuda
            compilers = toolchain.Toolchain(installed, install, driver_cuda)
            tools = compilers.layers(base, preinstalled=bool(task.lock.preinstalled))
        environment = environment_for(task.lock, python, lease, on_progress)
        own, below = environment.layers
        layers = (own, *tools, below)
        compilation = self._compiler.begin(task, environment, layers, lease, start)
        if lease.has_built:
            lease.make_room()
        return _BuiltCell(sandbox, root, environment, layers, compilation)

    def _python(self, lock: Lock, lease: Lease, on_progress: OnProgress) -> pythons.BasePython:
        if not lock.preinstalled:
            return pythons.conda_python(lock.python, lease, on_progress)
        if self._preinstalled and self._preinstalled.description.identity == lock.preinstalled:
            return self._preinstalled.python
        raise UnrunnableError(
            f"{self._name} does not have the preinstalled environment that this cell needs. "
            "Set BISECTRIX_PREINSTALLED alike on every runner."
        )

    def _run(self, task: Task, lease: Lease, on_progress: OnProgress) -> Run:
        languages.work_files(task)  # a bad name must not wait for a build
        languages.check_variables(task)
        mounted_files = files_to_mount(task)
        cell = self._build(task, lease, on_progress)
        compilation = cell.compilation
        if needs_it_first(task):
            for one in (
                self._compiler.under_way if task.needs.alone else filter(None, [compilation])
            ):
                one.wait(lease.cancel)
            compilation = None
        run = self._run_once(task, cell, mounted_files, lease, on_progress)
        if compilation and compilation.may_have_spoilt(run, task.limits, lease.cancel):
            run = self._run_once(task, cell, mounted_files, lease, on_progress)
        if not lease.is_intact(every_file=run.exit_code != 0 or run.seconds > _QUICK_SECONDS):
            raise LostError(CACHE_DELETED)
        facts = {**run.facts, "sandbox": str(task.needs.sandbox), **cell.root.facts}
        if task.language is Language.SHELL:
            facts["shell"] = "bash"  # whose exit code 139 stands for a crash
        for layer in cell.layers:
            facts |= layer.facts
        return replace(run, runner=self._name, facts=facts)

    def _run_once(
        self,
        task: Task,
        cell: _BuiltCell,
        mounted_files: list[MountedFile],
        lease: Lease,
        on_progress: OnProgress,
    ) -> Run:
        def launch_on(gpus: ReservedGpus | None) -> Launch:
            on_progress(Progress(Stage.RUNNING, task.lock.key))
            return cell.launch(task, gpus)

        with contextlib.ExitStack() as stack:
            mounts = Layer()
            if mounted_files:
                folder = stack.enter_context(self._scratch_removed_later())
                fetch_files(mounted_files, task.group, folder, lease)
                lease.make_room()
                mounts = mount_layer(task, cell.environment, folder)
            if task.needs.gpus:
                on_gpus = GpuRun(task, cell.sandbox, cell.root, lease, launch_on, mounts)
                return self._gpu_runs.run(on_gpus)
            may_repeat = _may_get_ready(task) and self._idle_cores > 0
            launch = replace(launch_on(None).with_layer(mounts), may_repeat=may_repeat)
            return cell.sandbox.run(launch, cell.root, lease.cancel)

    @functools.cached_property
    def _preinstalled(self) -> preinstalled.PreinstalledPython | None:
        interpreter = self._config.preinstalled
        return preinstalled.inspect(interpreter) if interpreter else None

    def _fetch_bubblewrap(self) -> Path:
        if not (self._bubblewrap and self._bubblewrap.exists()):
            self._bubblewrap_lease.is_intact(every_file=True)
            recipe = Recipe("bubblewrap", ["bubblewrap >=0.8"])
            entry = from_conda(recipe, self._bubblewrap_lease, lambda _: None)
            self._bubblewrap = entry.root / "bin/bwrap"
        return self._bubblewrap


def _may_get_ready(task: Task) -> bool:
    """Whether its sandbox is known beforehand, and may be started while something else runs."""
    return not (task.needs.gpus or task.needs.alone or task.mounts)
