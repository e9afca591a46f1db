"""What a reader with no token cannot make the service keep or load."""

import asyncio
import threading
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from fastapi import Request

from bisectrix.http import application, job_changes, service
from bisectrix.http.api import cells, common
from bisectrix.http.visit import Visit
from bisectrix.model.errors import Conflict
from bisectrix.model.job import State
from bisectrix.settings import Settings
from bisectrix.store.tokens import Caller
from bisectrix_runner.contract import Lock, Wheel


@pytest.fixture
def request_of(tmp_path):
    """Makes a caller's request to a service that has no jobs."""
    settings = Settings(home=tmp_path)
    site = service.Service(settings, MagicMock(), MagicMock(), MagicMock())
    app = SimpleNamespace(state=SimpleNamespace(service=site))
    scope = {"type": "http", "method": "GET", "path": "/", "query_string": b"", "headers": []}
    return lambda name: Request(scope | {"app": app, "state": {"caller": Caller(name, True)}})


def test_a_wait_ends_when_its_client_hangs_up(monkeypatch):
    monkeypatch.setattr(job_changes, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(common, "admit", lambda _: visit)
    answers, visit = [False, False, True], MagicMock()

    async def has_hung_up():
        return answers.pop(0)

    visit.service.changes, visit.request.is_disconnected = job_changes.JobChanges(), has_hung_up
    visit.jobs.state_and_revision.return_value = State.RUNNING, 1
    asyncio.run(asyncio.wait_for(common.job_after(visit, "a", 3600), 60))
    assert not answers


def test_an_export_holds_no_gigabytes_of_local_wheels():
    def torch_at(place):
        return Lock("3.11", (Wheel("torch", "2.5.0", "t.whl", f"{place}/t.whl", None, 1 << 30),))

    cells._check_own_wheels(torch_at("https://index.test"), is_visitor=False)
    with pytest.raises(Conflict, match="bisectrix export"):
        cells._check_own_wheels(torch_at("file:///wheels"), is_visitor=False)


def test_the_page_of_our_own_fault_has_the_safety_headers(request_of):
    answer = asyncio.run(application._answer_error(request_of("person"), ZeroDivisionError()))
    assert answer.status_code == 500
    assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_a_follower_can_be_cancelled_just_as_its_job_changes(monkeypatch):
    """Otherwise a wait that runs out at that moment lasts until the job ends."""
    monkeypatch.setattr(job_changes, "_POLL_SECONDS", 3600)
    endless = job_changes.JobChanges()

    async def follow():
        async for _ in endless.follow("a"):
            pass

    async def is_cancelled_after(turns):
        follower = asyncio.create_task(follow())
        await asyncio.sleep(0.01)
        endless._wake("a")
        for _ in range(turns):
            await asyncio.sleep(0)
        follower.cancel()
        await asyncio.wait([follower], timeout=5)
        return follower.cancelled()

    assert all(asyncio.run(is_cancelled_after(turns)) for turns in range(3))


def test_one_callers_slow_requests_leave_threads_for_another(request_of):
    release = threading.Event()

    async def another_is_served():
        async def request(name, work):
            return await Visit(request_of(name)).slowly(work)

        slow = [asyncio.create_task(request("bot", release.wait)) for _ in range(40)]
        await asyncio.sleep(0)
        try:
            return await asyncio.wait_for(request("person", lambda: True), 20)
        finally:
            release.set()
            await asyncio.gather(*slow)

    assert asyncio.run(another_is_served())
