"""The list of sweeps with the form that starts one, and a sweep's table."""

from fastapi import APIRouter, Response

from bisectrix.http.api.sweeps import submit_sweep
from bisectrix.http.pages.forms import Form, form_page, slow
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.visit import Admitted
from bisectrix.inputs.files import decode
from bisectrix.model.checked import MAX_SCRIPT_BYTES
from bisectrix.model.errors import BisectrixError
from bisectrix.model.sweep import DEFAULT_LIMIT
from bisectrix.report import sweep as views

router = APIRouter(prefix="/sweeps")
_LISTED = 50
_FIELDS = ("repository", "label", "limit", "package")


@router.get("")
def sweeps(visit: Admitted) -> Response:
    found = visit.service.sweeps.store.newest(_LISTED, public_only=not visit.caller)
    return form_page(visit, "sweeps.html", {"limit": str(DEFAULT_LIMIT)}, sweeps=found)


@router.post("")
@slow
def start(form: Form) -> Response:
    values: dict[str, object] = {one: text for one in _FIELDS if (text := form.text(one).strip())}
    values["labels"] = [values.pop("label")] if "label" in values else []
    try:
        values["reports"] = [
            {"report": name, "body": decode(one.file.read(MAX_SCRIPT_BYTES + 1), name)}
            for name, one in form.uploads("reports").items()
        ]
        return redirect(f"/sweeps/{submit_sweep(form, values)}")
    except BisectrixError as error:
        return form.back_to("/sweeps", form.draft({"": str(error)}))


@router.get("/{sweep_id}")
def sweep(visit: Admitted, sweep_id: str) -> Response:
    found = visit.service.sweeps.read(sweep_id, visit.jobs)
    return page(visit, "sweep.html", sweep=found, views=views)


@router.post("/{sweep_id}/cancel")
def cancel(form: Form, sweep_id: str) -> Response:
    form.service.sweeps.cancel(sweep_id)
    return redirect(f"/sweeps/{sweep_id}")
