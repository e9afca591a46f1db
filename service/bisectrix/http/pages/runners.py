"""The runners, what they are doing, and the queue."""

from fastapi import APIRouter, Response

from bisectrix.http.operations import runner_state
from bisectrix.http.pages.rendering import page
from bisectrix.http.visit import Admitted, Visit
from bisectrix.jobs.queue.scheduler import next_to_start
from bisectrix.model.job import UNFINISHED, JobSummary, State
from bisectrix.model.wording import counted
from bisectrix.store.jobs import Unfinished
from bisectrix_runner.pools.pool import PoolStatus

router = APIRouter()
_SHOWN = 50


@router.get("/runners")
def runners(visit: Admitted) -> Response:
    store, status = visit.jobs, visit.service.pool.status()
    unfinished = [
        job
        for state in (State.RUNNING, State.QUEUED)
        for job in store.newest(_SHOWN, state=state)[::-1]
    ]
    titles = {job.id: job.title for job in unfinished}
    return page(
        visit,
        "runners.html",
        runners=[(one, runner_state(one)) for one in status.runners],
        waiting=[n for job_id, n in status.waiting.items() if visit.caller or job_id in titles],
        unfinished=_with_reasons(visit, status, unfinished),
        titles=titles,
        total=sum(store.count_by_state(UNFINISHED).values()),
    )


def _with_reasons(
    visit: Visit, status: PoolStatus, jobs: list[JobSummary]
) -> list[tuple[JobSummary, str]]:
    """What each job is doing, or why it waits."""
    all_jobs = visit.service.jobs.store  # a private job takes a place too
    doing, places = all_jobs.doing(), visit.service.settings.active_jobs
    served = {job.id: job for job in all_jobs.unfinished(served=True)}
    active = [job for job in served.values() if job.id in doing]
    is_any_ready = any(runner_state(one) == "ready" for one in status.runners)
    slot = "a free slot on a runner that fits" if is_any_ready else "a runner: none is ready"

    def reason(job_id: str) -> str:
        if job_id not in served:
            return "A command runs it, without this service's runners."
        if job_id not in doing:
            return _why_queued(served[job_id], active, places)
        said = (doing[job_id] or "Starting").rstrip(".")
        waiting = status.waiting.get(job_id)
        return f"{said}: {counted(waiting, 'run')} waiting for {slot}." if waiting else f"{said}."

    return [(job, reason(job.id)) for job in jobs]


def _why_queued(job: Unfinished, active: list[Unfinished], places: int) -> str:
    if next_to_start([*active, job], {one.id for one in active}, places):
        return "Waiting for its turn to start."
    limit = f"the service works on {counted(places, 'job')} at once"
    if len(active) < places:
        return f"Waiting for another grid to end: {limit}, and grids may take only half of that."
    return f"Waiting for another job to end: {limit}."
