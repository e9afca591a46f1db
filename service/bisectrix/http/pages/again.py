"""Turns a job back into what its sender gave, for "Edit and run again"."""

from contextlib import suppress
from typing import Any

from bisectrix.http.pages import job_form
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.header import merge_header
from bisectrix.inputs.script.read import read_script
from bisectrix.model.errors import BadInput
from bisectrix.model.job import Job
from bisectrix.model.patched import readings_of
from bisectrix.model.request import JobRequest

# What is edited may not be for everyone, and the others have no field in which to see them.
_NOT_REPEATED = {"public", "callback_url", "own_repo", "verify", "replaced_secrets"}


def request_of(job: Job) -> JobRequest:
    """Without what came from the script itself, which would win over a change to that script."""
    request = job.request
    options = request.model_dump(exclude_defaults=True, exclude=_NOT_REPEATED)
    for name, value in _from_the_script(request).items():
        if isinstance(value, dict):
            options[name] = {k: v for k, v in options.get(name, {}).items() if value.get(k) != v}
        elif isinstance(value, list):
            options[name] = [one for one in options.get(name, []) if one not in value]
        elif options.get(name) == value:
            del options[name]
    mode = "grid" if request.is_grid else "bisect"
    options["mode"] = mode if mode != job_form.default_mode(request) else None
    if job.package in options.get("axes", ()):
        options["package"] = job.package
    if job_form.is_grid_over_nothing(request) and job.releases:
        options["range"] = f"=={job.releases[0]}"  # left empty, the form would take them all
    if reported := options.get("reported"):
        reported["packages"] = []  # the job has chosen among them
        if job.cells and readings_of(request):
            # The script that it ran comes first, with the imports that it turned out to need.
            patch, readings = job.cells[0].patch, reported["readings"]
            ran = readings.pop(patch.reading) | {"script": job.as_run.script}
            ran["with"] = [*ran.get("with", []), *patch.requirements]
            readings.insert(0, ran)
    return parse_request(options)


def own_files(request: JobRequest) -> list[str]:
    """Those that can be left out. The files that a report spells out belong to its scripts."""
    spelled_out = {path for reading in readings_of(request) for path in reading.files}
    return [name for name in request.file_names if name not in spelled_out]


def without_files(request: JobRequest, names: set[str]) -> JobRequest:
    kinds = ("files", "binary_files", "attachments")
    kept = {
        kind: {k: v for k, v in getattr(request, kind).items() if k not in names} for kind in kinds
    }
    return request.model_copy(update=kept)


def _from_the_script(request: JobRequest) -> dict[str, Any]:
    """Its header's options, its language, its GPUs and the Pythons that its syntax needs."""
    bare = JobRequest(script=request.script, files=request.files)
    try:
        bare = read_script(bare)[0]
    except BadInput:  # it compiles only with some option, such as a newer Python
        with suppress(BadInput):
            bare = merge_header(bare)
    return bare.model_dump(exclude_defaults=True, exclude={"script", "files"})
