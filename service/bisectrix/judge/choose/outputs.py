"""For a script that only prints: finds the change of output that is likeliest to be the bug.

The bad output is the one at the release that is called bad, else the first change after the one
that is called good, else one that was later undone, else the newest. Values that differ between
runs of one release are left out.
"""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from bisectrix.judge.costs import has_time
from bisectrix.judge.masks import Output, Position, masked_lines, overlap, printed
from bisectrix.judge.outcomes import signature_of
from bisectrix.model.cell import Cell
from bisectrix.model.lines import MAIN, TODAY, Lines, TriedCell, Variation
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


class _OutputReader:
    """Reads outputs, leaving out the tokens that differ between runs of one cell."""

    def __init__(self, cells: list[TriedCell]) -> None:
        self.unstable: set[Position] = set()
        self.unstable_cell: Cell | None = None
        self._unprinted = _versions_never_printed(cells)
        for tried in cells:
            first = self.first(tried)
            rest = (
                Output(masked_lines(printed(run)), first.versions) for run in clean_runs(tried)[1:]
            )
            if differing := {at for other in rest for at in first.differences(other)}:
                self.unstable |= differing
                texts = {n: "".join(tokens) for n, tokens in enumerate(first.lines)}
                if not all(has_time(texts.get(line, "")) for line, _ in differing):
                    self.unstable_cell = tried.cell

    def first(self, tried: TriedCell) -> Output:
        versions = {n: v for n, v in _versions(tried).items() if n not in self._unprinted}
        return Output(masked_lines(printed(clean_runs(tried)[0])), versions)

    def difference(self, ours: Output, theirs: Output) -> set[Position]:
        found = ours.differences(theirs)
        return found - overlap(self.unstable, found)

    def change(self, lines: Lines, good: TriedCell, bad: TriedCell) -> ChangedOutput:
        before, after = self.first(good), self.first(bad)
        return ChangedOutput(
            good=Printout(text=printed(clean_runs(good)[0]), versions=dict(before.versions)),
            bad=Printout(text=printed(clean_runs(bad)[0]), versions=dict(after.versions)),
            positions=frozenset(self.difference(before, after)),
            over=lines.space.over,
            before=lines.values_before(bad.place.position),
        )


def _versions(tried: TriedCell) -> dict[str, str]:
    return {**tried.cell.axes, **tried.observed.versions}


def _versions_never_printed(cells: list[TriedCell]) -> set[str]:
    """A printed version shows in every cell or in many; else "2.0" is a result."""
    missed, shown = set(), set()
    for tried in cells:
        tokens = _words_in(printed(clean_runs(tried)[0]))
        missed |= {name for name, v in _versions(tried).items() if v not in tokens}
        shown |= {(name, v) for name, v in _versions(tried).items() if v in tokens}
    counts = Counter(name for name, _ in shown)
    return {name for name in missed if counts[name] < _BEYOND_CHANCE}


def compare_outputs(lines: Lines, cells: list[TriedCell]) -> Comparison:
    cells = [tried for tried in cells if clean_runs(tried)]
    reader = _OutputReader(cells)
    main = [tried for tried in cells if tried.place.variation == MAIN]
    kinds = _kinds(reader, main)
    count = len(set(kinds))
    if len(kinds) < len(main) or (count > 2 and count > len(main) / 2 + 1):
        return Comparison(None, count, True, reader.unstable_cell)
    if count > 1:
        good, bad = _sides(lines, main, kinds)
        change = reader.change(lines, main[good], main[bad])
        return Comparison(change, count, False, reader.unstable_cell)
    on_main = {tried.place.position: tried for tried in main}
    differing = [
        (twin, tried)
        for tried in cells
        if tried.place.variation != MAIN
        and (twin := on_main.get(tried.place.position))
        and reader.difference(reader.first(twin), reader.first(tried))
    ]
    if today := [pair for pair in differing if pair[1].place.variation == TODAY]:
        pair = next((p for p in today if p[1].place.position == lines.bad), today[-1])
        return Comparison(reader.change(lines, *pair), count, False, reader.unstable_cell, TODAY)
    variation = differing[-1][1].place.variation if differing else None
    return Comparison(None, count, False, reader.unstable_cell, variation)


def _kinds(reader: _OutputReader, main: list[TriedCell]) -> list[int]:
    """A number for each release's output; cut short when there are too many."""
    samples: list[Output] = []
    kinds = []
    for output in map(reader.first, main):
        same = (n for n, sample in enumerate(samples) if not reader.difference(output, sample))
        kind = next(same, len(samples))
        if kind == _MAX_KINDS:
            break
        if kind == len(samples):
            samples.append(output)
        kinds.append(kind)
    return kinds


def _sides(lines: Lines, main: list[TriedCell], kinds: list[int]) -> tuple[int, int]:
    """Indexes of a release with the good output and of one with the bad."""
    index_of = {tried.place.position: index for index, tried in enumerate(main)}
    good, bad = (None if c is None else index_of.get(c) for c in (lines.good, lines.bad))
    if good is not None and bad is not None and kinds[good] == kinds[bad]:
        good = bad = None
    changes = [index for index in range(1, len(kinds)) if kinds[index] != kinds[index - 1]]
    if bad is not None and (before := [index for index in changes if index <= bad]):
        if kinds[bad] != kinds[0]:
            return before[-1] - 1, before[-1]
    elif good is not None and bad is None and (after := [i for i in changes if i > good]):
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
    return frozenset(t.strip("'").partition("+")[0] for line in masked_lines(text) for t in line)
