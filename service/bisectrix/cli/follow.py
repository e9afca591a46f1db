"""Runs a job to its end, here or on a service, and shows its progress on stderr."""

import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from bisectrix.app import App
from bisectrix.cli.progress import live_progress
from bisectrix.cli.shared import say
from bisectrix.model.errors import BadInput, BisectrixError
from bisectrix.model.job import Job, seconds_between_updates
from bisectrix.model.request import JobRequest

if TYPE_CHECKING:
    from bisectrix.client import ServiceClient


def run(
    app: App,
    request: JobRequest,
    name: str | None = None,
    *,
    as_json: bool = False,
    is_owners: bool = True,
) -> Job:
    """`name` is the job's title if the script gives none. With `as_json`, Ctrl-C prints the job."""
    if app.client:
        return on_server(app.client, app.client.submit(request), as_json)
    store, worker = app.jobs.store, None
    try:
        with (
            live_progress() as show,
            app.jobs.running(request, name, is_owners=is_owners) as worker,
        ):
            try:
                job, seen = store.get(worker.job_id), None
                _show_warnings(job)
                while not worker.ended.wait(seconds_between_updates(len(job.cells))):
                    if (version := store.state_and_revision(job.id)) != seen:
                        job, seen = store.get(job.id), version
                        show(job)
            except KeyboardInterrupt:
                ignore_signals()
                worker.stop()
                app.catalog.close()  # or it would wait for an index that does not answer
                raise
    except KeyboardInterrupt:
        say("Stopped. Finished runs are kept: the same command goes on.", err=True)
        if worker and as_json:
            print(store.get(worker.job_id).model_dump_json(indent=2))
        raise
    job = store.get(job.id)
    if worker.error and (isinstance(worker.error, BadInput) or not job.error):
        raise worker.error
    return job


def on_server(client: "ServiceClient", job: Job, as_json: bool) -> Job:
    say(f"Submitted: {client.address}/jobs/{job.id}", err=True)
    _show_warnings(job)
    try:
        with live_progress() as show:
            while not job.state.is_final:
                show(job)
                time.sleep(2 * seconds_between_updates(len(job.cells)))
                job = client.get(job.id)
    except KeyboardInterrupt:
        with suppress(BisectrixError):
            job = client.cancel(job.id)
            say("Cancelled on the service.", err=True)
        if as_json:
            print(job.model_dump_json(indent=2))
        raise
    return job


def _show_warnings(job: Job) -> None:
    for warning in job.warnings:
        say(f"Warning: {warning}", err=True)


def ignore_signals() -> None:
    """A second Ctrl-C would leave containers behind."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
