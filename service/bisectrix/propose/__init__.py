"""Reads a bug report by rules, in time linear in its size.

`extraction.py` calls the steps: `split`, `code`, `facts` and `readings`.
The search runs the readings, and the judge says which of them shows the bug. Code that these rules
do not find is never run, and a report in which they find none ends without a run.

Every pattern here is anchored, possessive or bounded, or sees only a short window of the text.
"""

from collections.abc import Mapping

from bisectrix.inputs import notebooks
from bisectrix.inputs.files import Script
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.requests import script_of
from bisectrix.inputs.script.bounded import bounded
from bisectrix.model.errors import BadInput
from bisectrix.model.extraction import Extraction
from bisectrix.propose.request import to_request

__all__ = ["extract", "to_request"]
MAX_REPORT_BYTES = 1 << 20


def extract(
    text: str,
    attached: Mapping[str, str] = {},
    options: Mapping[str, object] = {},
    script: Script | None = None,
) -> Extraction:
    """Reads a report or a notebook. Raises BadInput only if that is too large or too costly.

    `attached` has the name of each file that came with it, and the text of those that are code.
    `script` is the one that is the reproducer. Of `options`, the package and the link count.
    """
    # Loaded late: a command that is given a script should not wait for these rules to compile.
    from bisectrix.propose.extraction import extraction_of

    if notebooks.is_notebook(text):
        text, script = "", script_of("The report", text)
    if len(text) > MAX_REPORT_BYTES or len(text.encode(errors="replace")) > MAX_REPORT_BYTES:
        raise BadInput("The report is over 1 MB. Cut its logs down to the error.", "body")
    given = parse_request({"script": "#"} | {k: options.get(k) for k in ("package", "source_url")})
    size = len(text) + sum(map(len, attached.values())) + len(repr(script))
    arguments = text, attached, script, given.package, given.source_url or ""
    return bounded(size, "body", extraction_of, *arguments)
