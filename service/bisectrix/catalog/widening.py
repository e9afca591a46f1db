"""Going past the cut-off as little as will do: in time first, then in the number of packages."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from bisectrix.catalog.metadata import Dependency
from bisectrix.catalog.offer import Offer, Opening
from bisectrix.catalog.resolver import NoSolution, Solution

Opened = dict[str, Opening]


class Widening:
    """`attempt` solves with those packages opened, or raises NoSolution."""

    def __init__(
        self,
        offer: Offer,
        attempt: Callable[[Opened], Solution],
        declared: Callable[[Solution], Iterable[Dependency]],
    ) -> None:
        self._offer, self._attempt, self._declared = offer, attempt, declared
        self._suspects: set[str] = set()
        self._opened: Opened = {}
        self._solution = Solution({}, {})

    def least(self, failure: NoSolution) -> tuple[Solution, Opened]:
        if not self._suspect(failure):
            raise failure
        any_kind = bool(self._open_suspects(Opening(any_kind=False)))
        if any_kind and (lasting := self._open_suspects(Opening())):
            raise lasting
        self._earliest(
            self._suspects, math.inf, lambda day: not self._open_suspects(Opening(day, any_kind))
        )
        for name in self._free():
            if not self._works(name, self._offer.opened.get(name)) and any_kind:
                self._works(name, self._opened[name]._replace(any_kind=False))
        if len(self._opened) > 1:
            for name in self._free():
                self._go_back(name)
        return self._solution, self._opened

    def _suspect(self, failure: NoSolution) -> bool:
        """Whether the failure names a package that none named before."""
        new = failure.packages - self._offer.exact.keys() - self._suspects
        self._suspects |= new
        return bool(new)

    def _open_suspects(self, opening: Opening) -> NoSolution | None:
        """Open every package that a failure names. Returns the failure that names no more."""
        while True:
            opened = dict(self._offer.opened)
            for name in self._suspects:
                least = opened.get(name, Opening(self._offer.cutoff(name), any_kind=False))
                until = max(least.until, opening.until)
                opened[name] = Opening(until, least.any_kind or opening.any_kind)
            try:
                self._solution, self._opened = self._attempt(opened), opened
                return None
            except NoSolution as failure:
                if not self._suspect(failure):
                    return failure

    def _works(self, name: str, opening: Opening | None) -> bool:
        opened = {n: each for n, each in {**self._opened, name: opening}.items() if each}
        try:
            self._solution, self._opened = self._attempt(opened), opened
        except NoSolution:
            return False
        return True

    def _go_back(self, name: str) -> None:
        until, any_kind = self._opened[name]
        self._earliest({name}, until, lambda day: self._works(name, Opening(day, any_kind)))

    def _earliest(self, names: set[str], high: float, works: Callable[[float], bool]) -> None:
        """A binary search, in which `names`, and so the days to try, may grow."""
        low = -math.inf
        while days := sorted({d for name in names for d in self._days(name) if low < d < high}):
            middle = days[len(days) // 2]
            low, high = (low, middle) if works(middle) else (middle, high)

    def _days(self, name: str) -> list[float]:
        """The cut-off, and each later moment at which the package's offer grew."""
        cutoff = self._offer.cutoff(name)
        files = replace(self._offer, opened={name: Opening()}).candidates(name)
        return [cutoff, *(f.uploaded for f in files if f.uploaded and f.uploaded > cutoff)]

    def _free(self) -> Iterator[str]:
        """The opened packages that leave a choice: another may need one at an exact release."""
        for name in sorted(self._opened):
            settled = {each.name for each in self._declared(self._solution) if each.exact}
            if name not in settled and self._opened[name] != self._offer.opened.get(name):
                yield name
