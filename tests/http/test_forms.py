"""The forms that start a job: their mistakes, their shorthands, and what they keep."""

import html
import re

import httpx
import pytest

from bisectrix import bundled
from bisectrix.http.pages import job_form
from bisectrix.model.request import JobRequest
from tests.http.toy import SCRIPT, fresh, text_of
from tests.support.cli import Cli

pytestmark = pytest.mark.bubblewrap
ONE_CELL = {"mode": "grid", "range": "==1.2", "python": "3.11"}


def errors_in(answer):
    found = re.findall(r'id="([^"]+)-help">\s*<p class="error" role="alert">([^<]*)', answer.text)
    return {field: html.unescape(message) for field, message in found}


def kept_in(answer):
    return dict(re.findall(r'name="(kept-\w+)" value="([^"]*)" checked', answer.text))


def checked(site, files=None, **fields):
    data = {"script": SCRIPT, "action": "check", **fields}
    return site.client.post("/new", data=data, files=files)


def started(site, answer):
    assert answer.status_code == 303, errors_in(answer)
    return site.ended(answer.headers["location"].removeprefix("/jobs/"))


MISTAKES = {
    "syntax": ({"script": "def f(:"}, {"script": "does not compile"}),
    "package": ({"package": "toyy"}, {"package": "Did you mean toy?"}),
    "package of a list": ({"package": "toyy", "range": "1.2"}, {"package": "Did you mean toy?"}),
    "no version": ({"range": "1.2, one"}, {"range": "'one' is not a version"}),
    "no such release": ({"range": "1.2, 9.9"}, {"range": "has no release 9.9"}),
    "beside other axes": ({"range": "9.9", "axes": "cog=1.0"}, {"range": "has no release 9.9"}),
    "of another axis": ({"range": "1.2", "axes": "cog=9"}, {"axes": "cog has no release 9"}),
    "empty platform range": ({"gcc": ">=99"}, {"gcc": "No gcc is in the range"}),
    "no flag is named": ({"script": "print(1)"}, {"package": "Name one with “Package”, or"}),
    "nor a key": ({"max_runs": "99999"}, {"max_runs": "That is over this service's limit"}),
    "all at once": (
        {"script": "def f(:", "gcc": "7, new", "env": "NAME", "axes": "env.1=a", "timeout": "soon"},
        {"script": "line 1", "gcc": "'new'", "env": "NAME=", "axes": "'1'", "timeout": "'soon'"},
    ),
    "with those that need the index": (
        {"range": ">=9", "timeout": "80000", "repeats": "0"},
        {"range": "No release of toy", "timeout": "over this service's", "repeats": "1"},
    ),
}


@pytest.mark.parametrize(("typed", "expected"), MISTAKES.values(), ids=MISTAKES)
@pytest.mark.parametrize("action", ["check", "start"])
def test_each_mistake_is_beside_its_field_with_what_was_typed(site, typed, expected, action):
    answer = checked(site, title="Kept", action=action, **typed)
    errors = errors_in(answer)
    assert (answer.status_code, errors.keys()) == (422, expected.keys())
    for field, said in expected.items():
        assert said in errors[field]
        assert "--" not in errors[field]
    for value in ("Kept", *typed.values()):
        assert value in html.unescape(answer.text)


GRID_HEADER = '# /// script\n# [tool.bisectrix]\n# mode = "grid"\n# range = ">=1.5"\n# ///\n'
SHORTHANDS = {
    "a list, with no package": ({"range": "1.2 v1.3, 1.4"}, "3 releases of toy"),
    "a header's mode": ({"script": GRID_HEADER + SCRIPT}, "3 cells"),
    "the form's mode wins": ({"script": GRID_HEADER + SCRIPT, "mode": "bisect"}, "3 releases of"),
    "a grid of all releases": ({"mode": "grid"}, "8 cells"),
    "a grid of Pythons": ({"mode": "grid", "python": "3.11, 3.12"}, "2 cells"),
    "a grid with no package": ({"mode": "grid", "script": "print(1)"}, "1 cell"),
    "a bisection on two Pythons": ({"python": "3.11, 3.12"}, "8 releases of toy"),
}


@pytest.mark.parametrize(("typed", "said"), SHORTHANDS.values(), ids=SHORTHANDS)
def test_what_empty_fields_and_lists_stand_for(site, typed, said):
    assert f"What will run {said}" in text_of(checked(site, **typed))


def test_an_upload_does_not_beat_a_typed_script(site):
    both = checked(site, {"upload": ("other.py", b"import cog\n")}, action="start")
    assert "two scripts" in errors_in(both)["upload"]
    assert SCRIPT in html.unescape(both.text)
    emptied = checked(site, script="", **kept_in(both))
    assert ">\nimport cog\n</textarea>" in emptied.text and not kept_in(emptied)


