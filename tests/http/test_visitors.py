"""What someone without a token can read."""

import re
import subprocess

import pytest

from bisectrix.bundled import examples
from bisectrix.model.notes import ForOperator
from tests.http.routes import paths, read_everything, routes
from tests.http.seeded import seed
from tests.http.toy import SCRIPT, fresh, on, text_of
from tests.support.cli import Cli
from tests.support.service import BISECTRIX

pytestmark = pytest.mark.bubblewrap
FOUND = {"last_good": "1", "first_bad": "2"}


def holding(answers, pattern):
    return sorted(path for path, (_, text) in answers.items() if re.search(pattern, text))


def test_no_route_shows_a_visitor_anything_of_a_private_job(site, database, tmp_path):
    about = {"title": "classified", "env": {"CLASSIFIED": "1"}, "error": "KeyError: classified"}
    about |= {"finding": FOUND | {"summary": "It is classified."}, "public": False}
    # The first has the script of a public job, and so the same row of the grid.
    public = seed(database, "shared", "pf", package="open", finding=FOUND)
    private = [
        seed(database, "shared", "pff", package="open", **about),
        seed(database, "alone", "pf", package="classified", **about),
    ]
    cli = Cli(tmp_path, **site.settings)
    script = cli.script("import toy\nprint('classified')\nassert toy.ANSWER == 42\n")
    private.append(cli.json("grid", script, "--axis", "toy=1.2,1.3", "--python", "3.11")["id"])
    running = site.submit("import time, toy\ntime.sleep(100)", title="classified", **on("1.2"))
    secret = "(?i)" + "|".join(["classified", running, *private])
    try:
        while '<span class="spinner"' not in site.client.get("/runners").text:
            assert site.job(running)["state"] in ("queued", "running")
        seen = read_everything(site.anonymous, [public, running, *private], "open", ["1", "2"])
    finally:
        site.client.post(f"/api/v1/jobs/{running}/cancel")
    # A page repeats its own address in the link to sign in.
    seen = {path: (s, re.sub(r'href="/login[^"]*"', "", text)) for path, (s, text) in seen.items()}
    assert holding(seen, secret) == []
    assert {status for path, (status, _) in seen.items() if re.search(secret, path)} == {404}
    assert {"/", "/api/v1/jobs", f"/jobs/{public}", "/grid?package=open&from=1&to=2"} <= {
        *holding(seen, public)
    }
    assert len(holding(read_everything(site.client, private, "open", ["1", "2"]), secret)) > 30

    for path in ("/api/v1/jobs?q=classified", "/api/v1/grid?package=open&q=classified"):
        assert public not in site.anonymous.get(path).text
        assert not re.search("|".join(private), site.anonymous.get(path).text)
    assert site.anonymous.get("/api/v1/grid?package=open").json()["releases"] == ["1", "2"]
    missing, hidden = (site.anonymous.get(f"/api/v1/jobs/{one}") for one in ("0", private[0]))
    assert missing.content == hidden.content
    values = {"id": private[:1], "number": [1]}
    for method, route in routes():
        if method != "GET" and route != "/login":
            assert site.anonymous.request(method, paths(route, values)[0]).status_code == 401, route


def test_a_job_is_published_and_taken_back_by_each_way(site, database):
    job_id = seed(database, "to publish", "pf", package="later", finding=FOUND, public=False)

    def is_seen():
        rows = site.anonymous.get("/api/v1/grid?package=later").json()["rows"]
        assert bool(rows) == site.anonymous.get(f"/jobs/{job_id}").is_success
        assert bool(rows) == site.job(job_id)["public"]
        return bool(rows)

    def command(*more):
        variables = site.environment | {"BISECTRIX_TOKEN": site.token}
        subprocess.run([BISECTRIX, "publish", job_id, *more], env=variables, check=True)

    assert not is_seen()
    patched = site.client.patch(f"/api/v1/jobs/{job_id}", json={"public": True}).json()
    assert is_seen() and patched["state"] == "done"
    command("--undo")
    assert not is_seen()
    command("--server", site.url)
    assert is_seen()
    site.client.post(f"/jobs/{job_id}/public", data={"public": "no"})
    assert not is_seen()


def test_a_visitors_event_stream_ends_when_the_job_is_made_private(site):
    job_id = site.submit("import time, toy; time.sleep(100)", public=True, **on("1.2"))
    job = f"/api/v1/jobs/{job_id}"
    try:
        with site.anonymous.stream("GET", f"{job}/events") as stream:
            lines = stream.iter_lines()
            next(lines)
            site.client.patch(job, json={"public": False})
            assert "event: deleted" in list(lines)
    finally:
        site.client.post(f"{job}/cancel")


def test_a_visitor_gets_nothing_that_is_for_the_operator(site, database, bisected):
    notes = ["The budget ran out.", ForOperator("The backroom runner is slow.")]
    finding = FOUND | {"summary": "Found. Ask backroom.", "advice": "Ask backroom.", "notes": notes}
    options = {"own_repo": "/backroom/clone", "callback_url": "https://backroom.test/done"}
    job_id = seed(database, "with notes", "pf", package="noted", finding=finding, **options)
    seen = read_everything(site.anonymous, [job_id], "noted", ["1", "2"])
    assert holding(seen, "backroom") == []
    assert f"/api/v1/jobs/{job_id}/report.md" in holding(seen, "The budget ran out")
    assert site.job(job_id)["finding"]["notes"] == notes
    # The wheels of this index are behind a password.
    assert site.anonymous.get(f"/api/v1/jobs/{bisected['id']}/cells/1/export.tar.gz").is_error


def test_only_an_unchanged_example_is_public_by_itself_and_the_form_says_so(site):
    [example] = [one for one in examples() if one.name == "packaging-epoch-wildcard"]
    script = example.options["script"]
    for fields, readers in [
        ({"script": script}, "Anyone"),
        ({"script": script, "public": "False"}, "Only people with a token"),
        ({"script": script, "title": "As our customer saw it"}, "Only people with a token"),
        ({"script": f"{script}print(1)\n"}, "Only people with a token"),
        ({"script": SCRIPT, "public": "True"}, "Anyone"),
    ]:
        assert re.search(
            f"{readers}.{{0,30}} will see", text_of(site.client.post("/new/preview", data=fields))
        )
    page = site.client.post("/new", data={"script": fresh(), "public": "True", "range": "1.2"})
    assert site.ended(page.headers["location"].removeprefix("/jobs/"))["public"]
