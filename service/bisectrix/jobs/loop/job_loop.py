"""The loop of one job: ask the search, do what it needs, store what came out, and ask again."""

import time
from collections.abc import Collection
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from bisectrix.jobs.loop.cells import CellRunner
from bisectrix.jobs.loop.changes.workspace import Workspace
from bisectrix.jobs.loop.executor import JobExecutor, Stopped
from bisectrix.jobs.loop.facts import JobFacts, upstream_links
from bisectrix.jobs.loop.hub_mounts import HubMounts
from bisectrix.jobs.loop.records import CellRecords
from bisectrix.jobs.loop.under_way import UnderWay
from bisectrix.jobs.setup.job_setup import JobSetup, check_grid_size
from bisectrix.jobs.setup.services import Services
from bisectrix.jobs.setup.space import space_of
from bisectrix.model.cell import Cell, Patch
from bisectrix.model.errors import Unavailable
from bisectrix.model.facts import Question, WheelPair
from bisectrix.model.finding import Finding
from bisectrix.model.job import Job, seconds_between_updates
from bisectrix.model.notes import ForOperator
from bisectrix.model.patched import patched_request
from bisectrix.model.space import Space
from bisectrix.model.step import Conclusion, DropRuns, GridFilled, Probe
from bisectrix.report.standalone import standalone
from bisectrix.search import steps

_POLL_SECONDS = 0.2
_PATIENCE, _MOST_PATIENCE_SECONDS = 0.25, 2.0  # the first is a share of the round's time
_CANCEL_CHECK_SECONDS = 1.0  # another process may cancel the job, and cannot tell us
_EXCERPT = (
    "Some runs printed so much that the middle was not kept. It was searched only for the pattern "
    "of `expect`."
)


