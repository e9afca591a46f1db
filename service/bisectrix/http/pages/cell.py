"""A cell's page: its logs, its lock, and the form that overrules it."""

from fastapi import APIRouter, Request, Response

from bisectrix.http import bodies
from bisectrix.http.api.cells import Ruling
from bisectrix.http.api.common import Offset, page_links
from bisectrix.http.auth import Reading
from bisectrix.http.pages.forms import Form
from bisectrix.http.pages.job import may_change
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.service import Readable, Service, ServiceDep
from bisectrix.model.errors import Conflict

router = APIRouter(prefix="/jobs/{job_id}/cells/{number}")
_RUNS = 20


@router.get("")
def cell_page(
    request: Request,
    service: ServiceDep,
    readable: Reading,
    job_id: str,
    number: int,
    offset: Offset = 0,
) -> Response:
    return _page(request, service, readable, job_id, number, offset)


@router.post("/overrule")
def overrule(
    request: Request, service: ServiceDep, job_id: str, number: int, form: Form
) -> Response:
    """With no verdict, the overrule is undone."""
    given = {name: form.text(name) for name in Ruling.model_fields}
    ruling = bodies.checked(Ruling, given).by(form.caller.name) if given["verdict"] else None
    try:
        service.jobs.overrule(job_id, number, ruling)
    except Conflict as error:
        is_double_click = service.jobs.store.cell(job_id, number).cell.overrule == ruling
        if not is_double_click:
            refused = (given["reason"], str(error))
            return _page(request, service, service.with_token, job_id, number, 0, *refused)
    return redirect(f"/jobs/{job_id}")


def _page(
    request: Request,
    service: Service,
    readable: Readable,
    job_id: str,
    number: int,
    offset: int,
    reason: str = "",
    conflict: str = "",
) -> Response:
    job, detail = readable.jobs.get(job_id), readable.jobs.cell(job_id, number)
    cells = [*job.cells, *job.experiments]
    at = next((at for at, cell in enumerate(cells) if cell.number == number), len(cells))
    return page(
        request,
        "cell.html",
        409 if conflict else 200,
        reason=reason,
        conflict=conflict,
        may_change=may_change(request, service, job),
        in_grid=readable.grid.judged_from(job_id, number),
        job=job,
        detail=detail,
        cell=detail.cell,
        before=cells[max(0, at - 1) : at],
        after=cells[at + 1 : at + 2],
        runs=detail.runs[offset : offset + _RUNS],
        offset=offset,
        pages=page_links(request, offset, _RUNS, len(detail.runs) - offset),
    )
