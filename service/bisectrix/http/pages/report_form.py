"""A pasted bug report as a form: what was read from it, and what a person corrected."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from bisectrix.http.pages import job_form, reading_form
from bisectrix.http.pages.reading_form import is_same_text
from bisectrix.inputs.beside import Keeper
from bisectrix.inputs.options import parse_request
from bisectrix.model.cell import Patch
from bisectrix.model.errors import BadInput
from bisectrix.model.options import OPTIONS
from bisectrix.model.patched import patched_request, readings_of
from bisectrix.model.reading import Reading
from bisectrix.model.request import JobRequest, Reported
from bisectrix.propose.attached import report_request
from bisectrix.propose.request import NO_SCRIPT

SHOWN_OPTIONS = [
    OPTIONS[name]
    for name in ("package", "good", "bad", "range", "python", "title", "with", "env", "public")
]


class ReportForm:
    def __init__(self, body: str, files: Mapping[str, Path], keeper: Keeper) -> None:
        self._read = partial(report_request, report=body, files=files, keeper=keeper)
        self._request = request = self._read({})
        self.reported = request.reported or Reported()
        readings = readings_of(request) or [Reading(script=request.script)]
        self.readings = [self._whole(n, one) for n, one in enumerate(readings)]
        given = request.model_dump(mode="json", exclude_defaults=True)
        self.fields = {
            o.name: "\n".join(o.write(given[o.name])) if o.name in given else ""
            for o in SHOWN_OPTIONS
        }
        for number, reading in enumerate(self.readings):
            own = reading_form.fields_of(reading)
            self.fields |= {prefix(number) + name: text for name, text in own.items()}

    def edits_in(self, posted: Mapping[str, str]) -> dict[str, str]:
        typed = {name: posted[name] for name in self.fields if name in posted}
        return {n: text for n, text in typed.items() if not is_same_text(text, self.fields[n])}

    def request_of(self, fields: Mapping[str, str]) -> JobRequest:
        if self._request.nothing_to_run and not self.edits_in(fields):
            raise BadInput(self._request.nothing_to_run, "script")
        typed = job_form.options_in({one.name: fields[one.name] for one in SHOWN_OPTIONS})
        # Another package changes what the report's names and commands mean, so it is read again.
        read = (
            self._request
            if typed.get("package") in (None, self._request.package)
            else self._read({"package": typed["package"]})
        )
        shown = {*(one.name for one in SHOWN_OPTIONS), "with_"}
        request = parse_request(read.model_dump(exclude_defaults=True, exclude=shown) | typed)
        readings = [one for n in range(len(self.readings)) if (one := self._edited(n, fields))]
        if not readings and not request.nothing_to_run:
            return request
        readings = readings or self.readings[:1]
        parse_request({"script": readings[0].script})  # it is empty if none was found
        # A request's own files would win over those of a second reading.
        code = {
            "files": _shared(request, readings) | (readings[0].files if len(readings) == 1 else {}),
            "language": readings[0].language,
        }
        return reading_form.with_only(request.model_copy(update=code), self.reported, readings)

    def _edited(self, number: int, fields: Mapping[str, str]) -> Reading | None:
        start = prefix(number)
        own = {
            name.removeprefix(start): text
            for name, text in fields.items()
            if name.startswith(start)
        }
        try:
            return reading_form.edited(self.readings[number], own)
        except BadInput as error:
            message = str(error).removeprefix(f"{error.field}: ")
            raise BadInput(message, start + (error.field or "script")) from None

    def _whole(self, number: int, reading: Reading) -> Reading:
        """With what the request adds to it. Where no code was found, its script is empty."""
        run = patched_request(self._request, Patch(number))
        script = "" if run.script == NO_SCRIPT else run.script
        return reading.model_copy(
            update={"script": script, "language": run.language, "files": run.files}
        )


def _shared(request: JobRequest, readings: list[Reading]) -> dict[str, str]:
    """The request's files that no reading has in another form: the attached ones among them."""
    files = request.files.items()
    return {k: v for k, v in files if all(one.files.get(k, v) == v for one in readings)}


def prefix(number: int) -> str:
    """Of the names of a reading's fields."""
    return f"{number + 1}-" if number else ""
