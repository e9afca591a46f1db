import dataclasses
import gc
import threading

import pytest

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import NoRun, Obstacle, Run, Stage
from bisectrix_runner.pools.local import LocalPool
from bisectrix_runner.pools.pool import MAX_PREFETCHES
from bisectrix_runner.pools.records import QueuedTask
from bisectrix_runner.pools.schedule import USUAL_BUILDS
from tests.support.fake_executor import FakeExecutor, a_runner, a_task, ignore, until


class Machine(FakeExecutor):
    def __init__(self, cache, **runner):
        super().__init__(a_runner(**runner))
        self.pool = LocalPool(RunnerConfig(cache), lambda _: self)

    def submit(self, script, *args, **more):
        return self.pool.submit(a_task(script, *args, **more), ignore)

    def start(self, script, *args, **more):
        future = self.submit(script, *args, **more)
        until(lambda: script in self.started)
        return future

    def doing(self):
        """Unlike `started`, this is up to date as soon as `submit` returns."""
        return [activity.group for activity in self.pool.status().runners[0].activities]


@pytest.fixture
def machine(tmp_path):
    made = []
    yield lambda **runner: made.append(Machine(tmp_path, **runner)) or made[-1]
    for one in made:
        one.pool.close()


def finish(futures):
    return [future.result(5) for future in futures]


def test_a_task_is_built_once_then_run(machine):
    here, seen = machine(), []
    runs = finish([here.pool.submit(a_task(name), seen.append) for name in "ab"])
    assert [run.stdout for run in runs] == ["a", "b"]
    assert [progress.stage for progress in seen] == [Stage.BUILT, Stage.RUNNING, Stage.RUNNING]


def test_groups_take_turns_and_keep_their_order(machine):
    here = machine()
    here.start("slow", "grid")
    futures = [here.submit(f"g{n}", "grid") for n in range(500)]
    futures += [here.submit(f"b{n}", "bisection") for n in range(3)]
    assert here.pool.status().waiting == {"grid": 500, "bisection": 3}
    here.release("slow")
    finish(futures)
    assert here.started[1:7] == ["b0", "g0", "b1", "g1", "b2", "g2"]
    assert here.started[7:] == [f"g{n}" for n in range(3, 500)]


def test_a_free_slot_goes_to_the_group_that_holds_fewest(machine):
    here = machine(slots=4)
    for n in range(4):
        here.start(f"slow-g{n}", "grid")
    for n in range(4, 8):
        here.submit(f"slow-g{n}", "grid")
        here.submit(f"slow-b{n}", "bisection")
    here.release("slow-g0", "slow-g1")
    until(lambda: len(here.started) == 6)
    assert sorted(here.doing()) == ["bisection", "bisection", "grid", "grid"]


def test_owners_take_turns_however_many_groups_each_has(machine):
    here = machine()
    here.start("slow", "first", owner="bot")
    futures = [here.submit(f"bot{n}", f"job{n % 12}", owner="bot") for n in range(24)]
    futures += [here.submit(f"person{n}", "own", owner="person") for n in range(2)]
    here.release("slow")
    finish(futures)
    assert here.started[1:] == ["person0", "bot0", "person1", *(f"bot{n}" for n in range(1, 24))]
    assert a_task("x", owner="bot").key == a_task("x").key


def test_an_owners_many_groups_leave_room_for_anothers_build(machine):
    here = machine()
    for n in range(12):
        here.submit("cell", f"job{n}", f"slow{n}", owner="bot")
    assert isinstance(here.submit("probe", "own", "new", owner="person").result(5), Run)


def test_a_task_that_was_starved_is_next_run_alone(machine):
    here = machine(slots=2)
    here.start("slow", "greedy")
    here.failures["victim"] = NoRun(Obstacle.LOST, "Too busy.", starved=True)
    assert here.submit("victim").result(5).starved
    here.failures.clear()
    again = here.submit("victim")
    until(lambda: here.doing() == ["greedy"])
    assert not again.done()
    here.release("slow")
    assert isinstance(again.result(5), Run)
    here.start("slow again", "greedy")
    assert isinstance(here.submit("victim").result(5), Run)


