"""A cell's page: its logs, its lock, and the form that overrules it."""

from fastapi import APIRouter, Request, Response

from bisectrix.http import bodies
from bisectrix.http.api.cells import Ruling, export_cell
from bisectrix.http.api.common import Offset, page_links
from bisectrix.http.auth import Reading
from bisectrix.http.drafts import Draft
from bisectrix.http.pages import forms
from bisectrix.http.pages.forms import Form
from bisectrix.http.pages.job import may_change
from bisectrix.http.pages.messages import message_of
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.service import ServiceDep
from bisectrix.model.errors import BadInput, Conflict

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
    job, detail = readable.jobs.get(job_id), readable.jobs.cell(job_id, number)
    cells, draft = [*job.cells, *job.experiments], forms.draft_of(request) or Draft()
    at = next((at for at, cell in enumerate(cells) if cell.number == number), len(cells))
    overrule = detail.cell.overrule
    return page(
        request,
        "cell.html",
        fields={"reason": overrule.reason if overrule else ""} | draft.fields,
        errors=draft.errors,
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


@router.get("/export")
def export(service: ServiceDep, readable: Reading, job_id: str, number: int) -> Response:
    """The same as REST's, but a refusal is a page."""
    return export_cell(service, readable, job_id, number)


@router.post("/overrule")
def overrule(
    request: Request, service: ServiceDep, job_id: str, number: int, form: Form
) -> Response:
    """With no verdict, the overrule is undone."""
    given = {name: form.text(name) for name in Ruling.model_fields}
    ruling = None
    try:
        ruling = bodies.checked(Ruling, given).by(form.caller.name) if given["verdict"] else None
        service.jobs.overrule(job_id, number, ruling)
    except (BadInput, Conflict) as error:
        now = service.jobs.store.cell(job_id, number).cell.overrule
        is_double_click = isinstance(error, Conflict) and now == ruling
        if not is_double_click:
            draft = form.draft({"reason": message_of(error)})
            return forms.back_to(request, f"/jobs/{job_id}/cells/{number}", draft)
    return redirect(f"/jobs/{job_id}")
