"""Turns options by name into a checked request, with errors that a person can act on."""

import difflib
from collections.abc import Iterable, Mapping

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bisectrix.model.errors import BadInput
from bisectrix.model.options import OPTIONS
from bisectrix.model.request import Door, JobRequest

_FIELDS = [field.alias or name for name, field in JobRequest.model_fields.items()]
OPERATOR_SETTINGS = ("index", "torch_index", "base_image", "sandbox", "mounts", "network")
# What to say in place of pydantic's text, by its type of error. The names are those of its `ctx`.
_CURES = {
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "Give a whole number"),
    **dict.fromkeys(("float_parsing", "float_type", "finite_number"), "Give a number"),
    **dict.fromkeys(("bool_parsing", "bool_type"), "Give true or false"),
    **dict.fromkeys(("literal_error", "enum"), "Give {expected}"),
    "greater_than": "Give more than {gt:.15g}",
    "greater_than_equal": "Give {ge:.15g} or more",
    "less_than_equal": "Give {le:.15g} or less",
    "string_too_long": "Give at most {max_length} characters",
    "too_long": "Give at most {max_length} entries",
    "string_type": "Give text",
    "list_type": "Give a list",
    "dict_type": "Give names with their values",
}


def parse_request(options: Mapping[str, object]) -> JobRequest:
    """An option whose value is None counts as not given."""
    try:
        return JobRequest.model_validate({k: v for k, v in options.items() if v is not None})
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and is the more useful of the two.
        details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise _explained(details) from None


def with_options(request: JobRequest, options: Mapping[str, object]) -> JobRequest:
    """Unlike a copy, it is checked again."""
    return parse_request({**request.model_dump(exclude_defaults=True), **options})


def is_accepted(name: str, value: object) -> bool:
    """Whether a request may have this option."""
    try:
        parse_request({"script": "pass", name: value})
    except BadInput:
        return False
    return value is not None


def check_door(names: Iterable[str], door: Door) -> None:
    """Refuses the options that may not come through this door. Unknown names pass."""
    for name in names:
        option = OPTIONS.get(name.rstrip("_"))
        # The fields that are no options, such as the files, can be named only in REST.
        doors = option.use.doors if option else Door.REST
        if (option or name in _FIELDS) and door not in doors:
            where = "on the command line" if doors is Door.CLI else "with the request"
            raise BadInput(f"{name} cannot be set there. Give it {where}.", name)


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word[:50].lower(), list(known), 1)
    return f"Did you mean {close[0]}?" if close else f"The options are {', '.join(known)}."


def in_plain_words(details: ErrorDetails) -> str:
    """One of pydantic's errors, without the name of its field."""
    if details["type"] == "value_error":
        return details["msg"].removeprefix("Value error, ")
    cure, value = _CURES.get(details["type"]), details["input"]
    shown = f", not {value!r:.60}" if isinstance(value, str | float | int) else ""
    return f"{cure.format(**details.get('ctx', {})) if cure else details['msg']}{shown}."


def _explained(details: ErrorDetails) -> BadInput:
    path = [str(part)[:100].encode(errors="replace").decode() for part in details["loc"]]
    field = (path[0] if path else "options").replace("with_", "with")
    match details["type"]:
        case "extra_forbidden" if field in OPERATOR_SETTINGS:
            message = f"{field} is the operator's setting, and no request can set it. Remove it."
        case "extra_forbidden" if len(path) == 1:
            message = f"{field!r} is not an option. {suggestion(field, _FIELDS)}"
        case "missing":
            message = f"{field} is missing. Give the code that shows the bug."
        case "value_error":
            message = f"{field}: {in_plain_words(details)}"
        case _:
            message = f"{'.'.join(path) or field}: {in_plain_words(details)}"
    return BadInput(message, field)
