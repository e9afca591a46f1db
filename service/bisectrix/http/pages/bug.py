"""A known bug's page, and its forms to rename, merge and split it."""

from fastapi import APIRouter, Request, Response

from bisectrix.bugs.grid import GridQuery, GridView
from bisectrix.bugs.marks import folded
from bisectrix.http import bodies
from bisectrix.http.api.bugs import Renaming, check_owner, may_change
from bisectrix.http.auth import Reading
from bisectrix.http.pages.forms import Form
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.service import Readable
from bisectrix.model.cell import PLATFORM_AXES
from bisectrix.model.errors import BadInput, NotFound

router = APIRouter(prefix="/bugs/{bug}")
_MOST_SCRIPTS = 10


@router.get("")
def bug_page(request: Request, readable: Reading, bug: str) -> Response:
    return _page(request, readable, bug)


@router.post("/{action}")
def change(request: Request, readable: Reading, bug: str, action: str, form: Form) -> Response:
    bugs, typed = readable.bugs, {name: form.text(name) for name in ("title", "into")}
    check_owner(form.caller, bugs, bug)
    try:
        if action == "rename":
            title = bodies.checked(Renaming, {"title": typed["title"]}).title
            bugs.rename(bug, title, bool(form.text("public")))
        elif action == "merge":
            into = typed["into"].strip().rstrip("/").rpartition("/")[2]  # an id, or its page
            check_owner(form.caller, bugs, into)
            bugs.merge(bug, into)
        elif action == "split":
            bug = bugs.split(bug, [str(one) for one in form.form.getlist("jobs")])
        else:
            raise NotFound("A bug can be renamed, merged or split.")
    except (BadInput, NotFound) as error:
        return _page(request, readable, bug, {action: str(error)}, typed)
    return redirect(f"/bugs/{bugs.get(bug).bug}")


def _page(
    request: Request,
    readable: Readable,
    bug_id: str,
    errors: dict[str, str] | None = None,
    typed: dict[str, str] | None = None,
) -> Response:
    bug = readable.bugs.get(bug_id)
    view = GridView(readable.grid, GridQuery(bug.package))
    first_jobs = {job.reproducer: job.id for job in reversed(bug.jobs)}
    scripts = dict.fromkeys(job.reproducer for job in bug.jobs)
    return page(
        request,
        "bug.html",
        422 if errors else 200,
        bug=bug,
        spans=folded(view.releases, view.spots(bug, bug.package)),
        scripts=[readable.jobs.get(first_jobs[one]) for one in [*scripts][:_MOST_SCRIPTS]],
        reproducers=[*scripts],
        may_change=may_change(request.state.caller, readable.bugs, bug.bug),
        platform_axes=PLATFORM_AXES,
        errors=errors or {},
        typed=typed or {},
    )
