"""Routes for whoever runs the service."""

from typing import Literal

from fastapi import APIRouter, Depends
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel

from bisectrix import __version__
from bisectrix.http.auth import may_read
from bisectrix.http.problems import documented
from bisectrix.http.service import Serves

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str = __version__


@router.get("/healthz", responses=documented(503))
def health(service: Serves) -> Health:
    """Answers 200 while the database can be read. It never needs a token."""
    service.jobs.store.newest(1)
    return Health()


@router.get(
    "/metrics",
    dependencies=[Depends(may_read)],
    response_class=PlainTextResponse,
    responses=documented(401),
)
def metrics(service: Serves) -> PlainTextResponse:
    """In Prometheus's text format."""
    return PlainTextResponse(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)
