"""A cell's page: its logs, its lock, and the form that overrules it."""

from fastapi import APIRouter, Response

from bisectrix.http import bodies
from bisectrix.http.api.cells import Ruling, export_cell
from bisectrix.http.api.common import Offset
from bisectrix.http.pages.forms import Form, form_page
from bisectrix.http.pages.messages import message_of
from bisectrix.http.pages.rendering import redirect
from bisectrix.http.visit import Admitted
from bisectrix.model.errors import BadInput, Conflict

router = APIRouter(prefix="/jobs/{id}/cells/{number}")
router.add_api_route("/export", export_cell)  # the same as REST's, but a refusal is a page
_RUNS = 20


@router.get("")
def cell_page(visit: Admitted, id: str, number: int, offset: Offset = 0) -> Response:
    job, detail = visit.jobs.get(id), visit.jobs.cell(id, number)
    cells, overrule = [*job.cells, *job.experiments], detail.cell.overrule
    at = next((at for at, cell in enumerate(cells) if cell.number == number), len(cells))
    return form_page(
        visit,
        "cell.html",
        {"reason": overrule.reason if overrule else ""},
        may_change=visit.may_change("job", id),
        in_grid=visit.grid.judged_from(id, number),
        job=job,
        detail=detail,
        cell=detail.cell,
        before=cells[max(0, at - 1) : at],
        after=cells[at + 1 : at + 2],
        runs=detail.runs[offset : offset + _RUNS],
        offset=offset,
        pages=visit.page_links(offset, _RUNS, len(detail.runs) - offset),
    )


@router.post("/overrule")
def overrule(form: Form, id: str, number: int) -> Response:
    """With no verdict, the overrule is undone."""
    given = {name: form.text(name) for name in Ruling.model_fields}
    ruling = None
    try:
        ruling = bodies.checked(Ruling, given).by(form.name) if given["verdict"] else None
        form.service.jobs.overrule(id, number, ruling)
    except (BadInput, Conflict) as error:
        now = form.jobs.cell(id, number).cell.overrule
        is_double_click = isinstance(error, Conflict) and now == ruling
        if not is_double_click:
            draft = form.draft({"reason": message_of(error)})
            return form.back_to(f"/jobs/{id}/cells/{number}", draft)
    return redirect(f"/jobs/{id}")
