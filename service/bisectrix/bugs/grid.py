"""Answers a question to the compatibility grid, for the pages, REST and MCP alike.

Rows are found by their marks, so a page reads only the rows that it shows.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from sqlalchemy import exists, func
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from bisectrix.bugs.marks import Effect, Marks, Spot
from bisectrix.bugs.sightings import published_releases
from bisectrix.model.cell import ENV_PREFIX
from bisectrix.model.errors import BadInput
from bisectrix.model.grid import GridCell, GridRow
from bisectrix.model.wording import counted
from bisectrix.report.words import axis_value, shortened
from bisectrix.store.cells import natural
from bisectrix.store.database import Database, Store, distinct
from bisectrix.store.job_reader import MOST_WORDS
from bisectrix.store.tables import FACET, PUBLIC, GridEntryRow, GridMarkRow, SightingRow

_BATCH = 200
_JUDGED = [FACET + Effect.AFFECTS, FACET + Effect.PASSES]
ORDERS: dict[str, Any] = {
    "jobs": col(GridEntryRow.job_count).desc(),
    "releases": col(GridEntryRow.release_count).desc(),
    "title": col(GridEntryRow.title),
}


@dataclass(frozen=True)
class GridQuery:
    package: str
    words: str = ""
    where: Mapping[str, str] = field(default_factory=dict)  # keep cells with these axis values
    effects: Mapping[Effect, str] = field(default_factory=dict)  # keep rows, by release
    tested_on: str | None = None  # keep rows that are known to have the bug there or not
    untested_on: str | None = None  # keep the others
    status: str = ""  # "open" or "fixed"
    sort: str = ""  # one of ORDERS; by default, those that changed last come first

    @property
    def release(self) -> str | None:
        """The one that it asks about, if any."""
        return self.where.get(self.package) or next(iter(self.effects.values()), None)

    @property
    def conditions(self) -> dict[str, str]:
        return {axis: value for axis, value in self.where.items() if axis != self.package}


class GridStore(Store):
    def __init__(self, database: Database, *, public_only: bool = False) -> None:
        super().__init__(database)
        self._prefix = PUBLIC if public_only else ""
        package = col(GridEntryRow.package)
        self._own = package >= PUBLIC if public_only else package < PUBLIC

    def packages(self) -> list[str]:
        with self._database.read() as session:
            found = distinct(session, col(GridEntryRow.package), self._own)
        return [one.removeprefix(PUBLIC) for one in found]

    def axes(self, package: str) -> dict[str, list[str]]:
        """Each axis that the package's rows have, with its values in order."""
        mark = GridMarkRow
        here = mark.package == self._prefix + package
        with self._database.read() as session:
            axes = (a for a in distinct(session, col(mark.facet), here) if not a.startswith(FACET))
            values = {a: distinct(session, col(mark.value), here, mark.facet == a) for a in axes}
        unset = {axis: [""] for axis in values if axis.startswith(ENV_PREFIX)}
        return {a: sorted({*v, *unset.get(a, ())}, key=natural) for a, v in values.items()}

    def published(self, package: str) -> list[str]:
        with self._database.read() as session:
            return published_releases(session, package)

    def judged_from(self, job_id: str, number: int) -> list[tuple[GridRow, GridCell]]:
        """The bugs of a job's script that have this cell of it, each with its verdict on it."""
        script = select(SightingRow.script).where(SightingRow.job_id == job_id).scalar_subquery()
        bugs = select(SightingRow.bug_id).where(SightingRow.script == script)
        found = select(GridEntryRow.content).where(col(GridEntryRow.bug_id).in_(bugs), self._own)
        rows = map(GridRow.model_validate_json, self._rows(found))
        return [(r, c) for r in rows for c in r.cells if (c.job_id, c.number) == (job_id, number)]

    def count(self, query: GridQuery) -> int:
        if _needs_cells(query):
            return sum(map(len, self.all_rows(query)))
        count: int = self._rows(self._candidates(query, to_count=True))[0]
        return count

    def rows(self, query: GridQuery, limit: int, offset: int = 0) -> list[GridRow]:
        candidates = self._candidates(query)
        if not _needs_cells(query):
            candidates, offset = candidates.limit(limit).offset(offset), 0
        candidates = candidates.execution_options(yield_per=50)
        # A result that is left half read would keep its view of the database open.
        with self._database.read() as session, closing(session.exec(candidates)) as found:
            return list(islice(_matching(found, query), offset, offset + limit))

    def all_rows(self, query: GridQuery) -> Iterator[list[GridRow]]:
        """In batches, so that a slow reader holds neither memory nor a view of the database."""
        numbers = self._rows(self._candidates(query).with_only_columns(GridEntryRow.id))
        for start in range(0, len(numbers), _BATCH):
            batch = [number for (number,) in numbers[start : start + _BATCH]]
            found = self._rows(self._candidates(query).where(col(GridEntryRow.id).in_(batch)))
            yield list(_matching(found, query))

    def _candidates(self, query: GridQuery, *, to_count: bool = False) -> Any:
        package = self._prefix + query.package

        # Under a condition, a release may break or fix what it does not under all of them.
        effects = {
            e: at for e, at in query.effects.items() if e is Effect.AFFECTS or not query.conditions
        }
        marks = [([FACET + effect], release) for effect, release in effects.items()]
        marks += [([axis], value) for axis, value in query.where.items() if value]
        marks += [(_JUDGED, query.tested_on)] if query.tested_on else []
        marks += [([FACET + "status"], query.status)] if query.status else []
        first = aliased(GridMarkRow)
        number: Any = col(first.entry_id) if marks else col(GridEntryRow.id)

        def is_mark(mark: Any, facets: list[str], value: str | None) -> Any:
            named = (mark.package == package) & mark.facet.in_(facets)
            return named if value is None else named & (mark.value == value)

        def has(facets: list[str], value: str | None = None) -> Any:
            mark = aliased(GridMarkRow)
            return exists().where(is_mark(mark, facets, value), mark.entry_id == number)

        columns = [func.count(number)] if to_count else [number, GridEntryRow.content]
        found: Any = select(*columns)
        found = found.where(is_mark(first, *marks[0]) if marks else GridEntryRow.package == package)
        if marks and (query.words.split() or not to_count):
            found = found.where(GridEntryRow.id == number)
        wanted = [has(*mark) for mark in marks[1:]]
        # A variable is unset wherever a job did not set it.
        wanted += [has([a], "") | ~has([a]) for a, value in query.where.items() if not value]
        wanted += [~has(_JUDGED, query.untested_on)] if query.untested_on else []
        words = query.words.casefold().split()[:MOST_WORDS]
        wanted += [func.instr(GridEntryRow.words, word) > 0 for word in words]
        order = [ORDERS[query.sort], number.desc()] if query.sort else [number.desc()]
        return found.where(*wanted).order_by(*() if to_count else order)


