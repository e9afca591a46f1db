"""Says, before a job starts, what it needs of GPUs and drivers that no runner has."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from bisectrix.catalog.catalog import Catalog
from bisectrix.catalog.plan.gpus import choose_gpu
from bisectrix.jobs.setup.job_setup import Platform, choose_platform
from bisectrix.jobs.setup.services import Services
from bisectrix.knowledge import cuda
from bisectrix.model.cell import ANY_GPU, CUDA, GPU, Cell, Verdict
from bisectrix.model.errors import Unavailable
from bisectrix.model.evidence import Hole
from bisectrix.model.patched import readings_of
from bisectrix.model.plan import Survey, Traits
from bisectrix.model.request import JobRequest
from bisectrix_runner.contract import Needs, Runner

_MOST = 5


def missing_gpus(
    request: JobRequest, runners: Sequence[Runner], *, is_left_open: bool
) -> tuple[str, ...]:
    """Needs no index, so it is known even while that is down.

    `is_left_open` means that the number of GPUs comes from the script, and nobody asked for it.
    """
    try:
        unfit = choose_platform(request, runners).unfit if request.gpus else None
    except Unavailable as error:
        return (f"No runner can take this job. {error}",)
    has_cpu_reading = any(reading.gpus == 0 for reading in readings_of(request))
    if unfit and is_left_open and has_cpu_reading and not request.is_grid:
        return ("The report uses a GPU, which no runner has, so its code is tried on the CPU.",)
    return (f"No runner can take this job. {unfit}",) if unfit else ()


def survey_with_warnings(services: Services, request: JobRequest, traits: Traits) -> Survey:
    """For a job that some runner can take, they say which of its cells none can."""
    catalog = services.catalog
    try:
        platform = choose_platform(request, services.pool.runners())
    except Unavailable:
        return catalog.survey(request, traits, ())
    survey = catalog.survey(request, traits, platform.runners)
    if platform.unfit:
        return survey
    found = _unfit_cells(request, survey, platform)
    found += _newest_wheels(catalog, request, traits, survey, platform)
    return replace(survey, warnings=tuple(found[:_MOST]))


def _unfit_cells(request: JobRequest, survey: Survey, platform: Platform) -> list[str]:
    def values(cell: Cell, axis: str) -> Sequence[str | None]:
        return survey.alternatives.get(axis) or [cell.axes.get(axis)]

    pairs = (pair for one in survey.cells for pair in product(values(one, CUDA), values(one, GPU)))
    warnings: dict[str, str] = {}  # by reason
    for version, kind in dict.fromkeys(pairs):
        if gpus := request.gpus or int(bool(kind)):
            named = {CUDA: version, GPU: kind}
            cells = " and ".join(f"{axis} {value}" for axis, value in named.items() if value)
            version = None if version == cuda.CPU else version
            needs = Needs(platform.sandbox, gpus, None if kind == ANY_GPU else kind)
            if isinstance(hole := choose_gpu(needs, platform.runners, version), Hole):
                warnings.setdefault(hole.reason, f"Tests with {cells} cannot run. {hole.reason}")
    return list(warnings.values())


def _newest_wheels(
    catalog: Catalog, request: JobRequest, traits: Traits, survey: Survey, platform: Platform
) -> list[str]:
    """With no `cuda`, the wheels bring their own, and the newest release brings the newest."""
    if not request.gpus or not survey.cells or {CUDA, GPU} & survey.cells[-1].axes.keys():
        return []
    # A lock takes seconds, so none is made where every CUDA would do.
    needs, newest = Needs(platform.sandbox, request.gpus), survey.cells[-1]
    if not isinstance(choose_gpu(needs, platform.runners, cuda.known_versions()[-1]), Hole):
        return []
    with suppress(Unavailable):
        plan = catalog.plan(request, traits, survey, newest, platform.runners)
        if isinstance(plan, Hole) and plan.verdict is Verdict.UNRUNNABLE:
            release = newest.axes.get(survey.package or "")
            subject = f"{survey.package} {release}" if release else "The newest test"
            return [f"{subject} cannot run. {plan.reason}"]
    return []
