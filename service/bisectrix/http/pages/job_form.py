"""Converts between the form's option fields and a request, in both directions.

The fields are the options of `JobRequest`. As a shorthand, a list of values in the field of a
platform axis, or in the field for releases, becomes an axis. For "Edit and run again", a job is
first turned back into what its sender gave.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.header import merge_header
from bisectrix.inputs.script.read import read_script
from bisectrix.model.cell import PLATFORM_AXES
from bisectrix.model.checked import is_range
from bisectrix.model.errors import BadInput
from bisectrix.model.job import Job
from bisectrix.model.options import Option, options_of
from bisectrix.model.patched import readings_of
from bisectrix.model.plan import Survey
from bisectrix.model.request import Door, JobRequest

OPTIONS = options_of(Door.FORM)
_LISTED_RELEASES = re.compile(r"\s*[vV]?\d")
# What is edited may not be for everyone, and the others have no field in which to see them.
_NOT_REPEATED = {"public", "callback_url", "own_repo", "verify", "replaced_secrets"}


def fields_of(request: JobRequest) -> dict[str, str]:
    given = request.model_dump(mode="json", exclude_defaults=True)
    axes = given.get("axes", {})
    for axis in PLATFORM_AXES:
        if len(axes.get(axis, ())) > 1:
            given[axis] = ", ".join(axes.pop(axis))
    if request.package in axes and not request.range:
        given["range"] = ", ".join(axes.pop(request.package))
    return {o.name: "\n".join(o.write(given[o.name])) for o in OPTIONS if o.name in given}


def options_in(fields: Mapping[str, str]) -> dict[str, Any]:
    """Those that are filled in, as a request names them. Lists are left to `request_of`."""
    plain = (option for option in OPTIONS if option.name not in lists_in(fields))
    texts = ((option, _texts(option, fields.get(option.name, ""))) for option in plain)
    return {option.name: option.read(own) for option, own in texts if own}


def request_of(
    base: JobRequest, fields: Mapping[str, str], survey: Callable[[JobRequest], Survey]
) -> JobRequest:
    """`base`, with the options in these fields in place of its own."""
    names = {option.name for option in OPTIONS}
    rest = {k: v for k, v in base.model_dump(exclude_defaults=True).items() if k not in names}
    options = rest | options_in(fields)
    options.setdefault("mode", _default_mode(base))

    def all_releases() -> Survey:
        wide = dict.fromkeys(("range", "axes", "over", "good", "bad")) | {"mode": "bisect"}
        return survey(parse_request(options | wide))

    for field in lists_in(fields):
        axis, value = field, r"[^,\s][^,]*"
        if field == "range":
            axis, value = all_releases().package or "", r"[^,\s]+"
            options["package"] = axis or None
        try:
            own = parse_request({"script": "-", "axes": {axis: re.findall(value, fields[field])}})
        except BadInput as error:
            raise BadInput(str(error).removeprefix("axes: "), field) from None
        options["axes"] = options.get("axes", {}) | own.axes
    if _is_grid_over_nothing(merge_header(parse_request(options))):
        with suppress(BadInput):  # a script that uses no package has one cell
            options["range"] = next((f">={one.version}" for one in all_releases().releases), None)
    return parse_request(options)


def request_to_edit(job: Job) -> JobRequest:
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
    options["mode"] = mode if mode != _default_mode(request) else None
    if job.package in options.get("axes", ()):
        options["package"] = job.package
    if _is_grid_over_nothing(request) and job.releases:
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


def _from_the_script(request: JobRequest) -> dict[str, Any]:
    """Its header's options, its language, its GPUs and the Pythons that its syntax needs."""
    bare = JobRequest(script=request.script, files=request.files)
    try:
        bare = read_script(bare)[0]
    except BadInput:  # it compiles only with some option, such as a newer Python
        with suppress(BadInput):
            bare = merge_header(bare)
    return bare.model_dump(exclude_defaults=True, exclude={"script", "files"})


def _default_mode(request: JobRequest) -> str:
    return merge_header(JobRequest(script=request.script)).mode or "bisect"


def _is_grid_over_nothing(request: JobRequest) -> bool:
    return request.is_grid and not (request.axes or request.range or request.bad)


def lists_in(fields: Mapping[str, str]) -> list[str]:
    """The fields that hold a list of values in place of one."""
    texts = {axis: fields.get(axis, "") for axis in PLATFORM_AXES}
    lists = [axis for axis, text in texts.items() if "," in text or is_range(text)]
    return ["range", *lists] if _LISTED_RELEASES.match(fields.get("range", "")) else lists


def _texts(option: Option, field: str) -> list[str]:
    """What a field holds, as the values of its flag: without the spaces that people type."""
    if option.name == "expect":  # a space counts in a regular expression
        return [field] if field else []
    lines = field.splitlines() if option.is_repeatable else [field]
    if isinstance(option.field.default, dict):
        lines = ["=".join(map(str.strip, line.split("=", 1))) for line in lines]
    if option.name == "axes":
        lines = [re.sub(r'("[^"]*")|(?<=,) +', r"\1", line) for line in lines]
    return [line.strip() for line in lines if line.strip()]
