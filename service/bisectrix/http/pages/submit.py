"""The submit page: a script with its options."""

import functools
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from fastapi import APIRouter, Query, Request, Response

from bisectrix import bundled
from bisectrix.http import auth
from bisectrix.http.pages import job_form, reading_form
from bisectrix.http.pages.form_errors import attempt, message_of
from bisectrix.http.pages.forms import Form, PostedForm, most_form_bytes
from bisectrix.http.pages.reading_form import SYMPTOM_FIELDS, is_same_text
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.service import Service, ServiceDep
from bisectrix.inputs.requests import script_request
from bisectrix.jobs.queue.admission import Admitted
from bisectrix.model.errors import BadInput, NotFound
from bisectrix.model.job import Job
from bisectrix.model.patched import readings_of
from bisectrix.model.plan import Survey
from bisectrix.model.reading import Reading
from bisectrix.model.request import JobRequest

router = APIRouter(prefix="/new")
_examples = functools.cache(bundled.examples)
_FIELDS = (*job_form.FIELDS, *SYMPTOM_FIELDS)
_ANY_SCRIPT = "pass"  # stands in for a wrong one while the other fields are checked


@dataclass(frozen=True)
class Checked:
    """A request that could be started."""

    request: JobRequest
    survey: Survey
    admitted: Admitted

    @property
    def readings(self) -> list[Reading]:
        return readings_of(self.request)

    @property
    def is_edited(self) -> bool:
        return any(reading_form.EDITED in one.repairs for one in self.readings)


@router.get("")
def new_job(
    request: Request,
    readable: auth.Reading,
    example: str = "",
    job_id: str = Query("", alias="from"),
) -> Response:
    fields, earlier = dict.fromkeys(_FIELDS, ""), None
    if job_id:
        earlier = readable.jobs.get(job_id)
        reading = _reading_of(earlier)
        fields |= reading_form.fields_of(reading) if reading else {}
        fields |= job_form.fields_of(earlier.as_run, earlier.package, earlier.releases)
        fields |= {"from": job_id, "public": ""}  # what is edited may not be for everyone
    elif example:
        chosen = next((one for one in _examples() if one.name == example), None)
        if not chosen:
            raise NotFound(f"There is no example {example[:50]!r}. The submit page lists them.")
        fields["script"] = chosen.options["script"]
    return _form_page(request, "new.html", fields, earlier)


@router.post("")
async def start_job(request: Request, service: ServiceDep, form: Form) -> Response:
    starts = form.text("action") != "check"
    return await service.slowly(lambda: _answer(request, service, form, "new.html", starts))


@router.post("/preview")
async def preview(request: Request, service: ServiceDep, form: Form) -> Response:
    return await as_preview(service, functools.partial(_answer, request, service, form))


async def as_preview(service: Service, answer: Callable[[str, bool], Response]) -> Response:
    """What a form would cover, shown while it is filled in."""
    response = await service.slowly(lambda: answer("new/preview.html", False))
    response.status_code = 200  # a mistake is part of the preview
    return response


def start_or_check(
    service: Service, form: PostedForm, asked: JobRequest, starts: bool
) -> Response | Checked:
    if starts:
        return redirect(f"/jobs/{service.submit(asked, form.sender)}")
    admitted = service.jobs.check(asked)
    return Checked(asked, service.jobs.survey(admitted.request), admitted)


def started_before(service: Service, form: PostedForm) -> Response | None:
    """After a double click. The first has made the job, and removed any file that held a secret."""
    job_id = service.jobs.store.made_with(form.sender)
    return redirect(f"/jobs/{job_id}") if job_id else None


