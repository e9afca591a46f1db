"""Expands a request into a Survey: the values of every axis, and the cells that they make."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bisectrix.catalog.index.history import ReleaseHistory
from bisectrix.catalog.index.metadata import Requirement, parse_requirements
from bisectrix.catalog.matrix.axes import oldest_first, platform_axes
from bisectrix.catalog.matrix.images import ImageTable
from bisectrix.catalog.matrix.package import choose_package
from bisectrix.catalog.matrix.pythons import allowed_pythons, choose_pythons, likeliest_python
from bisectrix.catalog.matrix.releases import ReleaseFinder, find
from bisectrix.inputs.requirements import range_of
from bisectrix.knowledge import packages
from bisectrix.knowledge.names import likely_packages
from bisectrix.knowledge.versions import lenient_specifier, major_minor, parse_version
from bisectrix.model.cell import CUDA, GCC, PYTHON, Cell, is_package_axis
from bisectrix.model.errors import BadInput
from bisectrix.model.notes import ForOperator
from bisectrix.model.plan import Release, Survey, Traits
from bisectrix.model.request import MAX_CELLS, JobRequest
from bisectrix_runner.contract import Language, Runner


class Expander:
    """For one request. `over` is the axis that a bisection goes along, and None in a grid."""

    def __init__(
        self,
        history: ReleaseHistory,
        images: ImageTable,
        request: JobRequest,
        traits: Traits,
        runners: Sequence[Runner],
    ) -> None:
        _check_size(request.axes.values())
        self._images, self._request, self._traits = images, request, traits
        self._preinstalled = runners[0].preinstalled if runners else None
        self._axes = platform_axes(request, images)
        cudas: Sequence[str | None] = self._axes.get(CUDA) or [None]
        self._finder = ReleaseFinder(history, request, traits, cudas, self._preinstalled)
        self._allowed_pythons = allowed_pythons(request.requires_python)
        self._notes: list[str] = []

    def survey(self) -> Survey:
        request, axes = self._request, self._axes
        package = self._package()
        over = None if request.is_grid else request.over or package
        releases = self._package_axes(package, over)
        own = releases[package] if package else []
        axes |= {name: self._axis_values(name, found, over) for name, found in releases.items()}
        if over and not is_package_axis(over):
            axes[over] = oldest_first(over, axes[over], self._images)
        if over == PYTHON and PYTHON not in request.axes and own and own[0].pythons:
            axes[PYTHON] = list(self._with_allowed_pythons(own)[0].pythons or own[0].pythons)
        # The package whose releases decide each cell's Python.
        leading = over if over and is_package_axis(over) else package
        line = self._with_allowed_pythons(releases[leading]) if leading else []
        python_of = self._pythons(leading, line)
        cells = self._cells(over)
        for cell in cells:
            if python := python_of.get(cell[leading] if leading else ""):
                cell[PYTHON] = python
        # A claim that names a release of the package is not about another axis.
        claims = {
            word: self._claimed_value(over, claim, word)
            for word, claim in (("good", request.good), ("bad", request.bad))
            if over and claim and (over == package or not find(own, claim))
        }
        supported = {release.version: release.pythons for release in line}
        return Survey(
            package=package,
            releases=tuple(own),
            over=over,
            cells=tuple(map(Cell.of, cells)),
            alternatives={
                n: tuple(v) for n, v in axes.items() if over and n != over and len(v) > 1
            },
            pythons={c[over]: supported[c[leading]] for c in cells} if over and leading else {},
            good=claims.get("good"),
            bad=claims.get("bad"),
            notes=tuple(self._notes),
        )

    def _package(self) -> str | None:
        request, package = self._request, choose_package(self._finder)
        if not package and (request.range or not (request.is_grid or request.over)):
            raise BadInput(
                "The script imports no package to bisect. Name one with --package, or another "
                "axis with --over, as in --over gcc.",
                "package",
            )
        if package and not request.package and len(likely_packages(self._traits)) > 1:
            self._notes.append(
                ForOperator(f"Of the imports, {package} is tested. --package names another.")
            )
        return package

    def _package_axes(self, package: str | None, over: str | None) -> dict[str, list[Release]]:
        """The releases on each axis that is a package."""
        request, finder = self._request, self._finder
        releases = {
            name: finder.releases(name, values, "axes")
            for name, values in request.axes.items()
            if is_package_axis(name)
        }
        if over and is_package_axis(over) and over != package and over not in releases:
            releases[over] = finder.releases(over, [], "over")
        if not package:
            return releases
        bounds = [request.range] if request.range else []
        bounded = [each for each in self._requirements_on(package) if each.bounds]
        if package in releases:
            inside = lenient_specifier(request.range or "")
            own = [release for release in releases[package] if release.version in inside]
            if not own:
                raise BadInput(
                    f"No release on the axis {package} is in the range {request.range!r}. Give "
                    "the axis or the range, not both.",
                    "range",
                )
        elif over == package or (request.is_grid and bounds):
            within = range_of(request, package)
            for each in bounded:
                if lenient_specifier(each.bounds) != lenient_specifier(within):
                    self._notes.append(f"{each} is ignored, since the job varies that package.")
            own = finder.releases(package, [within] if within else [], "range")
        else:
            own = [self._held_release(package, bounds or [each.bounds for each in bounded])]
        return releases | {package: own if CUDA in self._axes else self._choose_cuda(package, own)}

    def _requirements_on(self, package: str) -> list[Requirement]:
        every = parse_requirements(self._request.with_)
        return [each for each in every if packages.package_of(each.name) == package]

    def _held_release(self, package: str, bounds: list[str]) -> Release:
        """The package's one release, in a job that varies something else."""
        request, installed = self._request, self._finder.installed(package)
        # --bad may be about the axis that varies, as in --over gcc --bad 7.
        bad = None if request.bad in self._axes.get(request.over or "", []) else request.bad
        allowed = lenient_specifier(",".join([*bounds, f"=={bad}"] if bad else bounds))
        if installed and installed.version in allowed:
            return installed
        releases = self._finder.releases(package, bounds, "range")
        if bad and (claimed := find(releases, bad)):
            return claimed
        if bad:
            self._notes.append(f"{package} has no release {bad} in the range.")
        # The newest; but first it should be installable, then not yanked, then have that Python.
        asked = {major_minor(python) for python in self._axes.get(PYTHON, [])}
        newest = max(
            reversed(self._with_allowed_pythons(releases)),
            key=lambda r: (bool(r.pythons), not r.yanked, bool(asked & set(r.pythons))),
        )
        self._notes.append(
            ForOperator(f"{package} is held at {newest.version}. --bad names another release.")
        )
        return newest

    def _choose_cuda(self, package: str, releases: list[Release]) -> list[Release]:
        """Adds a cuda axis for a package such as CuPy, whose name on the index depends on it.

        The version must have the bad or newest release, and then as many others as possible.
        """
        if not packages.default_cudas(package) or self._finder.installed(package) in releases:
            return releases
        request = self._request
        needed = find(releases, request.bad or releases[-1].version) or releases[-1]
        named = [packages.cuda_of(each.name) for each in self._requirements_on(package)]
        built = {}
        for version in list(filter(None, named)) or packages.default_cudas(package):
            listed = {file.release for file in self._finder.history.files(package, [version])}
            built[version] = [r for r in releases if parse_version(r.version) in listed]
        best = max(built, key=lambda version: (needed in built[version], len(built[version])))
        self._axes[CUDA] = [best]
        self._notes.append(
            ForOperator(f"The builds of {package} for CUDA {best} are used. --cuda names another.")
        )
        return releases if request.range or package in request.axes else built[best]

    def _axis_values(self, name: str, releases: list[Release], over: str | None) -> list[str]:
        """A bisection uses the first value of each other axis, so those keep the user's order."""
        if over and name != over and len(values := self._request.axes.get(name, [])) > 1:
            releases = list(filter(None, (find(releases, value) for value in values)))
        return list(dict.fromkeys(release.version for release in releases))

    def _cells(self, over: str | None) -> list[dict[str, str]]:
        axes = self._axes
        if over:
            _check_size([axes[over]], "Narrow the range.")
            first = {name: values[0] for name, values in axes.items()}
            return [first | {over: value} for value in axes[over]]
        _check_size(axes.values())
        names = list(dict.fromkeys([*self._request.axes, *axes]))
        combinations = itertools.product(*(axes[name] for name in names))
        return [dict(zip(names, values, strict=True)) for values in combinations]

    def _with_allowed_pythons(self, releases: list[Release]) -> list[Release]:
        allowed = self._allowed_pythons
        return [replace(r, pythons=tuple(p for p in r.pythons if p in allowed)) for r in releases]

    def _pythons(self, package: str | None, line: list[Release]) -> dict[str, str]:
        """The Python for each release, or for "" with no package. Empty to leave the axis alone."""
        request = self._request
        asked = next(iter(self._axes.get(PYTHON, [])), None)
        if asked and (request.is_grid or PYTHON in (request.over, *request.axes) or not line):
            return {}
        if not line and not self._uses_python():
            return {}
        versions = [release.version for release in line] or [""]
        if self._preinstalled and asked in (None, self._preinstalled.python):
            return dict.fromkeys(versions, self._preinstalled.python)
        fallback = likeliest_python(self._allowed_pythons)
        if not package:
            return {"": fallback}
        chosen = choose_pythons(self._finder, self._axes, package, line, fallback)
        spans = [f"{p} from {next(group)}" for p, group in itertools.groupby(chosen, chosen.get)]
        if len(spans) > 1:
            used = ", ".join(spans)
            self._notes.append(f"No one Python has wheels for all these releases, so it is {used}.")
        return chosen

    def _uses_python(self) -> bool:
        request = self._request
        if request.language is Language.SHELL:
            return bool(request.with_ or self._traits.imports) or "python" in request.script
        return request.language is not Language.CUDA

    def _claimed_value(self, over: str, claim: str, word: str) -> str | None:
        """The value on the axis that `--good` or `--bad` means."""
        values = self._axes[over]
        if not is_package_axis(over):
            short = {
                GCC: claim.partition(".")[0],
                PYTHON: major_minor(claim),
                CUDA: major_minor(claim),
            }
            return next((value for value in values if value in (claim, short.get(over))), None)
        version, line = parse_version(claim), [parse_version(value) for value in values]
        if version in line:
            return values[line.index(version)]
        older = sum(each < version for each in line)
        if 0 < older < len(line):
            # The neighbour of which the claim should hold too: before a good one, after a bad one.
            value = values[older - 1] if word == "good" else values[older]
            self._notes.append(f"{over} {claim} is not among the releases, so {value} is used.")
            return value
        self._notes.append(f"The {word} release, {claim}, is outside the range.")
        return None


def _check_size(axes: Iterable[list[str]], hint: str = "Give fewer values, or bisect.") -> None:
    if (cells := math.prod(map(len, axes))) > MAX_CELLS:
        raise BadInput(f"That is {cells:,} cells, and the limit is {MAX_CELLS:,}. {hint}", "axes")
