"""A known bug's page and routes."""

import re

import pytest

from bisectrix.store.tokens import TokenStore
from tests.http.routes import read_everything
from tests.http.seeded import seed
from tests.http.toy import text_of

pytestmark = pytest.mark.bubblewrap
FOUND = {"last_good": "1", "first_bad": "2"}


def bug_of(site, job_id):
    return site.job(job_id)["finding"]["bug"]


def titles(client, package):
    return [row["title"] for row in client.get(f"/api/v1/grid?package={package}").json()["rows"]]


def test_bugs_are_renamed_merged_and_split(site, database):
    one = seed(database, "one", "pf-", package="kept", finding=FOUND, source_url="https://a.test/1")
    two = seed(database, "two", "-fp", package="kept", finding={"kind": "never_worked"})
    first, second = bug_of(site, one), bug_of(site, two)
    api = site.client
    assert (
        api.patch(f"/api/v1/bugs/{first}", json={"title": "By hand"}).json()["title"] == "By hand"
    )
    merged = api.post(f"/api/v1/bugs/{second}/merge", json={"into": first}).json()
    assert [job["id"] for job in merged["jobs"]] == [one, two]
    assert [(s["first"], s["verdict"]) for s in merged["timeline"]] == [
        *{"1": "pass", "2": "fail", "3": "pass"}.items()
    ]
    assert bug_of(site, two) == api.get(f"/api/v1/bugs/{second}").json()["bug"] == first
    assert "known bug, also reported in [a.test/1]" in api.get(f"/api/v1/jobs/{two}/report.md").text
    assert "a known bug , first seen in one" in text_of(api.get(f"/jobs/{two}"))
    again = seed(database, "two", "-fp", package="kept", finding={"kind": "never_worked"})
    assert (bug_of(site, again), titles(site.anonymous, "kept")) == (first, ["By hand"])

    split = api.post(f"/api/v1/bugs/{first}/split", json={"jobs": [two, again]})
    assert split.status_code == 201 and split.json()["bug"] == bug_of(site, two) != first
    assert sorted(titles(api, "kept")) == ["By hand", "two"]
    elsewhere = bug_of(site, seed(database, "one", "pf", package="apart", finding=FOUND))
    for action, body in [("split", {"jobs": [one]}), ("split", {"jobs": [two]})]:
        assert api.post(f"/api/v1/bugs/{first}/{action}", json=body).json()["field"] == "jobs"
    assert api.post(f"/api/v1/bugs/{first}/merge", json={"into": elsewhere}).status_code == 422
    api.delete(f"/api/v1/jobs/{one}")
    assert {api.get(f"/api/v1/bugs/{bug}").status_code for bug in (first, second)} == {404}


def test_the_forms_of_its_page_do_the_same(site, database):
    jobs = [seed(database, name, "pf", package="formed", finding=FOUND) for name in ("a", "b")]
    first, second = (f"/bugs/{bug_of(site, job)}" for job in jobs)
    site.client.post(f"{first}/rename", data={"title": "<b>Both</b>", "public": "yes"})
    wrong = site.client.post(f"{second}/merge", data={"into": "typed text"}, follow_redirects=True)
    assert "no known bug with that id" in wrong.text and 'value="typed text"' in wrong.text
    merged = site.client.post(f"{second}/merge", data={"into": site.url + first})
    assert merged.headers["location"] == first
    page = site.anonymous.get(first)
    assert "&lt;b&gt;Both" in page.text and "Script 2" in page.text and "Rename" not in page.text
    split = site.client.post(f"{first}/split", data={"jobs": jobs[1:]})
    assert split.headers["location"] == f"/bugs/{bug_of(site, jobs[1])}" != first


