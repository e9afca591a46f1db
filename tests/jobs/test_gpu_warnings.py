"""A job that needs a GPU or a driver that no runner has is warned, and accepted."""

import pytest

from tests.support.fake_executor import a_runner
from tests.support.index import Index

ON_GPU = "import sample\nsample.check('cuda')"
RUNTIME = "nvidia-cuda-runtime"


@pytest.fixture
def warned(bench):
    def warned(driver="535.104", gpus=("NVIDIA H100",), **options):
        bench.pool.machines = [a_runner(gpus=gpus, driver=driver)]
        options = {"script": ON_GPU, **options}
        job = bench.jobs.store.get(bench.submit(**options))
        assert job.state == "queued"
        assert list(bench.jobs.check(bench.request(**options)).warnings) == job.warnings
        return job.warnings

    return warned


@pytest.mark.parametrize(
    ("options", "begins", "says"),
    [
        ({"gpus": ()}, "No runner can take this job.", "here has no GPU"),
        ({"script": ON_GPU.replace("cuda", "cuda:1")}, "No runner", "needs 2 GPUs"),
        ({"cuda": "13.0"}, "Tests with cuda 13.0 cannot", "driver 580 or later"),
        ({"axes": {"cuda": ["12.4", "13.0"]}}, "Tests with cuda 13.0 cannot", "has 535.104"),
        ({"axes": {"gpu": ["H100", "A100"]}}, "Tests with gpu A100 cannot", "has 1 NVIDIA H100"),
    ],
)
def test_what_no_runner_can_run(warned, options, begins, says):
    (warning,) = warned(**options)
    assert warning.startswith(begins) and says in warning


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cuda": "12.4"},
        {"cuda": "cpu"},
        {"cuda": "13.0", "driver": "580.65"},
        {"cuda": "13.0", "script": "import sample", "gpus": ()},
    ],
)
def test_no_warning_for_what_can_run(warned, options):
    assert warned(**options) == []


def test_the_cuda_that_the_newest_wheels_bring(warned, index):
    index.add(RUNTIME, "13.0.96", uploaded="2024-01-01")
    index.add("sample", "2.0", requires=[RUNTIME], uploaded="2024-02-01")
    (warning,) = warned()
    assert warning.startswith("sample 2.0 cannot run.") and "driver 580" in warning
    assert warned(range="<2") == []


def test_a_missing_gpu_is_known_while_the_index_is_down(open_bench, tmp_path):
    with Index(tmp_path / "gone") as gone:
        url = gone.url
    bench = open_bench(index=url)
    (warning,) = bench.jobs.store.get(bench.submit(script=ON_GPU)).warnings
    assert "has no GPU" in warning
