"""The lines that a search can bisect. A line is one cell for each release, oldest first.

The main line has the request's own options. A variation of it has another value on some axis, or
today's dependencies.
"""

import re
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import NamedTuple

from bisectrix.model.cell import Cell, Dependencies
from bisectrix.model.evidence import Evidence, Observed
from bisectrix.model.space import Space

_MAX_VARIATIONS = 64

Line = tuple[Cell, ...]


def is_feature_release(value: str) -> bool:
    """As opposed to a patch release. Most bugs come with one, and some are gone by its patch."""
    return bool(re.fullmatch(r"\d+(?:\.\d+)?(?:\.0)*", value))


@dataclass(frozen=True)
class Variation:
    """How a line differs from the main one."""

    axes: tuple[tuple[str, str], ...] = ()
    dependencies: Dependencies = Dependencies.OF_THE_DAY

    def of(self, cell: Cell) -> Cell:
        return replace(cell.with_axes(dict(self.axes)), dependencies=self.dependencies)


MAIN = Variation()
TODAY = Variation(dependencies=Dependencies.TODAY)


class Place(NamedTuple):
    variation: Variation
    position: int


class TriedCell(NamedTuple):
    place: Place
    cell: Cell
    observed: Observed


class Lines:
    def __init__(self, space: Space) -> None:
        self.space = space
        self._lines = {MAIN: space.line}
        self._positions = {self.value(cell): index for index, cell in enumerate(space.line)}
        # The positions of the releases that the reporter calls good and bad.
        self.good = self._positions.get(space.good or "")
        self.bad = self._positions.get(space.bad or "")
        named = (self.bad, self.good, *map(self._positions.get, space.named))
        self.named = [position for position in dict.fromkeys(named) if position is not None]
        self.alternatives = _alternatives(space)
        self.variations = [MAIN, *self.alternatives, TODAY]

    def value(self, cell: Cell) -> str:
        return cell.axes.get(self.space.over, "")

    def position(self, cell: Cell) -> int:
        return self._positions.get(self.value(cell), 0)

    def values_before(self, position: int) -> frozenset[str]:
        return frozenset(map(self.value, self.space.line[:position]))

    def line(self, variation: Variation) -> Line:
        if variation not in self._lines:
            self._lines[variation] = tuple(map(variation.of, self.space.line))
        return self._lines[variation]

    def place(self, cell: Cell) -> Place | None:
        """None for a cell on no line: an experiment, or one from a job with another range."""
        position = self._positions.get(self.value(cell))
        if position is None or cell.is_experiment:
            return None
        main = self.space.line[position]
        if cell == main:
            return Place(MAIN, position)
        changed = tuple(pair for pair in cell.values if pair not in main.values)
        variation = Variation(changed, cell.dependencies)
        return Place(variation, position) if variation in self.variations else None

    def tried_cells(self, evidence: Evidence) -> list[TriedCell]:
        """Oldest first, then the main line first. Not those that a person ruled free of the bug."""
        found = [
            TriedCell(place, cell, observed)
            for cell, observed in evidence.items()
            if observed.runs
            and (not observed.overrule or observed.overrule.verdict.shows_bug)
            and (place := self.place(cell))
        ]
        order = {variation: rank for rank, variation in enumerate(self.variations)}
        return sorted(found, key=lambda one: (one.place.position, order[one.place.variation]))


def _alternatives(space: Space) -> list[Variation]:
    """Changes of one axis first, then of several."""
    axes = {name: values for name, values in space.alternatives.items() if len(values) > 1}
    axes.pop(space.over, None)
    singles = [((name, value),) for name, values in axes.items() for value in values[1:]]
    combined = [
        tuple(sorted((n, v) for n, v in zip(axes, values, strict=True) if v != axes[n][0]))
        for values in islice(product(*axes.values()), 1, _MAX_VARIATIONS + 1)
    ]
    return [Variation(changed) for changed in dict.fromkeys(singles + sorted(combined, key=len))]
