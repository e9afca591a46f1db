"""Finds the first bad release, the fix, and any other windows of releases with the bug."""

from dataclasses import dataclass, replace

from bisectrix.model.cell import PYTHON, Cell
from bisectrix.model.lines import Line
from bisectrix.search.bisect.boundary import GOOD_ENOUGH, SURE, Boundary, find_boundary
from bisectrix.search.bisect.posterior import KnownRuns, Tally, total
from bisectrix.search.bisect.spread import spread
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.bisect.windows import Span, chance_of_a_boundary, failing_spans
from bisectrix.search.stages.pythons import Blame, blame_for, on_python

# Prior odds that no release on that side is good, against all the boundaries of the line together.
_NEVER_WORKED, _NEVER_FIXED, _SAME_WINDOW = 0.1, 1.0, 10.0
# To find a second window, so many releases are tried in all, those of the bisection included.
_SWEEP_SECONDS, _SWEEP_RELEASES = 30, 10
_MAX_WINDOWS, _MAX_PYTHON_MOVES, _MAX_BACKPORTS = 5, 4, 3
_STRAY_RUNS = 4  # of a cell that fails outside every window
_LATER_PASSES = 3
_GAP_RUNS = 12  # of a cell that passes inside one
_RUNS_OF_THE_NEWEST, _RUNS_BEFORE_A_FULL_SWEEP = 10, 60
_RARE = 0.3  # the share of failing runs below which a bug counts as rare
# A narrow window is as easily made by chance, and a second one is all the less likely.
_RUNS_OF_A_WINDOW, _RUNS_OF_ONE_OF_SEVERAL = 2, 4


@dataclass(frozen=True)
class BugWindow:
    """One window. A boundary is None where it was not looked for."""

    start: Boundary | None
    end: Boundary | None


@dataclass(frozen=True)
class BugRange:
    line: Line
    main: BugWindow  # the one with the reporter's release, else the newest
    windows: tuple[BugWindow, ...]
    failing: tuple[Cell, ...]  # of the main window, oldest first
    known_runs: KnownRuns
    # One release that fails on one Python and passes on another, found where the line changes it.
    python_contrast: tuple[Cell, Cell] | None = None
    confounded: tuple[
        Boundary, ...
    ] = ()  # boundaries at which the package and Python cannot be told apart


def find_bug_range(state: SearchState, line: Line, *, with_start: bool = True) -> BugRange:
    """Where Python changes at a boundary, goes on along a line on which it does not."""
    contrast = None
    for moves_left in reversed(range(_MAX_PYTHON_MOVES + 1)):
        search = _WindowSearch(state, line)
        main = search.window(search.main, with_start)
        confounded: list[Boundary] = []
        for boundary in (main.start, main.end):
            if boundary and boundary.good and boundary.settled:
                blame, pair = blame_for(state, boundary.good, boundary.bad, search.known_runs())
                if blame is Blame.PYTHON and moves_left:
                    contrast = contrast or pair
                    line = _on_python_of(state, line, boundary.bad, older=boundary is main.start)
                    break
                confounded += [] if blame is Blame.PACKAGE else [boundary]
        else:
            break
    _try_other_claims(state, main)
    windows = search.all_windows(main) if with_start else (main,)
    low, high = search.spans[search.main]
    failing = tuple(cell for cell in line[low : high + 1] if state.tally(cell).failures)
    return BugRange(line, main, windows, failing, search.known_runs(), contrast, tuple(confounded))


def _try_other_claims(state: SearchState, main: BugWindow) -> None:
    """They can wait until the boundary is known, unless it contradicts the good one."""
    lines, last_good = state.lines, main.start and main.start.good
    agrees = last_good and (lines.good or 0) <= lines.position(last_good)
    if not (state.space.stop_at_first_bad and agrees):
        state.ensure(
            [state.space.line[at] for at in lines.named], 1, "Trying the reported releases"
        )


