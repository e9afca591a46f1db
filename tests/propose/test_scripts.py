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
    return to_request(extract(report, {}, {"package": "demo", **options}))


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


TEST = "```python\nimport demo\ndef test_f():\n    demo.f(0)\n```\n"


@pytest.mark.parametrize(
    ("package", "words", "script", "installed"),
    [
        ("pytest", "Run `pytest --pdb`.", "pytest --pdb test_report.py", []),
        (
            "pytest",
            "Run `python3 -bb -m pytest -l`.",
            "python3 -bb -m pytest -l test_report.py",
            [],
        ),
        ("demo", "Run `pytest -W error test_a.py`.", "pytest -W error test_a.py", ["pytest"]),
        ("mypy", "- Mypy command-line flags: --strict -2", "mypy --strict -2 a.py", []),
        ("mypy", "### Flags\n\n`--strict`", "mypy --strict a.py", []),
        ("mypy", "```\n$ mypy repro.py\n```", "mypy repro.py", []),
    ],
)
def test_a_tools_own_command_and_flags_come_first(package, words, script, installed):
    first = readings_of(TEST + words, package=package)[0]
    assert (first.script, first.with_) == (script + "\n", installed)
    assert "pytest.main" not in "".join(first.files.values())


def test_every_script_that_names_a_gpu_is_also_tried_on_the_cpu():
    calls = ["demo.f(1).cuda(non_blocking=True)", "demo.g(device='cuda:1')"]
    readings = readings_of("".join(f"```\nimport demo\n{call}\n```\n" for call in calls))
    on_cpu = {one.script.split()[-1] for one in readings if one.gpus == 0}
    assert on_cpu == {"demo.f(1).cpu()", "demo.g(device='cpu')"}


@pytest.mark.parametrize("program", ["import demo; demo.f()", "python -c 'import demo; demo.f()'"])
def test_a_program_in_a_sentence_is_run(program):
    assert readings_of(f"Try `{program}` and see.")[0].script == "import demo; demo.f()\n"


def test_pasted_cells_run_as_an_attached_notebook_does(run):
    cell = "!pip install demo\nA = 'b'\n%env B=$A\n%time x = await f()\n!echo $B\ndisplay(x)"
    [first, *_] = readings_of(f"```python\nasync def f():\n    return 7\n{cell}\n```")
    assert {"elapsed:", "b", "7"} <= set(run(first.script).stdout.split())


def test_the_files_of_a_tree_are_made_for_a_tool():
    report = (
        "All are empty:\n```\n.\n|-- a/\n|   |-- a.py\n|   `-- b.py\n`-- r.py\n```\nRunning "
        "`pylint a` fails."
    )
    [reading, *_] = extract(report, {}, {"package": "pylint"}).readings
    assert (reading.script, reading.files) == (
        "pylint a\n",
        {"a/a.py": "", "a/b.py": "", "r.py": ""},
    )
