"""Decides which package a request is about."""

from bisectrix.catalog.index.metadata import parse_requirements
from bisectrix.catalog.matrix.releases import ReleaseFinder
from bisectrix.knowledge.names import distribution_of, likely_packages, supporting_rank
from bisectrix.knowledge.packages import package_of
from bisectrix.knowledge.versions import lenient_specifier, parse_version
from bisectrix.model.cell import is_package_axis
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.notes import ForOperator


def choose_package(finder: ReleaseFinder) -> str | None:
    """The one that the request names, else the likeliest of the imports and `--with`."""
    request = finder.request
    if request.package:
        return request.package
    needs_releases = bool(request.range or not (request.is_grid or request.over))
    package = _guess(finder, needs_releases)
    if not package and needs_releases:
        raise BadInput(
            "The script imports no package to bisect. Name one with --package, or another "
            "axis with --over, as in --over gcc.",
            "package",
        )
    if package and len(likely_packages(finder.traits)) > 1:
        note = f"Of the imports, {package} is tested. --package names another."
        finder.notes.append(ForOperator(note))
    return package


def _guess(finder: ReleaseFinder, needs_releases: bool) -> str | None:
    request = finder.request
    if request.over and is_package_axis(request.over):
        return request.over
    requirements = parse_requirements(request.with_)
    required = [package_of(each.name) for each in requirements]
    imported = _imported(finder, required)
    # One that the user holds at an exact release is the least likely to be meant.
    pinned = {package_of(each.name) for each in requirements if each.exact}
    candidates = sorted(dict.fromkeys([*imported, *required]), key=lambda name: name in pinned)
    axes = [name for name in request.axes if is_package_axis(name)]
    if axes and (not request.range or not candidates):
        return next((name for name in candidates if name in axes), axes[0])
    if not needs_releases and not request.bad:
        return next((n for n in candidates if finder.installed(n) or _is_listed(finder, n)), None)
    if listed := [name for name in candidates if _is_listed(finder, name)]:
        peers = {name for name in imported if name not in pinned and not supporting_rank(name)}
        return _likeliest(finder, listed, peers)
    if installed := [name for name in candidates if finder.installed(name)]:
        return installed[0]
    if candidates and needs_releases:
        raise finder.unknown_package(candidates[0], "package")
    return None


def _likeliest(finder: ReleaseFinder, listed: list[str], peers: set[str]) -> str:
    """The first of those whose releases match the request best.

    `peers` are imports that nothing else ranks. Of those, one that depends on another is chosen,
    since the search of its releases can still blame the dependency.
    """
    scores = {name: _match_with_request(finder, name) for name in listed}
    best = [name for name in listed if scores[name] == max(scores.values())]
    tied = [name for name in best if name in peers]
    if len(tied) < 2 or tied[0] != best[0]:
        return best[0]
    requirements = (
        r for name in tied for r in finder.indexes.archives.requirements(finder.files(name))
    )
    depended_on = {each.name for each in requirements if not each.marker}
    return next((name for name in tied if name not in depended_on), best[0])


def _match_with_request(finder: ReleaseFinder, package: str) -> tuple[bool, int]:
    """Whether it has a release in `--range`; then, how many of `--good` and `--bad` it has."""
    request, versions = finder.request, {file.release for file in finder.files(package)}
    bounds = lenient_specifier(request.range or "")
    claims = [parse_version(claim) for claim in (request.good, request.bad) if claim]
    return any(each in bounds for each in versions), len(versions.intersection(claims))


def _imported(finder: ReleaseFinder, required: list[str]) -> list[str]:
    """The packages of the imports. One from `--with` or a folder may have another name."""
    guesses = likely_packages(finder.traits)
    modules = {distribution_of(module): module for module in finder.traits.imports}
    in_folder = finder.indexes.main.names()

    def provider(guess: str) -> str:
        if guess in required or finder.installed(guess):
            return guess
        for name in [*required, *([] if guess in in_folder else in_folder)]:
            if name not in guesses and not finder.installed(name):
                files = finder.indexes.files(name, [None])
                if finder.indexes.archives.provides(files, modules[guess]):
                    return package_of(name)
        return package_of(guess)

    return [provider(guess) for guess in guesses]


def _is_listed(finder: ReleaseFinder, package: str) -> bool:
    try:
        return bool(finder.files(package))
    except Unavailable:
        # A grid on preinstalled packages must work offline.
        if not finder.preinstalled or finder.request.range or not finder.request.is_grid:
            raise
        return False
