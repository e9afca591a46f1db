"""The real jobs, catalog, search and store, on a pool whose runs a test decides."""

from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, suppress

import pytest

from bisectrix.app import App
from bisectrix.inputs.options import parse_request
from bisectrix.settings import load_settings
from bisectrix.store.jobs import Sender
from bisectrix_runner.contract import Ending, NoRun, Obstacle, Run
from tests.support.cli import publish
from tests.support.fake_executor import a_runner, until

TRACEBACK = 'Traceback (most recent call last):\n  File "repro.py", line 2, in <module>\n'


class ScriptedPool:
    """By default, releases from 1.2 fail."""

    def __init__(self):
        self.machines = [a_runner(slots=2)]
        self.tasks = []
        self.decide = self.usual  # None for a run that never ends by itself
        self.free_slots, self.endless = 1, []

    def usual(self, task):
        return self.failure() if task.lock.versions["sample"] >= "1.2" else Run(Ending.EXITED, 0)

    def failure(self, error="ValueError: wrong"):
        return Run(Ending.EXITED, 1, stderr=f"{TRACEBACK}{error}\n")

    def runners(self):
        return self.machines

    def submit(self, task, on_progress):
        self.tasks.append(task)
        future = Future()
        if outcome := self.decide(task):
            future.set_result(outcome)
        else:
            self.endless.append(future)
        return future

    def prepare(self, task, on_progress):
        return Future()

    def slots_now(self, needs, group):
        return self.free_slots

    def stop(self, future):
        with suppress(InvalidStateError):
            future.set_result(NoRun(Obstacle.CANCELLED, "It was stopped."))

    def cancel(self, group):
        for future in self.endless:
            self.stop(future)


class JobsUnderTest:
    def __init__(self, app):
        self.app, self.jobs, self.pool = app, app.jobs, app.pool

    def request(self, **options):
        # This pool runs no code, so it cannot tell what a swapped function does.
        usual = {"script": "import sample\nsample.check()", "python": "3.11", "stop_at": "release"}
        return parse_request(usual | options)

    def run(self, **options):
        with self.jobs.running(self.request(**options)) as worker:
            worker.ended.wait()
        return self.jobs.store.get(worker.job_id)

    def submit(self, **options):
        return self.jobs.submit(self.request(**options), Sender("tester"))

    def ended(self, job_id):
        until(lambda: self.jobs.store.state_and_revision(job_id)[0].is_final, 60)
        return self.jobs.store.get(job_id)


@pytest.fixture
def open_bench(tmp_path, index, shared_cache):
    publish(index, "ppff")
    with ExitStack() as stack:

        def open_bench(**settings):
            folders = {"home": tmp_path / "home", "cache": shared_cache, "index": str(index.folder)}
            app = stack.enter_context(App(load_settings(**folders | settings)))
            app.pool = ScriptedPool()
            return JobsUnderTest(app)

        yield open_bench


@pytest.fixture
def bench(open_bench):
    return open_bench()
