"""The routes that try a wheel, or a ref of the package's repository, on a job's bug."""

from collections.abc import Callable

import anyio
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from bisectrix.http import bodies
from bisectrix.http.api.common import PREFIX, JobId, Wait
from bisectrix.http.api.jobs import requeued
from bisectrix.http.auth import WithAnyToken
from bisectrix.http.problems import documented
from bisectrix.http.service import Service, ServiceDep
from bisectrix.model import checked
from bisectrix.model.job import Job
from bisectrix.store.jobs import Sender

router = APIRouter(
    prefix=f"{PREFIX}/jobs", tags=["jobs"], responses=documented(400, 404, 409, 413, 429)
)


class RefToVerify(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ref: checked.Line = Field(min_length=1, description="A branch, a tag or a commit's full hash.")
    repo: checked.Url | None = Field(None, description="Default: the job's, or the package's.")


@router.post(
    "/{id}/verify",
    status_code=202,
    response_model=Job,
    openapi_extra=bodies.documented_body(RefToVerify, branch={"ref": "main"}),
)
async def verify_ref(
    request: Request, service: ServiceDep, job_id: JobId, caller: WithAnyToken, wait: Wait
) -> Response:
    """Start a job that runs this one's reproducer on a ref. Its `verdict` is the answer."""
    body = await bodies.limited(request, bodies.SMALL).body()

    def submit() -> str:
        given = bodies.checked(RefToVerify, bodies.json_object(body))
        return service.jobs.verify_ref(job_id, given.ref, given.repo, Sender(caller.name))

    return await _started(service, submit, wait)


@router.post(
    "/{id}/verify/wheel",
    status_code=202,
    response_model=Job,
    openapi_extra=bodies.DOCUMENTED_BYTES,
)
async def verify_wheel(
    request: Request, service: ServiceDep, job_id: JobId, caller: WithAnyToken, wait: Wait
) -> Response:
    """The same on a wheel, which is the body. No other job sees it, and it is not kept."""
    await anyio.to_thread.run_sync(service.jobs.store.state_and_revision, job_id)
    with service.jobs.files.incoming() as path:
        await bodies.save(request, service.settings.max_wheel_size, path)
        sender = Sender(caller.name)
        return await _started(
            service, lambda: service.jobs.verify_upload(job_id, path, sender), wait
        )


async def _started(service: Service, submit: Callable[[], str], wait: Wait) -> Response:
    job_id = await service.slowly(submit)
    response = await requeued(service, job_id, wait)
    response.headers["Location"] = f"{PREFIX}/jobs/{job_id}"
    return response
