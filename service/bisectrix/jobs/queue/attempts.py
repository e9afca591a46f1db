"""Searches a report's job once more if that may explain more: on another package.

The request of each attempt is stored before it starts, so a restart goes on with that attempt.
"""

import time
from collections.abc import Callable

from bisectrix.jobs.loop.executor import Stopped
from bisectrix.jobs.setup.packages import notes_on_packages, with_better_package
from bisectrix.jobs.setup.services import Services
from bisectrix.model.errors import BadInput
from bisectrix.model.finding import Finding
from bisectrix.model.job import Job
from bisectrix.model.patched import readings_of
from bisectrix.model.request import JobRequest
from bisectrix.model.space import Space


def best_finding(
    services: Services, job_id: str, search: Callable[[Job], Finding | None]
) -> Finding | None:
    store, settings = services.jobs, services.settings
    job = store.as_stored(job_id)
    if not job.request.reported or job.request.verify or job.request.is_grid:
        return search(job)
    deadline = time.monotonic() + (job.request.max_seconds or settings.max_seconds)
    last_run = job.stats.runs_executed + (job.request.max_runs or settings.max_runs)
    limits: dict[str, float] = {}  # what the earlier attempts have left
    searched = []
    while True:
        request, finding, refusal = job.request, None, None
        try:
            finding = search(job.model_copy(update={"request": request.model_copy(update=limits)}))
        except BadInput as error:  # as when the index lacks the package
            refusal = error
        searched.append(_subject(request))
        job = store.as_stored(job_id)
        has_seen_bug = any(cell.verdict.shows_bug for cell in job.cells)
        following = with_better_package(request, finding, has_seen_bug) or request
        runs, seconds = last_run - job.stats.runs_executed, deadline - time.monotonic()
        # A return to an earlier attempt only reads its stored runs again.
        is_new = _subject(following) not in searched
        following = request if is_new and min(runs, seconds) <= 0 else following
        starts_over = _subject(following) != _subject(request)
        if following != request and not store.amend(job_id, following, starts_over=starts_over):
            raise Stopped
        if not starts_over:
            break
        most_runs = min(runs, request.max_runs or Space.max_runs)
        limits = {"max_runs": most_runs, "max_seconds": seconds} if is_new else {}
        job = store.as_stored(job_id)
    if not finding:
        raise refusal or Stopped
    return finding.model_copy(update={"notes": [*finding.notes, *notes_on_packages(following)]})


def _subject(request: JobRequest) -> object:
    return request.package, readings_of(request)
