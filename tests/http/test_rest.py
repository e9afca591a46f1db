"""A bot's day with the REST API."""

import io
import json
import subprocess
import tarfile

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.http.toy import INDEX_PASSWORD, RELEASES, SCRIPT, boundary, fresh, on, text_of
from tests.support.fake_executor import until
from tests.support.service import BISECTRIX

pytestmark = pytest.mark.bubblewrap
SLEEPER = "import time, toy\ntime.sleep(100)\n"


def cell_path(job, release):
    number = next(cell["number"] for cell in job["cells"] if cell["axes"]["toy"] == release)
    return f"/jobs/{job['id']}/cells/{number}"


def test_a_bisection_has_its_finding_report_and_badge(site, bisected):
    assert boundary(bisected) == ["1.2", "1.3", "1.6"]
    path = f"/api/v1/jobs/{bisected['id']}"
    report = site.anonymous.get(f"{path}/report.md")
    assert report.headers["content-type"].startswith("text/markdown")
    assert "1.3" in report.text.splitlines()[0]
    assert f"{site.url}/jobs/{bisected['id']}" in report.text
    badge = site.anonymous.get(f"{path}/badge.svg")
    assert badge.headers["content-type"] == "image/svg+xml"
    assert "fails from 1.3" in badge.text
    assert site.anonymous.head(f"{path}/badge.svg").status_code == 200


def test_one_plain_curl_submits_and_waits(site, bisected):
    body = json.dumps({"script": SCRIPT, "python": "3.11"})
    command = ["curl", "-sS", "--noproxy", "*", "-H", f"Authorization: Bearer {site.token}"]
    job = json.loads(
        subprocess.check_output([*command, "-d", body, f"{site.url}/api/v1/jobs?wait=200"])
    )
    assert boundary(job) == boundary(bisected)
    assert job["stats"]["runs_executed"] <= 5, "only the sides of the boundaries run again"


def test_a_retry_with_the_same_key_gets_the_same_job(site):
    def post(script):
        body = {"script": script, **on("1.2")}
        return site.client.post("/api/v1/jobs", json=body, headers={"Idempotency-Key": "retry"})

    first, second = post(SCRIPT), post(SCRIPT)
    assert first.status_code == second.status_code == 202
    assert first.headers["location"] == f"/api/v1/jobs/{second.json()['id']}"
    assert post(fresh()).status_code == 409
    site.ended(first.json()["id"])


def test_events_follow_a_job_to_its_end(site):
    job_id = site.submit(fresh("import time, toy\ntime.sleep(0.3)\n"), **on("1.2", "1.3"))
    lines = site.client.get(f"/api/v1/jobs/{job_id}/events").text.splitlines()
    names = [line.removeprefix("event: ") for line in lines if line.startswith("event: ")]
    jobs = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]
    assert names == [job["state"] for job in jobs]
    assert names.index("done") == len(names) - 1
    assert len(jobs[-1]["cells"]) == 2


def test_a_wait_that_runs_out_gives_the_job_and_cancelling_ends_it(site):
    path = f"/api/v1/jobs/{site.submit(SLEEPER, **on('1.2'))}"
    assert site.client.get(path, params={"wait": 0.2}).json()["state"] in ("queued", "running")
    until(lambda: "running" in text_of(site.client.get("/runners")).split("Queue")[0], 100)
    assert site.client.patch(path, json={"expect": "x"}).status_code == 409
    assert site.client.post(f"{path}/cancel").json()["state"] == "cancelled"
    until(lambda: "Idle" in site.client.get("/runners").text, 60)


def test_the_list_is_paged_newest_first(site, bisected):
    newest = [site.run(SCRIPT, **on("1.2"))["id"] for _ in range(2)][::-1]
    first = site.client.get("/api/v1/jobs?limit=1&package=Toy&state=done").json()
    second = site.client.get(first["next"]).json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == newest
    assert site.anonymous.get("/api/v1/jobs?package=another").json() == {"jobs": [], "next": None}


def test_a_cell_has_its_log_lock_and_timing(site, bisected):
    found = site.anonymous.get("/api/v1" + cell_path(bisected, "1.3")).json()
    assert found["cell"]["verdict"] == "fail"
    assert {w["name"]: w["version"] for w in found["lock"]["wheels"]} == {
        "toy": "1.3",
        "cog": "2.0",
        "packaging": "22.0",
    }
    assert len(found["runs"]) == found["cell"]["runs"]
    assert found["runs"][0]["stdout"] == "asking\n"
    assert "the answer is wrong" in found["runs"][0]["stderr"]
    assert found["runs"][0]["seconds"] > 0