def test_nothing_is_built_beside_a_run_that_must_be_alone(machine):
    here = machine(slots=2)
    first = here.submit("first", "other", "slow-env")
    here.submit("slow-timed", alone=True)
    until(lambda: here.doing() == ["other"])
    second = here.submit("second", "other", "new")
    here.release("slow-env")
    until(lambda: "slow-timed" in here.started)
    assert here.doing() == ["job"]
    here.release("slow-timed")
    finish([first, second])


def test_a_stream_of_new_groups_does_not_starve_a_grid(machine):
    here = machine()
    here.start("slow0", "first")
    grid = here.submit("cell", "grid")
    here.submit("slow1", "second")
    here.release("slow0")
    assert isinstance(grid.result(5), Run)


def test_builds_are_bounded_hold_no_slot_and_leave_room_for_others(machine):
    here = machine(gpus=["H100"])
    gpu = {"gpus": 1, "gpu_kind": "H100"}
    for n in range(500):
        here.submit("cell", "grid", f"slow{n}", **gpu)
    assert isinstance(here.submit("probe", "bisection", "new", **gpu).result(5), Run)
    assert here.doing() == ["grid"] * USUAL_BUILDS


def test_a_built_environment_does_not_queue_behind_downloads(machine):
    here = machine()
    here.submit("first").result(5)
    for n in range(10):
        here.submit("cell", f"other{n}", f"slow{n}")
    assert isinstance(here.submit("second").result(5), Run)


def test_a_grid_is_built_only_a_little_ahead_of_its_runs(machine):
    here = machine()
    here.start("slow")
    futures = [here.submit("cell", python=f"e{n}") for n in range(50)]
    until(lambda: here.doing() == ["job"])
    assert len(here.building) <= 2 + USUAL_BUILDS
    here.release("slow")
    assert all(isinstance(run, Run) for run in finish(futures))


def test_a_prefetch_delays_no_task_and_is_not_repeated(machine):
    here = machine()
    ahead = [here.pool.prepare(a_task("", python=f"slow{n}"), ignore) for n in range(5)]
    finish([here.submit("real", python="other")])
    wanted = here.submit("wanted", python="slow0")
    here.release("slow0")
    assert isinstance(wanted.result(5), Run)
    assert here.building.count("slow0") == 1
    here.pool.cancel("job")
    finish(ahead)


def test_the_oldest_prefetches_are_dropped(machine):
    here = machine()
    tasks = [a_task("", python=f"slow{n}") for n in range(MAX_PREFETCHES + 11)]
    assert sum(future.done() for future in [here.pool.prepare(t, ignore) for t in tasks]) == 10


def test_gpus_are_counted_by_kind_and_cpu_runs_pass_a_waiting_one(machine):
    here = machine(slots=4, gpus=["H100", "T4"])
    here.start("slow", gpus=1, gpu_kind="H100")
    second = here.submit("second", gpus=1, gpu_kind="H100")
    finish([here.submit("cpu"), here.submit("t4", gpus=1, gpu_kind="T4")])
    assert "second" not in here.started
    here.release("slow")
    assert isinstance(second.result(5), Run)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        pytest.param({"gpus": 1, "gpu_kind": "T4"}, {"gpus": 2, "gpu_kind": "T4"}, id="two GPUs"),
        pytest.param({}, {"alone": True}, id="alone"),
    ],
)
def test_small_runs_do_not_starve_a_large_one(machine, small, large):
    here = machine(slots=2, gpus=["T4", "T4"])
    first = here.start("slow0", "grid", **small)
    here.start("slow1", "grid", **small)
    rest = [here.submit(f"small{n}", "grid", **small) for n in range(5)]
    here.submit("slow-large", "large", **large)
    here.release("slow0")
    first.result(5)
    assert here.doing() == ["grid"]
    here.release("slow1")
    until(lambda: "slow-large" in here.started)
    assert (here.doing(), len(here.started)) == (["large"], 3)
    here.release("slow-large")
    finish(rest)


def test_a_task_that_cannot_fit_is_answered_at_once(machine):
    outcome = machine().submit("x", gpus=1, gpu_kind="H100").result(0)
    assert outcome.obstacle is Obstacle.UNRUNNABLE
    assert "here has no GPU" in outcome.reason


def test_a_runner_whose_gpu_fails_takes_only_cpu_runs(machine):
    here = machine(gpus=["T4"])
    here.start("slow", gpus=1, gpu_kind="T4")
    gpu, cpu = here.submit("gpu", gpus=1, gpu_kind="T4"), here.submit("cpu")
    here.runner = dataclasses.replace(here.runner, sick="The canary failed.")
    here.release("slow")
    assert "The canary failed." in gpu.result(5).reason
    assert isinstance(cpu.result(5), Run)


