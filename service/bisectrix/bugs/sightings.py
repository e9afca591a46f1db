"""What one ended job contributes to the known bugs."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import pairwise
from typing import Annotated

from packaging.version import Version
from pydantic import Field, PlainSerializer
from sqlmodel import Session, col, select

from bisectrix.bugs.marks import Marks
from bisectrix.inputs.script.header import merge_header
from bisectrix.judge import known
from bisectrix.model.cell import ENV_PREFIX, PLATFORM_AXES, Cell, Patch, Verdict
from bisectrix.model.checked import is_range
from bisectrix.model.errors import BadInput, NotFound
from bisectrix.model.evidence import Judgement, Observed
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.grid import GridCell, GridRow
from bisectrix.model.job import Job, JobCell
from bisectrix.model.patched import patched_request
from bisectrix.model.request import JobRequest
from bisectrix.model.symptom import Pattern, Reproduction, Symptom
from bisectrix.redaction.addresses import Addresses
from bisectrix.store import cells, old_jobs
from bisectrix.store.cells import natural
from bisectrix.store.releases import SeenReleasesRow
from bisectrix.store.tables import JobRow
from bisectrix.store.tokens import TokenRow
from bisectrix_runner.contract import content_key

_LONGEST_VALUE = 60  # every cell repeats its job's variables, which may each be 4 KB
# Every writer waits while a job's output is judged again, so only so many characters are.
_MOST_REREAD, _RUN_COST = 2_000_000, 1000
_HEADER = re.compile(r"(?m)^(?:#|//) /// script *\n(?:(?:#|//).*\n)*?(?:#|//) /// *$")
# A sighting is stored without its defaults, and a symptom's `kind` is one.
_Symptom = Annotated[Symptom, PlainSerializer(lambda symptom: symptom.model_dump(mode="json"))]


class Sighting(GridRow):
    """A job as a row of its own. It is stored, so a change of its form needs a migration."""

    package: str
    looked_for: _Symptom | None = None  # what its cells were judged by
    options: int = 0  # how many variables, conditions and fixed axes its finding takes for granted
    has_claims: bool = False  # its author named a good or a bad release
    names_its_bug: bool = False  # an option or a report says what the bug is
    may_be_a_mistake: bool = False  # in the script, as a misspelt name is
    keys: list[str] = Field([])  # another script's job that has one of these may be the same bug
    culprit: str = ""  # a dependency that its finding blames
    culprit_cells: list[GridCell] = Field([])  # with that dependency's release as an axis
    # Its cells as judged by the symptom of each bug of its script, by that symptom's key.
    judged: dict[str, list[GridCell]] = Field({})
    is_member: bool = False  # it looked for the bug that it is filed under, and some run had it
    dropped_runs: bool = False  # its own runs contradicted the stored ones
    filed_as: _Symptom | None = None  # what it looked for when that was last so
    # A guest is the bot, or a token that is no admin's. Its word must not change others' answers.
    is_guests_word: bool = False  # a guest's options or report chose what it looked for
    # Its cells without the overrules of guests. None if it has no such one.
    for_others: list[GridCell] | None = None
    # These are read from the tables' columns.
    bug: str = Field("", exclude=True)  # empty while it is filed under none
    script: str = Field("", exclude=True)  # its key
    number: int = Field(0, exclude=True)  # the job's place in the order of arrival
    is_public: bool = Field(False, exclude=True)
    owner: str | None = Field(None, exclude=True)

    def is_in(self, bug_id: str) -> bool:
        return self.bug == bug_id and self.is_member

    @property
    def is_swayed(self) -> bool:
        """Its verdicts rest on a guest's word or overrule."""
        return self.is_guests_word or self.for_others is not None

    @property
    def failing(self) -> list[GridCell]:
        """Also those whose failing runs were overruled. A fluke or a doubted bug has none."""
        finding = self.finding
        if finding and (finding.kind is Kind.NOT_REPRODUCED or "bug" in _doubts(finding)):
            return [cell for cell in self.cells if cell.failures and cell.overrule]
        if self.looked_for and not any(cell.failures for cell in self.cells):
            return []  # as with a mistyped pattern, whatever an earlier overrule says
        return [cell for cell in self.cells if cell.verdict.shows_bug or cell.failures]

    @property
    def shows_bug(self) -> bool:
        return any(cell.verdict.shows_bug for cell in self.failing)


def script_key(request: JobRequest, package: str) -> str:
    """The header is left out, since it holds options: the range, or a cell's conditions."""
    files = request.files | request.binary_files | request.attachments
    return content_key(package, _HEADER.sub("", request.script).strip(), files)[:16]


