"""Between the fields of the submit form and a request, in both directions."""

import base64
import csv
import io
from collections.abc import Mapping

from starlette.datastructures import UploadFile

from bisectrix import intake
from bisectrix.http.pages.forms import Posted
from bisectrix.model.cell import PLATFORM_AXES
from bisectrix.model.checked import MAX_SCRIPT_BYTES, is_range
from bisectrix.model.errors import BadInput
from bisectrix.model.request import JobRequest

_PLAIN = (
    *("language", "mode", "package", "good", "bad", "gpus", "over", "slower_than", "timeout"),
    *("memory", "stop_at", "nightlies", "repeats", "max_runs", "title", "source_url"),
)
# `from` is the job that is run again: what the form has no field for comes from that.
FIELDS = (*_PLAIN, *PLATFORM_AXES, "script", "expect", "range", "axes", "with", "env", "from")
_CARRIED = {"files", "binary_files", "requires_python", "max_seconds", "reported"}


def fields_of(request: JobRequest, package: str | None) -> dict[str, str]:
    options = request.model_dump(mode="json", exclude_defaults=True)
    fields = {name: _as_text(options[name]) for name in FIELDS if name in options}
    fields["mode"] = "grid" if request.is_grid else "bisect"
    axes = dict(request.axes)
    for axis in PLATFORM_AXES:
        if axis in axes and len(axes[axis]) > 1:
            fields[axis] = ", ".join(axes.pop(axis))
    if package and package in axes and not request.range:
        fields["package"], fields["range"] = package, ", ".join(axes.pop(package))
    fields["axes"] = "".join(f"{axis}={_joined(values)}" for axis, values in axes.items())
    fields["with"] = "\n".join(request.with_)
    fields["env"] = "\n".join(f"{name}={value}" for name, value in request.env.items())
    return fields


def read_upload(posted: Posted, fields: dict[str, str]) -> None:
    """An uploaded script takes the place of the pasted one, so that it outlasts a mistake."""
    for upload in posted.uploads("upload")[:1]:
        name = upload.filename or ""
        try:
            fields["script"] = intake.decode(upload.file.read(MAX_SCRIPT_BYTES + 1), name)
        except BadInput as error:
            raise BadInput(str(error), "script") from None
        fields["language"] = intake.language_of(name) or fields["language"]


def request_of(
    fields: Mapping[str, str], files: list[UploadFile], earlier: JobRequest | None
) -> JobRequest:
    options = earlier.model_dump(include=_CARRIED, exclude_defaults=True) if earlier else {}
    if earlier and fields["script"].split() != earlier.script.split():
        options.pop("reported", None)  # it tells of another script
    options |= {name: fields[name].strip() or None for name in _PLAIN}
    options |= {"script": fields["script"], "expect": fields["expect"] or None}
    options["with"] = _lines(fields["with"])
    options["env"] = _pairs(fields["env"], "env")
    axes = {name: _split(values) for name, values in _pairs(fields["axes"], "axes").items()}
    for axis in PLATFORM_AXES:
        text = fields[axis].strip()
        if "," in text or is_range(text):
            axes[axis] = _checked_axis(axis, text, axis)
        else:
            options[axis] = text or None
    releases = fields["range"].strip()
    if releases[:1].isdigit():
        if not options["package"]:
            raise BadInput("Name the package whose releases these are.", "package")
        package = intake.parse_request({"script": "-", "package": options["package"]}).package
        axes[package or ""] = _checked_axis(package or "", releases, "range")
    else:
        options["range"] = releases or None
    for upload in files:
        content = base64.b64encode(upload.file.read()).decode()
        options.get("files", {}).pop(upload.filename, None)
        options.setdefault("binary_files", {})[upload.filename] = content
    return intake.parse_request(options | {"axes": axes})


def _as_text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _pairs(text: str, field: str) -> dict[str, str]:
    pairs = [line.partition("=") for line in _lines(text)]
    for name, equals, _ in pairs:
        if not equals:
            raise BadInput(f"Write each line as NAME=VALUE, not {name[:50]!r}.", field)
    return {name.strip(): value.strip() for name, _, value in pairs}


def _split(text: str) -> list[str]:
    """As a line of CSV, so that a value in double quotes may hold a comma."""
    try:
        return next(csv.reader([text], skipinitialspace=True))
    except csv.Error as error:
        raise BadInput(f"The values cannot be read: {error}.", "axes") from None


def _joined(values: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(values)
    return line.getvalue()


def _checked_axis(axis: str, text: str, field: str) -> list[str]:
    """Checked here, so that a mistake is shown beside the field that it was typed in."""
    values = [value for value in text.split(",") if value.strip()]
    try:
        return intake.parse_request({"script": "-", "axes": {axis: values}}).axes[axis]
    except BadInput as error:
        raise BadInput(str(error).removeprefix("axes: "), field) from None
