"""The commands that run a script in each language, and the checks of its files and variables."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from bisectrix_runner.contract import SCRIPT_NAMES, Language, Task
from bisectrix_runner.environments import recipes
from bisectrix_runner.environments.environment import PROGRAM
from bisectrix_runner.launch import RUN, WORK, Layer, Step, guest_program
from bisectrix_runner.obstacles import UnrunnableError

_SECONDS_TO_COMPILE = 300
_OBSERVERS = f"{RUN}/observers"
# A crash would take C's buffered output with it.
_UNBUFFERED = b"""#include <stdio.h>
__attribute__((constructor)) static void unbuffer(void) { setvbuf(stdout, NULL, _IONBF, 0); }
"""
# Compiles for the exact GPU if nvcc knows it, since a driver cannot read a newer toolkit's PTX.
_COMPILE = """
gpu=$1; shift
if nvcc --list-gpu-code 2>/dev/null | grep -qx "sm_$gpu"; then set -- "-arch=sm_$gpu" "$@"; fi
exec nvcc -Wno-deprecated-gpu-targets -Xlinker "-rpath=$CUDA_HOME/lib64" "$@"
"""


def work_files(task: Task) -> dict[str, bytes]:
    files = {**task.files, SCRIPT_NAMES[task.language]: task.script.encode(errors="replace")}
    return {str(PurePosixPath(name)): data for name, data in files.items()}


def check_task(task: Task) -> None:
    check_paths([*task.files, SCRIPT_NAMES[task.language]], "the script's folder")
    for name, value in task.variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise UnrunnableError(f"{name!r} cannot be set as a variable. Remove it.")
    for mount in task.mounts:
        check_paths([one.path for one in mount.files if one.sha256 is None], "a mount")
        check_paths([one.path for one in mount.files if one.sha256 is not None], "a mount")
        if len({PurePosixPath(one.path) for one in mount.files}) < len(mount.files):
            raise UnrunnableError("A mount names a path twice. Name each once.")


def check_paths(names: Iterable[str], place: str) -> None:
    """Refuses a path that leaves its folder, that no file can have, or that is under another."""
    paths = set(map(PurePosixPath, names))
    for path in paths:
        if (
            path.is_absolute()
            or not path.parts
            or any(part == ".." or "\0" in part or len(part.encode()) > 255 for part in path.parts)
            or paths.intersection(path.parents)
        ):
            raise UnrunnableError(
                f"{str(path)!r} cannot be a file in {place}. Give a plain relative path."
            )


def steps_for(task: Task, capability: str = "") -> tuple[tuple[Step, ...], Layer]:
    """`capability` is that of the run's GPU. The layer holds what the steps need."""
    name, seconds = SCRIPT_NAMES[task.language], task.limits.seconds
    if task.language is Language.PYTHON:
        observer = (f"{_OBSERVERS}/observer.py", task.observe) if task.observe else ()
        return (Step((PROGRAM, *observer, f"{WORK}/{name}"), seconds),), _observers(task)
    if task.language is Language.SHELL:
        return (Step(("bash", name), seconds),), _observers(task)
    arguments = [f"{RUN}/unbuffered.c", *recipes.nvcc_arguments(task.script, task.files)]
    gpu = capability.replace(".", "")
    build = Step(("sh", "-c", _COMPILE, "nvcc", gpu, *arguments), max(seconds, _SECONDS_TO_COMPILE))
    return (build, Step((recipes.BINARY,), seconds)), Layer(files={"unbuffered.c": _UNBUFFERED})


def _observers(task: Task) -> Layer:
    if not task.observe:
        return Layer()
    names = ("observer.py", "observer.sh", "sitecustomize.py")
    is_shell = task.language is Language.SHELL
    return Layer(
        files={f"observers/{name}": guest_program(name) for name in names},
        search={"PYTHONPATH": (_OBSERVERS,)},
        variables={"BASH_ENV": f"{_OBSERVERS}/observer.sh"} if is_shell else {},
    )
