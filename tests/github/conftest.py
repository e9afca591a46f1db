"""The bot's parts on a real database, moved a round at a time. A test ends the jobs itself."""

import asyncio
import shutil
import threading
from contextlib import ExitStack, closing

import httpx
import pytest
from fastapi import FastAPI, HTTPException

from bisectrix import background
from bisectrix.app import App
from bisectrix.github import outbox
from bisectrix.github.client import GitHubClient
from bisectrix.github.inbox import Inbox
from bisectrix.github.outbox import Outbox
from bisectrix.http import problems
from bisectrix.http.webhook import router_for
from bisectrix.model.job import State
from bisectrix.settings import Settings
from bisectrix.store.database import Database
from bisectrix.store.issues import IssueStore
from tests.support.github import APP_ID, SECRET, GitHub, signed, write_app_key
from tests.support.wheels import build_wheel


class Rig:
    def __init__(self, github, defaults):
        self.github = github
        self._defaults = defaults
        self._stack = ExitStack()

    def start(self, **changes):
        """Again, for a restart: only the database is kept."""
        self.stop()
        self.settings = settings = Settings(**self._defaults | changes)
        self.app = app = self._stack.enter_context(App(settings))
        self.jobs = app.jobs
        client = self._stack.enter_context(closing(GitHubClient(settings)))
        self.inbox = Inbox(settings, IssueStore(app.database), app.jobs, client)
        self.outbox = Outbox(settings, IssueStore(app.database), app.jobs, client)
        self.server = FastAPI()
        self.server.include_router(router_for(settings, self.inbox.store))
        self.server.add_exception_handler(HTTPException, lambda _, error: problems.document(error))
        return self

    def stop(self):
        self._stack.close()

    def send(self, delivery):
        client = httpx.AsyncClient(transport=httpx.ASGITransport(self.server))
        return asyncio.run(client.post("http://service/webhooks/github", **delivery))

    def post(self, data, **how):
        return self.send(signed(data, **how))

    def deliver(self, data, **how):
        response = self.post(data, **how)
        assert response.status_code == 202, response.text
        self.turn()
        return response.json()["delivery"]

    def turn(self, rounds=1):
        for _ in range(rounds):
            self.inbox.work(threading.Event())
            self.outbox.work(threading.Event())

    def all_jobs(self):
        """Oldest first."""
        return [self.jobs.store.get(one.id) for one in reversed(self.jobs.store.newest(100))]

    def progress(self, doing):
        job_id = self.all_jobs()[-1].id
        self.jobs.store.start(job_id)
        self.jobs.store.publish(job_id, {"progress": {"doing": doing}})
        self.turn()

    def answer(self, summary):
        job_id = self.all_jobs()[-1].id
        self.jobs.store.start(job_id)
        self.jobs.store.finish(
            job_id, State.DONE, finding={"kind": "regression", "summary": summary}
        )
        self.turn()


@pytest.fixture
def github():
    with GitHub() as server:
        yield server


@pytest.fixture(scope="session")
def app_key(tmp_path_factory):
    path = tmp_path_factory.mktemp("key") / "app.pem"
    return path, write_app_key(path)


@pytest.fixture
def as_app(github, app_key):
    """The settings of an App that `github` knows."""
    path, github.app_key = app_key
    return {"github_token": None, "github_app_id": APP_ID, "github_private_key": path}


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    Database(home).close()
    return home


@pytest.fixture
def rig(tmp_path, github, shared_cache, migrated_home, monkeypatch):
    monkeypatch.setattr(background, "_FIRST_RETRY_SECONDS", 0)
    for pause in ("_BETWEEN_WRITES", "_BETWEEN_PROGRESS", "_BETWEEN_PROGRESS_OF_ISSUE"):
        monkeypatch.setattr(outbox, pause, 0)
    shutil.copytree(migrated_home, tmp_path / "home")
    for version in ("1.0", "1.1"):
        build_wheel(tmp_path / "wheels", "widget", version)
    defaults = {
        "home": tmp_path / "home",
        "cache": shared_cache,
        "index": str(tmp_path / "wheels"),
        "sandbox": "none",  # nothing serves the queue, so nothing is run
        "public_url": "https://bisectrix.example/",
        "github_api": github.url,
        "github_token": github.token,
        "github_webhook_secret": SECRET,
    }
    rig = Rig(github, defaults).start()
    yield rig
    rig.stop()
