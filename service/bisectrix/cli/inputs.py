"""Makes a request of what a command names: the script or report, and the files of --file."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from bisectrix.app import App
from bisectrix.cli.shared import STDIN
from bisectrix.inputs.beside import Keeper
from bisectrix.inputs.files import decode
from bisectrix.inputs.folders import paths_in
from bisectrix.inputs.notebooks import has_notebook_name, is_notebook, read_notebook
from bisectrix.inputs.requests import is_bundle, script_request, text_of
from bisectrix.model.checked import MAX_ATTACHMENTS, MAX_SCRIPT_BYTES
from bisectrix.model.errors import BadInput
from bisectrix.model.request import JobRequest


def is_address(report: str) -> bool:
    return report.strip().lower().startswith(("http://", "https://"))


def request_of_report(
    app: App, paths: Sequence[Path], report: str, options: Mapping[str, object]
) -> JobRequest:
    from bisectrix.propose.attached import report_request

    if is_address(report):
        from bisectrix.github.reports import fetch, request_for

        files = files_beside(STDIN, paths)
        return request_for(*fetch(report, app.settings), options, app.settings, app.keeper, files)
    files = files_beside(report, paths)
    if is_bundle(report, Path(report)):
        return report_request(options, "", {report: Path(report)} | files, app.keeper)
    return report_request(options, read_report(report), files, app.keeper)


def read_report(path: str) -> str:
    """From a text file, a notebook or standard input."""
    text = _standard_input() if path == STDIN else text_of(path, Path(path))
    if has_notebook_name(path) and not is_notebook(text):
        read_notebook(text, path)  # it says what is damaged
    return text


def request_of_script(
    script: str, paths: Sequence[Path], options: Mapping[str, object], keeper: Keeper
) -> JobRequest:
    files = files_beside(script, paths)
    if script == STDIN:
        return script_request({**options, "script": _standard_input()}, None, files, keeper)
    path = Path(script)
    is_test = path.name.startswith("test") or path.stem.endswith("_test")
    conftest = path.parent / "conftest.py"
    if is_test and not is_bundle(script, path) and conftest.is_file() and not conftest.is_symlink():
        files = {conftest.name: conftest} | files
    return script_request(options, (script, path), files, keeper)


def files_beside(script: str, paths: Sequence[Path]) -> dict[str, Path]:
    """Each by its path from the script's folder, or by its name if it lies elsewhere."""
    own = Path(script).absolute()
    folder = own if own.is_dir() else own.parent
    found: dict[str, Path] = {}
    for path in paths:
        path = (path if path.exists() else folder / path).absolute()
        root = folder if path.is_relative_to(folder) and ".." not in path.parts else path.parent
        for file in paths_in(path) if path.is_dir() else [path]:
            if file == own and file != path:
                continue
            if not file.is_file():
                raise BadInput(f"Cannot read {file}: there is no such file. Give the path of one.")
            found[file.relative_to(root).as_posix()] = file
        if len(found) > MAX_ATTACHMENTS:
            raise BadInput(f"--file takes {MAX_ATTACHMENTS} files in all. Give fewer.")
    return dict(sorted(found.items()))


def _standard_input() -> str:
    return decode(sys.stdin.buffer.read(MAX_SCRIPT_BYTES + 1), "The input")
