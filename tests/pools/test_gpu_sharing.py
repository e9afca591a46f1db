"""How many runs the pool puts on a GPU, and whose."""

from dataclasses import replace

import pytest

from bisectrix_runner.contract import Gpu
from bisectrix_runner.pools.records import Host, QueuedTask
from bisectrix_runner.pools.schedule import Schedule
from tests.support.fake_executor import a_runner, a_task, ignore

GIB = 1 << 30


class Pool:
    """A schedule whose builds are all done."""

    def __init__(self, gpus=1, memory=80, slots=32, **runner):
        cards = tuple(Gpu(f"GPU-{n}", "H100", "9.0", memory * GIB) for n in range(gpus))
        self.host = Host(None, replace(a_runner(slots=slots, **runner), gpus=cards))
        self.schedule = Schedule()
        self.schedule.hosts.append(self.host)

    def submit(self, count, group, **more):
        for _ in range(count):
            task = a_task("", group, **{"gpus": 1, **more})
            self.schedule.add(queued := QueuedTask(task, ignore))
            self.host.ready.add(queued.build_key)
        self.schedule.begin()
        return self.running()

    def finish(self, count):
        for _ in range(count):
            self.schedule.finish(self.host.runs[0])
            self.schedule.begin()
        return self.running()

    def running(self):
        return "".join(work.queued.group for work in self.host.runs)


@pytest.mark.parametrize(
    ("pool", "task", "at_once"),
    [
        ({}, {}, 8),
        ({"gpus": 2}, {}, 16),
        ({"slots": 3}, {}, 3),
        ({"memory": 8}, {}, 3),
        ({"memory": 0}, {}, 1),
        ({"gpu_memory_per_run": {"a": 10 * GIB}}, {}, 3),
        ({"gpu_memory_per_run": {"a": 60 * GIB}}, {}, 1),
        ({"gpu_memory_per_run": {"b": 60 * GIB}}, {}, 8),
        ({}, {"alone": True}, 1),
        ({}, {"whole_gpu": True}, 1),
        ({"gpus": 2}, {"gpus": 2}, 1),
    ],
    ids=str,
)
def test_how_many_runs_of_a_job_start_at_once(pool, task, at_once):
    assert Pool(**pool).submit(20, "a", **task) == "a" * at_once


@pytest.mark.parametrize(("group", "owner"), [("b", "one"), ("b", "other"), ("a", "other")])
def test_no_other_job_or_token_joins_a_gpu(group, owner):
    pool = Pool()
    pool.submit(1, "a", owner="one")
    assert pool.submit(1, group, owner=owner) == "a"


def test_jobs_take_turns_with_a_full_gpu_each():
    pool = Pool()
    pool.submit(50, "a")
    pool.submit(50, "b")
    assert pool.finish(7) == "a"
    assert pool.finish(1) == "b" * 8
    assert pool.finish(8) == "a" * 8


def test_a_free_gpu_comes_before_a_shared_one():
    pool = Pool(gpus=2)
    pool.submit(2, "a")
    assert pool.submit(1, "b") == "aa"
    assert pool.finish(1) == "ab"
