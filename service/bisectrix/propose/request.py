"""Turns an extraction into a job's request, and drops what a request would refuse."""

import re
from collections.abc import Mapping

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from bisectrix.inputs.options import is_accepted, parse_request
from bisectrix.model.extraction import Extraction
from bisectrix.model.reading import MAX_TEXT, PossiblePackage, Reading
from bisectrix.model.request import JobRequest

NO_SCRIPT = "# The report holds no script that can be run.\n"
_MAX_ENTRIES, _MAX_LINE = 50, 2000
_LEFT_OUT = "Left out the variable {}, which is for the reporter's machine."
# These name places on the reporter's machine, and would break a run or mean nothing in it.
_MACHINE_SPECIFIC = re.compile(r"(?:\w*_)?(?:\w*PATH|HOME|ROOT|PRELOAD|PROXY)|USER|SHELL")


def to_request(extraction: Extraction, overrides: Mapping[str, object] = {}) -> JobRequest:
    """Raises BadInput only for `overrides`: options by name, which win over the report."""
    overrides = {k.rstrip("_"): value for k, value in overrides.items() if value is not None}
    given = parse_request({"script": NO_SCRIPT, **overrides})
    chosen = given.model_dump(include=given.model_fields_set - ({"script"} - {*overrides}))
    if "script" in chosen:  # one that is given beside the report is the only one
        readings = [Reading(script=given.script)]
        extraction = extraction.model_copy(update={"readings": readings, "why_not": None})
    variables, dropped = _variables(extraction)
    options = _releases(extraction, given) | {"gpus": extraction.gpus or None}
    releases, options["title"] = options.pop("releases"), extraction.title
    readings = [reading.model_copy() for reading in extraction.readings]
    for reading in readings:
        reading.repairs = [repair[:_MAX_LINE] for repair in reading.repairs + dropped][:100]
        reading.gpus = extraction.gpus or None if reading.gpus is None else reading.gpus
        reading.is_complete &= not dropped
    if readings:
        options |= {"script": readings[0].script, "language": readings[0].language}
        # What the request has binds every reading.
        shared = readings[0].files.items()
        options["files"] = {k: v for k, v in shared if all(r.files.get(k) == v for r in readings)}
        if any(reading.gpus == 0 for reading in readings):
            options["gpus"] = None
    options = {name: value for name, value in options.items() if is_accepted(name, value)}
    why_not, question = extraction.why_not, extraction.question
    if not why_not and "script" not in options | chosen:
        why_not, question = "The report's script cannot be stored.", "Could you post a shorter one?"
    reported = {
        "environment": {k[:200]: v[:200] for k, v in list(extraction.environment.items())[:100]},
        "passages": extraction.passages,
        "text": extraction.text[:MAX_TEXT],
        "readings": readings,
        "releases": releases,
        "date": chosen.pop("reported_on", None),
        "why_not": why_not and why_not[:_MAX_LINE],
        "question": why_not and question,
        "packages": _possible_packages(extraction, given),
    }
    named = {*map(_name, given.with_), *given.axes}
    package = given.package or extraction.package
    inherited = [text for text in _requirements(extraction, package) if _name(text) not in named]
    pins = [pin for pin in extraction.pins[:900] if _name(pin) not in named]
    variables = {k: v for k, v in variables.items() if f"env.{k}" not in given.axes}
    merged = {
        "pins": [*given.pins, *(pin for pin in pins if is_accepted("pins", [pin]))],
        "with": [*given.with_, *inherited][:100],
        "env": dict(list(variables.items())[: 100 - len(given.env)]) | given.env,
    }
    return parse_request({"script": NO_SCRIPT, "reported": reported} | options | chosen | merged)


def _possible_packages(extraction: Extraction, given: JobRequest) -> list[dict[str, object]]:
    """None if there is no choice. The user's good and bad releases go for each of them."""
    if given.package or given.over or given.is_grid or len(extraction.packages) < 2:
        return []
    chosen = given.model_dump(include={"good", "bad"}, exclude_none=True)
    return [
        _releases(one, given) | chosen | {"is_plausible": one.is_plausible}
        for one in extraction.packages
    ]


def _releases(found: Extraction | PossiblePackage, given: JobRequest) -> dict[str, object]:
    """A development version is no good or bad release: the job tries those on either side of it."""
    claims = {"good": found.good, "bad": found.bad}
    if found.package and (given.over or given.package) not in (None, found.package):
        claims = {}
    allowed = SpecifierSet(given.range or "", prereleases=True)
    valid = {side: one for side, one in claims.items() if one and is_accepted(side, one)}
    kept = {
        side: version
        for side, version in valid.items()
        if version in allowed and version not in (given.good, given.bad)
        if not re.search("dev|a0", version)
    }
    others = [*(one for one in valid.values() if one not in kept.values()), *found.releases]
    releases = [one for one in others if is_accepted("bad", one)][:10]
    return {"package": found.package, "releases": releases, **kept}


def _name(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement)[0])


def _requirements(extraction: Extraction, package: str | None) -> list[str]:
    """Unpinned if a package is bisected: the reporter's pins fit only the reporter's release."""
    requirements = extraction.requirements[:_MAX_ENTRIES]
    if package:
        requirements = [re.split(r"[<>=!~ ;@]", text)[0] for text in requirements]
    return [text for text in requirements if text != package and is_accepted("with", [text])]


def _variables(extraction: Extraction) -> tuple[dict[str, str], list[str]]:
    kept, repairs = {}, []
    for name, value in list(extraction.env.items())[:_MAX_ENTRIES]:
        first_gpus = ",".join(map(str, range(extraction.gpus)))
        # A run sees only the GPUs that it was given, numbered from 0.
        picks_gpus = name == "CUDA_VISIBLE_DEVICES" and value not in ("", "-1", first_gpus)
        is_specific = picks_gpus or _MACHINE_SPECIFIC.fullmatch(name[:128]) or "$" in value
        is_specific = is_specific and not (name != "PATH" and re.fullmatch(r"\.[\w/.]*", value))
        if name.endswith("_DIR") and value.startswith(("/", "~")) and not value.startswith("/tmp"):
            value = "/tmp"  # the only other folder that a run can write to
        if is_specific or not is_accepted("env", {name: value}):
            repairs.append(_LEFT_OUT.format(name[:128]))
        else:
            kept[name] = value
    return kept, repairs
