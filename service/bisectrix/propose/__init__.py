"""Reads a bug report by rules, in time linear in its size.

`extraction.py` calls the steps: `split`, `code` (which calls `repair`), `facts` and `readings`.
It only proposes: the search runs the readings, and the judge says which of them shows the bug.

Every pattern here is anchored, possessive or bounded, or sees only a short window of the text.
"""

from collections.abc import Mapping

from bisectrix.inputs.script.bounded import bounded
from bisectrix.model.errors import BadInput
from bisectrix.model.extraction import Extraction
from bisectrix.model.request import JobRequest

MAX_REPORT_BYTES = 1 << 20


def extract(text: str, attached: Mapping[str, str] = {}) -> Extraction:
    """Raises BadInput only for a report over 1 MB, or one that is too costly to read.

    `attached` has the name of each file that came with it, and the text of those that are code.
    """
    if len(text) > MAX_REPORT_BYTES or len(text.encode(errors="replace")) > MAX_REPORT_BYTES:
        raise BadInput("The report is over 1 MB. Cut its logs down to the error.", "body")
    return _read(text, None, attached)


def to_request(extraction: Extraction, overrides: Mapping[str, object] = {}) -> JobRequest:
    """Raises BadInput only for `overrides`: options by name, which win over the report."""
    from bisectrix.propose.request import request_of

    request, report = request_of(extraction, overrides), extraction.report
    attached, source_url = extraction.attached, request.source_url or ""
    package = request.package if overrides.get("package") else None
    # The package decides whose versions, commands and names the report means.
    is_another = report and (package != extraction.package if package else source_url)
    if is_another and extraction == _read(report, None, attached):  # else a caller has edited it
        return request_of(_read(report, package, attached, source_url), overrides)
    return request


def _read(
    text: str, package: str | None, attached: Mapping[str, str], source_url: str = ""
) -> Extraction:
    # Loaded late: a command that is given a script should not wait for these rules to compile.
    from bisectrix.propose.extraction import extraction_of

    size = len(text) + sum(map(len, attached.values()))
    return bounded(size, "body", extraction_of, text, package, attached, source_url)
