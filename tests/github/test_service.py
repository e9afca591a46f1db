"""From a signed delivery to a comment, through the real service and a real sandbox."""

import json
import os
import re
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

from tests.github.samples import attach, commented, labeled
from tests.support.cli import Cli
from tests.support.github import SECRET, payload, signed
from tests.support.service import Service
from tests.support.widget import REPORT, publish

pytestmark = pytest.mark.bubblewrap
WORKFLOW = Path(__file__).parents[2] / "action/with-a-service.yml"
ANSWER = "Passes on widget 1.0, fails from 1.1"


@pytest.fixture
def service(tmp_path, shared_cache, index, github, as_app):
    publish(index, "0.9 pass, 1.0 pass, 1.1 fail, 1.2 fail")
    settings = {name: value for name, value in as_app.items() if value}
    with Service(
        tmp_path / "home",
        shared_cache,
        index=index.url,
        sandbox="bubblewrap",
        private=True,
        public_url="https://bisectrix.example",
        github_api=github.url,
        github_webhook_secret=SECRET,
        **settings,
    ) as service:
        yield service


def deliver(service, data):
    response = service.anonymous.post("/webhooks/github", **signed(data))
    assert (response.status_code, response.json()) == (202, {"delivery": "stored"})


def comment_saying(github, words):
    deadline = time.monotonic() + 200
    while not any(words in text for text in github.said()):
        assert time.monotonic() < deadline, github.said()
        time.sleep(0.05)
    (text,) = github.said()
    return text


def first_line(github):
    (text,) = github.said()
    return text.splitlines()[0]


def test_a_report_becomes_one_comment_that_follows_new_releases(service, github, index, tmp_path):
    github.fail("*", "comments", 503, times=1000)
    deliver(service, labeled())
    service.kill()
    github.faults.clear()
    service.start()
    text = comment_saying(github, ANSWER)
    assert ANSWER in text.splitlines()[0]
    shown = re.sub(r"(?s)```diff.*?```", "", text.partition("<details>")[0])
    assert len(shown.splitlines()) < 20
    assert re.search(r"\(https://bisectrix\.example/jobs/\w+\)", text)

    cli = Cli(tmp_path, **service.settings)
    publish(index, "1.3 pass")
    beside_the_service = cli.run("watch", "--once").stdout
    assert f"was: {ANSWER}.\n  now: {ANSWER}, fixed in 1.3." in beside_the_service
    assert f"{ANSWER}, fixed in 1.3." in first_line(github)
    grid = service.client.get("/api/v1/grid", params={"package": "widget"}).json()
    (row,) = grid["rows"]
    assert ("1.3", "pass") in [(cell["axes"]["widget"], cell["verdict"]) for cell in row["cells"]]

    service.stop()
    publish(index, "1.4 fail")
    assert "1 run on new releases" in cli.run("watch", "--once").stdout
    assert "came back in 1.4" in first_line(github)
    assert github.writes().count("POST") == 1


@pytest.fixture
def proxy(service):
    """The address of a proxy that answers the first wait and the first report with a 502 page."""
    faults = ["?wait=", "report.md"]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if faults and faults[0] in self.path:
                faults.pop(0)
                status, body = 502, b"<html>Bad Gateway</html>\n"
            else:
                url, how = service.url + self.path, {"timeout": 60, "trust_env": False}
                answer = httpx.request(
                    self.command, url, headers=dict(self.headers), content=sent, **how
                )
                status, body = answer.status_code, answer.content
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
    assert not faults


def test_the_documented_workflow_outlasts_a_502_and_runs_no_text(service, github, proxy, tmp_path):
    commands = WORKFLOW.read_text().partition("run: |\n")[2]
    assert "${{" not in commands
    title, link = '"; touch ran; $(touch ran)', attach(github, "data.csv", b"1,2")
    event = payload("labeled", f"{title}\n\n{REPORT}{link}", issue={"title": title})
    (tmp_path / "event.json").write_text(json.dumps(event))
    variables = {
        "API": f"{proxy}/api/v1",
        "TOKEN": service.token,
        "ISSUE": event["issue"]["html_url"],
        "GITHUB_EVENT_PATH": "event.json",
        "GITHUB_RUN_ID": "1",
        "no_proxy": "*",
    }
    script = f'gh() {{ cat "${{@: -1}}"; }}\n{commands}'
    posted = subprocess.check_output(
        ["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=os.environ | variables
    )
    assert ANSWER in posted.decode().splitlines()[0] and not (tmp_path / "ran").exists()
    [listed] = service.client.get("/api/v1/jobs").json()["jobs"]
    assert listed["public"] and service.job(listed["id"])["request"]["files"] == {"data.csv": "1,2"}


def test_a_start_takes_a_missed_delivery_and_the_form_fetches_a_linked_file(service, github):
    service.stop()
    github.record_delivery(commented("/bisect --nonsense"), 502)
    service.start()
    comment_saying(github, "--nonsense")
    body = REPORT + attach(github, "data.csv", b"1,2")
    assert "Beside it: data.csv" in service.client.post("/new/preview", data={"script": body}).text
