"""Whether a run used its GPU, the controls, and runs that share a GPU. The driver is a fake."""

import platform
import time
from dataclasses import replace

import pytest

from bisectrix_runner.contract import GPU_CONTROL, Limits, Obstacle, Stage
from bisectrix_runner.gpu_checks import frameworks_of
from tests.runner.support import lock_of, processes_with, sleeper, wait_until
from tests.support.wheels import build_wheel

STARTS = "import ctypes, time; cuda = ctypes.CDLL('libcuda.so.1'); cuda.cuInit(0); time.sleep(.1)\n"
USES = STARTS + "cuda.cuDevicePrimaryCtxRetain(None, 0)\n"
TORCH = """
class cuda:
    def init(): %s
    get_device_capability = lambda: (9, 0)
    get_arch_list = lambda: %r.split()
def ones(*_): raise OSError("libcudnn.so.9: cannot open shared object file: No such file")
"""
WORKING_CUPY = """
class ones:
    def __init__(self, shape): pass
    __add__ = dot = lambda self, other: self
    sum = lambda self: 32
"""


@pytest.fixture
def one_gpu(make_bench, health, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    return make_bench("bubblewrap")


def attempts(bench):
    return sum(progress.stage is Stage.RUNNING for progress in bench.progress)


def test_a_run_says_whether_it_made_a_context(bench, health):
    in_child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {USES!r}])"
    assert [bench.run(script, gpus=1).used_gpu for script in (STARTS, in_child)] == [False, True]
    assert bench.run().used_gpu is None


@pytest.mark.bubblewrap
def test_no_context_is_claimed_only_where_one_could_be_made_and_seen(make_bench, health, tmp_path):
    hidden = make_bench("bubblewrap").run(gpus=1, variables={"CUDA_VISIBLE_DEVICES": ""})
    assert hidden.used_gpu is None
    (tmp_path / "dev/nvidia-uvm").unlink()
    assert make_bench("bubblewrap").run(USES, gpus=1).used_gpu is None


@pytest.mark.bubblewrap
@pytest.mark.parametrize(
    ("init", "built_for", "cause"),
    [
        ("pass", "sm_70 sm_86", "no kernel image"),
        ("pass", "sm_100 sm_120 compute_120", "no kernel image"),
        ("assert 0, 'Torch not compiled with CUDA enabled'", "", "for the CPU only"),
    ],
)
def test_wheels_without_kernels_are_unrunnable(one_gpu, tmp_path, init, built_for, cause):
    lock = lock_of(build_wheel(tmp_path, "torch", "0.0", TORCH % (init, built_for)))
    for _ in range(2):
        outcome = one_gpu.run(USES, lock=lock, imports=("torch.nn",), gpus=1, group="job")
        assert outcome.obstacle is Obstacle.UNRUNNABLE and cause in outcome.reason
    assert one_gpu.executor.describe().sick is None


@pytest.mark.bubblewrap
def test_a_failure_is_not_believed_where_the_control_fails(one_gpu, tmp_path):
    lock = lock_of(build_wheel(tmp_path, "torch", "0.0", TORCH % ("pass", "sm_86 compute_86")))
    failed, on_cpu, passed = (
        one_gpu.run(script, lock=lock, gpus=1, group="job") for script in (USES + "1/0", "", USES)
    )
    assert failed.obstacle is on_cpu.obstacle is Obstacle.UNRUNNABLE
    assert "libcudnn.so.9: cannot open" in failed.reason
    assert (passed.exit_code, passed.facts[GPU_CONTROL]) == (0, failed.reason)


@pytest.mark.bubblewrap
def test_a_failure_is_believed_where_the_control_passes(one_gpu, tmp_path):
    on_cpu = build_wheel(tmp_path, "onnxruntime", "1.0", "get_available_providers = list")
    lock = lock_of(build_wheel(tmp_path, "cupy", "1.0", WORKING_CUPY), on_cpu)
    run = one_gpu.run("1/0", lock=lock, imports=("cupy", "onnxruntime"), gpus=1, group="job")
    assert (run.exit_code, attempts(one_gpu)) == (1, 1) and GPU_CONTROL not in run.facts


@pytest.mark.bubblewrap
def test_one_control_serves_locks_that_differ_only_in_pure_python(one_gpu, tmp_path):
    picky = "import importlib.util\nassert not importlib.util.find_spec('extra')\n"
    cupy = build_wheel(tmp_path, "cupy", "1.0", picky + WORKING_CUPY)
    tags = ("py3-none-any", f"py3-none-linux_{platform.machine()}")
    pure, compiled = (build_wheel(tmp_path, "extra", "1.0", tag=tag) for tag in tags)
    first, second, third = (
        one_gpu.run(USES + "1/0", lock=lock, imports=("cupy",), gpus=1, group="job")
        for lock in (lock_of(cupy), lock_of(cupy, pure), lock_of(cupy, compiled))
    )
    assert (first.exit_code, second.exit_code, third.obstacle) == (1, 1, Obstacle.UNRUNNABLE)
    # A run that stayed off the GPU may have been kept from it by its own pure Python wheel.
    on_cpu = one_gpu.run("", lock=lock_of(cupy, pure), imports=("cupy",), gpus=1, group="job")
    assert on_cpu.obstacle is Obstacle.UNRUNNABLE


