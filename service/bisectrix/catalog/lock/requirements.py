"""Turns a cell's releases, the user's `--with` and the script's imports into requirements."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bisectrix.catalog.index.archives import Archives
from bisectrix.catalog.index.files import CUTOFF_DELAY, File, Target, bundled_cuda, first_upload
from bisectrix.catalog.index.merged import MergedIndex
from bisectrix.catalog.index.metadata import Requirement, omitted_requirements, parse_requirements
from bisectrix.catalog.lock.resolver import NoSolution
from bisectrix.catalog.lock.snapshot import Relaxation, Snapshot
from bisectrix.knowledge import packages, pythons
from bisectrix.knowledge.names import distribution_of, oldest_release_for
from bisectrix.knowledge.versions import lenient_specifier
from bisectrix.model.errors import Unavailable


@dataclass(frozen=True)
class LockRequest:
    """All that a lock depends on, apart from the index. It is the lock's key in the cache."""

    target: Target
    cutoff: float  # a timestamp; infinity for today's dependencies, or if the release has no date
    requirements: tuple[str, ...]
    today: bool = False  # today's dependencies were asked for
    releases: Mapping[str, str] = field(default_factory=dict)  # the cell's, by distribution
    imports: tuple[str, ...] = ()
    optional_imports: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()  # installed if they can be
    pins: Mapping[str, str] = field(default_factory=dict)  # as in Cell
    cuda: str | None = None
    uses_gpu: bool = False
    installed: Mapping[str, File] = field(default_factory=dict)  # the preinstalled packages
    build_depth: int = 0  # 1 for the tools of a source build, 2 for those tools' own, and so on


class LockRequirements:
    """The requirements of one lock: the `required` ones, and the `optional` ones."""

    def __init__(self, request: LockRequest, index: MergedIndex, archives: Archives) -> None:
        self.request, self._index, self.archives = request, index, archives
        self._installed = request.installed
        self.notes: list[str] = []
        self.index_unreachable = False
        self.required = [Requirement(name, bounds=f"=={v}") for name, v in request.releases.items()]
        self.optional: list[Requirement] = []
        self._exact = dict(request.releases)
        self._cutoffs: dict[str, float] = {}
        self.pins = {name: pin for name, pin in request.pins.items() if name not in self._exact}
        for requirement in parse_requirements(request.requirements):
            if requirement.applies(request.target):
                self._add_requirement(requirement._replace(marker=""))
        self._add_imports()
        if (self.required or self.optional) and not self._installed:
            self.optional += parse_requirements(filter(self._is_available, request.tools))
            # A setuptools from before this Python may not even import on it.
            released = pythons.released(request.target.python).timestamp()
            self._cutoffs.setdefault("setuptools", max(request.cutoff, released))

    def snapshot(self) -> Snapshot:
        target, cutoff, exact = self.request.target, self.request.cutoff, self._exact | self.pins
        return Snapshot(self._index, target, cutoff, self._cutoffs, exact, self._installed)

    def exact_files(self) -> list[File]:
        """The files of the packages whose release is fixed."""
        return [file for name in self._exact for file in self.snapshot().candidates(name)]

    def pinned_by_later_releases(self) -> dict[str, Relaxation]:
        """Lifts the cut-off for what a release newer than it pins, as torch does a dozen wheels.

        CutoffRelaxer would reach the same result, but with a failed resolution for each.
        """
        later = (file for file in self.exact_files() if (file.uploaded or 0) > self.request.cutoff)
        needs = (each for file in later for each in self.archives.requirements([file]))
        names = (each.name for each in needs if each.exact and each.applies(self.request.target))
        return {name: Relaxation() for name in names if name not in self._installed}

    def assumed_by(self, files: Iterable[File]) -> list[Requirement]:
        """What these releases use without declaring it."""
        return [
            each._replace(bounds="") if self.request.today or each.name in self._exact else each
            for file in files
            if not file.is_preinstalled
            for each in omitted_requirements("assumes", file)
            if self._is_available(each.name)
        ]

    def _add_requirement(self, requirement: Requirement) -> None:
        request, package = self.request, packages.package_of(requirement.name)
        # The cell's release wins over the bounds, but the extras still count.
        if in_cell := [name for name in request.releases if packages.package_of(name) == package]:
            self.required.append(requirement._replace(name=in_cell[0], bounds=""))
            return
        name = self._distribution(requirement.name, requirement.bounds)
        self.required.append(requirement._replace(name=name))
        if requirement.exact:
            self._exact.setdefault(name, requirement.exact)
        elif name not in self._installed and request.cutoff != math.inf:
            # If only later releases meet it, it gets the cut-off of the first of them.
            bounds = lenient_specifier(requirement.bounds)
            files = [f for f in self._index.files(name) if not (f.parsed.is_prerelease or f.yanked)]
            first = first_upload(f for f in files if f.parsed in bounds and request.target.fit(f))
            if first and first > request.cutoff:
                self._cutoffs[name] = first + CUTOFF_DELAY

    def _add_imports(self) -> None:
        guesses = {module: distribution_of(module) for module in self.request.imports}
        named = {packages.package_of(each.name): each.name for each in self.required}
        # A required package that matches no import may provide one under another name. Installing
        # a stranger's distribution of that name would overwrite the module.
        unmatched = [name for package, name in named.items() if package not in guesses.values()]
        for module, package in guesses.items():
            if not package or package in named or any(self._provides(n, module) for n in unmatched):
                continue
            name = self._distribution(package, "")
            if not self._is_available(name):
                continue
            # With no Linux wheel at all, the guess may be a namesake, and must not make a hole.
            is_required = module not in self.request.optional_imports and (
                name in self._installed or any(f.glibc is not None for f in self._index.files(name))
            )
            # A test runner of the package's day may not even start on a later Python.
            oldest = oldest_release_for(name, self.request.target.python)
            if oldest and is_required and name not in self._installed:
                self._add_requirement(Requirement(name, bounds=f">={oldest}"))
            else:
                (self.required if is_required else self.optional).append(Requirement(name))

    def _provides(self, name: str, module: str) -> bool:
        files = [] if name in self._installed else self.snapshot().candidates(name)
        return self.archives.provides(files, module)

    def _distribution(self, package: str, bounds: str) -> str:
        cuda, cutoff = self.request.cuda, self.request.cutoff
        return choose_distribution(package, bounds, cuda, self._index, self._installed, cutoff)

    def _is_available(self, name: str) -> bool:
        try:
            return name in self._installed or bool(self._index.files(name))
        except Unavailable:
            if not self._installed:
                raise
        # An offline host: the module may well be preinstalled under another name.
        self.index_unreachable = True
        self.notes.append(f"The index cannot be reached, so {name} was not looked for.")
        return False


def choose_distribution(
    package: str,
    bounds: str,
    cuda: str | None,
    index: MergedIndex,
    installed: Mapping[str, File],
    cutoff: float = math.inf,
) -> str:
    """The name to install it under, which for CuPy depends on CUDA and on the date."""
    names = packages.distributions(package, cuda)
    if names == [package]:
        return package
    present = next((name for name in installed if packages.package_of(name) == package), None)
    if present and (present in names or cuda in (None, bundled_cuda(installed.values()))):
        return present
    specifier = lenient_specifier(bounds)
    for until, name in itertools.product((cutoff, math.inf), names):
        if any(f.parsed in specifier and (f.uploaded or 0) <= until for f in index.files(name)):
            return name
    raise NoSolution(f"{package}{bounds} has no wheel for CUDA {cuda or 'of any version'}.")
