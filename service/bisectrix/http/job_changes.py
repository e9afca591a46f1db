"""Lets requests wait for a job to change, without a thread each."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from weakref import WeakValueDictionary

_POLL_SECONDS = 1.0  # a job that a command runs in another process notifies no one


class JobChanges:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        # Set at a job's next change. An entry goes by itself once no request waits for it.
        self._next_change: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._closed = False

    def notify(self, job_id: str) -> None:
        """Wakes the requests that wait for this job. Any thread may call it."""
        if self._loop and job_id in self._next_change:
            with suppress(RuntimeError):  # the server has stopped, and the jobs have yet to
                self._loop.call_soon_threadsafe(self._wake, job_id)

    def close(self) -> None:
        """End every wait, so that the server can stop."""
        self._closed = True
        for job_id in list(self._next_change):
            self._wake(job_id)

    async def follow(self, job_id: str) -> AsyncIterator[None]:
        """Yields now, and again whenever the job may have changed."""
        self._loop = asyncio.get_running_loop()
        while not self._closed:
            changed = self._next_change.setdefault(job_id, asyncio.Event())
            yield
            # Not wait_for: in Python 3.11 it drops a cancel that comes together with a change.
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await changed.wait()

    def _wake(self, job_id: str) -> None:
        if changed := self._next_change.pop(job_id, None):
            changed.set()
