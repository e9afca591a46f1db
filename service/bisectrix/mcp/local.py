"""Gives the tools, from the jobs of this process, what a service's client gives them."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bisectrix.app import App
from bisectrix.bugs.grid import GridQuery, GridStore, GridView
from bisectrix.bugs.marks import Effect
from bisectrix.github.backlog import of_request
from bisectrix.model.errors import Conflict, QueueFull
from bisectrix.model.job import Job
from bisectrix.model.request import JobRequest
from bisectrix.model.sweep import Row, Sweep, SweepRequest


class LocalJobs:
    """Runs jobs here, within the limits of a service. Closing it cancels those under way.

    `own_repo` is a repository that the operator lets `verify` build from.
    """

    def __init__(self, app: App, own_repo: str | None) -> None:
        self._jobs, self._sweeps, self._grid = app.jobs, app.sweeps, GridStore(app.database)
        self._settings, self._own_repo = app.settings, own_repo
        self._sweeping = ExitStack()
        self._rows: dict[str, Sequence[Future[Row]]] = {}  # of the latest sweep, by its id
        self._lock = threading.Lock()
        self._started: dict[str, ExitStack] = {}

    def close(self) -> None:
        with self._lock:
            self._sweeping.close()
            while self._started:
                self._started.popitem()[1].close()

    def submit(self, request: JobRequest) -> Job:
        with self._lock:
            for job_id in list(self._started):
                if self._jobs.store.state_and_revision(job_id)[0].is_final:
                    self._started.pop(job_id).close()
            if (count := len(self._started)) >= self._settings.active_jobs:
                raise QueueFull(f"{count} jobs are running. Wait for one, or cancel it.")
            running = ExitStack()
            job_id = running.enter_context(self._jobs.running(request, is_owners=False)).job_id
            self._started[job_id] = running
        return self.get(job_id)

    def sweep(self, request: SweepRequest) -> Sweep:
        backlog = of_request(request, self._settings, self._jobs)
        with self._lock:
            for sweep_id, rows in self._rows.items():
                if not all(row.done() for row in rows):
                    raise QueueFull(f"Sweep {sweep_id} is running. Wait for it, by its id.")
            running = self._sweeps.running(backlog, is_owners=False)
            sweep_id, rows = self._sweeping.enter_context(running)
            self._rows = {sweep_id: rows}
        return self.get_sweep(sweep_id)

    def get_sweep(self, sweep_id: str) -> Sweep:
        waiting = sum(not row.done() for row in self._rows.get(sweep_id, ()))
        sweep = self._sweeps.read(sweep_id)
        return sweep.model_copy(update={"running": max(waiting, sweep.running)})

    def verify(self, job_id: str, wheel: Path | None, ref: str | None, repo: str | None) -> Job:
        request = self._jobs.verification(job_id, wheel, ref, None)
        # Never the job's own clone: its owner gave that to the job, and not to an agent.
        places = {"own_repo": None if repo else self._own_repo, "repo": repo or request.repo}
        return self.submit(request.model_copy(update=places))

    def get(self, job_id: str) -> Job:
        return self._jobs.store.get(job_id)

    def cancel(self, job_id: str) -> Job:
        with self._lock:
            if running := self._started.pop(job_id, None):
                running.close()
        job = self.get(job_id)
        if not job.state.is_final:
            raise Conflict(f"Job {job_id} was not started here. Only its owner can cancel it.")
        return job

    def grid(self, query: Mapping[str, Any]) -> dict[str, Any]:
        """As `GET /api/v1/grid` takes and gives it."""
        effects = {effect: query[effect] for effect in Effect if query.get(effect)}
        view = GridView(self._grid, GridQuery(query["package"], query["q"], effects=effects))
        rows = self._grid.rows(view.query, query["limit"], query["offset"])
        return {"rows": [row.model_dump() for row in rows], "notes": view.notes()}
