"""What a bug's cells say about each release, and about the conditions that the bug needs.

A line is the cells that differ in the release alone. Releases are compared only along a line, so
that a pass with a workaround, or on another Python, is never taken for a fix.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import groupby, pairwise

from bisectrix.model.cell import ENV_PREFIX, PLATFORM_AXES, Dependencies, Verdict
from bisectrix.model.finding import Finding, Window
from bisectrix.model.grid import GridCell, GridRow

_DEPENDENCIES, _REPRODUCER = "dependencies", "+reproducer"
_Settings = frozenset[tuple[str, str]]  # of a line: its other axes and conditions; none is empty


class Effect(StrEnum):
    """What a release does to a bug."""

    AFFECTS = "affects"
    PASSES = "passes"
    BREAKS = "breaks"
    FIXES = "fixes"
    # It differs from an older release, but those between were not tested under the same conditions.
    MAY_BREAK = "may_break"
    MAY_FIX = "may_fix"


@dataclass(frozen=True)
class Spot:
    """All that is known of one bug at one value of an axis."""

    verdict: Verdict
    cell: GridCell | None  # that has this verdict; None if it is inferred
    mixed: bool = False  # the bug shows under some conditions here, and not under others
    conditional: bool = False  # it passes, but only under conditions that may avoid the bug

    @property
    def has_bug(self) -> bool | None:
        """None if that is not known."""
        is_clear = self.verdict is Verdict.PASS and not self.conditional
        return self.verdict.shows_bug if self.verdict.shows_bug or is_clear else None

    @property
    def sign(self) -> str:
        """Its key in `words.SIGNS`."""
        if self.cell and self.cell.in_doubt:
            return "doubted"
        return "mixed" if self.mixed else "conditional" if self.conditional else self.verdict


@dataclass(frozen=True)
class Span:
    """Values in a row of which the same is known."""

    values: list[str]
    spot: Spot | None  # a tested one, if there is one
    tested: int


def folded(values: Sequence[str], spots: dict[str, Spot]) -> list[Span]:
    def look(value: str) -> object:
        spot = spots.get(value)
        return spot and (spot.sign, spot.cell and spot.cell.overrule)

    spans = []
    for alike in ([*group] for _, group in groupby(values, look)):
        tested = [spots[one] for one in alike if one in spots and spots[one].cell]
        spans.append(Span(alike, tested[0] if tested else spots.get(alike[0]), len(tested)))
    return spans


def windows_of(finding: Finding) -> Sequence[Finding | Window]:
    """Each has a `last_good`, a `first_bad` and a `fixed_in`."""
    return [finding, *finding.windows]


def settings_of(cell: GridCell, without: str = "") -> _Settings:
    named = {**cell.axes, **cell.conditions, _DEPENDENCIES: str(cell.dependencies)}
    named[_REPRODUCER] = cell.reproducer
    return frozenset((name, value) for name, value in named.items() if value and name != without)


class _Line:
    def __init__(self, settings: _Settings, cells: dict[str, GridCell], order: list[str]) -> None:
        self.settings = dict(settings)
        self.at = {release: Spot(cell.verdict, cell) for release, cell in cells.items()}
        ran = [(n, cells[one]) for n, one in enumerate(order) if one in cells and cells[one].runs]
        for (start, one), (end, other) in pairwise(ran):
            if not (one.overrule or other.overrule):
                for release in order[start + 1 : end]:
                    if one.verdict.shows_bug and other.verdict.shows_bug:
                        self.at.setdefault(release, Spot(Verdict.FAIL, None))
                    elif one.verdict is other.verdict is Verdict.PASS:
                        self.at.setdefault(release, Spot(Verdict.PASS, None))
        self.failing = {release for release, spot in self.at.items() if spot.has_bug}
        self.passing = {release for release, spot in self.at.items() if spot.has_bug is False}
        # What somebody added to the plain script, any of which may be a workaround.
        self.additions = {pair for pair in settings if pair[0] not in PLATFORM_AXES}
        self.additions.discard((_DEPENDENCIES, Dependencies.OF_THE_DAY))

    def value(self, name: str) -> str:
        return self.settings.get(name, "")

    def without(self, name: str) -> _Settings:
        return frozenset(pair for pair in self.settings.items() if pair[0] != name)

    def was_run(self, release: str) -> bool:
        cell = self.at[release].cell
        return bool(cell and not cell.overrule)


class Marks:
    """`axis` has the row's `releases` as its values."""

    def __init__(self, row: GridRow, axis: str) -> None:
        self._row, self._axis = row, axis
        cells: dict[_Settings, dict[str, GridCell]] = defaultdict(dict)
        for cell in row.cells:
            cells[settings_of(cell, axis)][cell.axes.get(axis, "")] = cell
        self._lines = [_Line(settings, at, row.releases) for settings, at in cells.items()]
        self._with_bug = [line for line in self._lines if line.failing]
        self._variables = {a for cell in row.cells for a in cell.axes if a.startswith(ENV_PREFIX)}

    @cached_property
    def by_release(self) -> dict[str, Spot]:
        found = defaultdict(list)
        for line in self._lines:
            unproved = line.passing - self._cleared_by(line)
            for release, spot in line.at.items():
                found[release].append(replace(spot, conditional=release in unproved))
        return {release: _decisive(spots) for release, spots in found.items()}

    def across(self, axis: str, releases: Collection[str]) -> dict[str, Spot]:
        """By value of another axis, on these releases."""
        found: dict[str, list[Spot]] = defaultdict(list)
        for line in self._lines:
            if line.value(axis) or axis.startswith(ENV_PREFIX):
                found[line.value(axis)] += [s for at, s in line.at.items() if at in releases]
        return {value: _decisive(spots) for value, spots in found.items() if spots}

    @cached_property
    def known(self) -> dict[str, bool]:
        """Whether each release has the bug, where that is known. The oldest comes first."""
        spots = ((one, self.by_release.get(one)) for one in self._row.releases)
        return {one: spot.has_bug for one, spot in spots if spot and spot.has_bug is not None}

    @property
    def status(self) -> str:
        """By the newest release of which anything is known."""
        is_fixed = any(self.known.values()) and not next(reversed(self.known.values()))
        return "fixed" if is_fixed else "open"

    def effects(self) -> set[tuple[Effect, str]]:
        found = {(Effect.AFFECTS if has else Effect.PASSES, at) for at, has in self.known.items()}
        for (before, had_bug), (release, has_bug) in pairwise(self.known.items()):
            if has_bug != had_bug and self._are_compared(before, release):
                found.add((Effect.BREAKS if has_bug else Effect.FIXES, release))
            elif has_bug != had_bug:
                found.add((Effect.MAY_BREAK if has_bug else Effect.MAY_FIX, release))
        return found

    def conditions(self, release: str | None = None) -> tuple[dict[str, list[str]], ...]:
        """What the bug needs and what avoids it, on one release or on all."""
        failing = [line for line in self._with_bug if not release or release in line.failing]
        asked_for = {name for line in failing for name in line.settings if name in self._variables}
        asked_for.add("with")
        fails_with, passes_with = {}, {}
        for name in sorted({*self._avoiding, *asked_for} - {_REPRODUCER}) if failing else ():
            values = list(dict.fromkeys(line.value(name) for line in failing))
            avoiding = {v: at for v, at in self._avoiding.get(name, {}).items() if v not in values}
            # A variable or a requirement that every failing cell was given may be needed too.
            if avoiding or (name in asked_for and all(values)):
                fails_with[name] = values
            if here := [value for value, at in avoiding.items() if not release or release in at]:
                passes_with[name] = here
        return fails_with, passes_with

    def _cleared_by(self, line: _Line) -> set[str]:
        """The releases on which its pass means that the bug is gone, and not merely avoided."""
        if not self._with_bug or not line.passing:
            return line.passing
        # A search changes the Python where an old release needs that, and answers for its passes.
        claimed = {
            release
            for release, spot in line.at.items()
            if spot.cell and spot.cell.job_id == self._row.job_id and release in self._claimed_good
        }
        cleared = set(line.passing) if line.failing else set()
        for other in self._with_bug:
            if other.failing & line.passing:
                cleared, claimed = cleared & other.passing, claimed & other.passing
            elif other.additions < line.additions:
                cleared &= other.passing
        return cleared | claimed

    @cached_property
    def _claimed_good(self) -> set[str]:
        finding, order = self._row.finding, self._row.releases
        if not finding or finding.over not in (None, self._axis):
            return set()
        before = order[: order.index(finding.last_good) + 1] if finding.last_good in order else []
        after = order[order.index(finding.fixed_in) :] if finding.fixed_in in order else []
        return {*before, *after}

    def _are_compared(self, before: str, release: str) -> bool:
        """Whether a finding names this edge, or they are neighbours and one line has both."""
        row, finding = self._row, self._row.finding
        if finding and finding.over in (None, self._axis):
            for window in windows_of(finding):
                is_fix = release == window.fixed_in and self.known[before]
                if is_fix or (before, release) == (window.last_good, window.first_bad):
                    return True
        elif finding and (culprit := finding.culprit) and culprit.package == self._axis:
            return (before, release) == (culprit.last_good, culprit.first_bad)
        is_next = release in row.gapless and (before, release) in pairwise(row.releases)
        pair = {before, release}
        return is_next and any(pair & one.failing and pair & one.passing for one in self._with_bug)

    @cached_property
    def _avoiding(self) -> dict[str, dict[str, set[str]]]:
        """By axis or condition: each value that was run and passed beside the bug, and where."""
        found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for release in sorted({one for line in self._with_bug for one in line.failing}):
            failing = [line for line in self._with_bug if release in line.failing]
            bad = [one for one in failing if one.was_run(release) or not one.at[release].cell]
            scripts = {line.value(_REPRODUCER) for line in bad}
            passing = [line for line in self._lines if release in line.passing]
            good = [x for x in passing if x.was_run(release) and x.value(_REPRODUCER) in scripts]
            for name, value in _differences(bad, good) if good else ():
                found[name][value].add(release)
        return found


def _differences(bad: Sequence[_Line], good: Sequence[_Line]) -> list[tuple[str, str]]:
    """The values that alone set a good line apart from a bad one; else all that no bad one has."""
    alone, unshared = [], []
    for name in sorted({name for line in (*bad, *good) for name in line.settings}):
        rests, values = {line.without(name) for line in bad}, {line.value(name) for line in bad}
        alone += [(name, line.value(name)) for line in good if line.without(name) in rests]
        unshared += [(name, line.value(name)) for line in good if line.value(name) not in values]
    return alone or unshared


def _decisive(spots: Iterable[Spot]) -> Spot:
    """A bug outweighs all else, and any run outweighs a pass that is only inferred."""

    def rank(spot: Spot) -> tuple[bool, ...]:
        is_run = bool(spot.cell and (spot.cell.runs or spot.cell.overrule))
        is_unknown, is_flaky = spot.has_bug is None, spot.verdict is Verdict.FLAKY
        return not spot.has_bug, not is_run or spot.conditional, is_unknown, not is_run, is_flaky

    first, *others = sorted(spots, key=rank)
    passes = any(spot.verdict is Verdict.PASS for spot in others)
    return replace(first, mixed=True) if passes and first.has_bug else first
