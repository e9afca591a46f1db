"""What the pages say, and that a stranger's text stays text in them."""

import csv
import html
import io
import re
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup

from bisectrix.model.job import State
from tests.http.forms import errors_in
from tests.http.seeded import seed
from tests.http.toy import SCRIPT, fresh, on, text_of

pytestmark = pytest.mark.bubblewrap
MARKUP = '"><img src=x onerror=alert(1)>'


FINDINGS = {
    "signature": ("KeyError: 'x'", "Copy Markdown report KeyError: 'x'"),
    "symptom": ("Output that matches `a<b`.", "Counted as the bug Output that matches a<b ."),
    "output": ("Traceback\nlast words", "Traceback last words"),
    "culprit": ({"package": "cog", "last_good": "1", "first_bad": "2"}, "Caused by cog : 1 → 2"),
    "conditions": ({"gcc": ["7"], "env.A": [""]}, "Only with gcc 7 A unset"),
    "failure_rate": (0.25, "25% of the runs"),
    "untested": (["2"], "2 (could not be judged)"),
    "outputs": ({"good": "same\n1.0", "bad": "same\nnan"}, "✓ pass same 1.0 ✗ fail same nan"),
    "slowdown": (
        {"good_seconds": 0.5, "bad_seconds": 2, "ratio": 4, "measured": "printed"},
        "4.0× slower, by the time that the script prints good 0.5 s bad 2 s",  # noqa: RUF001
    ),
    "windows": (
        [{"first_bad": "1", "fixed_in": "2"}, {"last_good": "2", "first_bad": "3"}],
        "fails from 1 , fixed in 2 shown passes on 2 , fails from 3",
    ),
    "nightly": ({"last_good": "3.dev1", "first_bad": "3.dev2"}, "passes on 3.dev1 , fails from"),
    "remaining": (
        {"after": "1", "up_to": "3", "probability": 0.9},
        "after 1 and no later than 3 (underlined)",
    ),
    "other_bugs": ([{"signature": "SIGSEGV", "releases": ["1", "2"]}], "SIGSEGV in 1, 2"),
    "workarounds": (["Pin cog<2."], "Pin cog<2. ✓ tested"),
    "notes": (["Python changes here."], "Python changes here."),
    "memory": (
        {"good_bytes": 1 << 20, "bad_bytes": 3 << 20, "ratio": 3},
        "as much at its peak good 1.0 MB bad 3.0 MB",
    ),
    "repairs": (["Added `import os`."], "code Added import os ."),
    "readings": (
        [{"release": "3", "repairs": ["Indented."], "quoted": "KeyError", "got": "exit 0"}],
        "On shown 3 it gave exit 0 , and the report quotes KeyError Indented.",
    ),
    "question": ("What is `x`?", "Ask the reporter: What is x ?"),
    "change": (
        {"package": "shown", "old": "1", "new": "3", "functions": ["a.py:f"], "diff": "-x\n+y"},
        "What broke it · shown 1 → 3 Code a.py: f -x +y",
    ),
    "shrunk_script": ("short", "The shortest script short"),
    "timeline": (
        [{"first": "1", "last": "2", "verdict": "other", "outcome": "KeyError: 1"}],
        "! 1 to 2 A different error: KeyError: 1",
    ),
    "doubts": ([{"claim": "fix", "why": "3 hangs."}], "No fix is named. 3 hangs."),
    "main": ({"verdict": "pass", "branch": "trunk"}, "✓ trunk The default branch passes"),
    "origin": ("model", "A language model wrote the script"),
    "summary": ("Slow. Raise --timeout.", "Slow. Raise “Time limit”."),
    "links": ({"Diff": "https://example.org/diff"}, "Diff ↗"),
}


@pytest.mark.parametrize("field", FINDINGS)
def test_each_part_of_a_finding_is_shown(site, database, field):
    value, said = FINDINGS[field]
    job_id = seed(database, field, "p.f", package="shown", finding={"over": "shown", field: value})
    assert said in html.unescape(text_of(site.anonymous.get(f"/jobs/{job_id}")))


