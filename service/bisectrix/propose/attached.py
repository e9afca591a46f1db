"""Makes a job's request of a bug report and the files that came with it."""

import re
from collections.abc import Mapping

from bisectrix.inputs import bundle, notebooks
from bisectrix.inputs.beside import Keeper, texts_among, with_files
from bisectrix.inputs.files import Script, language_of
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.requests import (
    Files,
    requirements_text,
    scratch_folder,
    script_among,
    script_of,
    text_of,
    unpacked,
)
from bisectrix.inputs.requirements import REQUIREMENTS
from bisectrix.model.errors import BadInput
from bisectrix.model.request import JobRequest
from bisectrix.propose import extract, to_request

_QUOTED_PATH = re.compile(r"""(?<=["'])[^"'\n]{0,200}[/\\]([^"'\n/\\]{1,200}+)(?=["'])""")


def report_request(
    options: Mapping[str, object], report: str, files: Files, keeper: Keeper
) -> JobRequest:
    """A script among the files is the reproducer if it is named so, or the report has none."""
    about_files = {name: options.get(name) for name in ("files", "binary_files", "not_utf8")}
    given = parse_request({"script": "#"} | about_files)
    not_utf8 = list(given.not_utf8)  # it grows as the files are read
    options, script = {**options, "files": None, "not_utf8": not_utf8}, None
    if notebooks.is_notebook(report):
        report, script = "", script_of("The report", report)
    with scratch_folder() as scratch:
        inline = {name: scratch / f"inline-{number}" for number, name in enumerate(given.files)}
        for name, path in inline.items():
            path.write_bytes(given.files[name].encode())
        # An archive that the code opens by itself is data.
        code = script.text if script else report
        as_data = {n: path for n, path in files.items() if re.search(rf"{re.escape(n)}[\"']", code)}
        packed = {name: path for name, path in files.items() if name not in as_data}
        files = inline | unpacked(packed, scratch, keeper) | as_data
        if not (report.strip() or script):
            pages = (name for name in files if name.lower().endswith(".md"))
            report = "\n\n".join(text_of(name, files[name], not_utf8) for name in pages)
        known = dict.fromkeys(given.binary_files, "")
        request = _read(options, report, script, files, known)
        is_lacking = request.reported and request.reported.why_not
        if not script and any(map(bundle.is_code if is_lacking else bundle.is_named_repro, files)):
            try:
                script = script_among(files, "the attached files", scratch, not_utf8)
            except BadInput as error:
                changes: dict[str, object] = {
                    "readings": [],
                    "why_not": str(error),
                    "question": None,
                }
                return to_request(extract(report).model_copy(update=changes), options)
            request, files = _read(options, report, script, script.files, known), script.files
        return with_files(request, files, keeper)


def _read(
    options: Mapping[str, object],
    report: str,
    script: Script | None,
    files: Files,
    known: Mapping[str, str],
) -> JobRequest:
    """A path on the reporter's machine that names an attached file is changed to that file's."""
    data, repairs = {name for name in files if not bundle.is_code(name)}, []

    def beside_the_script(path: re.Match[str]) -> str:
        if path[1] not in data or path[0].removeprefix("./") in files:
            return path[0]
        repairs.append(f"Changed the path `{path[0]}` to that of the attached `{path[1]}`.")
        return path[1]

    if script:
        script.text = _QUOTED_PATH.sub(beside_the_script, script.text)
    texts = texts_among({name: path for name, path in files.items() if language_of(name)})
    texts |= {REQUIREMENTS: listed} if (listed := requirements_text(files)) else {}
    attached = {**known, **dict.fromkeys(files, ""), **texts}
    found = extract(_QUOTED_PATH.sub(beside_the_script, report), attached, options, script)
    for reading in found.readings:
        reading.repairs = list(dict.fromkeys(reading.repairs + repairs))
        reading.files |= script.written if script else {}
    return to_request(found, options)
