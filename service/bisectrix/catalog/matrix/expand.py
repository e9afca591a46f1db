"""Expands a request into a Survey: the values of every axis, and the cells that they make."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bisectrix.catalog.index.indexes import Indexes
from bisectrix.catalog.index.metadata import Requirement, parse_requirements
from bisectrix.catalog.matrix.axes import oldest_first, platform_axes
from bisectrix.catalog.matrix.images import ImageTable
from bisectrix.catalog.matrix.package import choose_package
from bisectrix.catalog.matrix.pythons import allowed_pythons, choose_pythons
from bisectrix.catalog.matrix.releases import ReleaseFinder, find
from bisectrix.inputs.requirements import range_of
from bisectrix.knowledge import packages
from bisectrix.knowledge.versions import lenient_specifier, major_minor, parse_version
from bisectrix.model.cell import CUDA, GCC, PYTHON, Cell, is_package_axis
from bisectrix.model.errors import BadInput
from bisectrix.model.notes import ForOperator
from bisectrix.model.plan import Release, Survey, Traits
from bisectrix.model.request import MAX_CELLS, JobRequest
from bisectrix_runner.contract import Runner


def expand(
    indexes: Indexes,
    images: ImageTable,
    request: JobRequest,
    traits: Traits,
    runners: Sequence[Runner],
) -> Survey:
    """Throughout, `over` is the axis that a bisection goes along, and None in a grid."""
    _check_size(request.axes.values())
    axes, allowed = platform_axes(request, images), allowed_pythons(request.requires_python)
    preinstalled = runners[0].preinstalled if runners else None
    finder = ReleaseFinder(indexes, request, traits, preinstalled, axes, notes=[])
    package = choose_package(finder)
    over = None if request.is_grid else request.over or package
    releases = _package_axes(finder, package, over)
    own = releases[package] if package else []
    for name, found in releases.items():
        # A bisection uses the first value of each other axis, so those keep the user's order.
        if over and name != over and len(values := request.axes.get(name, [])) > 1:
            found = list(filter(None, (find(found, value) for value in values)))
        axes[name] = list(dict.fromkeys(release.version for release in found))
    if over and not is_package_axis(over):
        axes[over] = oldest_first(over, axes[over], images)
    if over == PYTHON and PYTHON not in request.axes and own and own[0].pythons:
        axes[PYTHON] = [one for one in own[0].pythons if one in allowed] or list(own[0].pythons)
    # The package whose releases decide each cell's Python.
    leading = over if over and is_package_axis(over) else package
    line = _with_allowed_pythons(request, releases[leading]) if leading else []
    python_of = choose_pythons(finder, leading, line, allowed)
    cells = _cells(finder, over)
    for cell in cells:
        if python := python_of.get(cell[leading] if leading else ""):
            cell[PYTHON] = python
    # A claim that names a release of the package is not about another axis.
    claims = {
        word: _claimed_value(finder, over, claim, word)
        for word, claim in (("good", request.good), ("bad", request.bad))
        if over and claim and (over == package or not find(own, claim))
    }
    supported = {release.version: release.pythons for release in line}
    return Survey(
        package=package,
        releases=tuple(own),
        over=over,
        cells=tuple(map(Cell.of, cells)),
        alternatives={n: tuple(v) for n, v in axes.items() if over and n != over and len(v) > 1},
        pythons={c[over]: supported[c[leading]] for c in cells} if over and leading else {},
        good=claims.get("good"),
        bad=claims.get("bad"),
        notes=tuple(finder.notes),
    )


def _package_axes(
    finder: ReleaseFinder, package: str | None, over: str | None
) -> dict[str, list[Release]]:
    """The releases on each axis that is a package."""
    request = finder.request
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
    bounded = [each for each in _requirements_on(request, package) if each.bounds]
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
                finder.notes.append(f"{each} is ignored, since the job varies that package.")
        own = finder.releases(package, [within] if within else [], "range")
    else:
        own = [_held_release(finder, package, bounds or [each.bounds for each in bounded])]
    return releases | {package: own if CUDA in finder.axes else _choose_cuda(finder, package, own)}


def _requirements_on(request: JobRequest, package: str) -> list[Requirement]:
    return [r for r in parse_requirements(request.with_) if packages.package_of(r.name) == package]


def _held_release(finder: ReleaseFinder, package: str, bounds: list[str]) -> Release:
    """The package's one release, in a job that varies something else."""
    request, installed = finder.request, finder.installed(package)
    # --bad may be about the axis that varies, as in --over gcc --bad 7.
    bad = None if request.bad in finder.axes.get(request.over or "", []) else request.bad
    allowed = lenient_specifier(",".join([*bounds, f"=={bad}"] if bad else bounds))
    if installed and installed.version in allowed:
        return installed
    releases = finder.releases(package, bounds, "range")
    if bad and (claimed := find(releases, bad)):
        return claimed
    if bad:
        finder.notes.append(f"{package} has no release {bad} in the range.")
    # The newest; but first it should be installable, then not yanked, then have that Python.
    asked = {major_minor(python) for python in finder.axes.get(PYTHON, [])}
    newest = max(
        reversed(_with_allowed_pythons(request, releases)),
        key=lambda r: (bool(r.pythons), not r.yanked, bool(asked & set(r.pythons))),
    )
    note = f"{package} is held at {newest.version}. --bad names another release."
    finder.notes.append(ForOperator(note))
    return newest


