"""Watching, with real wheels in a real sandbox."""

import time

import pytest

from bisectrix.app import App
from bisectrix.inputs.options import parse_request
from bisectrix.model.job import State
from bisectrix.settings import Settings
from bisectrix.store.issues import IssueStore
from bisectrix.store.jobs import Sender
from bisectrix.watch import watcher as watch_module
from bisectrix.watch.watcher import Watcher
from tests.support.widget import SCRIPT, publish

pytestmark = pytest.mark.bubblewrap


class Served:
    def __init__(self, app):
        self.app, self.jobs = app, app.jobs

    def bisect(self, script=SCRIPT, **options):
        job_id = self.jobs.submit(parse_request({"script": script, **options}), Sender("someone"))
        while not self.jobs.store.state_and_revision(job_id)[0].is_final:
            time.sleep(0.02)
        job = self.jobs.store.get(job_id)
        assert job.state is State.DONE, job.error
        return job

    def watcher(self, **changes):
        app = self.app
        return Watcher(app.settings.model_copy(update=changes), app.database, app.catalog, app.jobs)

    def watch(self, **changes):
        return self.watcher(**changes).once(lambda _: time.sleep(0.02))

    def summary_after_pass(self):
        result = self.watch()
        assert not result.troubles
        (rerun,) = result.reruns
        return rerun.job.finding.summary


@pytest.fixture
def served(tmp_path, index, shared_cache):
    publish(index, "1.0 pass, 1.1 fail")
    settings = Settings(
        home=tmp_path / "home", cache=shared_cache, index=index.url, sandbox="bubblewrap", retries=0
    )
    with App(settings) as app, app.jobs.serving():
        yield Served(app)


def test_a_bugs_life(served, index):
    job = served.bisect(stop_at="first-bad", max_runs=10)
    assert not served.watch().reruns
    start = "Passes on widget 1.0, fails from 1.1"
    candidate = "is a candidate, not a final release."
    story = {
        "1.2 fail": f"{start}.",
        "1.3rc1 pass": f"{start}, fixed in 1.3rc1. 1.3rc1 {candidate}",
        "1.3 pass": f"{start}, fixed in 1.3.",
        "1.4 other": f"{start}, fixed in 1.3.",
        "1.5 fail": f"{start}, fixed in 1.3. It came back in 1.5.",
    }
    for release, summary in story.items():
        publish(index, release)
        assert served.summary_after_pass() == summary
    ended = served.jobs.store.get(job.id)
    verdicts = {f"{cell.axes['widget']} {cell.verdict}" for cell in ended.cells}
    assert verdicts >= story.keys()
    assert not served.watch().reruns and served.jobs.store.get(job.id) == ended


def test_a_bounded_job_waits_for_a_new_release_and_names_the_first_fix(served, index):
    publish(index, "1.2 pass, 1.3 pass")
    served.bisect(f'# /// script\n# [tool.bisectrix]\n# range = "<1.2"\n# ///\n{SCRIPT}')
    assert not served.watch().reruns
    publish(index, "1.4 pass")
    assert served.summary_after_pass().endswith("fixed in 1.2.")


def test_which_jobs_are_open(served, index, monkeypatch):
    issues = IssueStore(served.app.database)

    def on_issue(key, closed):
        job = served.bisect()
        issues.ask(key, repository="a/b", number=1, job_id=job.id, closed=closed)
        return job.id

    served.bisect()  # an older job with the same script
    on_issue("open", False)  # superseded
    on_open = on_issue("open", False)
    newest = served.bisect().id
    on_closed = on_issue("closed", True)
    served.bisect(axes={"widget": ["1.0"]})
    served.bisect("import widget", reported={"releases": ["1.0"]})
    never_failed = served.bisect("import widget\nwidget.total([])").id
    publish(index, "1.2 pass")
    assert (served.watch(index="elsewhere").elsewhere, served.watch(index=None).watched) == (3, 0)

    monkeypatch.setattr(watch_module, "_AT_ONCE", 2)
    queued = []
    served.jobs.subscribe(lambda _: queued.append(len(served.jobs.store.unfinished(served=True))))
    assert {one.job.id for one in served.watch().reruns} == {on_open, newest, never_failed}
    assert max(queued) <= 2
    issues.update("closed", closed=False)
    assert [one.job.id for one in served.watch().reruns] == [on_closed]


def test_trouble_costs_no_answer_and_the_next_pass_makes_up_for_it(served, index):
    job = served.bisect()
    publish(index, "1.2 pass")
    for broken in ("/simple/", "widget-1.2"):
        index.fail(broken, 503, times=200)
        result = served.watch()
        assert result.troubles and not result.reruns
        kept = served.jobs.store.get(job.id)
        assert (kept.state, kept.finding) == (State.DONE, job.finding)
        index.heal()
    assert served.watcher().once(lambda _: True).reruns == []  # stopped, as by a restart
    (rerun,) = served.watch().reruns
    assert (rerun.before, rerun.job.finding.fixed_in) == (job.finding, "1.2")


def test_a_service_looks_by_itself(served, index):
    job = served.bisect()
    with served.watcher(watch_seconds=0.05).running():
        publish(index, "1.2 pass")
        while not ((finding := served.jobs.store.get(job.id).finding) and finding.fixed_in):
            time.sleep(0.05)
    assert finding.fixed_in == "1.2"
