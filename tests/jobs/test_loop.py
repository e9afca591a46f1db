import threading
import time
from dataclasses import replace
from unittest import mock

import pytest

from bisectrix.jobs.loop.source_build import build_wheel
from bisectrix.model.cell import Verdict
from bisectrix.model.errors import BadInput, Conflict, Unavailable
from bisectrix.model.evidence import Overrule
from bisectrix.model.job import State
from bisectrix.model.plan import SourceBuild
from bisectrix_runner.contract import LEFT_OUT, Ending, Lock, NoRun, Obstacle, Run
from tests.support.cli import publish
from tests.support.fake_executor import a_runner, until
from tests.support.index import Index

QUOTED = [{"kind": "error", "text": "ValueError: wrong"}]


def test_lost_runs_are_retried_and_are_never_evidence(bench):
    losses = iter([NoRun(Obstacle.LOST, "The runner died.")] * 2)
    bench.pool.decide = lambda task: next(losses, None) or bench.pool.usual(task)
    job = bench.run()
    assert (job.finding.last_good, job.finding.first_bad) == ("1.1", "1.2")
    assert job.stats.runs_lost == 2
    assert sum(cell.runs for cell in job.cells) == len(bench.pool.tasks) - 2


def test_trouble_that_lasts_fails_the_job_and_stores_no_verdict(open_bench):
    bench = open_bench(retries=1)
    bench.pool.decide = lambda task: NoRun(Obstacle.LOST, "The disk is full.")
    job = bench.run()
    assert (job.state, job.error, job.cells) == (State.FAILED, "The disk is full.", [])


def test_an_answer_does_not_wait_on_a_python_that_was_not_asked_for(open_bench):
    bench, lost = open_bench(retries=0), NoRun(Obstacle.LOST, "Python could not be fetched.")
    bench.pool.decide = lambda task: bench.pool.failure() if task.lock.python == "3.11" else lost
    job = bench.run()
    assert job.finding.kind == "never_worked"
    assert any(lost.reason in note for note in job.finding.notes)
    assert {cell.axes["python"] for cell in job.cells} == {"3.11"}


def test_a_script_that_fails_without_a_gpu_gets_one(bench):
    no_gpu = bench.pool.failure("RuntimeError: No CUDA GPUs are available")
    bench.pool.decide = lambda task: bench.pool.usual(task) if task.needs.gpus else no_gpu
    assert bench.run().finding.kind == "inconclusive"

    bench.pool.machines = [a_runner(gpus=["H100"], driver="580.65")]
    assert bench.run(gpus=0).finding.kind == "inconclusive"
    job = bench.run()
    assert (job.finding.first_bad, job.as_run.gpus) == ("1.2", 1)
    assert job.request.gpus is None, "the stored request is never rewritten"


def test_output_that_was_not_all_kept_is_said(bench):
    assert bench.run(expect="bug", axes={"sample": ["1.0"]}).notes == []
    bench.pool.decide = lambda _: Run(Ending.EXITED, 0, stdout=f"a\n[... 9{LEFT_OUT}\nz")
    [note] = bench.run(expect="bug", axes={"sample": ["1.1"]}).notes
    assert "middle" in note


def test_a_job_out_of_time_concludes_from_what_it_has(bench):
    bench.pool.decide = lambda task: time.sleep(0.3) or bench.pool.usual(task)
    job = bench.run(max_seconds=0.2)
    assert (job.state, job.finding.kind) == (State.DONE, "inconclusive")


def test_a_running_job_shows_the_cells_under_way(bench):
    def running():
        progress = bench.jobs.store.get(worker.job_id).progress
        return progress and [axes["sample"] for axes in progress.running]

    bench.pool.decide = lambda _: None
    with bench.jobs.running(bench.request(axes={"sample": ["1.0", "1.1"]})) as worker:
        until(lambda: running() == ["1.0", "1.1"], 60)


def test_a_grid_runs_each_cell_as_often_as_asked(bench):
    turns = iter(range(100))
    bench.pool.decide = lambda _: bench.pool.failure() if next(turns) % 2 else Run(Ending.EXITED, 0)
    [cell] = bench.run(axes={"sample": ["1.0"]}, repeats=4).cells
    assert (cell.verdict, cell.runs, cell.failures) == (Verdict.FLAKY, 4, 2)
    assert bench.run(axes={"sample": ["1.0"]}, repeats=6).stats.runs_executed == 2


def test_an_overrule_changes_the_finding_and_can_be_undone(bench):
    with bench.jobs.serving():
        job = bench.ended(bench.submit())
        [number] = [cell.number for cell in job.cells if cell.axes["sample"] == "1.2"]
        bench.jobs.overrule(job.id, number, Overrule(Verdict.PASS, "tester", "another cause"))
        overruled = bench.ended(job.id)
        assert overruled.finding.first_bad == "1.3"
        assert [cell.number for cell in overruled.cells if cell.overrule] == [number]
        bench.jobs.overrule(job.id, number, None)
        assert bench.ended(job.id).finding.first_bad == "1.2"


