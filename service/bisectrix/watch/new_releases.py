"""Finds releases published after a job ended, and how its request must change to cover them."""

from collections.abc import Collection, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from bisectrix.model.checked import is_range
from bisectrix.model.job import Job
from bisectrix.model.plan import Release
from bisectrix.model.space import Space

_MOST_CANDIDATES = 10
_MORE_RUNS = 60  # enough to find a fix, unless the bug is flaky


def is_release(name: str) -> bool:
    """As opposed to a state of main, such as "main at 1a2b3c"."""
    return " " not in name


def worth_trying(releases: Sequence[Release]) -> list[str]:
    """The final releases, and the newest candidate that no final one has overtaken."""
    usable = sorted(Version(one.version) for one in releases if one.pythons and not one.yanked)
    usable = [one for one in usable if not one.is_devrelease]
    return [str(one) for one in usable if not one.is_prerelease or one == usable[-1]]


def new_releases(job: Job, published: Sequence[str], seen: Collection[str]) -> list[str]:
    """Those that are no older than the job's range, and that it does not rule out by name."""
    if not job.releases:
        return []
    allowed = _without_upper_bound(_range(job), job.releases[0])
    known = {Version(one) for one in (*seen, *job.releases)}
    return [
        one
        for one in published
        if Version(one) not in known
        and Version(one) > Version(job.releases[0])
        and allowed.contains(one, prereleases=True)
    ]


def changes_for(job: Job, new: Sequence[str], published: Sequence[str]) -> dict[str, object]:
    """A range loses its upper bound: "fixed in" must not skip the releases in between."""
    request, package = job.request, job.package or ""
    new = list(filter(is_release, new))
    tried = [*request.candidates, *(one for one in new if Version(one).is_prerelease)]
    ahead = [one for one in tried if all(_is_not_overtaken_by(one, other) for other in published)]
    changes: dict[str, object] = {
        # A new release may hold the fix.
        "stop_at": "release" if request.stop_at == "first-bad" else request.stop_at,
        "candidates": list(dict.fromkeys(ahead))[-_MOST_CANDIDATES:],
    }
    # Keeps the finding on this window of releases, even if the bug comes back in a new one.
    failing = [cell.axes[package] for cell in job.cells if cell.verdict.shows_bug]
    if job.finding and failing and request.bad not in failing:
        changes["bad"] = job.finding.first_bad or failing[-1]
    budget = sum(cell.runs for cell in job.cells + job.experiments) + _MORE_RUNS
    if budget > (request.max_runs or Space.max_runs):
        changes["max_runs"] = budget
    listed = request.axes.get(package, [])
    if new and listed and not is_range(listed[0]):
        newest, last = max(map(Version, new)), max(map(Version, listed))
        added = [one for one in published if one in new or last < Version(one) <= newest]
        finals = [one for one in added if not Version(one).is_prerelease]
        changes["axes"] = request.axes | {package: [*listed, *finals]}
    elif not all(_range(job).contains(one, prereleases=True) for one in new):
        changes["range"] = str(_without_upper_bound(_range(job), job.releases[0]))
        if listed:
            changes["axes"] = request.axes | {package: [str(changes["range"])]}
    return changes


def _is_not_overtaken_by(candidate: str, other: str) -> bool:
    """A candidate leaves the line once a final release has overtaken it."""
    return Version(other).is_prerelease or Version(other) < Version(candidate)


def _range(job: Job) -> SpecifierSet:
    on_axis = [one for one in job.request.axes.get(job.package or "", []) if is_range(one)]
    return SpecifierSet(",".join([job.request.range or "", *on_axis]))


def _without_upper_bound(bounds: SpecifierSet, first: str) -> SpecifierSet:
    kept = [str(one) for one in bounds if one.operator in (">", ">=", "!=")]
    has_floor = any(one.startswith(">") for one in kept)
    return SpecifierSet(",".join(kept if has_floor else [f">={first}", *kept]))
