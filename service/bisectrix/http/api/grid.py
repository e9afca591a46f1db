"""The routes of the compatibility grid, as JSON and as CSV."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from bisectrix.bugs.grid import GridQuery, GridView, upgrade_queries
from bisectrix.bugs.marks import Effect, Spot
from bisectrix.http.api.common import PREFIX, Csv, Limit, Offset
from bisectrix.http.visit import Admitted
from bisectrix.model import checked
from bisectrix.model.errors import BadInput
from bisectrix.model.grid import GridRow
from bisectrix.report import conditions
from bisectrix.report.escaping import in_spreadsheet

router = APIRouter(prefix=PREFIX, tags=["grid"])
_Package = Annotated[checked.PackageName, Query(description="As in torch.")]
_Status = Literal["", "open", "fixed"]
_Sort = Literal["", "jobs", "releases", "title"]
_Notes = Annotated[list[str], Field(description="Such as that a release has not been tested.")]


class Grid(BaseModel):
    package: str = Field(description="The package that was asked for.")
    releases: list[str] = Field(description="Those that any job covered, oldest first.")
    axes: dict[str, list[str]] = Field(description="The other axes, with their values.")
    rows: list[GridRow] = Field(description="By default, those that changed last come first.")
    next: str | None = Field(description="The path of the next page.")
    notes: _Notes = []


class Upgrade(BaseModel):
    gained: list[GridRow] = Field(description="Bugs that `to` has and `from` does not.")
    lost: list[GridRow] = Field(description="Bugs that `from` has and `to` does not.")
    maybe_gained: list[GridRow] = Field(description="Bugs of `to` that `from` was not tested for.")
    maybe_lost: list[GridRow] = Field(description="Bugs of `from` that `to` was not tested for.")
    next: str | None = Field(description="The path of the next page of each list.")
    notes: _Notes


def _release(about: str) -> object:
    return Query(max_length=200, description=f"Only the bugs that this release {about}.")


def _filters(
    q: Annotated[str, Query(max_length=500, description="Words in a title, answer or error.")] = "",
    where: Annotated[
        Sequence[str], Query(max_length=32, description="Only the cells with this `AXIS=VALUE`.")
    ] = (),
    affects: Annotated[str, _release("has")] = "",
    breaks: Annotated[str, _release("brings in")] = "",
    fixes: Annotated[str, _release("fixes")] = "",
    status: Annotated[_Status, Query(description="By each bug's newest tested release.")] = "",
    sort: Annotated[_Sort, Query(description="By the most jobs or releases, or by title.")] = "",
) -> GridQuery:
    pairs = [pair.partition("=") for pair in where if pair]
    if not all(equals for _, equals, _ in pairs):
        raise BadInput("where: Write it like where=python=3.11.", "where")
    effects = {Effect.AFFECTS: affects, Effect.BREAKS: breaks, Effect.FIXES: fixes}
    chosen = {effect: release.strip() for effect, release in effects.items() if release.strip()}
    values = {axis: value for axis, _, value in pairs}
    return GridQuery("", q, values, chosen, status=status, sort=sort)


Filters = Annotated[GridQuery, Depends(_filters)]  # with no package yet
_Range = Annotated[
    str, Query(max_length=500, description="Only these releases, as in `>=2.1,<2.4`.")
]


def _view(visit: Admitted, package: _Package, filters: Filters, range: _Range = "") -> GridView:
    return GridView(visit.grid, replace(filters, package=package), range)


_Asked = Annotated[GridView, Depends(_view)]


@router.get("/grid")
def get_grid(visit: Admitted, view: _Asked, limit: Limit = 50, offset: Offset = 0) -> Grid:
    """One row for each known bug of the package."""
    rows = visit.grid.rows(view.query, limit + 1, offset)
    return _grid(view, rows[:limit], visit.page_links(offset, limit, len(rows))[1])


@router.get("/grid.json", response_model=Grid)
def get_whole_grid(view: _Asked) -> Response:
    """The same with every row, as a file."""

    def parts() -> Iterator[str]:
        yield _grid(view, [], None).model_dump_json(exclude={"rows"})[:-1] + ',"rows":['
        for number, rows in enumerate(filter(None, view.store.all_rows(view.query))):
            yield "," * bool(number) + ",".join(view.cut(row).model_dump_json() for row in rows)
        yield "]}"

    return StreamingResponse(parts(), 200, _as_file(view, "json"), "application/json")


@router.get("/grid.csv", response_class=Csv)
def get_grid_csv(
    view: _Asked,
    columns: Annotated[str, Query(description="The axis to pivot by. Default: releases.")] = "",
) -> Response:
    """Every row, with a column for each release. An untested verdict ends in `(inferred)`."""
    return Csv(_csv_lines(view, columns or view.package), headers=_as_file(view, "csv"))


@router.get("/upgrade")
def get_upgrade(
    visit: Admitted,
    package: _Package,
    old: Annotated[checked.ReleaseVersion, Query(alias="from", description="The release in use.")],
    new: Annotated[checked.ReleaseVersion, Query(alias="to", description="The one to move to.")],
    limit: Limit = 50,
    offset: Offset = 0,
) -> Upgrade:
    """The known bugs that a move from one release to another gains and loses."""
    view = GridView(visit.grid, GridQuery(package))
    old, new = view.spelling_of(old), view.spelling_of(new)
    queries = upgrade_queries(package, old, new)
    lists = {name: visit.grid.rows(one, limit + 1, offset) for name, one in queries.items()}
    following = visit.page_links(offset, limit, max(map(len, lists.values())))[1]
    shown = {name: rows[:limit] for name, rows in lists.items()}
    return Upgrade(**shown, next=following, notes=view.notes(old, new))


def _grid(view: GridView, rows: list[GridRow], following: str | None) -> Grid:
    return Grid(
        package=view.package,
        releases=view.releases,
        axes={axis: values for axis, values in view.axes.items() if axis != view.package},
        rows=list(map(view.cut, rows)),
        next=following,
        notes=view.notes(),
    )


def _as_file(view: GridView, suffix: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{view.package}-grid.{suffix}"'}


def _csv_lines(view: GridView, axis: str) -> Iterator[str]:
    values = view.columns(axis)
    yield _csv([["title", "source_url", "job_id", "finding", *values]])
    for rows in view.store.all_rows(view.query):
        yield _csv([_csv_fields(row, view.spots(row, axis), values) for row in rows])


def _csv_fields(row: GridRow, found: dict[str, Spot], values: list[str]) -> list[str]:
    said = (row.finding.summary if row.finding else row.symptom, conditions.sentence(row))
    return [
        *(row.title, row.source_url or "", row.job_id, " ".join(filter(None, said))),
        *(_csv_verdict(found[value]) if value in found else "" for value in values),
    ]


def _csv_verdict(spot: Spot) -> str:
    remarks = {
        "some cells": spot.mixed,
        "other conditions": spot.conditional,
        "in doubt": spot.cell and spot.cell.in_doubt,
        "overruled": spot.cell and spot.cell.overrule,
        "inferred": not spot.cell,
    }
    return spot.verdict + "".join(f" ({remark})" for remark, holds in remarks.items() if holds)


def _csv(lines: list[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(in_spreadsheet, line) for line in lines)
    return text.getvalue()
