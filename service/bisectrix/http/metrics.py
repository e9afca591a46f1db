"""What Prometheus scrapes."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from bisectrix.model.job import State
from bisectrix.store.jobs import JobStore
from bisectrix_runner.pools.pool import Pool, RunnerStatus

_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)
_RUNNER_STATES = ("refused", "sick", "draining", "ready")


def runner_state(status: RunnerStatus) -> str:
    holds = (status.refused, status.runner.sick, status.draining, True)
    return next(compress(_RUNNER_STATES, holds))


class Metrics(Collector):
    def __init__(self, jobs: JobStore, pool: Pool) -> None:
        self._jobs = jobs
        self._pool = pool
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.requests = Histogram(
            "bisectrix_http_request_seconds",
            "Time to answer a request.",
            ("method", "route", "status"),
            buckets=_BUCKETS,
            registry=self._registry,
        )

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = self._jobs.count_by_state()
        yield _gauge("jobs", "Stored jobs.", "state", {s.value: counts.get(s, 0) for s in State})
        status = self._pool.status()
        runners = status.runners
        states = dict.fromkeys(_RUNNER_STATES, 0) | Counter(map(runner_state, runners))
        yield _gauge("runners", "Runners in the pool.", "state", states)
        for name, about, values in (
            ("slots", "Runs at once.", [one.runner.slots for one in runners]),
            ("tasks", "Runs and builds under way.", [len(one.activities) for one in runners]),
            ("free_disk_bytes", "Free disk.", [one.runner.free_disk for one in runners]),
        ):
            by_name = {one.runner.name: value for one, value in zip(runners, values, strict=True)}
            yield _gauge(f"runner_{name}", about, "runner", by_name)
        waiting = sum(status.waiting.values())
        yield GaugeMetricFamily("bisectrix_tasks_waiting", "Runs that wait for a slot.", waiting)


def _gauge(name: str, about: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"bisectrix_{name}", about, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