def test_the_error_comes_once_before_the_releases_and_code_is_coloured(site, bisected):
    page = BeautifulSoup(site.client.get(f"/jobs/{bisected['id']}").text, "html.parser")
    assert page.select("pre.source .kn") and page.select("pre.diff .gi") and page.select(".log .gr")
    for folded in page.select("details > :not(summary)"):
        folded.extract()
    before, _ = page.main.text.split("AssertionError: the answer is wrong")
    assert before.rstrip().endswith("Counted as the bug")
    assert "8 releases" not in before and "%" not in page.main.text
    assert re.search(r"Fixed in 1\.6.* 1\.3 failed (\d+) of \1 runs; .*1\.2 passed", before)


def test_no_page_names_a_flag_or_uses_a_private_word(site, bisected):
    job = f"/jobs/{bisected['id']}"
    for path in ("/", "/new", "/runners", "/jobs/0", job, f"{job}/cells/1", f"{job}/check"):
        page = BeautifulSoup(site.client.get(path).text, "html.parser")
        for others in page.select("pre, #jobs"):
            others.extract()
        words = r"(?i)(?<!\S)--\w+|\b(?:cells?|ax[ie]s|lock|readings?|of the day)\b"
        assert re.findall(words, page.main.get_text(" ")) == [], path


def test_an_untitled_job_is_named_after_its_error_and_found_by_its_script(site):
    job = site.run("import toy\nodd_name = 1\nraise KeyError(odd_name)\n", **on("1.2"))
    assert job["title"] == "KeyError: 1"
    assert [one["id"] for one in site.client.get("/api/v1/jobs?q=ODD_NAME").json()["jobs"]] == [
        job["id"]
    ]


def test_a_job_is_found_by_its_function(site, database):
    change = {"package": "kit", "old": "1", "new": "2", "functions": ["kit.py:Guilty.method"]}
    job_id = seed(database, "a script", "pf", package="blamed", finding={"change": change})
    assert f"/jobs/{job_id}" in site.anonymous.get("/?q=guilty.method").text


def test_a_long_strip_folds_what_was_not_tested(site, database):
    finding = {"last_good": "200", "first_bad": "201"}
    job_id = seed(
        database, "long", "p" + "." * 198 + "pf" + "." * 99, package="long", finding=finding
    )
    page = text_of(site.anonymous.get(f"/jobs/{job_id}"))
    assert "✓ 1 ✓ 198 more last good ✓ 200 first bad ✗ 201 · 99 more" in page


def test_a_release_has_a_page_of_what_it_fixes_and_breaks(site, database):
    for title, line in {"Newly broken": "pff", "Now fixed": "fpp", "Still there": "f.f"}.items():
        seed(database, title, line, package="kit", error="")
    page = text_of(site.anonymous.get("/releases/kit/2"))
    assert "Breaks · 1 Newly broken ✓ Fixes · 1 Now fixed" in page
    assert "· 2 Still there inferred, not tested Newly broken" in page
    unknown = site.anonymous.get("/releases/kit/9")
    assert unknown.status_code == 404 and "kit 9 has not been tested" in unknown.text


def test_the_grid_is_paged_and_keeps_its_filters(site, database):
    for number in range(27):
        seed(database, f"bug-{number}.", "pf" if number else "fp", package="paged")
    first = site.anonymous.get("/grid?package=paged&affects=2")
    assert 'href="/grid?package=paged&amp;affects=2&amp;offset=25"' in first.text
    last = site.anonymous.get("/grid?package=paged&affects=2&offset=25").text
    assert [f"bug-{number}." in last for number in range(3)] == [False, True, False]
    exported = site.anonymous.get("/api/v1/grid.csv?package=paged&affects=2")
    assert len(exported.text.splitlines()) == 27


def test_a_strangers_text_stays_text(site):
    printed = b"\x1b[31mred\x1b[0m \xff " + MARKUP.encode()
    script = f"import os, toy\nos.write(2, {printed!r})\nraise ValueError({MARKUP!r})\n"
    title = f"=1+1 {MARKUP}"
    job = site.run(
        script, title=title, axes={"toy": ["1.2"], "env.A": [MARKUP, "@b;=1"]}, python="3.11"
    )
    path = f"/jobs/{job['id']}"
    grids = [
        "/grid?package=toy&columns=env.A",
        f"/grid?package=toy&q={MARKUP}",
        "/releases/toy/1.2",
    ]
    for one in ("/", path, f"{path}/cells/1", f"/new?from={job['id']}", *grids, f"/jobs/{MARKUP}"):
        answer = site.client.get(one)
        assert "&lt;img src=x" in answer.text, one
        assert "<img src=x" not in answer.text, one
        assert "\x1b" not in answer.text, one
        assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert "red \ufffd" in site.client.get(f"{path}/cells/1").text
    ElementTree.fromstring(site.client.get(f"/api/v1{path}/badge.svg").text)
    table = site.client.get("/api/v1/grid.csv?package=toy&columns=env.A&q=alert").text
    heads, row = csv.reader(io.StringIO(table))
    assert "'@b;'=1" in heads
    assert row[0] == f"'{title}"