def without_doubted(
    own: Sequence[GridCell],
    finding: Finding | None,
    its_cells: Sequence[GridCell],
    axis: str,
    spared: Sequence[str] = (),
) -> list[GridCell]:
    """The cells, with no pass left on a side of the bug that a finding is in doubt about."""
    doubts = _doubts(finding)
    failing = [natural(c.axes.get(axis, "")) for c in its_cells if c.verdict.shows_bug]

    def checked(cell: GridCell) -> GridCell:
        release = cell.axes.get(axis, "")
        if cell.verdict is not Verdict.PASS or cell.overrule or release in spared:
            return cell
        why = doubts.get("start" if natural(release) < min(failing) else "fix")
        changes = {"verdict": Verdict.OTHER, "detail": why, "in_doubt": True}
        is_beside = natural(release) not in failing
        return cell.model_copy(update=changes) if why and is_beside else cell

    return list(map(checked, own)) if doubts and failing else list(own)


def marks_of_job(job: Job, axis: str) -> Marks:
    """Of one job's own cells, also while it runs."""
    own = [GridCell(**dict(cell), job_id=job.id) for cell in job.cells]
    own = without_doubted(own, job.finding, own, axis)
    row = GridRow(title="", job_id=job.id, finding=job.finding, releases=job.releases, cells=own)
    return Marks(row, axis)


def read_job(session: Session, row: JobRow) -> Sighting:
    package = row.package or ""
    secrets, stored = old_jobs.secrets_of(session, row), row.finding or row.earlier_finding
    finding = Finding.model_validate(stored) if stored else None
    every = [cell for cell in cells.of_job(session, row.id) if not cell.cell.is_follow_up]
    if not row.has_stand_ins:
        every = [cell if cell.runs else Addresses().without_credentials(cell) for cell in every]
        finding = Addresses().hidden(finding)
    given = secrets.request if secrets else old_jobs.stored_request(session, row)
    request = patched_request(given, every[0].patch if every else Patch())
    with suppress(BadInput):  # a report's script has a header of its own
        request = merge_header(request)
    script, variables, conditions = script_key(request, package), *_settings(request)
    named = {"job_id": row.id, "conditions": conditions, "reproducer": script}
    found = [GridCell(**dict(cell, axes=variables | cell.axes, **named)) for cell in every]
    if finding and finding.over and finding.over != package:
        found = without_doubted(found, finding, found, finding.over)
    own = [cell for cell in found if not cell.cell.is_experiment]
    releases = {cell.axes[package] for cell in own if package in cell.axes}
    releases.update(row.releases if row.over in (None, package) else ())
    symptom = Reproduction.model_validate(row.reproduction).symptom if row.reproduction else None
    sighting = Sighting(
        title=row.title,
        source_url=row.source_url,
        job_id=row.id,
        finding=finding,
        releases=sorted(releases, key=natural),
        cells=own,
        package=package,
        script=script,
        looked_for=symptom,
        options=len([*variables, *conditions, *filter(dict(request).get, PLATFORM_AXES)]),
        has_claims=bool(request.good or request.bad),
        names_its_bug=bool(request.expect or request.reported or request.slower_than),
        dropped_runs=bool(row.dropped),
    )
    admins = _admins(session)
    is_told = sighting.has_claims or sighting.names_its_bug or isinstance(symptom, Pattern)
    sighting.is_guests_word = is_told and row.owner is not None and row.owner not in admins
    sighting.for_others = _for_others(session, sighting, admins)
    sighting.gapless = _gapless(session, row, request, sighting.releases)
    sighting.culprit, sighting.culprit_cells = _by_culprit(session, sighting, found)
    evidence = _evidence(session, row.id, sighting.failing)
    sighting.may_be_a_mistake = known.may_be_a_mistake(symptom, evidence)
    sighting.keys = _keys(finding, known.error_traces(symptom, evidence))
    return old_jobs.masked(sighting, secrets)


def judged_by(session: Session, sighting: Sighting, symptom: Symptom | None) -> list[GridCell]:
    """Its cells with the verdicts of another symptom, as far as their runs are still kept."""
    key = known.symptom_key(symptom)
    if key == known.symptom_key(sighting.looked_for):
        return sighting.cells
    if key not in sighting.judged:
        with_bug_first = sorted(sighting.cells, key=lambda cell: not cell.failures)
        verdicts = known.judge_again(symptom, _evidence(session, sighting.job_id, with_bug_first))
        is_clear = not sighting.looked_for and known.clean_exit_passes(symptom)
        found = []
        for cell in sighting.cells:
            if cell.overrule and not sighting.looked_for:
                found.append(cell)
            elif again := verdicts.get(cell.cell):
                found.append(_with(cell, again))
            elif is_clear and cell.verdict is Verdict.PASS:
                found.append(cell)
        job = session.exec(select(JobRow).where(JobRow.id == sighting.job_id)).one()
        sighting.judged[key] = old_jobs.masked(found, old_jobs.secrets_of(session, job))
    return sighting.judged[key]


