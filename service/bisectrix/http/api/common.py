"""What the REST routes share."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import Path, Query, Request, Response
from pydantic import BaseModel

PREFIX = "/api/v1"

JobId = Annotated[str, Path(alias="id", description="The job's `id`.")]
Wait = Annotated[
    float, Query(ge=0, le=3600, description="Wait up to this many seconds for the job to end.")
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most to give on one page.")]
Offset = Annotated[int, Query(ge=0, le=10**9, description="How many to skip.")]


def as_json(
    model: BaseModel, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Made in the route's thread: given the model, FastAPI would write it on the event loop."""
    return Response(model.model_dump_json(), status, headers, "application/json")


def page_at(request: Request, offset: int) -> str:
    """The same request from another offset, as a path."""
    url = request.url.include_query_params(offset=offset)
    return f"{url.path}?{url.query}"
