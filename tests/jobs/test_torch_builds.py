"""Which of torch's builds a job runs, against an index laid out like PyTorch's."""

import pytest

from bisectrix.catalog.index import client
from bisectrix.propose import extract, to_request
from bisectrix_runner.contract import Ending, Run

SCRIPT = "import torch\ntorch.check()"
RELEASES = ("2.3.0", "2.4.0", "2.5.0", "2.6.0")


@pytest.fixture
def torch(index, open_bench):
    """Runs a job in which the builds in `failing` have the bug, and `errors` are other failures."""
    for month, release in enumerate(RELEASES, 1):
        index.add("torch", release, uploaded=f"2024-0{month}-01")
        for label in ("cpu", "cu118", "cu124"):
            index.add("torch", f"{release}+{label}", root=f"whl/{label}")
    bench = open_bench(index=index.url, torch_index=index.root("whl"))

    def run(failing, errors="", **options):
        def decide(task):
            build = task.lock.versions["torch"]
            if build in errors.split():
                return bench.pool.failure("TypeError: torch.version.cuda is None")
            return bench.pool.failure() if build in failing.split() else Run(Ending.EXITED, 0)

        bench.pool.decide, bench.pool.tasks = decide, []
        job = bench.run(**{"script": SCRIPT} | options)
        return job, {task.lock.versions["torch"] for task in bench.pool.tasks}

    return run


EVERYWHERE = "2.5.0 2.6.0 2.5.0+cpu 2.6.0+cpu"


def boundary(job):
    return job.finding.kind, job.finding.last_good, job.finding.first_bad


def test_two_builds_of_one_release_end_as_environment(torch):
    job, ran = torch("2.5.0+cu118", good="2.5.0+cu124", bad="2.5.0+cu118")
    assert (job.finding.kind, job.finding.conditions) == ("environment", {"cuda": ["11.8"]})
    assert job.finding.summary == "torch 2.5.0 fails with CUDA 11.8 and passes with CUDA 12.4."
    assert ran == {"2.5.0+cu118", "2.5.0+cu124"}


@pytest.mark.parametrize(
    ("said", "overrides", "cudas"),
    [
        ("torch 2.5.0+cu118 fails, 2.5.0+cu124 works.", {}, ["11.8", "12.4"]),
        ("It works with 2.5.0+cpu, but crashes with 2.5.0+cu124.", {}, ["12.4", "cpu"]),
        ("It fails.", {"good": "2.5.0+cu124", "bad": "2.5.0+cu118"}, ["11.8", "12.4"]),
        ("torch 2.5.0+cu118 fails, 2.5.0+cu124 works.", {"cuda": "12.1"}, None),
        ("torch 2.5.0+cu124 fails, 2.4.0+cu121 works.", {}, None),
    ],
)
def test_a_report_that_compares_two_builds(said, overrides, cudas):
    request = to_request(extract(f"{said}\n\n```python\n{SCRIPT}\n```\n"), overrides)
    assert (request.axes.get("cuda"), request.bad, request.is_grid) == (cudas, "2.5.0", False)


def test_a_cpu_script_is_searched_on_cpu_wheels_and_not_twice(torch):
    job, ran = torch(EVERYWHERE)
    assert boundary(job) == ("regression", "2.4.0", "2.5.0")
    assert all(build.endswith("+cpu") for build in ran)
    assert job.finding.notes == ["The search ran on torch's +cpu wheels."]
    again, ran = torch(EVERYWHERE)
    assert boundary(again) == boundary(job)
    assert ran == {"2.4.0+cpu", "2.5.0+cpu", "2.6.0+cpu"}  # the boundary, and that there is no fix


@pytest.mark.parametrize(
    "theirs", [{"bad": "2.6.0+cu124"}, {"reported": {"environment": {"cuda": "12.4"}}}]
)
def test_a_reporters_cuda_build_has_the_boundary_confirmed(torch, theirs):
    job, ran = torch(EVERYWHERE, **theirs)
    assert boundary(job) == ("regression", "2.4.0", "2.5.0")
    assert {build for build in ran if "+" not in build} == {"2.4.0", "2.5.0"}
    assert "default wheels of 2.4.0 and 2.5.0 agree" in job.finding.notes[-1]


@pytest.mark.parametrize(
    ("on_cpu", "errors", "options"),
    [
        ("", "", {}),
        ("2.4.0+cpu 2.5.0+cpu 2.6.0+cpu", "", {"bad": "2.6.0+cu124"}),
        ("", " ".join(f"{release}+cpu" for release in RELEASES), {}),
    ],
    ids=["no bug there", "another boundary there", "another failure there"],
)
def test_the_default_wheels_decide_where_the_builds_differ(torch, on_cpu, errors, options):
    job, _ = torch(f"2.6.0 {on_cpu}", errors, **options)
    assert boundary(job) == ("regression", "2.5.0", "2.6.0")
    assert "ValueError" in job.finding.signature and "default ones" in job.finding.notes[-1]
    assert not any("cuda" in cell.axes for cell in job.cells)


def test_a_silent_pytorch_index_is_asked_once_and_changes_nothing(torch, index):
    torch(EVERYWHERE)  # whose cells a like job recalls
    index.fail("/whl/", 503, times=100)
    job, ran = torch(EVERYWHERE)
    assert len(index.unserved_faults) == 99 and not any("+" in build for build in ran)
    assert (boundary(job), job.finding.notes) == (("regression", "2.4.0", "2.5.0"), [])


def test_an_index_that_lists_cpu_wheels_and_serves_none_fails_no_job(torch, index, monkeypatch):
    monkeypatch.setattr(client, "_PAUSES", ())
    index.fail("+cpu-", 503, times=100)
    assert boundary(torch(EVERYWHERE)[0]) == ("regression", "2.4.0", "2.5.0")


@pytest.mark.parametrize(
    "options", [{"cuda": "11.8"}, {"more_memory_than": 2}, {"mode": "grid", "range": "==2.5.0"}]
)
def test_other_jobs_do_not_ask_for_cpu_wheels(torch, index, options):
    assert torch(EVERYWHERE, max_runs=4, **options)[1]
    assert not any("cpu" in path for path in index.requests)


def test_the_public_index_is_not_asked_beside_another_main_one(open_bench, index, monkeypatch):
    bench = open_bench(index=index.url)
    monkeypatch.setattr(client.IndexClient, "fetch", lambda *_, **__: pytest.fail("It was asked."))
    assert not bench.app.catalog.has_cpu_wheels()


def test_a_listed_nightly_that_answers_403_is_a_hole_and_costs_no_answer(torch, index):
    nightlies = [f"2.5.0.dev2024020{day}+cpu" for day in (2, 3, 4)]
    for nightly in nightlies:
        index.add("torch", nightly, root="whl/nightly/cpu")
    index.fail("dev20240203", 403, times=100)
    job, _ = torch(f"{EVERYWHERE} {nightlies[2]}", nightlies=True, cuda="cpu")
    assert boundary(job) == ("regression", "2.4.0", "2.5.0")
    assert job.finding.nightly.first_bad == "2.5.0.dev20240204"
