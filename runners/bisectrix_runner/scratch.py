"""Temporary folders in the cache, and the removal of those whose process has died."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bisectrix_runner.contract import content_key
from bisectrix_runner.locks import try_lock
from bisectrix_runner.obstacles import CACHE_DELETED, LostError

_ALIVE = "alive"  # a file in each folder, which its owner keeps locked
_INTACT = "intact"  # another, which only the owner makes: a sweep makes the first, to lock it
_START_TIME = 19  # its place among the fields of `process_status`


@contextmanager
def scratch(cache: Path) -> Iterator[Path]:
    """A private folder on the cache's file system, so that what is built in it can be renamed."""
    parent = cache / "tmp"
    parent.mkdir(parents=True, exist_ok=True)
    lock = None
    while lock is None:  # a sweep may take a new folder for an abandoned one
        folder = Path(tempfile.mkdtemp(dir=parent))
        lock = try_lock(folder / _ALIVE, flags=os.O_RDWR | os.O_CREAT)
    try:
        (folder / _INTACT).touch()
        yield folder
        check_not_deleted(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)


def check_not_deleted(folder: Path) -> None:
    """Tools create missing folders again, so work can seem to succeed in a deleted cache."""
    if not (folder / _INTACT).exists():
        raise LostError(CACHE_DELETED)


def make_folders(folder: Path) -> None:
    """Like `mkdir -p`, but readable by the sandbox's user whatever our umask."""
    if not folder.is_dir():
        make_folders(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def sweep_scratch(cache: Path) -> None:
    for folder in cache.glob("tmp/*"):
        with suppress(OSError):  # it is another user's
            if (lock := try_lock(folder / _ALIVE, flags=os.O_RDWR | os.O_CREAT)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(lock)


def is_unlocked(folder: Path) -> bool:
    """True if the scratch folder exists and no process holds its lock any more."""
    try:
        descriptor = try_lock(folder / _ALIVE)
    except OSError:  # it is another user's
        return False
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is not None


def this_process() -> str:
    """A name for this process that no other has had or will have."""
    return f"{_process_table()}.{os.getpid()}.{process_status(os.getpid())[_START_TIME]}"


def has_died(owner: str) -> bool:
    """True only if it is certain: the processes of other machines and containers are not seen."""
    table, _, rest = owner.partition(".")
    pid, _, started = rest.partition(".")
    if table != _process_table() or not pid.isdigit():
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        return False
    fields = process_status(int(pid))
    return not fields or fields[_START_TIME] != started


def _process_table() -> str:
    """Identifies this boot and PID namespace, within which process ids can be compared."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    machine = boot.read_text() if boot.exists() else os.uname().nodename
    return content_key(machine, Path("/proc/self/ns/pid").stat().st_ino)[:10]


def process_status(pid: int) -> list[str]:
    """The fields of /proc/PID/stat that follow the name. Empty for a process that has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return []
    return [] if fields[:1] == ["Z"] else fields
