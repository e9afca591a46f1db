"""Runs uv or the conda installer. It is killed if the task is cancelled or the disk runs low."""

import os
import pty
import selectors
import signal
import subprocess
import termios
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.obstacles import FULL_DISK, LostError

_KEPT_CHARACTERS = 16_000


def run_tool(
    command: Sequence[str | Path],
    folder: Path,
    variables: Mapping[str, str],
    lease: Lease,
    on_output: Callable[[str], None] = lambda _: None,
) -> tuple[int, str]:
    """Its exit status and the end of its output. It gets a terminal, or uv shows no progress."""
    ours, theirs = _terminal()
    output = ""
    with (
        ours,
        theirs,
        selectors.PollSelector() as selector,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            cwd=folder,
            env={**variables, "TERM": "xterm", "TMPDIR": str(folder)},
            umask=0o022,  # the sandbox's user must be able to read what it installs
            start_new_session=True,
        ) as process,
    ):
        theirs.close()
        selector.register(ours, selectors.EVENT_READ)
        try:
            while True:
                lease.check()
                if selector.select(0.02):
                    if not (text := _read(ours)):
                        break
                    output = (output + text)[-_KEPT_CHARACTERS:]
                    on_output(text)
            status = process.wait()
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if status and ("No space left on device" in output or "Disk quota exceeded" in output):
        raise LostError(FULL_DISK)
    return status, output


def _terminal() -> tuple[FileIO, FileIO]:
    try:
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 200))
    except OSError:
        ours, theirs = os.pipe()
    return FileIO(ours), FileIO(theirs, "w")


def _read(terminal: FileIO) -> str:
    try:
        return terminal.read(1 << 16).decode(errors="replace")
    except OSError:  # how a terminal says that its other end has closed
        return ""
