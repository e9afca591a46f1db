"""Builds a virtual environment for a lock, out of hard links to its unpacked wheels."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bisectrix_runner.contract import Lock, Progress, Stage
from bisectrix_runner.environments import wheels
from bisectrix_runner.environments.bytecode import BytecodeStore
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.entries import BYTECODE, CacheEntry, CacheKind, Notes, link_tree
from bisectrix_runner.launch import ENVIRONMENT, BindMount, Layer, Python
from bisectrix_runner.obstacles import CACHE_DELETED, LostError
from bisectrix_runner.scratch import make_folders

PROGRAM = f"{ENVIRONMENT}/bin/python"
_DOWNLOADS_AT_ONCE = 8
_UNPACKED_PER_BYTE = 3  # about how much larger a wheel is once unpacked


@dataclass(frozen=True)
class Environment:
    entry: CacheEntry
    python: Python

    @property
    def layer(self) -> Layer:
        root = self.entry.root
        nvidia = sorted((root / self.python.packages).glob("nvidia/*/lib"))
        return Layer(
            mounts=(BindMount(root, ENVIRONMENT),),
            search={"PATH": (f"{ENVIRONMENT}/bin",)},
            own_libraries=tuple(f"{ENVIRONMENT}/{path.relative_to(root)}" for path in nvidia),
            variables={"VIRTUAL_ENV": ENVIRONMENT},
            facts={"python": self.python.version},
        )


def environment_for(lock: Lock, python: Python, lease: Lease) -> Environment:
    built = False

    def build(root: Path) -> Notes:
        nonlocal built
        # Lease the wheels that are here first, so that making room cannot evict them.
        missing = [w for w in lock.wheels if not lease.find(CacheKind.WHEEL, wheels.entry_name(w))]
        lease.make_room(_UNPACKED_PER_BYTE * sum(wheel.size or 0 for wheel in missing))
        parts = _unpack_all(lock, python, lease)
        lease.report(Progress(Stage.BUILDING, lock.key))
        files = _assemble(root, python, parts)
        BytecodeStore(lease.cache, python).fill(root / python.packages)
        built = True
        return {"wheels": [part.folder.name for part in parts], "files": files}

    entry = lease.get(CacheKind.ENVIRONMENT, lock.key, build)
    if built:
        lease.report(Progress(Stage.BUILT, lock.key))
    return Environment(entry, python)


def _unpack_all(lock: Lock, python: Python, lease: Lease) -> list[CacheEntry]:
    """In the order of their names, so that where two wheels have one file, the same one wins."""
    largest_first = sorted(lock.wheels, key=lambda wheel: -(wheel.size or 0))
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE, "bisectrix-wheel") as pool:
        futures = {
            wheel.name: pool.submit(wheels.unpacked, wheel, python, lease)
            for wheel in largest_first
        }
        try:
            return [futures[name].result() for name in sorted(futures)]
        finally:
            pool.shutdown(cancel_futures=True)


def _assemble(root: Path, python: Python, parts: Sequence[CacheEntry]) -> int:
    """Returns the number of files made."""
    make_folders(root / "bin")
    make_folders(root / python.packages)
    programs = ("python", "python3", f"python{python.minor}")
    for name in programs:
        (root / "bin" / name).symlink_to(python.inside)
    texts = {
        root / "pyvenv.cfg": f"home = {Path(python.inside).parent}\n"
        "include-system-site-packages = false\n"
    }
    if python.site_packages:
        # Named to be read last: the lock's wheels go before the preinstalled ones.
        texts[root / python.packages / "zzz-preinstalled.pth"] = "".join(
            f"import site; site.addsitedir({folder!a})\n" for folder in python.site_packages
        )
    for path, text in texts.items():
        path.write_text(text)
        path.chmod(0o644)
    files = sum(
        link_tree(top, root / (python.packages if top.name == wheels.PACKAGES else top.name))
        for part in parts
        for top in part.root.iterdir()
        if top.name != BYTECODE
    )
    # Checked afterwards: a file deleted before we came to it would be missing for good.
    if not all(part.is_complete() for part in parts):
        raise LostError(CACHE_DELETED)
    return len(programs) + len(texts) + files
