"""A request with its script read, its sandbox chosen and its releases listed."""

from dataclasses import dataclass, replace

from bisectrix.inputs.script.read import read_script
from bisectrix.jobs.setup.platform import Platform, choose_platform
from bisectrix.jobs.setup.services import Services
from bisectrix.model.cell import Cell
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.plan import Survey, Traits
from bisectrix.model.request import JobRequest
from bisectrix.settings import Settings
from bisectrix_runner.contract import content_key

# These change how runs are judged, shown or limited, never what a cell is.
_NOT_IN_KEY = {
    *("expect", "title", "source_url", "callback_url", "stop_at", "max_runs", "max_seconds"),
    *("fresh", "shrink", "repo", "own_repo", "exhaustive", "reported_on"),
}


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
        return cls(
            request, traits, platform, survey or _survey(services, request, traits, platform)
        )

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
