"""Chooses the Python for each release, so that it changes as seldom as the wheels allow.

That is the Python with wheels for the most releases, and among equals the newest that existed at
the oldest of them. One that is too old for the script is skipped wherever there is a newer one.
"""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from bisectrix.catalog.index.files import File, Target, first_upload
from bisectrix.catalog.index.metadata import omitted_requirements, parse_requirements
from bisectrix.catalog.index.snapshot import CUTOFF_DELAY
from bisectrix.catalog.matrix.releases import ReleaseFinder
from bisectrix.knowledge import pythons
from bisectrix.knowledge.names import distribution_of
from bisectrix.knowledge.versions import lenient_specifier, major_minor, numbers
from bisectrix.model.cell import CUDA, PYTHON
from bisectrix.model.errors import BadInput
from bisectrix.model.plan import Release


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


def likeliest_python(candidates: Iterable[str], uploaded: datetime | None = None) -> str:
    """The newest that existed at the time; with no time, the nearest to our own."""
    ordered = sorted(candidates, key=numbers)
    if uploaded is None:
        return _nearest(reversed(ordered), pythons.OWN)
    return next((p for p in reversed(ordered) if pythons.released(p) <= uploaded), ordered[0])


def choose_pythons(
    finder: ReleaseFinder,
    axes: Mapping[str, Sequence[str]],
    package: str,
    releases: list[Release],
    fallback: str,
) -> dict[str, str]:
    """The Python for each release. `fallback` is for when none of them has any."""
    asked = next(iter(axes.get(PYTHON, [])), None)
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
        releases, late_wheels = _suited_to_script(finder, axes, package, releases)
    # Greedy: each round takes the Python that serves the most of the remaining releases.
    while left := [r for r in releases if r.pythons and r.version not in chosen]:
        counts = Counter(python for release in left for python in release.pythons)
        widest = [python for python, count in counts.items() if count == max(counts.values())]
        if first:
            python = _nearest(widest, first)
        else:
            dates = [r.uploaded for r in left if r.uploaded and set(widest) & set(r.pythons)]
            fewest = min(late_wheels[python] for python in widest)
            timely = [python for python in widest if late_wheels[python] == fewest]
            python = first = likeliest_python(timely, min(dates, default=None))
        chosen |= {release.version: python for release in left if python in release.pythons}
    return {release.version: chosen.get(release.version, first or fallback) for release in releases}


def _suited_to_script(
    finder: ReleaseFinder, axes: Mapping[str, Sequence[str]], package: str, releases: list[Release]
) -> tuple[list[Release], Counter[str]]:
    """The releases, with only the Pythons that can run the script and install its other packages.

    Also counts, for each Python, how often such a package's first wheel came after a cut-off.
    """
    traits, cudas = finder.traits, axes.get(CUDA) or finder.cudas
    needed = [module for module in traits.imports if module not in traits.optional_imports]
    bounds = dict.fromkeys(filter(None, map(distribution_of, needed)), "")
    new_enough = [p for p in pythons.known() if numbers(p)[1] >= traits.oldest_minor]
    releases = _prefer(releases, new_enough)
    own = finder.history.files(package, cudas)
    for release in dict.fromkeys([releases[0], releases[-1]]):
        bounds |= dict.fromkeys(_dependencies(finder, own, release), "")
    bounds |= {each.name: each.bounds for each in parse_requirements(finder.request.with_)}
    bounds.pop(package, None)
    cutoffs = [r.uploaded.timestamp() + CUTOFF_DELAY for r in releases if r.uploaded]
    late_wheels = Counter[str]()
    # Packages with a fixed release or bounds come first, since no later cut-off can help them.
    for name in sorted(bounds, key=lambda name: not (bounds[name] or name in axes)):
        specifier, values = lenient_specifier(bounds[name]), axes.get(name)
        files = [
            file
            for file in finder.history.files(name, cudas)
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


def _dependencies(finder: ReleaseFinder, files: list[File], release: Release) -> list[str]:
    """Empty for a compiled release: its dependencies had wheels for the Pythons it was built on."""
    own = [file for file in files if file.is_release(release.version)]
    if not own or any(file.is_compiled for file in own):
        return []
    target = Target(release.pythons[-1] if release.pythons else pythons.OWN)
    declared = [each for each in finder.history.requirements(own) if each.applies(target)]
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


def _nearest(candidates: Iterable[str], to: str) -> str:
    return min(candidates, key=lambda python: abs(numbers(python)[1] - numbers(to)[1]))
