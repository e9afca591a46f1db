"""Resolves requirements to files, coping with pins, damaged files and source archives."""

import contextlib
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from bisectrix.catalog.index.archives import Archives
from bisectrix.catalog.index.downloads import UnusableFile
from bisectrix.catalog.index.files import File
from bisectrix.catalog.index.metadata import (
    Metadata,
    Requirement,
    omitted_requirements,
    parse_requirements,
)
from bisectrix.catalog.index.snapshot import Snapshot
from bisectrix.catalog.lock.relax_cutoff import CutoffRelaxer, Relaxations
from bisectrix.catalog.lock.resolver import NoSolution, Solution, resolve
from bisectrix.knowledge.versions import lenient_specifier


@dataclass
class Solver:
    """For one lock. Its snapshot keeps the relaxations and unusable files of each earlier solve."""

    snapshot: Snapshot
    pins: Container[str]  # packages on which every bound is ignored, so that the pin wins
    archives: Archives
    uv_cache: Path
    wheel_of: Callable[[File], File]  # of a source archive; raises UnusableFile
    _built: dict[File, File] = field(default_factory=dict)

    def solve_with_optional(
        self, required: list[Requirement], optional: list[Requirement]
    ) -> Solution:
        """Adds the optional requirements that fit, first come first. They move no cut-off."""
        if not optional:
            return self._solve(required, relax=True)
        with contextlib.suppress(NoSolution):
            return self._solve([*required, *optional])
        solution = self._solve(required, relax=True)
        with contextlib.suppress(NoSolution):
            return self._solve([*required, *optional])
        accepted = list(required)
        for each in optional:
            with contextlib.suppress(NoSolution):
                solution = self._solve([*accepted, each])
                accepted.append(each)
        return solution

    def metadata(self, file: File) -> Metadata:
        """Empty for a preinstalled package, and for a source archive until it is built."""
        file = self._built.get(file, file)
        return self.archives.metadata(file) if file.is_wheel else Metadata.parse("")

    def is_forced(self, solution: Solution, requirements: Sequence[Requirement]) -> bool:
        """Whether a pin breaks a bound that the request or some package declares."""
        pinned = {name: file for name, file in solution.files.items() if name in self.pins}
        return bool(pinned) and any(
            pinned[each.name].version not in lenient_specifier(each.bounds)
            for each in (*requirements, *self._declared(solution))
            if each.name in pinned
        )

    def _solve(self, requirements: Sequence[Requirement], *, relax: bool = False) -> Solution:
        attempt = partial(self._attempt, requirements)
        while True:
            relaxed = dict(self.snapshot.relaxed)
            try:
                solution = attempt(relaxed)
            except NoSolution as failure:
                if not relax:
                    raise
                relaxer = CutoffRelaxer(self.snapshot, attempt, self._declared)
                solution, relaxed = relaxer.solve(failure)
            # An archive's requirements are known only once it is built, so then solve again.
            unbuilt = [f for f in solution.files.values() if f.is_source and f not in self._built]
            if not unbuilt:
                self.snapshot = replace(self.snapshot, relaxed=relaxed)
                return solution
            for file in unbuilt:
                try:
                    self._built[file] = self.wheel_of(file)
                except UnusableFile as error:
                    self.snapshot.unusable[file.name] = str(error)

    def _attempt(self, requirements: Sequence[Requirement], relaxed: Relaxations) -> Solution:
        lines = list(map(self._for_uv, requirements))
        if not lines:
            return Solution({}, {})
        snapshot = replace(self.snapshot, relaxed=relaxed)
        while True:
            # Each time round, the snapshot hides one more unusable file.
            with contextlib.suppress(UnusableFile):
                return resolve(lines, snapshot, self._metadata_for_uv, self.uv_cache)

    def _declared(self, solution: Solution) -> Iterator[Requirement]:
        for name, file in solution.files.items():
            for requirement in parse_requirements(self.metadata(file).requires):
                if requirement.applies(self.snapshot.target, solution.extras[name]):
                    yield requirement

    def _metadata_for_uv(self, file: File) -> Metadata:
        try:
            metadata = self.metadata(file)
        except UnusableFile as error:
            self.snapshot.unusable[file.filename if file.is_wheel else file.name] = str(error)
            raise
        undeclared = [] if file.is_preinstalled else omitted_requirements("undeclared", file)
        requires = [*parse_requirements(metadata.requires), *undeclared]
        return metadata._replace(requires=list(map(self._for_uv, requires)))

    def _for_uv(self, requirement: Requirement) -> str:
        return str(
            requirement._replace(bounds="") if requirement.name in self.pins else requirement
        )
