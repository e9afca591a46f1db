"""A job's side of watching: the releases and candidates that come after its first answer."""

from contextlib import suppress

from bisectrix.jobs.news import index_key
from bisectrix.jobs.parts import Parts
from bisectrix.jobs.setup import Setup
from bisectrix.model.errors import Unavailable
from bisectrix.model.finding import Finding
from bisectrix.model.job import Job
from bisectrix.model.plan import Survey
from bisectrix.model.request import JobRequest


def setup_of(parts: Parts, job: Job) -> Setup:
    watch = parts.watched.get(job.id)
    if not (job.package and watch and watch.pending):
        return Setup.of(parts, job.request)
    # The process that saw the new release may not be this one, which has its own cache.
    parts.catalog.releases(job.package, cuda=job.request.cuda, fresh=True)
    setup = Setup.of(parts, job.request)
    if setup.platform.unfit:
        raise Unavailable(setup.platform.unfit)  # which must not cost the job its answer
    return setup


def note_published(parts: Parts, job: Job, survey: Survey) -> list[str]:
    """Have the job watched from now on. Gives the releases that are not news to it."""
    if survey.package and survey.over == survey.package:
        with suppress(Unavailable):  # an offline host, with a preinstalled release
            releases = parts.catalog.releases(survey.package, cuda=job.request.cuda)
            published = [one.version for one in releases if one.pythons]
            return parts.watched.begin(job.id, index_key(parts.settings), published)
    return []


def on_candidates(finding: Finding, request: JobRequest) -> str:
    """What the summary must add, so that no one takes a candidate for a release."""
    named = [finding.first_bad, finding.fixed_in]
    named += [value for one in finding.windows for value in (one.first_bad, one.fixed_in)]
    candidates = [one for one in request.candidates if one in named]
    return "".join(f" {one} is a candidate, not a final release." for one in candidates)
