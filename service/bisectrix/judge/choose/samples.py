"""The runs among which a report chooses, and what each step did in them."""

import re
from dataclasses import dataclass
from functools import cached_property

from bisectrix.judge.outcomes import Outcome, Signature, outcomes_of, reached
from bisectrix.model.cell import Cell
from bisectrix.model.lines import Lines, TriedCell
from bisectrix_runner.contract import Run


@dataclass(frozen=True, eq=False)
class Sample:
    cell: Cell
    run: Run
    position: int  # of its release
    is_reporters: bool
    versions: frozenset[str]  # of all that is installed


@dataclass(frozen=True)
class Samples:
    all: list[Sample]  # the oldest release first
    tolerated: frozenset[str]  # the steps that fail in all of them
    package: str

    def runs_the_package(self, step: str) -> bool:
        """As a command, such as `pylint a.py`, `sphinx-build` or `python -m pytest`."""
        return bool(re.search(rf"(?:^|-m |[;&|=] ?\S* ){re.escape(self.package)}\b", step))

    def is_run_by_the_package(self, error: Signature) -> bool:
        """The script's own code raised it, and the package had started that code, as tests are."""
        frames = error.raised.frames if error.raised else ()
        starter = frames[0].module if frames and frames[-1].in_script else None
        return (starter or "").lstrip("_").startswith(f"{self.package}/")

    @cached_property
    def by_step(self) -> dict[str, dict[Sample, Outcome]]:
        """For each step, the runs that got to it without an error of their own."""
        found: dict[str, dict[Sample, Outcome]] = {}
        for sample in self.all:
            for step in outcomes_of(sample.run):
                if outcome := reached(sample.run, step, self.tolerated):
                    found.setdefault(step, {})[sample] = outcome
        return found


def samples_of(lines: Lines, tried: list[TriedCell]) -> list[Sample]:
    """A cell's runs that did the same count once."""
    return [
        Sample(
            cell,
            run,
            at,
            at == lines.bad,
            frozenset([*seen.versions.values(), *cell.axes.values()]),
        )
        for (_, at), cell, seen in tried
        for run in {(r.ending, r.exit_code, r.stdout, r.stderr): r for r in seen.runs}.values()
    ]
