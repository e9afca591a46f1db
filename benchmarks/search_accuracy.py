"""How often the search is right on seeded, simulated histories, and what it spends.

Usage: python benchmarks/search_accuracy.py [--histories N]
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from search_world import PASS, History, answer_of, random_history

from bisectrix.model.evidence import Hole
from bisectrix.model.finding import Kind
from bisectrix.search.steps import step

RATES = (1.0, 0.9, 0.5, 0.2)
SLOTS = (1, 2, 8, 32)
BUILD_SECONDS = 2.0  # as for NumPy; a simulated run takes 0.3 s
NO_ANSWER = (Kind.NOT_REPRODUCED, Kind.INCONCLUSIVE)


@dataclass(frozen=True)
class Result:
    kind: Kind
    right: bool
    confidence: float
    runs: int
    environments: int
    rounds: int
    binary_right: bool
    binary_runs: int
    blames: bool


def binary_search(history: History, chance: random.Random) -> tuple[int, int]:
    """As by hand: trusts the claims or the two ends, skips holes, and takes any failure as bad."""
    low = history.good if history.good is not None else 0
    high = history.bad if history.bad is not None else len(history.letters) - 1
    candidates, runs = list(range(low + 1, high)), 0
    while candidates:
        middle = len(candidates) // 2
        outcome = history.outcome(candidates[middle], chance)
        runs += not isinstance(outcome, Hole)
        if isinstance(outcome, Hole):
            del candidates[middle]
        elif outcome is PASS:
            candidates = candidates[middle + 1 :]
        else:
            high, candidates = candidates[middle], candidates[:middle]
    return high, runs


def simulate(
    make: Callable[[random.Random], History], seed: str, stop: bool, exhaustive: bool, slots: int
) -> Result:
    chance = random.Random(seed)
    history = make(chance)
    options = {"stop_at_first_bad": stop, "exhaustive": exhaustive, "slots": slots}
    world = history.world(chance, cold_build_seconds=BUILD_SECONDS, **options)
    finding = world.search()
    parts = 3 if stop else 4
    first_bad, runs = binary_search(history, chance)
    blames = bool(finding.last_good or finding.fixed_in)
    answer = history.answer if "X" in history.letters else (None,) * 4
    return Result(
        kind=finding.kind,
        right=answer_of(finding)[:parts] == answer[:parts] if answer[0] else not blames,
        confidence=finding.confidence,
        runs=world.runs,
        environments=world.environments,
        rounds=world.rounds,
        binary_right=history.releases[first_bad] == answer[2],
        binary_runs=runs,
        blames=blames,
    )


def thirty_releases(chance: random.Random, rate: float, background: float = 0.0) -> History:
    first_bad = chance.randrange(1, 30)
    return History("." * first_bad + "X" * (30 - first_bad), rate, background)


def guessed(chance: random.Random, rate: float, is_right: bool) -> History:
    """Every guess points at one release: a feature release whose source gains the message."""
    guess = chance.randrange(4, 30, 4)
    first_bad = guess if is_right else chance.choice([n for n in range(1, 30) if n % 4])
    return History("." * first_bad + "X" * (30 - first_bad), rate, message_at=guess)


def one_window(chance: random.Random, rate: float, widest: int, misses_by: int | None) -> History:
    """The report names a release so far from the bug, or none."""
    start = chance.randrange(3, 27)
    end = min(chance.randint(start + 1, start + widest), 30)
    bad = None if misses_by is None else start - misses_by
    return History("." * start + "X" * (end - start) + "." * (30 - end), rate, bad=bad)


def no_bug(chance: random.Random) -> History:
    return History("." * 30, bad=chance.choice([None, chance.randrange(30)]))


def costs(title: str, groups: dict[str, list[Result]]) -> None:
    def spent(values: list[int]) -> str:
        return f"{statistics.fmean(values):.1f} ({max(values)})"

    rows = (
        [
            name,
            str(len(results)),
            share(r.right for r in results),
            share(not r.right and r.kind not in NO_ANSWER for r in results),
            spent([r.runs for r in results]),
            spent([r.environments for r in results]),
        ]
        for name, results in groups.items()
    )
    table(
        title,
        ["history", "histories", "right", "wrong", "runs (most)", "environments (most)"],
        rows,
    )


def rounds(groups: dict[str, list[list[Result]]]) -> None:
    def cell(results: list[Result]) -> str:
        wrong = share(not r.right and r.kind not in NO_ANSWER for r in results)
        means = (statistics.fmean(getattr(r, name) for r in results) for name in ("rounds", "runs"))
        return "{:.1f} / {:.0f} / {}".format(*means, wrong)

    rows = ([name, *map(cell, by_slots)] for name, by_slots in groups.items())
    table("Rounds / runs / wrong, by slots", ["history", *map(str, SLOTS)], rows)


def drifting(chance: random.Random, has_bug: bool, lasts: bool) -> History:
    """From some run on, or for a while, the machine makes every release fail as the bug does."""
    start = chance.randrange(12)
    broken = range(start, 10**9 if lasts else start + chance.randint(2, 20))
    history = thirty_releases(chance, 1.0) if has_bug else History("." * 30)
    return replace(history, broken_rounds=broken)


def look_alike(chance: random.Random, is_quoted: bool) -> History:
    """Some releases before the bug raise the same type from the same function."""
    start, end, first_bad = sorted(chance.sample(range(1, 30), 3))
    end = first_bad if chance.random() < 0.5 else end
    letters = "." * start + "l" * (end - start) + "." * (first_bad - end) + "X" * (30 - first_bad)
    return History(letters, is_quoted=is_quoted)


def misleading(groups: dict[str, list[Result]]) -> None:
    rows = (
        [
            name,
            str(len(results)),
            share(r.right for r in results),
            share(r.blames and not r.right for r in results),
            share(not r.blames and not r.right for r in results),
            f"{statistics.fmean(r.runs for r in results):.1f}",
        ]
        for name, results in groups.items()
    )
    heads = ["history", "histories", "right", "blames a wrong release", "blames none", "runs"]
    table("30 releases, and something that looks like the bug", heads, rows)


def table(title: str, heads: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n### {title}\n")
    for row in (heads, ["---"] * len(heads), *rows):
        print("| " + " | ".join(row) + " |", flush=True)


def share(flags: Iterable[bool]) -> str:
    return f"{statistics.fmean(flags):.1%}"


def accuracy(title: str, groups: dict[str, list[Result]]) -> None:
    heads = ["bad releases fail", "histories", "right", "wrong", "not reproduced", "inconclusive"]
    heads += ["runs", "environments", "binary search: right", "runs"]
    rows = (
        [
            name,
            str(len(results)),
            share(r.right for r in results),
            share(not r.right and r.kind not in NO_ANSWER for r in results),
            *(share(r.kind is kind for r in results) for kind in NO_ANSWER),
            f"{statistics.fmean(r.runs for r in results):.1f}",
            f"{statistics.fmean(r.environments for r in results):.1f}",
            share(r.binary_right for r in results),
            f"{statistics.fmean(r.binary_runs for r in results):.1f}",
        ]
        for name, results in groups.items()
    )
    table(title, heads, rows)


def calibration(results: list[Result]) -> None:
    rows = []
    for low, high in ((0, 0.99), (0.99, 0.995), (0.995, 0.998), (0.998, 1)):
        band = [r for r in results if r.kind not in NO_ANSWER and low <= r.confidence < high]
        if band:
            claimed = f"{statistics.fmean(r.confidence for r in band):.1%}"
            rows.append([f"{low} to {high}", str(len(band)), claimed, share(r.right for r in band)])
    table("Calibration", ["confidence", "findings", "mean confidence", "right"], rows)


def speed() -> None:
    histories = {
        "a steady bug": History("." * 400 + "X" * 300 + "." * 300),
        "a flaky bug, holes and old releases": History(
            "a" * 200 + "." * 200 + "?" * 50 + "X" * 350 + "." * 200, rate=0.3
        ),
        "no bug": History("." * 1000),
    }
    rows = []
    for name, history in histories.items():
        world = history.world(random.Random(0), cold_build_seconds=BUILD_SECONDS)
        world.search()
        replay, seconds = history.world(random.Random(0), cold_build_seconds=BUILD_SECONDS), []
        for probe in [*world.probes, None]:
            began = time.process_time()
            step(replay.space, replay.evidence)
            seconds.append(time.process_time() - began)
            for cell in probe.cells if probe else ():
                replay.run(cell)
        times = (statistics.median(seconds), max(seconds))
        rows.append([name, str(len(seconds)), *(f"{1000 * s:.1f} ms" for s in times)])
    table("One step on 1,000 releases", ["history", "steps", "median", "slowest"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=500, help="in a row of the first table")
    count = parser.parse_args().histories

    def group(
        make: Callable[..., History],
        stop: bool,
        exhaustive: bool = False,
        slots: int = 1,
        times: int = 1,
        **rates: float | None,
    ) -> list[Result]:
        size = times * (count if make is random_history else count * 2 // 5)
        seeds = [f"{make.__name__} {rates} {number}" for number in range(size)]
        with ProcessPoolExecutor() as pool:
            one = partial(
                simulate, partial(make, **rates), stop=stop, exhaustive=exhaustive, slots=slots
            )
            return list(pool.map(one, seeds, chunksize=5))

    mixed = {f"{rate:.0%}": group(random_history, False, rate=rate) for rate in RATES}
    accuracy("10 to 300 releases: kind, last good, first bad and fix", mixed)
    plain = {f"{rate:.0%}": group(thirty_releases, True, rate=rate) for rate in RATES}
    for rate, background in ((1.0, 0.1), (0.7, 0.05)):
        name = f"{rate:.0%}, and good ones {background:.0%}"
        plain[name] = group(thirty_releases, True, times=5, rate=rate, background=background)
    accuracy("30 releases, --stop-at first-bad", plain)
    histories = {
        "30 releases, --stop-at first-bad": partial(group, thirty_releases, True, rate=1.0),
        "the same, failing in 50%": partial(group, thirty_releases, True, rate=0.5),
        "the same, in 70% and good ones in 5%": partial(
            group, thirty_releases, True, rate=0.7, background=0.05
        ),
        "10 to 300 releases, with the fix": partial(group, random_history, False, rate=1.0),
    }
    rounds({name: [one(slots=slots) for slots in SLOTS] for name, one in histories.items()})
    costs(
        "30 releases, --stop-at first-bad, with a guess",
        {
            "steady; the guess is right": group(guessed, True, rate=1.0, is_right=True),
            "steady; it is wrong": group(guessed, True, rate=1.0, is_right=False),
            "fails in 50%; it is wrong": group(guessed, True, rate=0.5, is_right=False),
        },
    )
    window = partial(group, one_window, False)
    costs(
        "30 releases, --stop-at release",
        {
            "steady, and reported": window(rate=1.0, widest=30, misses_by=0),
            "steady, not reported": window(rate=1.0, widest=30, misses_by=None),
            "no bug": group(no_bug, False),
            "one release, two from the reported": window(rate=1.0, widest=1, misses_by=2),
            "20%, and reported": window(rate=0.2, widest=4, misses_by=0),
            "20%, next to the reported": window(rate=0.2, widest=4, misses_by=1),
            "20%, not reported": window(rate=0.2, widest=4, misses_by=None),
            "the same, --exhaustive": window(True, rate=0.2, widest=4, misses_by=None),
        },
    )
    calibration([result for results in (*mixed.values(), *plain.values()) for result in results])
    misleading(
        {
            "no bug; the machine breaks for good": group(drifting, True, has_bug=False, lasts=True),
            "no bug; it breaks for a while": group(drifting, True, has_bug=False, lasts=False),
            "the same, on 8 slots": group(drifting, True, slots=8, has_bug=False, lasts=False),
            "a bug; it breaks for good": group(drifting, True, has_bug=True, lasts=True),
            "a bug; it breaks for a while": group(drifting, True, has_bug=True, lasts=False),
            "a look-alike; the error is quoted": group(look_alike, True, is_quoted=True),
            "a look-alike; nothing is quoted": group(look_alike, True, is_quoted=False),
        }
    )
    speed()


if __name__ == "__main__":
    main()
