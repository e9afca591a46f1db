"""Scripts go in and findings come out, through real wheels and real sandboxes."""

import shlex
import signal
import sqlite3
import tarfile
import time
import uuid
from contextlib import closing

import psutil
import pytest

from tests.support.cli import BUG, FINE, boundary, publish

pytestmark = pytest.mark.bubblewrap


def test_finds_the_boundary_and_the_fix_then_repeats_only_their_sides(cli, index, script, sandbox):
    publish(index, "ppffp")
    cli.settings["slots"] = 1  # so that no spare run is made, and the runs can be counted
    job = cli.json("bisect", script, "--sandbox", sandbox)
    assert boundary(job) == ("regression", "1.1", "1.2", "1.4")
    assert job["finding"]["culprit"]["package"] == "sample"
    assert job["finding"]["change"]["functions"] == ["sample/__init__.py:check"]
    cells = job["cells"] + job["experiments"]
    assert job["stats"]["runs_executed"] == sum(cell["runs"] for cell in cells)

    again = cli.json("bisect", script, "--sandbox", sandbox)
    assert again["finding"].pop("confidence") >= job["finding"].pop("confidence")
    assert again["finding"] == job["finding"]
    assert again["stats"]["runs_executed"] == 4
    assert again["stats"]["runs_reused"] == job["stats"]["runs_executed"]


@pytest.mark.parametrize(
    ("history", "options", "expected", "untested"),
    [
        ("ppuoff", [], ("regression", "1.1", "1.4", None), ["1.2", "1.3"]),
        ("pppff", ["--good", "1.3", "--bad", "1.1"], ("regression", "1.2", "1.3", None), []),
        ("ooffp", [], ("never_worked", None, "1.2", "1.4"), ["1.0", "1.1"]),
        ("ppp", ["--bad", "1.2"], ("not_reproduced", None, None, None), []),
    ],
    ids=["holes", "wrong claims", "never worked", "not reproduced"],
)
def test_says_what_is_true(cli, index, script, history, options, expected, untested):
    publish(index, history)
    job = cli.json("bisect", script, *options)
    assert boundary(job) == expected
    assert job["finding"]["untested"] == untested


def test_a_missing_file_is_not_the_bug(cli, index):
    publish(index, "pf")
    script = cli.script("import sample\nopen('data/x.bin', 'rb').read()\nsample.check()\n")
    finding = cli.json("bisect", script, "--python", "3.11", code=1)["finding"]
    assert finding["kind"] == "inconclusive"
    assert "data/x.bin" in finding["summary"]

    (cli.folder / "data").mkdir()
    (cli.folder / "data/x.bin").write_bytes(b"\0\xff")
    job = cli.json("bisect", script, "--python", "3.11", "--file", "data")
    assert boundary(job) == ("regression", "1.0", "1.1", None)


def test_the_printed_command_repeats_the_job(cli, index):
    publish(index, "pff")
    script = cli.script(b"\xef\xbb\xbfimport sample\r\nsample.check()\r\n", "My Repro.PY")
    options = ["--python", "3.11", "--expect", "sum is [a-z]+", "--env", "NOTE=it's $HOME"]
    shown = cli.run("bisect", script, *options).stdout
    assert "Passes on sample 1.0, fails from 1.1" in shown
    assert "ValueError: the sum is wrong" in shown
    job = cli.json(*shlex.split(shown.splitlines()[-1])[1:])
    assert (job["finding"]["first_bad"], job["stats"]["runs_executed"]) == ("1.1", 3)


def test_a_script_that_only_prints_is_bisected_by_its_output(cli, index):
    for number, answer in enumerate([4, 4, 5, 5]):
        index.add("sample", f"1.{number}", f"answer = {answer}")
    script = cli.script("import sample\nprint(object(), sample.__version__, sample.answer)\n")
    job = cli.json("bisect", script, "--python", "3.11")
    assert boundary(job) == ("regression", "1.1", "1.2", None)
    assert job["finding"]["outputs"]["bad"].strip().endswith("5")


def test_a_slowdown_is_bisected_by_the_time_that_is_printed(cli, index):
    for number, cost in enumerate([0.2, 0.2, 0.9]):
        index.add("sample", f"1.{number}", f"cost = {cost}")
    script = cli.script("import sample\nprint(f'took {sample.cost} s')\n")
    job = cli.json("bisect", script, "--python", "3.11", "--slower-than", "2")
    assert boundary(job) == ("regression", "1.1", "1.2", None)
    assert job["finding"]["slowdown"]["ratio"] == pytest.approx(4.5)


