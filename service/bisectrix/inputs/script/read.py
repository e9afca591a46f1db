"""Reads a request's script: repairs it, checks that it compiles, and applies its header."""

import sys
import textwrap
from dataclasses import replace
from itertools import chain

from packaging.specifiers import SpecifierSet

from bisectrix.inputs.files import declare_utf8
from bisectrix.inputs.script.bounded import bounded
from bisectrix.inputs.script.header import merge_header
from bisectrix.inputs.script.languages import guess_language
from bisectrix.inputs.script.syntax import is_too_large, parse, tree_of, without_text
from bisectrix.inputs.script.tests import only_defines, with_tests_run
from bisectrix.inputs.script.traits import traits_of
from bisectrix.inputs.script.typography import straighten_uncompiled, straightened
from bisectrix.model.cell import PYTHON
from bisectrix.model.checked import is_range
from bisectrix.model.errors import BadInput
from bisectrix.model.plan import Traits
from bisectrix.model.request import JobRequest
from bisectrix_runner.contract import SCRIPT_NAMES, Language

_MINORS = range(40)


def read_script(request: JobRequest) -> tuple[JobRequest, Traits]:
    """The request with its language, header and GPUs filled in. A second read changes nothing."""
    code = (text for path, text in request.files.items() if path.endswith((".py", ".sh")))
    return bounded(len(request.script) + sum(map(len, code)), "script", _read, request)


def _read(request: JobRequest) -> tuple[JobRequest, Traits]:
    language = request.language or guess_language(request.script)
    own = SCRIPT_NAMES[language]
    if not request.reported and any(name.split("/")[0] == own for name in request.file_names):
        raise BadInput(f"{own!r} is the name that the script gets. Rename the file.", "files")
    if language is Language.PYTHON:
        script = _repaired(declare_utf8(request.script))
        if not request.reported:  # a report's reader adds such calls itself, and says so
            script = with_tests_run(script, "conftest.py" in request.files)
    else:
        script = straighten_uncompiled(request.script, language)
    request = request.model_copy(update={"script": script, "language": language})
    # A report that cannot be run is answered with what to ask for, however broken its script is.
    if not request.nothing_to_run:
        request = merge_header(request)
        request = _checked(request) if language is Language.PYTHON else request
    traits = traits_of(script, language, dict.fromkeys(request.file_names, "") | request.files)
    if language is Language.PYTHON and (tree := tree_of(script)) and only_defines(tree):
        traits = replace(traits, only_defines=True)
    if request.gpus is None:
        request = request.model_copy(update={"gpus": traits.gpus})
    return request, traits


def _repaired(script: str) -> str:
    """With plain quotes and spaces, and dedented, if it compiles only so."""
    for plain in chain([script], straightened(script, Language.PYTHON)):
        for candidate in dict.fromkeys([plain, textwrap.dedent(plain)]):
            if candidate.strip() and tree_of(candidate):
                return candidate
    return script


def _checked(request: JobRequest) -> JobRequest:
    """Refuses a script that does not compile, and rules out Pythons too old for its syntax."""
    allowed = _allowed_minors(request)
    try:
        needed = 0 if is_too_large(request.script) else parse(request.script)[1]
    except SyntaxError as error:
        only_newer = min(allowed, default=0) > sys.version_info.minor
        if only_newer and _may_be_newer_syntax(request.script, error):
            return request
        raise BadInput(_explained(request.script, error), "script") from None
    if not needed or not allowed or min(allowed) >= needed:
        return request
    if max(allowed) < needed:
        raise BadInput(
            f"The script uses the syntax of Python 3.{needed}, and only older ones are allowed. "
            f"Ask for Python 3.{needed} or later.",
            "python",
        )
    if PYTHON in request.axes:
        return request
    bounds = filter(None, [request.requires_python, f">=3.{needed}"])
    return request.model_copy(update={"requires_python": ",".join(bounds)})


def _allowed_minors(request: JobRequest) -> list[int]:
    values = [request.python] if request.python else request.axes.get(PYTHON, [])
    if values and not is_range(values[0]):
        return [int(value.split(".")[1]) for value in values]
    allowed = SpecifierSet(values[0] if values else request.requires_python or "")
    return [m for m in _MINORS if f"3.{m}.0" in allowed or f"3.{m}.99" in allowed]


def _may_be_newer_syntax(script: str, error: SyntaxError) -> bool:
    """Bad indentation, an open bracket or a stray character is wrong in every Python."""
    code = without_text(script)
    balanced = all(code.count(left) == code.count(right) for left, right in ("()", "[]", "{}"))
    return balanced and (
        error.msg == "invalid syntax" or "f-string" in error.msg or "unpacking" in error.msg
    )


def _explained(script: str, error: SyntaxError) -> str:
    if not error.lineno:
        return f"The script does not compile: {error.msg}. Simplify it."
    line = "".join(script.split("\n")[error.lineno - 1 : error.lineno]).strip()
    if line.startswith((">>>", "In [", "```", "!", "%")):
        advice = "Give plain code, or give this text to `triage`, which reads transcripts."
    elif isinstance(error, IndentationError):
        advice = "Restore the indentation, which copying often loses."
    else:
        advice = "Correct that line, or name the language if it is not Python."
    return (
        f"The script does not compile: line {error.lineno} ({line[:80]!r}): {error.msg}. {advice}"
    )
