"""Does a piece of work in a thread of its own, once or repeatedly, and spaces out its retries."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from bisectrix.model.errors import BisectrixError

log = logging.getLogger(__name__)
T = TypeVar("T")

_STOP_SECONDS = 5  # work that hangs on a request is safe to leave behind
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1.0, 300.0


@contextmanager
def repeating(
    name: str,
    work: Callable[[threading.Event], None],
    seconds: float,
    woken: threading.Event | None = None,
    delay: float = 0,
    rest: float = 0.1,
) -> Iterator[None]:
    """Calls `work` after `delay`, and again after each pause of `seconds`, which `woken` cuts
    short, though not below `rest`. The event that `work` is given tells it to stop.
    """
    stopping, woken = threading.Event(), woken or threading.Event()

    def repeat() -> None:
        stopping.wait(delay)
        while not stopping.is_set():
            woken.clear()
            try:
                work(stopping)
            except Exception:
                log.exception("%s failed, and will be tried again", name)
            if not stopping.wait(rest):
                woken.wait(min(seconds, threading.TIMEOUT_MAX))

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        woken.set()
        thread.join(_STOP_SECONDS)


def in_daemon_thread(work: Callable[[], T]) -> Future[T]:
    """For work that may hang. Python would wait for a ThreadPoolExecutor's thread at its exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="bisectrix-work", daemon=True).start()
    return future


class Retries:
    """Kept in memory, so that a restart, which may have brought a new token, tries at once."""

    def __init__(self) -> None:
        self._waits: dict[str, tuple[float, float]] = {}

    def is_due(self, key: str) -> bool:
        return key not in self._waits or time.monotonic() >= self._waits[key][1]

    def has_failed(self, key: str) -> bool:
        return key in self._waits

    @contextmanager
    def attempt(self, key: str, subject: str) -> Iterator[None]:
        """An error is logged, and puts the next try off for twice as long as the last time."""
        last, _ = self._waits.pop(key, (_FIRST_RETRY_SECONDS / 2, 0))
        try:
            yield
        except Exception as error:
            wait = min(2 * last, _LONGEST_RETRY_SECONDS)
            self._waits[key] = wait, time.monotonic() + wait
            is_bug = not isinstance(error, BisectrixError)
            log.warning("%s is tried again in %.0f s: %s", subject, wait, error, exc_info=is_bug)