@pytest.mark.parametrize(
    ("where", "failure", "obstacle"),
    [
        pytest.param("3.11", NoRun(Obstacle.UNBUILDABLE, "no"), "unbuildable", id="no wheel"),
        pytest.param("3.11", OSError("disk"), "lost", id="the build raises"),
        pytest.param("x", RuntimeError("bug"), "lost", id="the run raises"),
    ],
)
def test_a_failure_is_an_outcome_and_is_not_remembered(machine, where, failure, obstacle):
    here = machine()
    here.failures[where] = failure
    assert [one.obstacle for one in finish([here.submit("x"), here.submit("x")])] == [obstacle] * 2
    here.failures.clear()
    assert isinstance(here.submit("x").result(5), Run)


def test_callbacks_may_fail_or_call_the_pool(machine):
    here, later = machine(), []
    future = here.pool.submit(a_task("slow"), lambda _: 1 / 0)
    future.add_done_callback(lambda _: later.append(here.submit("next")))
    here.release("slow")
    assert isinstance(future.result(5), Run)
    assert isinstance(until(lambda: later)[0].result(5), Run)


def test_cancel_ends_one_group_even_where_another_shares_its_build(machine):
    here = machine()
    mine = [here.start("slow"), here.submit("waits"), here.submit("builds", python="slow-env")]
    theirs = here.submit("theirs", "other", "slow-env")
    here.pool.cancel("job")
    assert {outcome.obstacle for outcome in finish(mine)} == {Obstacle.CANCELLED}
    here.release("slow-env")
    assert all(isinstance(run, Run) for run in finish([theirs, here.submit("later")]))


def test_close_waits_for_everything(machine):
    here = machine()
    futures = [here.start("slow"), here.submit("waits")]
    here.pool.close()
    futures.append(here.submit("late"))
    assert {future.result(0).obstacle for future in futures} == {Obstacle.CANCELLED}
    assert here.swept and here.closed


def test_finished_tasks_leave_nothing(machine):
    here = machine(slots=4)
    finish([here.submit("x", f"leak{n % 40}", f"e{n % 30}") for n in range(400)])
    until(lambda: not any(t.name.startswith("bisectrix-run") for t in threading.enumerate()))
    gc.collect()
    tickets = [one for one in gc.get_objects() if type(one) is QueuedTask]
    assert not [one for one in tickets if one.task.group.startswith("leak")]


def test_one_task_is_stopped_and_its_neighbours_go_on(machine):
    here = machine(slots=2)
    running, other = here.start("slow-a"), here.start("slow-b")
    waiting, later = here.submit("waits"), here.submit("later")
    for future in (waiting, running, running):
        here.pool.stop(future)
    assert [one.obstacle for one in finish([waiting, running])] == [Obstacle.CANCELLED] * 2
    assert later.result(5).stdout == "later" and not other.done()
    here.pool.stop(later)
    assert "waits" not in here.started


def test_a_build_is_stopped_with_the_last_task_that_waits_for_it(machine):
    here = machine()
    first, second = (here.submit(name, python="slow-env") for name in "ab")
    here.pool.stop(first)
    here.release("slow-env")
    assert (second.result(5).stdout, here.building) == ("b", ["slow-env"])
    here.pool.stop(here.submit("c", python="slow-other"))
    until(lambda: not here.doing())


def test_a_job_may_fill_the_slots_that_are_idle(machine):
    here, needs = machine(slots=8, gpus=["T4"] * 3), a_task("").needs

    def slots(**more):
        return here.pool.slots_now(dataclasses.replace(needs, **more), "job")

    assert (slots(), slots(gpus=1), slots(alone=True), slots(gpus=9)) == (8, 3, 1, 1)
    here.start("slow-own")
    here.start("slow-other", "other", gpus=1)
    assert (slots(), slots(gpus=1)) == (7, 2)
    building = [here.submit("x", python=f"slow-env-{number}") for number in range(4)]
    assert slots() == 1
    for future in building:
        here.pool.stop(future)
    until(lambda: slots() == 7)
    here.submit("waits for more GPUs", "other", gpus=3)
    assert slots() == 1
