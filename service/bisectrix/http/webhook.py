"""POST /webhooks/github: check a delivery, store it, and answer at once."""

import json
import re
from collections.abc import Callable
from typing import Literal
from urllib.parse import parse_qs

import gidgethub
from anyio import to_thread
from fastapi import APIRouter, HTTPException, Request
from gidgethub import sansio
from pydantic import BaseModel, Field, ValidationError

from bisectrix.github.events import EVENTS, Event, Payload, event_of
from bisectrix.http import bodies
from bisectrix.http.problems import documented
from bisectrix.model.errors import Unavailable
from bisectrix.settings import Settings

_MAX_BYTES = 4 << 20  # an issue and a comment are 65,536 characters each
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
_TEXT = {"type": "string"}
_PAYLOAD = {"type": "object", "description": "The event's payload, as GitHub documents it."}
# By hand, since FastAPI would read a declared body before its signature is checked.
_DESCRIBED = {
    "parameters": [
        {"name": name, "in": "header", "required": True, "description": about, "schema": _TEXT}
        for name, about in _HEADERS.items()
    ],
    "requestBody": {"required": True, "content": {"application/json": {"schema": _PAYLOAD}}},
    "responses": documented(*_PROBLEMS, meanings=_PROBLEMS),
}


class Receipt(BaseModel):
    delivery: Literal["stored", "repeated", "ignored"] = Field(
        description="What became of it.", examples=["stored"]
    )


def router_for(settings: Settings, store: Callable[[str, Event], bool]) -> APIRouter:
    """`store` keeps an event under its delivery's id, and gives False if it has come before."""
    router = APIRouter(tags=["github"])
    setting = settings.github_webhook_secret
    secret = setting.get_secret_value().strip() if setting else ""  # a file's ends in a new line

    @router.post("/webhooks/github", status_code=202, openapi_extra=_DESCRIBED)
    async def github_webhook(request: Request) -> Receipt:
        """Take a signed delivery from GitHub. It is stored before the answer and acted on after."""
        if not secret:
            raise HTTPException(404, "The webhook is off. Set BISECTRIX_GITHUB_WEBHOOK_SECRET.")
        body = await _signed_body(bodies.limited(request, _MAX_BYTES), secret)
        name, delivery_id = (_header(request, f"X-GitHub-{part}") for part in ("Event", "Delivery"))
        try:
            return await to_thread.run_sync(receive, name, delivery_id, body)
        except Unavailable:
            raise HTTPException(429, _PROBLEMS[429], {"Retry-After": "60"}) from None

    def receive(name: str, delivery_id: str, body: bytes) -> Receipt:
        if not (event := name in EVENTS and event_of(name, _payload(body), settings)):
            return Receipt(delivery="ignored")
        return Receipt(delivery="stored" if store(delivery_id, event) else "repeated")

    return router


async def _signed_body(request: Request, secret: str) -> bytes:
    signature = request.headers.get("x-hub-signature-256", "")
    if not re.fullmatch("sha256=[0-9a-f]{64}", signature):
        raise HTTPException(
            401, "X-Hub-Signature-256 is missing or garbled. Give the webhook a secret."
        )
    try:
        sansio.validate_event(body := await request.body(), signature=signature, secret=secret)
    except gidgethub.ValidationFailure:
        raise HTTPException(401, "The signature is wrong. Use one secret on both sides.") from None
    return body


def _header(request: Request, header: str) -> str:
    value = request.headers.get(header, "")
    if not re.fullmatch("[!-~]{1,100}", value):
        raise HTTPException(400, f"{header} is missing or garbled.")
    return value


def _payload(body: bytes) -> Payload:
    try:
        text = body.decode()
        # A repository's webhook sends a form unless it is told to send JSON.
        data = json.loads(parse_qs(text)["payload"][0] if text.startswith("payload=") else text)
        return Payload.model_validate(data)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"])) or "the payload"
        raise HTTPException(400, f"This is not what GitHub sends: check {field}.") from None
    except (ValueError, LookupError, RecursionError):
        raise HTTPException(400, "The body is not JSON.") from None
