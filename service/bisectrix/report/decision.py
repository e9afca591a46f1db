"""What a job means for the issue that it came from: is the bug still there, and what to do."""

import re
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from bisectrix.inputs.requirements import range_of
from bisectrix.model.cell import Verdict
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.job import Job, JobCell
from bisectrix.model.sweep import Status
from bisectrix.model.wording import settings
from bisectrix.report.words import cell_label

_IF_IT_IS_THE_BUG = ", if this is the reported bug"
KEEP_IT_OPEN = "Keep it open."


@dataclass(frozen=True)
class Decision:
    status: Status
    action: str  # for a maintainer
    lead: str = ""  # the comment's first sentence, unless the finding's summary says it all
    question: str | None = None  # for the reporter
    fixed_in: str | None = None


def decide(job: Job) -> Decision | None:
    """None until the job has a finding."""
    finding = job.finding
    if not finding or finding.kind is Kind.VERIFICATION:
        return None
    if finding.kind is Kind.NOT_REPRODUCED:
        action = "Ask what differs on the reporter's machine."
        return Decision(Status.NOT_REPRODUCED, action, "Not reproduced.", finding.question)
    if finding.kind is Kind.INCONCLUSIVE:
        lead = "This report could not be run." if job.request.nothing_to_run else "No answer."
        lead = "" if finding.doubts else lead  # the summary then says what is known
        return _unknown(lead, finding.question)
    if finding.over != finding.package or not finding.timeline or not job.releases:
        return _unknown()
    if finding.main and finding.last_good and not finding.first_bad:
        return _open(finding, f"Fails on {finding.main.name}, but on no release", KEEP_IT_OPEN)
    newest, last = job.releases[-1], finding.timeline[-1]
    was_newest_run = last.last in (newest, *[r for r in job.releases if r not in job.yanked][-1:])
    if last.verdict.shows_bug and was_newest_run:
        is_doubted = any(doubt.claim == "fix" for doubt in finding.doubts)
        if not is_doubted:
            return _still_fails(job, finding, last.last)
    elif fixed_in := (finding.windows[-1] if finding.windows else finding).fixed_in:
        return _fixed(job, finding, fixed_in, was_newest_run and last.verdict is Verdict.PASS)
    if job.request.stop_at == "first-bad":
        return _unknown()
    return _unknown(question=f"Do you still see it on {finding.package} {newest}?")


def for_readers(finding: Finding) -> str:
    """The summary with its errors in backticks."""
    errors = {finding.signature, *(other.signature for other in finding.other_bugs)}
    errors |= {one.outcome for one in finding.timeline if one.verdict is not Verdict.PASS}
    quotable = sorted((one for one in errors if one and "`" not in one), key=len, reverse=True)
    if not quotable:
        return finding.summary
    return re.sub(rf"(?<=: )(?:{'|'.join(map(re.escape, quotable))})", r"`\g<0>`", finding.summary)


def _unknown(lead: str = "", question: str | None = None) -> Decision:
    action = "Ask the reporter." if question else "Try it by hand."
    return Decision(Status.NEEDS_INFORMATION, action, lead, question)


def _still_fails(job: Job, finding: Finding, newest: str) -> Decision:
    failing = [one.first for one in finding.timeline if one.verdict.shows_bug]
    earlier = _failing_as_reported(job) or failing[0]
    lead = f"Still fails on {newest}"
    lead += f" with {settings(finding.conditions)}" if finding.conditions else ""
    lead += f", and did on {earlier}" if earlier != newest else ""
    return _open(
        finding, lead, "Try the newest release." if _has_upper_bound(job) else KEEP_IT_OPEN
    )


def _open(finding: Finding, lead: str, action: str) -> Decision:
    if finding.is_guess or finding.origin == "model":
        lead, action = lead + _IF_IT_IS_THE_BUG, "Check that it is the reported bug."
    if finding.main and finding.main.verdict == "pass":
        lead += f", but it is fixed on {finding.main.name}"
        action = "Close it with the next release." if action == KEEP_IT_OPEN else action
    return Decision(Status.STILL_FAILS, action, f"{lead}.")


