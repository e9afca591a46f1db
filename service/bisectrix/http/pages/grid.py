"""The compatibility grid, what one release fixes and breaks, and what an upgrade does."""

from dataclasses import replace
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from packaging.utils import canonicalize_name

from bisectrix.bugs.grid import GridQuery, GridView, upgrade_queries
from bisectrix.bugs.marks import Effect, Span, folded
from bisectrix.http.api.common import PREFIX, Offset
from bisectrix.http.api.grid import Filters
from bisectrix.http.pages.rendering import page
from bisectrix.http.visit import Admitted, Visit
from bisectrix.model.errors import BadInput, NotFound
from bisectrix.model.grid import GridRow
from bisectrix.store.cells import natural

router = APIRouter()
_PAGE = 25
_Text = Annotated[str, Query(max_length=500)]
_Listed = Annotated[str, Query(alias="list", max_length=500)]  # the one that `offset` is for


@router.get("/grid")
def grid_page(
    visit: Admitted,
    filters: Filters,
    package: _Text = "",
    columns: _Text = "",
    range: _Text = "",
    offset: Offset = 0,
) -> Response:
    packages = visit.grid.packages()
    package = _chosen_package(package, packages)
    query = replace(filters, package=package)
    left_out, range_error = {"package", "offset"}, None
    try:
        view = GridView(visit.grid, query, range)
    except BadInput as error:
        view, range_error = GridView(visit.grid, query), str(error).removeprefix("range: ")
        left_out.add("range")
    axis = columns if columns in view.axes else package
    rows = visit.grid.rows(view.query, _PAGE, offset)
    counts = {one: visit.grid.count(replace(view.query, status=one)) for one in ("", "fixed")}
    counts["open"] = counts[""] - counts["fixed"]
    given = [pair for pair in visit.request.query_params.multi_items() if pair[1]]
    exported = urlencode([("package", package), *(p for p in given if p[0] not in left_out)])
    response = page(
        visit,
        "grid.html",
        packages=packages,
        view=view,
        axis=axis,
        range=range,
        range_error=range_error,
        rows=[(row, _spans(view, row, axis)) for row in rows],
        counts=counts,
        given=[pair for pair in given if pair[0] not in ("offset", "status")],
        exported=exported,
        pages=visit.page_links(offset, _PAGE, counts[query.status] - offset),
    )
    response.headers["Link"] = (
        f'<{PREFIX}/grid?{exported}>; rel="alternate"; type="application/json"'
    )
    return response


@router.get("/releases/{package}/{release}")
def release_page(
    visit: Admitted, package: str, release: str, listed: _Listed = "", offset: Offset = 0
) -> Response:
    view = GridView(visit.grid, GridQuery(canonicalize_name(package)))
    release, releases = view.spelling_of(release), view.releases
    if release not in releases:
        raise NotFound(" ".join(view.notes(release)))
    at = releases.index(release)
    queries = {one.value: GridQuery(view.package, effects={one: release}) for one in Effect}
    del queries[Effect.PASSES]
    return page(
        visit,
        "release.html",
        view=view,
        release=release,
        before=releases[max(0, at - 1) : at],
        after=releases[at + 1 : at + 2],
        lists=_lists(visit, view, queries, listed, offset),
    )


@router.get("/upgrade")
def upgrade_page(
    visit: Admitted,
    package: _Text = "",
    old: Annotated[str, Query(alias="from", max_length=500)] = "",
    new: Annotated[str, Query(alias="to", max_length=500)] = "",
    listed: _Listed = "",
    offset: Offset = 0,
) -> Response:
    """By default, to the newest release, and from the one before."""
    packages = visit.grid.packages()
    view = GridView(visit.grid, GridQuery(_chosen_package(package, packages)))
    new = view.spelling_of(new) or next(reversed(view.releases), "")
    older = (one for one in reversed(view.releases) if natural(one) < natural(new))
    old = view.spelling_of(old) or next(older, new)
    return page(
        visit,
        "upgrade.html",
        packages=packages,
        view=view,
        old=old,
        new=new,
        lists=_lists(visit, view, upgrade_queries(view.package, old, new), listed, offset),
    )


def _spans(view: GridView, row: GridRow, axis: str) -> list[Span]:
    """Releases are folded into ranges. Another axis has no order, so each value stands alone."""
    spots, values = view.spots(row, axis), view.columns(axis)
    if axis == view.package:
        return folded(values, spots)
    return [span for value in values if value in spots for span in folded([value], spots)]


def _lists(
    visit: Visit, view: GridView, queries: dict[str, GridQuery], listed: str, offset: int
) -> dict[str, dict[str, object]]:
    """Each list has pages of its own, so that turning one leaves the others as they are."""
    lists: dict[str, dict[str, object]] = {}
    for name, query in queries.items():
        start, count = offset if name == listed else 0, view.store.count(query)
        links = visit.page_links(start, _PAGE, count - start, list=name)
        pages = [link and f"{link}#{name}" for link in links]
        lists[name] = {"rows": view.store.rows(query, _PAGE, start), "count": count, "pages": pages}
    return lists


def _chosen_package(asked: str, packages: list[str]) -> str:
    default = "torch" if "torch" in packages else next(iter(packages), "")
    return canonicalize_name(asked.strip()) or default
