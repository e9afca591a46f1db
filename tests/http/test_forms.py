"""The form for a new job: its mistakes, its shorthands, and its drafts."""

import html

import httpx
import pytest

from bisectrix import bundled
from bisectrix.http import drafts
from bisectrix.inputs.script.languages import is_script
from bisectrix.model.errors import BadInput
from tests.http.forms import REPORT, errors_in, fields_in, sent, started
from tests.http.toy import SCRIPT, fresh, text_of
from tests.support.cli import Cli
from tests.support.notebooks import notebook

pytestmark = pytest.mark.bubblewrap
ONE_CELL = {"mode": "grid", "range": "==1.2", "python": "3.11"}


def reviewed(site, files=None, **fields):
    return sent(site, files, **{"script": SCRIPT, "action": "review", **fields})


def request_of(site, fields):
    """Of the job that these fields start, which is cancelled."""
    page = sent(site, **fields)
    assert page.url.path.startswith("/jobs/"), errors_in(page)
    return site.client.post(f"/api/v1{page.url.path}/cancel").json()["request"]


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
    "a repository": ({"repo": "https://else.test/a"}, {"repo": "this service's hosts"}),
    "a symptom": ({"script": REPORT, "symptom": "error"}, {"actual": "what the script prints"}),
    "a correction": ({"script": REPORT, "code-0": "def g(:"}, {"code-0": "does not compile"}),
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
def test_each_mistake_is_beside_its_field_with_what_was_typed(site, typed, expected):
    page = sent(site, **{"script": SCRIPT, "title": "Kept", **typed})
    errors = errors_in(page)
    assert errors.keys() == expected.keys()
    for field, said in expected.items():
        assert said in errors[field]
        assert "--" not in errors[field]
    assert {"title": "Kept", **typed}.items() <= fields_in(page).items()


GRID_HEADER = '# /// script\n# [tool.bisectrix]\n# mode = "grid"\n# range = ">=1.5"\n# ///\n'
SHORTHANDS = {
    "a list, with no package": ({"range": "1.2 v1.3, 1.4"}, "3 releases of toy"),
    "a header's mode": ({"script": GRID_HEADER + SCRIPT}, "3 tests"),
    "the form's mode wins": ({"script": GRID_HEADER + SCRIPT, "mode": "bisect"}, "3 releases of"),
    "a grid of all releases": ({"mode": "grid"}, "8 tests"),
    "a grid of Pythons": ({"mode": "grid", "python": "3.11, 3.12"}, "2 tests"),
    "a grid with no package": ({"mode": "grid", "script": "print(1)"}, "1 test"),
    "a bisection on two Pythons": ({"python": "3.11, 3.12"}, "8 releases of toy"),
}


@pytest.mark.parametrize(("typed", "said"), SHORTHANDS.values(), ids=SHORTHANDS)
def test_what_empty_fields_and_lists_stand_for(site, typed, said):
    assert f"What will run {said}" in text_of(reviewed(site, **typed))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SCRIPT, True),
        ("\ufeffx = (1, 2)", True),
        ("import toy\nif toy.ANSWER\n", True),
        ("# A check\nset -e\npython - <<END\nimport toy\nEND\n", True),
        ("// A kernel\n#include <stdio.h>\nint main() {}\n", True),
        (f'TEXT = """{REPORT}"""', True),
        (REPORT, False),
        ("Broken", False),
        (f"python 3.11 fails on this\n\n{SCRIPT}", False),
        (">>> import toy\n>>> toy.ANSWER\n41\n", False),
        (f"{SCRIPT}\nAssertionError: the answer is wrong\n", False),
    ],
)
def test_a_script_is_told_from_a_report(text, expected):
    assert is_script(text) == expected


def test_an_upload_does_not_beat_a_typed_script_unless_that_imports_it(site):
    both = reviewed(site, {"files": ("other.py", b"import cog\n")}, action="start")
    assert "two scripts" in errors_in(both)["files"]
    again = fields_in(both) | {"action": "review"}
    assert fields_in(sent(site, **again | {"script": ""}))["code-0"] == "import cog\n"
    assert not errors_in(sent(site, **again | {"script": "import other, toy"}))


def test_an_uploaded_script_names_its_job_and_runs_with_its_files(site):
    script = fresh("import toy\nassert open('data.bin', 'rb').read() == b'\\xff'\n")
    files = {"Reads.PY": script.replace("\n", "\r\n").encode("utf-16"), "data.bin": b"\xff"}
    job = started(site, sent(site, [("files", one) for one in files.items()], **ONE_CELL))
    assert (job["title"], job["request"]["script"]) == ("Reads.PY", script)
    assert [cell["verdict"] for cell in job["cells"]] == ["pass"]


def test_what_a_notebook_installs_can_be_added_to_and_taken_out(site):
    book = notebook("%pip install cog absent", "%%writefile m.py\nX = 1", "import m, toy")
    fields = fields_in(reviewed(site, {"files": ("a.ipynb", book)}, script="", **{"with": "more"}))
    assert fields["with"].split() == ["cog", "absent", "more"]
    fields = fields_in(sent(site, **fields | {"with": "cog\nmore", "action": "review"}))
    request = request_of(site, fields)
    assert (request["with"], list(request["files"])) == (["cog", "more"], ["m.py"])