def test_a_cancelled_job_is_not_restarted_by_judging_it_again(bench):
    job_id = bench.submit()
    bench.jobs.cancel(job_id)
    with pytest.raises(Conflict, match="was cancelled"):
        bench.jobs.revise(job_id, {"expect": "wrong"}, None)
    assert bench.jobs.store.get(job_id).state is State.CANCELLED


def on_the_new_release(bench, run):
    return lambda task: run if task.lock.versions["sample"] == "1.4" else bench.pool.usual(task)


def test_a_job_taken_up_again_runs_the_releases_that_are_new(bench, index):
    with bench.jobs.serving():
        job = bench.ended(bench.submit())
        index.add("sample", "1.4")
        bench.pool.decide = on_the_new_release(bench, Run(Ending.EXITED, 0))
        bench.app.catalog.releases("sample", fresh=True)
        bench.jobs.revise(job.id, {}, None)
        finding = bench.ended(job.id).finding
    assert (finding.first_bad, finding.fixed_in) == ("1.2", "1.4")


def test_the_operators_limits_bind_submitted_jobs_only(open_bench):
    bench = open_bench(max_timeout=10)
    with pytest.raises(BadInput, match="10 or less"):
        bench.submit(timeout=11)
    assert bench.run(timeout=11).state is State.DONE


def test_one_home_has_one_service(open_bench):
    with open_bench().jobs.serving(), pytest.raises(Conflict, match="Another service"):
        open_bench().jobs.serving().__enter__()


def test_the_job_of_a_killed_command_ends_as_cancelled(bench):
    abandoned = bench.jobs.store.add(bench.request(), "abandoned", "sample")
    bench.run()
    assert bench.jobs.store.get(abandoned).state is State.CANCELLED


def test_cells_that_are_one_experiment_share_its_hole(bench):
    bench.pool.decide = lambda task: NoRun(Obstacle.UNBUILDABLE, "The wheel is damaged.")
    job = bench.run(axes={"sample": ["1.0"], "cuda": ["11.8", "12.1"]})
    assert len({task.key for task in bench.pool.tasks}) == 1
    assert [cell.verdict for cell in job.cells] == [Verdict.UNBUILDABLE] * 2


def test_a_grid_admitted_during_an_outage_keeps_to_its_budget(bench):
    with mock.patch.object(bench.app.catalog, "survey", side_effect=Unavailable("No index.")):
        job_id = bench.submit(axes={"sample": [">=1.0"]}, repeats=3, max_runs=10)
    with bench.jobs.serving():
        assert "needs 12 runs" in bench.ended(job_id).error
    assert not bench.pool.tasks


def test_a_job_whose_runner_has_gone_keeps_its_verdicts(open_bench):
    bench = open_bench(retries=0)
    bench.pool.machines = [a_runner(gpus=["H100"], driver="580.65")]
    before = bench.run(gpus=1)
    bench.pool.machines = [a_runner()]
    with bench.jobs.serving():
        bench.jobs.revise(before.id, {}, None)
        after = bench.ended(before.id)
    assert (after.state, after.cells) == (State.FAILED, before.cells)


def test_jobs_on_two_indexes_do_not_mix(open_bench, tmp_path):
    first = open_bench().run()
    with Index(tmp_path / "other") as other:
        publish(other, "pp")
        bench = open_bench(index=str(other.folder))
        assert {cell.axes["sample"] for cell in bench.run().cells} == {"1.0", "1.1"}
        with pytest.raises(Conflict, match="another package index"):
            bench.jobs.overrule(first.id, 1, Overrule(Verdict.PASS, "tester"))


def with_header(line):
    return f"# /// script\n# [tool.bisectrix]\n# {line}\n# ///\nimport sample\nsample.check()"


def test_an_expect_in_the_header_is_not_said_to_be_removed(bench):
    job = bench.run(script=with_header('expect = "wrong"'))
    with pytest.raises(BadInput, match="header sets expect"):
        bench.jobs.revise(job.id, {"expect": None}, "tester removed expect.")


def test_the_operators_limits_bind_each_repair_of_a_script(open_bench):
    reported = {"readings": [{"script": "pass"}, {"script": with_header("timeout = 11")}]}
    with pytest.raises(BadInput, match="10 or less"):
        open_bench(max_timeout=10).submit(reported=reported)


def test_a_report_that_cannot_be_run_is_answered_whatever_its_header(bench):
    job = bench.run(script=with_header("not toml"), reported={"why_not": "Ask for the data."})
    assert job.finding.summary == "Ask for the data."


