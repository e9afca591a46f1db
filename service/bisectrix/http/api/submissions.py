"""The routes that make a job, and the one that takes a file for a job to name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Response
from pydantic import BaseModel, Field

from bisectrix.http import bodies
from bisectrix.http.api.common import PREFIX, JobId, Wait, job_after
from bisectrix.http.problems import documented
from bisectrix.http.visit import Admitted, Visit
from bisectrix.inputs.linked import with_linked_files
from bisectrix.inputs.options import check_door, parse_request
from bisectrix.inputs.requests import script_request
from bisectrix.model import checked
from bisectrix.model.errors import BadInput
from bisectrix.model.job import Job
from bisectrix.model.request import Door, JobRequest
from bisectrix.propose.attached import report_request
from bisectrix.store.jobs import Sender

router = APIRouter(prefix=PREFIX, tags=["jobs"])

# A real regression: it passes on packaging 21.3, and fails from 22.0 until 23.1.
EXAMPLE_SCRIPT = """\
from packaging.specifiers import SpecifierSet

assert SpecifierSet("==2!1.0.*").contains("2!1.0.0")
"""
EXAMPLE_REPORT = (
    f"This fails on packaging 22.0:\n\n```python\n{EXAMPLE_SCRIPT}```\n\n```\nAssertionError\n```\n"
)


class Triage(BaseModel, extra="allow"):
    """Any option of a job may stand beside `body`, and wins over what the report says."""

    body: str = Field(description="The text of a bug report, at most 1 MB.")


class RefToVerify(BaseModel, extra="forbid"):
    ref: checked.Line = Field(min_length=1, description="A branch, a tag or a commit's full hash.")
    repo: checked.Url | None = Field(None, description="Default: the job's, or the package's.")


class UploadedFile(BaseModel):
    sha256: str = Field(description="Names it in a request's `attachments`.")
    size: int = Field(description="In bytes.")


_SCRIPT = bodies.Json(
    JobRequest,
    bodies.REPRODUCER,
    bisection={"script": EXAMPLE_SCRIPT, "package": "packaging"},
    grid={"script": EXAMPLE_SCRIPT, "axes": {"packaging": ["21.3", "22.0"], "python": ["3.11"]}},
)
_Script = Annotated[bytes, Depends(_SCRIPT)]
_Report = Annotated[
    bytes, Depends(bodies.Json(Triage, bodies.REPORT, report={"body": EXAMPLE_REPORT}))
]
_Ref = Annotated[RefToVerify, Depends(bodies.CheckedJson(RefToVerify, branch={"ref": "main"}))]
_SAME_KEY = "A retry with the same key gets the same job."
_Key = Annotated[str | None, Header(alias="Idempotency-Key", max_length=255, description=_SAME_KEY)]


@router.post("/jobs", status_code=202, responses=documented(409, 429))
async def submit_job(
    visit: Admitted, response: Response, body: _Script, key: _Key = None, wait: Wait = 0
) -> Job:
    """Bisect a reproducer, or with `axes`, run it in each cell of a grid.

    `script` may be left out if it is among the `attachments`, or in an archive among them.
    """
    return await _start(visit, response, wait, lambda: _submit(visit, key, body, is_report=False))


@router.post("/triage", status_code=202, responses=documented(409, 429))
async def triage(
    visit: Admitted, response: Response, body: _Report, key: _Key = None, wait: Wait = 0
) -> Job:
    """Bisect the reproducer in a bug report. Without one, the finding says what to ask for."""
    return await _start(visit, response, wait, lambda: _submit(visit, key, body, is_report=True))


@router.post("/jobs/{id}/verify", status_code=202, responses=documented(404, 409, 429))
async def verify_ref(
    visit: Admitted, response: Response, job_id: JobId, given: _Ref, wait: Wait = 0
) -> Job:
    """Start a job that runs this one's reproducer on a ref. Its `verdict` is the answer."""
    jobs, sender = visit.service.jobs, Sender(visit.name)
    return await _start(
        visit, response, wait, lambda: jobs.verify_ref(job_id, given.ref, given.repo, sender)
    )


@router.post(
    "/jobs/{id}/verify/wheel",
    status_code=202,
    responses=documented(400, 404, 409, 413, 429),
    openapi_extra=bodies.DOCUMENTED_BYTES,
)
async def verify_wheel(visit: Admitted, response: Response, job_id: JobId, wait: Wait = 0) -> Job:
    """The same on a wheel, which is the body. No other job sees it, and it is not kept."""
    jobs, sender = visit.service.jobs, Sender(visit.name)
    await to_thread.run_sync(jobs.store.state_and_revision, job_id)
    with jobs.files.incoming() as path:
        await bodies.save(visit.request, visit.service.settings.max_wheel_size, path)
        return await _start(visit, response, wait, lambda: jobs.verify_upload(job_id, path, sender))


@router.post(
    "/files", status_code=201, responses=documented(413), openapi_extra=bodies.DOCUMENTED_BYTES
)
async def upload_file(visit: Admitted) -> UploadedFile:
    """Keep a file, which is the body. It is removed after a day unless a job has it."""
    files, settings = visit.service.jobs.files, visit.service.settings
    with files.incoming() as path:
        size = await bodies.save(visit.request, settings.max_files_size, path)
        sha256 = await to_thread.run_sync(files.adopt, path)
    await to_thread.run_sync(files.charge, visit.name, [sha256], settings.files_quota)
    return UploadedFile(sha256=sha256, size=size)


async def _start(visit: Visit, response: Response, wait: float, submit: Callable[[], str]) -> Job:
    job_id = await visit.slowly(submit)
    response.headers["Location"] = f"{PREFIX}/jobs/{job_id}"
    return await job_after(visit, job_id, wait)


def _submit(visit: Visit, key: str | None, body: bytes, *, is_report: bool) -> str:
    service, sender = visit.service, Sender(visit.name, key or None)
    values = bodies.json_object(body)
    check_door(values, Door.REST)
    named = {"script": "pass", "attachments": values.pop("attachments", None)}
    uploads = parse_request(named).attachments
    try:
        files = service.jobs.files.paths(uploads)
    except BadInput:
        # An upload that held a secret is gone as soon as the first try has made its job.
        if earlier := service.jobs.store.made_with(sender):
            return earlier
        raise
    if is_report:
        given = bodies.checked(Triage, values)
        options = given.model_extra or {}
        with with_linked_files(given.body, files, service.settings, options) as linked:
            asked = report_request(options, given.body, linked, service.jobs.keeper)
    else:
        asked = script_request(values, None, files, service.jobs.keeper)
    return service.submit(asked, replace(sender, uploads=list(uploads.values())))
