"""`bisectrix sweep`, with real wheels in a real sandbox."""

import csv
import json
import signal

import pytest

from tests.support.cli import Cli
from tests.support.github import GitHub, payload

pytestmark = pytest.mark.bubblewrap
# By function: what each of the releases 1.0 to 1.7 does.
HISTORIES = {"old": "ppffffff", "gone": "pfffpppp", "back": "pfpppfff", "never": "pppppppp"}


def report(function, release, before=""):
    return (
        f"demo {release} fails.\n\n```python\nimport demo\n{before}demo.{function}()\n```\n\n"
        f"```\nValueError: {function} is broken\n```\n"
    )


@pytest.fixture
def cli(tmp_path, shared_cache, index):
    for number in range(8):
        bodies = {
            name: f"raise ValueError('{name} is broken')" if history[number] == "f" else "pass"
            for name, history in HISTORIES.items()
        }
        source = "".join(f"def {name}():\n    {body}\n" for name, body in bodies.items())
        index.add("demo", f"1.{number}", source, uploaded=f"2024-01-{number + 1:02}")
    return Cli(tmp_path, shared_cache, index=index.url, slots=1)


def test_a_repository_becomes_one_table_and_nothing_is_posted(cli):
    bodies = [
        report("old", "1.3"),
        report("gone", "1.2"),
        # The reporter's own bound must not hide that it came back.
        report("back", "1.1", '# /// script\n# dependencies = ["demo<1.5"]\n# ///\n'),
        report("old", "1.4", "print('another script')\n"),
        report("never", "1.7"),
        "It is broken.",
        "Not labelled.",
    ]
    with GitHub() as github:
        for number, body in enumerate([*bodies, "A pull request."], 1):
            github.issues[number] = payload("opened", body, number=number)["issue"]
            github.labels[number] = ["needs triage"] * (number != 7)
        github.issues[8]["pull_request"] = {}
        cli.settings["github_api"] = github.url
        rows = cli.json("sweep", "acme/widget", "--label", "needs triage", "--package", "demo")
    assert {call.method for call in github.calls} == {"GET"}
    assert [(row["report"][-1], row["status"], row["fixed_in"]) for row in rows] == [
        ("1", "still_fails", None),
        ("2", "fixed", "1.4"),
        ("3", "still_fails", None),
        ("4", "still_fails", None),
        ("5", "not_reproduced", None),
        ("6", "needs_information", None),
    ]
    assert rows[0]["bug"] == rows[3]["bug"] not in (None, rows[1]["bug"], rows[2]["bug"])
    assert rows[3]["action"] == "Close it as a duplicate of issue 1."
    assert "script" in rows[5]["question"]
    job = cli.json("show", rows[0]["job"])
    assert (job["finding"]["kind"], job["finding"]["first_bad"]) == ("reproduced", None)
    assert [cell["axes"]["demo"] for cell in job["cells"]] == ["1.3", "1.7"]


def test_the_same_command_goes_on_after_an_interruption(cli):
    cli.settings["active_jobs"] = 1
    names = ["=1+1.md", "b.md", "c\udce9.md"]
    for name, text in zip(names, ["It is broken.", report("old", "1.7"), b"\0\0\0"], strict=True):
        cli.script(text, name)
    process = cli.start("sweep", *names, "--json")
    assert any(line.startswith("[1/3]") for line in process.stderr)
    process.send_signal(signal.SIGINT)
    stopped = json.loads(process.communicate()[0])
    assert (process.returncode, stopped[2]["status"]) == (130, None)

    lines = cli.run("sweep", *names, "--csv").stdout.split("\n")
    rows = {row["report"]: row for row in csv.DictReader(lines)}
    assert rows["'=1+1.md"]["job"] == stopped[0]["job"]
    assert rows["b.md"]["status"] == "still_fails" and not rows["c.md"]["job"]
    # A finished sweep is not reused, since there may be a new release.
    assert cli.json("sweep", *names)[0]["job"] != stopped[0]["job"]


def test_a_mistake_is_told_before_anything_runs(cli):
    cli.script("It is broken.", "a.md")
    for words, arguments in {
        "no file b.md": ["a.md", "b.md"],
        "--label is for a repository": ["a.md", "--label", "bug"],
        "first-bad skips": ["a.md", "--stop-at", "first-bad"],
    }.items():
        assert words in cli.run("sweep", *arguments, code=2).stderr
