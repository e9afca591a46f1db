"""The service's and the runner's ends of a call, over their sockets but with no Ray between."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import Ending, Lock, NoRun, Obstacle, Run, Stage, Wheel
from bisectrix_runner.pools.ray import rpc
from bisectrix_runner.pools.ray.agent import Agent
from bisectrix_runner.pools.ray.calls import RemoteExecutor
from bisectrix_runner.pools.ray.shipping import read_batches
from tests.runner.support import mount_of
from tests.support.fake_executor import FakeExecutor, a_runner, a_task, until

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


class Pair:
    """A RemoteExecutor and an Agent. This object stands for the driver and the actor."""

    def __init__(self, folder, sockets):
        self.runner, self.cache, self.seen = Installer(), folder / "cache", []
        self.agent = Agent(
            RunnerConfig(self.cache),
            address="127.0.0.1",
            token="t" * 32,
            make_executor=lambda _: self.runner,
        )
        self.actor_dies, self.failed, self.batches = False, [], 0
        self.executor = RemoteExecutor((sockets / "driver", "node"), None, self.failed.append)
        self._socket = sockets / "agent"
        self.wheels = folder / "a folder"
        self.wheels.mkdir()
        for name, content in CONTENTS.items():
            (self.wheels / name).write_bytes(content)

    def call(self, _node, method, *arguments):
        self.batches += method == "receive_files"
        with closing(rpc.stream(self._socket, method, *arguments)) as values:
            for value in values:
                if self.actor_dies:
                    raise EOFError
                yield value

    def run(self, task, cancel=None):
        return self.executor.execute(task, self.seen.append, cancel or threading.Event())

    def do(self, method, names=CONTENTS):
        wheels = tuple(Wheel("x", "1", one, (self.wheels / one).as_uri(), None) for one in names)
        task = dataclasses.replace(a_task("x"), lock=Lock("3.11", wheels))
        self.seen.clear()
        return getattr(self.executor, method)(task, self.seen.append, threading.Event())

    @property
    def shipped(self):
        return {one.subject for one in self.seen if one.stage is Stage.DOWNLOADING}


@pytest.fixture
def pair(tmp_path):
    with rpc.socket_folder() as sockets:
        pair = Pair(tmp_path, sockets)
        with rpc.RpcServer(sockets / "agent", pair.agent), rpc.RpcServer(sockets / "driver", pair):
            yield pair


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
def test_an_evicted_wheel_is_shipped_again(pair, method):
    pair.do("prepare")
    pair.runner.cached.clear()
    assert not isinstance(pair.do(method), NoRun)
    assert pair.runner.cached == CONTENTS


def test_a_wheel_that_left_the_service_is_a_loss(pair):
    outcome = pair.do("prepare", ["gone.whl"])
    assert outcome.obstacle is Obstacle.LOST
    assert "The service's file gone.whl" in outcome.reason


def test_a_runner_that_raises_says_why(pair):
    pair.runner.failures["x"] = OSError("No space left on device")
    outcome = pair.do("execute")
    assert (outcome.obstacle, pair.failed) == (Obstacle.LOST, [])
    assert "No space left" in outcome.reason


@pytest.mark.parametrize(
    ("stopping", "signal", "kind"),
    [(True, "SIGTERM", NoRun), (True, "SIGSEGV", Run), (False, "SIGTERM", Run)],
)
def test_the_signal_that_stops_a_machine_is_no_evidence(pair, stopping, signal, kind):
    pair.agent._draining, pair.runner.failures["x"] = stopping, Run(Ending.SIGNALLED, signal=signal)
    assert isinstance(pair.do("execute"), kind)


def test_a_dead_actor_loses_the_run_and_ends_it_on_the_runner(pair):
    with ThreadPoolExecutor() as threads:
        outcome = threads.submit(pair.run, a_task("slow"))
        until(lambda: pair.runner.started)
        assert pair.agent._calls
        pair.actor_dies = True
    assert (outcome.result().obstacle, pair.failed) == (Obstacle.LOST, [pair.executor.host])
    until(lambda: not pair.agent._calls)  # "slow" ends only when it is cancelled


def test_a_cancel_that_comes_before_the_call_still_ends_it(pair):
    cancel = threading.Event()
    cancel.set()
    assert pair.run(a_task("slow"), cancel).reason == "Cancelled."


def test_mounted_files_are_shipped_once_in_batches(pair):
    files = {f"{n}.py": f"# {n}" for n in range(500)} | {"empty": "", "big": bytes(5 << 20)}
    mount = mount_of(pair.wheels, files | {"hidden": None})
    task = dataclasses.replace(a_task("x"), mounts=(mount,))
    with ThreadPoolExecutor() as threads:
        assert [run.stdout for run in threads.map(pair.run, [task] * 3)] == ["x"] * 3
    assert pair.batches == 2
    arrived = {path.name: path.read_bytes() for path in (pair.cache / "files").iterdir()}
    assert arrived == {
        one.sha256: (pair.wheels / one.sha256).read_bytes() for one in mount.files[:-1]
    }


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("changed")])
def test_a_mounted_file_that_changed_on_the_service_is_a_loss(pair, damage):
    mount = mount_of(pair.wheels, {"top.py": "original"})
    damage(pair.wheels / mount.files[0].sha256)
    outcome = pair.run(dataclasses.replace(a_task("x"), mounts=(mount,)))
    assert outcome.obstacle is Obstacle.LOST and "top.py" in outcome.reason
    assert (pair.runner.started, list((pair.cache / "files").iterdir())) == ([], [])


def test_the_service_sends_no_file_outside_the_task(tmp_path):
    (tmp_path / "other").write_text("private")
    with pytest.raises(KeyError):
        next(read_batches(a_task("x"), [(tmp_path / "other").as_uri()]))


def test_a_new_socket_folder_removes_only_the_abandoned(tmp_path, monkeypatch):
    monkeypatch.setattr(rpc, "_LONGEST_PARENT", 1000)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for name in ("bx-ray-abandoned", "unrelated"):
        (tmp_path / name / "inner").mkdir(parents=True)
    (tmp_path / "bx-ray-link").symlink_to("unrelated")
    with rpc.socket_folder() as held, rpc.socket_folder():
        assert held.exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bx-ray-link", "unrelated"]
    assert (tmp_path / "unrelated" / "inner").exists()
