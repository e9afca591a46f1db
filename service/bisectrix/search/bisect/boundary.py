"""Finds one boundary of a line.

With one slot, each run is chosen by its information per second. With more, a round cuts the
releases that are left into as many parts as it can.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby

from bisectrix.model.cell import Cell
from bisectrix.model.finding import Remaining
from bisectrix.model.lines import Line
from bisectrix.search.bisect.confirm import confirm_boundary
from bisectrix.search.bisect.guess import boundary_odds, source_changes
from bisectrix.search.bisect.posterior import KnownRuns, Posterior, Tally
from bisectrix.search.bisect.state import SearchState

# How likely a boundary must be before the search stops. Wrong answers gather among
# the flaky bugs: at 0.997, about 1% were wrong at a rate of one half.
SURE, _SURE_IF_FLAKY = 0.998, 0.999
KNOWN_GOOD = 1e-3  # the prior_of_no_good of a line that starts at a passing cell
GOOD_ENOUGH = 0.98  # when the budget is spent
_REMAINING = 0.95  # the probability held by the range that progress shows
# A steady bug needs its environments built whatever is repeated first, so a repeat is favoured
# only a little. Once the bug is known to be flaky, repeats keep the search out of wrong halves.
_NEW_PENALTY_STEADY, _NEW_PENALTY_FLAKY = 1.0, 4.0
# Releases between two that cannot be judged seldom can: they are sampled, for so many seconds.
_SAMPLE_SECONDS, _LEAST_SAMPLES, _SAMPLE_DISCOUNT = 90, 3, 0.25
_UNSAMPLED_DOUBT = 0.98  # multiplies the confidence if some of them were not run
# A gap of up to three unjudged releases at the boundary is run again, within ten seconds each.
_MOST_RETRIED, _RETRIES, _RETRIES_IF_FLAKY, _RETRY_SECONDS = 3, 2, 6, 10
_WORTH_A_RUN = 0.02  # the least chance of a flaky bug's boundary on each side of a new cell


@dataclass(frozen=True)
class Boundary:
    good: Cell | None  # None if the bug reaches the end of the line
    bad: Cell
    untested: tuple[Cell, ...]  # between the two
    confidence: float
    settled: bool
    remaining: Remaining


def find_boundary(
    state: SearchState,
    line: Line,
    doing: str,
    *,
    prior_of_no_good: float,
    known: KnownRuns,
    distrusted: Callable[[Cell], bool] = lambda cell: False,
    shows_remaining: bool = False,
) -> Boundary:
    """`line` runs from the good side to a cell that has shown the bug, in either direction."""
    search = _LineBisection(state, line, prior_of_no_good, known, distrusted)
    posterior = search.posterior()
    best = posterior.best
    chance = posterior.chances[best]
    low, high, held = posterior.likely_range(_REMAINING)
    after = state.value(search.cells[low - 1]) if low else None
    remaining = Remaining(
        after=after, up_to=state.value(search.cells[high]), probability=round(held, 4)
    )

    unseen = [best] if not search.tallies[best].failures else []
    unseen += [best - 1] if best and not search.tallies[best - 1].passes else []
    unseen = [index for index in unseen if state.can_run(search.cells[index])]
    untested = line[search.positions[best - 1] + 1 if best else 0 : search.positions[best]]
    if chance < search.sure or unseen:
        picks = unseen[:1] if chance >= search.sure else search.picks(posterior)
        cells = [search.cells[index] for index in picks]
        ahead = search.halves(picks[0]) if len(picks) == 1 else []
        shown = remaining if shows_remaining else None
        state.ask(cells[:1], doing, shown, ahead, spare=cells[1:], sides=search.sides(picks))
    else:
        _retry(state, untested, doing)
    settled = chance >= GOOD_ENOUGH and not unseen
    if settled and best:
        settled = confirm_boundary(state, search.cells[best - 1], search.cells[best])
    elif settled:
        state.run_here(search.cells[best])
    doubt = 1.0 if all(map(state.is_tried, untested)) else _UNSAMPLED_DOUBT
    return Boundary(
        good=search.cells[best - 1] if best else None,
        bad=search.cells[best],
        untested=untested,
        confidence=chance * doubt,
        settled=settled,
        remaining=remaining,
    )


def _retry(state: SearchState, untested: Line, doing: str) -> None:
    """A chance failure of another kind must not leave a gap in the answer."""
    if len(untested) <= _MOST_RETRIED:
        fails_by_chance = any(
            0 < state.tally(cell).runs < len(observed.runs) and not observed.overrule
            for cell, observed in state.evidence.items()
        )
        runs = _RETRIES_IF_FLAKY if fails_by_chance else _RETRIES
        worth_it = [
            cell
            for cell in filter(state.is_unjudgeable, untested)
            if len(done := state.observed(cell).runs) < runs
            and sum(run.seconds for run in done) < _RETRY_SECONDS
        ]
        state.ask(worth_it, doing)


class _LineBisection:
    """The cells of a line that are judged or worth trying; indexes count only those."""

    def __init__(
        self,
        state: SearchState,
        line: Line,
        prior_of_no_good: float,
        known: KnownRuns,
        distrusted: Callable[[Cell], bool],
    ) -> None:
        self._state, self._known = state, known
        tallies = [Tally() if distrusted(cell) else state.tally(cell) for cell in line]
        blocked = [not t.runs and state.is_tried(c) for c, t in zip(line, tallies, strict=True)]
        samples = max(_LEAST_SAMPLES, state.affordable(_SAMPLE_SECONDS))
        weights = {position: 1.0 for position, tally in enumerate(tallies) if tally.runs}
        for is_judged, run in groupby(range(len(line)), lambda p: bool(tallies[p].runs)):
            if not is_judged:
                weights.update(_weights(list(run), blocked, samples))
        self.positions = sorted(weights)
        self.cells = [line[position] for position in self.positions]
        self.tallies = [tallies[position] for position in self.positions]
        self._is_flaky = any(t.failures and t.passes for t in (known.bad, *self.tallies))
        self.sure = _SURE_IF_FLAKY if self._is_flaky else SURE
        self._weights = [weights[position] for position in self.positions]
        # A boundary among cells that are left out counts for the next one that is not.
        length = max(len(line), len(state.space.line))
        previous = [0, *self.positions]
        self._priors = [(p - q) / length for p, q in zip(self.positions, previous, strict=False)]
        self._priors[0] += prior_of_no_good
        self._line = line

    def posterior(self) -> Posterior:
        return Posterior(self.tallies, self._priors, self._known)

    def picks(self, posterior: Posterior) -> list[int]:
        """The runs of this round, the best one first."""
        state, sums = self._state, list(accumulate(posterior.chances))
        low, high = (-1, len(self.cells)) if self._is_flaky else self._last_pass_and_first_failure()
        open_ones = [
            index
            for index in range(low + 1, high)
            if self._weights[index] and not self.tallies[index].runs
            if not self._is_flaky or _WORTH_A_RUN < sums[index] < 1 - _WORTH_A_RUN
        ]
        if running := [index for index in open_ones if self.cells[index] in state.space.running]:
            return running
        guess = self._guess()
        best = self._best(posterior, guess)
        if best is None or not open_ones:
            return [] if best is None else [best]
        # Repeats that would keep a single run out of the wrong half can go on beside new cells.
        repeat = [best] if self.tallies[best].runs else []
        count = len(state.fitting(self.cells[index] for index in [*repeat, *open_ones]))
        if count == 1:
            return [best]
        sums, parts = list(accumulate((guess or posterior).chances)), count - len(repeat) + 1
        cuts: list[int] = []
        for part in sorted(range(1, parts), key=lambda part: abs(2 * part - parts)):
            free = (index for index in open_ones if index not in cuts)
            cuts.append(min((abs(sums[index] - part / parts), index) for index in free)[1])
        return repeat + cuts

    def sides(self, picks: list[int]) -> list[Cell]:
        """The last untried cell with its two neighbours: it and one of them are the boundary."""
        low, high = self._last_pass_and_first_failure()
        is_last = not self._is_flaky and picks == [low + 1] == [high - 1] and low >= 0
        # While only one run has had the bug, what is most in doubt is that it is steady.
        is_single = sum(tally.failures for tally in self.tallies) == 1
        indexes = (high, low + 1) if is_single else (low + 1, high, low)
        return [self.cells[index] for index in indexes] if is_last else []

    def _last_pass_and_first_failure(self) -> tuple[int, int]:
        tried = [index for index, tally in enumerate(self.tallies) if tally.runs]
        high = next((index for index in tried if self.tallies[index].failures), 0)
        return max((index for index in tried if index < high), default=-1), high

    def _guess(self) -> Posterior | None:
        """Leans towards likely boundaries, while releases before the bug are still untried."""
        low, high = self._last_pass_and_first_failure()
        if self._is_flaky or high - low < 3:
            return None
        changes = source_changes(self._state, self.cells[high], tuple(self.cells[low + 1 : high]))
        odds = boundary_odds(self._state, self._line, changes)
        priors = [prior * odds[at] for prior, at in zip(self._priors, self.positions, strict=True)]
        return Posterior(self.tallies, priors, self._known)

    def _best(self, posterior: Posterior, guess: Posterior | None) -> int | None:
        """The run with the most bits per second. A new cell's seconds include its build, but that
        may slow it by no more than the penalty's cap when it competes with a repeat."""
        state, tallies = self._state, self.tallies
        repeats, new = [], []
        for index, cell in enumerate(self.cells):
            if self._weights[index] and (not tallies[index].runs or state.can_run(cell)):
                belief = posterior if tallies[index].runs else guess or posterior
                bits = belief.information(index) * self._weights[index]
                seconds = state.run_seconds(posterior.chance_of_failure(index))
                if tallies[index].runs:
                    repeats.append((bits / seconds, index))
                elif bits > 0:
                    whole = seconds + state.build_seconds(cell)
                    new.append((bits / whole, whole / seconds, index))
        if new:
            rate, penalty, index = max(new)
            cap = _NEW_PENALTY_FLAKY if self._is_flaky else _NEW_PENALTY_STEADY
            repeats.append((rate * penalty / min(penalty, cap), index))
        return max(repeats)[1] if repeats else None

    def halves(self, pick: int) -> list[Cell]:
        """The middles of the untried stretches on either side of a new cell."""
        if self.tallies[pick].runs:
            return []
        judged = [index for index, tally in enumerate(self.tallies) if tally.runs]
        low = max((index for index in judged if index < pick), default=-1)
        high = min(index for index in judged if index > pick)
        middles = [(pick + high) // 2, (low + pick + 1) // 2]
        return [self.cells[index] for index in middles]


def _weights(stretch: list[int], blocked: list[bool], samples: int) -> Iterator[tuple[int, float]]:
    """A weight for each untried position between two judged ones. Those not named are left out.

    `blocked` marks the positions that were tried and could not be judged.
    """
    blocks = [position for position in stretch if blocked[position]]
    if not blocks:
        yield from ((position, 1.0) for position in stretch)
        return
    for is_blocked, run in groupby(stretch, blocked.__getitem__):
        gap = list(run)
        is_enclosed = blocks[0] < gap[0] < blocks[-1]
        if is_blocked or (is_enclosed and len(gap) * samples <= blocks[-1] - blocks[0]):
            continue
        # What blocks one release tends to block its neighbours, so jump instead of walking.
        jump = 0 if gap[0] == 0 else gap[len(gap) // 2]
        worth = _SAMPLE_DISCOUNT if is_enclosed else 1.0
        yield from ((position, worth if position == jump else 0.0) for position in gap)
