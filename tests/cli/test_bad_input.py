import socket

import pytest

from tests.support.cli import boundary, publish

pytestmark = pytest.mark.bubblewrap


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("import sample", ["--package", "smaple"], "smaple"),
        ("import sample", ["--rnage", "1"], "--range"),
        ("import sample\ndef f(:", [], "line 2"),
        ("import sample", ["--range", ">=5"], ">=5"),
        ("import sample", ["--expect", "(oops"], "regular expression"),
        ("import sample\n" + "#" * 2**20, [], "1 MB"),
        ("import sample", ["--axis", "sample"], "Write each as NAME=V1,V2"),
        ("import sample", ["--with", "x @ https://example.test/x.whl"], "URL"),
        ("import sample", ["--sandbox", "chroot"], "bubblewrap"),
        ("import sample", ["--file", "absent.csv"], "absent.csv"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_exit_code_2_with_the_cause(cli, index, text, options, said):
    publish(index, "pf")
    done = cli.run("bisect", cli.script(text), *options, "--json", code=2)
    assert said in done.stderr
    assert done.stdout == ""


def test_only_the_version_needs_no_command(cli):
    assert "Missing command" in cli.run("--", code=2).stderr
    assert cli.run("--version").stdout.startswith("bisectrix ")


def test_an_unknown_job_or_script(cli):
    assert "no job" in cli.run("show", "nothing", code=2).stderr
    assert "No such file" in cli.run("bisect", "absent.py", code=2).stderr


def test_an_unreachable_index_is_said_and_is_no_verdict(cli, script):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unused.getsockname())
        done = cli.run("bisect", script, "--index", f"http://me:secret@{address}/simple", code=1)
    assert address in done.stdout + done.stderr
    assert "secret" not in done.stdout + done.stderr
    [job] = cli.json("show")
    assert (job["state"], job["finding"]) == ("failed", None)


def test_downloads_that_fail_for_a_while_change_nothing(cli, index, script):
    publish(index, "pf")
    cli.settings["retries"] = 0
    index.add("sample", "1.2", f"def check(): raise ValueError('the sum is wrong') # {index.url}")
    index.fail("/files/sample-1.2", 503, times=1000)
    job = cli.json("bisect", script, "--bad", "1.2", code=1)
    assert (job["state"], job["finding"]) == ("failed", None)
    assert "1.2" not in [cell["axes"]["sample"] for cell in job["cells"]]
    index.heal()
    assert boundary(cli.json("bisect", script, "--bad", "1.2"))[:3] == ("regression", "1.0", "1.1")
