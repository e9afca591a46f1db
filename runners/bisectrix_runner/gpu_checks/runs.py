"""Runs a task on GPUs, and checks that its result is the script's and not the machine's."""

import contextlib
import math
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from cachetools import LRUCache, TTLCache

from bisectrix_runner.contract import GPU_CONTROL, GPU_USED, Base, Ending, Language, Run, Task
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.gpu_checks import canary
from bisectrix_runner.launch import Launch, Layer
from bisectrix_runner.machine.gpus import GpuAllocator, ReservedGpus
from bisectrix_runner.obstacles import CACHE_DELETED, LostError, UnrunnableError
from bisectrix_runner.sandboxes.interface import Root, Sandbox
from bisectrix_runner.scratch import scratch

_REMEMBERED = 4096
_SECONDS_A_FAILED_CONTROL_COUNTS = 300  # its cause may be cured, or may be someone else's work
# The libraries' words for a GPU that is full, or that serves one process at a time.
_NO_ROOM = re.compile(
    r"out.?of.?memory|ALLOC(ATION)?_FAILED|MemoryAllocation|RESOURCE_EXHAUSTED|failed to allocate"
    r"|_STATUS_(NOT_INITIALIZED|INTERNAL_ERROR)|busy or unavailable|DEVICES?_?UNAVAILABLE",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class GpuRun:
    """A task that is ready to start, but for its GPUs."""

    task: Task
    sandbox: Sandbox
    root: Root
    lease: Lease
    launch: Callable[[ReservedGpus], Launch]
    mounts: Layer  # not for the canaries: what they find holds for every task with this lock

    def start(self, launch: Launch) -> Run:
        return self.sandbox.run(launch, self.root, self.lease.cancel)

    @property
    def place(self) -> tuple[object, ...]:
        return self.task.needs.sandbox, self.root.identity


class GpuRuns:
    """Safe to use from many threads."""

    def __init__(self, allocator: GpuAllocator, runner: str) -> None:
        self._allocator, self._runner = allocator, runner
        self._lock = threading.Lock()
        self._turns = LRUCache[object, threading.Lock](_REMEMBERED)
        self._driver_passed_at: dict[object, float] = {}
        self._passed_controls = LRUCache[object, None](_REMEMBERED)
        self._failed_controls = TTLCache[object, canary.ControlFault](
            _REMEMBERED, _SECONDS_A_FAILED_CONTROL_COUNTS
        )
        # Where the canary's context was seen. Elsewhere, as under WSL, a script's would not be.
        self._shows_contexts: set[object] = set()

    def run(self, job: GpuRun) -> Run:
        run = self._attempt(job, job.task, may_overlap=not job.task.needs.alone)
        alone = replace(job.task, needs=replace(job.task.needs, whole_gpu=True))
        run = run or self._attempt(job, alone, may_overlap=False)
        assert run, "nothing disturbs a run that has its GPU to itself"
        return run

    def _attempt(self, job: GpuRun, task: Task, *, may_overlap: bool) -> Run | None:
        """None if other work of ours on the same GPU may have changed the result."""
        with (
            self._allocator.reserve(task, job.lease.cancel) as gpus,
            scratch(job.lease.cache) as folder,
            ThreadPoolExecutor(1, "bisectrix-control") as thread,
            contextlib.ExitStack() as gate,
        ):
            launch, key = job.launch(gpus), _control_key(job, gpus)
            with self._lock:
                known = self._failed_controls.get((key, task.lock.key))
                has_passed = not known and key in self._passed_controls
            if known and known.is_final:
                raise UnrunnableError(known.reason)
            # Beside the run, since importing torch twice in a row would double a short one's time.
            beside, controls = None, canary.GpuCanary(launch)
            if may_overlap and not (known or has_passed):
                if gpus.has_room_to_share:
                    beside = thread.submit(self._control, job, gpus, controls)
                elif task.language is not Language.CUDA:
                    gated = gate.enter_context(canary.gated(launch, folder))
                    beside = thread.submit(self._control, job, gpus, gated)
            run = job.start(launch.with_layer(job.mounts))
            driver_fault = (
                None if _is_clean_pass(task, run) else self._driver_fault(job, gpus, launch)
            )
            gate.close()
            fault = beside.result() if beside else known
            lacked_room = bool(_NO_ROOM.search(run.stderr) or _NO_ROOM.search(run.stdout))
            if gpus.was_shared and (driver_fault or run.ending is Ending.TIMED_OUT):
                lacked_room = True
            if lacked_room and (gpus.was_shared or beside):
                self._allocator.stop_sharing(task.group, gpus.kind)
                return None
            if gpus.was_crowded or (
                beside and gpus.has_room_to_share and fault and not fault.is_final
            ):
                return None
            if driver_fault:
                raise self._blame(job, gpus, launch, driver_fault)
            if not beside:
                fault = self._control(job, gpus, controls)
        machine = {"gpu": gpus.kind.name, "driver": self._allocator.inventory.driver or ""}
        return self._judged(job, replace(run, facts={**run.facts, **machine}), fault)

    def _judged(self, job: GpuRun, run: Run, fault: canary.ControlFault | None) -> Run:
        facts = dict(run.facts)
        hides_gpus = not job.task.variables.get("CUDA_VISIBLE_DEVICES", "0").startswith("0")
        if not run.used_gpu and (hides_gpus or job.place not in self._shows_contexts):
            facts.pop(GPU_USED, None)
        run = replace(run, facts=facts)
        if not fault:
            return run
        if fault.is_final or run.exit_code != 0 or run.used_gpu is False:
            raise UnrunnableError(fault.reason)
        # The script may not need what is broken. Whether it passed is for the service to say.
        return replace(run, facts={**facts, GPU_CONTROL: fault.reason})

    def _control(
        self, job: GpuRun, gpus: ReservedGpus, controls: canary.GpuCanary
    ) -> canary.ControlFault | None:
        """A pass holds for all that share the key, and a failure only for this lock."""
        key = _control_key(job, gpus)
        with self._turn(key):
            with self._lock:
                known = self._failed_controls.get((key, job.task.lock.key))
                if known or key in self._passed_controls:
                    return known
            fault = controls.control(job.start, job.task, gpus.kind)
            if fault and not job.lease.is_intact(every_file=True):
                raise LostError(CACHE_DELETED)
            with self._lock:
                if not fault:
                    self._passed_controls[key] = None
                elif fault.is_final or not gpus.has_room_to_share:
                    self._failed_controls[key, job.task.lock.key] = fault
            return fault

    def _driver_fault(self, job: GpuRun, gpus: ReservedGpus, launch: Launch) -> str | None:
        """If a GPU broke midway, the run is lost. One check serves all that ended before it."""
        key, ended = (*job.place, gpus.access.uuids), time.monotonic()
        with self._turn(key):
            if self._driver_passed_at.get(key, -math.inf) > ended:
                return None
            began, check = time.monotonic(), canary.GpuCanary(launch).check_driver(job.start)
            if check.used_gpu:
                self._shows_contexts.add(job.place)
            if check.exit_code != 0:
                return canary.cause_of(check)
            self._driver_passed_at[key] = began
            return None

    def _blame(self, job: GpuRun, gpus: ReservedGpus, launch: Launch, fault: str) -> Exception:
        """The cache, the base or the GPU."""
        if not job.lease.is_intact(every_file=True):
            return LostError(CACHE_DELETED)
        default = replace(job, root=job.sandbox.root(Base(), lambda _: None, job.lease.cancel))
        if default.root != job.root and not self._driver_fault(default, gpus, launch):
            return UnrunnableError(
                f"The GPU works, but not in this base: {fault}. Choose another `cuda` or `os`."
            )
        reason = f"A GPU of {self._runner} failed its check: {fault}. See `nvidia-smi` and `dmesg`."
        self._allocator.mark_failed(reason, gpus.access.uuids)
        return LostError(reason)

    def _turn(self, key: object) -> threading.Lock:
        with self._lock:
            return self._turns.setdefault(key, threading.Lock())


def _is_clean_pass(task: Task, run: Run) -> bool:
    """It holds nothing that a broken GPU could have caused: no failure, no output, no timing."""
    is_silent = not (run.stdout or run.stderr)
    return run.exit_code == 0 and is_silent and bool(run.used_gpu) and not task.needs.alone


def _control_key(job: GpuRun, gpus: ReservedGpus) -> tuple[object, ...]:
    """What decides whether a kernel runs. The releases of a pure Python package share one key."""
    task, frameworks = job.task, canary.frameworks_of(job.task)
    wheels = tuple(
        wheel
        for wheel in task.lock.wheels
        if not wheel.filename.endswith("-any.whl") or wheel.name.startswith((*frameworks, "nvidia"))
    )
    lock = replace(task.lock, wheels=wheels)
    return *job.place, repr(task.base), lock.key, gpus.kind.name, frameworks
