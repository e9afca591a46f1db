"""Keeps a job's stored cells in step with its evidence."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from bisectrix.jobs.observer import Observer
from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence, Judgement
from bisectrix.model.job import JobCell
from bisectrix.store.cells import CellRecord
from bisectrix_runner.contract import Base

Judge = Callable[[Evidence], Mapping[Cell, Judgement]]


class Ledger:
    def __init__(self, observer: Observer, judge: Judge, stored: Sequence[JobCell]) -> None:
        self._observer = observer
        self._judge = judge
        # A cell keeps its number through restarts and revisions: links and overrules name it.
        self._numbers = {one.cell: one.number for one in stored}
        self._unused = itertools.count(max(self._numbers.values(), default=0) + 1)
        self._written: dict[Cell, Judgement] = {}
        self._judged: Evidence = {}

    @property
    def numbers(self) -> list[int]:
        """Of the cells that this attempt has written."""
        return [self._numbers[cell] for cell in self._written]

    def changes(self) -> list[CellRecord]:
        evidence = self._observer.evidence()
        if evidence == self._judged:
            return []
        self._judged = evidence
        changed = {
            cell: judgement
            for cell, judgement in self._judge(evidence).items()
            if self._written.get(cell) != judgement and not self._observer.entry(cell).given_up
        }
        self._written |= changed
        return [self._record(cell, judgement) for cell, judgement in changed.items()]

    def _record(self, cell: Cell, judgement: Judgement) -> CellRecord:
        if cell not in self._numbers:
            self._numbers[cell] = next(self._unused)
        entry = self._observer.entry(cell)
        plan = entry.plan
        return CellRecord(
            cell=JobCell(
                number=self._numbers[cell],
                axes=cell.axes,
                verdict=judgement.verdict,
                runs=judgement.runs,
                failures=judgement.failures,
                detail=judgement.detail,
                dependencies=cell.dependencies,
                pins=dict(cell.pins),
                notes=list(plan.notes) if plan else [],
                overrule=self._judged[cell].overrule,
            ),
            run_key=entry.key,
            lock=plan.lock if plan else None,
            base=plan.base if plan else Base(),
            variables=plan.variables if plan else {},
        )
