"""Decides whether a job shows a bug that is known, or another one.

Two jobs of one script are one bug if the first one's symptom shows wherever the second fails. Jobs
of different scripts need the same key (`sightings._keys`), and no release on which they disagree.
A known symptom cannot be tried on a slowdown, or on runs whose output is no longer kept.
"""

import math
from collections.abc import Iterator, Sequence

from sqlmodel import Session

from bisectrix.bugs.marks import Marks
from bisectrix.bugs.sightings import Sighting, judged_by
from bisectrix.judge.known import is_same_symptom
from bisectrix.model.cell import Verdict
from bisectrix.model.finding import Kind
from bisectrix.model.grid import GridRow
from bisectrix.model.symptom import ChangedOutput, Symptom
from bisectrix.store.cells import natural


def defining_jobs(session: Session, same_script: Sequence[Sighting]) -> Iterator[Sighting]:
    """For each bug of a script, the job whose symptom is the bug's.

    Which of two outputs is the wrong one is best known to a person, and else from older releases.
    A guest's word counts only in a bug that the guest began, until another's job bears it out.
    """

    def rank(job: Sighting) -> tuple[object, ...]:
        is_told, start = job.has_claims or job.names_its_bug, [*map(natural, job.releases[:1])]
        return not job.shows_bug, not is_told, job.is_guests_word, start, job.number

    for bug_id in dict.fromkeys(job.bug for job in same_script if job.is_member):
        jobs = sorted((job for job in same_script if job.is_in(bug_id)), key=rank)
        first = min(jobs, key=lambda job: job.number)
        others = [job for job in jobs if job.owner != first.owner]
        shared_from = min((job.number for job in others), default=math.inf)
        best = next(job for job in jobs if not job.is_guests_word or job.number < shared_from)
        if best.is_guests_word:
            sound = (job for job in others if job.shows_bug and not job.is_guests_word)
            best = next((j for j in sound if not is_inverted(session, j, best.looked_for)), best)
        yield best


def has_symptom(session: Session, job: Sighting, known: Symptom | None) -> bool:
    """For a bug of the job's own script: whether its symptom picks out the same cells."""
    if is_same_symptom(job.looked_for, known) or is_inverted(session, job, known):
        return True
    failing, passing = _judged_apart(session, job, known)
    return failing == {True} and True not in passing


def is_inverted(session: Session, job: Sighting, known: Symptom | None) -> bool:
    """Whether a range that began inside the bug made the job take the right output for the bug."""
    if not isinstance(job.looked_for, ChangedOutput):
        return False
    failing, passing = _judged_apart(session, job, known)
    return failing == {False} and True in passing


def agrees_with(job: Sighting, row: GridRow) -> bool:
    """For a bug of another script that fails in the same way: whether nothing sets them apart."""
    changes = [one.finding and one.finding.change for one in (job, row)]
    ours, theirs = ({*change.functions} if change else set() for change in changes)
    own, known = (Marks(one, job.package).known for one in (job, row))
    has_other_cause = ours and theirs and not ours & theirs
    return not has_other_cause and all(known.get(at, has) == has for at, has in own.items())


def is_new_bug(job: Sighting, same_script: Sequence[Sighting]) -> bool:
    """Whether it is a bug on evidence of its own. `same_script` has the job too."""
    finding = job.finding
    is_unanswered = finding and finding.kind is Kind.INCONCLUSIVE and not finding.doubts
    if not job.shows_bug or (finding and is_unanswered and not finding.remaining):
        return False

    def releases(jobs: Sequence[Sighting], *verdicts: Verdict) -> list[tuple[bool, object]]:
        cells = (cell for one in jobs for cell in one.cells if cell.verdict in verdicts)
        return sorted(natural(cell.axes.get(job.package, "")) for cell in cells)

    failing = releases([job], Verdict.FAIL, Verdict.FLAKY)
    passing = releases([job, *(one for one in same_script if not one.looked_for)], Verdict.PASS)
    known = releases([one for one in same_script if one.is_member], Verdict.FAIL, Verdict.FLAKY)
    if not job.looked_for:  # only an overrule says that it fails
        return not known
    if passing and passing[0] <= failing[-1]:
        return True
    # Releases from before the script's known bug are often just too old for the script.
    is_too_old = known and failing[-1] < known[0] and not job.names_its_bug
    is_fixed = finding and finding.fixed_in
    return not (is_too_old or is_unanswered or (job.may_be_a_mistake and not is_fixed))


def _judged_apart(
    session: Session, job: Sighting, known: Symptom | None
) -> tuple[set[bool], set[bool]]:
    """Whether the known symptom shows: in the job's failing cells, and in its passing ones."""
    shows = {cell.number: bool(cell.failures) for cell in judged_by(session, job, known)}
    judged = [cell for cell in job.cells if cell.number in shows]
    passing = (cell for cell in judged if cell.verdict is Verdict.PASS and not cell.failures)
    return {shows[c.number] for c in judged if c.failures}, {shows[c.number] for c in passing}
