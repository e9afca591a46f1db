"""Makes a job's request of a bug report and the files that came with it."""

import re
from collections.abc import Mapping
from pathlib import Path

from bisectrix.inputs import bundle, notebooks
from bisectrix.inputs.beside import Keeper, texts_among, with_files
from bisectrix.inputs.files import language_of
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.requests import (
    Files,
    Script,
    requirements_among,
    scratch_folder,
    script_among,
    script_of,
    text_of,
    unpacked,
)
from bisectrix.inputs.requirements import with_requirements
from bisectrix.inputs.script.bounded import bounded
from bisectrix.inputs.script.tests import with_tests_run
from bisectrix.model.errors import BadInput
from bisectrix.model.extraction import Extraction
from bisectrix.model.request import JobRequest
from bisectrix.propose import extract, to_request
from bisectrix_runner.contract import Language

_QUOTED_PATH = re.compile(r"""(?<=["'])[^"'\n]{0,200}[/\\]([^"'\n/\\]{1,200}+)(?=["'])""")


def report_in_text(options: Mapping[str, object], report: str) -> JobRequest:
    """A report or a notebook, whose files are all among the `options`."""
    return to_request(extract(_as_report(report, "The report"), _inline_files(options)), options)


def report_text(name: str, path: Path) -> str:
    """Of a text file or a notebook."""
    return _as_report(text_of(name, path), name)


def report_request(
    options: Mapping[str, object], report: str, files: Files, keeper: Keeper
) -> JobRequest:
    """A script among the `files` is the reproducer if it is named so, or the report has none."""
    if not files:
        return report_in_text(options, report)
    report, known = _as_report(report, "The report"), _inline_files(options)
    found = extract(report, known | dict.fromkeys(files, ""))
    with scratch_folder() as scratch:
        # An archive that the script opens by itself is data.
        as_data = {name: path for name, path in files.items() if name in (found.script or "")}
        packed = {name: path for name, path in files.items() if name not in as_data}
        files = unpacked(packed, scratch, keeper) | as_data
        if not report.strip():
            report = "\n\n".join(text_of(n, files[n]) for n in files if n.lower().endswith(".md"))
        found, moved = _read(report, files, known)
        is_named = any(map(bundle.is_named_repro, files))
        if is_named or (not found.runnable and any(map(bundle.is_code, files))):
            try:
                script = script_among(files, "the attached files", scratch)
            except BadInput as error:
                found = found.model_copy(update={"readings": [], "why_not": str(error)})
                return to_request(found, options)
            files = script.files
            found, moved = _read(_with_script(report, script), files, known)
        request = with_files(_with_repairs(to_request(found, options), moved), files, keeper)
        return with_requirements(request, requirements_among(files) if found.runnable else [])


def _as_report(text: str, name: str) -> str:
    notebook = script_of(name, text).notebook
    return notebook.report if notebook else text


def _inline_files(options: Mapping[str, object]) -> dict[str, str]:
    """The text of each, by name; none for a binary one."""
    given = {name: options.get(name) for name in ("files", "binary_files")}
    inline = parse_request({"script": "pass", **given})
    return dict.fromkeys(inline.binary_files, "") | inline.files


def _read(report: str, files: Files, known: Mapping[str, str]) -> tuple[Extraction, list[str]]:
    """Also gives the repairs of paths that name an attached file on the reporter's machine."""
    data, repairs = {name for name in files if not bundle.is_code(name)}, []

    def beside_the_script(path: re.Match[str]) -> str:
        if path[1] not in data or path[0].removeprefix("./") in files:
            return path[0]
        repairs.append(f"Changed the path `{path[0]}` to that of the attached `{path[1]}`.")
        return path[1]

    report = _QUOTED_PATH.sub(beside_the_script, report)
    code = texts_among({name: path for name, path in files.items() if language_of(name)})
    return extract(report, {**known, **dict.fromkeys(files, ""), **code}), repairs


def _with_repairs(request: JobRequest, repairs: list[str]) -> JobRequest:
    if reported := request.reported:
        for reading in reported.readings:
            reading.repairs = list(dict.fromkeys(reading.repairs + repairs))[:100]
    return request


def _with_script(report: str, script: Script) -> str:
    """Below the title, since of two reproducers the earlier is tried first."""
    title, _, rest = report.lstrip().partition("\n")
    if title.startswith(("```", "~~~")):
        title, rest = "", report
    if script.notebook:
        return f"{title}\n\n{script.notebook.report}\n## Report\n\n{rest}"
    text = script.text
    if script.language is Language.PYTHON:
        text = bounded(len(text), "script", with_tests_run, text, "conftest.py" in script.files)
    code = notebooks.fenced(text, str(script.language or ""))
    return f"{title}\n\n## To reproduce\n\n`{script.name}`:\n\n{code}\n\n## Report\n\n{rest}"
