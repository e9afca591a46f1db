"""A line of releases with a request's candidates at its end."""

from collections.abc import Sequence
from dataclasses import replace

from bisectrix.jobs.parts import Parts
from bisectrix.model.errors import BadInput
from bisectrix.model.plan import Survey, Traits
from bisectrix.model.request import JobRequest
from bisectrix_runner.contract import Runner


def with_candidates(
    parts: Parts, request: JobRequest, traits: Traits, runners: Sequence[Runner], survey: Survey
) -> Survey:
    """A range admits all pre-releases or none, so the line is spelt out to admit just these."""
    package = survey.package
    if not request.candidates or not package or survey.over != package:
        return survey
    line = [*(release.version for release in survey.releases), *request.candidates]
    changes = {"package": package, "mode": "bisect", "range": None}
    listed = request.model_copy(update=changes | {"axes": request.axes | {package: line}})
    try:
        return parts.catalog.survey(listed, traits, runners)
    except BadInput as error:
        return replace(survey, notes=(*survey.notes, f"No candidate was tried: {error}"))
