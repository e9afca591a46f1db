"""The front page: the newest jobs, or those that a search finds."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from packaging.utils import canonicalize_name

from bisectrix.http.api.common import Offset, page_links
from bisectrix.http.auth import Reading
from bisectrix.http.pages.rendering import page
from bisectrix.model.finding import Kind
from bisectrix.model.job import State
from bisectrix.store.job_reader import JobFilter

router = APIRouter()
_PAGE = 25
_Text = Annotated[str, Query(max_length=500)]


@router.get("/")
def home(
    request: Request,
    readable: Reading,
    offset: Offset = 0,
    q: _Text = "",
    package: _Text = "",
    state: State | Literal[""] = "",
    kind: Kind | Literal[""] = "",
) -> Response:
    wanted = JobFilter(q, canonicalize_name(package.strip()) or None, state or None, kind or None)
    found = readable.jobs.find(wanted, _PAGE + 1, offset)
    return page(
        request,
        "home.html",
        jobs=found[:_PAGE],
        wanted=wanted,
        choices={"package": readable.jobs.packages(), "state": State, "kind": Kind},
        is_front=not offset and wanted == JobFilter(),
        pages=page_links(request, offset, _PAGE, len(found)),
    )
