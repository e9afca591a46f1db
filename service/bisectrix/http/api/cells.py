"""The routes of one cell: its runs and lock, its export, and overruling its verdict."""

import io
import tarfile
import tempfile
import time
from functools import partial
from typing import Annotated, Literal

from anyio import to_thread
from fastapi import APIRouter, Depends, HTTPException, Path, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from bisectrix.http.api.common import PREFIX, JobId, Limit, Offset, Wait, job_after
from bisectrix.http.bodies import CheckedJson
from bisectrix.http.problems import documented
from bisectrix.http.visit import Admitted
from bisectrix.model import checked
from bisectrix.model.cell import Verdict
from bisectrix.model.errors import Conflict
from bisectrix.model.evidence import Overrule
from bisectrix.model.job import Job, JobCell
from bisectrix.model.sizes import format_size
from bisectrix.report.export import export
from bisectrix_runner.contract import Ending, Lock

router = APIRouter(
    prefix=f"{PREFIX}/jobs/{{id}}/cells/{{number}}", tags=["cells"], responses=documented(404)
)
_Number = Annotated[int, Path(description="The cell's `number` in its job.")]
_MOST_COPIED = 64 << 20


class WheelView(BaseModel):
    """Without its address, which may hold an index's credentials."""

    name: str = Field(description="The package.")
    version: str = Field(description="Its release.")
    filename: str = Field(description="The wheel's file name.")
    sha256: str | None = Field(description="Of that file.")
    size: int | None = Field(description="In bytes.")


class LockView(BaseModel):
    python: str = Field(description="The Python version.")
    wheels: list[WheelView] = Field(description="Every package that was installed.")


class RunView(BaseModel):
    ending: Ending = Field(description="How it ended.")
    exit_code: int | None = Field(description="If it exited.")
    signal: str | None = Field(description="If one ended it, as in SIGSEGV.")
    stdout: str = Field(description="What it printed. A long one lacks its middle.")
    stderr: str = Field(description="The same, of its error output.")
    seconds: float = Field(description="How long it took.")
    peak_memory: int | None = Field(description="In bytes.")
    runner: str = Field(description="The machine that ran it.")
    facts: dict[str, str] = Field(description="What it really ran on.")


class CellView(BaseModel):
    cell: JobCell = Field(description="As in its job.")
    lock: LockView | None = Field(description="The exact packages that it ran with.")
    image: str | None = Field(description="The base, where it is not the runner's default.")
    variables: dict[str, str] = Field(description="The environment variables that were set for it.")
    runs: list[RunView] = Field(description="One page of them, oldest first.")
    next: str | None = Field(description="The path of the next page of runs.")


class Ruling(BaseModel, extra="forbid"):
    verdict: Literal["pass", "fail", "other"] = Field(
        description="`other` means a failure that is not this bug."
    )
    reason: checked.Title = Field("", description="Shown beside the verdict.")

    def by(self, name: str) -> Overrule:
        return Overrule(Verdict(self.verdict), name, self.reason)


_EXAMPLE = {"verdict": "other", "reason": "This crash is in the test's own set-up."}
_Ruling = Annotated[Ruling, Depends(CheckedJson(Ruling, ruling=_EXAMPLE))]


class _Archive(StreamingResponse):
    media_type = "application/gzip"


@router.get("")
def get_cell(
    visit: Admitted, job_id: JobId, number: _Number, limit: Limit = 50, offset: Offset = 0
) -> CellView:
    """The cell's lock, and each run's log and timing."""
    detail = visit.jobs.cell(job_id, number)
    runs = detail.runs[offset:]
    return CellView(
        cell=detail.cell,
        lock=LockView.model_validate(detail.lock, from_attributes=True) if detail.lock else None,
        image=detail.base.image if detail.base else None,
        variables=dict(detail.variables),
        runs=[RunView.model_validate(run, from_attributes=True) for run in runs[:limit]],
        next=visit.page_links(offset, limit, len(runs))[1],
    )


@router.get("/export.tar.gz", response_class=_Archive, responses=documented(409))
def export_cell(visit: Admitted, job_id: JobId, number: _Number) -> Response:
    """A Docker build context that reproduces the cell without Bisectrix."""
    job, detail = visit.jobs.get(job_id), visit.jobs.cell(job_id, number)
    if detail.lock:
        _check_own_wheels(detail.lock, is_visitor=not visit.caller)
    files = export(job, detail, visit.service.settings, visit.jobs.attachments(job))
    packed = tempfile.TemporaryFile()  # noqa: SIM115 (closed once it is sent)
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path, content in files.items():
            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
                entry = tarfile.TarInfo(path)
                entry.size, entry.mtime = file.seek(0, io.SEEK_END), int(time.time())
                file.seek(0)
                archive.addfile(entry, file)
    packed.seek(0)
    chunks = iter(partial(packed.read, 1 << 20), b"")
    headers = {"Content-Disposition": f'attachment; filename="bisectrix-{job.id}-{number}.tar.gz"'}
    return _Archive(chunks, headers=headers, background=BackgroundTask(packed.close))


def _check_own_wheels(lock: Lock, *, is_visitor: bool) -> None:
    """Wheels that are files on this machine go into the archive, and are read into memory."""
    own = [wheel for wheel in lock.wheels if wheel.url.startswith("file:")]
    if own and is_visitor:
        raise HTTPException(401, "This cell has the operator's own wheels, so it needs a token.")
    if (size := sum(wheel.size or 0 for wheel in own)) > _MOST_COPIED:
        raise Conflict(
            f"This cell has {format_size(size)} of wheels that only the service's machine holds. "
            "Run `bisectrix export` there."
        )


@router.put("/overrule", status_code=202, responses=documented(403, 409))
async def overrule_cell(
    visit: Admitted, job_id: JobId, number: _Number, ruling: _Ruling, wait: Wait = 0
) -> Job:
    """Set the verdict of a cell of an ended job. The finding is worked out again."""
    await to_thread.run_sync(visit.service.jobs.overrule, job_id, number, ruling.by(visit.name))
    return await job_after(visit, job_id, wait)


@router.delete("/overrule", status_code=202, responses=documented(403, 409))
async def undo_overrule(visit: Admitted, job_id: JobId, number: _Number, wait: Wait = 0) -> Job:
    """Let the cell's runs decide again. The finding is worked out again."""
    await to_thread.run_sync(visit.service.jobs.overrule, job_id, number, None)
    return await job_after(visit, job_id, wait)
