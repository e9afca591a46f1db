"""What the REST routes share."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

from fastapi import Depends, Path, Query, Request, Response
from pydantic import BaseModel

from bisectrix.http.auth import may_still_read
from bisectrix.http.job_changes import WaitLimit

PREFIX = "/api/v1"

JobId = Annotated[str, Path(alias="id", description="The job's `id`.")]
_Seconds = Annotated[
    float, Query(ge=0, le=3600, description="Wait up to this many seconds for the job to end.")
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most to give on one page.")]
Offset = Annotated[int, Query(ge=0, le=10**9, description="How many to skip.")]


async def _wait_limit(request: Request, wait: _Seconds = 0) -> WaitLimit:
    return WaitLimit(wait, request.is_disconnected, partial(may_still_read, request))


Wait = Annotated[WaitLimit, Depends(_wait_limit)]


def as_json(
    model: BaseModel, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Made in the route's thread: given the model, FastAPI would write it on the event loop."""
    return Response(model.model_dump_json(), status, headers, "application/json")


def page_links(
    request: Request, offset: int, size: int, left: int
) -> tuple[str | None, str | None]:
    """The paths of the previous and the next page, if any. `left` counts items from `offset` on."""

    def at(start: int) -> str:
        url = request.url.include_query_params(offset=start)
        return f"{url.path}?{url.query}"

    return at(max(0, offset - size)) if offset else None, at(offset + size) if left > size else None
