"""The runs among which a report chooses, and what each step did in them."""

import re
from dataclasses import dataclass

from bisectrix.judge.choose.failures import always_failing
from bisectrix.judge.outcomes import Outcome, outcomes_of, reached
from bisectrix.model.cell import Cell
from bisectrix.model.lines import Lines, TriedCell
from bisectrix_runner.contract import Run


@dataclass(frozen=True, eq=False)
class Sample:
    cell: Cell
    run: Run
    position: int  # of its release
    is_reporters: bool


class Samples:
    def __init__(self, lines: Lines, tried: list[TriedCell]) -> None:
        self.lines, self.tried, self.package = lines, tried, lines.space.package or ""
        # The oldest release first. A cell's runs that did the same count once.
        self.all = [
            Sample(cell, run, position, position == lines.bad)
            for (_, position), cell, seen in tried
            for run in {(r.ending, r.exit_code, r.stdout, r.stderr): r for r in seen.runs}.values()
        ]
        self.has_reporters = any(sample.is_reporters for sample in self.all)
        self.tolerated = always_failing(run for one in tried for run in one.observed.runs)
        # For each step, the runs that got to it without an error of their own.
        self.by_step: dict[str, dict[Sample, Outcome]] = {}
        for sample in self.all:
            for step in outcomes_of(sample.run):
                if outcome := reached(sample.run, step, self.tolerated):
                    self.by_step.setdefault(step, {})[sample] = outcome

    def runs_the_package(self, step: str) -> bool:
        """As a command, such as `pylint a.py`, `sphinx-build` or `python -m pytest`."""
        return bool(re.search(rf"(?:^|-m |[;&|=] ?\S* ){re.escape(self.package)}\b", step))
