"""Reads the compatibility grid, in a time that depends on the page and not on the history."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from sqlalchemy import exists, func
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from bisectrix.model.grid import (
    Effect,
    GridCell,
    GridQuery,
    GridRow,
    Standing,
    conditions,
    spots,
    standings,
)
from bisectrix.store.cells import natural
from bisectrix.store.database import Database, Store, distinct
from bisectrix.store.grid_jobs import published_releases
from bisectrix.store.grid_rows import EFFECT_PREFIX, PUBLIC, GridEntryRow, GridMarkRow, has_prefix
from bisectrix.store.job_search import MOST_WORDS
from bisectrix.store.tables import JobRow

_VERDICT_FACETS = [EFFECT_PREFIX + one for one in (Effect.AFFECTS, Standing.PASSES)]
_BATCH = 200


class GridStore(Store):
    def __init__(self, database: Database, *, public_only: bool = False) -> None:
        super().__init__(database)
        self._prefix = PUBLIC if public_only else ""

    def packages(self) -> list[str]:
        with self._database.read() as session:
            found = distinct(session, col(GridEntryRow.package), has_prefix(self._prefix))
        return [package.removeprefix(PUBLIC) for package in found]

    def axes(self, package: str) -> dict[str, list[str]]:
        """Each axis that the package's rows have, with its values in order."""
        mark = GridMarkRow
        here = mark.package == self._prefix + package
        with self._database.read() as session:
            return {
                axis: sorted(
                    distinct(session, col(mark.value), here, mark.facet == axis), key=natural
                )
                for axis in distinct(session, col(mark.facet), here)
                if not axis.startswith(EFFECT_PREFIX)
            }

    def published(self, package: str) -> list[str]:
        with self._database.read() as session:
            return published_releases(session, package)

    def count(self, package: str, judged_on: str | None = None) -> int:
        """The package's rows, or those of them with a verdict on a release."""
        mark, package = GridMarkRow, self._prefix + package
        marked = (
            mark.package == package,
            col(mark.facet).in_(_VERDICT_FACETS),
            mark.value == judged_on,
        )
        counted = marked if judged_on else [GridEntryRow.package == package]
        return self._rows(select(func.count()).where(*counted))[0]

    def rows(self, query: GridQuery, limit: int, offset: int = 0) -> list[GridRow]:
        """Those that changed last come first."""
        candidates = _candidates(query, self._prefix)
        if _marks_suffice(query):
            candidates, offset = candidates.limit(limit).offset(offset), 0
        candidates = candidates.execution_options(yield_per=50)
        # A result that is left half read would keep its view of the database open.
        with self._database.read() as session, closing(session.exec(candidates)) as found:
            return list(islice(_matching(found, query), offset, offset + limit))

    def all_rows(self, query: GridQuery) -> Iterator[list[GridRow]]:
        """In batches, so that a slow reader holds neither memory nor a view of the database."""
        before = None
        while found := self._rows(_candidates(query, self._prefix, before).limit(_BATCH)):
            yield list(_matching(found, query))
            before = found[-1][0]

    def judged_from(self, job_id: str, number: int) -> list[tuple[GridRow, GridCell]]:
        """The rows that have a job's cell, each with its verdict on it."""
        reproducer = select(JobRow.reproducer_id).where(JobRow.id == job_id).scalar_subquery()
        its_own = (GridEntryRow.reproducer_id == reproducer, has_prefix(self._prefix))
        contents = self._rows(select(GridEntryRow.content).where(*its_own))
        rows = map(GridRow.model_validate_json, contents)
        return [(r, c) for r in rows for c in r.cells if (c.job_id, c.number) == (job_id, number)]


def _marks_suffice(query: GridQuery) -> bool:
    """They cannot tell whether one cell meets two conditions: for that, each row is read."""
    return not _other_axes(query) or len(query.where) + len(query.effects) == 1


def _other_axes(query: GridQuery) -> dict[str, str]:
    return {axis: value for axis, value in query.where.items() if axis != query.package}


def _candidates(query: GridQuery, prefix: str, before: int | None = None) -> Any:
    package = prefix + query.package

    def has_mark(mark: Any, facets: list[str], value: str) -> Any:
        named = (mark.package == package) & mark.facet.in_(facets) & (mark.value == value)
        return named & (mark.entry_id == GridEntryRow.id)

    marks = [([EFFECT_PREFIX + effect], release) for effect, release in query.effects.items()]
    marks += [([axis], value) for axis, value in query.where.items()]
    found: Any = select(GridEntryRow.id, GridEntryRow.content)
    order: Any
    if marks:
        first = aliased(GridMarkRow)
        found, order = found.join(first, has_mark(first, *marks[0])), col(first.entry_id)
    else:
        found, order = found.where(GridEntryRow.package == package), col(GridEntryRow.id)
    found = found.where(*(exists().where(has_mark(aliased(GridMarkRow), *m)) for m in marks[1:]))
    if query.unknown_on:
        judged = has_mark(aliased(GridMarkRow), _VERDICT_FACETS, query.unknown_on)
        found = found.where(~exists().where(judged))
    for word in query.words.casefold().split()[:MOST_WORDS]:
        found = found.where(func.instr(GridEntryRow.words, word) > 0)
    return (found.where(order < before) if before else found).order_by(order.desc())


def _matching(found: Iterable[tuple[int, str]], query: GridQuery) -> Iterator[GridRow]:
    """A row keeps its cells of every release, which inference needs."""
    package, wanted = query.package, _other_axes(query).items()
    for _, content in found:
        whole = GridRow.model_validate_json(content)
        cells = [cell for cell in whole.cells if wanted <= cell.axes.items()]
        row = whole.model_copy(update={"cells": cells})
        if not _marks_suffice(query) and not query.effects.items() <= standings(row, package):
            continue
        known = spots(row, package, package)
        if wanted and (not cells or (package in query.where and query.where[package] not in known)):
            continue
        row.inferred = {
            at: known[at].verdict for at in row.releases if at in known and not known[at].cell
        }
        row.fails_with, row.passes_with = conditions(whole, package, query.release)
        yield row
