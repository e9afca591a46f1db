"""A request as one of its report's readings has it."""

import re
from collections.abc import Sequence

from bisectrix.model.cell import Patch
from bisectrix.model.reading import QuoteKind, Reading
from bisectrix.model.request import JobRequest

# What must stay at the top of a script: its header in comments, and `__future__`.
_TOP = re.compile(r"(?>#.*\n)*+(?:(?s:.*)^from __future__ import .*\n)?", re.MULTILINE)


def with_lines_on_top(script: str, lines: Sequence[str]) -> str:
    top = match.end() if lines and (match := _TOP.match(script)) else 0
    return script[:top] + "".join(f"{line}\n" for line in lines) + script[top:]


def readings_of(request: JobRequest) -> list[Reading]:
    """Empty for a request that does not come from a bug report."""
    return request.reported.readings if request.reported else []


def patched_request(request: JobRequest, patch: Patch) -> JobRequest:
    """The request's own options win over the reading's."""
    readings = readings_of(request)
    if patch.reading >= len(readings):
        return request.model_copy(update={"with_": [*request.with_, *patch.requirements]})
    reading = readings[patch.reading]
    changes: dict[str, object] = {
        "script": with_lines_on_top(reading.script, patch.imports),
        "language": reading.language or request.language,
        "files": reading.files | request.files,
        "with_": list(dict.fromkeys([*request.with_, *reading.with_, *patch.requirements])),
        "env": reading.env | request.env,
        "gpus": reading.gpus if request.gpus is None else request.gpus,
    }
    quote = reading.quote
    if quote and not (request.expect or request.slower_than or request.more_memory_than):
        option = {QuoteKind.SLOWDOWN: "slower_than", QuoteKind.MEMORY: "more_memory_than"}
        changes |= {option[quote.kind]: quote.ratio} if quote.kind in option else {}
    return request.model_copy(update=changes)
