import time
from unittest import mock

import pytest

from bisectrix.jobs.source_build import build_wheel
from bisectrix.model.cell import Verdict
from bisectrix.model.errors import BadInput, Conflict, Unavailable
from bisectrix.model.evidence import Overrule
from bisectrix.model.job import State
from bisectrix.model.plan import SourceBuild
from bisectrix_runner.contract import LEFT_OUT, Ending, Lock, NoRun, Obstacle, Run
from tests.support.cli import publish
from tests.support.fake_executor import a_runner
from tests.support.index import Index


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


def test_output_that_was_not_all_kept_is_said(desk):
    assert desk.run(expect="bug", axes={"sample": ["1.0"]}).notes == []
    desk.pool.decide = lambda _: Run(Ending.EXITED, 0, stdout=f"a\n[... 9{LEFT_OUT}\nz")
    [note] = desk.run(expect="bug", axes={"sample": ["1.1"]}).notes
    assert "middle" in note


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


def test_cells_that_are_one_experiment_share_its_hole(desk):
    desk.pool.decide = lambda task: NoRun(Obstacle.UNBUILDABLE, "The wheel is damaged.")
    job = desk.run(axes={"sample": ["1.0"], "cuda": ["11.8", "12.1"]})
    assert len({task.key for task in desk.pool.tasks}) == 1
    assert [cell.verdict for cell in job.cells] == [Verdict.UNBUILDABLE] * 2


def test_a_grid_admitted_during_an_outage_keeps_to_its_budget(desk):
    with mock.patch.object(desk.app.catalog, "survey", side_effect=Unavailable("No index.")):
        job_id = desk.submit(axes={"sample": [">=1.0"]}, repeats=3, max_runs=10)
    with desk.jobs.serving():
        assert "needs 12 runs" in desk.ended(job_id).error
    assert not desk.pool.tasks


def test_a_job_whose_runner_has_gone_keeps_its_verdicts(open_desk):
    desk = open_desk(retries=0)
    desk.pool.machines = [a_runner(gpus=["H100"], driver="580.65")]
    before = desk.run(gpus=1)
    desk.pool.machines = [a_runner()]
    with desk.jobs.serving():
        desk.jobs.revise(before.id, {}, None)
        after = desk.ended(before.id)
    assert (after.state, after.cells) == (State.FAILED, before.cells)


def test_jobs_on_two_indexes_do_not_mix(open_desk, tmp_path):
    first = open_desk().run()
    with Index(tmp_path / "other") as other:
        publish(other, "pp")
        desk = open_desk(index=str(other.folder))
        assert {cell.axes["sample"] for cell in desk.run().cells} == {"1.0", "1.1"}
        with pytest.raises(Conflict, match="another package index"):
            desk.jobs.overrule(first.id, 1, Overrule(Verdict.PASS, "tester"))


def with_header(line):
    return f"# /// script\n# [tool.bisectrix]\n# {line}\n# ///\nimport sample\nsample.check()"


def test_an_expect_in_the_header_is_not_said_to_be_removed(desk):
    job = desk.run(script=with_header('expect = "wrong"'))
    with pytest.raises(BadInput, match="header sets expect"):
        desk.jobs.revise(job.id, {"expect": None}, "tester removed expect.")


def test_the_operators_limits_bind_each_repair_of_a_script(open_desk):
    reported = {"error": "ValueError: wrong", "alternatives": [with_header("timeout = 11")]}
    with pytest.raises(BadInput, match="10 or less"):
        open_desk(max_timeout=10).submit(reported=reported)


def test_a_report_that_cannot_be_run_is_answered_whatever_its_header(desk):
    job = desk.run(script=with_header("not toml"), reported={"why_not": "Ask for the data."})
    assert job.finding.summary == "Ask for the data."


@pytest.mark.parametrize(
    ("error", "cuda"), [("ValueError: wrong", "11.8"), ("TypeError: another thing", None)]
)
def test_the_reporters_cuda_is_blamed_only_for_the_reported_error(desk, error, cuda):
    def decide(task):
        return desk.pool.failure(error) if task.base.nvcc == "11.8" else Run(Ending.EXITED, 0)

    desk.pool.decide = decide
    job = desk.run(
        script="import sample\nimport os\nos.system('nvcc --version')",
        reported={"error": "ValueError: wrong", "environment": {"cuda": "11.8"}},
    )
    assert any(task.base.nvcc == "11.8" for task in desk.pool.tasks)
    assert job.request.cuda == cuda


def test_a_runners_trouble_is_not_a_failed_build():
    attempt = mock.Mock()
    attempt.execute.return_value = NoRun(Obstacle.UNRUNNABLE, "The engine cannot see the cache.")
    with pytest.raises(Unavailable, match="cannot see"):
        build_wheel(attempt, mock.Mock(), SourceBuild("a-1.tar.gz", b"", Lock("3.11")))


def test_our_own_fault_is_told_without_passwords(desk):
    desk.pool.decide = mock.Mock(side_effect=KeyError("https://me:secret@index.test/a.whl"))
    assert "https://index.test/a.whl" in desk.run().error
