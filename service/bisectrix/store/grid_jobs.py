"""What one ended job tells the compatibility grid: its cells, and which bug it looked for."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from packaging.version import Version
from pydantic import BaseModel, field_serializer
from sqlmodel import Session, col, select

from bisectrix.judge.errors import families
from bisectrix.judge.outcomes import Signature, signature_of
from bisectrix.judge.verdicts import Detection, Judge
from bisectrix.model.cell import ENV_PREFIX, PLATFORM_AXES, Patch, Verdict
from bisectrix.model.checked import is_range
from bisectrix.model.evidence import Observed
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.grid import GridCell
from bisectrix.model.job import CellDetail, State
from bisectrix.model.patched import patched_request
from bisectrix.model.request import JobRequest
from bisectrix.model.symptom import Costlier, Failure, Pattern, Reproduction, Symptom
from bisectrix.model.visitors import public_cell, public_finding
from bisectrix.redaction.addresses import Addresses
from bisectrix.store import cells, old_jobs
from bisectrix.store.releases import SeenReleasesRow
from bisectrix.store.tables import JobRow
from bisectrix_runner.contract import Run, content_key

_LONGEST_VALUE = 60  # every cell repeats its job's variables, which may each be 4 KB
_MOST_ERRORS = 20
# Every writer waits while a job's output is judged again, so only so many characters are.
_MOST_REREAD, _RUN_COST = 2_000_000, 1000
# What a misspelt name or a wrong call raises.
_SLIP = re.compile(r"(?:Attribute|Import|ModuleNotFound|Name|Type)Error\b")


class Bug(BaseModel):
    """What makes two jobs one row of the grid."""

    script: str  # the key of the script and its files, as they were run
    symptom: Symptom | None = None  # None if neither the job nor its runs record it
    errors: frozenset[str] = frozenset()  # how the cells with the bug describe it
    is_failure: bool = False  # so a run that exits cleanly does not have it

    def is_same(self, other: "Bug") -> bool:
        if self.script != other.script:
            return False
        reads_alike = bool(self.errors & other.errors)
        match self.symptom, other.symptom:
            case Costlier() as one, Costlier() as another:
                return (one.measure == "memory") == (another.measure == "memory")
            case Failure() as one, Failure() as another:
                is_quoted = one.is_quoted or another.is_quoted
                is_related = not is_quoted and another in families([one, another])[one]
                return is_related or (reads_alike and one.statements == another.statements)
            case (Pattern(), _) | (_, Pattern()):
                return self.symptom == other.symptom
        return reads_alike

    @field_serializer("symptom")
    def _with_its_kind(self, symptom: Symptom | None) -> object:
        """A row is stored without its defaults, and `kind` is one."""
        return symptom and symptom.model_dump(mode="json")


def belongs_in_grid(job: JobRow) -> bool:
    """A job that was cut short may not have found out what its bug is, unless it did before."""
    is_whole = job.state == State.DONE or job.earlier_finding
    return bool(job.package and job.finished_at and is_whole)


def published_releases(session: Session, package: str) -> list[str]:
    """Its final releases, as the index last listed them for a job. Empty if that is not known."""
    query = select(SeenReleasesRow.seen).join(JobRow).where(JobRow.package == package)
    seen = session.exec(query.order_by(col(JobRow.number).desc()).limit(1)).first() or []
    return sorted((one for one in seen if not Version(one).is_prerelease), key=Version)


class EndedJob:
    def __init__(self, session: Session, row: JobRow, *, for_visitors: bool = False) -> None:
        self._session, self.row = session, row
        self.secrets = secrets = old_jobs.secrets_of(session, row)
        stored = row.finding if row.state == State.DONE else row.earlier_finding
        self.finding = Finding.model_validate(stored) if stored else None
        own = [cell for cell in cells.of_job(session, row.id) if not cell.cell.is_experiment]
        if not row.has_stand_ins:
            own = [cell if cell.runs else Addresses().without_credentials(cell) for cell in own]
            self.finding = Addresses().hidden(self.finding)
        if for_visitors:
            self.finding = self.finding and public_finding(self.finding)
            own = list(map(public_cell, own))
        given = secrets.request if secrets else old_jobs.stored_request(session, row)
        self.request = request = patched_request(given, own[0].patch if own else Patch())
        self.script = content_key(request.script, request.files | request.attachments)
        variables, conditions = _variables(request), _conditions(request)
        fixed = {axis: value for axis in PLATFORM_AXES if (value := getattr(request, axis))}
        self.settings = variables | conditions | fixed  # what its finding takes for granted
        self.cells = [
            GridCell(**dict(c, axes=variables | c.axes), job_id=row.id, conditions=conditions)
            for c in own
        ]
        # Also those whose failing runs were overruled.
        self._failing = [cell for cell in self.cells if cell.verdict.shows_bug or cell.failures]

    @cached_property
    def bug(self) -> Bug | None:
        """None if it saw none."""
        if not self._failing:
            return None
        errors = list(dict.fromkeys(cell.detail for cell in self._failing))[:_MOST_ERRORS]
        symptom = self._symptom()
        # Without its runs, a job's error may be one that a report quoted and the script printed.
        may_be_printed = self.request.reported or (self.finding and self.finding.outputs)
        is_failure = isinstance(symptom, Failure) or not (
            symptom or self._failing_runs or may_be_printed
        )
        return Bug(
            script=self.script, symptom=symptom, errors=frozenset(errors), is_failure=is_failure
        )

    @property
    def has_answer(self) -> bool:
        """Whether it holds that there is a bug, or is a grid, which holds nothing."""
        finding = self.finding
        return not finding or finding.kind not in (Kind.INCONCLUSIVE, Kind.NOT_REPRODUCED)

    @property
    def may_be_a_slip(self) -> bool:
        """Nobody named this error, and it is what a typing mistake in the script would raise."""
        bug, signature = self.bug, self._signature
        if not bug or not bug.is_failure or getattr(bug.symptom, "is_quoted", False):
            return False
        function = signature.function if signature else None
        is_inside_package = function and not function.endswith("__getattr__")
        return not is_inside_package and all(map(_SLIP.match, bug.errors))

    def neighbours_among(self, releases: Sequence[str]) -> set[str]:
        """Of these releases, oldest first, those known to come right after the one before."""
        row, request = self.row, self.request
        asked = request.axes.get(row.package or "") or [request.range or ">0"]
        is_unbroken = (
            row.over in (None, row.package) and is_range(asked[0]) and "!=" not in asked[0]
        )
        found = set(row.releases[1:] if is_unbroken else ())
        if found != set(releases[1:]):
            published = published_releases(self._session, row.package or "")
            order = sorted({*published, *releases}, key=cells.natural)
            pairs = set(pairwise(order)) & set(pairwise(releases))
            found |= {pair[1] for pair in pairs if {*pair} <= {*published}}
        return found

    def passes_judged_by(self, bug: Bug) -> Iterator[GridCell]:
        """What it passed while looking for something else, as far as that bears on this bug."""
        symptom, expect, budget = bug.symptom, self.request.expect, _MOST_REREAD
        has_same_pattern = isinstance(symptom, Pattern) and symptom.regex == expect
        for cell in self.cells if bug.script == self.script else ():
            if cell.verdict is not Verdict.PASS or cell.overrule:
                continue
            exited_cleanly = not cell.detail and not self.request.reported
            if has_same_pattern or (bug.is_failure and exited_cleanly):
                yield cell
            # A time needs a control, and a stranger's pattern may be too slow for this transaction.
            elif symptom and not isinstance(symptom, Costlier | Pattern) and budget > 0:
                detail = cells.detail_of(self._session, self.row.id, cell.number)
                budget -= sum(_RUN_COST + len(run.stdout) + len(run.stderr) for run in detail.runs)
                yield from _judged_again(cell, detail, symptom)

    def _symptom(self) -> Symptom | None:
        """Grids, and the jobs of earlier releases, store none: it is worked out again."""
        request, finding = self.request, self.finding
        if self.row.reproduction:
            return Reproduction.model_validate(self.row.reproduction).symptom
        if request.expect:
            return Pattern(regex=request.expect)
        if finding and request.slower_than:
            return Costlier(threshold=0, measure="wall")  # only its kind is used
        return self._signature.failure if self._signature else None

    @cached_property
    def _failing_runs(self) -> Sequence[Run]:
        cell = max(self._failing, key=lambda cell: cell.failures == cell.runs)
        return cells.detail_of(self._session, self.row.id, cell.number).runs

    @cached_property
    def _signature(self) -> Signature | None:
        return next(filter(None, map(signature_of, self._failing_runs)), None)


def _judged_again(cell: GridCell, detail: CellDetail, symptom: Symptom) -> Iterator[GridCell]:
    seen = Observed(tuple(detail.runs), versions=detail.lock.versions if detail.lock else {})
    detector = Judge(symptom, {cell.cell: seen})
    found = [detector.check(cell.cell, run) for run in seen.runs]
    if Detection.BUG in found:
        changes = {
            "verdict": Verdict.FLAKY if Detection.PASS in found else Verdict.FAIL,
            "failures": found.count(Detection.BUG),
            "detail": detector.reason(seen.runs[found.index(Detection.BUG)]),
        }
        yield cell.model_copy(update=changes)
    elif Detection.PASS in found:
        yield cell


def _variables(request: JobRequest) -> dict[str, str]:
    """As axes, on which the empty value would mean unset."""
    return {ENV_PREFIX + name: _short(value or '""') for name, value in request.env.items()}


def _conditions(request: JobRequest) -> dict[str, str]:
    given = {
        "with": ", ".join(sorted(request.with_)),
        "timeout": request.timeout and f"{request.timeout:g}",
        "memory": request.memory,
        "gpus": request.gpus,
    }
    return {name: _short(str(value)) for name, value in given.items() if value}


def _short(value: str) -> str:
    if len(value) <= _LONGEST_VALUE:
        return value
    return f"{value[: _LONGEST_VALUE - 8]}… {content_key(value)[:6]}"
