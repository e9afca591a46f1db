"""Building environments, and what happens when that goes wrong."""

import os
import random
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from bisectrix_runner import first_import
from bisectrix_runner.contract import Lock, Observe, Obstacle, Stage
from bisectrix_runner.environments import entries, wheels
from bisectrix_runner.environments.entries import link_file
from bisectrix_runner.obstacles import LostError, tail_of
from tests.runner.support import (
    MB,
    PYTHON,
    lock_of,
    processes_with,
    published,
    sleeper,
    wait_until,
    wheel_at,
)
from tests.support.wheels import build_wheel

pytestmark = pytest.mark.bubblewrap


@pytest.fixture
def bench(make_bench, own_cache):
    return make_bench("bubblewrap", own_cache)


def test_an_environment_is_built_once_and_shares_its_wheels(bench, index, own_cache):
    common = published(index, "common", requires=["never-resolved"])
    locks = [Lock(PYTHON, (common, published(index, "lib", v))) for v in ("1.0", "2.0+cu118")]
    script = "import lib, common, os; print(lib.__version__, os.stat(common.__file__).st_ino)"
    first, second, again = (bench.output(script, lock=lock).split() for lock in [*locks, locks[0]])
    assert (first[0], second[0], again) == ("1.0", "2.0+cu118", first)
    assert first[1] == second[1]
    assert bench.built() == [lock.key for lock in locks]
    assert len(index.requests) == len(set(index.requests)) == 3
    downloads = [p for p in bench.progress if p.stage is Stage.DOWNLOADING]
    assert (common.filename, common.size) in [(p.subject, p.bytes_done) for p in downloads]
    runner = bench.executor.describe()
    assert runner.environments == {lock.key for lock in locks}
    assert runner.wheels == {wheel.filename for lock in locks for wheel in lock.wheels}


BUILDER = """
import sys
from pathlib import Path
from bisectrix_runner.contract import *
from tests.runner.support import Bench
bench = Bench(Path(sys.argv[1]), "bubblewrap")
print(flush=True); input()
said = bench.output("import lib; print(lib.__version__)", lock=eval(sys.argv[2]))
print(said, len(bench.built()))
"""


def test_two_processes_that_ask_at_once_build_it_once(index, own_cache):
    lock = Lock(PYTHON, (published(index, "lib"),))
    command = [sys.executable, "-c", BUILDER, own_cache, repr(lock)]
    top = Path(__file__).parents[2]
    builders = [subprocess.Popen(command, cwd=top, stdin=-1, stdout=-1, text=True) for _ in "ab"]
    for builder in builders:
        builder.stdout.readline()
    for builder in builders:
        print(file=builder.stdin, flush=True)
    assert sorted(builder.communicate()[0] for builder in builders) == ["1.0 0\n", "1.0 1\n"]
    assert len(index.requests) == 1


def test_no_code_of_a_package_runs_on_the_host(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(first_import, "MIN_BYTES_TO_COMPILE", 0)
    proof = f"import os; os.path.isdir('{tmp_path}') and open('{tmp_path}/proof', 'w')"
    files = {"a.pth": f"{proof}; print('inside')", "sitecustomize.py": proof}
    first = build_wheel(tmp_path, "first", "1.0", proof, files=files)
    for lock in (lock_of(first), lock_of(first, build_wheel(tmp_path, "second", "1.0"))):
        assert bench.output("import first", lock=lock, imports=("first",)).startswith("inside")
    assert not (tmp_path / "proof").exists()


def test_the_users_settings_and_umask_do_not_matter(bench, tmp_path, monkeypatch):
    (tmp_path / "uv.toml").write_text("not toml")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "nonsense")
    wheel = build_wheel(tmp_path / "a folder #1 é", "lib", "1.0", tag="py3-none-any")
    umask = os.umask(0o077)
    try:
        assert bench.output("import lib; print(1)", lock=lock_of(wheel)) == "1"
    finally:
        os.umask(umask)


