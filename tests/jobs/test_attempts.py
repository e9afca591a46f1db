"""A report with no hints: which package is searched, and from which release."""

import pytest

from bisectrix.propose import extract, to_request
from bisectrix_runner.contract import Ending, Run
from tests.support.fake_executor import a_runner

REPORT = "```python\nimport other, sample\nsample.check(other)\n```\n```\nValueError: wrong\n```"


@pytest.fixture
def bench(open_bench, index):
    return open_bench(index=index.url)  # a folder has no dates


@pytest.fixture
def triage(bench, index):
    """Both releases of `other` came out after the bug in `sample`."""
    for version in ("7.0", "7.1"):
        index.add("other", version, uploaded="2024-02-01")

    def triage(report=REPORT, **options):
        request = to_request(extract(report), {"python": "3.11", "stop_at": "release", **options})
        with bench.jobs.running(request) as worker:
            worker.ended.wait()
        return bench.jobs.store.get(worker.job_id)

    return triage


def test_the_second_package_wins_if_the_bug_starts_there(triage):
    job = triage()
    assert (job.package, job.finding.kind, job.finding.first_bad) == ("sample", "regression", "1.2")
    assert job.releases == ["1.0", "1.1", "1.2", "1.3"]
    assert all("sample" in cell.axes for cell in job.cells)
    assert "may also be about other" in job.finding.notes[-1]


def test_the_second_package_is_not_tried_if_the_bug_starts_in_the_first(triage):
    job = triage(REPORT.replace("other, sample", "sample, other"))
    assert (job.package, job.finding.first_bad, job.finding.notes) == ("sample", "1.2", [])


def test_the_first_package_stands_if_the_second_explains_no_more(triage, bench):
    bench.pool.decide = lambda task: Run(Ending.EXITED, 0)
    job = triage()
    assert (job.package, job.releases) == ("other", ["7.0", "7.1"])
    assert job.cells and "may also be about sample" in job.finding.notes[-1]


def test_both_searches_share_the_budget(triage):
    assert triage(max_runs=5).stats.runs_executed <= 5


def test_a_package_with_no_release_in_the_range_is_passed_over(triage):
    job = triage(range="<2")
    assert (job.package, job.finding.first_bad, job.finding.notes) == ("sample", "1.2", [])


@pytest.mark.parametrize(
    ("words", "day", "first"),
    [
        ("", None, {"1.3"}),
        ("", "2024-01-02", {"1.1", "1.2"}),
        ("This is sample 1.2.", "2024-01-01", {"1.2"}),
        ("See https://github.com/acme/sample/blob/v1.1/sample.py", None, {"1.1"}),
        ("```\nplatform linux -- sample-1.2, pluggy-1.0\n```", None, {"1.2"}),
        ("This is sample 1.2.dev4+gabc.", "2024-01-04", {"1.1", "1.2"}),
    ],
)
def test_the_search_starts_at_the_reporters_release(triage, bench, words, day, first):
    bench.pool.machines = [a_runner(slots=1)]
    bench.pool.decide = lambda task: Run(Ending.EXITED, 0)
    triage(f"{words}\n\n{REPORT.replace('other, ', '')}", reported_on=day, max_runs=6)
    tried = dict.fromkeys(task.lock.versions["sample"] for task in bench.pool.tasks)
    assert set([*tried][: len(first)]) == first


def test_a_script_that_seems_to_lack_a_file_is_still_tried_on_the_cpu(triage):
    job = triage(REPORT.replace("other, ", "").replace("(other)", "(open('a.csv')).cuda()"))
    assert job.request.reported.why_not and job.finding.first_bad == "1.2"
