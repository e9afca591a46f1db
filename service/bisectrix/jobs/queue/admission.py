"""The checks on a request before it becomes a job, so that a mistake costs nothing."""

import functools
import re
import threading
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass

from cachetools import TTLCache, cached

from bisectrix import bundled
from bisectrix.background import in_daemon_thread
from bisectrix.changes.git.repository import is_allowed
from bisectrix.inputs.beside import check_size
from bisectrix.inputs.files import note_on_encoding
from bisectrix.inputs.script.header import merge_header
from bisectrix.inputs.script.read import read_script
from bisectrix.jobs.queue.gpu_warnings import missing_gpus, survey_with_warnings
from bisectrix.jobs.setup.copies import without_copies
from bisectrix.jobs.setup.job_setup import check_grid_size
from bisectrix.jobs.setup.packages import with_listed_package
from bisectrix.jobs.setup.services import Services
from bisectrix.model.cell import Patch
from bisectrix.model.errors import BadInput, BisectrixError, Unavailable
from bisectrix.model.patched import patched_request, readings_of
from bisectrix.model.plan import Survey, Traits
from bisectrix.model.request import JobRequest
from bisectrix.model.sizes import format_size, parse_size
from bisectrix.redaction.addresses import Addresses
from bisectrix.redaction.requests import redact
from bisectrix.redaction.stand_ins import without_secrets
from bisectrix.report.words import plain
from bisectrix.settings import Settings
from bisectrix.store.jobs import UNTITLED
from bisectrix_runner.contract import content_key

_SURVEY_SECONDS = 5.0  # a burst of equal submissions is checked against the index once
_SECONDS_FOR_THE_INDEX = 8.0  # after this a job is accepted unchecked, and checks itself
_MOST_OVERDUE = 4  # with so many surveys left waiting, the index is taken to be silent
_NOT_SURVEYED = {"script", "files", "binary_files", "title", "source_url", "callback_url"}
# The options that bring none of the submitter's own words, files or places into the job.
_IMPERSONAL = {
    *("mode", "language", "range", "good", "bad", "python", "cuda", "gcc", "gpus", "stop_at"),
    *("nightlies", "repeats", "timeout", "memory", "fresh", "max_runs", "max_seconds", "shrink"),
    "exhaustive",
}
_FIRST_COMMENT = re.compile(r"(?:#!.*\n)?\s*(?:\"\"\"\s*|'''\s*|#+ |// )([A-Za-z].*)")


@dataclass(frozen=True)
class Admitted:
    request: JobRequest
    title: str
    package: str | None
    warnings: tuple[str, ...]  # what no runner can run now; one may yet join
    notes: list[str]  # on what was changed or left out
    changed_attachments: dict[str, bytes]  # by name: their contents, with stand-ins for secrets
    had_secrets: bool