def test_a_form_from_an_earlier_session_is_given_back_with_its_files(site):
    script = fresh("import toy\nassert open('a b.bin', 'rb').read() == b'\\xff'\n")
    fields, files = {"script": script, **ONE_CELL}, {"files": ("a b.bin", b"\xff")}
    with httpx.Client(base_url=site.url, trust_env=False, timeout=100) as browser:
        signed_out = browser.post("/new", data=fields, files=files)
        assert signed_out.status_code == 401 and script in html.unescape(signed_out.text)
        assert "Attach again: a b.bin" in signed_out.text and not kept_in(signed_out)
        elsewhere = browser.post("/new", data=fields, headers={"Sec-Fetch-Site": "cross-site"})
        assert "import toy" not in elsewhere.text

        browser.get(site.sign_in_link())
        stale = browser.post("/new", data={"csrf": "old", **fields}, files=files)
        assert stale.status_code == 403 and script in html.unescape(stale.text)
        key = re.search(r'name="csrf" value="(\w+)"', stale.text)[1]
        job = started(site, browser.post("/new", data={"csrf": key, **fields, **kept_in(stale)}))
    assert [cell["verdict"] for cell in job["cells"]] == ["pass"]


def test_a_form_says_when_a_kept_file_has_expired(site):
    gone = {"kept-files": "0" * 64 + "/data.csv"}
    assert "Attach it again" in errors_in(checked(site, **gone))["files"]
    assert "files" not in errors_in(checked(site, **{"kept-files": "../bisectrix.db/x"}))


def test_a_form_that_is_sent_twice_makes_one_job_unless_it_was_changed(site):
    fields = {"script": SCRIPT, "once": "a page", **ONE_CELL}
    posts = [fields, fields, fields | {"title": "Changed"}]
    first, second, changed = (started(site, site.client.post("/new", data=one)) for one in posts)
    assert first["id"] == second["id"] != changed["id"]


def test_a_grid_of_one_cell_runs_again_as_one_cell(site):
    job = site.run(SCRIPT, mode="grid", python="3.11")
    assert 'value="==1.7"' in site.client.get(f"/new?from={job['id']}").text


def test_an_uploaded_script_and_its_files_are_run(site):
    script = fresh("import toy\nassert open('data.bin', 'rb').read() == b'\\xff'\n")
    files = {
        "upload": ("Repro.PY", script.replace("\n", "\r\n").encode("utf-16")),
        "files": ("data.bin", b"\xff"),
    }
    job = started(site, site.client.post("/new", data=ONE_CELL, files=files))
    assert job["request"]["script"] == script
    assert [cell["verdict"] for cell in job["cells"]] == ["pass"]


def test_running_again_without_changes_asks_for_the_same():
    axes = {"toy": ["1.2", "1.3"], "cuda": ["11.8", "12.1"], "env.A": ["0,1", ""], "gcc": [">=7"]}
    request = JobRequest(
        script=SCRIPT,
        mode="grid",
        package="toy",
        axes=axes,
        os="debian12",
        **{"with": ["cog>1,<3"], "env": {"A_B": "c=d"}, "expect": " wrong", "gpus": 0},
        timeout=1234.5678,
        nightlies=True,
        repeats=2,
        files={"a.txt": "a"},
    )
    fields = dict.fromkeys(job_form.FIELDS, "") | job_form.fields_of(request, "toy")
    assert job_form.request_of(fields, request).model_dump() == request.model_dump()


def test_each_example_fills_in_the_form(site):
    listing = site.anonymous.get("/new").text
    assert bundled.examples()
    for example in bundled.examples():
        assert f"/new?example={example.name}" in listing
        page = site.anonymous.get(f"/new?example={example.name}")
        assert example.options["script"] in html.unescape(page.text)


def test_a_job_that_no_runner_can_take_is_warned_at_every_door(site, tmp_path):
    needed = "needs 64 GPUs"  # more than any host of these tests has
    assert needed in text_of(checked(site, gpus="64"))
    answer = site.client.post("/api/v1/jobs", json={"script": SCRIPT, "gpus": 64})
    assert answer.status_code == 202 and needed in answer.json()["warnings"][0]
    site.ended(answer.json()["id"])
    cli = Cli(tmp_path, site.settings["cache"], index=site.settings["index"], token=site.token)
    for where in ([], ["--server", site.url]):
        done = cli.run("bisect", cli.script(SCRIPT), "--gpus", "64", *where, code=1)
        assert "Warning: No runner can take this job." in done.stderr
