"""The REST API's OpenAPI schema, and the reference page that is made from it."""

import json
import threading
from collections import defaultdict
from typing import Any, cast

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic.json_schema import models_json_schema

from bisectrix.http import api, bodies
from bisectrix.http.api.submissions import EXAMPLE_SCRIPT
from bisectrix.http.pages.rendering import page
from bisectrix.http.problems import Problem, documented
from bisectrix.http.visit import identify

router = APIRouter()
_building_schema = threading.Lock()
_MODELS = "#/components/schemas/"
_TOKEN = {"type": "http", "description": "From `bisectrix token create NAME`.", "scheme": "bearer"}
_FIRST_REQUEST = {"script": EXAMPLE_SCRIPT, "range": ">=21,<24"}
_FIRST_ANSWER = {
    "id": "3f2a9c41d07b",
    "state": "done",
    "finding": {
        "kind": "regression",
        "last_good": "21.3",
        "first_bad": "22.0",
        "fixed_in": "23.1",
        "summary": "Passes on packaging 21.3, fails from 22.0, fixed in 23.1.",
    },
}


@router.get("/openapi.json")
def openapi(request: Request) -> JSONResponse:
    return JSONResponse(_schema_of(request.app))


@router.get("/docs")
def api_docs(request: Request) -> Response:
    visit, schema = identify(request), _schema_of(request.app)
    by_tag: dict[str, list[tuple[str, str, Any]]] = defaultdict(list)
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            by_tag[operation["tags"][0]].append((method.upper(), path, operation))

    def curl(method: str, route: str, body: object) -> str:
        return (
            f'curl -X {method} "{visit.url(route)}" \\\n'
            """  -H "Authorization: Bearer $BISECTRIX_TOKEN" -d @- <<'END'\n"""
            f"{json.dumps(body, indent=2)}\nEND"
        )

    return page(
        visit,
        "api_docs.html",
        by_tag=by_tag,
        models=dict(sorted(schema["components"]["schemas"].items())),
        curl=curl,
        first_call=curl("POST", "/api/v1/jobs?wait=600", _FIRST_REQUEST),
        first_answer=_FIRST_ANSWER,
    )


def _schema_of(application: FastAPI) -> dict[str, Any]:
    with _building_schema:
        if not application.openapi_schema:
            _complete(application.openapi())
        return application.openapi()


def _complete(schema: dict[str, Any]) -> None:
    """Adds what FastAPI cannot see: that a write needs a token, and the body that it reads."""
    taken = []
    for route in (cast(APIRoute, route) for one in api.ROUTERS for route in one.routes):
        for method in set(route.methods or ()) - {"GET"}:
            operation = schema["paths"][route.path][method.lower()]
            operation["security"] = [{"HTTPBearer": []}]
            for dependency in route.dependant.dependencies:
                if isinstance(body := dependency.call, bodies.Json):
                    examples = {name: {"value": one} for name, one in body.examples.items()}
                    shape = {"$ref": _MODELS + body.model.__name__}
                    content = {"application/json": {"schema": shape, "examples": examples}}
                    operation["requestBody"] = {"required": True, "content": content}
                    operation["responses"] |= documented(400, 413)
                    taken.append(body)
    wanted: list[Any] = [Problem, *(body.model for body in taken)]
    _, more = models_json_schema(
        [(model, "validation") for model in wanted], ref_template=_MODELS + "{model}"
    )
    models = more["$defs"] | schema["components"]["schemas"]
    # Or a viewer makes one up, with "string" in every field, which is refused when sent.
    for body in taken:
        models[body.model.__name__]["examples"] = list(body.examples.values())
    schema["components"] = {"schemas": models, "securitySchemes": {"HTTPBearer": _TOKEN}}
