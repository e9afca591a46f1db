"""The page that starts a job, from a script or from a bug report."""

import functools
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from bisectrix import bundled
from bisectrix.http import auth
from bisectrix.http.drafts import Draft
from bisectrix.http.pages import again, corrections, forms, job_form
from bisectrix.http.pages.filled_form import WHOLE_FORM, FilledForm
from bisectrix.http.pages.forms import Form, FormOfAnyAge, PostedForm
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.service import CALLER_NAME, Service, ServiceDep
from bisectrix.jobs.queue.admission import Admitted
from bisectrix.model.errors import NotFound
from bisectrix.model.plan import Survey
from bisectrix.model.request import JobRequest
from bisectrix.store.jobs import Sender
from bisectrix_runner.contract import content_key

PATH = "/new"
NOT_SENT = "Nothing has started, since you were not signed in when you sent this. Press Start."
router = APIRouter(prefix=PATH)
_examples = functools.cache(bundled.examples)


@dataclass(frozen=True)
class _Checked:
    admitted: Admitted
    survey: Survey


@router.get("")
async def new_job(
    request: Request,
    service: ServiceDep,
    readable: auth.Reading,
    example: str = "",
    job_id: Annotated[str, Query(alias="from")] = "",
) -> Response:
    def answer() -> Response:
        if "draft" in request.query_params:
            if not request.state.caller:
                raise HTTPException(401)
            gone = "That form is no longer kept. Forms are kept for an hour, until you sign out."
            draft = forms.draft_of(request) or Draft(errors={WHOLE_FORM: gone})
            return _checked_page(request, service, draft, "new.html")
        draft, earlier = Draft({"script": _example(example)}), None
        if job_id:
            job = readable.jobs.get(job_id)
            if job.request.verify:  # what it tried was a build, and has a form of its own
                return redirect(f"/jobs/{job.request.verify.job}/check")
            earlier = again.request_of(job)
            draft = Draft({"from": job_id, "script": "" if earlier.reported else earlier.script})
        form = FilledForm(service, draft, earlier)
        if earlier:
            form.attempt(lambda _: None)
        return _page(request, service, "new.html", draft, form, None)

    CALLER_NAME.set(request.state.caller.name if request.state.caller else "")
    return await service.slowly(answer)


@router.get("/report")
def new_report(request: Request, service: ServiceDep) -> Response:
    """The same form, which then takes any text for a report."""
    draft = Draft({"kind": "report"})
    return _page(request, service, "new.html", draft, FilledForm(service, draft, None), None)


@router.post("")
async def start_job(request: Request, service: ServiceDep, posted: FormOfAnyAge) -> Response:
    def answer() -> Response:
        if not forms.is_current(posted):
            if not posted.text("once"):
                raise HTTPException(403, forms.STALE)
            draft = posted.draft_with_files(service, {WHOLE_FORM: NOT_SENT})
            return forms.back_to(request, PATH, draft)
        draft = posted.draft_with_files(service)
        if posted.text("action") == "review":
            return forms.back_to(request, PATH, draft)
        form, sender = _form(service, draft), _sender(posted, draft)

        def start(asked: JobRequest) -> str | None:
            if form.errors or form.dropped:
                service.jobs.check(asked)  # for the remaining mistakes
                return None
            return service.submit(asked, replace(sender, script_name=form.script_name))

        # After a double click, the first has made the job and removed any file with a secret.
        if job_id := form.attempt(start) or service.jobs.store.made_with(sender):
            return redirect(f"/jobs/{job_id}")
        return forms.back_to(request, PATH, replace(draft, errors=form.errors))

    return await service.slowly(answer)


@router.post("/preview")
async def preview(request: Request, service: ServiceDep, posted: Form) -> Response:
    """What the form would run, shown while it is filled in."""

    def answer() -> Response:
        draft, has_uploads = posted.draft_with_files(service), bool(posted.uploads("files"))
        return _checked_page(request, service, draft, "new/preview.html", has_uploads=has_uploads)

    return await service.slowly(answer)


def _example(name: str) -> str:
    scripts = {"": ""} | {one.name: one.options["script"] for one in _examples()}
    if name not in scripts:
        raise NotFound(f"There is no example {name[:50]!r}. The page for a new job lists them.")
    return scripts[name]


def _form(service: Service, draft: Draft) -> FilledForm:
    """For someone with a token, who may read any job."""
    job_id = draft.fields.get("from")
    with suppress(NotFound):
        earlier = again.request_of(service.jobs.store.get(job_id)) if job_id else None
        return FilledForm(service, draft, earlier)
    # The fields count as typed, so that they stay as they are.
    gone = "The job that this form came from has been deleted, with its files. Check the form."
    errors = draft.errors | {WHOLE_FORM: gone}
    return FilledForm(service, Draft(draft.fields | {"from": ""}, {}, errors, draft.files), None)


def _sender(posted: PostedForm, draft: Draft) -> Sender:
    """The same form, sent twice, is one job. `once` is random, each time that one is shown."""
    key = content_key(draft.fields, draft.files) if posted.text("once") else None
    return Sender(posted.caller.name, key, list(draft.files.values()))


def _checked_page(
    request: Request, service: Service, draft: Draft, template: str, *, has_uploads: bool = False
) -> Response:
    def check(asked: JobRequest) -> _Checked:
        admitted = service.jobs.check(asked)
        return _Checked(admitted, service.jobs.survey(admitted.request))

    form = _form(service, draft)
    checked = None if form.is_empty else form.attempt(check)
    return _page(request, service, template, draft, form, checked, has_uploads=has_uploads)


def _page(
    request: Request,
    service: Service,
    template: str,
    draft: Draft,
    form: FilledForm,
    checked: _Checked | None,
    *,
    has_uploads: bool = False,
) -> Response:
    return page(
        request,
        template,
        form=form,
        fields=defaultdict(str, form.fields),
        errors=form.errors,
        kept=draft.files,
        is_live=template != "new.html",
        has_uploads=has_uploads,
        shows_script=draft.filled_in.get("code-0") == form.filled_in.get("code-0"),
        checked=checked,
        corrections=corrections,
        options=job_form.OPTIONS,
        examples=_examples(),
        most_form_bytes=forms.most_form_bytes(service),
    )