def test_a_wheel_may_lack_a_hash_or_be_for_a_newer_glibc(bench, tmp_path, monkeypatch):
    def without_warnings(*arguments):
        status, output = run_tool(*arguments)
        assert "hash" not in output, "a later uv refuses a lock file with no hash"
        return status, output

    run_tool = wheels.run_tool
    monkeypatch.setattr(wheels, "run_tool", without_warnings)
    tag = f"py3-none-manylinux_2_40_{os.uname().machine}"
    wheel = replace(wheel_at(build_wheel(tmp_path, "lib", "1.0", tag=tag)), sha256=None)
    assert bench.output("import lib; print(1)", lock=Lock(PYTHON, (wheel,))) == "1"


@pytest.mark.parametrize(("fault", "words"), [(503, "503"), (429, "429"), ("cut", "downloaded")])
def test_a_failing_index_loses_the_run_until_it_heals(bench, index, own_cache, fault, words):
    wheel = published(index, "lib")

    lock = Lock(PYTHON, (replace(wheel, url=wheel.url.replace("://", "://user:hunter2@")),))
    index.fail("/files/", fault, times=100)
    lost = bench.run("import lib", lock=lock)
    assert lost.obstacle is Obstacle.LOST
    assert words in lost.reason and wheel.filename in lost.reason and "hunter2" not in lost.reason
    assert not [*own_cache.glob("environments/*"), *own_cache.glob("wheels/*")]
    index.heal()
    assert bench.run("import lib", lock=lock).exit_code == 0
    kept = [
        path for path in own_cache.glob("[ew]*/**/*") if path.is_file() and not path.is_symlink()
    ]
    assert kept and not any(b"hunter2" in path.read_bytes() for path in kept)


@pytest.mark.parametrize(
    ("version", "status", "obstacle"),
    [("1.0+cpu", 403, "unbuildable"), ("1.0", 404, "unbuildable"), ("1.0", 403, "lost")],
)
def test_a_listed_wheel_that_the_index_lacks_is_unbuildable(
    bench, index, version, status, obstacle
):
    index.fail("/files/", status, times=100)
    assert (
        bench.prepare(lock=Lock(PYTHON, (published(index, "lib", version),))).obstacle == obstacle
    )


def test_a_reason_holds_no_password_or_signature():
    error = LostError("Failed: `https://me:p@ss@host/a.whl?token=x` (why?)")
    assert error.reason == "Failed: `https://host/a.whl` (why?)"
    assert LostError("https://host/t/s3cret/conda").reason == "https://host/conda"
    assert "hunter2" not in tail_of("https://me:hunter2@host/a.whl", 20)


def test_a_wrong_hash_is_never_installed(bench, index):
    wheel = replace(published(index, "lib"), sha256="0" * 64)
    refusal = bench.run("import lib", lock=Lock(PYTHON, (wheel,)))
    assert refusal.obstacle is Obstacle.UNBUILDABLE
    assert f"{wheel.filename} has the hash" in refusal.reason


def test_a_corrupt_wheel_is_unbuildable_but_a_corrupt_download_is_not(bench, index):
    good = published(index, "lib")
    (index.folder / good.filename).write_bytes(b"<html>Please log in</html>")
    assert bench.prepare(lock=Lock(PYTHON, (good,))).obstacle is Obstacle.LOST
    corrupt = wheel_at(index.folder / good.filename, good.url)
    refusal = bench.prepare(lock=Lock(PYTHON, (corrupt,)))
    assert refusal.obstacle is Obstacle.UNBUILDABLE and good.filename in refusal.reason


@pytest.mark.parametrize("python", ["3.2", "3.11.999", "3.11 --evil"])
def test_a_python_that_does_not_exist_is_unbuildable(make_bench, python):
    refusal = make_bench("bubblewrap").prepare(lock=Lock(python))
    assert refusal.obstacle is Obstacle.UNBUILDABLE and python in refusal.reason


def test_a_failing_conda_channel_loses_the_run(make_bench, index, tmp_path):
    index.fail("/channel/", 403, times=100)
    lost = make_bench("none", tmp_path / "cache", conda_channel=index.root("channel")).prepare()
    assert lost.obstacle is Obstacle.LOST and "BISECTRIX_CONDA_CHANNEL" in lost.reason