def published_releases(session: Session, package: str) -> list[str]:
    """Its final releases, as the index last listed them for a job. Empty if that is not known."""
    query = select(SeenReleasesRow.seen).join(JobRow).where(JobRow.package == package)
    seen = session.exec(query.order_by(col(JobRow.number).desc()).limit(1)).first() or []
    return sorted((one for one in seen if not Version(one).is_prerelease), key=Version)


def _doubts(finding: Finding | None) -> dict[str, str]:
    return {doubt.claim: doubt.why for doubt in finding.doubts} if finding else {}


def _evidence(session: Session, job_id: str, own: Sequence[JobCell]) -> dict[Cell, Observed]:
    found, budget = {}, _MOST_REREAD
    for cell in (one for one in own if one.runs and budget > 0):
        with suppress(NotFound):  # the job is being judged again
            detail = cells.detail_of(session, job_id, cell.number)
            budget -= sum(_RUN_COST + len(run.stdout) + len(run.stderr) for run in detail.runs)
            versions = detail.lock.versions if detail.lock else {}
            found[cell.cell] = Observed(tuple(detail.runs), versions=versions)
    return found


def _admins(session: Session) -> set[str]:
    """A name can be used again, so its newest token counts."""
    tokens = session.exec(select(TokenRow).order_by(col(TokenRow.created_at)))
    newest = {token.name: token for token in tokens}
    return {name for name, token in newest.items() if not token.own_jobs_only}


def _for_others(session: Session, job: Sighting, admins: set[str]) -> list[GridCell] | None:
    ruled = [cell for cell in job.cells if cell.overrule and cell.overrule.by not in admins]
    if not ruled:
        return None
    others = [cell for cell in job.cells if cell not in ruled]
    verdicts = known.judge_again(job.looked_for, _evidence(session, job.job_id, ruled + others))
    return others + [_with(cell, verdicts[cell.cell]) for cell in ruled if cell.cell in verdicts]


def _with(cell: GridCell, judgement: Judgement) -> GridCell:
    return cell.model_copy(update=asdict(judgement) | {"overrule": None})


def _keys(finding: Finding | None, traces: set[tuple[str, str]]) -> list[str]:
    """The same error from the same frames; or the same frames, guilty functions and edges."""
    keys: list[object] = [trace for trace in traces if trace[1]]
    if finding and (change := finding.change or finding.fix) and not change.is_compiled:
        edges = [finding.last_good, finding.first_bad, finding.fixed_in]
        keys += [
            (place, edges, sorted(change.functions)) for place, _ in traces if change.functions
        ]
    return sorted(map(content_key, keys))


def _gapless(session: Session, row: JobRow, request: JobRequest, releases: list[str]) -> list[str]:
    asked = (request.axes.get(row.package or "") or [request.range or ">0"])[0]
    if row.over in (None, row.package) and is_range(asked) and "!=" not in asked:
        return releases[1:]
    published = published_releases(session, row.package or "")
    order = set(pairwise(sorted({*published, *releases}, key=natural)))
    return [pair[1] for pair in pairwise(releases) if pair in order and {*pair} <= {*published}]


def _by_culprit(
    session: Session, sighting: Sighting, every: Sequence[GridCell]
) -> tuple[str, list[GridCell]]:
    """From the cells that differ in the guilty dependency alone, across its boundary."""
    culprit = sighting.finding and sighting.finding.culprit
    if not culprit or culprit.package in (sighting.package, *PLATFORM_AXES):
        return "", []
    name, lines = culprit.package, dict[str, dict[str, GridCell]]()
    for cell in (one for one in every if not one.patch.script):
        lock = cells.detail_of(session, cell.job_id, cell.number, with_runs=False).lock
        if lock and name in lock.versions:
            release = Version(lock.versions[name]).public
            rest = content_key(cell.axes | {name: ""}, cell.pins | {name: ""}, cell.dependencies)
            placed = cell.model_copy(update={"axes": cell.axes | {name: release}})
            lines.setdefault(rest, {})[release] = placed
    for line in lines.values():
        good, bad = line.get(culprit.last_good or ""), line.get(culprit.first_bad or "")
        if good and bad and good.verdict is Verdict.PASS and bad.verdict.shows_bug:
            return name, [*line.values()]
    return "", []


def _settings(request: JobRequest) -> tuple[dict[str, str], dict[str, str]]:
    """Its variables as axes, on which the empty value would mean unset, and its conditions."""
    given = {
        "with": ", ".join(sorted(request.with_)),
        "timeout": request.timeout and f"{request.timeout:g}",
        "memory": request.memory,
        "gpus": request.gpus,
    }
    variables = {ENV_PREFIX + name: _short(value or '""') for name, value in request.env.items()}
    return variables, {name: _short(str(value)) for name, value in given.items() if value}


def _short(value: str) -> str:
    is_short = len(value) <= _LONGEST_VALUE
    return value if is_short else f"{value[: _LONGEST_VALUE - 8]}… {content_key(value)[:6]}"
