"""Solving requirements on a day, and going past that day as little as will do."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace

from bisectrix.catalog import rules
from bisectrix.catalog.archives import Archives, Unusable
from bisectrix.catalog.files import File, lenient_specifier
from bisectrix.catalog.metadata import Dependency, Metadata, dependencies
from bisectrix.catalog.offer import Offer, Opening
from bisectrix.catalog.resolver import NoSolution, Resolver, Solution, View

_NOTHING = Metadata.parse("")


class Solver:
    """For one lock. `build` makes a wheel of a source archive, or raises Unusable."""

    def __init__(
        self,
        offer: Offer,
        pins: Container[str],
        resolver: Resolver,
        archives: Archives,
        build: Callable[[File], File],
    ) -> None:
        self.unusable: dict[str, str] = {}
        self.offer = replace(offer, unusable=self.unusable)
        self.consulted: set[str] = set()
        self._pins, self._resolver, self._archives, self._build = pins, resolver, archives, build
        self._built: dict[File, File] = {}

    def solve(self, requirements: Sequence[Dependency], *, widen: bool = True) -> Solution:
        while True:
            opened = dict(self.offer.opened)
            try:
                solution = self._attempt(requirements, opened)
            except NoSolution as failure:
                if not widen:
                    raise
                solution, opened = self._widened(requirements, failure)
            # An archive's requirements are known only once it is built.
            unbuilt = [f for f in solution.files.values() if f.is_source and f not in self._built]
            if not unbuilt:
                self.offer = replace(self.offer, opened=opened)
                return solution
            for file in unbuilt:
                try:
                    self._built[file] = self._build(file)
                except Unusable as error:
                    self.unusable[file.name] = str(error)

    def metadata(self, file: File) -> Metadata:
        file = self._built.get(file, file)
        return self._archives.metadata(file) if file.is_wheel else _NOTHING

    def declared(self, solution: Solution) -> Iterator[Dependency]:
        for name, file in solution.files.items():
            for dependency in dependencies(self.metadata(file).requires):
                if dependency.applies(self.offer.target, solution.extras[name]):
                    yield dependency

    def is_forced(self, solution: Solution, requirements: Sequence[Dependency]) -> bool:
        pinned = {name: file for name, file in solution.files.items() if name in self._pins}
        return bool(pinned) and any(
            pinned[each.name].version not in lenient_specifier(each.bounds)
            for each in (*requirements, *self.declared(solution))
            if each.name in pinned
        )

    def _widened(
        self, requirements: Sequence[Dependency], failure: NoSolution
    ) -> tuple[Solution, dict[str, Opening]]:
        """Open what it takes to find a solution, then close again all that can be closed."""
        before = self.offer.opened
        solution, opened = self._opened_wide(requirements, failure)

        def works(changes: Mapping[str, Opening | None]) -> bool:
            nonlocal solution, opened
            trial = {name: each for name, each in {**opened, **changes}.items() if each}
            try:
                solution, opened = self._attempt(requirements, trial), trial
            except NoSolution:
                return False
            return True

        def go_back(names: list[str]) -> None:
            dates = sorted({date for name in names for date in self._dates(name)})
            dates = [date for date in dates if date < max(opened[name].until for name in names)]
            low, high = 0, len(dates)
            while low < high:
                middle = (low + high) // 2
                until = {name: max(dates[middle], self.offer.cutoff(name)) for name in names}
                if works({name: opened[name]._replace(until=until[name]) for name in names}):
                    high = middle
                else:
                    low = middle + 1

        def unsettled() -> list[str]:
            """One that another package needs at an exact release leaves nothing to choose."""
            settled = {each.name for each in self.declared(solution) if each.exact}
            return [n for n in opened if opened[n] != before.get(n) and n not in settled]

        if not works(dict.fromkeys(unsettled(), Opening(any_kind=False))):
            for name in unsettled():
                works({name: Opening(any_kind=False)})
        go_back(unsettled())
        for name in unsettled():
            works({name: before.get(name)})
        if len(left := unsettled()) > 1:
            for name in left:
                go_back([name])
        return solution, opened

    def _opened_wide(
        self, requirements: Sequence[Dependency], failure: NoSolution
    ) -> tuple[Solution, dict[str, Opening]]:
        """Open each package that a failure names, until there is no failure or no such package."""
        opened = dict(self.offer.opened)
        while True:
            named = (failure.packages & self.consulted) - self.offer.exact.keys()
            closed = sorted(name for name in named if opened.get(name) != Opening())
            if not closed:
                raise failure
            opened |= dict.fromkeys(closed, Opening())
            try:
                return self._attempt(requirements, opened), opened
            except NoSolution as next_failure:
                failure = next_failure

    def _dates(self, name: str) -> list[float]:
        """The cut-off, and each later moment at which the package's offer grew."""
        cutoff = self.offer.cutoff(name)
        everything = replace(self.offer, opened={name: Opening()}).candidates(name)
        later = {file.uploaded for file in everything if file.uploaded and file.uploaded > cutoff}
        return [] if cutoff == math.inf else [cutoff, *sorted(later)]

    def _attempt(self, requirements: Sequence[Dependency], opened: dict[str, Opening]) -> Solution:
        lines = [str(self._unbounded(each)) for each in requirements]
        if not lines:
            return Solution({}, {})
        while True:
            view = View(replace(self.offer, opened=opened).candidates, self._shown_metadata)
            try:
                return self._resolver.resolve(lines, self.offer.target, view)
            except Unusable:
                continue
            finally:
                self.consulted.update(list(view.shown))

    def _shown_metadata(self, file: File) -> Metadata:
        try:
            metadata = self.metadata(file)
        except Unusable as error:
            self.unusable[file.filename if file.is_wheel else file.name] = str(error)
            raise
        every = dependencies(metadata.requires) + (rules.undeclared(file) if file.filename else [])
        return metadata._replace(requires=[str(self._unbounded(each)) for each in every])

    def _unbounded(self, dependency: Dependency) -> Dependency:
        return dependency._replace(bounds="") if dependency.name in self._pins else dependency
