"""Imports a script's modules once, for their bytecode. Otherwise each run would compile them."""

import contextlib
import os
import re
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from bisectrix_runner.cell import BuiltCell
from bisectrix_runner.contract import Ending, Limits, Observe, Run, Task, content_key
from bisectrix_runner.environments.bytecode import BytecodeStore
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.entries import CacheEntry, CacheKind
from bisectrix_runner.environments.environment import PROGRAM
from bisectrix_runner.launch import ENVIRONMENT, PYTHON, Launch, guest_launch
from bisectrix_runner.locks import POLL_SECONDS, exclusively
from bisectrix_runner.obstacles import CancelFlag, NoRunError, stop_if_cancelled
from bisectrix_runner.sandboxes.supervisor_output import FrameSplitter

# Below this, starting one more sandbox costs more than compiling on each run does.
MIN_BYTES_TO_COMPILE = 2 << 20
_SECONDS_OF_SILENCE = 5
_LIMITS = Limits(seconds=120, disk=256 << 20, output=1 << 30)
_MEASURES = re.compile(
    r"perf_counter|monotonic|process_time|\btime(_ns)?\(|\.now\(|timeit|importtime|^\s*time "
    r"|tracemalloc|getrusage|memory_info|catch_warnings",
    re.MULTILINE,
)
_COMPILER_WARNS = re.compile(r"Syntax(Warning|Error)|invalid (\w+ )?(escape sequence|literal)")


def needs_it_first(task: Task) -> bool:
    """Whether the task measures something that compiling would change."""
    return task.needs.alone or task.observe is Observe.TIMED or bool(_MEASURES.search(task.script))


@dataclass
class Compilation:
    """An import for bytecode that is under way."""

    ended: threading.Event = field(default_factory=threading.Event)
    seconds: float = 0.0

    def wait(self, cancel: CancelFlag) -> None:
        while not self.ended.wait(POLL_SECONDS):
            stop_if_cancelled(cancel)

    def may_have_spoilt(self, run: Run, limits: Limits, cancel: CancelFlag) -> bool:
        """For a run that did not wait. If so, the bytecode is now there for another try."""
        if run.ending is Ending.TIMED_OUT:
            self.wait(cancel)
            return self.seconds > limits.seconds / 10
        shown = f"{run.stdout}{run.stderr}{run.steps}"
        if is_spoilt := run.ending is Ending.OUT_OF_MEMORY or bool(_COMPILER_WARNS.search(shown)):
            self.wait(cancel)
        return is_spoilt


class Compiler:
    """Imports in the background. Failures are ignored: the run will report a broken import."""

    def __init__(self) -> None:
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._under_way: dict[Path, Compilation] = {}

    @property
    def under_way(self) -> list[Compilation]:
        with self._lock:
            return [*self._under_way.values()]

    def begin(self, cell: BuiltCell) -> Compilation | None:
        """None if there is nothing to do."""
        task, environment, cache = cell.task, cell.environment, cell.lease.cache
        done = environment.entry.folder / f"compiled-{content_key(sorted(task.imports))}"
        if not task.imports or done.exists():
            return None
        names = environment.entry.notes["wheels"]
        parts = (CacheEntry.read(cache / CacheKind.WHEEL / name) for name in names)
        if sum(part.size for part in parts if part) < MIN_BYTES_TO_COMPILE:
            return None

        def compile_imports(compilation: Compilation, lease: Lease) -> None:
            began = time.monotonic()
            try:
                with (
                    contextlib.suppress(NoRunError, OSError),
                    lease,
                    exclusively(cache / "locks" / f"bytecode-{task.lock.key}", lease.cancel),
                ):
                    if not done.exists():
                        replace(cell, lease=lease).start(_launch(cell))
                        done.touch()
            finally:
                compilation.seconds = time.monotonic() - began
                with self._lock:
                    del self._under_way[done]
                compilation.ended.set()

        with self._lock:
            if done not in self._under_way:
                new = self._under_way[done] = Compilation()
                own = cell.lease.copy(self._closing)
                threading.Thread(target=compile_imports, args=(new, own), daemon=True).start()
            return self._under_way[done]

    def close(self) -> None:
        self._closing.set()
        for compilation in self.under_way:
            compilation.ended.wait()


def _launch(cell: BuiltCell) -> Launch:
    task, environment, python = cell.task, cell.environment, cell.environment.python
    folders = {f"{ENVIRONMENT}/{python.packages}": environment.entry.root / python.packages}
    if not task.lock.preinstalled:
        folders[f"{PYTHON}/lib"] = python.on_host.parents[1] / "lib"
    patience = min(task.limits.seconds, _SECONDS_OF_SILENCE)
    arguments = (PROGRAM, str(patience), ":".join(folders), *task.imports)
    # A library of a wheel's, on the loader's path, would run inside the process that compiles.
    layers = [replace(layer, own_libraries=()) for layer in cell.layers]
    store, frames = BytecodeStore(cell.lease.cache, python), FrameSplitter()

    def keep(data: bytes) -> None:
        for folder, report in frames.split(data):
            name, _, code = report.partition(b"\0")
            with contextlib.suppress(OSError):
                store.add([*folders.values()][folder], os.fsdecode(name), code)

    launch = guest_launch(python, layers, _LIMITS, "compile_imports.py", *arguments)
    return replace(launch, on_stdout=keep)
