"""Reads a Jupyter notebook: its code as one script, and what it says and shows around the code."""

import json
import re
import warnings
from typing import Any

from bisectrix.inputs.commands import read_commands
from bisectrix.inputs.files import Script
from bisectrix.inputs.magics import Cells, with_helpers
from bisectrix.inputs.script.bounded import bounded
from bisectrix.judge.text import plain
from bisectrix.model.errors import BadInput
from bisectrix_runner.contract import Language

MAX_NOTEBOOK_BYTES = 20 << 20  # most of a notebook is its pictures
_MOST_OUTPUT = 4000  # characters of one output, from its end


def has_notebook_name(name: str) -> bool:
    return name.lower().removesuffix(".txt").removesuffix(".json").endswith(".ipynb")


def is_notebook(text: str) -> bool:
    """For text that came without a name."""
    return text.lstrip("\ufeff \t\r\n").startswith("{") and bool(re.search(r'"nbformat" *:', text))


def read_notebook(text: str, name: str) -> Script:
    return bounded(len(text), "notebook", _read, text.lstrip("\ufeff"), name)


def _read(text: str, name: str) -> Script:
    cells, code, parts, has_failed = Cells(), [], [], False
    for number, (kind, source, stored) in enumerate(_cells(text, name), 1):
        if kind not in ("markdown", "code", "raw"):
            raise BadInput(f"Cell {number} of {name} is of no known type. Save it from Jupyter.")
        if kind == "markdown":
            parts.append((source, False))
        # What pip or nvidia-smi printed is not the script's output.
        elif kind == "code" and (python := cells.python(source, shows_value=True)):
            code.append(python)
            parts += [(shown, True) for is_error, shown in stored if is_error or not has_failed]
            has_failed = has_failed or any(is_error for is_error, _ in stored)
    if not code:
        raise BadInput(f"{name} has no code cells. Add the code that shows the bug.")
    installs = [word for command in cells.commands for word in read_commands(command).installs]
    script = with_helpers("\n\n".join(code) + "\n")
    return Script(name, script, Language.PYTHON, {}, installs, cells.files, parts)


def _cells(text: str, name: str) -> list[tuple[str, str, list[tuple[bool, str]]]]:
    """Each one's kind and source, and its outputs, with whether they are errors."""
    import nbformat

    try:
        with warnings.catch_warnings(action="ignore"):
            # Not validated: Colab, VS Code and Databricks all write fields that the schema forbids.
            notebook = nbformat.convert(nbformat.reader.reads(text), 4)  # type: ignore[no-untyped-call]
        language = str(notebook.metadata.get("kernelspec", {}).get("language") or "python")
        cells = [
            (cell.cell_type, _lines(cell.source), list(map(_output, cell.get("outputs") or ())))
            for cell in notebook.cells
        ]
    except MemoryError:
        raise
    except Exception as error:  # nbformat raises whatever a wrong shape leads to
        cause = error.__cause__
        where = f" at line {cause.lineno}" if isinstance(cause, json.JSONDecodeError) else ""
        raise BadInput(
            f"{name} is damaged{where}, or is no notebook. Download it again as .ipynb."
        ) from None
    if "python" not in language.lower():
        raise BadInput(f"{name} is a notebook in {language[:30]}. Give one in Python.")
    return cells


def _output(output: Any) -> tuple[bool, str]:
    if output.output_type == "error":
        lines = output.get("traceback") or [f"{output.ename}: {output.evalue}"]
        return True, plain(_lines("\n".join(lines))[-10 * _MOST_OUTPUT :])
    shown = output.get("text") or output.get("data", {}).get("text/plain", "")
    return False, plain(_lines(shown)[-_MOST_OUTPUT:]).rstrip()


def _lines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.replace("\0", "").encode(errors="replace").decode())
