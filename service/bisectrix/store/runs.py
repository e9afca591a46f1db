"""Runs: facts, found by the key of what was run, and shared by all jobs."""

from dataclasses import fields, replace
from datetime import UTC, datetime

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, and_, case, delete, exists, func, or_, tuple_, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from bisectrix.model.job import UNFINISHED
from bisectrix.store.database import Store, now
from bisectrix.store.tables import JobRow, RunRow, RunUseRow
from bisectrix_runner.contract import Ending, Run, StepRecord

# The fields of a run that are stored as they are.
_FACTS = RunRow.model_fields.keys() & {field.name for field in fields(Run)} - {"ending", "steps"}
_STEPS = TypeAdapter(tuple[StepRecord, ...])
_EXPIRY_BATCH = 500  # so that no other writer waits long


class RunStore(Store):
    def take(self, job_id: str, key: str, *, own_only: bool = False) -> list[Run]:
        """The usable runs with this key, which from now on last as long as the job."""
        is_own = and_(col(RunRow.job_id) == job_id, col(RunRow.dropped_by).is_distinct_from(job_id))
        usable = is_own if own_only else or_(is_own, col(RunRow.dropped_by).is_(None))
        with self._database.read() as session:
            found = with_key(session, key, usable)
        if found:
            with self._database.write() as session:
                _use(session, job_id, key)
        return found

    def add(self, job_id: str, key: str, run: Run) -> Run:
        """As the key's next trial, and counted as executed by the job. Not if the job is gone."""
        finished = now()
        run = replace(run, job_id=job_id, finished_at=finished.timestamp())
        with self._database.write() as session:
            if not _use(session, job_id, key):
                return run
            following = func.coalesce(func.max(RunRow.trial) + 1, 0)
            run = replace(run, trial=session.exec(select(following).where(RunRow.key == key)).one())
            steps = _STEPS.dump_python(run.steps, mode="json", exclude_defaults=True)
            facts = {name: getattr(run, name) for name in _FACTS}
            row = insert(RunRow).values(key=key, ending=run.ending, created_at=finished)
            session.exec(row, params=facts | {"steps": steps})
            executed = func.coalesce(func.json_extract(JobRow.stats, "$.runs_executed"), 0) + 1
            counted = func.json_set(JobRow.stats, "$.runs_executed", executed)
            session.exec(update(JobRow).where(col(JobRow.id) == job_id).values(stats=counted))
        return run

    def drop(self, job_id: str, key: str, own_before: float) -> None:
        """Mark other jobs' runs with this key, and the job's own from before a time."""
        is_early = col(RunRow.created_at) < datetime.fromtimestamp(own_before, UTC)
        dropped = case(
            (col(RunRow.job_id) == job_id, is_early), else_=col(RunRow.dropped_by).is_(None)
        )
        self._execute(update(RunRow).filter_by(key=key).where(dropped).values(dropped_by=job_id))

    def expire(self, before: datetime) -> int:
        """Delete old runs with their logs. Findings and verdicts stay."""
        in_use = exists().where(
            col(RunUseRow.key) == RunRow.key,
            col(RunUseRow.job_id) == JobRow.id,
            col(JobRow.state).in_(UNFINISHED),
        )
        old = select(RunRow.key, RunRow.trial).where(RunRow.created_at < before, ~in_use)
        batch = tuple_(col(RunRow.key), col(RunRow.trial)).in_(old.limit(_EXPIRY_BATCH))
        total = 0
        while True:
            with self._database.write() as session:
                deleted = session.exec(delete(RunRow).where(batch)).rowcount
            total += deleted
            if deleted < _EXPIRY_BATCH:
                return total


def with_key(session: Session, key: str, *conditions: ColumnElement[bool]) -> list[Run]:
    query = select(RunRow).where(RunRow.key == key, *conditions).order_by(col(RunRow.trial))
    return [
        Run(
            Ending(row.ending),
            steps=_STEPS.validate_python(row.steps or ()),
            finished_at=row.created_at.timestamp(),
            **{name: getattr(row, name) for name in _FACTS},
        )
        for row in session.exec(query)
    ]


def release(session: Session, job_id: str) -> None:
    """Deletes the runs that only this job relies on."""
    other = aliased(RunUseRow)
    shared = exists().where(col(other.key) == RunUseRow.key, col(other.job_id) != job_id)
    own_keys = select(RunUseRow.key).where(RunUseRow.job_id == job_id, ~shared)
    session.exec(delete(RunRow).where(col(RunRow.key).in_(own_keys)))


def _use(session: Session, job_id: str, key: str) -> bool:
    if not session.exec(select(JobRow.number).where(JobRow.id == job_id)).first():
        return False
    session.exec(insert(RunUseRow).values(job_id=job_id, key=key).on_conflict_do_nothing())
    return True
