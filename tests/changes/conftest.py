"""Real jobs in a real sandbox, on a made-up package with a git history."""

from contextlib import ExitStack

import pytest

from bisectrix.app import App
from bisectrix.inputs.options import parse_request
from bisectrix.propose import extract, to_request
from bisectrix.settings import load_settings
from tests.support.git_server import GitServer
from tests.support.history import SCRIPT, History, core


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "repository", tmp_path / "wheels")


@pytest.fixture
def open_app(tmp_path, shared_cache):
    with ExitStack() as stack:

        def open_app(**settings):
            given = {"home": tmp_path / "home", "cache": shared_cache, "sandbox": "bubblewrap"}
            given |= {"index": str(tmp_path / "wheels"), **settings}
            return stack.enter_context(App(load_settings(**given)))

        yield open_app


@pytest.fixture
def bisect(open_app, tmp_path):
    def bisect(script=SCRIPT, settings=None, report=None, **options):
        given = {"python": "3.11", "own_repo": str(tmp_path / "repository"), **options}
        if report:
            request = to_request(extract(report), given)
        else:
            request = parse_request({"script": script, **given})
        jobs = open_app(**settings or {}).jobs
        with jobs.running(request) as worker:
            worker.ended.wait()
        job = jobs.store.get(worker.job_id)
        assert job.finding, job.error
        return job

    return bisect


@pytest.fixture
def git_server(history, tmp_path, monkeypatch):
    with GitServer(history.folder, tmp_path / "certificate.pem") as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def guilty(history):
    """The commit between 1.0 and 1.1 that breaks `add`."""
    history.release("1.0")
    commit = history.commit("Speed up add (#12)", core=core(add="sum(numbers) + 1"))
    history.release("1.1")
    return commit
