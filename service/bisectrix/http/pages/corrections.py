"""The fields in which a person corrects the scripts and the symptom that were read from a report.

A script from a notebook or an upload is corrected in the same way.
"""

from collections.abc import Mapping

from bisectrix.http import bodies
from bisectrix.inputs.options import parse_request
from bisectrix.model.errors import BadInput
from bisectrix.model.patched import readings_of
from bisectrix.model.reading import Quote, QuoteKind, Reading
from bisectrix.model.request import JobRequest, Reported
from bisectrix.propose.request import NO_SCRIPT

SYMPTOM_FIELDS = ("symptom", "actual", "expected")
NO_SYMPTOM = "none"
EDITED = "Edited by the person who started the job."


def scripts_of(request: JobRequest) -> list[Reading]:
    """Never empty, so that a person can add the script that a report lacks."""
    script = "" if request.script == NO_SCRIPT else request.script
    return readings_of(request) or [Reading.model_construct(script=script)]


def code_fields(request: JobRequest) -> dict[str, str]:
    """`code-0` is the first script, and `code-0:a.py` is a file that it needs."""
    fields = {}
    for number, reading in enumerate(scripts_of(request)):
        fields[f"code-{number}"] = reading.script
        for path, text in reading.files.items():
            fields[f"code-{number}:{path}"] = request.files.get(path, text).replace("\r\n", "\n")
    return fields


def symptom_fields(request: JobRequest) -> dict[str, str]:
    """Empty while the report's own text says what the bug is."""
    if not request.reported or request.reported.passages:
        return {}
    quote = scripts_of(request)[0].quote
    values = (quote.kind, quote.actual, quote.expected) if quote else (NO_SYMPTOM, "", "")
    return dict(zip(SYMPTOM_FIELDS, values, strict=True))


def with_code(request: JobRequest, edits: Mapping[str, str]) -> JobRequest:
    """A person has said what the report means, so only the scripts that they edited are run."""
    readings, changed = [], set[str]()
    for number, reading in enumerate(scripts_of(request)):
        name = f"code-{number}"
        files = {path: edits[key] for path in reading.files if (key := f"{name}:{path}") in edits}
        if not files and name not in edits:
            continue
        try:
            code = parse_request({"script": edits.get(name, reading.script), "files": files})
        except BadInput as error:
            raise BadInput(str(error).partition(": ")[2], name) from None
        changed |= files.keys()
        update = {
            "script": code.script,
            "files": reading.files | files,
            "repairs": list(dict.fromkeys([*reading.repairs[:99], EDITED])),
            "certainty": 1.0,
            "is_complete": True,
        }
        # What was worked out from the old code is worked out again from the new.
        readings.append(reading.model_copy(update=update | {"language": None, "gpus": None}))
    if not readings:
        return request
    if not request.reported:
        return request.model_copy(update={"script": readings[0].script})
    changes = {
        "script": readings[0].script,
        # A request's own files win over those of its readings.
        "files": {path: text for path, text in request.files.items() if path not in changed}
        | (readings[0].files if len(readings) == 1 else {}),
        "reported": _decided(request.reported, readings=readings, why_not=None, question=None),
    }
    return request.model_copy(update=changes | {"language": None, "gpus": None})


def with_symptom(request: JobRequest, fields: Mapping[str, str]) -> JobRequest:
    """The symptom that a person states takes the place of the report's text."""
    kind, actual, expected = (fields.get(name, "").strip("\n") for name in SYMPTOM_FIELDS)
    if not request.reported or not (kind or actual.strip() or expected.strip()):
        return request
    kind, quote = kind or (QuoteKind.OUTPUT if expected.strip() else QuoteKind.ERROR), None
    needs_actual = kind == QuoteKind.ERROR or (kind == QuoteKind.OUTPUT and not expected)
    if needs_actual and not actual.strip():
        raise BadInput("Give what the script prints when it has the bug.", "actual")
    if kind != NO_SYMPTOM:
        before = scripts_of(request)[0].quote
        typed = {"kind": kind, "actual": actual, "expected": expected}
        quote = bodies.checked(Quote, (before.model_dump() if before else {}) | typed)
    readings = [one.model_copy(update={"quote": quote}) for one in request.reported.readings]
    reported = _decided(request.reported, readings=readings, passages=[])
    return request.model_copy(update={"reported": reported})


def _decided(reported: Reported, **changes: object) -> Reported:
    """Without the text from which a language model would write other scripts."""
    return reported.model_copy(update=changes | {"text": "", "tried": []})
