"""The compatibility grid, what one release fixes and breaks, and what an upgrade does."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from packaging.utils import canonicalize_name

from bisectrix.grid_view import GridView
from bisectrix.http.api.common import PREFIX, Offset, page_links
from bisectrix.http.api.grid import grid_query
from bisectrix.http.auth import Reading
from bisectrix.http.pages.rendering import page
from bisectrix.model.cell import PLATFORM_AXES
from bisectrix.model.errors import BadInput, NotFound
from bisectrix.model.grid import Effect, GridQuery, Standing
from bisectrix.store.cells import natural

router = APIRouter()
_PAGE = 25
_Text = Annotated[str, Query(max_length=500)]
_OF_A_RELEASE = (*Effect, Standing.MAY_BREAK, Standing.MAY_FIX)


@router.get("/grid")
def grid_page(
    request: Request,
    readable: Reading,
    package: _Text = "",
    q: _Text = "",
    where: Annotated[tuple[str, ...], Query(max_length=32)] = (),
    affects: _Text = "",
    breaks: _Text = "",
    fixes: _Text = "",
    columns: _Text = "",
    range: _Text = "",
    offset: Offset = 0,
) -> Response:
    packages = readable.grid.packages()
    package = _chosen_package(package, packages)
    query = grid_query(package, q, where, affects, breaks, fixes)
    left_out, range_error = {"package", "offset"}, None
    try:
        view = GridView(readable.grid, query, range)
    except BadInput as error:
        view, range_error = GridView(readable.grid, query), str(error).removeprefix("range: ")
        left_out.add("range")
    axis = columns if columns in view.axes else package
    rows = readable.grid.rows(view.query, _PAGE + 1, offset)
    given = [pair for pair in request.query_params.multi_items() if pair[1]]
    exported = urlencode([("package", package), *(p for p in given if p[0] not in left_out)])
    response = page(
        request,
        "grid.html",
        packages=packages,
        view=view,
        axis=axis,
        platform_axes=PLATFORM_AXES,
        range=range,
        range_error=range_error,
        rows=[(row, view.spots(row, axis)) for row in rows[:_PAGE]],
        exported=exported,
        pages=page_links(request, offset, _PAGE, len(rows)),
    )
    response.headers["Link"] = (
        f'<{PREFIX}/grid?{exported}>; rel="alternate"; type="application/json"'
    )
    return response


@router.get("/releases/{package}/{release}")
def release_page(
    request: Request, readable: Reading, package: str, release: str, offset: Offset = 0
) -> Response:
    view = GridView(readable.grid, GridQuery(canonicalize_name(package)))
    release, releases = view.spelling_of(release), view.releases
    if release not in releases:
        raise NotFound(" ".join(view.notes(release)))
    at = releases.index(release)
    queries = {one.value: GridQuery(view.package, effects={one: release}) for one in _OF_A_RELEASE}
    found = {name: readable.grid.rows(one, _PAGE + 1, offset) for name, one in queries.items()}
    return page(
        request,
        "release.html",
        view=view,
        release=release,
        before=releases[max(0, at - 1) : at],
        after=releases[at + 1 : at + 2],
        found=found,
        most=_PAGE,
        pages=page_links(request, offset, _PAGE, max(map(len, found.values()))),
    )


@router.get("/upgrade")
def upgrade_page(
    request: Request,
    readable: Reading,
    package: _Text = "",
    old: Annotated[str, Query(alias="from", max_length=500)] = "",
    new: Annotated[str, Query(alias="to", max_length=500)] = "",
    offset: Offset = 0,
) -> Response:
    """By default, to the newest release, and from the one before."""
    packages = readable.grid.packages()
    view = GridView(readable.grid, GridQuery(_chosen_package(package, packages)))
    new = view.spelling_of(new) or next(reversed(view.releases), "")
    older = (one for one in reversed(view.releases) if natural(one) < natural(new))
    old = view.spelling_of(old) or next(older, new)
    found = view.upgrade(old, new, _PAGE + 1, offset)
    return page(
        request,
        "upgrade.html",
        packages=packages,
        view=view,
        old=old,
        new=new,
        found=found,
        most=_PAGE,
        pages=page_links(request, offset, _PAGE, max(map(len, found.values()))),
    )


def _chosen_package(asked: str, packages: list[str]) -> str:
    default = "torch" if "torch" in packages else next(iter(packages), "")
    return canonicalize_name(asked.strip()) or default
