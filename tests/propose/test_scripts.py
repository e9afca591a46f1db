"""The scripts of a report's readings, run on a toy package."""

import subprocess
import sys

import pytest

from bisectrix.propose import extract, to_request

PACKAGE = {
    "demo/__init__.py": "def f(x):\n    return 10 // x\n",
    "demo/_private.py": "class Shape: pass\n",
    "demo/shapes/__init__.py": "class Shape: pass\n",
    "demo/shapes/flat.py": "class Shape: pass\nclass Disc: pass\n",
    "demo/broken.py": "raise SystemExit('needs a display')\n",
    "demo/objects.py": "class Plot:\n    def _repr_html_(self):\n        raise KeyError('late')\n",
}


@pytest.fixture
def run(tmp_path):
    for path, text in PACKAGE.items():
        (tmp_path / path).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / path).write_text(text)

    def run(script):
        command = [sys.executable, "-S", "-c", script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def request_for(report, **options):
    return to_request(extract(report), {"package": "demo", **options})


def readings_of(report, **options):
    return request_for(report, **options).reported.readings


def test_undefined_names_are_found_in_the_package_shallowest_first(run):
    first = readings_of("```python\nprint(f(1), Shape(), Disc(), do.Plot(), heapq.merge())\n```")[0]
    assert sorted(run(first.import_finder).stdout.splitlines()) == [
        "from demo import f",
        "from demo.shapes import Shape",
        "from demo.shapes.flat import Disc",
        "import demo.objects as do",
        "import heapq",
    ]


def test_a_variable_that_no_package_could_have_is_asked_for():
    assert "`my_table`" in request_for("```python\ndemo.f(my_table)\n```").reported.why_not


def test_a_value_is_also_displayed_as_in_a_notebook():
    code = "from demo.objects import Plot\nPlot()"
    readings = readings_of(f"```\n{code}\n```\n```\nKeyError: 'late'\n```")
    assert [one.script.split()[-1] for one in readings] == ["Plot()", "display(Plot())"]


def test_a_line_that_starts_like_a_printed_value_is_kept():
    code = "import torch\ntorch.Size([2, 3]).numel()\ntorch.Size([1])\n"
    assert extract(f"It crashes.\n```python\n{code}```").script == code


def test_a_module_that_the_report_shows_is_attached_and_not_installed():
    files = "# a.py\nimport demo\nX = demo.f(1)\n\n# b.py\nimport a\nprint(a.X)\n"
    request = request_for(f"```python\n{files}```")
    assert ("import a" in request.script, list(request.files)) == (True, ["a.py"])


def test_a_module_is_not_judged_by_its_name():
    assert extract("```python\nimport torch, liger_kernel\nliger_kernel.f(torch)\n```").runnable


def test_only_the_cpu_reading_is_without_a_gpu():
    request = request_for("```\nimport demo\ndemo.f(1).cuda()\n```\n```\nKeyError: 'a'\n```")
    first, cpu = request.reported.readings[:2]
    assert (request.gpus, first.gpus, cpu.gpus, cpu.is_complete) == (None, 1, 0, False)


def test_a_tool_gets_its_input_and_its_configuration():
    report = (
        "```python\nx = 1\n```\n```toml\n[tool.pylint.main]\njobs = 1\n```\n"
        "Then `pylint /home/me/src/one.py -E` gives:\n```\none.py:1:0: E0001: no\n```"
    )
    first = readings_of(report, package="pylint")[0]
    assert (first.script, sorted(first.files)) == (
        "pylint one.py -E\n",
        ["one.py", "pyproject.toml"],
    )


@pytest.mark.parametrize(
    ("rest", "is_complete"),
    [
        ('File "x.py", line 2, in <module>\n    demo.f(0)', True),
        ('File "x.py", line 9, in <module>\n    train(model)', False),
    ],
)
def test_a_clean_run_counts_only_for_the_code_that_the_reporter_ran(rest, is_complete):
    traceback = f"Traceback (most recent call last):\n  {rest}\nKeyError: 'a'"
    first = readings_of(f"```\nimport demo\ndemo.f(0)\n```\n```\n{traceback}\n```")[0]
    assert first.is_complete == is_complete


@pytest.mark.parametrize(
    ("statement", "is_added"),
    [("demo.f(0)", True), ("raise KeyError('a')", False), ("if x: raise KeyError('a')", False)],
)
def test_the_tracebacks_statement_is_added_unless_it_raises_the_error_itself(statement, is_added):
    frame = f'File "x.py", line 9, in <module>\n    {statement}'
    traceback = f"Traceback (most recent call last):\n  {frame}\nKeyError: 'a'"
    readings = readings_of(f"```\nimport demo\nx = demo.f(1)\n```\n```\n{traceback}\n```")
    assert any(statement in reading.script for reading in readings) == is_added


def test_a_name_that_the_package_lacks_is_imported_only_if_it_is_a_well_known_package(run):
    first = readings_of("```python\ndemo.f(yarl.URL('a'), frobnicator.run())\n```")[0]
    assert run(first.import_finder).stdout == "import yarl\n"
