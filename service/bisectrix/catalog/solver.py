"""Solving requirements on a day, and going past that day as little as will do."""

import math
import re
from collections.abc import Callable, Container, Iterator, Sequence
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
                solution = self._widened(requirements, opened, failure)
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
        self, requirements: Sequence[Dependency], opened: dict[str, Opening], failure: NoSolution
    ) -> Solution:
        """Open every package that a failure names until there is none, then close what can be."""
        before = dict(opened)
        while True:
            named = set(re.findall(r"[a-z0-9][a-z0-9-]*", str(failure))) & self.consulted
            closed = {n for n in named if n not in self.offer.exact and opened.get(n) != Opening()}
            if not closed:
                raise failure
            opened |= dict.fromkeys(sorted(closed), Opening())
            try:
                solution = self._attempt(requirements, opened)
                break
            except NoSolution as next_failure:
                failure = next_failure

        def works(name: str, opening: Opening | None) -> bool:
            nonlocal solution
            trial = {n: each for n, each in {**opened, name: opening}.items() if each}
            try:
                solution = self._attempt(requirements, trial)
            except NoSolution:
                return False
            opened.clear()
            opened.update(trial)
            return True

        widened = [name for name in opened if opened[name] != before.get(name)]
        fixed = {each.name for each in self.declared(solution) if each.exact}
        needed = [n for n in widened if n in fixed or not works(n, before.get(n))]
        for name in needed:
            if name not in {each.name for each in self.declared(solution) if each.exact}:
                any_kind = not works(name, Opening(any_kind=False))
                dates = self._dates(name)
                low, high = 0, len(dates)
                while low < high:
                    middle = (low + high) // 2
                    if works(name, Opening(dates[middle], any_kind)):
                        high = middle
                    else:
                        low = middle + 1
        return solution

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
