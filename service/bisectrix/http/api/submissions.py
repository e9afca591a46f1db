"""The routes that make a job."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from bisectrix.http import bodies
from bisectrix.http.api.common import PREFIX, Wait, as_json
from bisectrix.http.auth import WithToken
from bisectrix.http.problems import documented
from bisectrix.http.service import Service, ServiceDep
from bisectrix.inputs.linked import with_linked_files
from bisectrix.inputs.options import check_door, parse_request
from bisectrix.inputs.requests import script_request
from bisectrix.model.errors import BadInput
from bisectrix.model.job import Job
from bisectrix.model.request import Door, JobRequest
from bisectrix.propose.attached import report_request
from bisectrix.store.jobs import Sender

router = APIRouter(prefix=PREFIX, tags=["jobs"], responses=documented(400, 409, 413, 429))

# A real regression: it passes on packaging 21.3, and fails from 22.0 until 23.1.
EXAMPLE_SCRIPT = """\
from packaging.specifiers import SpecifierSet

assert SpecifierSet("==2!1.0.*").contains("2!1.0.0")
"""
_REPORT = (
    f"This fails on packaging 22.0:\n\n```python\n{EXAMPLE_SCRIPT}```\n\n```\nAssertionError\n```\n"
)


class Triage(BaseModel):
    """Any option of a job may stand beside `body`, and wins over what the report says."""

    model_config = ConfigDict(extra="allow")

    body: str = Field(description="The text of a bug report, at most 1 MB.")


async def _sender(
    caller: WithToken,
    key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            max_length=255,
            description="A retry with the same key gets the same job.",
        ),
    ] = None,
) -> Sender:
    return Sender(caller.name, key or None)


_From = Annotated[Sender, Depends(_sender)]


@router.post(
    "/jobs",
    status_code=202,
    response_model=Job,
    openapi_extra=bodies.documented_body(
        JobRequest,
        bisection={"script": EXAMPLE_SCRIPT, "package": "packaging"},
        grid={
            "script": EXAMPLE_SCRIPT,
            "axes": {"packaging": ["21.3", "22.0"], "python": ["3.11"]},
        },
    ),
)
async def submit_job(request: Request, service: ServiceDep, sender: _From, wait: Wait) -> Response:
    """Bisect a reproducer, or with `axes`, run it in each cell of a grid.

    `script` may be left out if it is among the `attachments`, or in an archive among them.
    """
    body = await bodies.limited(request, bodies.REPRODUCER).body()
    return await _accept(service, sender, wait, body, _read_script)


@router.post(
    "/triage",
    status_code=202,
    response_model=Job,
    openapi_extra=bodies.documented_body(Triage, report={"body": _REPORT}),
)
async def triage(request: Request, service: ServiceDep, sender: _From, wait: Wait) -> Response:
    """Bisect the reproducer in a bug report. Without one, the finding says what to ask for."""
    body = await bodies.limited(request, bodies.REPORT).body()
    return await _accept(service, sender, wait, body, _read_report)


def _read_script(service: Service, values: dict[str, Any], files: Mapping[str, Path]) -> JobRequest:
    return script_request(values, None, files, service.jobs.keeper)


def _read_report(service: Service, values: dict[str, Any], files: Mapping[str, Path]) -> JobRequest:
    given = bodies.checked(Triage, values)
    options = given.model_extra or {}
    with with_linked_files(given.body, files, service.settings, options) as files:
        return report_request(options, given.body, files, service.jobs.keeper)


async def _accept(
    service: Service,
    sender: Sender,
    wait: Wait,
    body: bytes,
    read: Callable[[Service, dict[str, Any], Mapping[str, Path]], JobRequest],
) -> Response:
    def answer(job_id: str) -> Response:
        return as_json(service.jobs.store.get(job_id), 202, {"Location": f"{PREFIX}/jobs/{job_id}"})

    def submit() -> str:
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
        asked = read(service, values, files)
        return service.submit(asked, replace(sender, uploads=list(uploads.values())))

    if not wait.seconds:
        return await service.slowly(lambda: answer(submit()))
    job_id = await service.slowly(submit)
    await service.changes.wait_for_end(job_id, wait)
    return await to_thread.run_sync(answer, job_id)
