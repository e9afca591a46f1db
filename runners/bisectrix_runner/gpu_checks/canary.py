"""Checks that a GPU works in a cell, with small programs (canaries) in separate sandboxes.

One checks the driver. The others are controls: a snippet for each framework that is known to work.
Using CUDA in the script's own process would itself cause "CUDA after fork" bugs. The canaries
get none of the script's variables or files, so a script cannot influence what they find.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bisectrix_runner.contract import Gpu, Language, Limits, Run, Task
from bisectrix_runner.environments import languages
from bisectrix_runner.launch import (
    ENVIRONMENT,
    INSIDE,
    RUN,
    BindMount,
    Launch,
    Layer,
    StartLaunch,
    Step,
    guest_program,
)
from bisectrix_runner.obstacles import tail_of
from bisectrix_runner.scratch import make_folders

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
    launch: Launch  # the run whose GPUs and environment are checked
    gate: str = ""  # while this file is in the sandbox, a control imports but leaves the GPU alone

    def check_driver(self, start: StartLaunch) -> Run:
        count = len(self.launch.gpus.uuids) if self.launch.gpus else 0
        program = "driver_canary.py"
        command = self.launch.interpreter.command(program, str(count))
        return start(self._of_program(program, command))

    def control(self, start: StartLaunch, task: Task, gpu: Gpu) -> ControlFault | None:
        runs = {name: start(self._of_control(name, task, gpu)) for name in frameworks_of(task)}
        # A script may well use one framework on the CPU and another on the GPU.
        for_gpus = {name: run for name, run in runs.items() if run.exit_code != _BUILT_FOR_THE_CPU}
        for name, run in (for_gpus or runs).items():
            if run.exit_code != 0:
                return ControlFault(
                    f"This {name} cannot use the {gpu.name}, even in a known-good snippet: "
                    f"{cause_of(run)}. Choose another `cuda` or another GPU.",
                    is_final=bool(_CANNOT_USE_THIS_GPU.search(run.stderr)),
                )
        return None

    def _of_control(self, framework: str, task: Task, gpu: Gpu) -> Launch:
        if framework != _NVCC:
            program = "package_canary.py"
            command = (f"{ENVIRONMENT}/bin/python", f"{RUN}/{program}", framework, self.gate)
            return self._of_program(program, command)
        source = guest_program("nvcc_canary.cu").decode()
        control = replace(task, script=source, files={}, limits=_LIMITS)
        steps, _ = languages.steps_for(control, gpu.capability)
        return replace(self._bare(), steps=steps, files=languages.work_files(control))

    def _of_program(self, program: str, command: tuple[str, ...]) -> Launch:
        launch = self._bare().with_layer(Layer(files={program: guest_program(program)}))
        seconds = _LIMITS.seconds + self.launch.most_seconds * bool(self.gate)
        return replace(launch, steps=(Step(command, seconds),))

    def _bare(self) -> Launch:
        return replace(
            self.launch, limits=_LIMITS, files={}, variables={}, collect=None, is_timed=False
        )


@contextmanager
def gated(launch: Launch, folder: Path) -> Iterator[GpuCanary]:
    """Its controls import their frameworks at once, and use the GPU only after this block."""
    make_folders(folder / "gate")
    (closed := folder / "gate/closed").touch()
    layer = Layer(mounts=(BindMount(closed.parent, f"{INSIDE}/gate"),))
    try:
        yield GpuCanary(launch.with_layer(layer), f"{INSIDE}/gate/closed")
    finally:
        closed.unlink(missing_ok=True)
