"""Caches what was read from a run's output, since each step of a search reads every run again."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from cachetools import FIFOCache, cached

from bisectrix_runner.contract import Run

_Reader = TypeVar("_Reader", bound=Callable[..., Any])


def per_run(function: _Reader) -> _Reader:
    """For a function whose first argument is a run."""
    return cast(_Reader, cached(FIFOCache(4096), _key, threading.Lock())(function))


def _key(run: Run, *args: Hashable) -> Hashable:
    # The hash of the output, not the output: a server would otherwise keep every log alive.
    end = run.ending, run.exit_code, run.signal, "shell" in run.facts
    return end, hash(run.stdout), hash(run.stderr), args
