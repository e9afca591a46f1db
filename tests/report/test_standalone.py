"""A report's code, which was run as a session, shows the same under plain Python and `uv run`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bisectrix.model.job import CellDetail, JobCell
from bisectrix.model.request import JobRequest
from bisectrix.report.standalone import plain_script, standalone
from bisectrix_runner.contract import Ending, Lock, Raised, Run, StepKind, StepRecord
from bisectrix_runner.launch import guest_program
from bisectrix_runner.sandboxes.step_records import read_steps
from tests.report.test_decision import job_of
from tests.support.cli import Cli

SESSIONS = {
    "values": ("x = []\nx.append('é')\n'é', x  # both\n'a'\nprint(1)\n", "('é', ['é'])\n'a'\n1\n"),
    "several lines": ('y = 0\n(1 +\n 2)\n"""a\n  b"""; y\n', "3\n'a\\n  b'\n0\n"),
    "the last value": ("y = 0\n2 + 2\n_ * 2\n", "4\n8\n"),
    "an assignment": ("y = 0\nx = 6 * 7\n", "42\n"),
    "an error on the way": ('{}["""a\n"""]\n5\n', "KeyError('a\\n')\n5\n"),
    "the bug": ("raise ValueError('the bug')\n5\n", ""),
    "a notebook": ("y = 0\ndisplay('a')\n", "'a'\n"),
}


@pytest.mark.parametrize(("script", "printed"), SESSIONS.values(), ids=SESSIONS)
def test_plain_python_shows_what_the_session_did(tmp_path, script, printed):
    def python(text, *before):
        (tmp_path / "repro.py").write_text(text)
        command = [sys.executable, *before, tmp_path / "repro.py"]
        return subprocess.run(command, capture_output=True, text=True)

    (tmp_path / "observer.py").write_bytes(guest_program("observer.py"))
    seen = python(script, tmp_path / "observer.py", "session")
    run = Run(Ending.EXITED, steps=read_steps(seen.stdout, seen.stderr, script, None)[2])
    cell = JobCell(number=1, axes={}, verdict="fail", detail="ValueError: the bug")
    detail = CellDetail(cell, None, None, {}, [run])
    assert python(plain_script(JobRequest(script=script, reported={}), detail)).stdout == printed
    assert plain_script(JobRequest(script=script), detail) == script


@pytest.mark.parametrize(("printed", "has_command"), [("", False), ("the bug\n", True)])
def test_no_command_is_given_for_a_script_that_hides_its_error(printed, has_command):
    job = job_of("f")
    job.cells[0].detail = "ValueError: the bug"
    step = StepRecord("f()", StepKind.STATEMENT, caught=(Raised("ValueError", "the bug"),))
    run = Run(Ending.EXITED, 0, stdout=printed, steps=(step,))
    detail = CellDetail(job.cells[0], Lock("3.11"), None, {}, [run])
    assert bool(standalone(job, job.finding, lambda _: detail)) is has_command


REPORT = """\
widget 1.1 adds wrongly.

```python
>>> import widget
>>> widget.total([1, 2])
104
```
"""


@pytest.mark.bubblewrap
def test_the_comments_command_and_the_export_show_the_bug(tmp_path, shared_cache, index):
    """It needs the variable, and the dependency as it was when the release came out."""
    index.add("offset", "1", "N = 100", uploaded="2023-01-01")
    index.add("offset", "2", "N = 0", uploaded="2024-01-01")
    source = "import offset, os\ndef total(x): return sum(x) + offset.N + len(os.environ['A'])"
    index.add("widget", "1.0", "total = sum", uploaded="2023-05-01")
    index.add("widget", "1.1", source, requires=["offset"], uploaded="2023-06-01")
    cli = Cli(tmp_path, shared_cache, index=index.url)
    python = "{}.{}".format(*sys.version_info)
    flags = ["--env", "A=$", "--python", python, "--stop-at", "release"]
    done = cli.run("triage", "-", *flags, stdin=REPORT)
    (command,) = re.findall(r"(?m)^uv run .*", done.stdout)
    script = re.search(r"(?s)```python\n(.*?)```", done.stdout)[1]
    (tmp_path / "repro.py").write_text(script)
    variables = {"UV_INDEX_URL": index.url, "UV_CACHE_DIR": str(tmp_path / "uv")}
    variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    shown = subprocess.check_output(command, shell=True, cwd=tmp_path, env=os.environ | variables)
    assert shown == b"104\n"
    cli.run("export", done.stderr.split()[-1], "-o", "exported")
    assert (tmp_path / "exported/work/repro.py").read_text() == script
