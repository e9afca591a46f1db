"""The page on which a wheel or a branch is tried on a job's bug."""

import shutil
from collections import defaultdict

from fastapi import APIRouter, Request, Response

from bisectrix.http import bodies
from bisectrix.http.api.verify import RefToVerify
from bisectrix.http.auth import Reading
from bisectrix.http.drafts import Draft
from bisectrix.http.pages import forms
from bisectrix.http.pages.forms import Form, PostedForm
from bisectrix.http.pages.messages import message_of
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.service import Service, ServiceDep
from bisectrix.model.errors import BadInput, BisectrixError
from bisectrix.model.sizes import format_size
from bisectrix.store.jobs import Sender

router = APIRouter()


@router.get("/jobs/{job_id}/check")
def check_page(request: Request, service: ServiceDep, readable: Reading, job_id: str) -> Response:
    job, draft = readable.jobs.get(job_id), forms.draft_of(request) or Draft()
    return page(
        request,
        "check.html",
        job=job,
        checks=readable.jobs.checks_of(job_id),
        fields=defaultdict(str, draft.fields),
        errors=draft.errors,
        can_clone=bool({*service.settings.repo_hosts} - {"none"}),
    )


# Not under /jobs, where only a job's owner may post: a check leaves that job as it is.
@router.post("/checks/{of}")
async def start_check(request: Request, service: ServiceDep, of: str, form: Form) -> Response:
    def answer() -> Response:
        service.jobs.store.state_and_revision(of)
        try:
            return redirect(f"/jobs/{_submit(service, of, form)}")
        except BisectrixError as error:
            name = getattr(error, "field", None)
            errors = {name if name in ("wheel", "ref", "repo") else "": message_of(error)}
            return forms.back_to(request, f"/jobs/{of}/check", form.draft(errors))

    return await service.slowly(answer)


def _submit(service: Service, job_id: str, form: PostedForm) -> str:
    jobs, most = service.jobs, service.settings.max_wheel_size
    wheel, ref = next(iter(form.uploads("wheel").values()), None), form.text("ref").strip()
    if bool(wheel) == bool(ref):
        raise BadInput("Give either a wheel or a branch.", "ref" if ref else "wheel")
    sender = Sender(form.caller.name)
    if not wheel:
        given = bodies.checked(RefToVerify, {"ref": ref, "repo": form.text("repo").strip() or None})
        return jobs.verify_ref(job_id, given.ref, given.repo, sender)
    if (wheel.size or 0) > most:
        raise BadInput(f"It is over this service's limit of {format_size(most)}.", "wheel")
    with jobs.files.incoming() as path:
        with path.open("wb") as file:
            shutil.copyfileobj(wheel.file, file)
        return jobs.verify_upload(job_id, path, sender)