def test_a_visitor_sees_nothing_of_a_private_job_through_a_bug(site, database):
    secret = {"title": "classified", "source_url": "https://classified.test/1", "public": False}
    secret |= {"package": "veiled", "finding": FOUND | {"summary": "It is classified."}}
    private = [
        seed(database, script, "pfff", env={"CLASSIFIED": "1"}, **secret)
        for script in ("shared", "classified", "classified too")
    ]
    shared, merged, alone = (bug_of(site, job) for job in private)
    site.client.patch(f"/api/v1/bugs/{shared}", json={"title": "classified by hand"})
    public = seed(database, "shared", "pf", package="veiled", finding=FOUND)
    site.client.post(f"/api/v1/bugs/{merged}/merge", json={"into": shared}).raise_for_status()
    site.client.patch(f"/api/v1/bugs/{shared}", json={"title": "classified again"})
    assert bug_of(site, public) == shared

    def showing(client):
        pattern = "(?i)classified|" + "|".join(private)
        seen = read_everything(client, [public], "veiled", ["1", "2"], [shared, merged, alone])
        return {path for path, (_, text) in seen.items() if re.search(pattern, text)}

    assert showing(site.anonymous) == set()
    assert {f"/bugs/{shared}", f"/jobs/{public}"} <= showing(site.client)
    assert "classified" not in site.client.get(f"/api/v1/jobs/{public}/report.md").text
    assert site.anonymous.get(f"/api/v1/bugs/{shared}").json()["job_count"] == 1
    missing, hidden = (site.anonymous.get(f"/api/v1/bugs/{one}") for one in ("0", alone))
    assert (missing.status_code, missing.content) == (404, hidden.content)

    site.client.patch(f"/api/v1/jobs/{private[0]}", json={"public": True})
    site.client.patch(f"/api/v1/bugs/{shared}", json={"title": "classified!", "public": True})
    assert titles(site.anonymous, "veiled") == ["classified!"]
    revision = site.job(public)["revision"]
    site.client.patch(f"/api/v1/jobs/{private[0]}", json={"public": False})
    assert titles(site.anonymous, "veiled") == ["shared"]
    assert site.job(public)["revision"] > revision  # so the bot edits its comment


def test_a_token_changes_only_bugs_whose_jobs_are_its_own(site, database):
    bug = bug_of(site, seed(database, "theirs", "pf", package="owned", finding=FOUND))
    headers = {"Authorization": f"Bearer {TokenStore(database).create('bug-hunter')}"}
    for method, path in [("PATCH", ""), ("POST", "/merge"), ("POST", "/split")]:
        answer = site.anonymous.request(method, f"/api/v1/bugs/{bug}{path}", headers=headers)
        assert answer.status_code == 403
    form = site.anonymous.post(f"/bugs/{bug}/rename", data={"title": "Mine"}, headers=headers)
    assert form.status_code == 403 and titles(site.client, "owned") == ["theirs"]


def test_more_of_one_list_of_a_release_leaves_the_others(site, database):
    seed(database, "The fixed one", "fp", package="listed")
    for number in range(26):
        seed(database, f"bug-{number}.", "ff", package="listed")
    [more] = re.findall(
        r'rel="next" href="(.*?list=.*?)#', site.client.get("/releases/listed/2").text
    )
    page = text_of(site.client.get(more.replace("&amp;", "&")))
    assert "Fixes · 1 The fixed one" in page and "that it has · 26 bug-0." in page


def test_the_grid_folds_equal_releases_and_explains_only_the_signs_in_use(site, database):
    seed(database, "Folded", "p.pf..f..", package="folded")
    seed(database, "Avoided", "ff.------", "env.A=1 .p.......p", package="folded")
    answer = site.client.get("/grid?package=folded")
    page = text_of(answer).replace("\u2013", "-")
    assert "Folded ValueError: wrong ✓ 1 - 3 2 of 3 tested ✗ 4 - 7 2 of 4 tested 8 - 10 not" in page
    assert "All 2 No fix known 2 Fixed 0" in page and "? 3 - 10 1 of 8 tested" in page
    assert 'title="4 \u2013 7: fail\nValueError: wrong"' in answer.text
    assert "passes only with other settings" in page and "in some runs" not in page
