"""Detects a script that takes too long, or too much memory."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from bisectrix.detect.detector import Detection, Detector
from bisectrix.judge.signatures import signature_of
from bisectrix.judge.timings import MEASURES
from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence
from bisectrix.model.finding import MemoryGrowth, Slowdown
from bisectrix.model.sizes import format_size
from bisectrix.model.symptom import Costlier
from bisectrix_runner.contract import Ending, Run

_LEAST = 1e-12  # so that a printed time of zero can be divided by


@dataclass
class CostDetector(Detector):
    """A cell has the bug if even its cheapest run does: a busy machine only ever adds time."""

    symptom: Costlier
    evidence: Evidence
    runs_to_confirm = runs_to_compare = 6

    def check(self, cell: Cell, run: Run) -> Detection:
        if not self._costs([run]):
            return Detection.OTHER
        is_costly = min(self._costs(self.evidence[cell].runs)) >= self.symptom.threshold
        return Detection.BUG if is_costly else Detection.PASS

    def reason(self, run: Run) -> str:
        return str(signature_of(run) or f"Takes {self._amount(self._costs([run])[0])}")

    def description(self) -> str:
        is_printed = self.symptom.measure in ("printed", "bare_number")
        what = "The printed time is" if is_printed else "The script takes"
        return f"{what} {self._amount(self.symptom.threshold)} or more in every run"

    def contrast(self, good: Sequence[Run], bad: Sequence[Run]) -> dict[str, Any]:
        low, high = (statistics.median(self._costs(runs)) for runs in (good, bad))
        if self.symptom.measure == "memory":
            return {"memory": MemoryGrowth(good_bytes=low, bad_bytes=high, ratio=high / low)}
        measured = "wall" if self.symptom.measure == "wall" else "printed"
        found = Slowdown(good_seconds=low, bad_seconds=high, ratio=high / low, measured=measured)
        return {"slowdown": found}

    def _amount(self, cost: float) -> str:
        is_memory = self.symptom.measure == "memory"
        return f"{format_size(cost)} of memory" if is_memory else f"{cost:.3g} s"

    def _costs(self, runs: Iterable[Run]) -> list[float]:
        return costs_of(runs, self.symptom.measure)


def costs_of(runs: Iterable[Run], measure: str) -> list[float]:
    """A run that hit the limit counts with what it had used. One that failed otherwise does not."""
    limit, used = (
        (Ending.OUT_OF_MEMORY, "memory") if measure == "memory" else (Ending.TIMED_OUT, "wall")
    )
    costs = (
        MEASURES[used if run.ending is limit else measure](run)
        for run in runs
        if run.ending is limit or not signature_of(run)
    )
    return [max(cost, _LEAST) for cost in costs if cost is not None]
