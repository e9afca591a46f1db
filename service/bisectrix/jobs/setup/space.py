"""Describes a job to the search."""

import re
import statistics
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import pairwise

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from bisectrix.catalog.matrix.images import ImageTable
from bisectrix.inputs.options import parse_request
from bisectrix.jobs.setup.job_setup import JobSetup, choose_platform
from bisectrix.jobs.setup.services import Services
from bisectrix.knowledge import cuda, packages, pythons
from bisectrix.model.cell import ANY_GPU, CUDA, GCC, GPU, OS, PYTHON, Cell
from bisectrix.model.errors import BadInput
from bisectrix.model.job import Job
from bisectrix.model.patched import readings_of
from bisectrix.model.plan import Release
from bisectrix.model.request import JobRequest
from bisectrix.model.space import CpuWheels, Criteria, Space
from bisectrix_runner.contract import SandboxKind

# An estimate of a build's time. Only its ratio to a run's time matters, for the order of probes.
_BUILD_SECONDS = 0.5
_BYTES_PER_SECOND = 15e6
_STILL_WORKS = timedelta(days=365)  # a release mostly works on the next Python
_REPLACED = "A secret in it was replaced, and the bug may depend on that text."
_UNRELEASED = re.compile(r"(?i)\b(?:main|master|trunk|nightly|nightlies)\b(?!\()|\d\.?dev|\+git")
_SYSTEM = re.compile(r"(?i)ubuntu\D{0,3}\d\d\.\d\d|debian\D{0,12}\d+")


def space_of(services: Services, job: Job, setup: JobSetup) -> Space:
    request, survey, reported = setup.request, setup.survey, setup.request.reported
    theirs = reported.environment if reported else {}
    sizes = [release.size for release in survey.releases if release.size]
    left_open, verify = job.request.gpus is None, job.request.verify
    with_gpu = choose_platform(request.model_copy(update={"gpus": 1}), services.pool.runners())
    readings = readings_of(job.request)
    has_cpu_reading = left_open and any(reading.gpus == 0 for reading in readings)
    # The first reading's own ratio is in the request too, and must not bind the other readings.
    is_given = not readings or job.request.slower_than or job.request.more_memory_than
    obstacle = None if has_cpu_reading and survey.over else setup.platform.unfit
    if obstacle and left_open:
        obstacle += " The script seems to use CUDA; if it needs no GPU, set gpus to 0."
    bad, named = _reporters_releases(setup)
    reporter_axes = partial(_reporter_axes, setup, theirs, services.catalog.images)
    space = Space(
        over=survey.over or "",
        package=survey.package,
        line=_on_reporters_python(setup, theirs),
        alternatives=survey.alternatives,
        pythons=survey.pythons,
        good=survey.good,
        bad=bad,
        criteria=Criteria(
            request.expect,
            request.slower_than if is_given else None,
            request.more_memory_than if is_given else None,
            tuple(reported.passages if reported else ()),
        ),
        stop_at_first_bad=request.stop_at == "first-bad",
        stop_at_fix=request.stop_at == "fix",
        nightlies=request.nightlies,
        max_runs=request.max_runs or min(Space.max_runs, services.settings.max_runs),
        slots=setup.slots,
        build_seconds=_build_seconds(setup),
        cold_build_seconds=_BUILD_SECONDS + statistics.median(sizes or [0]) / _BYTES_PER_SECOND,
        reproduction=services.jobs.reproduction(job.id),
        known=tuple(services.jobs.known_symptoms(job, survey.package or "", setup.values)),
        repeats=request.repeats if request.is_grid else 0,
        candidates=tuple(request.candidates),
        readings=tuple(readings),
        named=named,
        has_given_python=bool(request.python),
        can_add_gpu=left_open and not request.gpus and not with_gpu.unfit,
        may_use_gpu=left_open and _leaves_device_open(setup),
        pins=tuple(request.pins),
        reporter_environment=theirs,
        reporter_axes=(*reporter_axes({}), *reporter_axes({GPU: ANY_GPU})),
        yanked=frozenset(release.version for release in survey.releases if release.yanked),
        maintained=_maintained(survey.releases) if survey.over == survey.package else frozenset(),
        job_id=job.id,
        only_defines=setup.traits.only_defines,
        obstacle=obstacle,
        notes=tuple(services.jobs.reasons_for_dropping(job.id)),
        finds_change=not request.stop_at,
        shrinks=request.shrink,
        is_about_main=_is_about_main(request),
        verify=verify,
        exhaustive=request.exhaustive,
        forecast=reported.why_not if reported else None,
        question=reported.question if reported else None,
        left_out=_REPLACED if job.request.replaced_secrets else None,
    )
    if _could_use_cpu_wheels(setup, space) and services.catalog.has_cpu_wheels():
        has_cuda_build = (request.bad_cuda or theirs.get(CUDA)) not in (None, cuda.CPU)
        return replace(space, cpu_wheels=CpuWheels.CONFIRMED if has_cuda_build else CpuWheels.ALONE)
    return space


