"""Converts between a reading of a bug report and the fields in which it is corrected."""

from collections.abc import Mapping, Sequence

from bisectrix.http import bodies
from bisectrix.inputs.options import parse_request
from bisectrix.model.errors import BadInput
from bisectrix.model.reading import Quote, QuoteKind, Reading
from bisectrix.model.request import JobRequest, Reported

SYMPTOM_FIELDS = ("symptom", "actual", "expected")
FILE = "file:"  # before the path of each of its files
EDITED = "Edited by the person who started the job."


def fields_of(reading: Reading) -> dict[str, str]:
    quote = reading.quote
    symptom = (quote.kind, quote.actual, quote.expected) if quote else ("", "", "")
    return {
        "script": reading.script,
        "language": reading.language or "",
        **dict(zip(SYMPTOM_FIELDS, symptom, strict=True)),
        **{FILE + path: text for path, text in reading.files.items()},
    }


def is_same_text(one: str, other: str) -> bool:
    """A browser sends CRLF, and may drop a line's end."""
    return one.rstrip().splitlines() == other.rstrip().splitlines()


def edited(reading: Reading, fields: Mapping[str, str]) -> Reading | None:
    """The reading as these fields have it, or None if they leave it as it is."""
    shown = fields_of(reading)
    changes = {n: fields[n] for n in shown if not is_same_text(fields.get(n, shown[n]), shown[n])}
    if not changes:
        return None
    typed = {name: text.replace("\r\n", "\n") for name, text in (shown | changes).items()}
    files = {path: typed[FILE + path] for path in reading.files}
    code = parse_request(
        {"script": typed["script"], "language": typed["language"] or None, "files": files}
    )
    update = {
        **{name: getattr(code, name) for name in ("script", "language", "files")},
        "quote": _quote(typed, reading.quote),
        "repairs": list(dict.fromkeys([*reading.repairs[:99], EDITED])),
        "certainty": 1.0,
    }
    if changes.keys() - set(SYMPTOM_FIELDS):
        update["is_complete"] = True
    return reading.model_copy(update=update)


def with_only(request: JobRequest, reported: Reported, readings: Sequence[Reading]) -> JobRequest:
    """A person has said what the report means, so no other reading is tried."""
    kept = reported.model_dump(include={"environment", "releases", "passages"})
    if not {one.quote for one in readings} <= {one.quote for one in reported.readings}:
        del kept["passages"]  # the symptom that was typed takes their place
    changes = {"script": readings[0].script, "reported": Reported(**kept, readings=list(readings))}
    return request.model_copy(update=changes)


def _quote(typed: Mapping[str, str], before: Quote | None) -> Quote | None:
    kind, actual, expected = (typed[name].strip("\n") for name in SYMPTOM_FIELDS)
    if not (kind or actual.strip() or expected.strip()):
        return None
    kind = kind or (QuoteKind.OUTPUT if expected.strip() else QuoteKind.ERROR)
    if not actual.strip() and (
        kind == QuoteKind.ERROR or (kind == QuoteKind.OUTPUT and not expected)
    ):
        raise BadInput("Give what the script prints with the bug, or choose no symptom.", "symptom")
    given = {"kind": kind, "actual": actual, "expected": expected}
    return bodies.checked(Quote, (before.model_dump() if before else {}) | given)
