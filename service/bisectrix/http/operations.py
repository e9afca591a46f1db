"""The operator's routes: a health check, and what Prometheus scrapes."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import Literal

import prometheus_client as prometheus
from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client.core import GaugeMetricFamily
from pydantic import BaseModel, Field

from bisectrix import __version__
from bisectrix.http.problems import documented
from bisectrix.http.service import Service
from bisectrix.http.visit import Admitted
from bisectrix.model.job import State
from bisectrix_runner.pools.pool import RunnerStatus

router = APIRouter(tags=["operations"])
_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)
_RUNNER_STATES = ("refused", "sick", "draining", "ready")


class Health(BaseModel):
    status: Literal["ok"] = Field("ok", description="Always `ok`.")
    version: str = Field(__version__, description="Of Bisectrix.")


@router.get("/healthz", responses=documented(503))
def health(request: Request) -> Health:
    """Answers 200 while the database can be read. It never needs a token."""
    request.app.state.service.jobs.store.newest(1)
    return Health()


@router.get("/metrics", response_class=PlainTextResponse, responses=documented(401))
def metrics(visit: Admitted) -> PlainTextResponse:
    """In Prometheus's text format."""
    text = prometheus.generate_latest(visit.request.app.state.metrics)
    return PlainTextResponse(text, media_type=prometheus.CONTENT_TYPE_LATEST)


def runner_state(status: RunnerStatus) -> str:
    holds = (status.refused, status.runner.sick, status.draining, True)
    return next(compress(_RUNNER_STATES, holds))


class Metrics:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.requests = prometheus.Histogram(
            "bisectrix_http_request_seconds",
            "Time to answer a request.",
            ("method", "route", "status"),
            buckets=_BUCKETS,
            registry=None,
        )

    def collect(self) -> Iterator[prometheus.Metric]:
        counts = self._service.jobs.store.count_by_state([*State])
        status = self._service.pool.status()
        yield _gauge("jobs", "Stored jobs.", "state", counts)
        states = dict.fromkeys(_RUNNER_STATES, 0) | Counter(map(runner_state, status.runners))
        yield _gauge("runners", "Runners in the pool.", "state", states)
        slots = {one.runner.name: one.runner.slots for one in status.runners}
        yield _gauge("runner_slots", "Runs at once.", "runner", slots)
        tasks = {one.runner.name: len(one.activities) for one in status.runners}
        yield _gauge("runner_tasks", "Runs and builds under way.", "runner", tasks)
        disk = {one.runner.name: one.runner.free_disk for one in status.runners}
        yield _gauge("runner_free_disk_bytes", "Free disk.", "runner", disk)
        waiting = sum(status.waiting.values())
        yield GaugeMetricFamily("bisectrix_tasks_waiting", "Runs that wait for a slot.", waiting)
        yield from prometheus.PROCESS_COLLECTOR.collect()
        yield from self.requests.collect()


def _gauge(name: str, about: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"bisectrix_{name}", about, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
