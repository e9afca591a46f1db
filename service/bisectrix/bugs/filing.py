"""Files each ended job under its bug, and keeps the rows of the compatibility grid up to date.

All of it happens in the transaction that changes the job. So a job never ends without its
`finding.bug`, and a job that is deleted or made private leaves nothing in the visitors' grid.
"""

import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import delete, insert, update
from sqlmodel import Session, col, select

from bisectrix.bugs.identity import agrees_with, defining_jobs, has_symptom, is_new_bug
from bisectrix.bugs.marks import Marks
from bisectrix.bugs.rows import rows_of
from bisectrix.bugs.sightings import Sighting, read_job, script_key
from bisectrix.model.grid import GridRow
from bisectrix.model.job import Job
from bisectrix.model.symptom import Costlier, Symptom
from bisectrix.model.visitors import public_cell, public_finding
from bisectrix.redaction.addresses import Addresses
from bisectrix.store.cells import natural
from bisectrix.store.database import Database
from bisectrix.store.jobs import JobStore
from bisectrix.store.tables import (
    FACET,
    PUBLIC,
    BugRow,
    GridEntryRow,
    GridMarkRow,
    JobRow,
    SightingRow,
)

_MOST_ERRORS, _LONGEST_ERROR = 12, 300  # of one row, for the search
_OLD_JOBS_AT_ONCE = 200


class JobsAndBugs(JobStore):
    def __init__(self, database: Database, addresses: Addresses | None = None) -> None:
        """Files the jobs that a migration has left waiting. Each script keeps a bug of its own."""
        super().__init__(database, addresses)
        waiting = select(JobRow).join(SightingRow).where(SightingRow.script == "")
        waiting = waiting.order_by(col(JobRow.finished_at)).limit(_OLD_JOBS_AT_ONCE)
        while self._rows(waiting):
            with database.write() as session:
                for row in session.exec(waiting).all():
                    _file(session, row, is_old=True)

    def known_symptoms(self, job: Job, package: str, releases: Sequence[str]) -> list[Symptom]:
        """Of the script's bugs that a search over these releases would begin inside of."""
        script, found = script_key(job.as_run, package), list[Symptom]()
        with self._database.read() as session:
            filed = _load(session, SightingRow.script == script, SightingRow.job_id != job.id)
            owner = self._row(session, job.id).owner
            readable = [one for one in filed if one.shows_bug and one.is_public >= job.public]
            defining = list(defining_jobs(session, readable))
        for known in (one for one in defining if one.owner == owner or not one.is_swayed):
            has_bug = Marks(known, package).known
            start = min((natural(one) for one in has_bug if has_bug[one]), default=None)
            is_inside = job.mode == "grid" or (start and releases and natural(releases[0]) >= start)
            is_edge = any(cell.verdict == "pass" for cell in known.cells)
            if is_inside and is_edge and not isinstance(known.looked_for, Costlier | None):
                found.append(known.looked_for)
        return found

    def _after_done(self, session: Session, row: JobRow) -> None:
        """A job that was cut short is not filed: it may not have found out what its bug is."""
        if row.package and not row.options.get("verify"):
            announce(session, _file(session, row, is_old=False), after=row.number or 0)

    @contextmanager
    def _changing_readers(self, session: Session, row: JobRow) -> Iterator[None]:
        stored, was_public = session.get(SightingRow, row.id), row.public
        bug_id, script = (stored.bug_id, stored.script) if stored else (None, "")
        bug_ids = _bugs_of(session, script)
        yield
        session.flush()
        if was_public and not row.public:  # the title may be about this job
            session.exec(update(BugRow).filter_by(id=bug_id).values(title_is_public=False))
        refresh(session, bug_ids)
        announce(session, bug_id, after=row.number or 0)


def new_bug(session: Session) -> str:
    bug_id = secrets.token_hex(6)
    session.exec(insert(BugRow).values(id=bug_id))
    return bug_id


def announce(session: Session, bug_id: str | None, after: int = 0) -> None:
    """Later jobs name the earlier ones, so their pages and comments are out of date."""
    its_jobs = select(SightingRow.job_id).where(SightingRow.bug_id == bug_id, SightingRow.shows_bug)
    later = update(JobRow).where(col(JobRow.id).in_(its_jobs), col(JobRow.number) > after)
    session.exec(later.values(revision=JobRow.revision + 1))


def refresh(session: Session, bug_ids: Collection[str]) -> None:
    """Makes these bugs' rows again: those for people with a token, and those for visitors."""
    for bug_id in bug_ids:
        scripts = select(SightingRow.script).where(SightingRow.bug_id == bug_id)
        filed = _load(session, col(SightingRow.script).in_(scripts))
        bug, entries = session.get_one(BugRow, bug_id), {}
        for prefix, readable in (("", filed), (PUBLIC, [one for one in filed if one.is_public])):
            for package, row in rows_of(session, bug_id, readable):
                if prefix:
                    row.finding = row.finding and public_finding(row.finding)
                    row.cells = list(map(public_cell, row.cells))
                if bug.title and (bug.title_is_public or not prefix):
                    row.title = bug.title
                row.finding = row.finding and row.finding.model_copy(update={"bug": bug_id})
                entries[prefix + package] = row
        keys = {key for one in filed if one.is_in(bug_id) for key in one.keys}
        _store_entries(session, bug_id, entries, keys)
        _save(session, filed)
        if not filed and not bug.merged_into:
            session.exec(delete(BugRow).filter_by(id=bug_id))


