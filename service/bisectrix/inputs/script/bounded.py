"""Reads a stranger's long text in a process of its own, with limits on memory and time.

Python's parser has forms that take quadratic time or memory, and it cannot be interrupted. On a
short text even those are cheap, so it is spared the half second that starting a process takes.
"""

import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from bisectrix.model.errors import BadInput, BisectrixError, Unavailable

T = TypeVar("T")
_SHORT = 16_000  # characters
_MEMORY = 384 << 20
_PROCESSOR_SECONDS = 15
_OUT_OF_MEMORY = 3  # an exit code
_COMMAND = (sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()")
_is_the_child = False


def bounded(characters: int, field: str, read: Callable[..., T], *arguments: Any) -> T:
    """`read(*arguments)`, for a text of this length. All of them must be fit for pickle.

    Past a limit, it raises BadInput for this `field`.
    """
    if characters <= _SHORT or _is_the_child:
        return read(*arguments)
    work = pickle.dumps((read, arguments))
    try:
        child = subprocess.run(_COMMAND, input=work, capture_output=True, start_new_session=True)
    except OSError as error:
        raise Unavailable(f"Cannot start Python to read the {field}: {error}.") from None
    if child.returncode == -signal.SIGTERM:  # systemd signals every process of a service
        raise Unavailable(f"Reading the {field} was stopped from outside. Try again.")
    if child.returncode < 0 or child.returncode == _OUT_OF_MEMORY:
        raise BadInput(
            f"The {field} takes too much time or memory to read. Cut it down to what shows the "
            "bug, and move any data to a file.",
            field,
        )
    if child.returncode:
        raise RuntimeError(child.stderr[-2000:].decode(errors="replace"))
    result: T | BisectrixError = pickle.loads(child.stdout)
    if isinstance(result, BisectrixError):
        raise result
    return result


def _serve() -> None:
    global _is_the_child
    _is_the_child = True
    limits = {resource.RLIMIT_AS: _MEMORY, resource.RLIMIT_CPU: _PROCESSOR_SECONDS}
    for limit, value in {**limits, resource.RLIMIT_CORE: 0}.items():
        with suppress(ValueError):  # it is lower already, or macOS does not have it
            resource.setrlimit(limit, (value, value))
    try:
        read, arguments = pickle.load(sys.stdin.buffer)
        result = read(*arguments)
    except BisectrixError as error:
        result = error
    except MemoryError:
        sys.exit(_OUT_OF_MEMORY)
    pickle.dump(result, sys.stdout.buffer)
