"""When dependencies do not resolve at a release's date, tries later dates.

It looks for the earliest date that works, and then relaxes as few packages as it can.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from bisectrix.catalog.index.metadata import Requirement
from bisectrix.catalog.lock.resolver import NoSolution, Solution
from bisectrix.catalog.lock.snapshot import Relaxation, Snapshot

Relaxations = dict[str, Relaxation]  # by package


class CutoffRelaxer:
    """For one failed resolution.

    `attempt` resolves with some packages relaxed, or raises NoSolution. `declared` gives the
    requirements of a solution's packages. A suspect is a package that some failure has named.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        attempt: Callable[[Relaxations], Solution],
        declared: Callable[[Solution], Iterable[Requirement]],
    ) -> None:
        self._snapshot, self._attempt, self._declared = snapshot, attempt, declared
        self._suspects: set[str] = set()
        # The last attempt that worked. Each one is stricter than the one before.
        self._relaxed: Relaxations = {}
        self._solution = Solution({}, {})

    def solve(self, failure: NoSolution) -> tuple[Solution, Relaxations]:
        """Raises NoSolution if no date helps."""
        if not self._add_suspects(failure):
            raise failure
        # Does any date work? Yanked files and pre-releases are allowed only if none does without.
        any_kind = bool(self._relax_suspects(Relaxation(any_kind=False)))
        if any_kind and (lasting := self._relax_suspects(Relaxation())):
            raise lasting
        # The earliest date that works for all suspects together.
        self._find_earliest(
            self._suspects,
            math.inf,
            lambda date: not self._relax_suspects(Relaxation(date, any_kind)),
        )
        # Undo each relaxation that is not needed, or at least its unusual files.
        for name in self._adjustable():
            if not self._works(name, self._snapshot.relaxed.get(name)) and any_kind:
                self._works(name, self._relaxed[name]._replace(any_kind=False))
        # Of those that remain, some may not need as late a date as the others.
        if len(self._relaxed) > 1:
            for name in self._adjustable():
                self._tighten(name)
        return self._solution, self._relaxed

    def _add_suspects(self, failure: NoSolution) -> bool:
        """Returns whether there were any new ones."""
        new = failure.packages - self._snapshot.exact.keys() - self._suspects
        self._suspects |= new
        return bool(new)

    def _relax_suspects(self, relaxation: Relaxation) -> NoSolution | None:
        """Tries again while failures name new suspects. Returns the last failure, or None."""
        while True:
            relaxed = dict(self._snapshot.relaxed)
            for name in self._suspects:
                old = relaxed.get(name, Relaxation(self._snapshot.cutoff_of(name), any_kind=False))
                until = max(old.until, relaxation.until)
                relaxed[name] = Relaxation(until, old.any_kind or relaxation.any_kind)
            try:
                self._solution, self._relaxed = self._attempt(relaxed), relaxed
                return None
            except NoSolution as failure:
                if not self._add_suspects(failure):
                    return failure

    def _works(self, name: str, relaxation: Relaxation | None) -> bool:
        """Tries this change to one package, and keeps it if it resolves."""
        relaxed = {n: each for n, each in {**self._relaxed, name: relaxation}.items() if each}
        try:
            self._solution, self._relaxed = self._attempt(relaxed), relaxed
        except NoSolution:
            return False
        return True

    def _tighten(self, name: str) -> None:
        until, any_kind = self._relaxed[name]
        self._find_earliest(
            {name}, until, lambda date: self._works(name, Relaxation(date, any_kind))
        )

    def _find_earliest(self, names: set[str], high: float, works: Callable[[float], bool]) -> None:
        """A binary search below `high`, during which `names`, and so the dates, may grow."""
        low = -math.inf
        while dates := sorted({d for name in names for d in self._dates(name) if low < d < high}):
            middle = dates[len(dates) // 2]
            low, high = (low, middle) if works(middle) else (middle, high)

    def _dates(self, name: str) -> list[float]:
        """The package's cut-off, and the upload time of each later release."""
        cutoff = self._snapshot.cutoff_of(name)
        files = replace(self._snapshot, relaxed={name: Relaxation()}).candidates(name)
        return [cutoff, *(f.uploaded for f in files if f.uploaded and f.uploaded > cutoff)]

    def _adjustable(self) -> Iterator[str]:
        """The packages relaxed here, but for those that another requires at one exact release."""
        for name in sorted(self._relaxed):
            pinned = {each.name for each in self._declared(self._solution) if each.exact}
            if name not in pinned and self._relaxed[name] != self._snapshot.relaxed.get(name):
                yield name
