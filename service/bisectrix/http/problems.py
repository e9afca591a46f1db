"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from bisectrix.inputs.options import in_plain_words
from bisectrix.model.errors import BadInput, BisectrixError, Conflict, NotFound, QueueFull

MEDIA_TYPE = "application/problem+json"
_STATUSES = {BadInput: 422, NotFound: 404, Conflict: 409, QueueFull: 429}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "30"},
    503: {"Retry-After": "30"},
}
_MEANINGS = {
    400: "The body is not JSON.",
    401: "The token is missing, wrong or revoked.",
    403: "The token may change only its own jobs.",
    404: "There is no such job or cell, or the job is private and no token was sent.",
    409: "Not in the job's present state, or the idempotency key made another job.",
    413: "The body is too large.",
    422: "A value is wrong; `field` names it.",
    429: "The token has too many unfinished jobs. See `Retry-After`.",
    503: "The database or an index is unavailable.",
}
EXPECTED = (BisectrixError, HTTPException, RequestValidationError, ClientDisconnect)


class Problem(BaseModel):
    type: str = Field("about:blank", description="As RFC 9457 has it.")
    title: str = Field(description="The name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    detail: str = Field(description="What went wrong, and what to do about it.")
    field: str | None = Field(None, description="The option, parameter or header to correct.")


def problem_of(error: Exception) -> Problem:
    field = None
    match error:
        case RequestValidationError():
            return problem_of(bad_input(error))
        case BisectrixError():
            status = next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), 503)
            detail, field = str(error), getattr(error, "field", None)
        case HTTPException():
            status, detail = error.status_code, str(error.detail)
        case ClientDisconnect():
            status, detail = 400, "The connection closed before the body was complete."
        case _:
            status, detail = 500, "Bisectrix itself failed. Its log has the cause."
    title = HTTPStatus(status).phrase
    return Problem(title=title, status=status, detail=_text(detail), field=field and _text(field))


def bad_input(error: RequestValidationError | ValidationError) -> BadInput:
    first = error.errors()[0]
    path = first["loc"][isinstance(error, RequestValidationError) :]
    field = str(path[0])[:100] if path else "body"
    return BadInput(f"{field}: {in_plain_words(first)}", field)


def headers_of(problem: Problem, error: Exception) -> Mapping[str, str]:
    return {**_HEADERS.get(problem.status, {}), **(getattr(error, "headers", None) or {})}


def document(error: Exception) -> Response:
    problem = problem_of(error)
    content = problem.model_dump_json(exclude_none=True)
    return Response(content, problem.status, headers_of(problem, error), MEDIA_TYPE)


def documented(*statuses: int, meanings: Mapping[int, str] = _MEANINGS) -> dict[int | str, Any]:
    """For a route's `responses`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {str(one): {"description": meanings[one], "content": content} for one in statuses}


def _text(message: str) -> str:
    """Without the lone surrogates that quoted input can bring, which JSON cannot hold."""
    return message.encode(errors="replace").decode()
