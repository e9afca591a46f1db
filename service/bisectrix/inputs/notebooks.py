"""Reads a Jupyter notebook: its code as one script, and the whole of it as a bug report."""

import json
import re
import shlex
import warnings
from dataclasses import dataclass
from typing import Any

from bisectrix.inputs.script.bounded import bounded
from bisectrix.judge.text import plain
from bisectrix.model.errors import BadInput

MAX_NOTEBOOK_BYTES = 20 << 20  # most of a notebook is its pictures
_MOST_OUTPUT = 4000  # characters of one output, from its end


@dataclass(frozen=True)
class Notebook:
    script: str
    requirements: list[str]
    files: dict[str, str]
    prose: str  # the Markdown cells
    outputs: list[str]  # as they were stored, in order
    error: str  # the first stored traceback: a run stops there

    @property
    def report(self) -> str:
        parts = [self.prose]
        if self.requirements:
            parts.append(fenced(shlex.join(["pip", "install", *self.requirements]), "sh"))
        parts += [f"`{name}`:\n\n{fenced(text)}" for name, text in self.files.items()]
        parts.append(f"## To reproduce\n\n{fenced(self.script, 'python')}")
        if shown := self.error or "\n".join(self.outputs):
            parts.append(f"Output:\n\n{fenced(shown, 'text')}")
        return "\n\n".join(filter(None, parts)) + "\n"


def fenced(text: str, label: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`++", text))])
    return f"{fence}{label}\n{text.strip(chr(10))}\n{fence}"


def has_notebook_name(name: str) -> bool:
    return name.lower().removesuffix(".txt").removesuffix(".json").endswith(".ipynb")


def is_notebook(text: str) -> bool:
    """For text that came without a name."""
    return text.lstrip("\ufeff \t\r\n").startswith("{") and bool(re.search(r'"nbformat" *:', text))


def read_notebook(text: str, name: str) -> Notebook:
    return bounded(len(text), "notebook", _read, text.lstrip("\ufeff"), name)


def _read(text: str, name: str) -> Notebook:
    # Loaded late: IPython takes half a second.
    from bisectrix.inputs.magics import NotebookCode

    code, prose, outputs = NotebookCode(), [], []
    errors: list[str] = []
    for number, (kind, source, stored) in enumerate(_cells(text, name), 1):
        if kind not in ("markdown", "code", "raw"):
            raise BadInput(f"Cell {number} of {name} is of no known type. Save it from Jupyter.")
        if kind == "markdown":
            prose.append(source)
        elif kind == "code":
            code.add(source)
            # What pip or nvidia-smi printed is not the script's output.
            if not all(line.startswith("#") for line in code.cells[-1].splitlines()):
                outputs += [shown for is_error, shown in stored if not is_error and not errors]
                errors += [shown for is_error, shown in stored if is_error]
    if not any(code.cells):
        raise BadInput(f"{name} has no code cells. Add the code that shows the bug.")
    error = next(iter(errors), "")
    return Notebook(code.script, code.requirements, code.files, "\n\n".join(prose), outputs, error)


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
