"""Runs uv or the conda installer. It is killed if the task is cancelled or the disk runs low."""

import contextlib
import os
import pty
import selectors
import signal
import subprocess
import termios
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.obstacles import FULL_DISK, LostError

_KEPT_CHARACTERS = 16_000


def run_tool(
    command: Sequence[str | Path],
    folder: Path,
    variables: Mapping[str, str],
    on_output: Callable[[str], None],
    lease: Lease,
) -> tuple[int, str]:
    """Its exit status and the end of its output. It gets a terminal, or uv shows no progress."""
    ours, theirs = _terminal()
    output = ""
    try:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs,
                cwd=folder,
                env={**variables, "TERM": "xterm", "TMPDIR": str(folder)},
                umask=0o022,  # the sandbox's user must be able to read what it installs
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        with process, selectors.PollSelector() as selector:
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
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
    finally:
        os.close(ours)
    if status and ("No space left on device" in output or "Disk quota exceeded" in output):
        raise LostError(FULL_DISK)
    return status, output


def _terminal() -> tuple[int, int]:
    try:
        ours, theirs = pty.openpty()
    except OSError:
        return os.pipe()
    termios.tcsetwinsize(theirs, (24, 200))
    return ours, theirs


def _read(descriptor: int) -> str:
    try:
        return os.read(descriptor, 1 << 16).decode(errors="replace")
    except OSError:  # how a terminal says that its other end has closed
        return ""
