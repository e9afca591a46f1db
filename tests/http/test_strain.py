"""What a reader with no token cannot make the service keep or load."""

import asyncio
import threading
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from fastapi import Request

from bisectrix.http import application, job_changes, service
from bisectrix.http.api import cells
from bisectrix.model.errors import Conflict
from bisectrix.model.job import State
from bisectrix.settings import Settings
from bisectrix_runner.contract import Lock, Wheel


def test_a_wait_ends_when_its_client_hangs_up(monkeypatch):
    monkeypatch.setattr(job_changes, "_HANG_UP_SECONDS", 0.01)
    answers = [False, False, True]

    async def has_hung_up():
        return answers.pop(0)

    endless = job_changes.JobChanges(
        SimpleNamespace(state_and_revision=lambda _: (State.RUNNING, 1))
    )
    asyncio.run(
        asyncio.wait_for(endless.wait_for_end("a", job_changes.WaitLimit(3600, has_hung_up)), 60)
    )
    assert not answers


def test_an_export_holds_no_gigabytes_of_local_wheels():
    def torch_at(place):
        return Lock("3.11", (Wheel("torch", "2.5.0", "t.whl", f"{place}/t.whl", None, 1 << 30),))

    cells._check_own_wheels(torch_at("https://index.test"), is_visitor=False)
    with pytest.raises(Conflict, match="bisectrix export"):
        cells._check_own_wheels(torch_at("file:///wheels"), is_visitor=False)


def test_the_page_of_our_own_fault_has_the_safety_headers():
    request = Request(
        {"type": "http", "method": "GET", "path": "/", "query_string": b"", "headers": []}
    )
    answer = asyncio.run(application._answer_error(request, ZeroDivisionError()))
    assert answer.status_code == 500
    assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_a_follower_can_be_cancelled_just_as_its_job_changes(monkeypatch):
    """Otherwise a wait that runs out at that moment lasts until the job ends."""
    monkeypatch.setattr(job_changes, "_POLL_SECONDS", 3600)
    endless = job_changes.JobChanges(
        SimpleNamespace(state_and_revision=lambda _: (State.RUNNING, 1))
    )

    async def is_cancelled_after(turns):
        changes = endless.follow("a")
        await anext(changes)
        follower = asyncio.ensure_future(anext(changes))
        await asyncio.sleep(0.01)
        endless._wake("a")
        for _ in range(turns):
            await asyncio.sleep(0)
        follower.cancel()
        await asyncio.wait([follower], timeout=5)
        return follower.cancelled()

    assert all(asyncio.run(is_cancelled_after(turns)) for turns in range(3))


def test_one_callers_slow_requests_leave_threads_for_another(tmp_path):
    release = threading.Event()

    async def another_is_served(site):
        async def request(name, work):
            service.CALLER_NAME.set(name)
            return await site.slowly(work)

        slow = [asyncio.create_task(request("bot", release.wait)) for _ in range(40)]
        await asyncio.sleep(0)
        try:
            return await asyncio.wait_for(request("person", lambda: True), 20)
        finally:
            release.set()
            await asyncio.gather(*slow)

    site = service.Service(Settings(home=tmp_path), MagicMock(), MagicMock(), MagicMock())
    assert asyncio.run(another_is_served(site))
