"""Compiles a script's imports once. In a read-only environment each run would compile them."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bisectrix_runner.contract import Limits, Obstacle, Task, content_key
from bisectrix_runner.environments import wheels
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.entries import CacheEntry, CacheKind, link_file
from bisectrix_runner.environments.environment import PROGRAM, Environment
from bisectrix_runner.launch import (
    ENVIRONMENT,
    PYTHON,
    Launch,
    Layer,
    StartLaunch,
    Step,
    guest_program,
)
from bisectrix_runner.locks import exclusively
from bisectrix_runner.obstacles import NoRunError
from bisectrix_runner.scratch import make_folders, scratch

# Below this, starting one more sandbox costs more than compiling on each run does.
MIN_BYTES_TO_COMPILE = 2 << 20
_SECONDS_OF_SILENCE = 5
_LIMITS = Limits(seconds=120, output=1 << 30)


def compile_imports(
    task: Task, environment: Environment, layers: Sequence[Layer], lease: Lease, start: StartLaunch
) -> None:
    """Failures are ignored: this only saves time, and the run will report a broken import."""
    done = environment.entry.folder / f"imported-{content_key(sorted(task.imports))}"
    if not task.imports or done.exists():
        return
    names = environment.entry.notes["wheels"]
    parts = [
        part for name in names if (part := CacheEntry.read(lease.cache / CacheKind.WHEEL / name))
    ]
    if sum(part.size for part in parts) < MIN_BYTES_TO_COMPILE:
        return
    python = environment.python
    folders = [f"{ENVIRONMENT}/{python.packages}", *([f"{PYTHON}/lib"] if python.entry else [])]
    patience = min(task.limits.seconds, _SECONDS_OF_SILENCE)
    arguments = (PROGRAM, str(patience), ":".join(folders), *task.imports)
    command = python.interpreter.command("compile_imports.py", *arguments)
    program = Layer(files={"compile_imports.py": guest_program("compile_imports.py")})
    try:
        with (
            exclusively(lease.cache / "locks" / f"bytecode-{task.lock.key}", lease.cancel),
            scratch(lease.cache) as folder,
        ):
            if not done.exists():
                shelf = _BytecodeWriter(environment, parts, folder)
                steps = (Step(command, _LIMITS.seconds),)
                start(
                    Launch(
                        steps, python.interpreter, (*layers, program), _LIMITS, on_stdout=shelf.feed
                    )
                )
                done.touch()
    except NoRunError as error:
        if error.obstacle is Obstacle.CANCELLED:
            raise


class _BytecodeWriter:
    """Puts each .pyc beside its source, and in its wheel's entry for later environments."""

    def __init__(self, environment: Environment, parts: Sequence[CacheEntry], folder: Path) -> None:
        self._environment = environment
        self._folder = folder
        self._pending = bytearray()
        self._parts: dict[str, list[CacheEntry]] = {}
        for part in parts:
            for top in (part.root / wheels.PACKAGES).iterdir():
                self._parts.setdefault(top.name, []).append(part)

    def feed(self, data: bytes) -> None:
        """Parses what compile_imports.py prints: a name and a .pyc, each after its length."""
        pending = self._pending
        pending += data
        while True:
            middle = 4 + int.from_bytes(pending[:4])
            end = middle + 4 + int.from_bytes(pending[middle : middle + 4])
            if len(pending) < end:
                return
            with contextlib.suppress(OSError):
                self._keep(os.fsdecode(bytes(pending[4:middle])), pending[middle + 4 : end])
            del pending[:end]

    def _keep(self, name: str, code: bytearray) -> None:
        python, entry = self._environment.python, self._environment.entry
        folder, _, rest = name.partition("/")
        source = Path(rest)
        if source.is_absolute() or ".." in source.parts or not source.parts:
            return
        compiled = python.bytecode_of(source)
        if folder == "0":
            top = entry.root / python.packages
        elif python.entry:
            entry, top = python.entry, python.entry.root / "lib"
        else:
            return
        self._write(top / compiled, code)
        for part in self._parts.get(source.parts[0], ()) if folder == "0" else ():
            origin = part.root / wheels.PACKAGES
            if (origin / source).exists() and (origin / source).samefile(top / source):
                make_folders((origin / compiled).parent)
                link_file(top / compiled, origin / compiled)
                entry = part
        entry.grow(len(code))

    def _write(self, path: Path, code: bytearray) -> None:
        """By a rename, since runs may be reading."""
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as draft:
            draft.write(code)
            os.fchmod(draft.fileno(), 0o644)
        make_folders(path.parent)
        Path(draft.name).replace(path)
