"""The real `bisectrix serve`, as a subprocess on a free loopback port."""

import os
import re
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import httpx

from bisectrix.store.database import Database
from bisectrix.store.tokens import TokenStore

BISECTRIX = str(Path(sys.executable).with_name("bisectrix"))


class Service:
    """Use as a context manager. Keywords are settings, as in `sandbox="docker", index=URL`.

    `client` sends `token`, and `anonymous` sends nothing. After `stop` or `kill`, `start` serves
    the same home on the same port. `launcher` goes before the command, as `ip netns exec` must.
    """

    def __init__(self, home, cache, *, launcher=(), token=None, **settings):
        self.home = Path(home)
        self.settings = {"home": home, "cache": cache, "port": 0, "watch_seconds": 0, **settings}
        self.process = self.url = None
        self._launcher = launcher
        self._output = self.home.with_name(self.home.name + ".stdout")
        self._log = self.home.with_name(self.home.name + ".stderr")
        self.token = token or self.new_token("tester", admin=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def environment(self):
        """For running other commands on the same home."""
        ours = {f"BISECTRIX_{name.upper()}": str(value) for name, value in self.settings.items()}
        return os.environ | ours

    @property
    def output(self):
        """What the latest start printed."""
        return self._output.read_text()

    @property
    def log(self):
        return self._log.read_text()

    def new_token(self, name, **rights):
        with closing(Database(self.home)) as database:
            return TokenStore(database).create(name, **rights)

    def sign_in_link(self, token=None):
        """A path that signs a browser in, once."""
        with closing(Database(self.home)) as database:
            return f"/login?code={TokenStore(database).create_code(token or self.token)}"

    def start(self, seconds=120):
        with self._output.open("w") as output, self._log.open("a") as log:
            command = [*self._launcher, BISECTRIX, "serve"]
            self.process = subprocess.Popen(
                command, env=self.environment, stdout=output, stderr=log
            )
        deadline = time.monotonic() + seconds
        while not (found := re.search(r"serving on (\S+:(\d+))\n", self.output)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise AssertionError(f"The service did not start:\n{self.log}")
            time.sleep(0.02)
        self.url, self.settings["port"] = found.groups()
        self.anonymous = httpx.Client(base_url=self.url, timeout=300, trust_env=False)
        self.client = httpx.Client(base_url=self.url, timeout=300, trust_env=False)
        self.client.headers["Authorization"] = f"Bearer {self.token}"

    def stop(self):
        """Gives the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        if self.url:
            self.client.close()
            self.anonymous.close()

    def submit(self, script, **options):
        """The new job's id."""
        answer = self.client.post("/api/v1/jobs", json={"script": script, **options})
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    def job(self, job_id):
        return self.client.get(f"/api/v1/jobs/{job_id}").raise_for_status().json()

    def ended(self, job_id, seconds=240):
        """The job, once it has ended."""
        answer = self.client.get(f"/api/v1/jobs/{job_id}", params={"wait": seconds})
        job = answer.raise_for_status().json()
        assert job["state"] not in ("queued", "running"), (job["progress"], self.log[-3000:])
        return job

    def run(self, script, **options):
        """Submit a job, and give it once it is done."""
        job = self.ended(self.submit(script, **options))
        assert job["state"] == "done", (job["error"], self.log[-3000:])
        return job
