"""A request with its script read, its sandbox chosen and its releases listed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisectrix.inputs.script.read import read_script
from bisectrix.jobs.setup.services import Services
from bisectrix.model.cell import OS, Cell
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.plan import Survey, Traits
from bisectrix.model.request import JobRequest
from bisectrix.settings import Settings
from bisectrix_runner.contract import Needs, Runner, SandboxKind, content_key
from bisectrix_runner.pools.fit import fits, slots_for, why_unfit

# These change how runs are judged, shown or limited, never what a cell is.
_NOT_IN_KEY = {
    *("expect", "title", "source_url", "callback_url", "stop_at", "max_runs", "max_seconds"),
    *("fresh", "shrink", "repo", "own_repo", "exhaustive", "reported_on"),
}


@dataclass(frozen=True)
class Platform:
    """The one kind of sandbox in which all of a job's runs happen, so that they can be compared."""

    sandbox: SandboxKind
    default_base: str
    runners: tuple[Runner, ...]  # each shown with this sandbox alone
    unfit: str | None  # why none of them can take the job
    slots: int  # how many of the job's runs they can take at once


def choose_platform(request: JobRequest, runners: Sequence[Runner]) -> Platform:
    gpus = request.gpus or 0
    needs_images = bool(request.os) or OS in request.axes or request.over == OS
    offered = [kind for kind in SandboxKind if any(kind in one.sandboxes for one in runners)]
    if not offered:
        reasons = [reason for one in runners for reason in one.missing_sandboxes.values()]
        cause = " ".join(dict.fromkeys(reasons)) or why_unfit(Needs(SandboxKind.DOCKER), runners)
        raise Unavailable(f"There is no sandbox to run in. {cause}")

    def preference(kind: SandboxKind) -> tuple[bool, bool, bool, int]:
        # It can run the job at all; it confines; it can honour --os; it has the most slots.
        slots = sum(one.slots for one in runners if fits(Needs(kind, gpus), one))
        has_images = needs_images and kind is SandboxKind.DOCKER
        return slots > 0, kind is not SandboxKind.NONE, has_images, slots

    kind = max(offered, key=preference)
    offering = [one for one in runners if kind in one.sandboxes]
    fitting = [one for one in offering if fits(Needs(kind, gpus), one)] or offering
    bases = Counter(sorted(one.sandboxes[kind] for one in fitting))
    return Platform(
        sandbox=kind,
        default_base=bases.most_common(1)[0][0],
        runners=tuple(replace(one, sandboxes={kind: one.sandboxes[kind]}) for one in fitting),
        unfit=why_unfit(Needs(kind, gpus), offering),
        slots=max(1, sum(slots_for(Needs(kind, gpus), one) for one in fitting)),
    )


@dataclass(frozen=True)
class JobSetup:
    request: JobRequest  # as read_script fills it in
    traits: Traits
    platform: Platform
    survey: Survey

    @classmethod
    def of(cls, services: Services, given: JobRequest, survey: Survey | None = None) -> "JobSetup":
        request, traits = read_script(given)
        platform = choose_platform(request, services.pool.runners())
        survey = survey or _survey(services, request, traits, platform)
        return cls(request, traits, platform, survey)

    @property
    def key(self) -> str:
        """Equal for jobs whose cells mean the same."""
        options = self.request.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_IN_KEY)
        return content_key(options, self.platform.sandbox, self.platform.default_base)

    @property
    def values(self) -> list[str]:
        """Of the axis that is bisected, or the releases in a grid. Oldest first."""
        survey = self.survey
        if survey.over:
            return [cell.axes[survey.over] for cell in survey.cells]
        in_grid = {cell.axes.get(survey.package or "") for cell in survey.cells}
        return [release.version for release in survey.releases if release.version in in_grid]

    @property
    def slots(self) -> int:
        """How many of its runs can be under way at once."""
        return 1 if self.request.slower_than else self.platform.slots


def check_grid_size(request: JobRequest, survey: Survey, settings: Settings) -> None:
    runs, budget = len(survey.cells) * request.repeats, request.max_runs or settings.max_runs
    if request.is_grid and runs > budget:
        raise BadInput(
            f"The grid needs {runs} runs, and the budget is {budget}. Give fewer values or "
            "repeats, or raise max_runs.",
            "axes",
        )


def _survey(services: Services, request: JobRequest, traits: Traits, platform: Platform) -> Survey:
    catalog = services.catalog
    try:
        survey = catalog.survey(request, traits, platform.runners)
    except Unavailable:
        if not platform.unfit:
            raise
        # No index is needed to say that no runner fits.
        return Survey(request.package or catalog.suggest_package(traits), (), None, (Cell.of({}),))
    package = survey.package
    if not request.candidates or not package or survey.over != package:
        return survey
    # A range admits all pre-releases or none, so the releases are listed to admit just these.
    listed = [*(release.version for release in survey.releases), *request.candidates]
    changes = {"package": package, "mode": "bisect", "range": None}
    request = request.model_copy(update=changes | {"axes": request.axes | {package: listed}})
    try:
        return catalog.survey(request, traits, platform.runners)
    except BadInput as error:
        return replace(survey, notes=(*survey.notes, f"No candidate was tried: {error}"))
