"""What outlasts the service's death, and a receiver's."""

import hmac
import json
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import docker
import pytest

from bisectrix_runner.sandboxes.docker.containers import OWNER
from tests.http.toy import SCRIPT, boundary, fresh, on
from tests.support.fake_executor import until
from tests.support.service import Service


def stored_runs(service):
    with closing(sqlite3.connect(service.home / "bisectrix.db")) as database:
        return set(database.execute("SELECT key, trial, created_at FROM run"))


def containers_of(*pids):
    with closing(docker.from_env()) as engine:
        found = engine.api.containers(all=True, filters={"label": OWNER})
    return [one for one in found if int(one["Labels"][OWNER].split(".")[1]) in pids]


@pytest.mark.docker
def test_kill_9_amid_20_jobs_loses_none_and_repeats_no_run(tmp_path, shared_cache, toy_index):
    settings = {"index": toy_index.url, "sandbox": "docker", "slots": 3}
    with Service(tmp_path / "home", shared_cache, **settings) as site:
        grids = [site.submit(fresh(), **on("1.2", "1.3")) for _ in range(19)]
        bisection = site.submit(fresh(), python="3.11", range=">=1.2,<=1.3", stop_at="first-bad")
        killed = site.process.pid
        until(lambda: len(stored_runs(site)) >= 8 and containers_of(killed), 200)
        site.kill()
        before = stored_runs(site)

        site.start()
        assert "/login" not in site.output
        jobs = [site.ended(job_id) for job_id in (*grids, bisection)]
        after = stored_runs(site)
        restarted = site.process.pid
        assert containers_of(killed) == []

    assert containers_of(restarted) == []  # not even one that was started ahead of need
    assert before < after
    for job in jobs[:-1]:
        assert [(c["verdict"], c["runs"]) for c in job["cells"]] == [("pass", 1), ("fail", 1)]
        assert job["stats"]["runs_executed"] == 2
    assert boundary(jobs[-1]) == ["1.2", "1.3", None]
    assert sum(job["stats"]["runs_executed"] for job in jobs) == len(after)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()
        self.server.got.append((status, self.path, self.headers, body))

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.got = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.bubblewrap
def test_a_signed_callback_outlasts_an_outage_and_a_restart(
    tmp_path, shared_cache, toy_index, receiver
):
    host = f"127.0.0.1:{receiver.server_port}"
    settings = {"callback_hosts": host, "callback_secret": "a key", "sandbox": "bubblewrap"}
    with Service(tmp_path / "home", shared_cache, index=toy_index.url, **settings) as site:
        for refused in (f"http://localhost:{receiver.server_port}/", f"http://me:secret@{host}/"):
            body = {"script": SCRIPT, "callback_url": refused}
            assert site.client.post("/api/v1/jobs", json=body).json()["field"] == "callback_url"
        receiver.status = 307
        job = site.run(SCRIPT, callback_url=f"http://{host}/hook", **on("1.3"))
        until(lambda: receiver.got, 60)
        site.kill()
        receiver.status = 200
        site.start()
        until(lambda: receiver.got[-1][0] == 200, 60)
        _, _, headers, body = receiver.got[-1]
        assert json.loads(body) == job
        signature = hmac.new(b"a key", body, "sha256").hexdigest()
        assert headers["X-Bisectrix-Signature-256"] == f"sha256={signature}"

        # A revised job is sent again, as another delivery.
        site.client.patch(f"/api/v1/jobs/{job['id']}", json={"expect": "wrong"})
        until(lambda: json.loads(receiver.got[-1][3])["request"]["expect"], 60)
        assert site.stop() == 0
    assert {path for _, path, _, _ in receiver.got} == {"/hook"}
    taken = [
        headers["X-Bisectrix-Delivery"] for status, _, headers, _ in receiver.got if status == 200
    ]
    assert len(taken) == len(set(taken)) == 2
