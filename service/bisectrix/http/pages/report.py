"""The page on which a bug report is pasted, read, corrected and started."""

import functools
from collections.abc import Mapping

from fastapi import APIRouter, Request, Response

from bisectrix.http import problems
from bisectrix.http.pages import report_form
from bisectrix.http.pages.form_errors import attempt
from bisectrix.http.pages.forms import Form, PostedForm, most_form_bytes
from bisectrix.http.pages.reading_form import is_same_text
from bisectrix.http.pages.rendering import page
from bisectrix.http.pages.report_form import ReportForm
from bisectrix.http.pages.submit import Checked, as_preview, start_or_check, started_before
from bisectrix.http.service import Service, ServiceDep
from bisectrix.inputs.linked import with_linked_files
from bisectrix.model.errors import BadInput
from bisectrix.model.reading import GUESS

router = APIRouter(prefix="/new/report")


@router.get("")
def new_report(request: Request) -> Response:
    return _page(request, "report.html", "")


@router.post("")
async def read_report(request: Request, service: ServiceDep, form: Form) -> Response:
    starts = form.text("action") == "start"
    return await service.slowly(lambda: _answer(request, service, form, "report.html", starts))


@router.post("/preview")
async def preview(request: Request, service: ServiceDep, form: Form) -> Response:
    return await as_preview(service, functools.partial(_answer, request, service, form))


def _answer(
    request: Request, service: Service, form: PostedForm, template: str, starts: bool
) -> Response:
    """`read` is the report as it was when the other fields were filled in from it."""
    body, read = form.text("body"), form.text("read")
    is_unchanged = not read or is_same_text(read, body)
    posted = {name: form.text(name) for name in form.form}
    if template == "report.html" and not (read and is_unchanged):
        _attach_linked_files(service, form, body)
    files, errors = form.files("files"), dict(form.errors)
    starts = starts and not errors
    kept = {"files": form.references(files)}

    def form_of(text: str, attached: Mapping[str, str]) -> ReportForm:
        return ReportForm(text, service.jobs.files.paths(attached), service.jobs.keeper)

    # The files that the other fields were filled in with. A preview is sent without the new ones.
    earlier = {k: v for k, v in files.items() if f"{v}/{k}" in form.text("read-files").splitlines()}
    is_unchanged = is_unchanged and (
        not read or [*kept["files"].values()] == form.text("read-files").splitlines()
    )
    try:
        report = form_of(body, files)
        shown = report if is_unchanged else form_of(read, earlier)
    except BadInput as error:
        if started := starts and started_before(service, form):
            return started
        is_about_files = files and error.field != "body"
        errors = {"files" if is_about_files else "body": problems.problem_of(error).detail}
        if not read:
            return _page(request, template, body, 422, errors=errors, kept=kept)
        report = shown = form_of(read, {} if is_about_files else earlier)
        is_unchanged, starts = True, False
    fields = report.fields | shown.edits_in(posted)

    def work(usable: Mapping[str, str], is_as_typed: bool) -> Response | Checked:
        asked = report.request_of(usable)
        return start_or_check(service, form, asked, starts and is_as_typed and is_unchanged)

    tried = attempt(fields, work)
    if isinstance(tried.result, Response):
        return tried.result
    # That a report cannot be run is what reading it tells, and no mistake in the form.
    status = 422 if errors else tried.status if starts or report.edits_in(fields) else 200
    return _page(
        request,
        template,
        body,
        status,
        read=read if errors else body or " ",
        kept=kept,
        report=report,
        fields=fields,
        errors=errors | tried.errors,
        checked=tried.result,
        is_read_again=starts and not is_unchanged,
    )


def _attach_linked_files(service: Service, form: PostedForm, body: str) -> None:
    """They are then listed as kept, like any other, so they are fetched only once."""
    own = {name: form.store.path(sha256) for name, sha256 in form.files("files").items()}
    try:
        with with_linked_files(body, own, service.settings) as files:
            form.attach("files", {name: path for name, path in files.items() if name not in own})
    except BadInput as error:
        form.errors["files"] = str(error)


def _page(
    request: Request, template: str, body: str, status: int = 200, **found: object
) -> Response:
    values: dict[str, object] = {
        "report": None,
        "fields": {},
        "errors": {},
        "checked": None,
        "kept": {},
    }
    values |= {"options": report_form.SHOWN_OPTIONS, "prefix": report_form.prefix, "guess": GUESS}
    values["most_form_bytes"] = most_form_bytes(request)
    return page(request, template, status, body=body, **values | found)
