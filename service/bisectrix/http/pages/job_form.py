"""Converts between the form's option fields and a request, in both directions.

The fields are the options of `JobRequest`. As a shorthand, a list of values in the field of a
platform axis, or in the field for releases, becomes an axis.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.header import merge_header
from bisectrix.model.cell import PLATFORM_AXES
from bisectrix.model.checked import is_range
from bisectrix.model.errors import BadInput
from bisectrix.model.options import Option, options_of
from bisectrix.model.plan import Survey
from bisectrix.model.request import Door, JobRequest

OPTIONS = options_of(Door.FORM)
_LISTED_RELEASES = re.compile(r"\s*[vV]?\d")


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
    options.setdefault("mode", default_mode(base))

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
    if is_grid_over_nothing(merge_header(parse_request(options))):
        with suppress(BadInput):  # a script that uses no package has one cell
            options["range"] = next((f">={one.version}" for one in all_releases().releases), None)
    return parse_request(options)


def default_mode(request: JobRequest) -> str:
    return merge_header(JobRequest(script=request.script)).mode or "bisect"


def is_grid_over_nothing(request: JobRequest) -> bool:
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
