"""Finds where along a line the bug starts and ends."""

from dataclasses import dataclass, replace

from bisectrix.model.cell import PYTHON, Cell
from bisectrix.search.edge import GOOD_ENOUGH, SURE, Edge, find_edge
from bisectrix.search.inquiry import Inquiry
from bisectrix.search.interpreters import Blame, blame_for, on_python
from bisectrix.search.layout import Line
from bisectrix.search.posterior import Elsewhere, Tally, total
from bisectrix.search.spread import spread
from bisectrix.search.windows import Span, chance_of_a_boundary, failing_spans

# Prior odds that no release on that side is good, against all the boundaries of the line together.
_NEVER_WORKED, _NEVER_FIXED, _SAME_WINDOW = 0.1, 1.0, 10.0
_SWEEP_SECONDS, _SWEEP_RELEASES = 30, 32
_MAX_WINDOWS, _MAX_PYTHON_MOVES = 5, 4
_STRAY_RUNS, _GAP_RUNS, _RARE = 4, 12, 0.3
# A narrow window is as easily made by chance, and a second one is all the less likely.
_RUNS_OF_A_WINDOW, _RUNS_OF_ONE_OF_SEVERAL = 2, 4


@dataclass(frozen=True)
class Stretch:
    """One window. An edge is None where it was not looked for."""

    start: Edge | None
    end: Edge | None


@dataclass(frozen=True)
class Extent:
    line: Line
    main: Stretch  # the one with the reporter's release, else the newest
    stretches: tuple[Stretch, ...]
    failing: tuple[Cell, ...]  # of the main stretch, oldest first
    rates: Elsewhere
    # One release that fails on one Python and passes on another, found where the line changes it.
    python_contrast: tuple[Cell, Cell] | None = None
    tangled: tuple[Edge, ...] = ()  # edges at which the package and Python cannot be told apart


def find_extent(inquiry: Inquiry, line: Line, *, with_start: bool = True) -> Extent:
    """Where Python changes at an edge, goes on along a line on which it does not."""
    contrast = None
    for moves_left in reversed(range(_MAX_PYTHON_MOVES + 1)):
        walk = _Walk(inquiry, line)
        main = walk.stretch(walk.main, with_start)
        tangled: list[Edge] = []
        for edge in (main.start, main.end):
            if edge and edge.good and edge.settled:
                blame, pair = blame_for(inquiry, edge.good, edge.bad, walk.rates())
                if blame is Blame.PYTHON and moves_left:
                    contrast = contrast or pair
                    line = _on_python_of(inquiry, line, edge.bad, older=edge is main.start)
                    break
                tangled += [] if blame is Blame.PACKAGE else [edge]
        else:
            break
    stretches = walk.all_stretches(main) if with_start else (main,)
    low, high = walk.spans[walk.main]
    failing = tuple(cell for cell in line[low : high + 1] if inquiry.tally(cell).failures)
    return Extent(line, main, stretches, failing, walk.rates(), contrast, tuple(tangled))


def _on_python_of(inquiry: Inquiry, line: Line, bad: Cell, *, older: bool) -> Line:
    at = line.index(bad)
    moved = on_python(inquiry, line[:at] if older else line[at + 1 :], bad.axes[PYTHON])
    return moved + line[at:] if older else line[: at + 1] + moved


def _doubted(edge: Edge, chance: float) -> Edge:
    if not edge.good:
        return edge
    settled = edge.settled and chance >= GOOD_ENOUGH
    return replace(edge, confidence=edge.confidence * chance, settled=settled)


