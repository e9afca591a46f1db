"""Single runs in the reporter's cell, to choose between readings of a report."""

from collections.abc import Mapping
from contextlib import suppress

from bisectrix import search
from bisectrix.intake import parse_request
from bisectrix.jobs.attempt import Attempt
from bisectrix.jobs.observer import Observer
from bisectrix.jobs.reporter import nearer_options, reporters_cell
from bisectrix.jobs.setup import Setup
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.evidence import Evidence
from bisectrix.model.request import JobRequest
from bisectrix.model.space import Criteria


def changed(request: JobRequest, changes: Mapping[str, object]) -> JobRequest:
    return parse_request({**request.model_dump(exclude_defaults=True), **changes})


def repair_that_shows(attempt: Attempt, request: JobRequest) -> JobRequest | None:
    """The request with the first repair of its script that gives the reported error."""
    if not request.reported or not request.reported.error:
        return None
    attempt.say("Trying each repair of the script")
    settled = request.reported.model_copy(update={"alternatives": []})
    for script in (request.script, *request.reported.alternatives):
        with suppress(BadInput):
            candidate = changed(request, {"script": script, "reported": settled})
            setup = Setup.of(attempt.parts, candidate)
            if _has_reported_error(setup.criteria, _try(attempt, setup)):
                return candidate
    return None


def nearer_options_that_show(attempt: Attempt, request: JobRequest, setup: Setup) -> dict[str, str]:
    """The reporter's CUDA, gcc and system, or as many as can be had, if the bug shows with them."""
    options = nearer_options(setup)
    while options:
        attempt.say("Trying the reporter's " + ", ".join(options))
        with suppress(BadInput, Unavailable):
            nearer = Setup.of(attempt.parts, changed(request, options))
            evidence = _try(attempt, nearer)
            if any(observed.runs for observed in evidence.values()):
                return options if _has_bug(nearer.criteria, evidence) else {}
        options.popitem()
    return {}


def _has_bug(criteria: Criteria, evidence: Evidence) -> bool:
    # An old compiler or system often fails in its own way, which a grid would take for the bug.
    if criteria.reported_error and not criteria.expect:
        return _has_reported_error(criteria, evidence)
    return any(one.verdict.shows_bug for one in search.judge_grid(criteria, evidence).values())


def _has_reported_error(criteria: Criteria, evidence: Evidence) -> bool:
    runs = (run for observed in evidence.values() for run in observed.runs)
    return any(search.shows_reported_error(criteria, run) for run in runs)


def _try(attempt: Attempt, setup: Setup) -> Evidence:
    observer = Observer(attempt, setup)
    observer.fill([reporters_cell(setup)], 1)
    return observer.evidence()
