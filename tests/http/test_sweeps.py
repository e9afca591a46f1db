"""A sweep on a service: its routes, its pages, and who may see or change it."""

import json
import subprocess

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from tests.http.toy import SCRIPT
from tests.support.service import BISECTRIX

pytestmark = pytest.mark.bubblewrap
SWEEPS = "/api/v1/sweeps"
SECRET = "hf_" + "qLmV7" * 7


def started(site, reports, wait=200, **options):
    body = {"reports": reports, **options}
    answer = site.client.post(SWEEPS, json=body, params={"wait": wait})
    assert answer.status_code == 202, answer.text
    return answer.json()


def test_a_sweep_is_private_and_a_visitor_sees_only_its_public_jobs(site):
    name = f"@someone <b>#1|{SECRET}"
    reports = [{"report": name, "body": "It is broken."}, {"report": "b", "body": "So is this."}]
    private, public = (started(site, reports, public=one) for one in (None, True))
    assert [row["status"] for row in private["rows"]] == ["needs_information"] * 2

    def read(client, sweep):
        paths = [f"{SWEEPS}/{sweep['id']}{end}" for end in ("", "/table.md", "/table.csv")]
        return [client.get(path) for path in [*paths, f"/sweeps/{sweep['id']}"]]

    assert {answer.status_code for answer in read(site.anonymous, private)} == {404}
    listed = site.anonymous.get("/sweeps").text
    assert public["id"] in listed and private["id"] not in listed
    answers = read(site.anonymous, public)
    assert all("someone" in one.text and SECRET not in one.text for one in answers)
    assert "<code>@someone</code>" in MarkdownIt().enable("table").render(answers[1].text)
    assert "<b>#1" not in answers[3].text

    first, second = (f"/api/v1/jobs/{row['job']}" for row in public["rows"])
    site.client.patch(first, json={"public": False})
    assert not any("someone" in one.text for one in read(site.anonymous, public))
    site.client.delete(second)
    assert len(site.client.get(f"{SWEEPS}/{public['id']}").json()["rows"]) == 1


def test_it_keeps_to_the_queues_limit_and_only_its_owner_stops_it(site):
    def endless(names):
        script = "import time, toy; time.sleep(100)"
        return [{"report": name, "script": script, "python": "3.11"} for name in names]

    labelled = {"reports": endless("a"), "labels": ["bug"]}
    assert "label is for a repository" in site.client.post(SWEEPS, json=labelled).text
    assert "takes 4 reports" in site.client.post(SWEEPS, json={"reports": endless("abcde")}).text
    sweep = started(site, endless("abc"), 0)
    path, other = f"{SWEEPS}/{sweep['id']}", {"Authorization": f"Bearer {site.new_token('other')}"}
    try:
        again = started(site, endless("abc"), 0)
        assert [row["job"] for row in again["rows"]] == [row["job"] for row in sweep["rows"]]
        assert site.client.post(SWEEPS, json={"reports": endless("de")}).status_code == 429
        assert site.anonymous.post(f"{path}/cancel", headers=other).status_code == 403
        assert site.anonymous.delete(path, headers=other).status_code == 403
    finally:
        assert site.client.post(f"{path}/cancel").json()["running"] == 0
    site.client.delete(path)
    assert site.client.get(path).status_code == 404


def test_reports_can_share_a_file_with_a_secret_which_is_not_kept(site):
    sha256 = site.client.post("/api/v1/files", content=f"token = {SECRET}\n").json()["sha256"]
    reports = [
        {"report": name, "script": SCRIPT, "python": "3.11", "range": "<1.2"} for name in "ab"
    ]
    rows = started(site, reports, attachments={"a.txt": sha256})["rows"]
    assert all(row["job"] for row in rows), rows
    assert not (site.home / "files" / sha256).exists()


def test_the_page_says_which_report_was_not_utf8(site):
    reports = {"western.txt": "Café is broken.".encode("cp1252"), "plain.md": "So is é.".encode()}
    files = [("reports", pair) for pair in reports.items()]
    page = site.client.post("/sweeps", files=files, follow_redirects=True)
    assert "western.txt is not UTF-8" in page.text and "plain.md is not" not in page.text
    western, _ = site.client.get(f"/api/v1{page.url.path}").json()["rows"]
    assert western["warning"] in site.job(western["job"])["notes"]


def test_the_command_can_use_a_service(site, tmp_path):
    (tmp_path / "a.md").write_text(f"toy 1.4 is wrong.\n\n```python\n{SCRIPT}```\n")
    command = [BISECTRIX, "sweep", "a.md", "--server", site.url, "--python", "3.11", "--json"]
    variables = site.environment | {"BISECTRIX_TOKEN": site.token}
    (row,) = json.loads(subprocess.check_output(command, env=variables, cwd=tmp_path))
    assert row["status"] == "fixed" and site.job(row["job"])["finding"]["kind"] == "reproduced"


@pytest.mark.browser
def test_the_page_starts_one_and_follows_it(open_page):
    page = open_page()
    page.goto("/sweeps")
    page.get_by_label("repository").fill("no repository")
    page.get_by_role("button", name="Start the sweep").click()
    expect(page.get_by_role("alert")).to_contain_text("Write OWNER/NAME")
    assert "draft=" in page.url  # so a reload does not send the form again
    page.get_by_label("repository").fill("")
    report = {"name": "a.md", "mimeType": "text/plain", "buffer": b"\xef\xbb\xbfIt is broken.\r\n"}
    page.get_by_label("Or files").set_input_files(report)
    page.get_by_role("button", name="Start the sweep").click()
    expect(page.get_by_role("row").last).to_contain_text("Could you post a short script")
