"""A known bug's page, and its forms to rename, merge and split it."""

from typing import Literal

from fastapi import APIRouter, Response

from bisectrix.bugs.grid import GridQuery, GridView
from bisectrix.bugs.marks import folded
from bisectrix.http import bodies
from bisectrix.http.api import bugs as api
from bisectrix.http.pages.forms import Form, form_page
from bisectrix.http.pages.rendering import redirect
from bisectrix.http.visit import Admitted
from bisectrix.model.errors import BadInput, NotFound

router = APIRouter(prefix="/bugs/{bug}")
_MOST_SCRIPTS = 10


@router.get("")
def bug_page(visit: Admitted, bug: str) -> Response:
    found = visit.bugs.get(bug)
    view = GridView(visit.grid, GridQuery(found.package))
    first_jobs = {job.reproducer: job.id for job in reversed(found.jobs)}
    scripts = list(dict.fromkeys(job.reproducer for job in found.jobs))
    return form_page(
        visit,
        "bug.html",
        {"title": found.title},
        bug=found,
        spans=folded(view.releases, view.spots(found, found.package)),
        scripts=[visit.jobs.get(first_jobs[one]) for one in scripts[:_MOST_SCRIPTS]],
        reproducers=scripts,
        may_change=visit.may_change("bug", bug),
    )


@router.post("/{action}")
def change(form: Form, bug: str, action: Literal["rename", "merge", "split"]) -> Response:
    try:
        if action == "rename":
            given = {"title": form.text("title"), "public": bool(form.text("public"))}
            shown = api.rename_bug(form, bug, bodies.checked(api.Renaming, given))
        elif action == "merge":
            into = form.text("into").strip().rstrip("/").rpartition("/")[2]  # an id, or its page
            shown = api.merge_bug(form, bug, bodies.checked(api.Merging, {"into": into}))
        else:
            jobs = form.data.getlist("jobs")
            shown = api.split_bug(form, bug, bodies.checked(api.Splitting, {"jobs": jobs}))
    except (BadInput, NotFound) as error:
        return form.back_to(f"/bugs/{bug}", form.draft({action: str(error)}))
    return redirect(f"/bugs/{shown.bug}")
