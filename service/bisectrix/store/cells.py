"""The cells of jobs, each with its plan."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from packaging.version import InvalidVersion, Version
from pydantic import TypeAdapter
from sqlalchemy import delete, exists
from sqlalchemy.dialects.sqlite import insert
from sqlmodel import Session, col, select

from bisectrix.model.errors import NotFound
from bisectrix.model.evidence import Overrule
from bisectrix.model.job import CellDetail, JobCell
from bisectrix.store import runs
from bisectrix.store.tables import CellRow, PlanRow, RunRow
from bisectrix_runner.contract import Base, Lock, content_key

_LOCK = TypeAdapter(Lock)
_Cell = TypeVar("_Cell", bound=JobCell)


def detail_of(session: Session, job_id: str, number: int, *, with_runs: bool = True) -> CellDetail:
    row = _row(session, job_id, number)
    plan = session.get(PlanRow, row.plan_id) if row.plan_id else None
    own = col(RunRow.trial).in_(row.trials or ())  # other jobs have runs with this key too
    return CellDetail(
        cell=cell_of(row),
        lock=_LOCK.validate_python(plan.lock) if plan else None,
        base=Base(**plan.base) if plan else None,
        variables=row.variables,
        runs=runs.with_key(session, row.run_key, own) if with_runs and row.run_key else [],
        run_key=row.run_key,
    )


def cell_of(row: CellRow) -> JobCell:
    return JobCell.model_validate(row.model_dump(exclude_none=True))


def of_job(session: Session, job_id: str) -> list[JobCell]:
    query = select(CellRow).where(CellRow.job_id == job_id).order_by(col(CellRow.number))
    return [cell_of(row) for row in session.exec(query)]


def in_order(cells: list[_Cell], first_axis: str | None) -> list[_Cell]:
    """Oldest release first, then by the other axes."""

    def position(cell: JobCell) -> list[Any]:
        names = sorted(cell.axes, key=lambda name: (name != first_axis, name))
        return [cell.dependencies, *(natural(cell.axes[name]) for name in names)]

    return sorted(cells, key=position)


def put(session: Session, job_id: str, records: Sequence[CellDetail]) -> None:
    for record in records:
        values: dict[str, Any] = record.cell.model_dump(mode="json") | {
            "run_key": record.run_key,
            "trials": [run.trial for run in record.runs],
            "plan_id": _keep_plan(session, record.lock, record.base) if record.lock else None,
            "variables": dict(record.variables),
        }
        session.merge(CellRow(job_id=job_id, **values))


def keep_only(session: Session, job_id: str, numbers: Sequence[int]) -> None:
    gone = col(CellRow.job_id) == job_id, col(CellRow.number).not_in(numbers)
    plans = set(session.exec(select(CellRow.plan_id).where(*gone)))
    session.exec(delete(CellRow).where(*gone))
    used = exists().where(col(CellRow.plan_id) == PlanRow.id)
    session.exec(delete(PlanRow).where(col(PlanRow.id).in_(plans), ~used))


def set_overrule(session: Session, job_id: str, number: int, overrule: Overrule | None) -> None:
    _row(session, job_id, number).overrule = asdict(overrule) if overrule else None


def _row(session: Session, job_id: str, number: int) -> CellRow:
    if 0 <= number < 2**31 and (row := session.get(CellRow, (job_id, number))):
        return row
    raise NotFound(f"Job {job_id[:40]!r} has no cell {number}. The job lists its cells' numbers.")


def _keep_plan(session: Session, lock: Lock, base: Base | None) -> str:
    content = {"lock": asdict(lock), "base": asdict(base or Base())}
    key = content_key(content)
    session.exec(insert(PlanRow).values(id=key, **content).on_conflict_do_nothing())
    return key


def natural(value: str) -> tuple[bool, Any]:
    """The sort key of an axis's values: versions in order, and digits as numbers."""
    try:
        return False, Version(value)
    except InvalidVersion:
        return True, re.sub(r"\d+", lambda digits: digits[0].zfill(12), value)
