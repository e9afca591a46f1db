"""The list of sweeps with the form that starts one, and a sweep's table."""

from fastapi import APIRouter, Request, Response

from bisectrix.http import bodies
from bisectrix.http.auth import Reading, check_own_sweep
from bisectrix.http.drafts import Draft
from bisectrix.http.pages.forms import Form, back_to, draft_of
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.service import ServiceDep
from bisectrix.inputs.files import decode
from bisectrix.model.checked import MAX_SCRIPT_BYTES
from bisectrix.model.errors import BisectrixError
from bisectrix.model.sweep import DEFAULT_LIMIT, SweepRequest
from bisectrix.report import sweep as views

router = APIRouter(prefix="/sweeps")
_LISTED = 50
_FIELDS = ("repository", "label", "limit", "package")


@router.get("")
def sweeps(request: Request, service: ServiceDep, readable: Reading) -> Response:
    found = service.sweeps.store.newest(_LISTED, public_only=readable.jobs.public_only)
    draft = draft_of(request) or Draft({"limit": str(DEFAULT_LIMIT)})
    return page(request, "sweeps.html", sweeps=found, fields=draft.fields, errors=draft.errors)


@router.post("")
async def start(request: Request, service: ServiceDep, form: Form) -> Response:
    fields = {name: form.text(name).strip() for name in _FIELDS}

    def submit() -> Response:
        values: dict[str, object] = {name: text for name, text in fields.items() if text}
        values["labels"] = [values.pop("label")] if "label" in values else []
        try:
            values["reports"] = [
                {"report": name, "body": decode(one.file.read(MAX_SCRIPT_BYTES + 1), name)}
                for name, one in form.uploads("reports").items()
            ]
            sweep_id = service.sweep(bodies.checked(SweepRequest, values), form.caller.name)
        except BisectrixError as error:
            return back_to(request, "/sweeps", form.draft({"": str(error)}))
        return redirect(f"/sweeps/{sweep_id}")

    return await service.slowly(submit)


@router.get("/{sweep_id}")
def sweep(request: Request, service: ServiceDep, readable: Reading, sweep_id: str) -> Response:
    found = service.sweeps.read(sweep_id, readable.jobs)
    return page(request, "sweep.html", sweep=found, views=views)


@router.post("/{sweep_id}/cancel")
def cancel(service: ServiceDep, form: Form, sweep_id: str) -> Response:
    check_own_sweep(service, form.caller, sweep_id)
    service.sweeps.cancel(sweep_id)
    return redirect(f"/sweeps/{sweep_id}")
