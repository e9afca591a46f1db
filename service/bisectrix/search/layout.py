"""The lines that a search can walk: the main one, and its variations."""

from dataclasses import dataclass, replace
from itertools import islice, product
from typing import NamedTuple

from bisectrix.model.cell import Cell, Dependencies
from bisectrix.model.space import Space

_MAX_VARIATIONS = 64

Line = tuple[Cell, ...]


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


class Layout:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._lines = {MAIN: space.line}
        self._positions = {self.value(cell): index for index, cell in enumerate(space.line)}
        self.good = self._positions.get(space.good or "")
        self.bad = self._positions.get(space.bad or "")
        self.alternatives = _alternatives(space)
        self.variations = [MAIN, *self.alternatives, TODAY]

    def value(self, cell: Cell) -> str:
        return cell.axes.get(self._space.over, "")

    def line(self, variation: Variation) -> Line:
        if variation not in self._lines:
            self._lines[variation] = tuple(map(variation.of, self._space.line))
        return self._lines[variation]

    def place(self, cell: Cell) -> Place | None:
        """None for a cell on no line: one with pins, or from a job with another range."""
        position = self._positions.get(self.value(cell))
        if position is None or cell.pins:
            return None
        main = self._space.line[position]
        if cell == main:
            return Place(MAIN, position)
        changed = tuple(pair for pair in cell.values if pair not in main.values)
        variation = Variation(changed, cell.dependencies)
        return Place(variation, position) if variation in self.variations else None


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
