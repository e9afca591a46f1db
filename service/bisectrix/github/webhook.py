"""POST /webhooks/github: check a delivery, store it, and answer at once."""

import json
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, Literal
from urllib.parse import parse_qs

import gidgethub
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from gidgethub import sansio
from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from bisectrix.github.events import Event, Payload, event_of
from bisectrix.model.errors import Unavailable
from bisectrix.settings import Settings

_MAX_BYTES = 4 << 20  # an issue and a comment are 65,536 characters each
_PROBLEM_TYPE = "application/problem+json"
_HEADERS = {
    "X-GitHub-Event": "The event's name. All but `issues` and `issue_comment` are ignored.",
    "X-GitHub-Delivery": "The delivery's id, which a redelivery keeps.",
    "X-Hub-Signature-256": "`sha256=` and the HMAC of the body under the webhook's secret.",
}
_PROBLEMS = {
    400: "A header is missing, or the body is not what GitHub sends.",
    401: "The signature is missing or wrong.",
    404: "The operator has set no secret.",
    413: "The body is over 4 MB.",
    429: "The delivery cannot be stored now. Deliver it again.",
}
_PROBLEM_SCHEMA = {
    "type": "object",
    "required": ["type", "title", "status", "detail"],
    "properties": {
        **{name: {"type": "string"} for name in ("type", "title", "detail")},
        "status": {"type": "integer"},
    },
}


class Receipt(BaseModel):
    delivery: Literal["stored", "repeated", "ignored"] = Field(examples=["stored"])


class _Rejected(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def router_for(settings: Settings, keep: Callable[[str, Event], bool]) -> APIRouter:
    """`keep` stores an event under its delivery's id, and gives False if it has come before."""
    router = APIRouter(tags=["github"])
    setting = settings.github_webhook_secret
    secret = setting.get_secret_value().strip() if setting else ""  # a file's ends in a new line

    @router.post("/webhooks/github", status_code=202, response_model=Receipt, **_described())
    async def github_webhook(request: Request) -> Receipt | Response:
        """Take a signed delivery from GitHub. It is stored before the answer and acted on after."""
        try:
            if not secret:
                raise _Rejected(404, "The webhook is off. Set BISECTRIX_GITHUB_WEBHOOK_SECRET.")
            body = await _signed_body(request, secret)
            name, delivery_id = (
                _word(request, "X-GitHub-Event"),
                _word(request, "X-GitHub-Delivery"),
            )
            return await run_in_threadpool(receive, name, delivery_id, body)
        except _Rejected as error:
            return _problem(error.status, str(error))
        except Unavailable:
            return _problem(429, _PROBLEMS[429], {"Retry-After": "60"})

    def receive(name: str, delivery_id: str, body: bytes) -> Receipt:
        is_read = name in ("issues", "issue_comment")
        if not (event := is_read and event_of(name, _payload(body), settings)):
            return Receipt(delivery="ignored")
        return Receipt(delivery="stored" if keep(delivery_id, event) else "repeated")

    return router


async def _signed_body(request: Request, secret: str) -> bytes:
    too_large = _Rejected(413, _PROBLEMS[413])
    length = request.headers.get("content-length", "")
    if length.isdecimal() and (len(length) > 12 or int(length) > _MAX_BYTES):
        raise too_large
    signature = request.headers.get("x-hub-signature-256", "")
    if not re.fullmatch("sha256=[0-9a-f]{64}", signature):
        raise _Rejected(
            401, "X-Hub-Signature-256 is missing or garbled. Give the webhook a secret."
        )
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_BYTES:
                raise too_large
        sansio.validate_event(bytes(body), signature=signature, secret=secret)
    except ClientDisconnect:
        raise _Rejected(400, "The body was cut short.") from None
    except gidgethub.ValidationFailure:
        raise _Rejected(401, "The signature is wrong. Use one secret on both sides.") from None
    return bytes(body)


def _word(request: Request, header: str) -> str:
    value = request.headers.get(header, "")
    if not re.fullmatch("[!-~]{1,100}", value):
        raise _Rejected(400, f"{header} is missing or garbled.")
    return value


def _payload(body: bytes) -> Payload:
    try:
        text = body.decode()
        # A repository's webhook sends a form unless it is told to send JSON.
        data = json.loads(parse_qs(text)["payload"][0] if text.startswith("payload=") else text)
        return Payload.model_validate(data)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"])) or "the payload"
        raise _Rejected(400, f"This is not what GitHub sends: check {field}.") from None
    except (ValueError, LookupError, RecursionError):
        raise _Rejected(400, "The body is not JSON.") from None


def _problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    title = HTTPStatus(status).phrase
    document = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    return JSONResponse(document, status, headers, _PROBLEM_TYPE)


def _described() -> dict[str, Any]:
    """By hand, since FastAPI would read a declared body before its size and signature are known."""
    text = {"type": "string"}
    parameters = [
        {"name": name, "in": "header", "required": True, "description": about, "schema": text}
        for name, about in _HEADERS.items()
    ]
    payload = {"type": "object", "description": "The event's payload, as GitHub documents it."}
    body = {"required": True, "content": {"application/json": {"schema": payload}}}
    problem = {_PROBLEM_TYPE: {"schema": _PROBLEM_SCHEMA}}
    return {
        "openapi_extra": {"parameters": parameters, "requestBody": body},
        "responses": {
            status: {"description": about, "content": problem}
            for status, about in _PROBLEMS.items()
        },
    }