class _Walk:
    def __init__(self, inquiry: Inquiry, line: Line) -> None:
        self._inquiry, self._line = inquiry, line
        self._tallies = {p: t for p, cell in enumerate(line) if (t := inquiry.tally(cell)).runs}
        self.spans = list(failing_spans(self._tallies, len(line)))
        self._check_odd_cells()
        claimed = [
            index
            for index, (low, high) in enumerate(self.spans)
            if any(inquiry.value(cell) == inquiry.space.bad for cell in line[low : high + 1])
        ]
        self.main = claimed[0] if claimed else len(self.spans) - 1

    def _is_inside(self, position: int) -> bool:
        return any(low <= position <= high for low, high in self.spans)

    def _check_odd_cells(self) -> None:
        """A pass among failures, or the reverse, is chance or another window: repeats tell."""
        is_flaky = any(tally.failures and tally.passes for tally in self._tallies.values())
        bad = self.rates().bad
        is_rare = bad.failures < _RARE * bad.runs
        thin = [span for span in self.spans if self._is_thin(span)]

        def is_odd(position: int, tally: Tally) -> bool:
            if any(low <= position <= high for low, high in thin):
                return True
            if not self._is_inside(position):
                return bool(tally.failures) and tally.passes <= 1 and tally.runs < _STRAY_RUNS
            if not tally.failures:
                return not is_flaky and tally.runs < _GAP_RUNS
            # A steady bug may be hiding among failures that are only chance.
            return is_rare and not tally.passes and tally.runs < _GAP_RUNS

        odd = [
            (tally.runs, self._line[position])
            for position, tally in self._tallies.items()
            if is_odd(position, tally) and self._inquiry.can_run(self._line[position])
        ]
        if odd:
            self._inquiry.ask([min(odd)[1]], "Checking whether the bug is flaky")

    def _is_thin(self, span: Span) -> bool:
        """Whether a window between passing releases rests on too few runs."""
        inside = [tally for p, tally in self._tallies.items() if span[0] <= p <= span[1]]
        needed = _RUNS_OF_A_WINDOW if len(self.spans) == 1 else _RUNS_OF_ONE_OF_SEVERAL
        is_enclosed = min(self._tallies) < span[0] and span[1] < max(self._tallies)
        return is_enclosed and total(inside).runs < needed and not any(t.certain for t in inside)

    def rates(self, leaving_out: Span = (0, -1)) -> Elsewhere:
        sides: dict[bool, list[Tally]] = {True: [], False: []}
        for position, tally in self._tallies.items():
            if not leaving_out[0] <= position <= leaving_out[1]:
                sides[self._is_inside(position)].append(tally)
        return Elsewhere(total(sides[True]), total(sides[False]))

    def stretch(self, index: int, with_start: bool = True) -> Stretch:
        start = self._start(index) if with_start else None
        end = None if self._inquiry.space.stop_at_first_bad else self._end(index)
        edges = sum(bool(edge and edge.good) for edge in (start, end))
        chance = self._stands_out(self.spans[index], edges) if edges else 1.0
        start, end = (_doubted(edge, chance) if edge else None for edge in (start, end))
        return Stretch(start, end)

    def _stands_out(self, span: Span, edges: int) -> float:
        """Where good releases fail too, the chance that a window is more than a run of bad luck."""
        inside = {p: tally for p, tally in self._tallies.items() if span[0] <= p <= span[1]}
        good = self.rates().good
        if not good.failures or any(tally.certain for tally in inside.values()):
            return 1.0
        bad = total(inside.values())
        chance = chance_of_a_boundary(bad, good, len(self._line), edges)
        if chance < SURE:
            outside = {p: t for p, t in self._tallies.items() if not self._is_inside(p)}
            side = inside if bad.runs <= good.runs else outside
            cells = [self._line[p] for p in sorted(side, key=lambda p: side[p].runs)]
            runnable = list(filter(self._inquiry.can_run, cells))
            self._inquiry.ask(runnable[:1], "Checking that the failures are not chance")
        return chance

    def _start(self, index: int) -> Edge:
        low = self.spans[index - 1][1] + 1 if index else 0
        high = self.spans[index][1]
        edge = find_edge(
            self._inquiry,
            self._line[low : high + 1],
            "Bisecting" if index == self.main else "Bisecting another window",
            prior_of_no_good=_SAME_WINDOW if index else _NEVER_WORKED,
            elsewhere=self.rates((low, high)),
            shows_remaining=index == self.main,
        )
        return self._start(index - 1) if index and not edge.good else edge

    def _end(self, index: int) -> Edge:
        is_last = index == len(self.spans) - 1
        low = self.spans[index][0]
        high = len(self._line) - 1 if is_last else self.spans[index + 1][0] - 1
        if is_last:
            self._inquiry.ensure(self._line[-1:], 1, "Looking for the fix")
        edge = find_edge(
            self._inquiry,
            self._line[low : high + 1][::-1],
            "Looking for the fix",
            prior_of_no_good=_NEVER_FIXED if is_last else _SAME_WINDOW,
            elsewhere=self.rates((low, high)),
        )
        edge = replace(edge, untested=edge.untested[::-1])
        return edge if is_last or edge.good else self._end(index + 1)

    def all_stretches(self, main: Stretch) -> tuple[Stretch, ...]:
        inquiry = self._inquiry
        if inquiry.space.stop_at_first_bad:
            return (main,)
        count = min(inquiry.affordable(_SWEEP_SECONDS, chance_of_failure=0.5), _SWEEP_RELEASES)
        spread(inquiry, self._line, count, "Checking whether the bug comes and goes")
        indexes = [index for index in range(len(self.spans))[-_MAX_WINDOWS:] if index != self.main]
        stretches = [*filter(self._is_sound, map(self.stretch, indexes)), main]
        # Two spans may turn out to be one window; the main one comes last, so it is kept.
        found = {self._line.index(one.start.bad): one for one in stretches if one.start}
        return tuple(found[position] for position in sorted(found))

    def _is_sound(self, stretch: Stretch) -> bool:
        return all(
            edge.settled
            and (
                not edge.good
                or blame_for(self._inquiry, edge.good, edge.bad, self.rates())[0] is Blame.PACKAGE
            )
            for edge in (stretch.start, stretch.end)
            if edge
        )
