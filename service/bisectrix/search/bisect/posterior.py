"""Where a bug starts, given runs that may pass on bad releases and fail on good ones.

A hypothesis is a boundary, the rate at which releases past it fail, and the background rate at
which those before it do. Nothing here knows about cells: positions are counted from the good side.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

# Half of the prior is on "always fails when bad". The rates lie close together, or a rate between
# two of them would look like a step from one to the other, and so like a boundary.
FAILURE_RATES = {
    1.0: 0.5,
    0.9: 0.1,
    0.7: 0.08,
    0.5: 0.09,
    0.33: 0.07,
    0.22: 0.06,
    0.14: 0.04,
    0.08: 0.035,
    0.04: 0.025,
}
# How often good releases fail, as a share of the bug's rate.
_BACKGROUND = {0.0: 0.85, 0.03: 0.06, 0.1: 0.06, 0.25: 0.03}
# What makes a bug flaky often makes good releases fail now and then too.
_BACKGROUND_IF_FLAKY = {0.0: 0.72, 0.07: 0.22, 0.25: 0.06}
_LEADING, _TINY = 0.7, 1e-9
_IMPOSSIBLE = -1e4  # a finite logarithm of zero, so that sums and differences stay numbers


@dataclass(frozen=True)
class Tally:
    """The runs of a cell that bear on the bug."""

    failures: int = 0
    passes: int = 0
    certain: bool = False  # a person said so: it fixes the cell's side, and says nothing of rates

    @property
    def runs(self) -> int:
        return self.failures + self.passes


def total(tallies: Iterable[Tally]) -> Tally:
    measured = [tally for tally in tallies if not tally.certain]
    return Tally(sum(t.failures for t in measured), sum(t.passes for t in measured))


def _log(value: float) -> float:
    return math.log(value) if value > 0 else _IMPOSSIBLE


class Rates:
    """One pair of rates."""

    def __init__(self, bad: float, good: float, prior: float) -> None:
        self.bad, self.good, self.log_prior = bad, good, math.log(prior)
        self._bad_logs = _log(bad), _log(1 - bad)
        self._good_logs = _log(good), _log(1 - good)

    def if_bad(self, tally: Tally) -> float:
        """The log-likelihood of these runs on a bad release."""
        if tally.certain:
            return 0.0 if tally.failures else _IMPOSSIBLE
        return tally.failures * self._bad_logs[0] + tally.passes * self._bad_logs[1]

    def if_good(self, tally: Tally) -> float:
        if tally.certain:
            return _IMPOSSIBLE if tally.failures else 0.0
        return tally.failures * self._good_logs[0] + tally.passes * self._good_logs[1]


RATES = [
    Rates(bad, share * bad, bad_prior * share_prior)
    for bad, bad_prior in FAILURE_RATES.items()
    for share, share_prior in (_BACKGROUND if bad == 1 else _BACKGROUND_IF_FLAKY).items()
]


@dataclass(frozen=True)
class KnownRuns:
    """Runs of other cells whose side is known. They tell the rates."""

    bad: Tally = Tally()
    good: Tally = Tally()

    def log_weight(self, rates: Rates) -> float:
        return rates.log_prior + rates.if_bad(self.bad) + rates.if_good(self.good)

    def chance_bad(self, tally: Tally) -> float:
        """That a cell with these runs has the bug, from even odds."""
        bad = [self.log_weight(rates) + rates.if_bad(tally) for rates in RATES]
        good = [self.log_weight(rates) + rates.if_good(tally) for rates in RATES]
        top = max(bad + good)
        bad_mass, good_mass = (sum(math.exp(x - top) for x in side) for side in (bad, good))
        return bad_mass / (bad_mass + good_mass)


def _entropy(chance: float) -> float:
    if not 0 < chance < 1:
        return 0.0
    return -chance * math.log2(chance) - (1 - chance) * math.log2(1 - chance)


class Posterior:
    """`chances[i]` is the probability that position i is the first bad one."""

    def __init__(self, tallies: Sequence[Tally], priors: Sequence[float], known: KnownRuns) -> None:
        # Boundaries with no run between them explain the runs equally, so each such group is
        # worked out once. Group g has the first g tallies that were run on its good side.
        seen = [tally for tally in tallies if tally.runs]
        logs = []
        for rates in RATES:
            all_bad = known.log_weight(rates) + sum(map(rates.if_bad, seen))
            moves = [rates.if_good(tally) - rates.if_bad(tally) for tally in seen[:-1]]
            logs.append(list(accumulate(moves, initial=all_bad)))
        top = max(map(max, logs))
        groups = [_Group([x - top for x in column]) for column in zip(*logs, strict=True)]
        numbers = accumulate((bool(tally.runs) for tally in tallies[:-1]), initial=0)
        own = [groups[number] for number in numbers]
        masses = [prior * group.mass for prior, group in zip(priors, own, strict=True)]
        whole = sum(masses)
        self.chances = [mass / whole for mass in masses]

        def running(values: Iterable[float]) -> list[float]:
            return list(accumulate(c * v for c, v in zip(self.chances, values, strict=True)))

        self._bad_rate = running(group.bad_rate for group in own)
        self._good_rate = running(group.good_rate for group in own)
        self._bad_noise = running(group.bad_noise for group in own)
        self._good_noise = running(group.good_noise for group in own)
        self.best = max(range(len(masses)), key=masses.__getitem__)
        self._best_group = own[self.best]

    def chance_of_failure(self, position: int) -> float:
        return self._bad_rate[position] + self._good_rate[-1] - self._good_rate[position]

    def information(self, position: int) -> float:
        """The bits that one more run here is expected to tell about the boundary."""
        if _LEADING < self.chances[self.best] < 1 - _TINY:
            return self._confirmation(position)
        # Mutual information: the entropy of the outcome, less what remains given the boundary.
        noise = self._bad_noise[position] + self._good_noise[-1] - self._good_noise[position]
        return max(0.0, _entropy(self.chance_of_failure(position)) - noise)

    def _confirmation(self, position: int) -> float:
        """The expected gain in the log-odds of the leading boundary, if it is right.

        Mutual information overrates a run that could refute the leader outright. With a flaky bug
        it goes on repeating the last good release, when measuring the rate would end it sooner.
        """
        chance, group = self.chances[self.best], self._best_group
        ours = group.bad_rate if position >= self.best else group.good_rate
        rivals = (self.chance_of_failure(position) - chance * ours) / (1 - chance)
        return sum(
            a * math.log2(a / max(b, _TINY))
            for a, b in ((ours, rivals), (1 - ours, 1 - rivals))
            if a > _TINY
        )

    def likely_range(self, wanted: float) -> tuple[int, int, float]:
        """The shortest span of positions that holds this much probability, and what it holds."""
        sums = list(accumulate(self.chances, initial=0.0))
        best, low = (0, len(self.chances) - 1), 0
        for high in range(len(self.chances)):
            while sums[high + 1] - sums[low + 1] >= wanted:
                low += 1
            if sums[high + 1] - sums[low] >= wanted and high - low < best[1] - best[0]:
                best = low, high
        return *best, min(1.0, sums[best[1] + 1] - sums[best[0]])


class _Group:
    """The mass and the mean rates of the boundaries that explain the runs equally."""

    def __init__(self, logs: list[float]) -> None:
        self.mass = bad = good = 0.0
        for rates, log in zip(RATES, logs, strict=True):
            if log > -40:
                weight = math.exp(log)
                self.mass += weight
                bad += weight * rates.bad
                good += weight * rates.good
        self.bad_rate = bad / self.mass if self.mass else 0.0
        self.good_rate = good / self.mass if self.mass else 0.0
        self.bad_noise, self.good_noise = _entropy(self.bad_rate), _entropy(self.good_rate)
