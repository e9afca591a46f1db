"""The page on which a wheel or a branch is tried on a job's bug."""

import shutil

from fastapi import APIRouter, Response

from bisectrix.http import bodies
from bisectrix.http.api.submissions import RefToVerify
from bisectrix.http.pages.forms import Form, PostedForm, form_page, slow
from bisectrix.http.pages.messages import message_of
from bisectrix.http.pages.rendering import redirect
from bisectrix.http.visit import Admitted
from bisectrix.model.errors import BadInput, BisectrixError
from bisectrix.model.sizes import format_size
from bisectrix.store.jobs import Sender

router = APIRouter()


@router.get("/jobs/{job_id}/check")
def check_page(visit: Admitted, job_id: str) -> Response:
    job, checks = visit.jobs.get(job_id), visit.jobs.checks_of(job_id)
    can_clone = bool({*visit.service.settings.repo_hosts} - {"none"})
    return form_page(visit, "check.html", {}, job=job, checks=checks, can_clone=can_clone)


# Not under /jobs, where only a job's owner may post: a check leaves that job as it is.
@router.post("/checks/{of}")
@slow
def start_check(form: Form, of: str) -> Response:
    form.jobs.state_and_revision(of)
    try:
        return redirect(f"/jobs/{_submit(form, of)}")
    except BisectrixError as error:
        name = getattr(error, "field", None)
        errors = {name if name in ("wheel", "ref", "repo") else "": message_of(error)}
        return form.back_to(f"/jobs/{of}/check", form.draft(errors))


def _submit(form: PostedForm, job_id: str) -> str:
    jobs, most = form.service.jobs, form.service.settings.max_wheel_size
    wheel, ref = next(iter(form.uploads("wheel").values()), None), form.text("ref").strip()
    if bool(wheel) == bool(ref):
        raise BadInput("Give either a wheel or a branch.", "ref" if ref else "wheel")
    if not wheel:
        given = bodies.checked(RefToVerify, {"ref": ref, "repo": form.text("repo").strip() or None})
        return jobs.verify_ref(job_id, given.ref, given.repo, Sender(form.name))
    if (wheel.size or 0) > most:
        raise BadInput(f"It is over this service's limit of {format_size(most)}.", "wheel")
    with jobs.files.incoming() as path:
        with path.open("wb") as file:
            shutil.copyfileobj(wheel.file, file)
        return jobs.verify_upload(job_id, path, Sender(form.name))
