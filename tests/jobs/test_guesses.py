"""A job reads its traceback's functions from the wheels, and tells its boundary early."""

import threading

import pytest

from bisectrix.changes.across_releases import source_changes
from bisectrix.model.facts import SourceChange
from bisectrix.report.markdown import markdown
from bisectrix_runner.contract import Ending, Run
from tests.support.cli import BUG, FINE, publish
from tests.support.fake_executor import until

FRAME = '  File "/env/lib/python3.11/site-packages/large/__init__.py", line 3, in check\n'
WANTED = [("a.py", "check")], "the sum is wrong: 3"


def changes_in(sources, seconds=60):
    def read(release):
        return None if sources[int(release)] is None else {"a.py": sources[int(release)]}

    return source_changes(*WANTED, [str(n) for n in range(len(sources))], read, seconds)


def test_only_a_change_of_behaviour_in_the_function_counts():
    commented, other = f"{FINE}  # a comment", f"{FINE}\ndef other(): 1"
    edited = "class Sum:\n    def check(self):\n        return 1"
    assert changes_in([FINE, commented, other, edited, edited, BUG, BUG]) == {
        "3": SourceChange(1, is_message=False),
        "5": SourceChange(1, is_message=True),
    }


def test_a_change_beside_an_unreadable_release_is_shared():
    assert changes_in([FINE, None, BUG]) == dict.fromkeys("12", SourceChange(0.5, True))
    assert changes_in([FINE, BUG], seconds=-1) == {}


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_the_message_leads_to_the_boundary(open_bench, index, serves_ranges, monkeypatch):
    monkeypatch.setattr("bisectrix.jobs.setup.space._BUILD_SECONDS", 60)  # as for a large wheel
    index.serves_ranges = serves_ranges
    publish(index, "p" * 5 + "f" * 25, "large")
    bench = open_bench(index=index.url)

    def decide(task):
        return failure if int(task.lock.versions["large"][2:]) >= 5 else Run(Ending.EXITED, 0)

    bench.pool.decide = decide
    script = "import large\nlarge.check()"
    failure = bench.pool.failure(f"{FRAME}ValueError: the sum is wrong")
    job = bench.run(script=script, bad="1.29", stop_at="first-bad")
    assert (job.finding.last_good, job.finding.first_bad) == ("1.4", "1.5")
    assert (len(job.cells) <= 4) == serves_ranges


def test_the_comment_has_the_boundary_while_the_fix_is_looked_for(bench):
    may_end = threading.Event()

    def decide(task):
        if task.lock.versions["sample"] == "1.3":
            may_end.wait(60)
        return bench.pool.usual(task)

    def progress():
        return bench.jobs.store.get(job_id).progress

    bench.pool.decide = decide
    with bench.jobs.running(bench.request(bad="1.2")) as worker:
        job_id = worker.job_id
        try:
            until(lambda: progress() and progress().finding, 60)
            comment = markdown(bench.jobs.store.get(job_id))
        finally:
            may_end.set()
        worker.ended.wait()
    assert comment.startswith("**Passes on sample 1.1, fails from 1.2.** Still at work: looking")
    assert bench.jobs.store.get(job_id).progress is None
