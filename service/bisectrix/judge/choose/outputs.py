"""For a script that only prints: finds the change of output that is likeliest to be the bug.

The bad output is the one at the release that is called bad, else the first change after the one
that is called good, else one that was later undone, else the newest. Values that differ between
runs of one release are left out.
"""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from bisectrix.judge.costs import has_time
from bisectrix.judge.masks import (
    Position,
    as_version,
    differences,
    masked_lines,
    overlap,
    printed,
    printout,
)
from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.verdicts import Detection, Judge
from bisectrix.model.cell import Cell
from bisectrix.model.lines import MAIN, TODAY, Lines, Place, TriedCell, Variation
from bisectrix.model.symptom import ChangedOutput, Printout
from bisectrix_runner.contract import Run

_MAX_KINDS = 12  # of output in one range; past that no single change is the bug
_BEYOND_CHANCE = 3  # releases that each print their own number


@dataclass(frozen=True)
class Comparison:
    change: ChangedOutput | None = None
    kinds: int = 0  # of output on the main line
    scattered: bool = False  # most releases print something of their own
    unstable_cell: Cell | None = None  # its runs do not agree, in more than their timings
    # The line that prints otherwise. Without a `change`, nothing says which line is right.
    variation: Variation | None = None


def clean_runs(tried: TriedCell) -> list[Run]:
    return [run for run in tried.observed.runs if not signature_of(run)]


def judge_releases(change: ChangedOutput, tried: list[TriedCell]) -> dict[int | None, Detection]:
    """By position. A release counts with its first line that ran cleanly."""
    check = Judge(change, {one.cell: one.observed for one in tried}).check
    clean = filter(clean_runs, reversed(tried))
    return {one.place.position: check(one.cell, clean_runs(one)[0]) for one in clean}


def compare_outputs(lines: Lines, cells: list[TriedCell]) -> Comparison:
    cells = list(filter(clean_runs, cells))
    outputs = _first_outputs(cells)
    unstable, unstable_cell = _unstable(cells, outputs)

    def difference(one: Place, other: Place) -> set[Position]:
        found = differences(outputs[one], outputs[other])
        return found - overlap(unstable, found)

    def change(good: Place, bad: Place) -> ChangedOutput:
        return ChangedOutput(
            good=outputs[good],
            bad=outputs[bad],
            positions=frozenset(difference(good, bad)),
            over=lines.space.over,
            before=lines.values_before(bad.position),
        )

    main = [place for place in outputs if place.variation == MAIN]
    kinds: list[Place] = []  # for each release, the first that prints the same
    for place in main:
        earlier = dict.fromkeys(kinds)
        kinds.append(next((one for one in earlier if not difference(place, one)), place))
        if kinds[-1] == place and len(earlier) == _MAX_KINDS:
            return Comparison(None, _MAX_KINDS, True, unstable_cell)
    count = len(set(kinds))
    if count > 2 and count > len(main) / 2 + 1:
        return Comparison(None, count, True, unstable_cell)
    if count > 1:
        good, bad = _sides(lines, main, kinds)
        return Comparison(change(main[good], main[bad]), count, False, unstable_cell)
    twins = ((Place(MAIN, place.position), place) for place in outputs)
    differing = [
        (twin, place) for twin, place in twins if twin in outputs and difference(twin, place)
    ]
    if today := [pair for pair in differing if pair[1].variation == TODAY]:
        pair = next((pair for pair in today if pair[1].position == lines.bad), today[-1])
        return Comparison(change(*pair), count, False, unstable_cell, TODAY)
    variation = differing[-1][1].variation if differing else None
    return Comparison(None, count, False, unstable_cell, variation)


def _first_outputs(cells: list[TriedCell]) -> dict[Place, Printout]:
    """Each with the versions that the script prints.

    A printed version shows in every cell or in many; else "2.0" is a result.
    """
    outputs = {one.place: printout(one.cell, one.observed, clean_runs(one)[0]) for one in cells}
    missed, shown = set(), set()
    for output in outputs.values():
        words = _words_in(output.text)
        missed |= {name for name, version in output.versions.items() if version not in words}
        shown |= {(name, version) for name, version in output.versions.items() if version in words}
    counts = Counter(name for name, _ in shown)
    unprinted = {name for name in missed if counts[name] < _BEYOND_CHANCE}
    for output in outputs.values():
        for name in unprinted.intersection(output.versions):
            del output.versions[name]
    return outputs


def _unstable(
    cells: list[TriedCell], outputs: dict[Place, Printout]
) -> tuple[set[Position], Cell | None]:
    """The tokens that differ between runs of one cell, and a cell where they are no times."""
    unstable, cell = set[Position](), None
    for tried in cells:
        first = outputs[tried.place]
        for text in {printed(run) for run in clean_runs(tried)} - {first.text}:
            differing = differences(first, Printout(text=text, versions=first.versions))
            unstable |= differing
            texts = dict(enumerate(map("".join, masked_lines(first.text))))
            if not all(has_time(texts.get(line, "")) for line, _ in differing):
                cell = tried.cell
    return unstable, cell


def _sides(lines: Lines, main: list[Place], kinds: list[Place]) -> tuple[int, int]:
    """Indexes of a release with the good output and of one with the bad."""
    index_of = {place.position: index for index, place in enumerate(main)}
    good, bad = (None if c is None else index_of.get(c) for c in (lines.good, lines.bad))
    if good is not None and bad is not None and kinds[good] == kinds[bad]:
        good = bad = None
    changes = [index for index in range(1, len(kinds)) if kinds[index] != kinds[index - 1]]
    if bad is not None and kinds[bad] != kinds[0]:
        start = max(index for index in changes if index <= bad)
        return start - 1, start
    if good is not None and bad is None and (after := [i for i in changes if i > good]):
        return after[0] - 1, after[0]
    # An output that gives way to the one before it was a bug, and was fixed.
    undone = [i for i in changes if kinds[i - 1] in kinds[i:] and kinds[i] != kinds[0]]
    if undone:
        return undone[-1] - 1, undone[-1]
    if bad is not None and bad < changes[0]:
        return changes[0], bad
    return changes[-1] - 1, changes[-1]


@lru_cache(64)
def _words_in(text: str) -> frozenset[str]:
    return frozenset(as_version(token) for line in masked_lines(text) for token in line)