@pytest.mark.parametrize(
    ("error", "cuda"), [("ValueError: wrong", "11.8"), ("TypeError: another thing", None)]
)
def test_the_reporters_cuda_is_blamed_only_for_the_reported_error(bench, error, cuda):
    def decide(task):
        return bench.pool.failure(error) if task.base.nvcc == "11.8" else Run(Ending.EXITED, 0)

    bench.pool.decide = decide
    job = bench.run(
        script="import sample\nimport os\nos.system('nvcc --version')",
        reported={"passages": QUOTED, "environment": {"cuda": "11.8"}},
    )
    assert any(task.base.nvcc == "11.8" for task in bench.pool.tasks)
    assert (job.as_run.cuda, job.request.cuda) == (cuda, None)


def test_a_runners_trouble_is_not_a_failed_build():
    executor = mock.Mock()
    executor.execute.return_value = NoRun(Obstacle.UNRUNNABLE, "The engine cannot see the cache.")
    with pytest.raises(Unavailable, match="cannot see"):
        build_wheel(
            mock.Mock(), executor, mock.Mock(), SourceBuild("a-1.tar.gz", b"", Lock("3.11"))
        )


def test_our_own_fault_is_told_without_passwords(bench):
    bench.pool.decide = mock.Mock(side_effect=KeyError("https://me:secret@index.test/a.whl"))
    assert "https://index.test/a.whl" in bench.run().error


def test_the_queue_wakes_for_a_job_that_is_revised_just_after_it_failed(bench, monkeypatch):
    monkeypatch.setattr("bisectrix.jobs.queue.scheduler._IDLE_SECONDS", 600)
    bench.pool.decide = mock.Mock(side_effect=KeyError("ours"))
    with bench.jobs.serving():
        job = bench.ended(bench.submit())
        assert job.state == "failed"
        bench.pool.decide = bench.pool.usual
        bench.jobs.revise(job.id, {}, None)
        assert bench.ended(job.id).finding.first_bad == "1.2"


def test_the_symptom_is_stored_and_only_a_person_changes_it(bench, index):
    with bench.jobs.serving():
        job = bench.ended(bench.submit())
        assert job.finding.symptom == "The script ends with ValueError: wrong"
        index.add("sample", "1.4")
        bench.pool.decide = on_the_new_release(bench, bench.pool.failure("KeyError: 'new'"))
        bench.app.catalog.releases("sample", fresh=True)
        bench.jobs.revise(job.id, {}, None)
        later = bench.ended(job.id).finding
        assert (later.symptom, later.first_bad) == (job.finding.symptom, "1.2")
        assert [(one.signature, one.releases) for one in later.other_bugs] == [
            ("KeyError: 'new'", ["1.4"])
        ]
        bench.jobs.revise(job.id, {"expect": "KeyError"}, None)
        changed = bench.ended(job.id).finding
    assert changed.symptom == "The output matches the pattern KeyError"
    assert changed.first_bad == "1.4"


def test_the_repair_that_gives_the_reported_error_is_bisected(bench):
    first, second = "import sample\nsample.first()\n", "import sample\nsample.second()\n"
    bench.pool.decide = lambda task: (
        bench.pool.usual(task) if task.script == second else bench.pool.failure("KeyError: 1")
    )
    job = bench.run(
        script=first,
        reported={"passages": QUOTED, "readings": [{"script": first}, {"script": second}]},
    )
    assert (job.finding.last_good, job.finding.first_bad) == ("1.1", "1.2")
    assert (job.request.script, job.as_run.script) == (first, second)
    assert {cell.patch.reading for cell in job.cells} == {1}
    tried = [task.lock.versions["sample"] for task in bench.pool.tasks if task.script == first]
    assert len(tried) == len(set(tried)) > 0  # once on each release of the spread, and no search


@pytest.mark.parametrize("obstacle", [Obstacle.LOST, Obstacle.UNRUNNABLE])
def test_trouble_with_the_swaps_costs_the_change_and_not_the_job(open_bench, obstacle):
    bench = open_bench(retries=0)
    trouble = NoRun(obstacle, "The disk is full.")
    bench.pool.decide = lambda task: trouble if task.mounts else bench.pool.usual(task)
    finding = bench.run(stop_at=None).finding
    assert (finding.first_bad, finding.change) == ("1.2", None)
    assert "The search for the bug's function ended. The disk is full." in finding.notes


def test_no_function_is_blamed_when_the_machine_stops_showing_the_bug(bench):
    bench.pool.decide = lambda task: (
        Run(Ending.EXITED, 0) if task.mounts else bench.pool.usual(task)
    )
    finding = bench.run(stop_at=None).finding
    assert (finding.first_bad, finding.change) == ("1.2", None)


