"""Writes the read-only folder that holds the supervisor and tells it what to start."""

import functools
import marshal
import os
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bisectrix_runner.contract import Limits
from bisectrix_runner.launch import RUN, TMP, WORK, Launch, Layer, guest_program, variables_of
from bisectrix_runner.obstacles import LostError, tail_of
from bisectrix_runner.sandboxes.interface import Root
from bisectrix_runner.scratch import make_folders

NOBODY = 65534
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MAX_COLLECTED_FILES = 256
MAX_COLLECTED_BYTES = 256 << 20
_MARSHAL_VERSION = 4  # read by every Python from 3.4
_COMPILE = """
import marshal, sys
from importlib.util import MAGIC_NUMBER
code = compile(sys.stdin.buffer.read(), "supervisor.py", "exec")
header = MAGIC_NUMBER + bytes(12 if sys.version_info >= (3, 7) else 8)
sys.stdout.buffer.write(header + marshal.dumps(code))
"""
_CORES_FOR_PROCESS_LIMIT = 32


@dataclass(frozen=True)
class HardLimits:
    """The kernel's limits. They lie above the task's, so the supervisor can name the one passed."""

    memory: int
    processes: int
    disk: int

    @classmethod
    def over(cls, limits: Limits) -> "HardLimits":
        processes, disk = 2 * process_limit(limits) + 32, disk_limit(limits) + (256 << 20)
        return cls(limits.memory + (32 << 20), processes, disk)


def process_limit(limits: Limits) -> int:
    """It grows on a large host, where OpenMP and each BLAS start a thread for every core."""
    cores = max(os.cpu_count() or 1, _CORES_FOR_PROCESS_LIMIT)
    return limits.processes * cores // _CORES_FOR_PROCESS_LIMIT


def disk_limit(limits: Limits) -> int:
    """Files are held in memory, so this is lower: endless writing must not look like a leak."""
    return min(limits.disk, limits.memory * 3 // 4)


def write_request(
    folder: Path,
    launch: Launch,
    layers: Sequence[Layer],
    root: Root,
    *,
    user: int | None = None,
    most_processes: int | None = None,
    seccomp: bytes | None = None,
    locate: Callable[[str], str] = str,
) -> list[str]:
    """Fill the folder that will be seen as RUN, and return the command that starts the launch.

    With a `user`, the supervisor starts as root and becomes it. `locate` rewrites the paths in a
    text, for a sandbox that mounts nothing.
    """
    variables = variables_of(layers, {"PATH": SYSTEM_PATH, **root.variables})
    variables = {name: locate(value) for name, value in variables.items()}
    own_path, home = variables["PATH"], variables["HOME"]
    for name, value in launch.variables.items():
        # A script's own search path goes first, but must not hide its Python or the driver.
        is_search_path = name in variables and any(name in layer.search for layer in layers)
        variables[name] = f"{value}:{variables[name]}" if is_search_path else value
    limits, steps = launch.limits, []
    for step in launch.steps:
        words = [os.fsencode(locate(word)) for word in step.command]
        steps.append((words, float(step.seconds), step.most_delay))
    request = {
        "steps": steps,
        "variables": {_encode(name): _encode(value) for name, value in variables.items()},
        "path": _encode(own_path),
        "files": {_encode(name): bytes(data) for name, data in launch.files.items()},
        "links": {
            _encode(name): _encode(locate(target))
            for layer in layers
            for name, target in layer.work_links.items()
        },
        "copies": [_encode(name) for layer in layers for name in layer.work_copies],
        "writable": [locate(WORK), locate(TMP)],
        "home": home,
        "collect": launch.collect and (launch.collect, MAX_COLLECTED_FILES, MAX_COLLECTED_BYTES),
        "memory": limits.memory,
        "processes": process_limit(limits),
        "disk": disk_limit(limits),
        "output": limits.output,
        "most_processes": most_processes,
        "user": user,
        "seccomp": seccomp,
        "groups": device_groups(launch.gpus.devices),
        "has_gpu": bool(launch.gpus.uuids),
    }
    make_folders(folder)
    files = {
        "supervisor.pyc": _supervisor_for(launch.python.on_host, launch.python.version),
        "request": marshal.dumps(request, _MARSHAL_VERSION),
    }
    for layer in layers:
        files |= layer.files
        for name, target in layer.links.items():
            make_folders((folder / name).parent)
            (folder / name).symlink_to(locate(target))
    for name, data in files.items():
        make_folders((folder / name).parent)
        (folder / name).write_bytes(data)
        (folder / name).chmod(0o644)
    command = launch.python.command("supervisor.pyc", f"{RUN}/request")
    return [locate(word) for word in command]


def device_groups(nodes: Sequence[Path]) -> list[int]:
    """The groups that it takes to open the GPUs, on a host that keeps them for `video`."""
    devices = [node.stat() for node in nodes]
    return sorted({device.st_gid for device in devices if device.st_mode & 0o006 != 0o006})


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@functools.cache
def _supervisor_for(python: Path, version: str) -> bytes:
    """As bytecode, since compiling it would be a fifth of what a run costs us."""
    compiler = subprocess.run(
        [python, "-I", "-S", "-B", "-c", _COMPILE],
        input=guest_program("processes.py") + guest_program("supervisor.py"),
        capture_output=True,
        start_new_session=True,
    )
    if compiler.returncode:
        message = tail_of(compiler.stderr.decode(errors="replace"))
        raise LostError(f"Python {version} does not start: {message}")
    return compiler.stdout
