import json
import subprocess
import sys

import pytest

from bisectrix.model.errors import BadInput
from bisectrix.model.reading import QuoteKind
from tests.support.notebooks import notebook

# The cells, and what their script prints.
CELLS = {
    "the last value is shown": (["x = 'a'\nx, 2", "x;", "None", "print(x)"], r"('a', 2)\na"),
    "magics that change nothing": (["%matplotlib inline\n%load_ext autoreload\nlen?", "1"], "1"),
    "a magic in a block": (["if True:\n    !pip install -q a\n    %config X\nprint(1)"], "1"),
    "a variable": (["%env A=b c", "import os\nos.environ['A']"], "'b c'"),
    "a variable's other forms": (
        ["b = 'x'\n%env A = b\n%env B=$b/{b}", "import os\nos.environ['A'], os.environ['B']"],
        "('b', 'x/x')",
    ),
    "a value after a statement": (["x = 1; x + 1", "_ + 1"], r"2\n3"),
    "a timed value": (["%%time\nx = 1\nx + 1", "%time x + 2"], r"2\nelapsed\n3\nelapsed"),
    "a file that is written twice": (
        ["%%writefile a\n1", "!sort a", "%%writefile a\n2", "%%writefile -a a\n3", "!sort a"],
        r"1\n2\n3",
    ),
    "a command that fails": (["!grep -q a /dev/null", "1"], "1"),
    "commands": (["!nvidia-smi\n!wget http://a.test/b\n!mkdir d\nx = !echo 1\nx"], "['1']"),
    "a time keeps its names": (["%time x = 2", "%%time\ny = x", "y"], r"elapsed\nelapsed\n2"),
    "captured": (["%%capture\n!pip install a\nx = 3", "%%html\n<b>", "x"], "3"),
    "a late future": (["1", "from __future__ import annotations\ndef f(x: A): pass"], "1"),
    "prompts and smart quotes": ([">>> x = 1\n>>> x", "print(\u201ca\u201d)"], r"1\na"),
    "a written module": (["%%writefile m.py\nX = 5", "from m import X\nX"], "5"),
    "await": (
        [
            "import asyncio\nqueue = asyncio.Queue()\nawait queue.put(1)",
            "%%time\nx: int = await queue.get()\nasync with asyncio.Lock():\n    y = x + 1",
            "await asyncio.sleep(0, y)",
        ],
        r"elapsed\n2",
    ),
    "Colab's files": (
        ["from google.colab import drive, files\ndrive.mount('/a')\nup = files.upload()", "1"],
        "1",
    ),
    "a string like a magic": (['print("""\n%pip install a""".strip())'], "%pip install a"),
}


@pytest.mark.parametrize(("cells", "printed"), CELLS.values(), ids=CELLS)
def test_the_script_does_what_the_notebook_would(as_script, saved, tmp_path, cells, printed):
    request = as_script("a.ipynb", notebook(*cells))
    saved({"run/repro.py": request.script} | {f"run/{k}": v for k, v in request.files.items()})
    command = [sys.executable, "-S", "repro.py"]
    done = subprocess.run(command, cwd=tmp_path / "run", capture_output=True, text=True, check=True)
    lines = [line.partition(":")[0] for line in done.stdout.splitlines()]
    assert lines == printed.split(r"\n")


@pytest.mark.parametrize(
    "crash", ["kill -SEGV $$", "echo 'Traceback (most recent call last):' >&2; exit 1"]
)
def test_a_tool_that_crashes_fails_the_script(as_script, crash):
    script = as_script("a.ipynb", notebook(f"!{crash}")).script
    done = subprocess.run([sys.executable, "-S", "-c", script], capture_output=True, text=True)
    assert "CalledProcessError" in done.stderr


@pytest.mark.parametrize("cell", ["%timeit -n 5 -r2 f(1)", "%%timeit -n5\nf(1)"])
def test_timeit_times_its_statement_alone(as_script, cell):
    script = as_script("a.ipynb", notebook(cell)).script
    assert "def _timed():\n    f(1)\n_timeit(_timed)" in script and "elapsed:" in script


@pytest.mark.parametrize(
    ("options", "installed"),
    [
        ({}, ["widget", "cog", "rich[a]<9"]),
        ({"package": "widget"}, ["widget", "cog==2", "rich[a]<9"]),
    ],
)
def test_pip_gives_requirements_and_leaves_the_releases_open(as_script, options, installed):
    cells = ["%pip install -q widget==1.1 cog==2", '!pip install "rich[a]<9"', "import widget, cog"]
    assert as_script("a.ipynb", notebook(*cells), **options).with_ == installed


def test_every_way_of_saving_gives_the_same_script(as_script):
    clean = notebook("import widget\nwidget.f()")
    picture = {
        "output_type": "display_data",
        "data": {"image/png": "A" * (2 << 20)},
        "metadata": {},
    }
    cell = {"cell_type": "code", "input": "import widget\nwidget.f()", "outputs": []}
    old = {"nbformat": 3, "nbformat_minor": 0, "metadata": {}, "worksheets": [{"cells": [cell]}]}
    saves = {
        "BOM.IPYNB": "\ufeff" + clean.replace("\n", "\r\n"),
        "wide.ipynb.txt": clean.encode("utf-16"),
        "no-suffix": clean,
        "picture.ipynb": notebook(("import widget\r\nwidget.f()", picture)),
        "version-3.ipynb": json.dumps(old),
    }
    scripts = {name: as_script(name, content).script for name, content in saves.items()}
    assert scripts == dict.fromkeys(saves, as_script("a.ipynb", clean).script)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (notebook("1")[:-20], "damaged at line"),
        ('{"nbformat": 4, "cells": 3}', "is no notebook"),
        (notebook("# Only words"), "no code cells"),
        (notebook("1", "2").replace('"code"', '"Code"', 1), "Cell 1 of a.ipynb"),
        (notebook("%%cython\ncdef int x"), "%%cython"),
        (
            notebook("1").replace(
                '"metadata": {},\n "n', '"metadata": {"kernelspec": {"language": "R"}}, "n'
            ),
            "in R",
        ),
    ],
    ids=range(6),
)
def test_a_notebook_that_cannot_be_run_says_why(as_script, content, message):
    with pytest.raises(BadInput, match=message):
        as_script("a.ipynb", content)


def test_markdown_is_the_report_and_the_stored_error_its_symptom(as_report):
    lines = ["\x1b[0;31mKeyError\x1b[0m   Traceback (most recent call last)", "KeyError: 'size'"]
    error = {"output_type": "error", "ename": "KeyError", "evalue": "'size'", "traceback": lines}
    prose = "# Totals are broken now\nIt works in widget 1.0."
    request = as_report(
        notebook(prose, "%pip install widget==1.1", ("import widget\nwidget.f()", error))
    )
    assert (request.package, request.good, request.bad) == ("widget", "1.0", "1.1")
    assert request.title == "Totals are broken now" and "widget.f()" in request.script
    quote = request.reported.readings[0].quote
    assert (quote.kind, quote.actual) == (QuoteKind.ERROR, "KeyError: 'size'")


def test_a_stored_value_that_is_called_wrong_is_the_symptom(as_report):
    value = {"output_type": "execute_result", "data": {"text/plain": ["4"]}, "metadata": {}}
    prose = "# The total is wrong in widget 1.1\nIt should be `3`."
    request = as_report(notebook(prose, ("import widget\nwidget.total([1, 2])", value)))
    quote = request.reported.readings[0].quote
    assert (quote.kind, quote.actual) == (QuoteKind.OUTPUT, "4")
