"""The page for an error. A new job's form that was sent while signed out is kept as a draft."""

from contextlib import suppress

from fastapi import Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from bisectrix.http import problems
from bisectrix.http.auth import Caller
from bisectrix.http.pages import forms, new_job
from bisectrix.http.pages.rendering import page
from bisectrix.http.service import service_of

_MOST_ANONYMOUS = 2 << 20  # the longest script or report, and room for the rest


async def error_page(request: Request, error: Exception) -> Response:
    problem, path = problems.problem_of(error), request.scope["path"]
    is_unsent_job = (problem.status, request.method, path) == (401, "POST", new_job.PATH)
    if is_unsent_job and (response := await _keep_form(request)):
        return response
    if problem.status == 401:
        back = path if request.method == "GET" else "/"
        back += f"?{request.url.query}" if request.query_params else ""
        response = page(request, "sign_in.html", 401, next=back, error=None)
    else:
        response = page(request, "error.html", problem.status, problem=problem)
    response.headers.update(problems.headers_of(problem, error))
    return response


async def _keep_form(request: Request) -> Response | None:
    """The redirect leads to the sign-in page, and from there to the form."""
    with suppress(HTTPException, ClientDisconnect):
        await forms.from_our_pages(request)
        async with forms.reading(request, _MOST_ANONYMOUS) as data:
            form, errors = forms.PostedForm(Caller(""), data), {"": new_job.NOT_SENT}
            if lost := form.uploads("files"):  # no file is stored for a stranger
                errors["files"] = f"Attach again: {', '.join(lost)}."
            if form.text("once"):
                service, draft = await service_of(request), form.draft(errors)
                return await service.slowly(lambda: forms.back_to(request, new_job.PATH, draft))
    return None
