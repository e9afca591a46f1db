"""Resolves requirements to files, coping with pins, damaged files and source archives."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from bisectrix.catalog.index.archives import UnusableFile
from bisectrix.catalog.index.files import File
from bisectrix.catalog.index.metadata import (
    Metadata,
    Requirement,
    omitted_requirements,
    parse_requirements,
)
from bisectrix.catalog.lock.relax_cutoff import CutoffRelaxer, Relaxations
from bisectrix.catalog.lock.requirements import LockRequirements
from bisectrix.catalog.lock.resolver import NoSolution, Solution, resolve
from bisectrix.knowledge import cuda, packages
from bisectrix.knowledge.tables import table
from bisectrix.knowledge.versions import lenient_specifier


class Solver:
    """For one lock. Its snapshot keeps the relaxations and unusable files of each earlier solve.

    `wheel_of` builds a source archive, or raises UnusableFile.
    """

    def __init__(self, wanted: LockRequirements, wheel_of: Callable[[File], File]) -> None:
        self._wanted, self._wheel_of = wanted, wheel_of
        self.snapshot = replace(wanted.snapshot(), relaxed=wanted.pinned_by_later_releases())
        self._built: dict[File, File] = {}

    def solve(self) -> Solution:
        wanted, required = self._wanted, self._wanted.required
        for name in self.snapshot.exact.keys() & {each.name for each in required}:
            if not self.snapshot.candidates(name):
                raise NoSolution(self.snapshot.why_no_wheel(name), [name])
        optional = list(dict.fromkeys([*wanted.assumed_by(wanted.exact_files()), *wanted.optional]))
        solution = self._solve_with_optional(required, optional)
        # A package that came in as a dependency may need an extra, or assume others: solve again.
        extras = list(self._cuda_extras(solution))
        assumed = [r for r in wanted.assumed_by(solution.files.values()) if r not in optional]
        if extras or assumed:
            solution = self._solve_with_optional([*required, *extras], [*assumed, *optional])
        asked = dict.fromkeys(each.name for each in [*assumed, *optional])
        if left_out := ", ".join(name for name in asked if name not in solution.files):
            wanted.notes.append(f"Left out, since it cannot be installed here: {left_out}.")
        return solution

    def is_forced(self, solution: Solution) -> bool:
        """Whether a pin breaks a bound that the request or some package declares."""
        pinned = {name: file for name, file in solution.files.items() if name in self._wanted.pins}
        return bool(pinned) and any(
            pinned[each.name].version not in lenient_specifier(each.bounds)
            for each in (*self._wanted.required, *self._declared(solution))
            if each.name in pinned
        )

    def _cuda_extras(self, solution: Solution) -> Iterator[Requirement]:
        """The extras by which packages such as JAX get their CUDA, or their CPU build."""
        asked = self._wanted.request.cuda
        on_cpu = asked == cuda.CPU or not (asked or self._wanted.request.uses_gpu)
        for name in table("packages")["extras"]:
            file = solution.files.get(name)
            if not file or file.is_preinstalled:
                continue
            offered = self._metadata(file).extras
            names = packages.extras_for_cuda(name, cuda.CPU if on_cpu else asked)
            if extra := next((each for each in names if each in offered), None):
                yield Requirement(name, f"[{extra}]", f"=={file.version}")
            elif asked and not on_cpu and not packages.system_libraries(name, file.version):
                raise NoSolution(f"{name} {file.version} has no extra for CUDA {asked}.")

    def _solve_with_optional(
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

    def _metadata(self, file: File) -> Metadata:
        """Empty for a preinstalled package, and for a source archive until it is built."""
        file = self._built.get(file, file)
        return self._wanted.archives.metadata(file) if file.is_wheel else Metadata.parse("")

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
                    self._built[file] = self._wheel_of(file)
                except UnusableFile as error:
                    self.snapshot.unusable[file.name] = str(error)

    def _attempt(self, requirements: Sequence[Requirement], relaxed: Relaxations) -> Solution:
        lines = list(map(self._for_uv, requirements))
        if not lines:
            return Solution({}, {})
        snapshot, disk = replace(self.snapshot, relaxed=relaxed), self._wanted.archives.disk
        while True:
            # Each time round, the snapshot hides one more unusable file.
            with contextlib.suppress(UnusableFile):
                return resolve(lines, snapshot, self._metadata_for_uv, disk.root / "uv")

    def _declared(self, solution: Solution) -> Iterator[Requirement]:
        for name, file in solution.files.items():
            for requirement in parse_requirements(self._metadata(file).requires):
                if requirement.applies(self.snapshot.target, solution.extras[name]):
                    yield requirement

    def _metadata_for_uv(self, file: File) -> Metadata:
        try:
            metadata = self._metadata(file)
        except UnusableFile as error:
            self.snapshot.unusable[file.filename if file.is_wheel else file.name] = str(error)
            raise
        undeclared = [] if file.is_preinstalled else omitted_requirements("undeclared", file)
        requires = [*parse_requirements(metadata.requires), *undeclared]
        return metadata._replace(requires=list(map(self._for_uv, requires)))

    def _for_uv(self, requirement: Requirement) -> str:
        """Every bound on a pinned package is ignored, so that the pin wins."""
        is_pinned = requirement.name in self._wanted.pins
        return str(requirement._replace(bounds="") if is_pinned else requirement)
