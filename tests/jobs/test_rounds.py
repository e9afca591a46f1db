"""A job fills idle slots, and does not wait for runs that cannot change its answer."""

import threading

from bisectrix_runner.contract import NoRun, Obstacle
from tests.support.cli import publish
from tests.support.fake_executor import a_runner


def widen(bench, index):
    publish(index, "ppffffff")
    bench.pool.machines, bench.pool.free_slots = [a_runner(slots=8)], 8


def release_of(task):
    return task.lock.versions["sample"]


def test_the_first_round_runs_side_by_side(bench, index):
    widen(bench, index)
    all_there = threading.Barrier(8, timeout=30)

    def decide(task):
        if len(bench.pool.tasks) <= 8:
            all_there.wait()
        return bench.pool.usual(task)

    bench.pool.decide = decide
    assert bench.run().finding.first_bad == "1.2"


def test_a_run_that_no_longer_matters_is_stopped(bench, index):
    widen(bench, index)
    bench.pool.decide = lambda task: None if release_of(task) == "1.5" else bench.pool.usual(task)
    job = bench.run(stop_at="first-bad")
    assert (job.finding.last_good, job.finding.first_bad) == ("1.1", "1.2")
    assert all(future.done() for future in bench.pool.endless)
    assert job.stats.runs_lost == 0


def test_trouble_with_a_spare_run_does_not_fail_the_job(open_bench, index):
    widen(bench := open_bench(retries=0), index)
    lost = NoRun(Obstacle.LOST, "The runner died.")
    bench.pool.decide = lambda task: lost if release_of(task) == "1.5" else bench.pool.usual(task)
    assert bench.run(stop_at="first-bad").finding.first_bad == "1.2"


def test_a_job_leaves_other_jobs_their_share(bench, index):
    widen(bench, index)
    bench.jobs._services.running_jobs.update(map(str, range(7)))
    bench.run(stop_at="first-bad")
    assert len({*map(release_of, bench.pool.tasks)}) < 6
