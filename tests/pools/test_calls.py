"""Both ends of a call, over a socket with no Ray between them."""

import dataclasses
import socket
import threading
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from bisectrix_runner.contract import Ending, Lock, NoRun, Obstacle, Run, Stage, Wheel
from bisectrix_runner.pools.ray import folders
from bisectrix_runner.pools.ray.calls import Call
from bisectrix_runner.pools.ray.remote import Link, RemoteWorker
from tests.support.fake_executor import FakeExecutor, a_runner, a_task, ignore, until

CONTENTS = {"big-1+cu118-py3-none-any.whl": bytes(range(251)) * 40_000, "small-1.whl": b"small"}


class Installer(FakeExecutor):
    def __init__(self):
        super().__init__(a_runner())
        self.cached, self.read = {}, []

    def prepare(self, task, on_progress, cancel):
        for wheel in task.lock.wheels:
            path = Path(url2pathname(urlsplit(wheel.url).path))
            if wheel.filename not in self.cached:
                if not path.exists():
                    return NoRun(Obstacle.UNBUILDABLE, f"There is no {path}.")
                self.cached[wheel.filename] = path.read_bytes()
                self.read.append(path)
        self.runner = dataclasses.replace(self.runner, wheels=frozenset(self.cached))
        return super().prepare(task, on_progress, cancel)

    def execute(self, task, on_progress, cancel):
        return self.prepare(task, on_progress, cancel) or super().execute(task, on_progress, cancel)


class Pair(Link):
    stopping = False

    def __init__(self, folder):
        super().__init__(None, None)
        self.runner, self.cache, self.seen = Installer(), folder / "cache", []
        self.worker = RemoteWorker(self, a_runner(), None, self.cut.set)
        self.wheels = folder / "a folder"
        self.wheels.mkdir()
        for name, content in CONTENTS.items():
            (self.wheels / name).write_bytes(content)

    @contextmanager
    def call(self, request):
        ours, theirs = (Connection(end.detach()) for end in socket.socketpair())
        call = Call(theirs, self.runner, "here", self.cache, lambda: self.stopping)
        thread = threading.Thread(target=call.answer, args=(request,))
        thread.start()
        with theirs:
            with ours:
                yield ours
            thread.join()

    def do(self, method, names=CONTENTS):
        wheels = tuple(Wheel("x", "1", one, (self.wheels / one).as_uri(), None) for one in names)
        task = dataclasses.replace(a_task("x"), lock=Lock("3.11", wheels))
        self.seen.clear()
        return getattr(self.worker, method)(task, self.seen.append, threading.Event())

    @property
    def shipped(self):
        return {one.subject for one in self.seen if one.stage is Stage.DOWNLOADING}


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path)


def test_wheels_arrive_whole_and_leave_no_copy(pair):
    assert pair.do("prepare") is None
    assert pair.runner.cached == CONTENTS
    assert all(path.is_relative_to(pair.cache) for path in pair.runner.read)
    assert list((pair.cache / "tmp").iterdir()) == []


def test_only_what_the_runner_lacks_is_shipped(pair):
    big, small = CONTENTS
    pair.do("prepare", [big])
    pair.do("prepare")
    assert pair.shipped == {small}
    assert isinstance(pair.do("execute"), Run)
    assert pair.shipped == set()


@pytest.mark.parametrize("method", ["prepare", "execute"])
def test_an_eviction_does_not_pass_for_an_unbuildable_cell(pair, method):
    pair.do("prepare")
    pair.runner.cached.clear()
    assert not isinstance(pair.do(method), NoRun)
    assert pair.runner.cached == CONTENTS


def test_a_wheel_that_left_the_service_is_a_loss(pair):
    outcome = pair.do("prepare", ["gone.whl"])
    assert outcome.obstacle is Obstacle.LOST
    assert "The service cannot read gone.whl" in outcome.reason


def test_a_runner_that_raises_says_why(pair):
    pair.runner.failures["x"] = OSError("No space left on device")
    outcome = pair.do("execute")
    assert (outcome.obstacle, pair.cut.is_set()) == (Obstacle.LOST, False)
    assert "No space left" in outcome.reason


@pytest.mark.parametrize(
    ("stopping", "signal", "kind"),
    [(True, "SIGTERM", NoRun), (True, "SIGSEGV", Run), (False, "SIGTERM", Run)],
)
def test_the_signal_that_stops_a_machine_is_no_evidence(pair, stopping, signal, kind):
    pair.stopping, pair.runner.failures["x"] = stopping, Run(Ending.SIGNALLED, signal=signal)
    assert isinstance(pair.do("execute"), kind)


def test_a_cut_link_loses_the_run_and_ends_it_on_the_runner(pair):
    threading.Thread(target=lambda: until(lambda: pair.runner.started) and pair.cut.set()).start()
    # The call returns only once the runner's end has, and "slow" ends only when cancelled.
    outcome = pair.worker.execute(a_task("slow"), ignore, threading.Event())
    assert outcome.obstacle is Obstacle.LOST


def test_a_new_socket_folder_removes_only_the_abandoned(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_parent", lambda: tmp_path)
    for name in ("bx-ray-abandoned", "unrelated"):
        (tmp_path / name / "inner").mkdir(parents=True)
    (tmp_path / "bx-ray-link").symlink_to("unrelated")
    with folders.socket_folder() as held, folders.socket_folder():
        assert held.exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bx-ray-link", "unrelated"]
    assert (tmp_path / "unrelated" / "inner").exists()
