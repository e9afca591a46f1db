"""From a request to its releases and its cells."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bisectrix.catalog import pythons, rules
from bisectrix.catalog.axes import oldest_first, platform_axes
from bisectrix.catalog.files import Target, lenient_specifier, parse_version, series
from bisectrix.catalog.history import History
from bisectrix.catalog.index import Index
from bisectrix.catalog.metadata import dependencies
from bisectrix.catalog.subject import Subject, find
from bisectrix.catalog.systems import Systems
from bisectrix.model.cell import CUDA, GCC, PYTHON, Cell, is_package_axis
from bisectrix.model.errors import BadInput
from bisectrix.model.plan import Release, Survey, Traits
from bisectrix.model.request import MAX_CELLS, JobRequest
from bisectrix_runner.contract import Language, Runner


class Surveyor:
    """For one request."""

    def __init__(
        self,
        history: History,
        index: Index,
        systems: Systems,
        request: JobRequest,
        traits: Traits,
        runners: Sequence[Runner],
    ) -> None:
        _check_size([len(values) for values in request.axes.values()])
        self._history, self._systems, self._request, self._traits = (
            history,
            systems,
            request,
            traits,
        )
        self._preinstalled = runners[0].preinstalled if runners else None
        self._axes = platform_axes(request, systems)
        cudas: list[str | None] = [*self._axes.get(CUDA, [])] or [None]
        self._subject = Subject(history, index, request, traits, cudas, self._preinstalled)
        self._notes: list[str] = []

    def survey(self) -> Survey:
        request, axes = self._request, self._axes
        over_package = not request.is_grid and is_package_axis(request.over or "package")
        package = self._subject.package(varies=over_package)
        over = None if request.is_grid else request.over or package
        if not request.is_grid and not over:
            raise BadInput(
                "The script imports no package to bisect. Name one with --package, or another "
                "axis with --over, as in --over gcc.",
                "package",
            )
        if package and not request.package and len(rules.likely_packages(self._traits)) > 1:
            self._notes.append(f"Of the imports, {package} is tested. --package names another.")
        releases = self._package_axes(package, over)
        own = releases[package] if package else []
        if package and CUDA not in axes:
            own = self._choose_cuda(package, own)
        axes |= {name: [r.version for r in found] for name, found in releases.items()}
        self._keep_asked_order(releases, over)
        if over and not is_package_axis(over):
            axes[over] = oldest_first(over, axes[over], self._systems)
        if over == PYTHON and PYTHON not in request.axes and own and own[0].pythons:
            axes[PYTHON] = list(self._narrowed(own, package)[0].pythons or own[0].pythons)
        leading = over if over and is_package_axis(over) else package
        line = self._narrowed(releases[leading], leading) if leading else []
        python_of = self._pythons(line, over)
        if over is None:
            _check_size([len(values) for values in axes.values()])
            combinations = itertools.product(*axes.values())
            cells = [dict(zip(axes, values, strict=True)) for values in combinations]
        else:
            _check_size([len(axes[over])], "Narrow the range.")
            first = {name: values[0] for name, values in axes.items()}
            cells = [first | {over: value} for value in axes[over]]
        for cell in cells:
            if python := python_of.get(cell[leading] if leading else ""):
                cell[PYTHON] = python
        good, bad = self._claims(over, package, own) if over else (None, None)
        offered = {release.version: release.pythons for release in line}
        return Survey(
            package=package,
            releases=tuple(own),
            over=over,
            cells=tuple(map(Cell.of, cells)),
            alternatives={
                name: tuple(values)
                for name, values in axes.items()
                if over and name != over and len(values) > 1
            },
            pythons={c[over]: offered[c[leading]] for c in cells} if over and leading else {},
            good=good,
            bad=bad,
            notes=tuple(self._notes),
        )

    def _package_axes(self, package: str | None, over: str | None) -> dict[str, list[Release]]:
        request, subject = self._request, self._subject
        releases = {
            name: subject.releases(name, values, "axes")
            for name, values in request.axes.items()
            if is_package_axis(name)
        }
        if over and is_package_axis(over) and over != package and over not in releases:
            releases[over] = subject.releases(over, [], "over")
        if not package:
            return releases
        bounds = [request.range] if request.range else []
        if package in releases:
            inside = lenient_specifier(request.range or "")
            releases[package] = [r for r in releases[package] if r.version in inside]
            if not releases[package]:
                raise BadInput(
                    f"No release on the axis {package} is in the range {request.range!r}. Give "
                    "the axis or the range, not both.",
                    "range",
                )
        elif over == package or (request.is_grid and bounds):
            releases[package] = subject.releases(package, bounds, "range")
        else:
            releases[package] = [self._held(package, bounds)]
        return releases

    def _held(self, package: str, bounds: list[str]) -> Release:
        """The one release of a job that varies something else."""
        request, installed = self._request, self._subject.installed(package)
        bounds = bounds or [
            each.bounds
            for each in dependencies(request.with_)
            if each.bounds and rules.package_of(each.name) == package
        ]
        if installed and installed.version in lenient_specifier(",".join(bounds)):
            claim = (
                request.bad if request.bad not in self._axes.get(request.over or "", []) else None
            )
            if not claim or find([installed], claim):
                return installed
        releases = self._subject.releases(package, bounds, "range")
        if request.bad and (claimed := find(releases, request.bad)):
            return claimed
        if request.bad and request.bad not in self._axes.get(request.over or "", []):
            self._notes.append(f"{package} has no release {request.bad} in the range.")
        asked = {series(python) for python in self._axes.get(PYTHON, [])}
        newest = max(
            reversed(self._narrowed(releases, package)),
            key=lambda r: (bool(r.pythons), not r.yanked, bool(asked & set(r.pythons))),
        )
        self._notes.append(f"{package} is held at {newest.version}. --bad names another release.")
        return newest

    def _choose_cuda(self, package: str, releases: list[Release]) -> list[Release]:
        """Where the name on the index depends on CUDA, take the one with the most releases."""
        installed = self._subject.installed(package)
        if not rules.default_cudas(package) or (installed and installed in releases):
            return releases
        wanted = {parse_version(release.version) for release in releases}

        def coverage(version: str) -> int:
            return len(wanted & {file.release for file in self._history.files(package, [version])})

        self._axes[CUDA] = [best := max(rules.default_cudas(package), key=coverage)]
        self._notes.append(f"CUDA {best} has the most of these releases. --cuda names another.")
        return releases

    def _keep_asked_order(self, releases: Mapping[str, list[Release]], over: str | None) -> None:
        """The line has the first value of each alternative, so those stay as they were given."""
        for name, found in releases.items():
            if over and name != over and len(values := self._request.axes.get(name, [])) > 1:
                listed = filter(None, (find(found, value) for value in values))
                self._axes[name] = list(dict.fromkeys(release.version for release in listed))

    def _narrowed(self, releases: list[Release], package: str | None) -> list[Release]:
        """With only the Pythons that the script allows."""
        bounds = self._request.requires_python
        allowed = [python for python in pythons.known() if _admits(bounds, python)]
        if not allowed:
            raise BadInput(
                f"No Python that can be had meets {bounds!r}. Loosen requires-python.",
                "requires_python",
            )
        return [replace(r, pythons=tuple(p for p in r.pythons if p in allowed)) for r in releases]

    def _pythons(self, line: list[Release], over: str | None) -> dict[str, str]:
        """The Python for each release of the line, or for "" if there is no package."""
        request, asked = self._request, self._axes.get(PYTHON, [])
        varies = PYTHON in request.axes or over == PYTHON
        if varies or (asked and (request.is_grid or len(line) < 2)):
            return {}
        if not line and not self._uses_python():
            return {}
        if not asked and self._preinstalled:
            return dict.fromkeys([r.version for r in line] or [""], self._preinstalled.python)
        allowed = [p for p in pythons.known() if _admits(request.requires_python, p)]
        self._narrowed([], None)
        fallback = pythons.likeliest(allowed, None)
        if not line:
            return {"": fallback}
        wanted = asked[0] if asked else None
        if wanted and request.reported and not any(series(wanted) in r.pythons for r in line):
            wanted = None
        common = self._companions_pythons()
        line = [
            replace(r, pythons=tuple(p for p in r.pythons if p in common) or r.pythons)
            for r in line
        ]
        chosen = pythons.assign(line, wanted, fallback)
        runs = [(python, list(group)) for python, group in itertools.groupby(chosen, chosen.get)]
        if len(runs) > 1:
            spans = ", ".join(f"{python} from {versions[0]}" for python, versions in runs)
            self._notes.append(f"The releases have no wheels for one Python: it is {spans}.")
        return chosen

    def _companions_pythons(self) -> set[str]:
        """The Pythons for which all else that the script needs has wheels."""
        common = set(pythons.known())
        bounds = {
            name: ""
            for module in self._traits.imports
            if module not in self._traits.optional_imports
            and (name := rules.distribution_of(module))
        }
        bounds |= {each.name: each.bounds for each in dependencies(self._request.with_)}
        for name, text in bounds.items():
            specifier, values = lenient_specifier(text), self._axes.get(name)
            files = [
                file
                for file in self._history.files(name, self._subject.cudas)
                if (any(map(file.is_release, values)) if values else file.release in specifier)
            ]
            common = common.intersection(pythons.with_wheels(files)) or common
        return common

    def _uses_python(self) -> bool:
        request = self._request
        if request.language is Language.SHELL:
            return bool(request.with_ or self._traits.imports) or "python" in request.script
        return request.language is not Language.CUDA

    def _claims(
        self, over: str, package: str | None, own: list[Release]
    ) -> tuple[str | None, str | None]:
        values = self._axes[over]

        def on_line(claim: str | None, word: str) -> str | None:
            if not claim or (over != package and find(own, claim)):
                return None
            if not is_package_axis(over):
                spelt = {GCC: claim.partition(".")[0], PYTHON: series(claim), CUDA: series(claim)}
                return next((v for v in values if v in (claim, spelt.get(over))), None)
            version, line = parse_version(claim), [parse_version(value) for value in values]
            if version in line:
                return values[line.index(version)]
            below = sum(each < version for each in line)
            if 0 < below < len(line):
                value = values[below - (word == "good")]
                self._notes.append(f"{over} {claim} is not among the releases: {value} stands in.")
                return value
            self._notes.append(f"The {word} release, {claim}, is outside the range.")
            return None

        return on_line(self._request.good, "good"), on_line(self._request.bad, "bad")


def _admits(requires_python: str | None, python: str) -> bool:
    return Target(python).allows(requires_python) or Target(f"{python}.0").allows(requires_python)


def _check_size(lengths: list[int], cure: str = "Give fewer values, or bisect.") -> None:
    if (cells := math.prod(lengths)) > MAX_CELLS:
        raise BadInput(f"That is {cells:,} cells, and the limit is {MAX_CELLS:,}. {cure}", "axes")
