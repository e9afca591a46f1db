"""`bisectrix triage`, with real wheels in a real sandbox."""

import pytest

from bisectrix.github.events import Comment, Issue
from bisectrix.github.reports import fetch, request_for
from bisectrix.inputs.beside import Keeper
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.propose import extract
from bisectrix.settings import Settings
from tests.support.cli import Cli, boundary
from tests.support.github import TOKEN_USER, payload
from tests.support.widget import REPORT, publish

ADDRESS = "https://github.com/acme/widget/issues/1"
# The last line may be inside the loop or after it. The reader's first guess is after it, but only
# inside does it give this error.
FLATTENED = """\
widget 1.1 gets this wrong.

```python
import widget
totals = []
for _ in range(2):
totals.append(widget.total([1, 2]))
assert totals[-1] == 3, ["the early total is wrong", "the late total is wrong"][len(totals) - 1]
```

```
AssertionError: the early total is wrong
```
"""
ENVIRONMENT = """
```
OS: Ubuntu 18.04.6 LTS (x86_64)
Python version: 3.12.1 (main, Dec  8 2023, 05:40:51) [GCC 11.4.0] (64-bit runtime)
GPU models and configuration: GPU 0: NVIDIA GeForce RTX 3090

Versions of relevant libraries:
[pip3] widget==1.1
```
"""


@pytest.fixture
def cli(tmp_path, shared_cache, index, github):
    publish(index, "1.0 pass, 1.1 fail")
    github.issues[1] = payload("opened", REPORT)["issue"]
    return Cli(tmp_path, shared_cache, index=index.url, github_api=github.url)


@pytest.mark.bubblewrap
def test_an_issues_address_gives_its_comment_and_posts_nothing(cli, github):
    cli.settings["github_token"] = github.token
    text = cli.run("triage", ADDRESS).stdout
    assert "Passes on widget 1.0, fails from 1.1." in text.splitlines()[0]
    assert "--with widget==1.1" in text
    assert {(call.method, call.authorization) for call in github.calls} == {
        ("GET", f"token {github.token}")
    }


@pytest.mark.bubblewrap
def test_lost_indentation_is_decided_by_running(cli):
    job = cli.json("triage", cli.script(FLATTENED, "report.md"))
    assert boundary(job) == ("regression", "1.0", "1.1", None)
    assert "\nassert totals" in extract(FLATTENED).script
    assert "\n    assert totals" in cli.run("show", job["id"], "--markdown").stdout


@pytest.mark.bubblewrap
def test_a_bug_that_does_not_show_on_the_reporters_python_lists_the_differences(cli):
    report = REPORT.replace("total([1, 2]) == 3", "total([]) < 5") + ENVIRONMENT
    job = cli.json("triage", cli.script(report, "report.md"))
    assert job["finding"]["kind"] == "not_reproduced"
    assert {cell["axes"]["python"] for cell in job["cells"]} == {"3.12"}
    (note,) = [note for note in job["finding"]["notes"] if "differs from ours" in note]
    assert "18.04" in note and "RTX 3090" in note and "widget" not in note


def test_a_report_without_code_says_what_to_ask_for(cli):
    text = cli.run("triage", "-", stdin="widget is broken since 1.1, please fix", code=1).stdout
    assert "has no code" in text.splitlines()[0] and "Could you post a short script" in text


def test_what_an_address_may_be(github, as_app):
    github.issues[1] = payload("opened", None)["issue"]
    comment = github.add_comment("Me too.", TOKEN_USER)
    settings = Settings(github_api=github.url)
    for address in (f"{ADDRESS}/", f" {ADDRESS}?q=1#top\n", ADDRESS.replace("git", "www.Git")):
        issue, found, _ = fetch(address, settings)
        assert (issue.title, issue.body, found) == ("It broke", "", None)
    assert fetch(f"{ADDRESS}#issuecomment-{comment['id']}", settings)[1].body == "Me too."
    github.fail("GET", "installation", 404)  # the App is not installed there
    assert fetch(ADDRESS, Settings(github_api=github.url, **as_app))[0].number == 1

    github.calls.clear()
    for address, words in {
        "https://github.com/acme/widget/pull/1": "not the address",
        "https://github.com/acme/../issues/1": "not the address",
        "https://elsewhere.example/acme/widget/issues/1": "does not serve",
    }.items():
        with pytest.raises(BadInput, match=words):
            fetch(address, settings)
    assert not github.calls
    with pytest.raises(BadInput, match="private repository"):
        fetch(ADDRESS + "0", settings)
    github.issues[1]["html_url"] = "https://enterprise.example/acme/widget/issues/1"
    with pytest.raises(BadInput, match="does not serve"):
        fetch(ADDRESS, settings)
    github.fail("GET", "issues", 502)
    with pytest.raises(Unavailable, match="502"):
        fetch(ADDRESS, settings)


@pytest.mark.parametrize(("body", "day"), [("/bisect", "2024-03-01"), (REPORT, "2025-06-02")])
def test_a_report_has_the_date_of_the_text_with_its_code(body, day):
    issue = Issue(number=1, body=REPORT, created_at="2024-03-01T10:00:00Z")
    comment = Comment(body=body, created_at="2025-06-02T10:00:00Z")
    assert request_for(issue, comment, True, {}, Settings(), Keeper(str, 0)).reported.date == day
