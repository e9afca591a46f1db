"""Does a piece of work in a thread of its own, once or repeatedly."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")

_STOP_SECONDS = 5  # work that hangs on a request is safe to leave behind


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
