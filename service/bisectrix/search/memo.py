"""Remembers what was worked out from a run's output, since every step reads every run again."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from bisectrix_runner.contract import Run

_CAPACITY = 4096

P = ParamSpec("P")
T = TypeVar("T")


def per_run(function: Callable[Concatenate[Run, P], T]) -> Callable[Concatenate[Run, P], T]:
    # Keyed by the hash of the output: lru_cache would keep every log alive in a server.
    known: dict[Hashable, T] = {}

    @wraps(function)
    def remembered(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (run.ending, run.exit_code, run.signal, hash(run.stdout), hash(run.stderr), args)
        try:
            return known[key]
        except KeyError:
            if len(known) >= _CAPACITY:
                known.clear()
            known[key] = value = function(run, *args, **kwargs)
            return value

    return remembered
