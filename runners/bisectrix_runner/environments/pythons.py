"""The Python that an environment is built on, and how to get one from conda-forge."""

import subprocess
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from bisectrix_runner.contract import OnProgress
from bisectrix_runner.environments import recipes
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.conda import from_conda
from bisectrix_runner.environments.entries import BYTECODE, CacheEntry, CacheKind
from bisectrix_runner.launch import PYTHON, BindMount, Interpreter, Layer

# conda's bytecode is stale for the modules that start Python, which every run loads twice.
_WARM_UP = (
    "import ctypes, encodings.ascii, encodings.latin_1, importlib.machinery, importlib.util, json,"
    " os, re, resource, select, site, subprocess, traceback, typing, warnings"
)


@dataclass(frozen=True)
class BasePython:
    interpreter: Interpreter
    layer: Layer
    site_packages: tuple[str, ...] = ()  # of the preinstalled environment
    entry: CacheEntry | None = None

    @property
    def minor(self) -> str:
        return ".".join(self.interpreter.version.split(".")[:2])

    @property
    def packages(self) -> PurePosixPath:
        """Where an environment keeps its packages."""
        return PurePosixPath(f"lib/python{self.minor}/site-packages")

    def bytecode_of(self, source: Path, optimization: str = "") -> Path:
        tag = "cpython-" + self.minor.replace(".", "")
        return source.parent / BYTECODE / f"{source.stem}.{tag}{optimization}.pyc"


def conda_python(version: str, lease: Lease, on_progress: OnProgress) -> BasePython:
    entry = from_conda(recipes.python(version), lease, on_progress, CacheKind.PYTHON, _warm_up)
    layer = Layer(mounts=(BindMount(entry.root, PYTHON),))
    program = "bin/python3"
    interpreter = Interpreter(entry.notes["python"], entry.root / program, f"{PYTHON}/{program}")
    return BasePython(interpreter, layer, entry=entry)


def _warm_up(root: Path) -> None:
    subprocess.run(
        [root / "bin/python3", "-I", "-c", _WARM_UP],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={},
        umask=0o022,
        start_new_session=True,
    )
