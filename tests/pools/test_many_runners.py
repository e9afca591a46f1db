"""Which runner the pool picks, and how long it waits for one that has left."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bisectrix_runner.contract import Lock, NoRun, Obstacle, SandboxKind
from bisectrix_runner.pools import pool
from bisectrix_runner.pools.records import Host
from tests.support.fake_executor import SANDBOX, FakeExecutor, a_runner, a_task, ignore, until

PATIENCE = 300
LOST = NoRun(Obstacle.LOST, "The engine went away.")


class Fleet(pool.Pool):
    skipped = 0.0

    def join(self, name, has=(), **more):
        runner = a_runner(name, environments=frozenset(Lock(one).key for one in has), **more)
        self.add(host := Host(FakeExecutor(runner), runner))
        return host

    def send(self, script, **more):
        return self.submit(a_task(script, **more), ignore)

    def skip(self, seconds):
        self.skipped += seconds
        self.review()


@pytest.fixture
def fleet(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + fleet.skipped)
    monkeypatch.setattr(pool, "time", clock)
    fleet = Fleet(PATIENCE)
    yield fleet
    fleet.close()


def test_a_run_goes_where_its_environment_is(fleet):
    hosts = [fleet.join(name, has=[f"of-{name}"]) for name in "abc"]
    assert [fleet.send("x", python=f"of-{name}").result(5).runner for name in "cab"] == list("cab")
    assert not any(host.executor.building for host in hosts)


def test_fit_counts_for_more_than_a_built_environment(fleet):
    fleet.join("cpu", has=["3.11"])
    fleet.join("gpu", gpus=["T4"])
    assert fleet.send("x", gpus=1, gpu_kind="T4").result(5).runner == "gpu"


def test_a_runner_that_joins_helps_with_what_waits(fleet):
    busy = fleet.join("busy", has=["3.11"])
    fleet.send("slow")
    until(lambda: busy.executor.started)
    waiting = fleet.send("x")
    fleet.join("new")
    assert waiting.result(5).runner == "new"


@pytest.mark.parametrize("where", ["x", "3.11"], ids=["in the run", "in the build"])
def test_a_lost_task_is_tried_on_each_runner_in_turn(fleet, where):
    for name in "abc":
        fleet.join(name).executor.failures[where] = NoRun(Obstacle.LOST, "Lost.", name)
    tries = [fleet.send("x").result(5).runner for _ in range(4)]
    assert sorted(tries[:3]) == list("abc")
    assert tries[3] != tries[2]


def test_the_only_runner_gets_its_lost_task_again(fleet):
    only = fleet.join("only").executor
    only.failures["x"] = LOST
    assert fleet.send("x").result(5) == LOST
    only.failures.clear()
    assert fleet.send("x").result(5).runner == "only"


def test_a_draining_runner_finishes_its_run_and_gets_no_other(fleet):
    leaving = fleet.join("leaving", slots=2)
    running = fleet.send("slow")
    until(lambda: leaving.executor.started)
    fleet.update(leaving, leaving.runner, draining=True)
    later = fleet.send("x")
    assert (fleet.runners(), len(leaving.runs)) == ([], 1)
    leaving.executor.release("slow")
    assert running.result(5).runner == "leaving"
    fleet.remove(leaving)
    assert fleet.runners() == []
    fleet.join("next")
    assert later.result(5).runner == "next"


def test_a_task_waits_for_the_one_runner_that_fits_it(fleet):
    fleet.join("cpu")
    fleet.remove(fleet.join("gpu", gpus=["T4"]))
    waiting = fleet.send("x", gpus=1, gpu_kind="T4")
    fleet.skip(PATIENCE - 10)
    assert [runner.name for runner in fleet.runners()] == ["cpu", "gpu"]
    fleet.join("gpu", gpus=["T4"])
    assert waiting.result(5).runner == "gpu"
    assert len(fleet.runners()) == 2


def test_the_wait_for_a_runner_has_an_end(fleet):
    fleet.join("cpu")
    fleet.remove(fleet.join("gpu", gpus=["T4"]))
    waiting = fleet.send("x", gpus=1, gpu_kind="T4")
    fleet.skip(PATIENCE)
    assert waiting.result(0).obstacle is Obstacle.LOST
    assert [runner.name for runner in fleet.runners()] == ["cpu"]
    assert fleet.send("x", gpus=1, gpu_kind="T4").result(0).obstacle is Obstacle.UNRUNNABLE


@pytest.mark.parametrize("sandboxes", [{SANDBOX: "a newer base"}, {SandboxKind.DOCKER: "base"}])
def test_a_task_whose_base_has_gone_is_lost_and_not_unrunnable(fleet, sandboxes):
    host = fleet.join("here")
    fleet.update(host, replace(host.runner, sandboxes=sandboxes))
    task = replace(a_task("x"), default_base="host")
    assert fleet.submit(task, ignore).result(0).obstacle is Obstacle.LOST
