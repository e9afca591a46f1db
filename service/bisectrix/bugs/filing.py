"""Files each ended job under its bug, and keeps the rows of the compatibility grid up to date.

All of it happens in the transaction that changes the job. So a job never ends without its
`finding.bug`, and a job that is deleted or made private leaves nothing in the visitors' grid.
"""

import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import delete, exists, func, insert, update
from sqlmodel import Session, col, select

from bisectrix.bugs.identity import agrees_with, has_symptom, is_new_bug
from bisectrix.bugs.marks import Marks
from bisectrix.bugs.rows import Filed, defining, rows_of
from bisectrix.bugs.sightings import Sighting, read_job, script_key
from bisectrix.model.grid import GridRow
from bisectrix.model.job import Job, State
from bisectrix.model.symptom import Costlier, Symptom
from bisectrix.model.visitors import public_cell, public_finding
from bisectrix.redaction.addresses import Addresses
from bisectrix.store.bug_tables import (
    FACET,
    PUBLIC,
    BugRow,
    GridEntryRow,
    GridMarkRow,
    SightingRow,
)
from bisectrix.store.cells import natural
from bisectrix.store.database import Database
from bisectrix.store.jobs import JobStore
from bisectrix.store.tables import JobRow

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
        filed = [one for one in filed if one.sighting.shows_bug and one.is_public >= job.public]
        for bug_id in dict.fromkeys(one.bug_id for one in filed if one.sighting.is_member):
            known = defining([one for one in filed if one.is_in(bug_id)])
            has_bug = Marks(known, package).known
            start = min((natural(one) for one in has_bug if has_bug[one]), default=None)
            is_inside = job.mode == "grid" or (start and releases and natural(releases[0]) >= start)
            is_edge = any(cell.verdict == "pass" for cell in known.cells)
            if is_inside and is_edge and not isinstance(known.looked_for, Costlier | None):
                found.append(known.looked_for)
        return found

    def _after_end(self, session: Session, row: JobRow) -> None:
        """A job that was cut short may not have found out what its bug is."""
        if stored := session.get(SightingRow, row.id):
            _name_in_finding(session, stored)
        if row.state == State.DONE and row.package and not row.options.get("verify"):
            _file(session, row, is_old=False)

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


def move(session: Session, job_ids: Collection[str], bug_id: str) -> None:
    for stored in session.exec(select(SightingRow).where(col(SightingRow.job_id).in_(job_ids))):
        stored.bug_id = bug_id
        _name_in_finding(session, stored)


def new_bug(session: Session) -> str:
    bug_id = secrets.token_hex(6)
    session.exec(insert(BugRow).values(id=bug_id, title_is_public=False))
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
        keys = {key for one in filed if one.is_in(bug_id) for key in one.sighting.keys}
        _store_entries(session, bug_id, entries, keys)
        _save(session, filed)
        if not filed and not bug.merged_into:
            session.exec(delete(BugRow).where(col(BugRow.id) == bug_id))


def _file(session: Session, row: JobRow, *, is_old: bool) -> None:
    script, sighting = read_job(session, row, row.package or "")
    stored = session.get(SightingRow, row.id) or SightingRow(job_id=row.id, script="", content="")
    affected = _bugs_of(session, stored.script)
    if stored.content:
        sighting.filed_as = Sighting.model_validate_json(stored.content).filed_as
    stored.script, stored.title, stored.source_url = script, sighting.title, sighting.source_url
    stored.content = sighting.model_dump_json(exclude_defaults=True)
    session.add(stored)
    filed = _load(session, SightingRow.script == script)
    # The others that have no bug yet, since this job may have the pass that they lacked.
    unfiled = (one for one in filed if not one.bug_id or one.sighting.job_id == row.id)
    for one in sorted(unfiled, key=lambda one: one.sighting.job_id != row.id):
        if one.sighting.failing and (bug_id := _bug_of(session, one, filed, is_old=is_old)):
            one.bug_id, one.sighting.is_member = bug_id, True
            one.sighting.filed_as = one.sighting.looked_for
    _save(session, filed)
    refresh(session, affected | _bugs_of(session, script))
    if not is_old:
        announce(session, stored.bug_id, after=row.number or 0)


def _bug_of(session: Session, one: Filed, filed: Sequence[Filed], *, is_old: bool) -> str | None:
    job = one.sighting
    # A job that is judged again stays where it was, since a person may have put it there.
    if one.bug_id and has_symptom(session, job, job.filed_as):
        return one.bug_id
    for bug_id in dict.fromkeys(other.bug_id for other in filed if other.sighting.is_member):
        known = defining([other for other in filed if other.is_in(bug_id)])
        if has_symptom(session, job, known.looked_for):
            return bug_id
    if not is_new_bug(job, [other.sighting for other in filed]):
        return None
    mark, keys = GridMarkRow, [] if is_old else job.keys
    alike = select(GridEntryRow.content).join(mark).order_by(col(GridEntryRow.id))
    alike = alike.where(mark.package == job.package, mark.facet == FACET + "key")
    for content in session.exec(alike.where(col(mark.value).in_(keys))).all():
        if agrees_with(job, row := GridRow.model_validate_json(content)):
            return row.bug
    others = exists().where(
        col(SightingRow.bug_id) == one.bug_id, col(SightingRow.job_id) != job.job_id
    )
    is_alone = one.bug_id and not session.exec(select(others)).one()
    return one.bug_id if is_alone else new_bug(session)


def _bugs_of(session: Session, script: str) -> set[str]:
    query = select(SightingRow.bug_id).where(SightingRow.script == script).distinct()
    return set(filter(None, session.exec(query))) if script else set()


def _load(session: Session, *conditions: Any) -> list[Filed]:
    query = select(SightingRow, JobRow.number, JobRow.public).join(JobRow).where(*conditions)
    found = session.exec(query.order_by(col(JobRow.finished_at).nulls_last()))
    return [
        Filed(
            Sighting.model_validate_json(row.content), row.script, row.bug_id, number or 0, public
        )
        for row, number, public in found
    ]


def _save(session: Session, filed: Sequence[Filed]) -> None:
    for one in filed:
        stored, job = session.get_one(SightingRow, one.sighting.job_id), one.sighting
        stored.content = job.model_dump_json(exclude_defaults=True)
        stored.bug_id, stored.shows_bug = one.bug_id, job.is_member and job.shows_bug
        if session.is_modified(stored):
            _name_in_finding(session, stored)


def _name_in_finding(session: Session, stored: SightingRow) -> None:
    named = func.json_set(JobRow.finding, "$.bug", stored.bug_id if stored.shows_bug else None)
    session.exec(update(JobRow).where(col(JobRow.id) == stored.job_id).values(finding=named))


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