def _on_python_of(state: SearchState, line: Line, bad: Cell, *, older: bool) -> Line:
    at = line.index(bad)
    moved = on_python(state, line[:at] if older else line[at + 1 :], bad.axes[PYTHON])
    return moved + line[at:] if older else line[: at + 1] + moved


def _with_doubt(boundary: Boundary, chance: float) -> Boundary:
    if not boundary.good:
        return boundary
    settled = boundary.settled and chance >= GOOD_ENOUGH
    return replace(boundary, confidence=boundary.confidence * chance, settled=settled)


class _WindowSearch:
    def __init__(self, state: SearchState, line: Line) -> None:
        self._state, self._line = state, line
        self._tallies = {p: t for p, cell in enumerate(line) if (t := state.tally(cell)).runs}
        self.spans = list(failing_spans(self._tallies, len(line)))
        self._repeat_outliers()
        claimed = [
            index
            for index, (low, high) in enumerate(self.spans)
            if any(state.value(cell) == state.space.bad for cell in line[low : high + 1])
        ]
        self.main = claimed[0] if claimed else len(self.spans) - 1

    def _is_inside(self, position: int) -> bool:
        return any(low <= position <= high for low, high in self.spans)

    def _repeat_outliers(self) -> None:
        """A pass among failures, or the reverse, is chance or another window: repeats tell."""
        is_flaky = any(tally.failures and tally.passes for tally in self._tallies.values())
        bad = self.known_runs().bad
        is_rare = bad.failures < _RARE * bad.runs
        if is_rare and bad.runs >= _RUNS_BEFORE_A_FULL_SWEEP:
            count = self._state.affordable(_SWEEP_SECONDS)
            spread(self._state, self._line, count, "Looking for a release that always fails")
        thin = [span for span in self.spans if self._has_few_runs(span)]

        def is_outlier(position: int, tally: Tally) -> bool:
            if any(low <= position <= high for low, high in thin):
                return True
            # Rare failures may be the background, and the real bug in a release that passed by
            # luck.
            if is_rare and position == max(self._tallies) and tally.runs < _RUNS_OF_THE_NEWEST:
                return True
            # With no search for the fix, nothing else would tell a later pass from a flaky bug.
            is_later_pass = position > self.spans[-1][1] and not (tally.failures or is_flaky)
            if is_later_pass and self._state.space.stop_at_first_bad:
                later = total(t for p, t in self._tallies.items() if p > self.spans[-1][1])
                return later.runs < _LATER_PASSES
            if not self._is_inside(position):
                return bool(tally.failures) and tally.passes <= 1 and tally.runs < _STRAY_RUNS
            if not tally.failures:
                return not is_flaky and tally.runs < _GAP_RUNS
            # A steady bug may be hiding among failures that are only chance.
            return is_rare and not tally.passes and tally.runs < _GAP_RUNS

        outliers = [
            (tally.runs, self._line[position])
            for position, tally in self._tallies.items()
            if is_outlier(position, tally) and self._state.can_run(self._line[position])
        ]
        if outliers:
            self._state.ask([min(outliers)[1]], "Checking whether the bug is flaky")

    def _has_few_runs(self, span: Span) -> bool:
        """Whether a window between passing releases rests on too few runs."""
        inside = [tally for p, tally in self._tallies.items() if span[0] <= p <= span[1]]
        needed = _RUNS_OF_A_WINDOW if len(self.spans) == 1 else _RUNS_OF_ONE_OF_SEVERAL
        is_enclosed = min(self._tallies) < span[0] and span[1] < max(self._tallies)
        return is_enclosed and total(inside).runs < needed and not any(t.certain for t in inside)

    def known_runs(self, leaving_out: Span = (0, -1)) -> KnownRuns:
        sides: dict[bool, list[Tally]] = {True: [], False: []}
        for position, tally in self._tallies.items():
            if not leaving_out[0] <= position <= leaving_out[1]:
                sides[self._is_inside(position)].append(tally)
        return KnownRuns(total(sides[True]), total(sides[False]))

    def window(self, index: int, with_start: bool = True) -> BugWindow:
        start = end = None
        with self._state.side_by_side() as stage:
            with stage:
                start = self._start(index) if with_start else None
            with stage:
                end = None if self._state.space.stop_at_first_bad else self._end(index)
        boundaries = sum(bool(boundary and boundary.good) for boundary in (start, end))
        chance = self._chance_that_it_is_real(self.spans[index], boundaries) if boundaries else 1.0
        start, end = (
            _with_doubt(boundary, chance) if boundary else None for boundary in (start, end)
        )
        return BugWindow(start, end)

    def _chance_that_it_is_real(self, span: Span, boundaries: int) -> float:
        """Where good releases fail too, the chance that a window is more than a run of bad luck."""
        inside = {p: tally for p, tally in self._tallies.items() if span[0] <= p <= span[1]}
        good = self.known_runs().good
        if not good.failures or any(tally.certain for tally in inside.values()):
            return 1.0
        bad = total(inside.values())
        chance = chance_of_a_boundary(bad, good, len(self._line), boundaries)
        if chance < SURE:
            outside = {p: t for p, t in self._tallies.items() if not self._is_inside(p)}
            side = inside if bad.runs <= good.runs else outside
            cells = [self._line[p] for p in sorted(side, key=lambda p: side[p].runs)]
            runnable = list(filter(self._state.can_run, cells))
            self._state.ask(runnable[:1], "Checking that the failures are not chance")
        return chance

    def _start(self, index: int) -> Boundary:
        low = self.spans[index - 1][1] + 1 if index else 0
        high = self.spans[index][1]
        boundary = find_boundary(
            self._state,
            self._line[low : high + 1],
            "Bisecting" if index == self.main else "Bisecting another period with the bug",
            prior_of_no_good=_SAME_WINDOW if index else _NEVER_WORKED,
            known=self.known_runs((low, high)),
            shows_remaining=index == self.main,
        )
        return self._start(index - 1) if index and not boundary.good else boundary

    def _end(self, index: int) -> Boundary:
        is_last = index == len(self.spans) - 1
        low = self.spans[index][0]
        high = len(self._line) - 1 if is_last else self.spans[index + 1][0] - 1
        if is_last:
            self._state.ensure(self._line[-1:], 1, "Looking for the fix")
        boundary = find_boundary(
            self._state,
            self._line[low : high + 1][::-1],
            "Looking for the fix",
            prior_of_no_good=_NEVER_FIXED if is_last else _SAME_WINDOW,
            known=self.known_runs((low, high)),
        )
        boundary = replace(boundary, untested=boundary.untested[::-1])
        return boundary if is_last or boundary.good else self._end(index + 1)

    def all_windows(self, main: BugWindow) -> tuple[BugWindow, ...]:
        state = self._state
        if state.space.stop_at_first_bad:
            return (main,)
        count = min(state.affordable(_SWEEP_SECONDS, chance_of_failure=0.5), _SWEEP_RELEASES)
        count = len(self._line) if state.space.exhaustive else count
        spread(state, self._line, count, "Checking whether the bug comes and goes")
        if main.end and main.end.good:
            low, high = self.spans[self.main]
            inside = [c for c in self._line[low:high] if state.value(c) in state.space.maintained]
            state.ensure(inside[-_MAX_BACKPORTS:], 1, "Looking for the fix in older series")
        indexes = [index for index in range(len(self.spans))[-_MAX_WINDOWS:] if index != self.main]
        windows = [*filter(self._is_sound, map(self.window, indexes)), main]
        # Two spans may turn out to be one window; the main one comes last, so it is kept.
        found = {self._line.index(one.start.bad): one for one in windows if one.start}
        return tuple(found[position] for position in sorted(found))

    def _is_sound(self, window: BugWindow) -> bool:
        return all(
            boundary.settled
            and (
                not boundary.good
                or blame_for(self._state, boundary.good, boundary.bad, self.known_runs())[0]
                is Blame.PACKAGE
            )
            for boundary in (window.start, window.end)
            if boundary
        )
