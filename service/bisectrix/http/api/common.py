"""What the REST routes share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from anyio import to_thread
from fastapi import Path, Query, Response
from fastapi.responses import StreamingResponse

from bisectrix.http.visit import Visit, admit
from bisectrix.model.job import Job, State

PREFIX = "/api/v1"

JobId = Annotated[str, Path(alias="id", description="The job's `id`.")]
Wait = Annotated[
    float,
    Query(ge=0, le=3600, description="Wait up to this many seconds for the job or sweep to end."),
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most to give on one page.")]
Offset = Annotated[int, Query(ge=0, le=10**9, description="How many to skip.")]


class Markdown(Response):
    media_type = "text/markdown"


class Csv(StreamingResponse):
    media_type = "text/csv"


async def states_of(visit: Visit, job_id: str) -> AsyncIterator[tuple[State, int]]:
    """The job's state and revision whenever they may have changed, while it may still be read."""

    def look() -> tuple[State, int]:
        return admit(visit.request).jobs.state_and_revision(job_id)

    async for _ in visit.service.changes.follow(job_id):
        yield await to_thread.run_sync(look)


async def job_after(visit: Visit, job_id: str, wait: float) -> Job:
    """The job once it has ended, the seconds have passed, or the client has hung up."""
    if wait:
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                async for state, _ in states_of(visit, job_id):
                    if state.is_final or await visit.request.is_disconnected():
                        break
    return await to_thread.run_sync(visit.jobs.get, job_id)
