"""Temporary folders that do not pile up when their owners are killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "bx-ray-"
# A Unix socket's path has at most 107 bytes, and Ray takes about 70 of them.
_LONGEST_SOCKET_PARENT = 20


def socket_parent() -> Path:
    preferred = tempfile.gettempdir()
    return Path(preferred if len(os.fsencode(preferred)) <= _LONGEST_SOCKET_PARENT else "/tmp")


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private folder. Making one removes those beside it that nobody holds any more."""
    parent.mkdir(parents=True, exist_ok=True)
    for other in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), _held(other):
            shutil.rmtree(other)
    while True:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        try:
            hold = _held(folder)
        except (FileNotFoundError, BlockingIOError):
            continue  # another process took it for abandoned
        with hold:
            if not folder.exists():
                continue
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
            return


def _held(folder: Path) -> ExitStack:
    with ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return stack.pop_all()