class JobLoop:
    def __init__(
        self, services: Services, job: Job, executor: JobExecutor, *, is_owners: bool = False
    ) -> None:
        self._services, self._job, self._executor = services, job, executor
        executor.save_progress()
        watch = services.releases.get(job.id)
        if job.package and watch and watch.pending:
            # Another process may have seen the new release, and this one has its own cache.
            services.catalog.releases(job.package, cuda=job.request.cuda, fresh=True)
        self._setup = setup = JobSetup.of(services, patched_request(job.request, Patch()))
        # The index may have been out of reach when the job was admitted.
        check_grid_size(setup.request, setup.survey, services.settings)
        self._own_cells = [*job.cells, *job.experiments]
        space = space_of(services, job, setup)
        self._space = space if space.verify else self._with_published(space)
        if self._space.obstacle and any(cell.runs for cell in self._own_cells):
            # The runner that it had is gone: that must not erase its verdicts and overrules.
            raise Unavailable(self._space.obstacle)
        self._workspace = Workspace(services, setup, executor)
        self._hub = HubMounts(job, self._workspace, is_owners=is_owners)
        self._cells = CellRunner(job, self._workspace, self._hub)
        self._facts = JobFacts(self._workspace, self._cells, space.cold_build_seconds or 0)
        self._under_way = UnderWay(executor, self._cells, self._facts)
        self._records = CellRecords(self._cells, self._own_cells)

    def run(self) -> Finding | None:
        """A grid has no finding."""
        with self._workspace, closing(self._under_way):
            self._hub.check(self._setup)
            return self._search()

    def _search(self) -> Finding | None:
        if not self._space.verify:
            if not self._job.releases:
                self._save(**self._description())
            # With all that was learnt before in hand, a repeated job concludes without a run.
            self._wait_for(self._cells.recall(self._own_cells, self._space))
        while True:
            running = self._under_way.runs
            self._space = replace(
                self._space,
                out_of_time=self._executor.out_of_time,
                slots=self._cells.slots_now(),
                running=frozenset(running.values()),
                facts=self._under_way.answers,
            )
            step = steps.step(self._space, self._cells.evidence())
            if running and isinstance(step, Conclusion | DropRuns):
                self._under_way.stop()
                continue  # a run may have ended meanwhile, and the answer must account for it
            if isinstance(step, Probe | Conclusion | GridFilled):
                self._keep_reproduction(step)
            match step:
                case Probe():
                    self._probe(step, running)
                case Question():
                    self._answer(step)
                case DropRuns():
                    self._drop_runs(step)
                case GridFilled():
                    self._finish(step.notes)
                    return None
                case Conclusion(finding):
                    self._finish(step.notes)
                    links = upstream_links(self._services.catalog, finding)
                    store, job_id = self._services.jobs, self._job.id
                    alone = standalone(store.get(job_id), finding, partial(store.cell, job_id))
                    return finding.model_copy(update={"links": links, "standalone": alone})

    def _probe(self, probe: Probe, running: dict[Future[object], Cell]) -> None:
        self._executor.progress.finding = probe.so_far
        self._executor.set_progress(probe.doing, probe.remaining)
        self._cells.prepare(probe.likely_next, self._space)
        try:
            began = time.monotonic()
            self._wait_for(self._under_way.start(probe, running, self._space.slots))
            # The rest of the round is mostly about to end too, and is then judged with it.
            patience = min(_PATIENCE * (time.monotonic() - began), _MOST_PATIENCE_SECONDS)
            wait(self._under_way.runs, patience)
        except Unavailable as error:
            if not probe.optional:
                self._save()  # the cells and counts so far
                raise
            self._cells.give_up(probe.cells, str(error))
            note = ForOperator(f"A check was left out. {error}")
            self._space = replace(self._space, notes=(*self._space.notes, note))

    def _answer(self, question: Question) -> None:
        if any(isinstance(one, WheelPair) for one in question.arguments):
            self._executor.set_progress("Comparing the two releases' code", None)
        self._wait_for([self._under_way.ask(question)])

    def _wait_for(self, pending: Collection[Future[Any]]) -> None:
        """Until all are done, one fails, or the job's time is up. Saves progress meanwhile."""
        executor, checked = self._executor, time.monotonic()
        try:
            while pending and not executor.out_of_time:
                executor.check_stopped()
                if executor.has_unsaved_progress(seconds_between_updates(len(self._records))):
                    self._save()
                elif time.monotonic() - checked >= _CANCEL_CHECK_SECONDS:
                    checked = time.monotonic()
                    if self._services.jobs.state_and_revision(self._job.id)[0].is_final:
                        raise Stopped
                done, waiting = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                pending = waiting
        finally:
            executor.abandon(pending)

    def _drop_runs(self, drop: DropRuns) -> None:
        """The symptom was chosen from those runs, so it goes with them."""
        space, before = self._space, self._cells.own_run_count()
        reasons = self._services.jobs.reasons_for_dropping(self._job.id)
        self._save(dropped=list(dict.fromkeys([*reasons, drop.why])), reproduction=None)
        self._cells.drop_runs(drop.own_before)
        max_runs = space.max_runs - (before - self._cells.own_run_count())
        notes = (*space.notes, drop.why)
        self._space = replace(space, reproduction=None, max_runs=max_runs, notes=notes)

    def _keep_reproduction(self, step: Probe | Conclusion | GridFilled) -> None:
        if step.reproduction and not self._space.reproduction:
            self._space = replace(self._space, reproduction=step.reproduction)
            self._save(reproduction=step.reproduction.model_dump(mode="json"))

    def _save(self, **fields: Any) -> None:
        self._executor.save_progress(self._records.changed(self._space), **fields)

    def _finish(self, notes: tuple[str, ...]) -> None:
        runs = (run for observed in self._cells.evidence().values() for run in observed.runs)
        excerpts = [_EXCERPT] if any(run.is_excerpt for run in runs) else []
        self._save(**self._description(*notes, *excerpts, *self._hub.notes))
        self._services.jobs.keep_cells(self._job.id, self._records.judged_numbers())

    def _description(self, *notes: str) -> dict[str, Any]:
        survey = self._setup.survey
        if self._space.verify:  # it has no releases of its own, and no later job may recall it
            plans = (self._cells.planned(cell).plan for cell in self._cells.evidence())
            built = (note for plan in plans if plan for note in plan.notes)
            return {"notes": [*dict.fromkeys(built), *notes]}
        return {
            "package": survey.package,
            "over": survey.over,
            "releases": self._setup.values,
            "yanked": [release.version for release in survey.releases if release.yanked],
            "notes": [*survey.notes, *notes],
            "setup_key": self._setup.key,
        }

    def _with_published(self, space: Space) -> Space:
        """With what the whole list of releases tells: which are new since the job last ended."""
        job, services, values = self._job, self._services, self._setup.values
        known, published = set(job.releases), []
        # From a grid's list too, the compatibility grid must know which releases are neighbours.
        varies_release = len(values) > 1 if space.is_grid else space.over == space.package
        if space.package and varies_release and not space.obstacle:
            with suppress(Unavailable):  # an offline host, with a preinstalled release
                releases = services.catalog.releases(space.package, cuda=job.request.cuda)
                published = [one.version for one in releases]
                usable = [one.version for one in releases if one.pythons]
                known.update(services.releases.begin(job.id, services.settings, usable))
        return replace(
            space,
            new_values=tuple(one for one in values if job.releases and one not in known),
            starts_at_first_release=bool(published) and published[:1] == values[:1],
        )
