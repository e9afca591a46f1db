"""The routes that read, follow and change a job."""

from collections.abc import AsyncIterator
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse, ServerSentEvent

from bisectrix.bugs.sightings import marks_of_job
from bisectrix.http.api.common import (
    PREFIX,
    JobId,
    Limit,
    Markdown,
    Offset,
    Wait,
    job_after,
    states_of,
)
from bisectrix.http.bodies import CheckedJson
from bisectrix.http.problems import documented
from bisectrix.http.visit import Admitted, Visit
from bisectrix.model import checked
from bisectrix.model.errors import BadInput, NotFound
from bisectrix.model.finding import Kind
from bisectrix.model.job import Job, JobSummary, State
from bisectrix.report.badge import badge
from bisectrix.report.markdown import markdown
from bisectrix.store.job_reader import JobFilter

router = APIRouter(prefix=f"{PREFIX}/jobs", tags=["jobs"], responses=documented(404))


class JobList(BaseModel):
    jobs: list[JobSummary] = Field(description="Newest first.")
    next: str | None = Field(description="The path of the next page.")


class Revision(BaseModel, extra="forbid"):
    expect: checked.Regex | None = Field(None, description="Null goes back to the signature.")
    public: bool = Field(False, description="Whether visitors may read it. Default: as it is.")


_REVISION = CheckedJson(Revision, expect={"expect": "AssertionError"}, publish={"public": True})


class _Svg(Response):
    media_type = "image/svg+xml"


@router.get("")
def list_jobs(
    visit: Admitted,
    limit: Limit = 50,
    offset: Offset = 0,
    state: Annotated[State | None, Query(description="Only the jobs in this state.")] = None,
    package: Annotated[checked.PackageName | None, Query(description="As in torch.")] = None,
    q: Annotated[
        str,
        Query(max_length=500, description="Words in a title, script, answer, function or error."),
    ] = "",
    kind: Annotated[Kind | None, Query(description="Only those with this answer.")] = None,
) -> JobList:
    """The jobs that the caller may read, newest first."""
    found = visit.jobs.find(JobFilter(q, package, state, kind), limit + 1, offset)
    return JobList(jobs=found[:limit], next=visit.page_links(offset, limit, len(found))[1])


@router.get("/{id}")
async def get_job(visit: Admitted, job_id: JobId, wait: Wait = 0) -> Job:
    """A job with its progress or its `finding`. Give `wait` to get it once it has ended."""
    return await job_after(visit, job_id, wait)


@router.get(
    "/{id}/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
def follow_job(visit: Admitted, job_id: JobId) -> Response:
    """An event now and after each change, named by the job's state, until the job ends.

    Its data is the job less its `request`. If the job is deleted, or made private while a
    visitor follows it, the last event is `deleted`. The stream ends if its token is revoked.
    """
    visit.jobs.state_and_revision(job_id)
    return EventSourceResponse(_events(visit, job_id))


@router.get("/{id}/report.md", response_class=Markdown)
def get_report(visit: Admitted, job_id: JobId) -> Response:
    """The comment to paste into an issue."""
    return Markdown(markdown(visit.jobs.get(job_id), visit.url(f"/jobs/{job_id}")))


@router.get("/{id}/badge.svg", response_class=_Svg)
def get_badge(visit: Admitted, job_id: JobId) -> Response:
    """The job's answer as a small picture, for a README or an issue."""
    job = visit.jobs.get(job_id)
    return _Svg(badge(job, marks_of_job(job, job.package or "").conditions()[0]))


@router.post("/{id}/cancel", responses=documented(403))
def cancel_job(visit: Admitted, job_id: JobId) -> Job:
    """A job that has ended stays as it is."""
    visit.service.jobs.cancel(job_id)
    return visit.jobs.get(job_id)


@router.delete("/{id}", status_code=204, responses=documented(403))
def delete_job(visit: Admitted, job_id: JobId) -> None:
    """With its script and its logs, unless another job has the same ones."""
    visit.service.jobs.delete(job_id)


@router.patch("/{id}", status_code=202, responses=documented(403, 409))
async def revise_job(
    visit: Admitted, job_id: JobId, given: Annotated[Revision, Depends(_REVISION)], wait: Wait = 0
) -> Job:
    """Make a job `public` or private, or judge its stored runs again by another `expect`.

    For that it must have ended, and its notes then say who did it.
    """
    if not given.model_fields_set:
        raise BadInput("Give expect, public or both.", "expect")
    if "expect" in given.model_fields_set:
        await visit.slowly(lambda: visit.service.set_expect(job_id, given.expect, visit.name))
    if "public" in given.model_fields_set:
        await to_thread.run_sync(visit.service.jobs.set_public, job_id, given.public)
    return await job_after(visit, job_id, wait)


async def _events(visit: Visit, job_id: str) -> AsyncIterator[ServerSentEvent]:
    job = None
    try:
        async for _, revision in states_of(visit, job_id):
            if not job or job.revision != revision:
                job = await to_thread.run_sync(visit.jobs.get, job_id)
                data = job.model_dump_json(exclude={"request"})
                yield ServerSentEvent(data, event=job.state, id=str(job.revision))
            if job.state.is_final:
                return
    except NotFound:
        yield ServerSentEvent("{}", event="deleted")
    except HTTPException:
        return
