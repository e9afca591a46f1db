"""Drives the search against a simulated package, for its benchmark and its tests."""

import random
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress

from bisectrix.model.cell import Cell, Verdict
from bisectrix.model.evidence import Hole, Observed
from bisectrix.model.facts import Question, SourceChange
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.reading import Passage
from bisectrix.model.space import Criteria, Space
from bisectrix.model.step import Conclusion, DropRuns, Probe
from bisectrix.model.symptom import Reproduction
from bisectrix.search.steps import step
from bisectrix_runner.contract import Ending, Run

PACKAGE = "demo"


def raising(name: str, message: str, function: str = "compute", module: str = PACKAGE) -> Run:
    stderr = (
        "Traceback (most recent call last):\n"
        '  File "/work/repro.py", line 3, in <module>\n'
        "    demo.compute()\n"
        f'  File "/env/lib/python3.11/site-packages/{module}/core.py", line 9, in {function}\n'
        "    raise error\n"
        f"{name}: {message}\n"
    )
    return Run(Ending.EXITED, 1, stderr=stderr, seconds=0.3)


PASS = Run(Ending.EXITED, 0, seconds=0.3)
BUG = raising("ValueError", "the shapes do not match")
TOO_OLD = raising("AttributeError", "module 'demo' has no attribute 'compute'", "__getattr__")
ANOTHER_BUG = raising("KeyError", "'axis'", "lookup")
LOOK_ALIKE = raising("ValueError", "an axis is out of bounds")  # from the function of the bug
NO_WHEEL = Hole(Verdict.UNBUILDABLE, "It has no wheel for this platform.")


def quoting(error: str) -> Criteria:
    return Criteria(passages=(Passage(kind="error", text=error),))


def space_of(releases: list[str], python: str = "3.11", **options: object) -> Space:
    line = tuple(Cell.of({PACKAGE: release, "python": python}) for release in releases)
    return replace(Space(PACKAGE, PACKAGE, line, job_id="job"), **options)


@dataclass
class World:
    """Does what each step asks, as the real loop does."""

    space: Space
    behave: Callable[[Cell], Run | Hole]
    lock: Callable[[Cell], Mapping[str, str]] = lambda cell: {}
    forced: Callable[[Cell], bool] = lambda cell: False
    index: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    evidence: dict[Cell, Observed] = field(default_factory=dict)
    probes: list[Probe] = field(default_factory=list)
    clock: float = 0.0  # seconds
    reproduction: Reproduction | None = None  # as the job would store it
    rounds: int = 0
    is_late: Callable[[Cell], bool] = lambda cell: False  # a spare run, to end in a later round
    running: list[Cell] = field(default_factory=list)

    @property
    def runs(self) -> int:
        return sum(len(observed.runs) for observed in self.evidence.values())

    @property
    def environments(self) -> int:
        return sum(bool(observed.runs) for observed in self.evidence.values())

    def search(self) -> Finding:
        while True:
            match step(replace(self.space, running=frozenset(self.running)), self.evidence):
                case Conclusion(finding, reproduction):
                    self.reproduction = reproduction
                    return finding
                case Question() as question:
                    self.answer(question)
                case DropRuns() as drop:
                    self.drop(drop)
                case Probe() as probe:
                    assert probe.cells
                    self.space = replace(
                        self.space, reproduction=self.space.reproduction or probe.reproduction
                    )
                    self.probes.append(probe)
                    self.run_round(probe)

    def answer(self, question: Question) -> None:
        is_list = question.method in ("releases", "prereleases")
        answer = self.index.get(question.arguments[0], ()) if is_list else {}
        self.space = replace(self.space, facts={**self.space.facts, question: answer})

    def run_round(self, probe: Probe) -> None:
        if probe.question:
            self.answer(probe.question)
        spare = [*(Counter(probe.spare) | Counter(self.running) - Counter(probe.cells)).elements()]
        late = [self.is_late(cell) for cell in spare]
        self.running = list(compress(spare, late))
        cells = [
            *probe.cells,
            *(cell for cell, waits in zip(spare, late, strict=True) if not waits),
        ]
        for at in range(0, len(cells), self.space.slots):
            began = self.clock
            for cell in cells[at : at + self.space.slots]:
                self.run(cell, began)
            self.rounds += 1

    def run(self, cell: Cell, began: float | None = None) -> None:
        observed = self.evidence.get(cell) or Observed(
            versions=self.lock(cell), forced=self.forced(cell)
        )
        if observed.hole and began is not None:  # from another run of the same round
            return
        assert not observed.hole and not observed.overrule
        outcome = self.behave(cell)
        if isinstance(outcome, Hole):
            self.evidence[cell] = replace(observed, hole=outcome)
        else:
            ended = (self.clock if began is None else began) + outcome.seconds + 0.1
            self.clock = max(self.clock + 0.001, ended)
            run = replace(outcome, job_id=self.space.job_id, finished_at=self.clock)
            self.evidence[cell] = replace(observed, runs=(*observed.runs, run))

    def drop(self, drop: DropRuns) -> None:
        space, before = self.space, self.runs
        for cell, observed in self.evidence.items():
            own = [run for run in observed.runs if run.job_id == space.job_id]
            kept = tuple(run for run in own if run.finished_at >= drop.own_before)
            self.evidence[cell] = replace(observed, runs=kept)
        spent = before - self.runs if drop.own_before else 0
        notes = (*space.notes, drop.why)
        self.space = replace(space, reproduction=None, max_runs=space.max_runs - spent, notes=notes)


