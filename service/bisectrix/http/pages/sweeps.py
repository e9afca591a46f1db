"""The list of sweeps with the form that starts one, and a sweep's table."""

from fastapi import APIRouter, Response
from starlette.datastructures import UploadFile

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
        values["reports"] = [_report(*pair) for pair in form.uploads("reports").items()]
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


def _report(name: str, upload: UploadFile) -> dict[str, object]:
    not_utf8: list[str] = []
    body = decode(upload.file.read(MAX_SCRIPT_BYTES + 1), name, not_utf8=not_utf8)
    return {"report": name, "body": body, "not_utf8": not_utf8}