class Admission:
    def __init__(self, services: Services) -> None:
        self._services, self._settings = services, services.settings
        surveys: TTLCache[str, Survey] = TTLCache(256, _SURVEY_SECONDS)
        self._survey = cached(surveys, _survey_key, threading.Lock())(self._survey_in_time)
        self._overdue: set[Future[Survey]] = set()

    def admit(self, given: JobRequest, *, served: bool, name: str | None = None) -> Admitted:
        """`served` is for a request to the service, which the operator's limits bind.

        Every door passes here, so this is where secrets are replaced: first, or an error could
        quote one.
        """
        if served and given.repo and not is_allowed(given.repo, self._settings):
            hosts = ", ".join(self._settings.repo_hosts) or "none"
            message = f"repo must be an https:// address on one of this service's hosts: {hosts}."
            raise BadInput(message, "repo")
        attached = self._services.files.paths(given.attachments)
        check_size(attached.values(), self._settings.max_files_size)
        redacted = redact(given, attached)
        given, notes = without_copies(with_listed_package(redacted.request, self._is_listed))
        notes = [*redacted.notes, *notes, *map(note_on_encoding, given.not_utf8)]
        changed = {n: data for n, data in redacted.attachments.items() if n in given.attachments}
        request, traits = read_script(given)
        if request.public is None:
            is_public = _is_example(given) and (served or not _uses_hub_token(traits))
            request = request.model_copy(update={"public": is_public})
        if served:
            for reading in (request, *_other_readings(request)):
                _check_limits(reading, self._settings)
        package = request.package or self._services.catalog.suggest_package(traits)
        warnings: tuple[str, ...] = ()
        is_left_open = (given if given.nothing_to_run else merge_header(given)).gpus is None
        # A report that seems to lack something is answered in its job, whatever else is wrong.
        if not (request.reported and request.reported.why_not):
            runners = self._services.pool.runners()
            warnings = missing_gpus(request, runners, is_left_open=is_left_open)
            with suppress(Unavailable):  # the job tries again, and says so if the trouble lasts
                survey = self._survey(request, traits)
                package, warnings = survey.package, (*warnings, *survey.warnings)
                check_grid_size(request, survey, self._settings)
        if is_left_open:
            # So a script can be given a GPU, or be tried without the one that it names.
            request = request.model_copy(update={"gpus": None})
        name = without_secrets(redacted.stand_ins.masked(name))
        title = request.title or _title(request.script, name, package)
        return Admitted(request, title, package, warnings, notes, changed, bool(redacted.notes))

    def survey(self, given: JobRequest) -> Survey:
        """What a request would cover. Nothing is run."""
        return self._survey(*read_script(given))

    def _is_listed(self, request: JobRequest) -> bool:
        try:
            with suppress(Unavailable):  # the job itself asks again
                self.survey(request)
        except BadInput:
            return False
        return True

    def _survey_in_time(self, request: JobRequest, traits: Traits) -> Survey:
        """A survey that is given up on goes on, and leaves its pages in the cache."""
        if len(self._overdue) < _MOST_OVERDUE:
            survey = in_daemon_thread(lambda: survey_with_warnings(self._services, request, traits))
            try:
                return survey.result(_SECONDS_FOR_THE_INDEX)
            except (TimeoutError, CancelledError):
                self._overdue.add(survey)
                survey.add_done_callback(self._overdue.discard)
            except BisectrixError as error:
                error.args = Addresses(self._settings).without_credentials(error.args)
                raise
        raise Unavailable("The index has not answered yet. Try again in a moment.")


def _survey_key(request: JobRequest, traits: Traits) -> str:
    return content_key(request.model_dump(mode="json", exclude=_NOT_SURVEYED), repr(traits))


def _is_example(request: JobRequest) -> bool:
    """A bundled example is public without being asked to be."""
    if request.script not in _example_scripts():
        return False
    given, bare = map(merge_header, (request, JobRequest(script=request.script)))
    return given.model_dump(exclude=_IMPERSONAL) == bare.model_dump(exclude=_IMPERSONAL)


@functools.cache
def _example_scripts() -> set[str]:
    return {example.options["script"] for example in bundled.examples()}


def _uses_hub_token(traits: Traits) -> bool:
    if not traits.hub:
        return False
    from huggingface_hub import get_token  # slow to import

    return bool(get_token())


def _other_readings(request: JobRequest) -> list[JobRequest]:
    """Each has a script of its own, whose header may ask for more."""
    readings = []
    for number in range(len(readings_of(request))):
        with suppress(BadInput):  # such a reading is never run
            readings.append(read_script(patched_request(request, Patch(number)))[0])
    return readings


def _check_limits(request: JobRequest, settings: Settings) -> None:
    limits = {
        "timeout": (request.timeout, settings.max_timeout),
        "max_runs": (request.max_runs, settings.max_runs),
        "max_seconds": (request.max_seconds, settings.max_seconds),
        "memory": (parse_size(request.memory) if request.memory else None, settings.max_memory),
    }
    for name, (asked, most) in limits.items():
        if (asked or 0) > most:
            limit = format_size(int(most)) if name == "memory" else f"{most:g}"
            raise BadInput(f"{name} is over this service's limit. Ask for {limit} or less.", name)


def _title(script: str, name: str | None, package: str | None) -> str:
    if comment := _FIRST_COMMENT.match(script[:2000]):
        title = " ".join(re.split("\"\"\"|'''", comment[1])[0].split()).removesuffix(".")
        if " " in title and title.isprintable() and not re.search(r"coding[:=]", title):
            return title[:120]
    return plain(name or "") or UNTITLED + (package or "the environment")
