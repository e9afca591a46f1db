"""Files attached to an issue, from a local server that redirects as GitHub does."""

import httpx
import pytest

from bisectrix.inputs.linked import _is_githubs, _site_of
from tests.github.samples import attach
from tests.support.github import GitHub, payload
from tests.support.notebooks import zipped
from tests.support.widget import REPORT, SCRIPT


def test_an_attached_archive_is_the_reproducer_and_no_token_is_sent_for_it(rig, github):
    link = attach(github, "bug.zip", zipped({"bug/main.py": SCRIPT}))
    rig.deliver(payload("labeled", f"It fails in widget 1.1.{link}", label="bisect"))
    [job] = rig.all_jobs()
    assert (job.request.script, job.request.reported.why_not) == (SCRIPT, None)
    assert [call.authorization for call in github.calls if "/files/" in call.path] == [None, None]


def test_data_in_a_comment_has_the_name_that_its_link_shows(rig, github):
    link = attach(github, "data (1).csv", b"\0", "data.1.csv")
    report = REPORT.replace("[1, 2]", 'open("data (1).csv")')
    rig.deliver(payload("created", report, comment=f"/bisect{link}"))
    [job] = rig.all_jobs()
    assert rig.jobs.files.paths(job.request.attachments)["data (1).csv"].read_bytes() == b"\0"


def test_another_server_is_asked_neither_by_a_link_nor_by_a_redirect(rig, github):
    with GitHub() as other:
        links = attach(other, "a.py", SCRIPT.encode())
        links += attach(github, "b.py", links.strip().removeprefix("[a.py](").removesuffix(")"))
        rig.deliver(payload("labeled", f"It fails in widget 1.1.{links}", label="bisect"))
        assert other.calls == []
    assert "no code" in rig.all_jobs()[0].request.reported.why_not


def test_files_over_the_limit_are_answered_in_the_thread(rig, github):
    rig.start(max_files_size="1K")
    rig.deliver(payload("labeled", REPORT + attach(github, "a.bin", bytes(2000)), label="bisect"))
    assert rig.all_jobs() == [] and "over 1.0 KB" in github.said()[0]


@pytest.mark.parametrize(
    ("url", "is_asked"),
    [
        ("https://github.com/user-attachments/files/1/a.py", True),
        ("https://objects.githubusercontent.com/a", True),
        ("http://github.com/a", False),
        ("https://github.com:8443/a", False),
        ("https://github.com@example.test/a", False),
        ("https://objects.githubusercontent.com.example.test/a", False),
        ("https://examplegithubusercontent.com/a", False),
    ],
)
def test_which_hosts_are_githubs(url, is_asked):
    assert _is_githubs(httpx.URL(url), _site_of("https://api.github.com")) is is_asked