def test_every_script_of_a_report_is_tried_until_one_is_edited(site):
    page = reviewed(site, script=REPORT)
    fields = fields_in(page)
    assert 'print("asking")' in fields["code-0"] and "quote" in text_of(page)
    request = request_of(site, fields)
    assert (request["bad"], len(request["reported"]["readings"]) > 1) == ("1.3", True)
    request = request_of(site, fields | {"code-1": "import toy\r\ntoy.run()", "bad": ""})
    [edited] = request["reported"]["readings"]
    assert (edited["script"], request["bad"]) == ("import toy\ntoy.run()\n", None)


def test_a_report_without_code_runs_once_it_is_given_some(site):
    fields = fields_in(reviewed(site, script="It is broken since toy 1.3."))
    request = request_of(site, fields | {"code-0": "import toy"})
    assert (request["script"], request["reported"]["why_not"]) == ("import toy\n", None)


def test_a_reports_job_is_edited_with_its_symptom(site):
    first = sent(site, script=REPORT, actual="KeyError").url.path
    site.client.post(f"{first}/cancel")
    fields = fields_in(site.client.get("/new", params={"from": first.removeprefix("/jobs/")}))
    assert (fields["symptom"], fields["actual"], fields["bad"]) == ("error", "KeyError", "1.3")
    [reading] = request_of(site, fields | {"code-0": "import toy"})["reported"]["readings"]
    assert (reading["script"], reading["quote"]["actual"]) == ("import toy\n", "KeyError")


def test_running_again_without_changes_asks_for_the_same(site):
    axes = {"toy": ["1.2", "1.3"], "python": ["3.11", "3.12"], "env.A": ["0,1", ""]}
    options = {"with": ["cog>1,<3"], "env": {"A_B": "c=d"}, "expect": " wrong\n", "repeats": 2}
    options |= {"timeout": 12.5678, "files": {"a.txt": "a\r\n"}, "mode": "grid", "package": "toy"}
    job = site.submit(SCRIPT, axes=axes, **options)
    request = site.client.post(f"/api/v1/jobs/{job}/cancel").json()["request"]
    assert request_of(site, fields_in(site.client.get(f"/new?from={job}"))) == request


def test_a_grid_of_one_cell_runs_again_as_one_cell(site):
    job = site.run(SCRIPT, mode="grid", python="3.11")
    assert fields_in(site.client.get(f"/new?from={job['id']}"))["range"] == "==1.7"


def test_a_form_says_when_a_kept_file_has_expired(site):
    assert "Attach it again" in errors_in(reviewed(site, kept="0" * 64 + "/data.csv"))["files"]
    assert not errors_in(reviewed(site, kept="../bisectrix.db/x"))


def test_a_form_that_is_sent_twice_makes_one_job_unless_it_was_changed(site):
    fields = {"script": SCRIPT, "once": "a page", **ONE_CELL}
    posts = [fields, fields, fields | {"title": "Changed"}]
    first, second, changed = (started(site, sent(site, **one)) for one in posts)
    assert first["id"] == second["id"] != changed["id"]


def test_a_draft_opens_only_for_its_sender(site):
    address = reviewed(site, title="A private title").url
    other = {"Authorization": f"Bearer {site.new_token('another reader')}"}
    with httpx.Client(trust_env=False, timeout=100) as elsewhere:
        assert elsewhere.get(address).status_code == 401
        assert "no longer kept" in elsewhere.get(address, headers=site.client.headers).text
    assert "no longer kept" in site.client.get(address, headers=other).text
    assert "A private title" in site.client.get(address).text


def test_a_form_from_another_site_is_not_kept(site):
    fields, headers = {"script": SCRIPT, "once": "1"}, {"Sec-Fetch-Site": "cross-site"}
    assert site.anonymous.post("/new", data=fields, headers=headers).status_code == 401


def test_drafts_are_bounded_and_visitors_push_out_only_each_others():
    store, large = drafts.Drafts(), drafts.Draft(files={"a" * (7 << 20): ""})
    own = store.keep("browser", "alice", large)
    visitors = [store.keep("browser", "", large) for _ in range(5)]
    kept = [bool(store.get("browser", "alice", one)) for one in (own, *visitors[:2])]
    assert kept == [True, False, True]
    with pytest.raises(BadInput, match="too much text"):
        store.keep("browser", "alice", drafts.Draft({"script": "a" * (9 << 20)}))


def test_each_example_fills_in_the_form_and_the_first_is_small(site):
    listing = html.unescape(site.anonymous.get("/new").text)
    examples = sorted(bundled.examples(), key=lambda one: listing.index(one.title))
    assert examples[0].needs == "small"
    for example in examples:
        page = site.anonymous.get(f"/new?example={example.name}")
        assert fields_in(page)["script"] == example.options["script"]
        assert is_script(example.options["script"])


def test_a_job_that_no_runner_can_take_is_warned_at_every_door(site, tmp_path):
    needed = "needs 64 GPUs"  # more than any host of these tests has
    assert needed in text_of(reviewed(site, gpus="64"))
    answer = site.client.post("/api/v1/jobs", json={"script": SCRIPT, "gpus": 64})
    assert answer.status_code == 202 and needed in answer.json()["warnings"][0]
    site.ended(answer.json()["id"])
    cli = Cli(tmp_path, site.settings["cache"], index=site.settings["index"], token=site.token)
    for where in ([], ["--server", site.url]):
        done = cli.run("bisect", cli.script(SCRIPT), "--gpus", "64", *where, code=1)
        assert "Warning: No runner can take this job." in done.stderr
