"""Drives the search: does what each step asks until one concludes."""

import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.utils import canonicalize_name

from bisectrix import search
from bisectrix.jobs.attempt import Attempt, OutOfTime
from bisectrix.jobs.observer import Observer
from bisectrix.jobs.reporter import line_of
from bisectrix.jobs.setup import Setup
from bisectrix.model.cell import Cell
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.evidence import Evidence, Judgement
from bisectrix.model.space import Space
from bisectrix.model.step import Conclusion, Lookup, Probe

# Only their ratio to a run's time matters, and only for the order of the probes.
_BUILD_SECONDS = 0.5
_BYTES_PER_SECOND = 15e6


class Bisection:
    def __init__(self, attempt: Attempt, setup: Setup, observer: Observer) -> None:
        self._attempt = attempt
        self._setup = setup
        self._observer = observer
        self._space = _space(setup)
        self._untried: str | None = None

    def judge(self, evidence: Evidence) -> dict[Cell, Judgement]:
        return search.judge(self._space, evidence)

    def try_releases(self, values: Sequence[str]) -> None:
        """Run these whether or not the search would, as for releases that are new."""
        space, wanted = self._space, set(values)
        with suppress(OutOfTime):
            self._observer.fill([cell for cell in space.line if cell.axes[space.over] in wanted], 1)

    def conclude(self) -> Conclusion:
        while True:
            self._space = replace(self._space, out_of_time=self._attempt.out_of_time)
            evidence = self._observer.evidence()
            match step := search.step(self._space, evidence):
                case Conclusion():
                    step.finding.notes += filter(None, [self._untried])
                    return step
                case Lookup():
                    self._look_up(step)
                case Probe():
                    self._attempt.say(step.doing, step.remaining)
                    self._get_ahead(step, evidence)
                    with suppress(OutOfTime):
                        self._probe(step)

    def _probe(self, probe: Probe) -> None:
        try:
            self._observer.probe(probe.cells)
        except Unavailable as error:
            if not probe.optional:
                raise
            self._observer.give_up(probe.cells, str(error))
            self._untried = f"The search for the culprit was cut short. {error}"

    def _look_up(self, lookup: Lookup) -> None:
        try:
            found = self._attempt.parts.catalog.releases(
                lookup.package, prereleases=lookup.prereleases, cuda=self._setup.request.cuda
            )
        except Unavailable as error:
            if not lookup.prereleases:
                raise
            found, self._untried = (), f"The nightlies could not be listed. {error}"
        except BadInput:
            found = ()
        versions = tuple(release.version for release in found)
        if lookup.prereleases:
            self._space = replace(self._space, prereleases=versions)
        else:
            releases = {**self._space.releases, lookup.package: versions}
            self._space = replace(self._space, releases=releases)

    def _get_ahead(self, probe: Probe, evidence: Evidence) -> None:
        """Locks are cheap enough to guess at. A build is, only if it fits in the time of a run."""
        seconds = [run.seconds for observed in evidence.values() for run in observed.runs]
        idle = statistics.fmean(seconds) if seconds else 0
        for cell in probe.likely_next[:2]:
            cost = self._space.build_seconds.get(cell.axes.get(self._space.over, ""), 0)
            builds = cost < idle and not self._setup.request.slower_than
            self._attempt.ahead(self._build if builds else self._observer.entry, cell)

    def _build(self, cell: Cell) -> None:
        if task := self._observer.entry(cell).task:
            self._attempt.prepare(task)


def _space(setup: Setup) -> Space:
    request, survey = setup.request, setup.survey
    sizes = [release.size for release in survey.releases if release.size]
    return Space(
        over=survey.over or "",
        package=survey.package,
        line=line_of(setup),
        alternatives=survey.alternatives,
        pythons=survey.pythons,
        good=survey.good,
        bad=survey.bad,
        criteria=setup.criteria,
        stop_at_first_bad=request.stop_at == "first-bad",
        nightlies=request.nightlies,
        max_runs=request.max_runs or min(Space.max_runs, setup.settings.max_runs),
        slots=setup.slots,
        build_seconds=_build_seconds(setup),
        cold_build_seconds=_BUILD_SECONDS + statistics.median(sizes or [0]) / _BYTES_PER_SECOND,
    )


def _build_seconds(setup: Setup) -> dict[str, float]:
    """By the bytes that each release has still to fetch."""
    survey = setup.survey
    if survey.over != survey.package:
        return {}
    wheels = (name.split("-") for runner in setup.platform.runners for name in runner.wheels)
    fetched = {
        parts[1].partition("+")[0]
        for parts in wheels
        if len(parts) > 1 and canonicalize_name(parts[0]) == survey.package
    }
    return {
        one.version: _BUILD_SECONDS
        + (0 if one.version in fetched else (one.size or 0) / _BYTES_PER_SECOND)
        for one in survey.releases
    }