def _choose_cuda(finder: ReleaseFinder, package: str, releases: list[Release]) -> list[Release]:
    """Adds a cuda axis for a package such as CuPy, whose name on the index depends on it.

    The version must have the bad or newest release, and then as many others as possible.
    """
    if not packages.default_cudas(package) or finder.installed(package) in releases:
        return releases
    request = finder.request
    needed = find(releases, request.bad or releases[-1].version) or releases[-1]
    named = [packages.cuda_of(each.name) for each in _requirements_on(request, package)]
    built = {}
    for version in list(filter(None, named)) or packages.default_cudas(package):
        listed = {file.release for file in finder.indexes.files(package, [version])}
        built[version] = [r for r in releases if parse_version(r.version) in listed]
    best = max(built, key=lambda version: (needed in built[version], len(built[version])))
    finder.axes[CUDA] = [best]
    note = f"The builds of {package} for CUDA {best} are used. --cuda names another."
    finder.notes.append(ForOperator(note))
    return releases if request.range or package in request.axes else built[best]


def _cells(finder: ReleaseFinder, over: str | None) -> list[dict[str, str]]:
    axes = finder.axes
    if over:
        _check_size([axes[over]], "Narrow the range.")
        first = {name: values[0] for name, values in axes.items()}
        return [first | {over: value} for value in axes[over]]
    _check_size(axes.values())
    names = list(dict.fromkeys([*finder.request.axes, *axes]))
    combinations = itertools.product(*(axes[name] for name in names))
    return [dict(zip(names, values, strict=True)) for values in combinations]


def _with_allowed_pythons(request: JobRequest, releases: list[Release]) -> list[Release]:
    allowed = allowed_pythons(request.requires_python)
    return [replace(r, pythons=tuple(p for p in r.pythons if p in allowed)) for r in releases]


def _claimed_value(finder: ReleaseFinder, over: str, claim: str, word: str) -> str | None:
    """The value on the axis that `--good` or `--bad` means."""
    values = finder.axes[over]
    if not is_package_axis(over):
        short = {GCC: claim.partition(".")[0], PYTHON: major_minor(claim), CUDA: major_minor(claim)}
        return next((value for value in values if value in (claim, short.get(over))), None)
    version, line = parse_version(claim), [parse_version(value) for value in values]
    if version in line:
        return values[line.index(version)]
    older = sum(each < version for each in line)
    if 0 < older < len(line):
        # The neighbour of which the claim should hold too: before a good one, after a bad one.
        value = values[older - 1] if word == "good" else values[older]
        finder.notes.append(f"{over} {claim} is not among the releases, so {value} is used.")
        return value
    finder.notes.append(f"The {word} release, {claim}, is outside the range.")
    return None


def _check_size(axes: Iterable[list[str]], hint: str = "Give fewer values, or bisect.") -> None:
    if (cells := math.prod(map(len, axes))) > MAX_CELLS:
        raise BadInput(f"That is {cells:,} cells, and the limit is {MAX_CELLS:,}. {hint}", "axes")
