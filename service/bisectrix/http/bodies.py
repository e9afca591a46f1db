"""Request bodies. They are read only once the sender is known, and only up to a limit."""

import json
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import anyio
from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.types import Message

from bisectrix.http.problems import bad_input
from bisectrix.model.errors import BadInput
from bisectrix.model.sizes import format_size

SMALL = 64 << 10
REPORT = 7 << 20  # a report of 1 MB, with every character escaped
REPRODUCER = 20 << 20  # a script, its files and its binary files, each at its own limit
# Each value takes some 100 bytes once it is parsed, however few it took in the body.
_MOST_VALUES = 100_000
_VALUE = re.compile(r'"(?>[^"\\]++|\\.)*+"?|[,\[{]', re.DOTALL)
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
DOCUMENTED_BYTES = {"requestBody": {"required": True, "content": _BYTES}}  # an `openapi_extra`

_Model = TypeVar("_Model", bound=BaseModel)


def limited(request: Request, most: int) -> Request:
    """The same request, with a body that is refused at its first byte too many."""
    too_large = HTTPException(413, f"The body is over {format_size(most)}. Send less.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > most:
            raise too_large
        return message

    return Request(request.scope, receive)


async def save(request: Request, most: int, path: Path) -> int:
    """Writes the body as it arrives, and gives its size."""
    chunks = limited(request, most).stream()
    async with await anyio.open_file(path, "wb") as file:
        async for chunk in chunks:
            await file.write(chunk)
        return await file.tell()


def json_object(body: bytes) -> dict[str, Any]:
    """Whatever the Content-Type, since `curl -d` says that it sends a form."""
    try:
        text = body.decode(json.detect_encoding(body), "surrogatepass")
        if len(text) > _MOST_VALUES and any(islice(_VALUE.finditer(text), _MOST_VALUES, None)):
            raise HTTPException(413, "The body has too many values. Send fewer.")
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise HTTPException(400, f"The body is not JSON: {cause}.") from None
    if not isinstance(found, dict):
        raise BadInput("The body must be a JSON object, with the options by name.", "body")
    return found


def checked(model: type[_Model], values: Mapping[str, object]) -> _Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise bad_input(error) from None


class Json:
    """A dependency that gives the body unparsed, so that a large one waits its turn for that.

    The OpenAPI schema gets its model and its examples from here.
    """

    def __init__(self, model: type[BaseModel], most: int = SMALL, **examples: object) -> None:
        self.model, self.most, self.examples = model, most, examples

    async def __call__(self, request: Request) -> Any:
        return await limited(request, self.most).body()


class CheckedJson(Json):
    """A dependency that gives a small body as its model."""

    async def __call__(self, request: Request) -> Any:
        body = await super().__call__(request)
        return await anyio.to_thread.run_sync(lambda: checked(self.model, json_object(body)))
