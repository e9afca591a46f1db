"""The compatibility grid: what all jobs have found, by reproducer. Its fields are public."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise

from pydantic import BaseModel, Field

from bisectrix.model.cell import PYTHON, Verdict
from bisectrix.model.finding import Finding, Window
from bisectrix.model.job import JobCell

_WORST_FIRST = (
    Verdict.FAIL,
    Verdict.FLAKY,
    Verdict.PASS,
    Verdict.OTHER,
    Verdict.UNBUILDABLE,
    Verdict.UNRUNNABLE,
)


class GridCell(JobCell):
    job_id: str = Field(description="The job that judged this cell last.")


class GridRow(BaseModel):
    """One reproducer, with what all its jobs found."""

    title: str
    source_url: str | None = None
    job_id: str = Field(description="The job of the finding, else the newest one.")
    finding: Finding | None = None
    releases: list[str] = Field([], description="Those that its jobs covered, oldest first.")
    gapless: list[str] = Field(
        [], description="Those of them that come right after the one before, with none left out."
    )
    cells: list[GridCell] = Field([], description="Tested cells only.")
    inferred: dict[str, Verdict] = Field(
        {}, description="Untested releases between two tested ones that agree."
    )


class Effect(StrEnum):
    """What a release does to a bug."""

    AFFECTS = "affects"
    BREAKS = "breaks"
    FIXES = "fixes"


@dataclass(frozen=True)
class GridQuery:
    package: str
    words: str = ""
    where: Mapping[str, str] = field(default_factory=dict)  # keep cells with these axis values
    effects: Mapping[Effect, str] = field(default_factory=dict)  # keep rows, by release


@dataclass(frozen=True)
class Spot:
    """All that is known of one reproducer at one value of an axis."""

    verdict: Verdict  # the worst
    cell: GridCell | None  # that has this verdict; None if it is inferred
    mixed: bool = False  # the bug shows in some cells here, and not in others


def spots(row: GridRow, axis: str, package: str) -> dict[str, Spot]:
    found: dict[str, list[Spot]] = defaultdict(list)
    for cell in row.cells:
        if axis in cell.axes:
            found[cell.axes[axis]].append(Spot(cell.verdict, cell))
    if axis == package:
        for line in _lines(row.cells, package):
            for release, verdict in _between(line, row.releases):
                found[release].append(Spot(verdict, None))
    return {value: _worst(here) for value, here in found.items()}


def effects(row: GridRow, package: str) -> set[tuple[Effect, str]]:
    """A release breaks or fixes only where it and the release before it were both tested."""
    found = {
        (Effect.AFFECTS, release)
        for release, spot in spots(row, package, package).items()
        if spot.verdict.shows_bug
    }
    gapless = set(row.gapless)
    neighbours = [pair for pair in pairwise(row.releases) if pair[1] in gapless]
    for line in _lines(row.cells, package):
        for before, release in neighbours:
            change = _agreed(line.get(before, ())), _agreed(line.get(release, ()))
            if change == (Verdict.PASS, Verdict.FAIL):
                found.add((Effect.BREAKS, release))
            elif change == (Verdict.FAIL, Verdict.PASS):
                found.add((Effect.FIXES, release))
    finding = row.finding
    if finding and finding.over in (None, package):
        # A search also steps over releases that cannot be judged.
        for window in windows_of(finding):
            if window.last_good and window.first_bad:
                found.add((Effect.BREAKS, window.first_bad))
            if window.fixed_in:
                found.add((Effect.FIXES, window.fixed_in))
    return found


def windows_of(finding: Finding) -> Sequence[Finding | Window]:
    """Each has a `last_good`, a `first_bad` and a `fixed_in`."""
    return [finding, *finding.windows]


def _lines(cells: Iterable[GridCell], package: str) -> Iterable[dict[str, list[Verdict]]]:
    """Cells that differ in the release alone, or in the Python that the release needs."""
    lines: dict[object, dict[str, list[Verdict]]] = defaultdict(dict)
    for cell in cells:
        if package in cell.axes and cell.verdict not in (Verdict.UNBUILDABLE, Verdict.UNRUNNABLE):
            rest = frozenset(item for item in cell.axes.items() if item[0] not in (package, PYTHON))
            lines[rest, cell.dependencies].setdefault(cell.axes[package], []).append(cell.verdict)
    return lines.values()


def _agreed(verdicts: Iterable[Verdict]) -> Verdict | None:
    seen = {Verdict.FAIL if verdict.shows_bug else verdict for verdict in verdicts}
    return seen.pop() if seen in ({Verdict.PASS}, {Verdict.FAIL}) else None


def _between(
    line: Mapping[str, Sequence[Verdict]], releases: Sequence[str]
) -> Iterable[tuple[str, Verdict]]:
    tested = [(at, _agreed(line[one])) for at, one in enumerate(releases) if one in line]
    for (start, verdict), (end, next_verdict) in pairwise(tested):
        if verdict and verdict is next_verdict:
            yield from ((release, verdict) for release in releases[start + 1 : end])


def _worst(here: Sequence[Spot]) -> Spot:
    if len(here) == 1:
        return here[0]
    tested = [spot for spot in here if spot.cell]
    # A pass under other conditions says nothing against an inferred bug. Any other verdict does.
    only_passes = all(spot.verdict is Verdict.PASS for spot in tested)
    counted = here if only_passes else tested
    worst = min(counted, key=lambda spot: (_WORST_FIRST.index(spot.verdict), spot.cell is None))
    passes = any(spot.verdict is Verdict.PASS for spot in here)
    return Spot(worst.verdict, worst.cell, mixed=worst.verdict.shows_bug and passes)