def _file(session: Session, row: JobRow, *, is_old: bool) -> str | None:
    """Gives the id of its bug."""
    job = read_job(session, row)
    stored = session.get(SightingRow, row.id) or SightingRow(job_id=row.id, script="", content="")
    affected = _bugs_of(session, stored.script)
    if stored.content:
        job.filed_as = Sighting.model_validate_json(stored.content).filed_as
    stored.script, stored.title, stored.source_url = job.script, job.title, job.source_url
    stored.content = job.model_dump_json(exclude_defaults=True)
    session.add(stored)
    filed = _load(session, SightingRow.script == job.script)
    # The others that have no bug yet, since this job may have the pass that they lacked.
    unfiled = (one for one in filed if not one.bug or one.job_id == row.id)
    for one in sorted(unfiled, key=lambda one: one.job_id != row.id):
        if one.failing and (bug_id := _bug_of(session, one, filed, is_old=is_old)):
            one.bug, one.is_member, one.filed_as = bug_id, True, one.looked_for
    _save(session, filed)
    refresh(session, affected | _bugs_of(session, job.script))
    return stored.bug_id


def _bug_of(session: Session, job: Sighting, filed: list[Sighting], *, is_old: bool) -> str | None:
    # A job that is judged again stays where it was, since a person may have put it there.
    if job.bug and has_symptom(session, job, job.filed_as):
        return job.bug
    for known in defining_jobs(session, filed):
        if has_symptom(session, job, known.looked_for):
            return known.bug
    if not is_new_bug(job, filed):
        return None
    mark, keys = GridMarkRow, [] if is_old else job.keys
    alike = select(GridEntryRow.content).join(mark).order_by(col(GridEntryRow.id))
    alike = alike.where(mark.package == job.package, mark.facet == FACET + "key")
    for content in session.exec(alike.where(col(mark.value).in_(keys))).all():
        if agrees_with(job, row := GridRow.model_validate_json(content)):
            return row.bug
    its_jobs = session.exec(select(SightingRow.job_id).filter_by(bug_id=job.bug).limit(2))
    return job.bug if its_jobs.all() == [job.job_id] else new_bug(session)


def _bugs_of(session: Session, script: str) -> set[str]:
    query = select(SightingRow.bug_id).where(SightingRow.script == script).distinct()
    return set(filter(None, session.exec(query))) if script else set()


def _load(session: Session, *conditions: Any) -> list[Sighting]:
    """The last to end comes last."""
    query = select(SightingRow, JobRow.number, JobRow.public, JobRow.owner).join(JobRow)
    query = query.where(*conditions).order_by(col(JobRow.finished_at).nulls_last())
    found = []
    for row, number, public, owner in session.exec(query):
        found.append(job := Sighting.model_validate_json(row.content))
        job.script, job.bug = row.script, row.bug_id or ""
        job.number, job.is_public, job.owner = number or 0, public, owner
    return found


def _save(session: Session, filed: Sequence[Sighting]) -> None:
    for job in filed:
        stored = session.get_one(SightingRow, job.job_id)
        stored.content = job.model_dump_json(exclude_defaults=True)
        stored.bug_id, stored.shows_bug = job.bug or None, job.is_member and job.shows_bug


def _store_entries(session: Session, bug_id: str, rows: dict[str, GridRow], keys: set[str]) -> None:
    """A row that has changed gets a new number, which puts it first."""
    its_own = select(GridEntryRow).where(GridEntryRow.bug_id == bug_id)
    contents = {name: row.model_dump_json(exclude_defaults=True) for name, row in rows.items()}
    for entry in session.exec(its_own).all():
        if contents.get(entry.package) == entry.content:
            del contents[entry.package]
        else:
            session.delete(entry)
    for name, content in contents.items():
        row, package = rows[name], name.removeprefix(PUBLIC)
        marks = Marks(row, package)
        entry = GridEntryRow(package=name, bug_id=bug_id, content=content, words=_words(row))
        entry.title, entry.job_count = row.title.casefold(), row.job_count
        entry.release_count = sum(marks.known.values())
        session.add(entry)
        session.flush()
        facets = {pair for cell in row.cells for pair in cell.axes.items()}
        facets |= {(package, release) for release in row.releases}
        facets |= {(FACET + effect, release) for effect, release in marks.effects()}
        facets |= {(FACET + "status", marks.status)}
        facets |= {(FACET + "key", key) for key in keys if name == package}  # some are private
        values = [{"facet": facet, "value": value} for facet, value in facets]
        session.connection().execute(
            insert(GridMarkRow).values(package=name, entry_id=entry.id), values
        )


def _words(row: GridRow) -> str:
    texts = [row.bug, row.title, row.source_url]
    texts += [row.finding.summary, row.finding.signature] if row.finding else []
    with_bug_first = sorted(row.cells, key=lambda cell: not cell.verdict.shows_bug)
    errors = dict.fromkeys(cell.detail[:_LONGEST_ERROR] for cell in with_bug_first if cell.runs)
    return " ".join(filter(None, dict.fromkeys([*texts, *list(errors)[:_MOST_ERRORS]]))).casefold()
