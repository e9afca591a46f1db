"""The errors that end a task without a run, and helpers for wording their reasons."""

import errno
import logging
import re
from typing import Protocol

from bisectrix_runner.contract import NoRun, Obstacle

log = logging.getLogger(__name__)

FULL_DISK = (
    "The disk that holds the cache is full, or would have less free than BISECTRIX_MIN_FREE_DISK. "
    "Free some space, lower that setting, or point BISECTRIX_CACHE at a larger disk."
)
CACHE_DELETED = (
    "Files of the cache were deleted while they were in use. Trying again rebuilds them."
)

CANCELLED = NoRun(Obstacle.CANCELLED, "The run was cancelled.")

_LONGEST_OUTPUT = 8000
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_CONDA_TOKEN = re.compile(r"(://[^/\s]+)/t/[^/\s]+")
_QUERY = re.compile(r"(://[^\s?]+)\?[^\s)`'\"]+")


class NoRunError(Exception):
    """`no_run_for` turns it into a NoRun. `Obstacle` says what each subclass means."""

    obstacle: Obstacle

    def __init__(self, reason: str) -> None:
        self.reason = without_credentials(reason)
        super().__init__(self.reason)


class LostError(NoRunError):
    obstacle = Obstacle.LOST


class StarvedError(LostError):
    """Other work took the cores, or the run was paused."""


class UnbuildableError(NoRunError):
    obstacle = Obstacle.UNBUILDABLE


class UnrunnableError(NoRunError):
    obstacle = Obstacle.UNRUNNABLE


class CancelledError(NoRunError):
    obstacle = Obstacle.CANCELLED


def no_run_for(error: Exception, runner: str = "") -> NoRun:
    if isinstance(error, NoRunError):
        return NoRun(error.obstacle, error.reason, runner, isinstance(error, StarvedError))
    if isinstance(error, OSError):
        return no_run_for(LostError(explain_os_error(error)), runner)
    log.error("The runner %s failed", runner, exc_info=error)
    return no_run_for(LostError(f"The runner failed: {error!r}. Please report it."), runner)


class CancelFlag(Protocol):
    def is_set(self) -> bool: ...


def stop_if_cancelled(cancel: CancelFlag) -> None:
    if cancel.is_set():
        raise CancelledError(CANCELLED.reason)


def explain_os_error(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return FULL_DISK
    if error.errno == errno.ENOENT:
        return CACHE_DELETED
    return f"The runner could not work: {error}. Check that it may write to BISECTRIX_CACHE."


def tail_of(output: str, characters: int = 600) -> str:
    """The end of a tool's output, on one line."""
    # Before the cut, which could take the start of an address and leave its password.
    return " ".join(without_credentials(output[-_LONGEST_OUTPUT:]).split())[-characters:]


def without_credentials(text: str) -> str:
    """For text that may be posted in public: no password, token or signed query."""
    return _QUERY.sub(r"\1", _CONDA_TOKEN.sub(r"\1", _USER_INFO.sub("", text)))
