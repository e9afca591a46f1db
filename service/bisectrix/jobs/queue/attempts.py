"""Searches a report's job again where that may explain more: on another package, and then with the
scripts of a language model.

The request of each attempt is stored before it starts, so a restart goes on with that attempt.
"""

import time
from collections.abc import Callable

from bisectrix.jobs.loop.executor import Stopped
from bisectrix.jobs.queue.model_rounds import Wait, notes_on_model, with_other_scripts
from bisectrix.jobs.setup.packages import notes_on_packages, with_better_package
from bisectrix.jobs.setup.services import Services
from bisectrix.model.errors import BadInput
from bisectrix.model.finding import Finding
from bisectrix.model.job import Job
from bisectrix.model.patched import readings_of
from bisectrix.model.request import JobRequest
from bisectrix.model.space import Space


def best_finding(
    services: Services, job_id: str, search: Callable[[Job], Finding | None], wait: Wait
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
        searched.append(subject := _subject(request))
        job = store.as_stored(job_id)
        runs = last_run - job.stats.runs_executed
        has_seen_bug = any(cell.verdict.shows_bug for cell in job.cells)
        while _subject(request) == subject:
            has_budget = runs > 0 and time.monotonic() < deadline
            following = with_better_package(request, finding, has_seen_bug)
            if following and not has_budget and _subject(following) not in searched:
                following = None
            if not (following or has_seen_bug):
                may_wait = wait if has_budget and (finding or len(searched) > 1) else None
                following = with_other_scripts(request, finding, settings, may_wait)
            if not following:
                return _with_notes(finding, refusal, request)
            if not store.amend(job_id, following, starts_over=_subject(following) != subject):
                raise Stopped
            request = following
        left = {
            "max_runs": min(runs, request.max_runs or Space.max_runs),
            "max_seconds": max(deadline - time.monotonic(), 1),
        }
        # A return to an earlier attempt only reads its stored runs again.
        limits = {} if _subject(request) in searched else left
        job = store.as_stored(job_id)


def _subject(request: JobRequest) -> object:
    return request.package, readings_of(request)


def _with_notes(finding: Finding | None, refusal: BadInput | None, request: JobRequest) -> Finding:
    if not finding:
        raise refusal or Stopped
    notes = [*finding.notes, *notes_on_packages(request), *notes_on_model(request)]
    return finding.model_copy(update={"notes": notes})
