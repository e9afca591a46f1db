"""Runs a task on GPUs, and checks that its result is the script's and not the machine's.

The checks are small programs (canaries) in separate sandboxes. One checks the driver. The others
are controls: a snippet for each framework that is known to work. Using CUDA in the script's own
process would itself cause "CUDA after fork" bugs. The canaries get none of the script's variables,
files or mounts, so a script cannot influence what they find.
"""

import contextlib
import math
import re
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cachetools import LRUCache, TTLCache

from bisectrix_runner.cell import BuiltCell
from bisectrix_runner.contract import (
    GPU_CONTROL,
    GPU_USED,
    Base,
    Ending,
    Language,
    Limits,
    Progress,
    Run,
    Stage,
    Task,
)
from bisectrix_runner.environments.environment import PROGRAM
from bisectrix_runner.launch import (
    INSIDE,
    RUN,
    BindMount,
    Launch,
    Layer,
    Step,
    guest_launch,
    guest_program,
)
from bisectrix_runner.machine.gpus import GpuAllocator, ReservedGpus
from bisectrix_runner.obstacles import CACHE_DELETED, LostError, UnrunnableError, tail_of
from bisectrix_runner.scratch import make_folders, scratch

_NVCC = "nvcc"
# Each module that guest/package_canary.py knows, with the wheels that bring it to a GPU.
_WHEELS = {
    "torch": r"torch",
    "cupy": r"cupy(-cuda\w+)?",
    "jax": r"jax-cuda\d+-plugin",
    "tensorflow": r"tensorflow(-gpu)?",
    "onnxruntime": r"onnxruntime-gpu",
}
_LIMITS = Limits(seconds=180, memory=16 << 30, processes=4096)
_BUILT_FOR_THE_CPU = 3  # the exit code of package_canary.py
_CANNOT_USE_THIS_GPU = re.compile(
    r"no kernel image|NO_BINARY_FOR_GPU|invalid device function|not compiled with CUDA"
    r"|driver on your system is too old|driver version is insufficient|InsufficientDriver"
    r"|UNSUPPORTED_PTX_VERSION|unsupported toolchain|invalid value for --gpu-architecture"
    r"|Unknown backend:? '?gpu|Found no NVIDIA driver|is built for the CPU only",
    re.IGNORECASE,
)
# Frameworks log this, go on without the GPU, and then fail in vaguer words.
_MISSING_LIBRARY = re.compile(r"\blib(?!nvinfer)[\w.+-]+: cannot open shared object file")
_REMEMBERED = 4096
_SECONDS_A_FAILED_CONTROL_COUNTS = 300  # its cause may be cured, or may be someone else's work
# The libraries' words for a GPU that is full, or that serves one process at a time.
_NO_ROOM = re.compile(
    r"out.?of.?memory|ALLOC(ATION)?_FAILED|MemoryAllocation|RESOURCE_EXHAUSTED|failed to allocate"
    r"|_STATUS_(NOT_INITIALIZED|INTERNAL_ERROR)|busy or unavailable|DEVICES?_?UNAVAILABLE",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ControlFault:
    reason: str
    is_final: bool  # no script can use the GPU in this cell, so none need be tried


def frameworks_of(task: Task) -> tuple[str, ...]:
    """Those that the script imports. Failing that, those that its packages brought along."""
    if task.language is Language.CUDA:
        return (_NVCC,)
    imported = {name.partition(".")[0] for name in task.imports}
    return tuple(module for module in _WHEELS if module in imported) or tuple(
        module
        for module, wheel in _WHEELS.items()
        if any(re.fullmatch(wheel, name) for name in task.lock.versions)
    )


def cause_of(run: Run) -> str:
    """Why a canary failed, in one line."""
    lines = [line for line in run.stderr.splitlines() if line.strip()]
    causes = _MISSING_LIBRARY.findall(run.stderr) or [*filter(_CANNOT_USE_THIS_GPU.search, lines)]
    causes = causes or (lines if run.exit_code else [])
    if not causes:
        return f"the check ended with {run.signal or run.ending}"
    return tail_of(causes[-1].strip()[:300]).rstrip(".")


@dataclass(frozen=True)
class GpuCanary:
    cell: BuiltCell
    gpus: ReservedGpus
    gate: Path | None = None  # while this file exists, a control imports but leaves the GPU alone

    @property
    def place(self) -> tuple[object, ...]:
        return self.cell.task.needs.sandbox, self.cell.root.identity

    @cached_property
    def control_key(self) -> tuple[object, ...]:
        """What decides whether a kernel runs. The releases of a pure Python package share one."""
        task, frameworks = self.cell.task, frameworks_of(self.cell.task)
        libraries = (*frameworks, "nvidia")
        wheels = tuple(
            wheel
            for wheel in task.lock.wheels
            if not wheel.filename.endswith("-any.whl") or wheel.name.startswith(libraries)
        )
        lock = replace(task.lock, wheels=wheels)
        return *self.place, repr(task.base), lock.key, self.gpus.kind.name, frameworks

    @property
    def own_key(self) -> tuple[object, ...]:
        return *self.control_key, self.cell.task.lock.key

    def start(self, launch: Launch) -> Run:
        return self.cell.start(replace(launch, gpus=self.gpus.access))

    def check_driver(self) -> Run:
        python, count = self.cell.environment.python, str(len(self.gpus.access.uuids))
        return self.start(
            guest_launch(python, self.cell.layers, _LIMITS, "driver_canary.py", count)
        )

    def control(self) -> ControlFault | None:
        runs = {name: self.start(self._control_of(name)) for name in frameworks_of(self.cell.task)}
        # A script may well use one framework on the CPU and another on the GPU.
        for_gpus = {name: run for name, run in runs.items() if run.exit_code != _BUILT_FOR_THE_CPU}
        for name, run in (for_gpus or runs).items():
            if run.exit_code != 0:
                return ControlFault(
                    f"This {name} cannot use the {self.gpus.kind.name}, even in a known-good "
                    f"snippet: {cause_of(run)}. Choose another `cuda` or another GPU.",
                    is_final=bool(_CANNOT_USE_THIS_GPU.search(run.stderr)),
                )
        return None

    def _control_of(self, framework: str) -> Launch:
        cell = self.cell
        if framework == _NVCC:
            source = guest_program("nvcc_canary.cu").decode()
            needs = replace(cell.task.needs, alone=False)
            snippet = Task(source, Language.CUDA, cell.task.lock, needs, limits=_LIMITS)
            return replace(cell, task=snippet).launch(capability=self.gpus.kind.capability)
        program, layers, seconds, gate = "package_canary.py", list(cell.layers), _LIMITS.seconds, ""
        if self.gate:
            layers.append(Layer(mounts=(BindMount(self.gate.parent, f"{INSIDE}/gate"),)))
            seconds += cell.launch().most_seconds
            gate = f"{INSIDE}/gate/{self.gate.name}"
        step = Step((PROGRAM, f"{RUN}/{program}", framework, gate), seconds)
        return replace(
            guest_launch(cell.environment.python, layers, _LIMITS, program), steps=(step,)
        )


class GpuRuns:
    """Safe to use from many threads."""

    def __init__(self, allocator: GpuAllocator, runner: str) -> None:
        self._allocator, self._runner = allocator, runner
        self._lock = threading.Lock()
        self._turns = LRUCache[object, threading.Lock](_REMEMBERED)
        self._driver_passed_at: dict[object, float] = {}
        self._passed_controls = LRUCache[object, None](_REMEMBERED)
        self._failed_controls = TTLCache[object, ControlFault](
            _REMEMBERED, _SECONDS_A_FAILED_CONTROL_COUNTS
        )
        # Where the canary's context was seen. Elsewhere, as under WSL, a script's would not be.
        self._shows_contexts: set[object] = set()

    def run(self, cell: BuiltCell, mounts: Sequence[Layer]) -> Run:
        run = self._attempt(cell, mounts, may_overlap=not cell.task.needs.alone)
        alone = replace(cell.task, needs=replace(cell.task.needs, whole_gpu=True))
        run = run or self._attempt(replace(cell, task=alone), mounts, may_overlap=False)
        assert run, "nothing disturbs a run that has its GPU to itself"
        return run

    def _attempt(
        self, cell: BuiltCell, mounts: Sequence[Layer], *, may_overlap: bool
    ) -> Run | None:
        """None if other work of ours on the same GPU may have changed the result."""
        task = cell.task
        with (
            self._allocator.reserve(task, cell.lease.cancel) as gpus,
            scratch(cell.lease.cache) as folder,
            ThreadPoolExecutor(1, "bisectrix-control") as thread,
            contextlib.ExitStack() as gate,
        ):
            cell.lease.report(Progress(Stage.RUNNING, task.lock.key))
            canary = GpuCanary(cell, gpus)
            is_known, known = self._known_control(canary.own_key, canary.control_key)
            if known and known.is_final:
                raise UnrunnableError(known.reason)
            # Beside the run, since importing torch twice in a row would double a short one's time.
            beside = None
            if may_overlap and not is_known:
                if gpus.has_room_to_share:
                    beside = thread.submit(self._control, canary)
                elif task.language is not Language.CUDA:
                    make_folders(folder / "gate")
                    (closed := folder / "gate/closed").touch()
                    gate.callback(closed.unlink, missing_ok=True)
                    beside = thread.submit(self._control, replace(canary, gate=closed))
            run = canary.start(cell.launch(*mounts, capability=gpus.kind.capability))
            driver_fault = None if _is_clean_pass(task, run) else self._driver_fault(canary)
            gate.close()
            fault = beside.result() if beside else known
            lacked_room = bool(_NO_ROOM.search(run.stderr) or _NO_ROOM.search(run.stdout))
            if gpus.was_shared and (driver_fault or run.ending is Ending.TIMED_OUT):
                lacked_room = True
            if lacked_room and (gpus.was_shared or beside):
                self._allocator.stop_sharing(task.group, gpus.kind)
                return None
            may_be_cured = fault and not fault.is_final
            if gpus.was_crowded or (beside and gpus.has_room_to_share and may_be_cured):
                return None
            if driver_fault:
                raise self._blame(canary, driver_fault)
            # If the run never reached the GPU, one of this lock's own wheels may be the reason.
            if not beside or not (fault or run.used_gpu):
                fault = self._control(canary, trusts_other_locks=bool(run.used_gpu))
        return self._judged(canary, run, fault)

    def _judged(self, canary: GpuCanary, run: Run, fault: ControlFault | None) -> Run:
        driver = self._allocator.inventory.driver or ""
        facts = {**run.facts, "gpu": canary.gpus.kind.name, "driver": driver}
        hides_gpus = not canary.cell.task.variables.get("CUDA_VISIBLE_DEVICES", "0").startswith("0")
        if not run.used_gpu and (hides_gpus or canary.place not in self._shows_contexts):
            facts.pop(GPU_USED, None)
        run = replace(run, facts=facts)
        if not fault:
            return run
        if fault.is_final or run.exit_code != 0 or run.used_gpu is False:
            raise UnrunnableError(fault.reason)
        # The script may not need what is broken. Whether it passed is for the service to say.
        return replace(run, facts={**facts, GPU_CONTROL: fault.reason})

    def _known_control(self, own: object, passed: object) -> tuple[bool, ControlFault | None]:
        with self._lock:
            fault = self._failed_controls.get(own)
            return bool(fault) or passed in self._passed_controls, fault

    def _control(self, canary: GpuCanary, trusts_other_locks: bool = True) -> ControlFault | None:
        """A pass may hold for all that share the key, and a failure only for this lock."""
        own, shared = canary.own_key, canary.control_key
        with self._turn(key := shared if trusts_other_locks else own):
            is_known, fault = self._known_control(own, key)
            if is_known:
                return fault
            fault = canary.control()
            if fault and not canary.cell.lease.is_intact(every_file=True):
                raise LostError(CACHE_DELETED)
            with self._lock:
                if not fault:
                    self._passed_controls.update({shared: None, own: None})
                elif fault.is_final or not canary.gpus.has_room_to_share:
                    self._failed_controls[own] = fault
            return fault

    def _driver_fault(self, canary: GpuCanary) -> str | None:
        """If a GPU broke midway, the run is lost. One check serves all that ended before it."""
        key, ended = (*canary.place, canary.gpus.access.uuids), time.monotonic()
        with self._turn(key):
            if self._driver_passed_at.get(key, -math.inf) > ended:
                return None
            began, check = time.monotonic(), canary.check_driver()
            if check.used_gpu:
                self._shows_contexts.add(canary.place)
            if check.exit_code != 0:
                return cause_of(check)
            self._driver_passed_at[key] = began
            return None

    def _blame(self, canary: GpuCanary, fault: str) -> Exception:
        """The cache, the base or the GPU."""
        cell = canary.cell
        if not cell.lease.is_intact(every_file=True):
            return LostError(CACHE_DELETED)
        default = replace(cell, root=cell.sandbox.root(Base(), cell.lease))
        if default.root != cell.root and not self._driver_fault(replace(canary, cell=default)):
            return UnrunnableError(
                f"The GPU works, but not in this base: {fault}. Choose another `cuda` or `os`."
            )
        reason = f"A GPU of {self._runner} failed its check: {fault}. See `nvidia-smi` and `dmesg`."
        self._allocator.mark_failed(reason, canary.gpus.access.uuids)
        return LostError(reason)

    def _turn(self, key: object) -> threading.Lock:
        with self._lock:
            return self._turns.setdefault(key, threading.Lock())


def _is_clean_pass(task: Task, run: Run) -> bool:
    """It holds nothing that a broken GPU could have caused: no failure, no output, no timing."""
    is_silent = not (run.stdout or run.stderr)
    return run.exit_code == 0 and is_silent and bool(run.used_gpu) and not task.needs.alone
