"""Converts between the submit form's fields and a request, in both directions.

The fields are the options of `JobRequest`. As a shorthand, a list of values in the field of a
platform axis, or in the field for releases, becomes an axis.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.header import merge_header
from bisectrix.jobs.manager import Jobs
from bisectrix.model.cell import PLATFORM_AXES
from bisectrix.model.checked import is_range
from bisectrix.model.errors import BadInput
from bisectrix.model.options import Option, options_of
from bisectrix.model.plan import Survey
from bisectrix.model.request import Door, JobRequest

OPTIONS = options_of(Door.FORM)
# `from` is the id of a job that is run again. What the form has no field for comes from that job.
FIELDS = ("script", "from", *(option.name for option in OPTIONS))
_FROM_EARLIER_JOB = {"files", "binary_files", "attachments"}
_LISTED_RELEASES = re.compile(r"\s*[vV]?\d")


def fields_of(
    request: JobRequest, package: str | None, releases: Sequence[str] = ()
) -> dict[str, str]:
    """`releases` are those that its job had."""
    given = request.model_dump(mode="json", exclude_defaults=True)
    given["mode"], axes = "grid" if request.is_grid else "bisect", given.get("axes", {})
    if _is_grid_over_nothing(request) and releases:  # left empty, the form would take them all
        given["range"] = f"=={releases[0]}"
    for axis in PLATFORM_AXES:
        if len(axes.get(axis, ())) > 1:
            given[axis] = ", ".join(axes.pop(axis))
    if package in axes and not request.range:
        given["package"], given["range"] = package, ", ".join(axes.pop(package))
    fields = {o.name: "\n".join(o.write(given[o.name])) for o in OPTIONS if o.name in given}
    return fields | {"script": request.script}


def options_in(fields: Mapping[str, str]) -> dict[str, Any]:
    """Those that are filled in, as a request names them."""
    texts = ((option, _texts(option, fields.get(option.name, ""))) for option in OPTIONS)
    return {option.name: option.read(own) for option, own in texts if own}


def request_of(fields: Mapping[str, str], earlier: JobRequest | None) -> JobRequest:
    """A list of releases needs its package: see `completed`."""
    options = (earlier.model_dump(include=_FROM_EARLIER_JOB) if earlier else {}) | options_in(
        fields
    )
    axes = options.setdefault("axes", {})
    for field, axis in _lists_in(fields).items():
        text = options.pop(field)
        values = re.findall(r"[^,\s]+" if field == "range" else r"[^,\s][^,]*", text)
        try:
            axes |= parse_request({"script": "-", "axes": {axis: values}}).axes
        except BadInput as error:
            raise BadInput(str(error).removeprefix("axes: "), field) from None
    return parse_request(options | {"script": fields["script"]})


def completed(fields: Mapping[str, str], jobs: Jobs) -> dict[str, str]:
    """With the mode, the package and the releases that its empty fields stand for."""
    script = parse_request({"script": fields["script"]})
    filled = {**fields, "mode": fields["mode"] or merge_header(script).mode or "bisect"}

    def all_releases() -> Survey:
        plain = dict.fromkeys(("range", "axes", "over", "good", "bad"), "") | {"mode": "bisect"}
        return jobs.survey(request_of(filled | plain, None))

    if "range" in _lists_in(fields):
        filled["package"] = all_releases().package or ""
    elif _is_grid_over_nothing(merge_header(request_of(filled, None))):
        with suppress(BadInput):  # a script that uses no package has one cell
            filled["range"] = "".join(f">={one.version}" for one in all_releases().releases[:1])
    return filled


@contextmanager
def blaming_lists(fields: Mapping[str, str]) -> Iterator[None]:
    """An error about `axes` belongs to the field in which that axis was typed."""
    try:
        yield
    except BadInput as error:
        lists, words = _lists_in(fields), str(error).lower().split()
        named = [field for field, axis in lists.items() if axis in words]
        blamed = named or ([] if fields["axes"].strip() else list(lists))
        if error.field != "axes" or not blamed:
            raise
        raise BadInput(str(error).removeprefix("axes: "), blamed[0]) from None


def _lists_in(fields: Mapping[str, str]) -> dict[str, str]:
    """The axis of each field that holds a list."""
    lists = {"range": fields["package"]} if _LISTED_RELEASES.match(fields["range"]) else {}
    return lists | {
        one: one for one in PLATFORM_AXES if "," in fields[one] or is_range(fields[one])
    }


def _is_grid_over_nothing(request: JobRequest) -> bool:
    return request.is_grid and not (request.axes or request.range or request.bad)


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