def test_the_reporters_value_of_the_bisected_axis_is_not_tried_for_ever(bench):
    bench.pool.decide = lambda task: Run(Ending.EXITED, 0)
    job = bench.run(
        script="import sample\nimport os\nos.system('g++ --version')",
        over="gcc",
        axes={"gcc": ["9", "12"]},
        reported={"passages": QUOTED, "environment": {"gcc": "7"}},
    )
    assert job.finding.kind == "not_reproduced"
    assert {task.base.gcc for task in bench.pool.tasks} == {"9", "12"}


def test_an_outage_is_not_said_to_be_a_lack_of_nightlies(bench):
    releases = bench.app.catalog.releases

    def finals_only(package, prereleases=False, **options):
        if prereleases:
            raise Unavailable("No index.")
        return releases(package, **options)

    with mock.patch.object(bench.app.catalog, "releases", finals_only):
        notes = bench.run(nightlies=True).finding.notes
    assert notes == ["The nightlies could not be listed. No index."]


@pytest.mark.parametrize(
    ("comment", "title"),
    [("JSON decoding drops keys", "JSON decoding drops keys"), ("coding: utf-8", "A reproducer")],
)
def test_the_first_comment_is_the_title(bench, comment, title):
    job_id = bench.submit(script=f"# {comment}\nimport sample")
    assert bench.jobs.store.get(job_id).title.startswith(title)


def test_stored_passes_are_dropped_once_the_script_fails_everywhere(bench):
    bench.pool.decide = lambda task: Run(Ending.EXITED, 0)
    bench.run(range="<=1.1")
    bench.pool.decide = lambda task: bench.pool.failure("SSLError: the certificate has expired")
    wide, again = bench.run(), bench.run()
    assert (wide.finding.last_good, again.finding.last_good) == (None, None)
    assert {cell.verdict for cell in wide.cells + again.cells} == {Verdict.FAIL}
    assert any("no stored run was used" in note for note in wide.finding.notes)
    assert again.finding.notes == [], "the contradicted runs are not offered again"


def test_fresh_uses_no_stored_run(bench):
    first, repeat, fresh = bench.run(), bench.run(), bench.run(fresh=True)
    assert repeat.stats.runs_reused == first.stats.runs_executed > repeat.stats.runs_executed
    assert fresh.stats.runs_reused == 0
    assert sum(cell.runs for cell in fresh.cells) == fresh.stats.runs_executed


def test_both_sides_are_tied_to_one_runner_without_a_new_key(bench):
    bench.pool.machines = [a_runner(name=name) for name in ("old", "new")]

    def decide(task):
        usual = "new" if task.lock.versions["sample"] >= "1.2" else "old"
        return replace(bench.pool.usual(task), runner=task.needs.runner or usual)

    bench.pool.decide = decide
    job = bench.run()
    sides = [cell.number for cell in job.cells if cell.axes["sample"] in ("1.1", "1.2")]
    good, bad = ({run.runner for run in bench.jobs.store.cell(job.id, n).runs} for n in sides)
    assert job.finding.first_bad == "1.2"
    assert good & bad


def test_a_revision_that_fails_keeps_the_finding(open_bench):
    bench = open_bench(retries=0)
    with bench.jobs.serving():
        job = bench.ended(bench.submit())
        with mock.patch.object(bench.app.catalog, "survey", side_effect=Unavailable("No index.")):
            bench.jobs.revise(job.id, {"expect": "wrong"}, None)
            after = bench.ended(job.id)
    assert (after.error, after.finding, after.cells) == ("No index.", job.finding, job.cells)


def test_a_grid_checks_its_stored_passes(bench):
    axes = {"sample": ["1.0", "1.1"]}
    assert {cell.verdict for cell in bench.run(axes=axes).cells} == {"pass"}
    bench.pool.decide = lambda task: bench.pool.failure("OSError: the certificate has expired")
    assert "pass" not in {cell.verdict for cell in bench.run(axes=axes).cells}


def test_a_cell_shows_the_logs_of_its_own_job(bench):
    def decide(task):
        both_there.wait()
        return Run(Ending.EXITED, 0, stdout=task.group)

    both_there, bench.pool.decide = threading.Barrier(2, timeout=30), decide
    request = bench.request(axes={"sample": ["1.0"]}, fresh=True)
    with bench.jobs.running(request) as one, bench.jobs.running(request) as other:
        for worker in (one, other):
            worker.ended.wait()
    for job_id in (one.job_id, other.job_id):
        [cell] = bench.jobs.store.get(job_id).cells
        assert [run.stdout for run in bench.jobs.store.cell(job_id, cell.number).runs] == [job_id]