def test_a_dependency_that_a_release_brings_in_is_the_culprit(cli, index, script):
    for version, source, day in [("1.0", FINE, "01"), ("1.1", FINE, "02"), ("2.0", BUG, "03")]:
        index.add("helper", version, source, uploaded=f"2024-{day}-01")
    for version, day in [("1.0", "01"), ("1.1", "04")]:
        source = "from helper import check"
        index.add("sample", version, source, requires=["helper"], uploaded=f"2024-{day}-02")
    job = cli.json("bisect", script)
    assert boundary(job) == ("regression", "1.0", "1.1", None)
    assert job["finding"]["culprit"] == {
        "package": "helper",
        "last_good": "1.1",
        "first_bad": "2.0",
    }


def test_a_bug_that_needs_a_variable_has_conditions(cli, index):
    publish(index, "pf")
    script = cli.script("import os, sample\nif os.environ['MODE'] == 'fast':\n    sample.check()\n")
    job = cli.json("bisect", script, "--python", "3.11", "--axis", "env.MODE=safe,fast")
    assert boundary(job) == ("regression", "1.0", "1.1", None)
    assert job["finding"]["conditions"] == {"env.MODE": ["fast"]}


def test_nightlies_narrow_the_boundary(cli, index, script):
    history = {"1.0": FINE, "1.1.dev1": FINE, "1.1.dev2": BUG, "1.1rc1": BUG, "1.1": BUG}
    for version, source in history.items():
        index.add("sample", version, source)
    finding = cli.json("bisect", script, "--nightlies")["finding"]
    assert finding["first_bad"] == "1.1"
    assert (finding["nightly"]["last_good"], finding["nightly"]["first_bad"]) == (
        "1.1.dev1",
        "1.1.dev2",
    )


BACKEND = """
import pathlib, zipfile

def build_wheel(folder, *_):
    try:
        pathlib.Path({marker!r}).touch()
    except OSError:
        pass
    with zipfile.ZipFile(folder + "/helper-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("helper.py", "")
        wheel.write("PKG-INFO", "helper-1.0.dist-info/METADATA")
        wheel.writestr("helper-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("helper-1.0.dist-info/RECORD", "")
    return "helper-1.0-py3-none-any.whl"
"""


def test_a_dependency_without_a_wheel_is_built_in_the_sandbox(cli, index, script):
    marker, source = cli.folder / "ran-on-the-host", cli.folder / "helper-1.0"
    source.mkdir()
    (source / "backend.py").write_text(BACKEND.format(marker=str(marker)))
    (source / "PKG-INFO").write_text("Metadata-Version: 2.1\nName: helper\nVersion: 1.0\n")
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    index.add("sample", "1.0", FINE)
    index.add("sample", "1.1", "import helper\n" + BUG, requires=["helper"])
    with tarfile.open(index.folder / "helper-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    index.publish("helper", index.folder / "helper-1.0.tar.gz")
    assert boundary(cli.json("bisect", script)) == ("regression", "1.0", "1.1", None)
    assert not marker.exists()


def stored_runs(cli):
    with closing(sqlite3.connect(cli.folder / "home/bisectrix.db")) as database:
        return database.execute("SELECT count(*) FROM run").fetchone()[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_an_interruption_leaves_no_process_and_loses_no_run(cli, index, sandbox, number):
    publish(index, "pf")
    mark = f"600.{uuid.uuid4().int % 10**9}"
    script = cli.script(
        f"import os, sample\nif sample.__version__ == '1.1':\n    os.system('sleep {mark}')\n"
    )

    def sleepers():
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", mark]]

    options = ["--python", "3.11", "--sandbox", sandbox]
    cli.settings["slots"] = 2
    process = cli.start("grid", script, "--axis", "sample=1.0,1.1", *options)
    deadline = time.monotonic() + 120
    while not (sleepers() and stored_runs(cli)):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.1)
    process.send_signal(number)
    _, stderr = process.communicate()
    assert (process.returncode, sleepers()) == (130, [])
    assert "Traceback" not in stderr
    assert [job["state"] for job in cli.json("show")] == ["cancelled"]
    stats = cli.json("grid", script, "--axis", "sample=1.0", *options)["stats"]
    assert (stats["runs_executed"], stats["runs_reused"]) == (1, 1)


def test_a_job_with_no_other_title_is_named_after_its_file(cli, index, script):
    publish(index, "p")
    assert cli.json("bisect", script)["title"] == "repro.py"
