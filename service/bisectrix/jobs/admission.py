"""The checks on a request before it becomes a job, so that a mistake costs nothing."""

import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from bisectrix.intake import merge_header, read_script
from bisectrix.jobs.parts import Parts
from bisectrix.jobs.platform import choose_platform
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.plan import Survey, Traits
from bisectrix.model.request import JobRequest
from bisectrix.model.sizes import format_size, parse_size
from bisectrix.report.words import plain
from bisectrix.settings import Settings
from bisectrix_runner.contract import Runner, content_key

_SURVEY_SECONDS = 5.0  # a burst of like submissions is checked against the index once
_NOT_SURVEYED = {"script", "files", "binary_files", "title", "source_url", "callback_url"}
_FIRST_REMARK = re.compile(r"(?:#!.*\n)?\s*(?:\"\"\"\s*|'''\s*|#+ |// )([A-Za-z].*)")


@dataclass(frozen=True)
class Admitted:
    request: JobRequest
    title: str
    package: str | None


class Admission:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._lock = threading.Lock()
        self._surveys: dict[str, Survey] = {}
        self._surveys_since = 0.0

    def admit(self, given: JobRequest, *, served: bool, name: str | None = None) -> Admitted:
        """`served` is for a request to the service, which the operator's limits bind."""
        request, traits = read_script(given)
        if served:
            for reading in (request, *_other_readings(request)):
                _check_limits(reading, self._parts.settings)
        package = request.package or self._parts.catalog.suggest_package(traits)
        # A report that cannot be run is answered in its job, whatever else is wrong with it.
        if not (request.reported and request.reported.why_not):
            try:
                survey = self._survey(request, traits)
                package = survey.package
                check_grid_size(request, survey, self._parts.settings)
            except Unavailable:
                pass  # the job itself tries again, and says so if the trouble lasts
            if merge_header(given).gpus is None:
                # Left open, so that a script that turns out to need a GPU can be given one.
                request = request.model_copy(update={"gpus": None})
        return Admitted(request, request.title or _title(request.script, name, package), package)

    def survey(self, request: JobRequest) -> Survey:
        return self._survey(*read_script(request))

    def _survey(self, request: JobRequest, traits: Traits) -> Survey:
        key = content_key(request.model_dump(mode="json", exclude=_NOT_SURVEYED), repr(traits))
        with self._lock:
            if time.monotonic() - self._surveys_since > _SURVEY_SECONDS:
                self._surveys, self._surveys_since = {}, time.monotonic()
            known = self._surveys.get(key)
        survey = known or self._parts.catalog.survey(request, traits, self._runners(request))
        self._surveys[key] = survey
        return survey

    def _runners(self, request: JobRequest) -> tuple[Runner, ...]:
        try:
            return choose_platform(request, self._parts.pool.runners()).runners
        except Unavailable:
            return ()


def _other_readings(request: JobRequest) -> list[JobRequest]:
    """The request with each other repair of its script, whose header may ask for more."""
    readings = []
    for script in request.reported.alternatives if request.reported else ():
        with suppress(BadInput):  # such a repair is never run
            readings.append(read_script(request.model_copy(update={"script": script}))[0])
    return readings


def _check_limits(request: JobRequest, settings: Settings) -> None:
    limits = {
        "timeout": settings.max_timeout,
        "max_runs": settings.max_runs,
        "max_seconds": settings.max_seconds,
    }
    for name, most in limits.items():
        if (getattr(request, name) or 0) > most:
            raise BadInput(f"{name} is over this service's limit. Ask for {most:g} or less.", name)
    if request.memory and parse_size(request.memory) > settings.max_memory:
        most_memory = format_size(settings.max_memory)
        raise BadInput(
            f"memory is over this service's limit. Ask for {most_memory} or less.", "memory"
        )


def check_grid_size(request: JobRequest, survey: Survey, settings: Settings) -> None:
    runs, budget = len(survey.cells) * request.repeats, request.max_runs or settings.max_runs
    if request.is_grid and runs > budget:
        raise BadInput(
            f"The grid needs {runs} runs, and the budget is {budget}. Give fewer values or "
            "repeats, or raise max_runs.",
            "axes",
        )


def _title(script: str, name: str | None, package: str | None) -> str:
    if remark := _FIRST_REMARK.match(script[:2000]):
        title = " ".join(re.split("\"\"\"|'''", remark[1])[0].split()).removesuffix(".")
        if " " in title and title.isprintable() and "coding" not in title:
            return title[:120]
    return plain(name or "") or f"A reproducer for {package or 'the environment'}"
