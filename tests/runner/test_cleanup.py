"""Nothing is left behind, however a run or its owner ends."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import docker
import psutil
import pytest

from bisectrix_runner.contract import Obstacle
from bisectrix_runner.obstacles import NoRunError
from bisectrix_runner.sandboxes.cgroups import writable_cgroups
from bisectrix_runner.sandboxes.docker import containers as docker_sandbox
from bisectrix_runner.scratch import has_died, scratch, sweep_scratch, this_process
from tests.runner.support import processes_with, sleeper, wait_until

OWNER = """
import sys
from pathlib import Path
from tests.runner.support import Bench
Bench(Path(sys.argv[1]), sys.argv[2]).run(sys.argv[3])
"""


def leftovers(sandbox, cache, pid):
    found = [*cache.glob("tmp/*"), *cache.glob("locks/*")]
    if sandbox == "docker":
        containers = docker.from_env().api.containers(
            all=True, filters={"label": "bisectrix.owner"}
        )
        found += [c["Id"] for c in containers if f".{pid}." in c["Labels"]["bisectrix.owner"]]
    elif cgroups := writable_cgroups():
        found += [
            path for top in cgroups.folders.values() for path in top.glob(f"bisectrix-*.{pid}.*")
        ]
    return found


def test_a_cancelled_run_is_gone_when_it_returns(make_bench, sandbox, own_cache, word):
    bench = make_bench(sandbox, own_cache)
    future = bench.start(sleeper(word))
    wait_until(lambda: processes_with(word))
    assert leftovers(sandbox, own_cache, os.getpid())
    bench.cancel.set()
    assert future.result().obstacle is Obstacle.CANCELLED
    assert not processes_with(word)
    assert not leftovers(sandbox, own_cache, os.getpid())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill -9"])
def test_a_run_ends_with_its_owner(make_bench, sandbox, own_cache, word, number):
    bench = make_bench(sandbox, own_cache)
    owner = subprocess.Popen(
        [sys.executable, "-c", OWNER, own_cache, sandbox, sleeper(word)],
        cwd=Path(__file__).parents[2],
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(lambda: processes_with(word))
        before = leftovers(sandbox, own_cache, owner.pid)
        bench.executor.sweep()
        assert before and {*before} <= {*leftovers(sandbox, own_cache, owner.pid)}
        assert processes_with(word)
    finally:
        os.killpg(owner.pid, number)
        owner.wait()
    wait_until(lambda: not processes_with(word))
    if number == signal.SIGKILL:
        bench.executor.sweep()
    # The sweep of a test beside this one may be removing the container just now.
    wait_until(lambda: not leftovers(sandbox, own_cache, owner.pid), seconds=10)


@pytest.mark.bubblewrap
def test_a_run_that_a_shutdown_signals_is_lost(make_bench, word):
    future = make_bench("bubblewrap").start(sleeper(word))
    [script] = wait_until(lambda: processes_with(word))
    launcher = script.parent().parent()
    assert launcher.ppid() == os.getpid()
    for process in (launcher, script):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
    assert future.result().obstacle is Obstacle.LOST


@pytest.mark.docker
def test_a_container_of_an_unseen_process_is_swept_once_its_folder_is_unlocked(tmp_path):
    api = docker.from_env().api
    with scratch(tmp_path) as folder:
        kept = tmp_path / "kept"  # the same lock, but it outlasts its owner, as after kill -9
        shutil.copytree(folder, kept, copy_function=os.link)
        labels = {docker_sandbox.OWNER: "elsewhere.1.1", docker_sandbox.SCRATCH: str(kept)}
        only = {"id": api.create_container("debian:bookworm", "true", labels=labels)["Id"]}
        docker_sandbox.sweep_containers()
        assert api.containers(all=True, filters=only)
    docker_sandbox.sweep_containers()
    wait_until(lambda: not api.containers(all=True, filters=only), seconds=10)


def test_a_process_counts_as_dead_only_when_that_is_certain():
    table, pid, started = this_process().split(".")
    assert not has_died(this_process())
    assert has_died(f"{table}.{pid}.{int(started) - 1}")  # its number was given to another
    assert not has_died(f"elsewhere.{pid}.{int(started) - 1}")
    assert not has_died("nonsense")


def test_a_folder_is_swept_only_once_its_lock_is_free(tmp_path):
    with pytest.raises(NoRunError, match="deleted"), scratch(tmp_path) as folder:
        left = folder.rename(folder.with_name("left"))  # as after kill -9
        sweep_scratch(tmp_path)
        assert left.exists()
    sweep_scratch(tmp_path)
    assert not left.exists()


def test_a_new_folder_that_is_swept_before_it_is_locked_is_made_again(tmp_path, monkeypatch):
    def swept_at_once(**options):
        monkeypatch.undo()
        folder = tempfile.mkdtemp(**options)
        sweep_scratch(tmp_path)
        return folder

    monkeypatch.setattr(tempfile, "mkdtemp", swept_at_once)
    with scratch(tmp_path) as folder:
        sweep_scratch(tmp_path)
        assert list(tmp_path.glob("tmp/*")) == [folder]


def test_a_sweep_under_way_does_not_hide_that_the_cache_was_deleted(tmp_path, monkeypatch):
    with pytest.raises(NoRunError, match="deleted"), scratch(tmp_path) as folder:
        shutil.rmtree(folder)
        folder.mkdir()  # as a tool does
        monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)
        sweep_scratch(tmp_path)
