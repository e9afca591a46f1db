import time

import pytest

from bisectrix.model.cell import Verdict
from bisectrix.model.errors import BadInput, Conflict
from bisectrix.model.evidence import Overrule
from bisectrix.model.job import State
from bisectrix_runner.contract import Ending, NoRun, Obstacle, Run
from tests.support.fake_executor import a_runner


def test_lost_runs_are_retried_and_are_never_evidence(desk):
    losses = iter([NoRun(Obstacle.LOST, "The runner died.")] * 2)
    desk.pool.decide = lambda task: next(losses, None) or desk.pool.usual(task)
    job = desk.run()
    assert (job.finding.last_good, job.finding.first_bad) == ("1.1", "1.2")
    assert job.stats.runs_lost == 2
    assert sum(cell.runs for cell in job.cells) == len(desk.pool.tasks) - 2


def test_trouble_that_lasts_fails_the_job_and_stores_no_verdict(open_desk):
    desk = open_desk(retries=1)
    desk.pool.decide = lambda task: NoRun(Obstacle.LOST, "The disk is full.")
    job = desk.run()
    assert (job.state, job.error, job.cells) == (State.FAILED, "The disk is full.", [])


def test_an_answer_does_not_wait_on_a_python_that_was_not_asked_for(open_desk):
    desk, lost = open_desk(retries=0), NoRun(Obstacle.LOST, "Python could not be fetched.")
    desk.pool.decide = lambda task: desk.pool.failure() if task.lock.python == "3.11" else lost
    job = desk.run()
    assert job.finding.kind == "never_worked"
    assert any(lost.reason in note for note in job.finding.notes)
    assert {cell.axes["python"] for cell in job.cells} == {"3.11"}


def test_a_script_that_fails_for_want_of_a_gpu_gets_one(desk):
    no_gpu = desk.pool.failure("RuntimeError: No CUDA GPUs are available")
    desk.pool.decide = lambda task: desk.pool.usual(task) if task.needs.gpus else no_gpu
    assert desk.run().finding.kind == "inconclusive"

    desk.pool.machines = [a_runner(gpus=["H100"], driver="580.65")]
    assert desk.run(gpus=0).finding.kind == "inconclusive"
    job = desk.run()
    assert (job.finding.first_bad, job.request.gpus) == ("1.2", 1)


def test_a_job_out_of_time_concludes_from_what_it_has(desk):
    desk.pool.decide = lambda task: time.sleep(0.3) or desk.pool.usual(task)
    job = desk.run(max_seconds=0.2)
    assert (job.state, job.finding.kind) == (State.DONE, "inconclusive")


def test_a_grid_runs_each_cell_as_often_as_asked(desk):
    turns = iter(range(100))
    desk.pool.decide = lambda _: desk.pool.failure() if next(turns) % 2 else Run(Ending.EXITED, 0)
    [cell] = desk.run(axes={"sample": ["1.0"]}, repeats=4).cells
    assert (cell.verdict, cell.runs, cell.failures) == (Verdict.FLAKY, 4, 2)
    assert desk.run(axes={"sample": ["1.0"]}, repeats=6).stats.runs_executed == 2


def test_an_overrule_changes_the_finding_and_can_be_undone(desk):
    with desk.jobs.serving():
        job = desk.ended(desk.submit())
        [number] = [cell.number for cell in job.cells if cell.axes["sample"] == "1.2"]
        desk.jobs.overrule(job.id, number, Overrule(Verdict.PASS, "tester", "another cause"))
        overruled = desk.ended(job.id)
        assert overruled.finding.first_bad == "1.3"
        assert [cell.number for cell in overruled.cells if cell.overrule] == [number]
        desk.jobs.overrule(job.id, number, None)
        assert desk.ended(job.id).finding.first_bad == "1.2"


def test_a_job_taken_up_again_runs_the_releases_that_are_new(desk, index):
    with desk.jobs.serving():
        job = desk.ended(desk.submit())
        index.add("sample", "1.4")
        desk.pool.decide = lambda task: Run(Ending.EXITED, 0)
        desk.app.catalog.releases("sample", fresh=True)
        desk.jobs.revise(job.id, {}, None)
        finding = desk.ended(job.id).finding
    assert (finding.first_bad, finding.fixed_in) == ("1.2", "1.4")


def test_the_operators_limits_bind_submitted_jobs_only(open_desk):
    desk = open_desk(max_timeout=10)
    with pytest.raises(BadInput, match="10 or less"):
        desk.submit(timeout=11)
    assert desk.run(timeout=11).state is State.DONE


def test_one_home_has_one_service(open_desk):
    with open_desk().jobs.serving(), pytest.raises(Conflict, match="Another service"):
        open_desk().jobs.serving().__enter__()


def test_the_job_of_a_killed_command_ends_as_cancelled(desk):
    abandoned = desk.jobs.store.add(desk.request(), "abandoned", "sample")
    desk.run()
    assert desk.jobs.store.get(abandoned).state is State.CANCELLED