def _fixed(job: Job, finding: Finding, fixed_in: str, does_newest_pass: bool) -> Decision:
    """To close a live bug is the worst mistake, so whatever speaks against the fix is said."""
    reported, newest = job.request.bad, job.releases[-1]
    if reported and Version(reported) >= Version(fixed_in):
        return Decision(
            Status.NOT_REPRODUCED,
            "Ask the reporter.",
            f"Not reproduced on {reported}, which the report names, but only on older releases.",
            f"Are you sure that your script runs with {finding.package} {reported}?",
        )
    if finding.is_guess and not _failing_as_reported(job):
        lead = "It is not clear that the runs show the reported bug."
        return _unknown(lead, f"Do you still see it on {finding.package} {newest}?")
    if finding.is_guess or finding.origin == "model":
        caveat, action = _IF_IT_IS_THE_BUG, "Check that it is the reported bug, then close it."
    elif not does_newest_pass:
        caveat, action = f", but {newest} could not be checked", f"Try {newest}, then close it."
    elif _has_upper_bound(job):
        caveat = f", but no release after {newest} was tried"
        action = "Try the newest release, then close it."
    elif Version(fixed_in).is_prerelease:
        caveat, action = ", a pre-release", "Close it with the next release."
    else:
        caveat, action = ": this can be closed", "Close it."
    return Decision(Status.FIXED, action, f"Fixed in {fixed_in}{caveat}.", fixed_in=fixed_in)


def _has_upper_bound(job: Job) -> bool:
    """Then there may be newer releases, in which the bug is fixed or back."""
    request, package = job.request, job.package or ""
    bounds = SpecifierSet(range_of(request, package))
    return package in request.axes or any(one.operator not in (">", ">=", "!=") for one in bounds)


def _failing_as_reported(job: Job) -> str | None:
    """The release that the report names, if it showed the bug."""
    failing = (cell.axes[job.over or ""] for cell in job.cells if cell.verdict.shows_bug)
    reported = job.request.bad and Version(job.request.bad)
    return next((release for release in failing if Version(release) == reported), None)


def evidence(job: Job) -> str | None:
    """As in "1.5 failed 4 of 4 runs; 1.6 passed 4 of 4."."""
    finding, over = job.finding, job.over or ""
    cells = cells_that_ran(job)
    failing = [cell for cell in cells if cell.verdict.shows_bug]
    if not finding or not failing or finding.kind in (Kind.INCONCLUSIVE, Kind.NOT_REPRODUCED):
        return None
    start = finding.first_bad or failing[0].axes[over]
    first = newest_of(job, [cell for cell in failing if cell.axes[over] == start] or failing)
    last = newest_of(job, failing)

    def passing(release: str | None) -> JobCell | None:
        """The most like the failing cell."""
        found = [c for c in cells if c.verdict is Verdict.PASS and c.axes[over] == release]
        return max(found, key=lambda cell: _likeness(cell, first), default=None)

    # A release that both fails and passes is told apart by its settings.
    contrast = passing(first.axes[over]) if not finding.last_good else None
    shown = [first, last, passing(finding.last_good), contrast, passing(finding.fixed_in)]
    said = []
    for cell in {cell.number: cell for cell in shown if cell}.values():
        name = cell_label(cell, over) if contrast or over != job.package else cell.axes[over]
        if cell.verdict.shows_bug:
            said.append(f"{name} failed {cell.failures} of {cell.runs}")
        elif cell.detail:  # not all of its runs were plain passes
            said.append(f"{name} showed it in none of {cell.runs}")
        else:
            said.append(f"{name} passed {cell.runs} of {cell.runs}")
    said[0] += " run" if first.runs == 1 else " runs"
    return "; ".join(said) + "."


def cells_that_ran(job: Job) -> list[JobCell]:
    """Those on the job's own releases, and so not on a nightly, whose verdict came from runs."""
    cells = (cell for cell in job.cells if cell.axes.get(job.over or "") in job.releases)
    return [cell for cell in cells if cell.runs and not cell.overrule]


def newest_of(job: Job, cells: list[JobCell]) -> JobCell:
    """Of a release's cells, it is the one that the search ran most."""
    return max(cells, key=lambda cell: (job.releases.index(cell.axes[job.over or ""]), cell.runs))


def _likeness(one: JobCell, other: JobCell) -> int:
    return len(one.axes.items() & other.axes.items()) + (one.dependencies is other.dependencies)
