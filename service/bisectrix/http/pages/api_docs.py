"""The REST API's reference, as a page made from its OpenAPI schema."""

import json
from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Depends, Request, Response

from bisectrix.http.api.submissions import EXAMPLE_SCRIPT
from bisectrix.http.auth import caller_of
from bisectrix.http.operations import schema_of
from bisectrix.http.pages.rendering import page
from bisectrix.http.service import ServiceDep

router = APIRouter()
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


@router.get("/docs", dependencies=[Depends(caller_of)])
def api_docs(request: Request, service: ServiceDep) -> Response:
    schema = schema_of(request.app)
    by_tag: dict[str, list[tuple[str, str, Any]]] = defaultdict(list)
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            by_tag[operation["tags"][0]].append((method.upper(), path, operation))
    models = dict(sorted(schema["components"]["schemas"].items()))

    def curl(method: str, route: str, body: object) -> str:
        return (
            f'curl -X {method} "{service.url(request, route)}" \\\n'
            """  -H "Authorization: Bearer $BISECTRIX_TOKEN" -d @- <<'END'\n"""
            f"{json.dumps(body, indent=2)}\nEND"
        )

    return page(
        request,
        "api_docs.html",
        by_tag=by_tag,
        models=models,
        curl=curl,
        first_call=curl("POST", "/api/v1/jobs?wait=600", _FIRST_REQUEST),
        first_answer=_FIRST_ANSWER,
    )
