"""Lets requests wait for a job to change, without a thread each."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from anyio import to_thread

from bisectrix.model.job import State
from bisectrix.store.jobs import JobStore

_POLL_SECONDS = 1.0  # a job that a command runs in another process announces nothing


class News:
    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._loop: asyncio.AbstractEventLoop | None = None
        self._followers: dict[str, set[asyncio.Event]] = defaultdict(set)
        self._closed = False

    def announce(self, job_id: str) -> None:
        """From any thread."""
        if self._loop and job_id in self._followers:
            with suppress(RuntimeError):  # the server has stopped, and the jobs have yet to
                self._loop.call_soon_threadsafe(self._wake, job_id)

    def close(self) -> None:
        """End every wait, so that the server can stop."""
        self._closed = True
        for job_id in self._followers:
            self._wake(job_id)

    async def changes(self, job_id: str) -> AsyncGenerator[State]:
        """The job's state now, and after each change until it ends."""
        self._loop = asyncio.get_running_loop()
        changed, seen = asyncio.Event(), None
        self._followers[job_id].add(changed)
        try:
            while not self._closed:
                changed.clear()
                state, revision = await to_thread.run_sync(self._store.standing, job_id)
                if revision != seen:
                    seen = revision
                    yield state
                if state.is_final:
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _POLL_SECONDS)
        finally:
            self._followers[job_id].discard(changed)
            if not self._followers[job_id]:
                del self._followers[job_id]

    async def wait_for_end(self, job_id: str, seconds: float) -> None:
        if seconds:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds), aclosing(self.changes(job_id)) as changes:
                    async for _ in changes:
                        pass

    def _wake(self, job_id: str) -> None:
        for follower in self._followers.get(job_id, ()):
            follower.set()