Answer = tuple[Kind, str | None, str | None, str | None]  # and last_good, first_bad, fixed_in


@dataclass(frozen=True)
class History:
    """One letter a release: . passes, X has the bug, a is too old, o has another, ? no wheel.

    And l fails like the bug, but with another message.
    """

    letters: str
    rate: float = 1.0
    background: float = 0.0  # how often a good release fails just as a bad one does
    good: int | None = None
    bad: int | None = None
    is_quoted: bool = True  # whether a report gives the error, where there are two
    # The rounds of the job, counted from 0, during which the machine makes every release fail.
    broken_rounds: range = range(0)
    message_at: int | None = None  # where the error's message seems to enter the source

    @property
    def releases(self) -> list[str]:
        return [f"{1 + n // 40}.{n // 4 % 10}.{n % 4}" for n in range(len(self.letters))]

    def outcome(self, position: int, chance: random.Random) -> Run | Hole:
        letter = self.letters[position]
        if letter in ".X":
            rate = self.rate if letter == "X" else self.background
            return BUG if chance.random() < rate else PASS
        return {"a": TOO_OLD, "o": ANOTHER_BUG, "l": LOOK_ALIKE, "?": NO_WHEEL}[letter]

    def world(self, chance: random.Random, **options: object) -> World:
        releases = self.releases
        good, bad = (None if n is None else releases[n] for n in (self.good, self.bad))
        # With two bugs in a range, only the report can say which one is meant.
        has_two = bool({"o", "l"} & set(self.letters))
        error = "ValueError: the shapes do not match" if has_two and self.is_quoted else None
        given = {"good": good, "bad": bad, "criteria": quoting(error) if error else Criteria()}
        if self.message_at is not None:
            changes = {releases[self.message_at]: SourceChange(1, is_message=True)}
            given["facts"] = {Question("source_changes", ()): changes}
        space = space_of(releases, **{**given, **options})
        position = {cell: n for n, cell in enumerate(space.line)}

        def behave(cell: Cell) -> Run | Hole:
            outcome = self.outcome(position[cell], chance)
            return BUG if world.rounds in self.broken_rounds and outcome is PASS else outcome

        world = World(space, behave)
        return world

    @property
    def answer(self) -> Answer:
        """For a history with one window."""
        first_bad = self.letters.index("X")
        found = self.letters.rfind(".", 0, first_bad), first_bad, self.letters.find(".", first_bad)
        last_good, bad, fix = (None if n < 0 else self.releases[n] for n in found)
        return Kind.REGRESSION if last_good else Kind.NEVER_WORKED, last_good, bad, fix


def answer_of(finding: Finding) -> Answer:
    return finding.kind, finding.last_good, finding.first_bad, finding.fixed_in


def random_history(chance: random.Random, rate: float, background: float = 0.0) -> History:
    """10 to 300 releases and one window, with any of the troubles of a real range."""
    length = round(10 * 30 ** chance.random())
    while True:
        start = chance.randrange(length)
        end = chance.randint(start + 1, length) if chance.random() < 0.5 else length
        letters = ["X" if start <= n < end else "." for n in range(length)]
        for letter, share in (("?", 0.3), ("o", 0.2), ("a", 0.3)):
            if chance.random() < share:
                width = chance.randint(1, max(1, length // (3 if letter == "a" else 6)))
                at = 0 if letter == "a" else chance.randrange(length - width + 1)
                letters[at : at + width] = letter * width
        if "X" in letters:
            break
    good = bad = None
    if chance.random() < 0.5:
        judged = [n for n, letter in enumerate(letters) if letter in ".X"]
        is_wrong = chance.random() < 0.4
        bad = chance.choice([n for n in judged if is_wrong or letters[n] == "X"])
        good = chance.choice([n for n in judged if is_wrong or letters[n] == "."] or [None])
    return History("".join(letters), rate, background, good, bad)
