"""Chooses the Python for each release, so that it changes as seldom as the wheels allow.

That is the Python with wheels for the most releases, and among equals the newest that existed at
the oldest of them. One that is too old for the script is skipped wherever there is a newer one.
"""

import itertools
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import replace
from datetime import datetime

from bisectrix.catalog.index.files import CUTOFF_DELAY, File, Target, first_upload
from bisectrix.catalog.index.metadata import omitted_requirements, parse_requirements
from bisectrix.catalog.matrix.releases import ReleaseFinder
from bisectrix.knowledge import pythons
from bisectrix.knowledge.names import distribution_of
from bisectrix.knowledge.versions import lenient_specifier, major_minor, numbers
from bisectrix.model.cell import PYTHON
from bisectrix.model.errors import BadInput
from bisectrix.model.plan import Release
from bisectrix_runner.contract import Language


def allowed_pythons(bounds: str | None) -> list[str]:
    """Those of which the first or the newest patch release meets `requires-python`."""
    allowed = [
        python
        for python in pythons.known()
        if Target(python).allows(bounds) or Target(f"{python}.0").allows(bounds)
    ]
    if not allowed:
        message = f"No available Python meets {bounds!r}. Loosen requires-python."
        raise BadInput(message, "requires_python")
    return allowed


def _likeliest(candidates: Iterable[str], uploaded: datetime | None = None) -> str:
    """The newest that existed at the time; with no time, the nearest to our own."""
    ordered = sorted(candidates, key=numbers)
    if uploaded is None:
        return nearest(reversed(ordered), pythons.OWN)
    return next((p for p in reversed(ordered) if pythons.released(p) <= uploaded), ordered[0])


def choose_pythons(
    finder: ReleaseFinder, package: str | None, line: list[Release], allowed: list[str]
) -> dict[str, str]:
    """The Python for each release, or for "" with no package. Empty to leave the axis alone."""
    request, preinstalled = finder.request, finder.preinstalled
    asked = next(iter(finder.axes.get(PYTHON, [])), None)
    if asked and (request.is_grid or PYTHON in (request.over, *request.axes) or not line):
        return {}
    if not line and not _uses_python(finder):
        return {}
    versions = [release.version for release in line] or [""]
    if preinstalled and asked in (None, preinstalled.python):
        return dict.fromkeys(versions, preinstalled.python)
    if not package:
        return {"": _likeliest(allowed)}
    chosen = _fewest_pythons(finder, package, line, asked, _likeliest(allowed))
    spans = [f"{p} from {next(group)}" for p, group in itertools.groupby(chosen, chosen.get)]
    if len(spans) > 1:
        used = ", ".join(spans)
        finder.notes.append(f"No one Python has wheels for all these releases, so it is {used}.")
    return chosen


def _uses_python(finder: ReleaseFinder) -> bool:
    request = finder.request
    if request.language is Language.SHELL:
        return bool(request.with_ or finder.traits.imports) or "python" in request.script
    return request.language is not Language.CUDA


def _fewest_pythons(
    finder: ReleaseFinder, package: str, releases: list[Release], asked: str | None, fallback: str
) -> dict[str, str]:
    """`fallback` is for when none of the releases has any."""
    covered = [at for at, r in enumerate(releases) if asked and major_minor(asked) in r.pythons]
    chosen: dict[str, str] = {}
    # A user's Python is used even if no release has it, to show why not; a reporter's is dropped.
    first = asked if covered or not finder.request.reported else None
    if first:
        # A gap among the releases that have it is a hole, not a reason to change the Python.
        span = releases[covered[0] : covered[-1] + 1] if covered else releases
        chosen = {release.version: first for release in span}
    late_wheels = Counter[str]()
    if len(covered) < len(releases):
        releases, late_wheels = _suited_to_script(finder, package, releases)
    # Greedy: each round takes the Python that serves the most of the remaining releases.
    while left := [r for r in releases if r.pythons and r.version not in chosen]:
        counts = Counter(python for release in left for python in release.pythons)
        widest = [python for python, count in counts.items() if count == max(counts.values())]
        if first:
            python = nearest(widest, first)
        else:
            dates = [r.uploaded for r in left if r.uploaded and set(widest) & set(r.pythons)]
            fewest = min(late_wheels[python] for python in widest)
            timely = [python for python in widest if late_wheels[python] == fewest]
            python = first = _likeliest(timely, min(dates, default=None))
        chosen |= {release.version: python for release in left if python in release.pythons}
    return {release.version: chosen.get(release.version, first or fallback) for release in releases}


def _suited_to_script(
    finder: ReleaseFinder, package: str, releases: list[Release]
) -> tuple[list[Release], Counter[str]]:
    """The releases, with only the Pythons that can run the script and install its other packages.

    Also counts, for each Python, how often such a package's first wheel came after a cut-off.
    """
    traits, axes = finder.traits, finder.axes
    needed = [module for module in traits.imports if module not in traits.optional_imports]
    bounds = dict.fromkeys(filter(None, map(distribution_of, needed)), "")
    new_enough = [p for p in pythons.known() if numbers(p)[1] >= traits.oldest_minor]
    releases = _prefer(releases, new_enough)
    for release in dict.fromkeys([releases[0], releases[-1]]):
        bounds |= dict.fromkeys(_dependencies(finder, package, release), "")
    bounds |= {each.name: each.bounds for each in parse_requirements(finder.request.with_)}
    bounds.pop(package, None)
    cutoffs = [r.uploaded.timestamp() + CUTOFF_DELAY for r in releases if r.uploaded]
    late_wheels = Counter[str]()
    # Packages with a fixed release or bounds come first, since no later cut-off can help them.
    for name in sorted(bounds, key=lambda name: not (bounds[name] or name in axes)):
        specifier, values = lenient_specifier(bounds[name]), axes.get(name)
        files = [
            file
            for file in finder.files(name)
            if (any(map(file.is_release, values)) if values else file.release in specifier)
        ]
        since = _first_wheels(files, has_cutoff=not (values or bounds[name]))
        releases = _prefer(releases, since)
        late_wheels.update(p for p, first in since.items() for cutoff in cutoffs if first > cutoff)
    return releases, late_wheels


def _prefer(releases: list[Release], preferred: Container[str]) -> list[Release]:
    """Each release with only its preferred Pythons, unless that leaves it none."""
    return [
        replace(r, pythons=tuple(p for p in r.pythons if p in preferred) or r.pythons)
        for r in releases
    ]


def _dependencies(finder: ReleaseFinder, package: str, release: Release) -> list[str]:
    """Empty for a compiled release: its dependencies had wheels for the Pythons it was built on."""
    own = [file for file in finder.files(package) if file.is_release(release.version)]
    if not own or any(file.is_compiled for file in own):
        return []
    target = Target(release.pythons[-1] if release.pythons else pythons.OWN)
    declared = [each for each in finder.indexes.archives.requirements(own) if each.applies(target)]
    return [each.name for each in (*declared, *omitted_requirements("assumes", own[0]))]


def _first_wheels(files: list[File], *, has_cutoff: bool) -> dict[str, float]:
    """When each Python first had a wheel; 0 if the date does not matter."""
    if has_cutoff and not any(file.is_compiled for file in files):
        return {}
    finals = [file for file in files if not file.parsed.is_prerelease] or files
    since = {}
    for python in pythons.known():
        if fitting := list(filter(Target(python).fit, finals)):
            since[python] = (has_cutoff and first_upload(fitting)) or 0
    return since


def nearest(candidates: Iterable[str], to: str) -> str:
    return min(candidates, key=lambda python: abs(numbers(python)[1] - numbers(to)[1]))