def test_a_double_click_on_a_jobs_buttons_is_no_error(site):
    script = fresh("import time, toy\ntime.sleep(0.5)\nassert toy.ANSWER == 42\n")
    job_id = site.run(script, python="3.11", range="==1.3", mode="grid")["id"]
    presses = {"expect": {"expect": "Error"}, "cells/1/overrule": {"verdict": "pass"}, "delete": {}}
    for action, fields in presses.items():
        site.ended(job_id)
        answers = [site.client.post(f"/jobs/{job_id}/{action}", data=fields) for _ in range(2)]
        assert [answer.status_code for answer in answers] == [303, 303], action


def test_a_cancelled_job_is_not_judged_again(site, database):
    path = f"/jobs/{seed(database, 'cancelled', 'pf', package='cut', state=State.CANCELLED)}"
    assert "Judge again" not in site.client.get(path).text
    assert "Set to" not in site.client.get(f"{path}/cells/1").text
    typed = {"expect": "typed text", "verdict": "fail", "reason": "typed text"}
    for action in ("expect", "cells/1/overrule"):
        refused = site.client.post(f"{path}/{action}", data=typed, follow_redirects=True)
        assert "was cancelled, and" in refused.text and 'value="typed text"' in refused.text
    assert site.client.get(f"/api/v1{path}").json()["state"] == "cancelled"


def test_an_overruled_cell_is_marked_wherever_it_shows(site, database):
    job = seed(database, "ruled", "pFf", package="ruled", finding={"first_bad": "2"})
    pages = [f"/jobs/{job}", f"/jobs/{job}/cells/2", "/grid?package=ruled"]
    pages += ["/releases/ruled/2", "/upgrade?package=ruled&to=2"]
    assert 'aria-label="ruled 2: fail (overruled by tester)">✗*<' in site.client.get(pages[0]).text
    assert 'aria-label="2: fail (overruled by tester)">✗* ' in site.client.get(pages[2]).text
    for path in (*pages, "/api/v1/grid.csv?package=ruled", f"/api/v1/jobs/{job}/badge.svg"):
        assert "overruled" in site.client.get(path).text, path


@pytest.mark.parametrize(
    ("finding", "said"),
    [
        ({"first_bad": "2", "conditions": {"gcc": ["7"]}}, "fails from 2 with gcc 7"),
        ({"kind": "environment", "conditions": {"env.A": [""]}}, "fails with A unset"),
        (None, "fails in 1 of 4 cells with gcc 7"),
    ],
)
def test_a_badge_has_the_conditions(site, database, finding, said):
    job = seed(database, "badge", "gcc=7 pf", "gcc=9 pp", package="badged", finding=finding)
    assert f">{said}</text>" in site.anonymous.get(f"/api/v1/jobs/{job}/badge.svg").text


def test_the_buttons_of_a_job_overrule_judge_again_and_delete(site):
    job_id = site.run(SCRIPT, **on("1.2"))["id"]
    path = f"/jobs/{job_id}"

    def verdict_after(action, **fields):
        assert site.client.post(f"{path}/{action}", data=fields).status_code == 303
        return site.ended(job_id)["cells"][0]["verdict"]

    assert verdict_after("cells/1/overrule", verdict="other", reason="Not ours") == "other"
    assert "tester overruled this test to different error: Not ours" in text_of(
        site.client.get(f"{path}/cells/1")
    )
    assert verdict_after("cells/1/overrule", verdict="") == "pass"
    assert verdict_after("expect", expect="asking") == "fail"
    assert "tester changed expect to asking" in site.client.get(path).text
    refused = site.client.post(f"{path}/expect", data={"expect": "("}, follow_redirects=True)
    assert errors_in(refused).keys() == {"expect"}
    site.client.post(f"{path}/delete")
    assert site.client.get(path).status_code == 404