def completed(row: GridRow, query: GridQuery) -> GridRow:
    """With its conditions, the cells that the query keeps, and what those let one infer."""
    marks, wanted = Marks(row, query.package), query.conditions.items()
    row.fails_with, row.passes_with = marks.conditions(query.release)
    if wanted:
        row.cells = [c for c in row.cells if all(c.axes.get(a, "") == v for a, v in wanted)]
        marks = Marks(row, query.package)
    spots = marks.by_release
    row.inferred = {at: spots[at].verdict for at in marks.known if not spots[at].cell}
    return row


def _needs_cells(query: GridQuery) -> bool:
    """Marks cannot tell whether one cell meets two conditions: for that, each row is read."""
    return bool(query.conditions) and len(query.where) + len(query.effects) > 1


def _matching(found: Iterable[tuple[int, str]], query: GridQuery) -> Iterator[GridRow]:
    for _, content in found:
        row = completed(GridRow.model_validate_json(content), query)
        if _needs_cells(query):
            marks, release = Marks(row, query.package), query.where.get(query.package)
            is_tested = release in marks.by_release if release else row.cells
            if not (is_tested and query.effects.items() <= marks.effects()):
                continue
        yield row


class GridView:
    """One query, with its releases as the index spells them. `bounds` is a range of releases."""

    def __init__(self, store: GridStore, query: GridQuery, bounds: str = "") -> None:
        self.store, self.package = store, query.package
        self.axes = store.axes(query.package)
        self.all_releases = self.axes.get(query.package, [])
        chosen = {a: self.spelling_of(v) for a, v in query.where.items() if a == self.package}
        effects = {effect: self.spelling_of(at) for effect, at in query.effects.items()}
        self.query = replace(query, effects=effects, where={**query.where, **chosen})
        try:
            inside = SpecifierSet(bounds).filter(self.all_releases, prereleases=True)
        except InvalidSpecifier:
            raise BadInput("range: Write it like >=2.1,<2.4.", "range") from None
        self.releases = list(inside) if bounds.strip() else self.all_releases
        self._shown = [one for one in self.releases if chosen.get(self.package, one) == one]

    def spelling_of(self, release: str) -> str:
        """As the index has it: 2.5 is 2.5.0."""
        asked = natural(release.strip())
        return next((one for one in self.all_releases if natural(one) == asked), release.strip())

    def columns(self, axis: str) -> list[str]:
        return self._shown if axis == self.package else self.axes.get(axis, [])

    def spots(self, row: GridRow, axis: str) -> dict[str, Spot]:
        """Across another axis than the releases, a release that was asked about stands alone."""
        marks, asked = Marks(row, self.package), self.query.release
        if axis == self.package:
            return {at: marks.by_release[at] for at in self._shown if at in marks.by_release}
        return marks.across(axis, {asked} if asked else set(self._shown))

    def cut(self, row: GridRow) -> GridRow:
        """Without what it has on the releases that are left out."""
        in_range, shown = set(self.releases), set(self._shown)
        changes = {
            "releases": [release for release in row.releases if release in in_range],
            "gapless": [release for release in row.gapless if release in in_range],
            "cells": [cell for cell in row.cells if cell.axes.get(self.package) in shown],
            "inferred": {at: verdict for at, verdict in row.inferred.items() if at in shown},
        }
        return row.model_copy(update=changes)

    def notes(self, *releases: str) -> list[str]:
        """Why a short list may not mean few bugs, for these releases and those of the query."""
        package, query = self.package, self.query
        if not self.axes:
            return [f"No bug of {package} is known here, which does not mean that it has none."]
        asked = [*dict.fromkeys(filter(None, [*releases, *query.effects.values(), query.release]))]
        total = self.store.count(GridQuery(package)) if asked or query.conditions else 0
        found = [self._note_on(release, total) for release in asked]
        if query.conditions:
            said = " and ".join(axis_value(*pair) for pair in query.conditions.items())
            tested = self.store.count(GridQuery(package, where=query.conditions))
            which = f"{total - tested} of the {counted(total, 'known bug')}"
            note = f"Left out, since never tested with {shortened(said, 200)}: {which}."
            found += [note] if tested < total else []
        found += [] if self.releases else [f"No tested release of {package} is in that range."]
        return list(filter(None, found))

    def _note_on(self, release: str, total: int) -> str | None:
        name = f"{self.package} {shortened(release, 100)}"
        if judged := self.store.count(GridQuery(self.package, tested_on=release)):
            missing = f"{total - judged} of the {counted(total, 'known bug')}"
            return f"{name} has not been tested for {missing}." if judged < total else None
        note = f"{name} has not been tested for any known bug, so it may have any of them."
        published = [] if release in self.all_releases else self.store.published(self.package)
        if published and natural(release) not in map(natural, published):
            return f"{note} The index had no such final release when it was last asked."
        return note


def upgrade_queries(package: str, old: str, new: str) -> dict[str, GridQuery]:
    """For the bugs that only one of the releases is known to have."""
    return {
        "gained": GridQuery(package, effects={Effect.AFFECTS: new, Effect.PASSES: old}),
        "lost": GridQuery(package, effects={Effect.AFFECTS: old, Effect.PASSES: new}),
        "maybe_gained": GridQuery(package, effects={Effect.AFFECTS: new}, untested_on=old),
        "maybe_lost": GridQuery(package, effects={Effect.AFFECTS: old}, untested_on=new),
    }
