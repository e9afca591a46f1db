"""A language model as one more proposer, over HTTP with the real client."""

import socket
import threading

import pytest

from benchmarks.model_replies import RecordedModel
from bisectrix.propose import extract, to_request
from bisectrix.report.markdown import markdown
from bisectrix.store.jobs import Sender
from bisectrix_runner.contract import Ending, NoRun, Obstacle, Run
from tests.support.fake_executor import until

pytest.importorskip("openai")
REPORT = "The check of sample 1.3 fails for me.\n\n```\nValueError: wrong\n```\n"
WITH_CODE = REPORT + "```python\nimport sample\nsample.theirs()\n```\n"


def reply(call):
    return f"Try this:\n\n```python\nimport sample\nsample.{call}()\n```\n"


def request_for(report):
    options = {"package": "sample", "python": "3.11", "stop_at": "release"}
    return to_request(extract(report, {}, options), options)


@pytest.fixture
def model(tmp_path):
    with RecordedModel(tmp_path / "model") as model:
        yield model


@pytest.fixture
def ask(open_bench, model):
    """Only a call of `check` shows the bug."""

    def ask(*replies, **settings):
        for number, text in enumerate(replies, 1):
            (model.folder / f"a.{number}.reply.md").write_text(text)
        bench = open_bench(**{"model_url": model.url_for("a")} | settings)
        usual, clean = bench.pool.usual, Run(Ending.EXITED, 0, stdout="all is well\n")
        bench.pool.decide = lambda task: usual(task) if "check()" in task.script else clean
        return bench

    return ask


def triage(bench, report=REPORT):
    with bench.jobs.running(request_for(report)) as worker:
        worker.ended.wait()
    return bench.jobs.store.get(worker.job_id)


def test_a_report_without_code_gets_an_answer_that_shows_the_models_script(ask, model):
    job = triage(ask(reply("check")))
    assert (job.finding.first_bad, model.calls["a"]) == ("1.2", 1)
    unfolded = markdown(job).partition("<details>")[0]
    assert "A language model wrote the script" in unfolded and "sample.check()" in unfolded


def test_the_second_call_is_told_what_the_first_scripts_did(ask, model):
    cheat = "```python\nimport sample\nprint(sample.__version__)\n```\n"
    job = triage(ask(reply("first") + cheat, reply("check")), WITH_CODE)
    told = (model.folder / "a.2.prompt.md").read_text()
    assert "sample.first()" in told and "sample.theirs()" in told and "all is well" in told
    assert "It was not run: it looks at versions" in told
    assert job.finding.first_bad == "1.2" and "check()" in job.as_run.script


def test_it_is_not_asked_if_the_reports_own_code_shows_the_bug(ask, model):
    job = triage(ask(), WITH_CODE.replace("theirs", "check"))
    assert (job.finding.first_bad, job.finding.origin, model.calls["a"]) == ("1.2", "report", 0)


@pytest.mark.parametrize(
    ("report", "replies", "calls"),
    [
        (REPORT, [], 1),
        (REPORT, ["\0 ```python\nnonsense ( ```", reply("two")], 2),
        (WITH_CODE, [reply("one"), "No."], 2),
    ],
    ids=["down", "no code", "code"],
)
def test_a_model_that_does_not_help_leaves_the_answer_as_it_was(ask, model, report, replies, calls):
    job, alone = triage(ask(*replies), report), triage(ask(model_url=None), report)
    assert model.calls["a"] == calls and "language model" in job.finding.notes.pop()
    compared = {"kind", "question", "readings", "origin"}
    assert job.finding.model_dump(include=compared) == alone.finding.model_dump(include=compared)
    assert job.as_run.script == alone.as_run.script


def test_an_endpoint_that_never_answers_is_given_up(ask, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        job = triage(ask(model_url=url, model_seconds=0.3))
    assert "post a short script" in job.finding.question and "model_seconds" in caplog.text


def test_a_restart_asks_for_nothing_again(ask, model):
    bench, has_begun = ask(reply("check")), threading.Event()
    bench.pool.decide = lambda task: has_begun.set() or NoRun(Obstacle.LOST, "It was switched off.")
    with bench.jobs.serving():
        job_id = bench.jobs.submit(request_for(REPORT), Sender("tester"))
        until(has_begun.is_set, 60)
    later = ask()
    with later.jobs.serving():
        assert later.ended(job_id).finding.first_bad == "1.2"
    assert model.calls["a"] == 1
