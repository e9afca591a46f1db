"""Makes the request of a job that tries somebody's own build on another job's bug."""

from pathlib import Path

from packaging.version import Version

from bisectrix.catalog.plan.own_wheel import OwnWheel
from bisectrix.jobs.setup.services import Services
from bisectrix.knowledge.packages import package_of
from bisectrix.model.cell import PYTHON, Cell, Verdict
from bisectrix.model.errors import BadInput, Conflict
from bisectrix.model.job import Job, JobCell
from bisectrix.model.request import JobRequest
from bisectrix.model.verification import Verification


def verification_request(
    services: Services, job_id: str, wheel: Path | None, ref: str | None, *, is_upload: bool
) -> JobRequest:
    job, reproduction = services.jobs.get(job_id), services.jobs.reproduction(job_id)
    if earlier := job.request.verify:
        raise Conflict(
            f"Job {job_id} is itself a check. Name the job that found the bug, {earlier.job}."
        )
    failing = [cell for cell in job.cells if cell.verdict.shows_bug and cell.failures]
    if not (job.finding and job.package and reproduction and failing):
        raise Conflict(
            f"Job {job_id} has not shown a bug, so there is none to look for. "
            + ("Bisect its script, and name that job." if job.state.is_final else "Wait for it.")
        )
    passing = [cell for cell in job.cells if cell.verdict is Verdict.PASS and cell.runs]
    bad, package, filename = _newest_failing(job, failing), job.package, None
    cell = bad.cell
    if wheel:
        own, lock = OwnWheel.read(wheel), services.jobs.cell(job_id, bad.number).lock
        package, filename = package_of(own.file.name), own.file.filename
        if package != job.package and not (lock and own.file.name in lock.versions):
            raise BadInput(
                f"{filename} is not {job.package} or one of its dependencies in job {job_id}. Give "
                f"a wheel of {job.package}.",
                "wheel",
            )
        python = lock.python if lock else cell.axes[PYTHON]
        if (fitting := own.python_for(python)) != python:
            cell = cell.with_axes({PYTHON: fitting})
    verification = Verification(
        job=job_id,
        package=package,
        wheel=filename,
        path=str(wheel.absolute()) if wheel and not is_upload else None,
        ref=ref,
        failing=cell,
        passing=_nearest_passing(job, passing),
        bad_runs=_runs_of(failing),
        good_runs=_runs_of(passing),
    )
    title = f"Does {verification.name} fix it? {job.title}"[:300]
    unwanted: dict[str, object] = {
        "callback_url": None,
        "own_repo": None,
        "shrink": False,
        "candidates": [],
    }
    own_options = {"verify": verification, "title": title, "fresh": True}
    return job.request.model_copy(update=unwanted | own_options)


def _newest_failing(job: Job, failing: list[JobCell]) -> JobCell:
    """A fix is written against the newest code, so that release's dependencies suit it best."""
    finding, package = job.finding, job.package or ""
    if finding and finding.over != package and finding.first_bad:
        return next(
            (c for c in failing if c.axes.get(job.over or "") == finding.first_bad), failing[0]
        )
    # Cells are in order of their dependencies first, and those of the day are the surer ones.
    alike = [cell for cell in failing if cell.dependencies is failing[0].dependencies]
    return max(alike, key=lambda cell: Version(cell.axes.get(package, "0")))


def _nearest_passing(job: Job, passing: list[JobCell]) -> Cell | None:
    named = (job.finding.last_good, job.finding.fixed_in) if job.finding else ()
    nearest = [cell for cell in passing if cell.axes.get(job.over or "") in named]
    return next((cell.cell for cell in [*nearest, *passing]), None)


def _runs_of(cells: list[JobCell]) -> tuple[int, int]:
    failures = sum(cell.failures for cell in cells)
    return failures, sum(
        cell.runs - cell.failures for cell in cells if cell.verdict is not Verdict.FAIL
    )
