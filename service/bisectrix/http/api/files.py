"""The route that takes a file, for a job to name among its attachments."""

import anyio
from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from bisectrix.http import bodies
from bisectrix.http.api.common import PREFIX
from bisectrix.http.auth import WithToken
from bisectrix.http.problems import documented
from bisectrix.http.service import ServiceDep

router = APIRouter(prefix=PREFIX, tags=["jobs"], responses=documented(413))


class UploadedFile(BaseModel):
    sha256: str = Field(description="Names it in a request's `attachments`.")
    size: int = Field(description="In bytes.")


@router.post("/files", status_code=201, openapi_extra=bodies.DOCUMENTED_BYTES)
async def upload_file(request: Request, service: ServiceDep, caller: WithToken) -> UploadedFile:
    """Keep a file, which is the body. It is removed after a day unless a job has it."""
    with service.jobs.files.incoming() as path:
        size = await bodies.save(request, service.settings.max_files_size, path)
        sha256 = await anyio.to_thread.run_sync(service.jobs.files.adopt, path)
    await anyio.to_thread.run_sync(
        service.jobs.files.charge, caller.name, [sha256], service.settings.files_quota
    )
    return UploadedFile(sha256=sha256, size=size)
