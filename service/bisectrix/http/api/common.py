"""What the REST routes share."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import Depends, Path, Query, Request, Response
from pydantic import BaseModel

from bisectrix.http.news import Patience

PREFIX = "/api/v1"

JobId = Annotated[str, Path(alias="id", description="The job's `id`.")]
_Seconds = Annotated[
    float, Query(ge=0, le=3600, description="Wait up to this many seconds for the job to end.")
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most to give on one page.")]
Offset = Annotated[int, Query(ge=0, le=10**9, description="How many to skip.")]


async def _patience(request: Request, wait: _Seconds = 0) -> Patience:
    return Patience(wait, request.is_disconnected)


Wait = Annotated[Patience, Depends(_patience)]


def as_json(
    model: BaseModel, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Made in the route's thread: given the model, FastAPI would write it on the event loop."""
    return Response(model.model_dump_json(), status, headers, "application/json")


def page_at(request: Request, offset: int) -> str:
    """The same request from another offset, as a path."""
    url = request.url.include_query_params(offset=offset)
    return f"{url.path}?{url.query}"
