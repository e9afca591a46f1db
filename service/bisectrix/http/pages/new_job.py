"""The page that starts a job, from a script or from a bug report."""

import functools
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from bisectrix import bundled
from bisectrix.http.drafts import Draft
from bisectrix.http.pages import corrections, forms, job_form
from bisectrix.http.pages.filled_form import WHOLE_FORM, FilledForm
from bisectrix.http.pages.forms import Form, FormOfAnyAge, PostedForm, slow
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.service import Service
from bisectrix.http.visit import Admitted, Visit
from bisectrix.model.errors import BadInput, NotFound
from bisectrix.model.request import JobRequest
from bisectrix.store.jobs import Sender
from bisectrix_runner.contract import content_key

_PATH = "/new"
_NOT_SENT = "Nothing has started, since you were not signed in when you sent this. Press Start."
_MOST_ANONYMOUS = 2 << 20  # the longest script or report, and room for the rest
router = APIRouter(prefix=_PATH)
_examples = functools.cache(bundled.examples)


@router.get("")
@slow
def new_job(
    visit: Admitted, example: str = "", job_id: Annotated[str, Query(alias="from")] = ""
) -> Response:
    if "draft" in visit.request.query_params:
        if not visit.caller:
            raise HTTPException(401)
        gone = "That form is no longer kept. Forms are kept for an hour, until you sign out."
        return _checked_page(visit, forms.draft_of(visit) or Draft(errors={WHOLE_FORM: gone}))
    if not job_id:
        return _page(visit, FilledForm(visit.service, Draft({"script": _example(example)})))
    job = visit.jobs.get(job_id)
    if job.request.verify:  # what it tried was a build, and has a form of its own
        return redirect(f"/jobs/{job.request.verify.job}/check")
    earlier = job_form.request_to_edit(job)
    draft = Draft({"from": job_id, "script": "" if earlier.reported else earlier.script})
    form = FilledForm(visit.service, draft, earlier)
    form.attempt(lambda _: None)
    return _page(visit, form)


@router.get("/report")
def new_report(visit: Admitted) -> Response:
    """The same form, which then takes any text for a report."""
    return _page(visit, FilledForm(visit.service, Draft({"kind": "report"})))


@router.post("")
@slow
def start_job(posted: FormOfAnyAge) -> Response:
    if not (posted.is_current or posted.text("once")):
        raise HTTPException(403, forms.STALE)
    service, draft = posted.service, _draft_with_files(posted)
    if not posted.is_current:
        draft.errors[WHOLE_FORM] = _NOT_SENT
    if not posted.is_current or posted.text("action") == "review":
        return posted.back_to(_PATH, draft)
    # The same form, sent twice, is one job. `once` is random, each time that one is shown.
    key = content_key(draft.fields, draft.files) if posted.text("once") else None
    form, sender = _form(service, draft), Sender(posted.name, key, list(draft.files.values()))

    def start(asked: JobRequest) -> str | None:
        if form.errors or form.dropped:
            service.jobs.check(asked)  # for the remaining mistakes
            return None
        return service.submit(asked, replace(sender, script_name=form.script_name))

    # After a double click, the first has made the job and removed any file with a secret.
    if job_id := form.attempt(start) or service.jobs.store.made_with(sender):
        return redirect(f"/jobs/{job_id}")
    return posted.back_to(_PATH, replace(draft, errors=form.errors))


@router.post("/preview")
@slow
def preview(posted: Form) -> Response:
    """What the form would run, shown while it is filled in."""
    return _checked_page(posted, _draft_with_files(posted))


async def keep_unsent_form(request: Request) -> Response | None:
    """For a form that was sent while signed out. The redirect leads to it by way of signing in."""
    if (request.method, request.scope["path"]) == ("POST", _PATH):
        with suppress(HTTPException, ClientDisconnect):
            async with forms.reading(request, _MOST_ANONYMOUS) as form:
                draft = form.draft({WHOLE_FORM: _NOT_SENT})
                if lost := form.uploads("files"):  # no file is stored for a stranger
                    draft.errors["files"] = f"Attach again: {', '.join(lost)}."
                if form.text("once"):
                    return await form.slowly(lambda: form.back_to(_PATH, draft))
    return None


def _example(name: str) -> str:
    scripts = {"": ""} | {one.name: one.options["script"] for one in _examples()}
    if name not in scripts:
        raise NotFound(f"There is no example {name[:50]!r}. The page for a new job lists them.")
    return scripts[name]


def _draft_with_files(posted: PostedForm) -> Draft:
    """A browser cannot be given its files back, so they are stored and the form names them."""
    draft, store = posted.draft(), posted.service.jobs.files
    new = {name: store.add(one.file) for name, one in posted.uploads("files").items()}
    try:
        store.charge(posted.name, new.values(), posted.service.settings.files_quota)
    except BadInput as error:
        return replace(draft, errors={"files": str(error)})
    # The new ones come last, since a later archive's files win.
    return replace(draft, files={k: v for k, v in draft.files.items() if k not in new} | new)


def _form(service: Service, draft: Draft) -> FilledForm:
    """For someone with a token, who may read any job."""
    job_id = draft.fields.get("from")
    with suppress(NotFound):
        earlier = job_form.request_to_edit(service.jobs.store.get(job_id)) if job_id else None
        return FilledForm(service, draft, earlier)
    # The fields count as typed, so that they stay as they are.
    gone = "The job that this form came from has been deleted, with its files. Check the form."
    errors = draft.errors | {WHOLE_FORM: gone}
    return FilledForm(service, Draft(draft.fields | {"from": ""}, {}, errors, draft.files))


def _checked_page(visit: Visit, draft: Draft) -> Response:
    def check(asked: JobRequest) -> object:
        admitted = visit.service.jobs.check(asked)
        return admitted, visit.service.jobs.survey(admitted.request)

    form = _form(visit.service, draft)
    return _page(visit, form, None if form.is_empty else form.attempt(check))


def _page(visit: Visit, form: FilledForm, checked: object = None) -> Response:
    """A form that is being filled in gets only its preview."""
    is_live = isinstance(visit, PostedForm)
    return page(
        visit,
        "new/preview.html" if is_live else "new.html",
        form=form,
        fields=defaultdict(str, form.fields),
        errors=form.errors,
        kept=form.draft.files,
        is_live=is_live,
        has_uploads=isinstance(visit, PostedForm) and visit.uploads("files"),
        shows_script=form.draft.filled_in.get("code-0") == form.filled_in.get("code-0"),
        checked=checked,
        corrections=corrections,
        options=job_form.OPTIONS,
        examples=_examples(),
        most_form_bytes=forms.most_form_bytes(visit),
    )