def _answer(
    request: Request, service: Service, form: PostedForm, template: str, starts: bool
) -> Response:
    """Starts the form's job, or else shows the form again with a preview or with its mistakes."""
    fields = {name: form.text(name) for name in _FIELDS}
    uploads = form.files("upload")
    earlier = _earlier(service, fields["from"])
    errors = _take_upload(service, form, fields) | form.errors
    files = form.files("files")
    inherited = earlier.as_run if earlier else None

    def work(usable: Mapping[str, str], is_as_typed: bool) -> Response | Checked:
        usable = {**usable, "script": usable["script"] or _ANY_SCRIPT * (not is_as_typed)}
        usable = job_form.completed(usable, service.jobs)
        options = job_form.request_of(usable, inherited).model_dump(exclude_defaults=True)
        paths = service.jobs.files.paths(files if usable["files"] else {})
        asked = script_request(options, None, paths, service.jobs.keeper)
        asked = _with_report(asked, earlier, usable)
        with job_form.blaming_lists(usable):
            return start_or_check(service, form, asked, starts and is_as_typed and not errors)

    found: dict[str, object] = {"errors": errors}
    status = 422 if errors else 200
    if fields["script"].strip() or (starts and not errors):
        tried = attempt(fields | {"files": " ".join(files)}, work)
        if isinstance(tried.result, Response):
            return tried.result
        found = {"errors": errors | tried.errors, "checked": None if errors else tried.result}
        status = max(status, tried.status)
    if found["errors"] and (started := starts and started_before(service, form)):
        return started
    if template == "new.html":
        if not errors:  # it is spread over the fields now
            service.jobs.files.release({*uploads.values()} - {*files.values()})
        unused = form.references(uploads if errors else {})
        found["kept"] = {"files": form.references(files), "upload": unused}
    return _form_page(request, template, fields, earlier, status, **found)


def _take_upload(service: Service, form: PostedForm, fields: dict[str, str]) -> dict[str, str]:
    """An uploaded script goes into the box, unless another is there. Gives any error, by field.

    The requirements and files of a notebook or an archive go into their fields too.
    """
    store, files = service.jobs.files, form.files("files")
    for name, sha256 in list(form.files("upload").items())[-1:]:
        try:
            main = (name, store.paths({name: sha256})[name])
            package = {"package": fields["package"].strip() or None}
            read = script_request(package, main, {}, service.jobs.keeper)
        except BadInput as error:
            return {"upload": message_of(error)}
        if fields["script"].strip() and not is_same_text(fields["script"], read.script):
            return {
                "upload": f"There are two scripts: the one in the box, and {name}. Empty "
                "the box, or leave out the file."
            }
        fields["script"], fields["language"] = read.script, read.language or fields["language"]
        fields["with"] = "\n".join(dict.fromkeys([*fields["with"].splitlines(), *read.with_]))
        texts = {path: BytesIO(text.encode()) for path, text in read.files.items()}
        beside: dict[str, Path | BinaryIO] = {**texts, **store.paths(read.attachments)}
        form.attach("files", {path: one for path, one in beside.items() if path not in files})
    return {}


def _earlier(service: Service, job_id: str) -> Job | None:
    """The job that this form runs again, if it still exists."""
    with suppress(NotFound):
        return service.jobs.store.get(job_id) if job_id else None
    return None


def _reading_of(job: Job) -> Reading | None:
    """Of a job from a report: the script and the symptom that it ran. The form has the rest."""
    readings = readings_of(job.request)[job.cells[0].patch.reading if job.cells else 0 :]
    if not readings:
        return None
    return Reading(script=job.as_run.script, **readings[0].model_dump(include={"quote", "repairs"}))


def _with_report(asked: JobRequest, earlier: Job | None, fields: Mapping[str, str]) -> JobRequest:
    reading = _reading_of(earlier) if earlier else None
    if not (earlier and earlier.request.reported and reading):
        return asked
    reported = earlier.request.reported
    if edited := reading_form.edited(reading, {n: fields[n] for n in ("script", *SYMPTOM_FIELDS)}):
        return reading_form.with_only(asked, reported, [edited])
    return asked.model_copy(update={"reported": reported})


def _form_page(
    request: Request,
    template: str,
    fields: dict[str, str],
    earlier: Job | None,
    status: int = 200,
    **found: object,
) -> Response:
    values: dict[str, object] = {
        "errors": {},
        "checked": None,
        "kept": {},
        "most_form_bytes": most_form_bytes(request),
        "examples": _examples(),
        "earlier": earlier and earlier.as_run,
    }
    return page(
        request, template, status, fields=fields, options=job_form.OPTIONS, **values | found
    )
