"""Works out which of a job's stored cells are out of date, and their new records."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict

from bisectrix.jobs.loop.cells import CellRunner
from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence, Judgement, Observed
from bisectrix.model.job import CellDetail, JobCell
from bisectrix.model.space import Space
from bisectrix.search import steps


class CellRecords:
    def __init__(self, cells: CellRunner, stored: Sequence[JobCell]) -> None:
        self._cells = cells
        # A cell keeps its number through restarts and revisions: links and overrules name it.
        self._numbers = {one.cell: one.number for one in stored}
        self._unused = itertools.count(max(self._numbers.values(), default=0) + 1)
        self._judged: dict[Cell, Judgement] = {}
        self._evidence: Evidence = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def changed(self, space: Space) -> list[CellDetail]:
        evidence, before = self._cells.evidence(), self._judged
        if evidence == self._evidence:
            return []
        self._evidence = evidence
        self._judged = {
            cell: judgement
            for cell, judgement in steps.judge(space, evidence).items()
            if not self._cells.planned(cell).given_up
        }
        return [
            self._record(cell, judgement, evidence[cell])
            for cell, judgement in self._judged.items()
            if before.get(cell) != judgement
        ]

    def judged_numbers(self) -> list[int]:
        return [self._numbers[cell] for cell in self._judged]

    def _record(self, cell: Cell, judgement: Judgement, observed: Observed) -> CellDetail:
        if cell not in self._numbers:
            self._numbers[cell] = next(self._unused)
        planned = self._cells.planned(cell)
        plan = planned.plan
        judged = JobCell(
            number=self._numbers[cell],
            axes=cell.axes,
            dependencies=cell.dependencies,
            pins=dict(cell.pins),
            patch=cell.patch,
            notes=list(plan.notes) if plan else [],
            overrule=observed.overrule,
            **asdict(judgement),
        )
        if not plan:
            return CellDetail(judged)
        return CellDetail(judged, plan.lock, plan.base, plan.variables, observed.runs, planned.key)
