"""The operator's routes: health, metrics and the OpenAPI schema."""

import threading
from typing import Any, Literal

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field

from bisectrix import __version__
from bisectrix.http.auth import may_read
from bisectrix.http.problems import documented
from bisectrix.http.service import ServiceDep

router = APIRouter(tags=["operations"])
_building_schema = threading.Lock()


class Health(BaseModel):
    status: Literal["ok"] = Field("ok", description="Always `ok`.")
    version: str = Field(__version__, description="Of Bisectrix.")


def schema_of(application: FastAPI) -> dict[str, Any]:
    with _building_schema:
        return application.openapi()


@router.get("/healthz", responses=documented(503))
def health(service: ServiceDep) -> Health:
    """Answers 200 while the database can be read. It never needs a token."""
    service.jobs.store.newest(1)
    return Health()


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request) -> JSONResponse:
    return JSONResponse(schema_of(request.app))


@router.get(
    "/metrics",
    dependencies=[Depends(may_read)],
    response_class=PlainTextResponse,
    responses=documented(401),
)
def metrics(service: ServiceDep) -> PlainTextResponse:
    """In Prometheus's text format."""
    return PlainTextResponse(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)
