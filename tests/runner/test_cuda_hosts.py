"""What CUDA's libraries need of a run's variables and limits."""

import os

import docker
import pytest

from bisectrix_runner.contract import Base, Ending, Limits
from bisectrix_runner.guest import list_tools
from tests.runner.support import lock_of
from tests.support.wheels import build_wheel

FIRST_CUBLAS = """
import os
folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
print(*[folder for folder in folders if os.path.exists(folder + "/libcublas.so.12")][:1])
"""


@pytest.mark.docker
def test_a_wheels_cublas_goes_before_the_images(make_bench, tmp_path, word):
    wheel = build_wheel(tmp_path, "cublas", "12", files={"nvidia/cublas/lib/libcublas.so.12": ""})
    template = (
        "ARG BASE\nFROM $BASE\nENV LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/cuda/lib64\n"
        f"WORKDIR /usr/local/cuda/lib64\nRUN touch libcublas.so.12\nLABEL {word}=1"
    )
    bench, base, lock = make_bench("docker"), Base(template=template), lock_of(wheel)
    try:
        assert bench.output(FIRST_CUBLAS, base=base, lock=lock).endswith("nvidia/cublas/lib")
    finally:
        images = docker.from_env().images
        images.remove(images.list(filters={"label": word})[0].tags[0], force=True)
    assert bench.output(FIRST_CUBLAS, lock=lock) == ""  # with no toolkit, it must find its own


@pytest.mark.bubblewrap
def test_nccl_makes_no_numa_allocations_unless_asked(make_bench):
    bench, name = make_bench("bubblewrap"), "NCCL_CUMEM_HOST_ENABLE"
    script = f"import os; print(os.environ['{name}'])"
    assert (bench.output(script), bench.output(script, variables={name: "1"})) == ("0", "1")


THREADS = """
import threading, time
for _ in range(40):
    threading.Thread(target=time.sleep, args=(1,)).start()
"""


@pytest.mark.bubblewrap
@pytest.mark.parametrize(
    ("cores", "ending"), [(32, Ending.TOO_MANY_PROCESSES), (256, Ending.EXITED)]
)
def test_the_limit_on_threads_grows_with_the_host(make_bench, monkeypatch, cores, ending):
    monkeypatch.setattr(os, "cpu_count", lambda: cores)
    assert make_bench("bubblewrap").run(THREADS, limits=Limits(processes=16)).ending is ending


@pytest.mark.parametrize(
    ("version", "has_headers", "is_used"),
    [("12.1.105", False, True), ("12.6.77", False, False), ("12.6.77", True, True)],
)
def test_libraries_without_the_headers_that_cupy_needs_are_not_used(
    tmp_path, version, has_headers, is_used
):
    names = [f"lib64/libcudart.so.{version}", "lib64/libnvrtc.so.12"]
    for name in names + ["include/vector_types.h"] * has_headers:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert bool(list_tools.libraries(str(tmp_path))) is is_used