@pytest.mark.parametrize("python", ["3.6", "3.14.0"])
def test_old_and_exact_pythons_work(make_bench, tmp_path, python, monkeypatch):
    monkeypatch.setattr(first_import, "MIN_BYTES_TO_COMPILE", 0)
    lock = lock_of(build_wheel(tmp_path, "runner-any", "1.0"), python=python)
    script = "import runner_any, platform; print(platform.python_version(), 'é')"
    run = make_bench("bubblewrap").run(
        script,
        lock=lock,
        imports=("runner_any",),
        observe=Observe.TIMED,
        variables={"PYTHONVERBOSE": "1"},
    )
    assert run.stdout == f"{run.facts['python']} é\n"
    assert f"{run.facts['python']}.".startswith(f"{python}.")
    assert ".pyc matches /bisectrix/env/lib" in run.stderr


def test_a_disk_that_fills_during_an_install_loses_the_run(make_bench, tmp_path, conda_python):
    """The small disk is mounted in a namespace of its own, which needs no root."""
    big = {"lib/data": random.Random(0).randbytes(4 * MB).hex()}
    both = [build_wheel(tmp_path, "lib", "1.0", files=big), build_wheel(tmp_path, "lib", "2.0")]
    cache = tmp_path / "small"
    cache.mkdir()
    program = f"""if True:
        from dataclasses import replace
        from pathlib import Path, PosixPath
        from tests.runner.support import Bench, lock_of
        bench = Bench(Path("{cache}"), "none", preinstalled=Path("{conda_python}/root/bin/python3"))
        bottom = bench.executor.describe().preinstalled.identity
        for wheel in {both}:
            lock = replace(lock_of(wheel), preinstalled=bottom)
            print(bench.prepare(lock=lock), list(Path("{cache}").glob("tmp/*")))
    """
    mount = f'mount -t tmpfs -o size=2m tmpfs "{cache}" && exec "$@"'
    said = subprocess.check_output(
        ["unshare", "-rm", "sh", "-c", mount, "sh", sys.executable, "-c", program],
        cwd=Path(__file__).parents[2],
        text=True,
    ).splitlines()
    assert "LOST" in said[0] and "cache is full" in said[0] and said[0].endswith("[]")
    assert said[1] == "None []"


@pytest.mark.parametrize("doomed", ["", "environments/*/root/lib/*/site-packages/lib"])
def test_a_run_whose_cache_is_deleted_is_lost_and_the_next_is_not(
    make_bench, sandbox, own_cache, tmp_path, word, doomed
):
    bench = make_bench(sandbox, own_cache)
    lock = lock_of(build_wheel(tmp_path, "lib", "1.0"))
    future = bench.start(sleeper(word), lock=lock)
    (script,) = wait_until(lambda: processes_with(word))
    shutil.rmtree(next(own_cache.glob(doomed)) if doomed else own_cache)
    script.kill()
    assert future.result().obstacle is Obstacle.LOST
    assert bench.run("import lib", lock=lock).exit_code == 0


@pytest.mark.parametrize("doomed", ["tmp/*/entry/root/lib", "wheels/*/root/site-packages/lib"])
def test_an_environment_that_loses_files_while_it_is_built_is_not_kept(
    bench, own_cache, tmp_path, monkeypatch, doomed
):
    def link_then_delete(source, target):
        linked = link_file(source, target)
        if target.endswith("/lib/__init__.py"):
            for path in next(own_cache.glob(doomed)).rglob("*.py"):
                path.unlink()
        return linked

    files = {f"lib/module{number}.py": "" for number in range(3)}
    lock = lock_of(build_wheel(tmp_path, "lib", "1.0", files=files))
    with monkeypatch.context() as patch:
        patch.setattr(entries, "link_file", link_then_delete)
        assert bench.prepare(lock=lock).obstacle is Obstacle.LOST
    assert bench.run("import lib.module0, lib.module1, lib.module2", lock=lock).exit_code == 0
