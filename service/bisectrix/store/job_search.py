"""Finds jobs by their words, package, state and kind of answer."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import exists, func, or_
from sqlmodel import col, select

from bisectrix.model.finding import Kind
from bisectrix.model.job import JobSummary, State
from bisectrix.store.database import distinct
from bisectrix.store.job_reader import JobReader
from bisectrix.store.tables import CellRow, JobRow, ReproducerRow

MOST_WORDS = 10  # of one search; further ones are ignored
_SEARCHED_OF_SCRIPT = 10_000  # characters
_MOST_CHECKS = 20


@dataclass(frozen=True)
class JobFilter:
    words: str = ""  # each is in the id, title, link, script, answer, function or an error
    package: str | None = None
    state: State | None = None
    kind: Kind | None = None


class JobSearch(JobReader):
    def packages(self) -> list[str]:
        with self._database.read() as session:
            if not self.public_only:
                return distinct(session, col(JobRow.package))
            query = select(JobRow.package).where(*self._readable).distinct()
            return sorted(filter(None, session.exec(query)))

    def doing(self) -> dict[str, str | None]:
        """What each running job last said of itself, by its id."""
        query = select(JobRow.id, func.json_extract(JobRow.progress, "$.doing"))
        with self._database.read() as session:
            return dict(session.exec(query.where(JobRow.state == State.RUNNING)).all())

    def count_unfinished(self) -> int:
        unfinished = col(JobRow.state).in_((State.QUEUED, State.RUNNING))
        return self._rows(select(func.count()).where(unfinished, *self._readable))[0]

    def checks_of(self, job_id: str) -> list[JobSummary]:
        """The newest jobs that tried a build on this one's bug."""
        # They have its reproducer, which has an index.
        reproducer = select(JobRow.reproducer_id).where(JobRow.id == job_id).correlate(None)
        query = select(JobRow).order_by(col(JobRow.number).desc()).limit(_MOST_CHECKS)
        query = query.where(
            JobRow.reproducer_id == reproducer.scalar_subquery(),
            func.json_extract(JobRow.options, "$.verify.job") == job_id,
        )
        return self._summaries(query)

    def find(self, wanted: JobFilter, limit: int, offset: int = 0) -> list[JobSummary]:
        """Newest first."""
        query = select(JobRow).order_by(col(JobRow.number).desc()).limit(limit).offset(offset)
        equal = (
            (col(JobRow.package), wanted.package),
            (col(JobRow.state), wanted.state),
            (_of_finding("kind"), wanted.kind),
        )
        query = query.where(*(column == value for column, value in equal if value))
        words = wanted.words.casefold().split()[:MOST_WORDS]
        return self._summaries(query.where(*(_has_word(one, self.public_only) for one in words)))


def _of_finding(field: str) -> Any:
    return func.json_extract(JobRow.finding, f"$.{field}")


def _has_word(word: str, is_visitors: bool) -> Any:
    """A visitor must not learn, by what matches, an old job's secret or the operator's texts."""

    def is_in(text: Any) -> Any:
        return func.instr(func.casefold(text), word) > 0

    parts: list[Any] = [JobRow.id, JobRow.title, JobRow.package, JobRow.source_url]
    parts += [_of_finding("summary"), _of_finding("signature")]
    parts += [_of_finding("change.functions"), _of_finding("fix.functions")]
    script = select(func.substr(ReproducerRow.script, 1, _SEARCHED_OF_SCRIPT))
    parts.append(script.where(ReproducerRow.id == JobRow.reproducer_id).scalar_subquery())
    in_cell = exists().where(col(CellRow.job_id) == JobRow.id, is_in(CellRow.detail))
    if is_visitors:
        in_cell = in_cell.where(col(CellRow.runs) > 0)
    else:
        parts.append(JobRow.error)
    in_job = is_in(func.printf("%s " * len(parts), *parts))
    found = or_(in_job, (col(JobRow.mode) == "grid") & in_cell)
    return found & col(JobRow.has_stand_ins) if is_visitors else found