def test_a_cell_is_exported_and_nothing_shows_the_password_of_the_index(site, bisected):
    path = cell_path(bisected, "1.3")
    packed = site.client.get(f"/api/v1{path}/export.tar.gz").content
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        files = {entry.name: archive.extractfile(entry).read() for entry in archive}
    assert files["work/repro.py"].decode() == SCRIPT
    assert b"FROM " in files["Dockerfile"]
    job = f"/jobs/{bisected['id']}"
    paths = [path, job, f"/api/v1{path}", f"/api/v1{job}", f"/api/v1{job}/report.md", "/runners"]
    shown = [site.client.get(path).raise_for_status().content for path in paths]
    misspelt = site.client.post("/api/v1/jobs", json={"script": SCRIPT, "package": "toyy"})
    assert misspelt.status_code == 422
    for content in (*files.values(), *shown, misspelt.content, site.log.encode()):
        assert INDEX_PASSWORD.encode() not in content


def test_an_overrule_moves_the_finding_and_says_who(site, bisected):
    job = site.run(SCRIPT, python="3.11")
    path = f"/api/v1{cell_path(job, '1.3')}/overrule?wait=200"
    ruled = site.client.put(path, json={"verdict": "pass", "reason": "Meant so"}).json()
    assert boundary(ruled) == ["1.3", "1.4", "1.6"]
    page = text_of(site.client.get(f"/jobs/{job['id']}"))
    assert "tester overruled toy 1.3, python 3.11 to pass: Meant so" in page
    assert boundary(site.client.delete(path).json()) == ["1.2", "1.3", "1.6"]


def test_another_expect_judges_the_stored_runs_again(site):
    job = site.run(fresh("import toy\nprint('answer', toy.ANSWER)\n"), **on("1.2", "1.3"))
    assert [cell["verdict"] for cell in job["cells"]] == ["pass", "pass"]
    path = f"/api/v1/jobs/{job['id']}?wait=200"
    revised = site.client.patch(path, json={"expect": "answer 41"}).json()
    assert [cell["verdict"] for cell in revised["cells"]] == ["pass", "fail"]
    assert revised["stats"]["runs_executed"] == job["stats"]["runs_executed"]
    assert "tester changed expect to answer 41" in revised["notes"]


def test_triage_bisects_a_report_or_says_what_to_ask_for(site, bisected):
    def triage(body):
        answer = site.client.post("/api/v1/triage?wait=200", json={"body": body, "python": "3.11"})
        assert answer.status_code == 202, answer.text
        return answer.json()

    assert boundary(triage(f"This fails:\n\n```python\n{SCRIPT}```\n")) == boundary(bisected)
    assert triage("It is broken, please fix it.")["finding"]["kind"] == "inconclusive"


def test_a_job_of_the_command_line_is_served_too(site, bisected, tmp_path):
    (tmp_path / "repro.py").write_text(SCRIPT)
    command = [BISECTRIX, "bisect", tmp_path / "repro.py", "--python", "3.11", "--json"]
    job = json.loads(subprocess.check_output(command, env=site.environment))
    assert site.job(job["id"])["finding"] == job["finding"]


def test_a_deleted_job_leaves_nothing_behind(site):
    secret = "pasted-by-mistake-4471"
    script = f"import toy\nraise ValueError('{secret}')\n"
    job = site.run(script, title=secret, env={"TEXT": secret}, **on("1.2"))

    def files_with_it():
        files = [path for path in site.home.rglob("*") if path.is_file()]
        return [path.name for path in files if secret.encode() in path.read_bytes()]

    assert files_with_it()
    assert site.client.delete(f"/api/v1/jobs/{job['id']}").status_code == 204
    for path in (f"/api/v1/jobs/{job['id']}", "/api/v1" + cell_path(job, "1.2")):
        assert site.client.get(path).status_code == 404
    assert site.client.get(f"/api/v1/grid?package=toy&q={secret}").json()["rows"] == []
    assert files_with_it() == []
    assert secret not in site.log


def test_jobs_with_one_script_are_one_row_of_the_grid(site):
    script = fresh()
    site.run(script, **on("1.2"))
    site.run(script, title="Merged row", source_url="https://example.org/1", **on("1.3"))
    grid = site.client.get("/api/v1/grid?package=toy&q=merged+row").json()
    [row] = grid["rows"]
    assert (row["title"], row["source_url"]) == ("Merged row", "https://example.org/1")
    assert [(c["axes"]["toy"], c["verdict"]) for c in row["cells"]] == [
        ("1.2", "pass"),
        ("1.3", "fail"),
    ]
    assert {"1.2", "1.3"} <= set(grid["releases"]) <= set(RELEASES)


def test_health_metrics_and_the_log_are_for_programs(site, bisected):
    assert site.anonymous.get("/healthz").json()["status"] == "ok"
    families = text_string_to_metric_families(site.anonymous.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    jobs = {s.labels["state"]: s.value for s in samples if s.name == "bisectrix_jobs"}
    assert jobs["done"] >= 1
    assert "/api/v1/jobs/{id}" in {sample.labels.get("route") for sample in samples}
    lines = [json.loads(line) for line in site.log.splitlines()]
    submission = {"method": "POST", "path": "/api/v1/jobs", "status": 202, "caller": "tester"}
    assert any(submission.items() <= line.items() for line in lines)
