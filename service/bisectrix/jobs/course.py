"""The course of a job, from its request to its finding."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bisectrix import search
from bisectrix.jobs import later, trials
from bisectrix.jobs.admission import check_grid_size
from bisectrix.jobs.attempt import Attempt, OutOfTime
from bisectrix.jobs.bisection import Bisection
from bisectrix.jobs.ledger import Judge, Ledger
from bisectrix.jobs.observer import Observer
from bisectrix.jobs.reporter import differences
from bisectrix.model.errors import Unavailable
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.job import Job, JobCell

_AMBIGUOUS = (
    "Copying broke the script, it can be mended in more than one way, and {}. Ask the reporter "
    "for the script in a fenced code block, and for the error that it gives."
)
_EXCERPT = (
    "Some runs printed so much that the middle was not kept, and a bug that shows only there is "
    "missed. Have the script print less."
)


@dataclass(frozen=True)
class _Redo:
    """Start again with a changed request."""

    changes: dict[str, object]
    why: str


def carry_out(attempt: Attempt) -> Finding | None:
    """A grid has no finding."""
    store = attempt.parts.jobs
    while True:
        attempt.changed_cells = tuple
        job = store.get(attempt.job_id)
        try:
            result = _Course(attempt, job).follow()
        except OutOfTime:
            summary = "The job's time ran out before the search began. Raise max_seconds."
            result = None if job.mode == "grid" else _inconclusive(job, summary)
        if not isinstance(result, _Redo):
            return result
        store.replace_request(job.id, trials.changed(job.request, result.changes), result.why)


class _Course:
    def __init__(self, attempt: Attempt, job: Job) -> None:
        self._attempt = attempt
        self._job = job
        self._notes: tuple[str, ...] = ()

    def follow(self) -> Finding | _Redo | None:
        attempt, job = self._attempt, self._job
        reported = job.request.reported
        if reported and reported.why_not:
            return _inconclusive(job, reported.why_not)
        attempt.publish()
        self._setup = setup = later.setup_of(attempt.parts, job)
        self._observer = Observer(attempt, setup)
        if setup.platform.unfit:
            return self._refuse(setup.platform.unfit)
        if reported and reported.alternatives:
            return self._choose_repair(bool(reported.error))
        return self._fill_grid() if job.mode == "grid" else self._bisect()

    def _refuse(self, reason: str) -> Finding | None:
        if any(one.runs for one in self._own_cells()):
            # The runner that it had is gone: that must not erase its verdicts and overrules.
            raise Unavailable(reason)
        if self._job.request.gpus is None:
            reason += " The script seems to use CUDA; if it needs no GPU, set gpus to 0."
        self._describe()
        ledger = self._open_ledger(partial(search.judge_grid, self._setup.criteria))
        self._observer.fill(self._setup.survey.cells, 1)
        self._close(ledger)
        return None if self._job.mode == "grid" else _inconclusive(self._job, reason)

    def _choose_repair(self, has_error: bool) -> Finding | _Redo:
        if chosen := trials.repair_that_shows(self._attempt, self._job.request):
            why = "Of the plausible repairs of the script, this one gave the reported error."
            return _Redo({"script": chosen.script, "reported": chosen.reported}, why)
        cause = "none gives the reported error" if has_error else "no error is quoted to go by"
        return _inconclusive(self._job, _AMBIGUOUS.format(cause))

    def _fill_grid(self) -> _Redo | None:
        setup, observer = self._setup, self._observer
        # The index may have been out of reach when the job was admitted.
        check_grid_size(setup.request, setup.survey, setup.settings)
        cells = setup.survey.cells
        self._describe()
        observer.recall([], [one for one in self._own_cells() if one.overrule])
        ledger = self._open_ledger(partial(search.judge_grid, setup.criteria))
        self._attempt.say(f"Filling in {len(cells)} cell{'s' * (len(cells) != 1)}")
        with suppress(OutOfTime):
            observer.fill(cells, setup.request.repeats)
        evidence = observer.evidence()
        if missing := sum(cell not in evidence for cell in cells):
            note = f"The job's time ran out with {missing} cells not run. Raise max_seconds."
            self._describe(note)
        self._close(ledger)
        return self._with_gpu() if search.wants_gpu(evidence) else None

    def _bisect(self) -> Finding | _Redo:
        attempt, setup, job = self._attempt, self._setup, self._job
        bisection = Bisection(attempt, setup, self._observer)
        if not job.releases:
            self._describe()
        # With all that was learnt before in hand, a repeated job concludes without a run.
        self._observer.recall(self._earlier_cells(), self._own_cells())
        ledger = self._open_ledger(bisection.judge)
        published = later.note_published(attempt.parts, job, setup.survey)
        if job.releases:
            known = {*job.releases, *published}
            bisection.try_releases([value for value in self._values() if value not in known])
            self._describe()
        conclusion = bisection.conclude()
        self._close(ledger)
        finding = conclusion.finding
        if conclusion.wants_gpu and (redo := self._with_gpu()):
            return redo
        if finding.kind is Kind.NOT_REPRODUCED and job.request.reported:
            with suppress(OutOfTime):
                if options := trials.nearer_options_that_show(attempt, job.request, setup):
                    named = ", ".join(f"{axis} {value}" for axis, value in options.items())
                    return _Redo({**options}, f"The bug showed only with the reporter's {named}.")
            finding.notes += differences(setup, self._observer.evidence())
        finding.summary += later.on_candidates(finding, job.request)
        finding.links = self._links(finding)
        return finding

    def _with_gpu(self) -> _Redo | None:
        has_one = any(
            runner.gpus and not runner.sick for runner in self._attempt.parts.pool.runners()
        )
        if not has_one or self._setup.request.gpus or self._job.request.gpus is not None:
            return None
        return _Redo({"gpus": 1}, "The script failed for want of a GPU, so it was given one.")

    def _links(self, finding: Finding) -> dict[str, str]:
        links_of = self._attempt.parts.catalog.links
        links: dict[str, str] = {}
        package, culprit = finding.package, finding.culprit
        if package and finding.first_bad and finding.over in (None, package):
            links |= links_of(package, finding.last_good, finding.first_bad)
        if package and finding.nightly:
            links |= links_of(package, finding.nightly.last_good, finding.nightly.first_bad)
        if culprit and culprit.first_bad and culprit.package != package:
            links |= links_of(culprit.package, culprit.last_good, culprit.first_bad)
        return links

    def _earlier_cells(self) -> list[JobCell]:
        """Those of like jobs, less the releases that only their index had. Nightlies all count."""
        setup, values = self._setup, set(self._values())
        earlier = self._attempt.parts.cells.of_earlier_jobs(setup.key, self._job.id)
        over = setup.survey.over or ""
        return [one for one in earlier if setup.request.nightlies or one.axes.get(over) in values]

    def _own_cells(self) -> list[JobCell]:
        return [*self._job.cells, *self._job.experiments]

    def _values(self) -> list[str]:
        survey = self._setup.survey
        if survey.over:
            return [cell.axes[survey.over] for cell in survey.cells]
        tried = {cell.axes.get(survey.package or "") for cell in survey.cells}
        return [release.version for release in survey.releases if release.version in tried]

    def _describe(self, *more_notes: str) -> None:
        survey = self._setup.survey
        self._notes += more_notes
        self._attempt.publish(
            package=survey.package,
            over=survey.over,
            releases=self._values(),
            yanked=[release.version for release in survey.releases if release.yanked],
            notes=[*survey.notes, *self._notes],
            setup_key=self._setup.key,
        )

    def _open_ledger(self, judge: Judge) -> Ledger:
        ledger = Ledger(self._observer, judge, self._own_cells())
        self._attempt.changed_cells = ledger.changes
        return ledger

    def _close(self, ledger: Ledger) -> None:
        runs = (run for observed in self._observer.evidence().values() for run in observed.runs)
        if any(run.is_excerpt for run in runs):
            self._describe(_EXCERPT)
        self._attempt.publish()
        if not {one.number for one in self._own_cells()} <= set(ledger.numbers):
            self._attempt.parts.jobs.keep_cells(self._job.id, ledger.numbers)


def _inconclusive(job: Job, summary: str) -> Finding:
    return Finding(kind=Kind.INCONCLUSIVE, package=job.package, summary=summary)