def _could_use_cpu_wheels(setup: JobSetup, space: Space) -> bool:
    """Whether the job may search on torch's +cpu wheels, which are far smaller."""
    request, traits, package = setup.request, setup.traits, setup.survey.package or ""
    names = [package, *(module.partition(".")[0] for module in traits.imports)]
    if not (packages.runs_on_torch(package) or any(map(packages.has_cuda_label, names))):
        return False
    wants_cuda = (
        request.gpus
        or traits.compiles_cuda
        or (traits.may_use_gpu and space.can_add_gpu)
        or any(reading.gpus for reading in space.readings)
        or any(CUDA in cell.axes or GPU in cell.axes for cell in space.line)
    )
    # Time and memory differ between the builds, and a preinstalled torch costs no download.
    is_measured = request.slower_than or request.more_memory_than
    is_preinstalled = any(runner.preinstalled for runner in setup.platform.runners)
    is_search = not (space.is_grid or space.verify or space.obstacle)
    return is_search and not (wants_cuda or is_measured or is_preinstalled)


def _maintained(releases: Sequence[Release]) -> frozenset[str]:
    """Those that came out after the next higher version."""
    finals = [one for one in releases if not Version(one.version).is_prerelease]
    return frozenset(
        one.version
        for one, higher in pairwise(finals)
        if one.uploaded and higher.uploaded and one.uploaded > higher.uploaded
    )


def _is_about_main(request: JobRequest) -> bool:
    """A script alone says nothing of that, but a repository that is given with it does."""
    texts = [request.bad or ""]
    if reported := request.reported:
        texts += [*reported.releases, *(passage.text for passage in reported.passages)]
    return bool(request.own_repo or request.repo or any(map(_UNRELEASED.search, texts)))


def _leaves_device_open(setup: JobSetup) -> bool:
    axes = [cell.axes for cell in setup.survey.cells]
    is_fixed = any(GPU in one or one.get(CUDA) == cuda.CPU for one in axes)
    return setup.traits.may_use_gpu and not (is_fixed or setup.request.gpus)


def _reporters_releases(setup: JobSetup) -> tuple[str | None, tuple[str, ...]]:
    """The release that the reporter has, if that is known, and the others to try first."""
    request, survey, reported = setup.request, setup.survey, setup.request.reported
    if survey.over != survey.package:
        return survey.bad, ()
    releases = [one for one in survey.releases if one.version in setup.values]
    line = [Version(one.version) for one in releases]
    versions = list(map(Version, reported.releases if reported else ()))
    for pin in map(Requirement, request.pins):
        if canonicalize_name(pin.name) == survey.package:
            versions += [version for version in line if version in pin.specifier][-1:]
    named: list[Release] = []
    for version in versions:
        # A development version may have the bug of the release before it, or of the one after.
        at = bisect_left(line, version)
        named += releases[at if version in line else max(0, at - 1) : at + 1]
    day = (reported and reported.date) or request.reported_on
    if day and not (request.bad or versions):
        out = [at for at, r in enumerate(releases) if r.uploaded and f"{r.uploaded:%F}" <= day]
        after = releases[out[-1] + 1 :][:1] if out else []
        # A range may end before the reporter's release. One who runs main has the next one's bugs.
        if out and (after or not request.range) and releases[out[-1]].version != survey.good:
            return releases[out[-1]].version, tuple(one.version for one in after)
        named += after
    return survey.bad, tuple(one.version for one in named)


def _on_reporters_python(setup: JobSetup, theirs: Mapping[str, str]) -> tuple[Cell, ...]:
    """The survey's cells, on the reporter's Python wherever a release has wheels for it."""
    request, survey = setup.request, setup.survey
    python = ".".join(theirs.get(PYTHON, "").split(".")[:2])
    if request.python or PYTHON in request.axes or survey.over in (None, PYTHON):
        return survey.cells
    uploaded = {release.version: release.uploaded for release in survey.releases}

    def supports(value: str) -> bool:
        """A pure wheel installs on any Python, but may not import on a much later one."""
        if python not in survey.pythons.get(value, ()):
            return False
        day = uploaded.get(value)
        return not day or day >= pythons.released(python) - _STILL_WORKS or value == survey.bad

    return tuple(
        cell.with_axes({PYTHON: python}) if supports(cell.axes[survey.over or ""]) else cell
        for cell in survey.cells
    )


def _reporter_axes(
    setup: JobSetup, theirs: Mapping[str, str], images: ImageTable, gpu: dict[str, str]
) -> list[dict[str, str]]:
    """The reporter's values on the costly axes that could matter and that no cell has yet.

    All of them first, then ever fewer, since an old system or compiler may not be available.
    """
    traits, request = setup.traits, setup.request
    axes = {}
    if CUDA in theirs and (gpu or request.gpus or traits.compiles_cuda):
        axes[CUDA] = theirs[CUDA]
    if GCC in theirs and traits.compiles:
        axes[GCC] = theirs[GCC]
    named = _SYSTEM.search(theirs.get(OS, ""))
    system = images.find(named[0]) if named else None  # many have no base, such as Ubuntu 23.10
    if system and setup.platform.sandbox is SandboxKind.DOCKER and (axes or traits.compiles):
        axes[OS] = system.name
    pairs = []
    for axis, value in axes.items():
        if not any(axis in cell.axes for cell in setup.survey.cells):
            with suppress(BadInput):  # the option's own check also brings the value into form
                pairs.append((axis, getattr(parse_request({"script": "#", axis: value}), axis)))
    return [gpu | dict(pairs[:count]) for count in range(len(pairs), 0, -1)]


def _build_seconds(setup: JobSetup) -> dict[str, float]:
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
