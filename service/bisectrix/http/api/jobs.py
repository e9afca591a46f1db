"""The routes that read, follow and change a job."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from sse_starlette import EventSourceResponse, ServerSentEvent

from bisectrix.bugs.sightings import marks_of_job
from bisectrix.http import bodies
from bisectrix.http.api.common import PREFIX, JobId, Limit, Offset, Wait, as_json, page_links
from bisectrix.http.auth import Reading, WithToken, may_still_read
from bisectrix.http.problems import documented
from bisectrix.http.service import Readable, Service, ServiceDep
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


class Revision(BaseModel):
    model_config = ConfigDict(extra="forbid")

    expect: checked.Regex | None = Field(None, description="Null goes back to the signature.")
    public: bool = Field(False, description="Whether visitors may read it. Default: as it is.")


class _Markdown(Response):
    media_type = "text/markdown"


class _Svg(Response):
    media_type = "image/svg+xml"


@router.get("", response_model=JobList)
def list_jobs(
    request: Request,
    readable: Reading,
    limit: Limit = 50,
    offset: Offset = 0,
    state: Annotated[State | None, Query(description="Only the jobs in this state.")] = None,
    package: Annotated[checked.PackageName | None, Query(description="As in torch.")] = None,
    q: Annotated[
        str,
        Query(max_length=500, description="Words in a title, script, answer, function or error."),
    ] = "",
    kind: Annotated[Kind | None, Query(description="Only those with this answer.")] = None,
) -> Response:
    """The jobs that the caller may read, newest first."""
    found = readable.jobs.find(JobFilter(q, package, state, kind), limit + 1, offset)
    _, following = page_links(request, offset, limit, len(found))
    return as_json(JobList(jobs=found[:limit], next=following))


@router.get("/{id}", response_model=Job)
async def get_job(service: ServiceDep, readable: Reading, job_id: JobId, wait: Wait) -> Response:
    """A job with its progress or its `finding`. Give `wait` to get it once it has ended."""
    await service.changes.wait_for_end(job_id, wait)
    return await to_thread.run_sync(lambda: as_json(readable.jobs.get(job_id)))


@router.get(
    "/{id}/events",
    response_class=Response,
    responses={200: {"content": {"text/event-stream": {}}}},
)
def follow_job(request: Request, service: ServiceDep, readable: Reading, job_id: JobId) -> Response:
    """An event now and after each change, named by the job's state, until the job ends.

    Its data is the job less its `request`. If the job is deleted, or made private while a
    visitor follows it, the last event is `deleted`. The stream ends if its token is revoked.
    """
    readable.jobs.state_and_revision(job_id)
    return EventSourceResponse(_events(request, service, readable, job_id))


@router.get("/{id}/report.md", response_class=_Markdown)
def get_report(request: Request, service: ServiceDep, readable: Reading, job_id: JobId) -> Response:
    """The comment to paste into an issue."""
    job = readable.jobs.get(job_id)
    return _Markdown(markdown(job, service.url(request, f"/jobs/{job.id}")))


@router.get("/{id}/badge.svg", response_class=_Svg)
def get_badge(readable: Reading, job_id: JobId) -> Response:
    """The job's answer as a small picture, for a README or an issue."""
    job = readable.jobs.get(job_id)
    return _Svg(badge(job, marks_of_job(job, job.package or "").conditions()[0]))


@router.post("/{id}/cancel", response_model=Job, responses=documented(403))
def cancel_job(service: ServiceDep, job_id: JobId, _: WithToken) -> Response:
    """A job that has ended stays as it is."""
    service.jobs.cancel(job_id)
    return as_json(service.jobs.store.get(job_id))


@router.delete("/{id}", status_code=204, responses=documented(403))
def delete_job(service: ServiceDep, job_id: JobId, _: WithToken) -> None:
    """With its script and its logs, unless another job has the same ones."""
    service.jobs.delete(job_id)


@router.patch(
    "/{id}",
    status_code=202,
    response_model=Job,
    responses=documented(400, 403, 409, 413),
    openapi_extra=bodies.documented_body(
        Revision, expect={"expect": "AssertionError"}, publish={"public": True}
    ),
)
async def revise_job(
    request: Request, service: ServiceDep, job_id: JobId, caller: WithToken, wait: Wait
) -> Response:
    """Make a job `public` or private, or judge its stored runs again by another `expect`.

    For that it must have ended, and its notes then say who did it.
    """
    body = await bodies.limited(request, bodies.SMALL).body()

    def revise() -> None:
        given = bodies.checked(Revision, bodies.json_object(body))
        if not given.model_fields_set:
            raise BadInput("Give expect, public or both.", "expect")
        if "expect" in given.model_fields_set:
            service.set_expect(job_id, given.expect, caller.name)
        if "public" in given.model_fields_set:
            service.jobs.set_public(job_id, given.public)

    await service.slowly(revise)
    return await requeued(service, job_id, wait)


async def requeued(service: Service, job_id: str, wait: Wait) -> Response:
    """The answer to a change that has queued the job again."""
    response = await get_job(service, service.with_token, job_id, wait)
    response.status_code = 202
    return response


async def _events(
    request: Request, service: Service, readable: Readable, job_id: str
) -> AsyncIterator[ServerSentEvent]:
    def event() -> ServerSentEvent:
        job = readable.jobs.get(job_id)
        data = job.model_dump_json(exclude={"request"})
        return ServerSentEvent(data, event=job.state, id=str(job.revision))

    try:
        async for _ in service.changes.follow(job_id, partial(may_still_read, request)):
            yield (sent := await to_thread.run_sync(event))
            if State(sent.event or "").is_final:
                return
    except NotFound:
        yield ServerSentEvent("{}", event="deleted")
    except HTTPException:
        return
