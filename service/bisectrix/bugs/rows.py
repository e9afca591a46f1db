"""Puts a bug's row together from the jobs that one kind of reader may see."""

from collections.abc import Iterator, Sequence

from sqlmodel import Session

from bisectrix.bugs.identity import defining_jobs, is_inverted
from bisectrix.bugs.marks import settings_of
from bisectrix.bugs.sightings import Sighting, judged_by, without_doubted
from bisectrix.model.cell import ENV_PREFIX, Dependencies, Verdict
from bisectrix.model.finding import Kind
from bisectrix.model.grid import GridCell, GridRow
from bisectrix.store.cells import in_order, natural


def rows_of(session: Session, bug_id: str, filed: list[Sighting]) -> Iterator[tuple[str, GridRow]]:
    """Under its package and under a guilty dependency. `filed` has the last to end last."""
    members = [job for job in filed if job.is_in(bug_id)]
    showing = sorted((job for job in members if job.shows_bug), key=lambda job: job.number)
    if not showing:
        return
    own, seen, owners = [], [], {job.owner for job in members}
    for script in dict.fromkeys(job.script for job in members):
        [known] = defining_jobs(session, [job for job in members if job.script == script])
        for job in (_as_shared(job, owners) for job in filed if job.script == script):
            if job.is_in(bug_id) and not is_inverted(session, job, known.looked_for):
                own.append(job)
                seen.append(job)
            elif cells := judged_by(session, job, known.looked_for):
                seen.append(job.model_copy(update={"cells": cells, "finding": None}))
    first, package = showing[0], showing[0].package
    link = next((job.source_url for job in showing if job.source_url), None)
    common = {"bug": bug_id, "title": first.title, "job_count": len(showing), "source_url": link}
    lead = _lead(own, _merged(seen))
    seen = [job.model_copy(update={"cells": _undoubted(job, own, lead)}) for job in seen]
    yield package, _row(seen, package, lead).model_copy(update=common)
    for name in dict.fromkeys(job.culprit for job in own if job.culprit and job.shows_bug):
        blaming = [_under_culprit(job) for job in own if job.culprit == name]
        yield name, _row(blaming, name, blaming[-1]).model_copy(update=common)


def _as_shared(job: Sighting, owners: set[str | None]) -> Sighting:
    """Only an admin's overrule, and the finding that rests on it, may change another's bug."""
    if job.for_others is None or owners == {job.owner}:
        return job
    withdrawn: dict[str, object] = {"finding": None, "culprit": "", "judged": {}}
    return job.model_copy(update=withdrawn | {"cells": job.for_others})


def _under_culprit(job: Sighting) -> Sighting:
    releases = [cell.axes[job.culprit] for cell in job.culprit_cells]
    return job.model_copy(update={"cells": job.culprit_cells, "releases": releases, "gapless": []})


def _row(jobs: Sequence[Sighting], package: str, lead: Sighting) -> GridRow:
    cells = _merged(jobs)
    # A variable that only some of the jobs set is an axis on which the others are unset.
    unset = {axis: "" for cell in cells for axis in cell.axes if axis.startswith(ENV_PREFIX)}
    cells = in_order([c.model_copy(update={"axes": unset | c.axes}) for c in cells], package)
    releases = sorted({release for job in jobs for release in job.releases}, key=natural)
    errors = (cell.detail for cell in reversed(cells) if cell.verdict.shows_bug and cell.failures)
    return GridRow(
        title=lead.title,
        job_id=lead.job_id,
        finding=lead.finding,
        releases=releases,
        gapless=sorted({release for job in jobs for release in job.gapless}, key=natural),
        cells=cells,
        symptom=next(filter(None, errors), None),
    )


def _lead(own: Sequence[Sighting], merged: Sequence[GridCell]) -> Sighting:
    """The job whose finding is the bug's: the most general one that no other job contradicts."""
    has_bug = {settings_of(cell): cell.verdict.shows_bug for cell in merged}

    def stands(job: Sighting) -> bool:
        judged = (c for c in job.cells if c.verdict.shows_bug or c.verdict is Verdict.PASS)
        return all(has_bug[settings_of(cell)] == cell.verdict.shows_bug for cell in judged)

    def rank(job: Sighting) -> tuple[int, ...]:
        finding = job.finding if stands(job) else None
        is_answer = finding and finding.kind is not Kind.INCONCLUSIVE
        is_by_release = finding and finding.over in (None, job.package)
        return bool(is_answer), bool(finding), bool(is_by_release), -job.options, len(job.releases)

    lead = max(reversed([job for job in own if job.shows_bug] or own), key=rank)
    return lead if stands(lead) else lead.model_copy(update={"finding": None})


def _undoubted(job: Sighting, own: Sequence[Sighting], lead: Sighting) -> list[GridCell]:
    """A doubt holds for every job's passes, until a search that saw more has none."""
    cells = job.cells
    for other in (one for one in own if one.finding and one.finding.doubts):
        is_answer = job.finding and job.job_id != other.job_id
        more = [one for one in job.releases if one not in other.releases]
        spared = (job.releases if job.job_id == lead.job_id and more else more) if is_answer else []
        cells = without_doubted(cells, other.finding, other.cells, job.package, spared)
    return cells


def _merged(jobs: Sequence[Sighting]) -> list[GridCell]:
    """One cell for each release under each set of conditions."""
    merged: dict[object, GridCell] = {}
    for job in jobs:
        for cell in job.cells:
            earlier = merged.get(place := settings_of(cell))
            is_news = job.dropped_runs or cell.dependencies is Dependencies.TODAY
            merged[place] = _combined(earlier, cell, is_news) if earlier else cell
    return list(merged.values())


def _combined(earlier: GridCell, later: GridCell, replaces_runs: bool) -> GridCell:
    """A person outranks runs, and runs that disagree make the cell flaky."""

    def weight(cell: GridCell) -> tuple[bool, ...]:
        is_judged = cell.verdict.shows_bug or cell.verdict is Verdict.PASS
        has_bug = cell.verdict.shows_bug and not (cell.overrule or replaces_runs)
        return bool(cell.overrule), is_judged or bool(cell.overrule), has_bug, bool(cell.runs)

    kept, other = (earlier, later) if weight(earlier) > weight(later) else (later, earlier)
    has_passed = other.verdict in (Verdict.PASS, Verdict.FLAKY) and not replaces_runs
    if kept.verdict is Verdict.FAIL and has_passed and not kept.overrule:
        runs = kept.runs + other.runs - other.failures
        return kept.model_copy(update={"verdict": Verdict.FLAKY, "runs": runs})
    return kept