def test_a_control_imports_beside_a_run_that_has_the_gpu_alone_and_still_decides(
    bench, health, tmp_path, word
):
    marker = f"[sys.executable, '-c', 'import time; time.sleep(600)', '{word}-control']"
    importing = f"import subprocess, sys; subprocess.Popen({marker})\n"
    lock = lock_of(build_wheel(tmp_path, "torch", "0.0", importing + TORCH % ("pass", "sm_90")))
    future = bench.start(sleeper(word), lock=lock, gpus=2)
    [script] = wait_until(lambda: processes_with(f"{word}-control") and processes_with(word))
    time.sleep(0.3)
    assert processes_with(f"{word}-control"), "its use of the GPU would have ended it"
    script.kill()
    assert future.result().obstacle is Obstacle.UNRUNNABLE and attempts(bench) == 1


def test_the_control_is_for_the_imported_framework_or_else_the_locked_one(make_bench, tmp_path):
    lock = lock_of(*(build_wheel(tmp_path, name, "1.0", "") for name in ("torch", "jax")))
    task = make_bench("none").task(lock=lock, imports=("lightning",))
    assert frameworks_of(task) == ("torch",)
    assert frameworks_of(replace(task, imports=("jax.numpy",))) == ("jax",)


@pytest.mark.bubblewrap
@pytest.mark.parametrize(
    ("script", "is_lost"),
    [(USES, False), (USES + "print(0)", True), (USES + "1/0", True), ("", True)],
)
def test_a_sick_gpu_loses_any_run_but_a_silent_pass_with_a_context(
    one_gpu, health, script, is_lost
):
    health.write_text("sick")
    outcome = one_gpu.run(script, gpus=1)
    assert (getattr(outcome, "obstacle", None) is Obstacle.LOST) == is_lost


def start_two(bench, word, first=None, **more):
    """Two runs of one job that last until they are killed."""
    scripts = (first or "") + sleeper(word), sleeper(word)
    futures = [bench.start(script, gpus=1, group="job", **more) for script in scripts]
    wait_until(lambda: len(processes_with(word)) == 2)
    return futures


def end_all(word, futures):
    """Gives the most runs that were under way at once, after those that are now."""
    most, first = 0, set(processes_with(word))
    while not all(future.done() for future in futures):
        running = set(processes_with(word))
        most = max(most, len(running - first))
        for process in running:
            process.terminate()
        wait_until(lambda running=running: not running & set(processes_with(word)))
    return most


@pytest.mark.bubblewrap
def test_runs_of_one_job_share_a_gpu_and_others_wait_their_turn(one_gpu, word):
    futures = start_two(one_gpu, word)
    other = one_gpu.start("print('other')", gpus=1, group="other job")
    wait_until(lambda: one_gpu.executor._gpus._waiting)
    late = one_gpu.start("print('late')", gpus=1, group="job")
    wait_until(lambda: len(one_gpu.executor._gpus._waiting) == 2)
    assert attempts(one_gpu) == 2
    end_all(word, futures)
    assert (late.result().stdout, other.result().stdout) == ("late\n", "other\n")
    assert attempts(one_gpu) == 4


@pytest.mark.bubblewrap
def test_a_run_that_lacked_memory_while_it_shared_is_repeated_alone(one_gpu, word):
    futures = start_two(one_gpu, word, "print('torch.OutOfMemoryError: CUDA out of memory')\n")
    assert end_all(word, futures) == 1 and attempts(one_gpu) == 3
    assert "out of memory" in futures[0].result().stdout, "alone, it is the script's own result"
    assert one_gpu.executor.describe().gpu_memory_per_run == {"job": 80 << 30}


@pytest.mark.bubblewrap
def test_runs_on_a_crowded_gpu_are_repeated_alone_though_none_complained(
    one_gpu, word, monkeypatch
):
    monkeypatch.setenv("FAKE_USED_GIB", "10")
    futures = start_two(one_gpu, word)
    monkeypatch.setenv("FAKE_USED_GIB", "50")
    wait_until(lambda: one_gpu.executor.describe().gpu_memory_per_run == {"job": 20 << 30})
    assert end_all(word, futures) == 1 and attempts(one_gpu) == 4


@pytest.mark.bubblewrap
def test_a_run_that_timed_out_while_it_shared_is_repeated_alone(one_gpu, word):
    first = one_gpu.start(sleeper(word), gpus=1, group="job")
    wait_until(lambda: processes_with(word))
    hangs = one_gpu.start("import time; time.sleep(60)", gpus=1, group="job", limits=Limits(0.2))
    wait_until(lambda: attempts(one_gpu) == 2)
    end_all(word, [first])
    assert (hangs.result().ending, attempts(one_gpu)) == ("timed_out", 3)
