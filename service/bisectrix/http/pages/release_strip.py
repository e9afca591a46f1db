"""Lays out the row of releases on a job's page: one tile for each, with what is known of it."""

from dataclasses import dataclass, field, replace
from itertools import groupby

from bisectrix.bugs.marks import Spot, windows_of
from bisectrix.bugs.sightings import marks_of_job
from bisectrix.model.job import Job

_MAX_TILES = 72  # above this, each long run of untested releases is folded into one tile
_MIN_FOLDED = 4


@dataclass(frozen=True)
class Tile:
    release: str
    spot: Spot | None = None
    marks: list[str] = field(default_factory=list)  # as in "first bad"
    is_running: bool = False
    is_suspect: bool = False  # the first bad release may still be this one
    is_yanked: bool = False
    count: int = 1  # of the releases that it represents, from this one on


def tiles(job: Job) -> list[Tile]:
    if not job.over:
        return []
    found, marks, suspects = marks_of_job(job, job.over).by_release, _marks(job), _suspects(job)
    if not job.finding:  # until the search has ended, what lies between two releases is open
        found = {at: replace(spot, conditional=False) for at, spot in found.items() if spot.cell}
    running = {axes.get(job.over) for axes in job.progress.running} if job.progress else set()
    every = [
        Tile(
            release,
            found.get(release),
            marks.get(release, []),
            is_running=release in running,
            is_suspect=release in suspects,
            is_yanked=release in job.yanked,
        )
        for release in job.releases
    ]
    return every if len(every) <= _MAX_TILES else _folded(every)


def _marks(job: Job) -> dict[str, list[str]]:
    marks: dict[str, list[str]] = {}
    if finding := job.finding or (job.progress and job.progress.finding):
        for window in windows_of(finding):
            named = {
                "last good": window.last_good,
                "first bad": window.first_bad,
                "fixed": window.fixed_in,
            }
            for mark, release in named.items():
                if release and mark not in marks.setdefault(release, []):
                    marks[release].append(mark)
    return marks


def _suspects(job: Job) -> set[str]:
    source = job.finding or job.progress
    remaining = source.remaining if source else None
    if not remaining or remaining.up_to not in job.releases:
        return set()
    start = job.releases.index(remaining.after) + 1 if remaining.after in job.releases else 0
    return set(job.releases[start : job.releases.index(remaining.up_to) + 1])


def _folded(every: list[Tile]) -> list[Tile]:
    def look(tile: Tile) -> object:
        stands_out = tile.marks or tile.is_running or (tile.spot and tile.spot.cell)
        return tile.release if stands_out else (tile.spot, tile.is_suspect)

    folded = []
    for _, group in groupby(every, look):
        alike = list(group)
        folded += alike if len(alike) < _MIN_FOLDED else [replace(alike[0], count=len(alike))]
    return folded
