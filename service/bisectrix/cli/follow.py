"""Runs a job to its end, here or on a service, and shows its progress on stderr."""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NoReturn

import typer

from bisectrix.app import App
from bisectrix.cli.exits import Exit
from bisectrix.cli.progress import live_progress, show_warnings
from bisectrix.model.errors import BadInput, BisectrixError
from bisectrix.model.job import Job
from bisectrix.model.request import JobRequest
from bisectrix.settings import Settings
from bisectrix.update_interval import seconds_between_updates

if TYPE_CHECKING:
    from bisectrix.cli.client import ServiceClient


def here(
    app: App,
    request: JobRequest,
    name: str | None = None,
    *,
    as_json: bool = False,
    is_owners: bool = True,
) -> Job:
    """`name` is the job's title if the script gives none. With `as_json`, Ctrl-C prints the job."""
    store, worker = app.jobs.store, None
    try:
        with live_progress() as show:
            with app.jobs.running(request, name, is_owners=is_owners) as worker:
                try:
                    job, seen = store.get(worker.job_id), None
                    show_warnings(job)
                    while not worker.ended.wait(seconds_between_updates(len(job.cells))):
                        if (version := store.state_and_revision(worker.job_id)) != seen:
                            job, seen = store.get(worker.job_id), version
                            show(job)
                except KeyboardInterrupt:
                    ignore_signals()
                    worker.stop()
                    app.catalog.close()  # or it would wait for an index that does not answer
                    raise
            job = store.get(worker.job_id)
            if worker.error and (isinstance(worker.error, BadInput) or not job.error):
                raise worker.error
            return job
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept: the same command goes on.", file=sys.stderr)
        _exit_interrupted(store.get(worker.job_id) if worker and as_json else None)


def on_server(
    settings: Settings,
    server: str,
    request: JobRequest | Callable[["ServiceClient"], Job],  # or what starts the job
    *,
    as_json: bool = False,
) -> Job:
    from bisectrix.cli.client import ServiceClient

    with closing(ServiceClient(server, settings.token)) as client:
        job = client.submit(request) if isinstance(request, JobRequest) else request(client)
        print(f"Submitted: {client.page_of(job.id)}", file=sys.stderr)
        show_warnings(job)
        try:
            with live_progress() as show:
                while not job.state.is_final:
                    show(job)
                    time.sleep(2 * seconds_between_updates(len(job.cells)))
                    job = client.get(job.id)
        except KeyboardInterrupt:
            with suppress(BisectrixError):
                client.cancel(job.id)
                print("Cancelled on the service.", file=sys.stderr)
                job = client.get(job.id)
            _exit_interrupted(job if as_json else None)
    return job


def _exit_interrupted(job: Job | None) -> NoReturn:
    if job:
        print(job.model_dump_json(indent=2))
    raise typer.Exit(Exit.INTERRUPTED) from None


def ignore_signals() -> None:
    """A second Ctrl-C would leave containers behind."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
