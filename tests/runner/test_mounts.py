"""Files laid over an environment's site-packages for one run."""

import os
import shutil
import subprocess
import zipfile
from dataclasses import replace

import pytest

from bisectrix_runner.contract import Language, Lock, Mount, MountedFile, MountPoint, Obstacle
from bisectrix_runner.environments.cache import Cache
from tests.runner.support import (
    MB,
    PYTHON,
    lock_of,
    mount_of,
    processes_with,
    sleeper,
    wait_until,
)
from tests.support.wheels import build_wheel

EVERY_SANDBOX = pytest.mark.parametrize(
    "sandbox",
    [
        pytest.param("docker", marks=pytest.mark.docker),
        pytest.param("bubblewrap", marks=pytest.mark.bubblewrap),
        "none",
    ],
)
MODULES = ["lib/kept.py", "lib/replaced.py", "lib/hidden.py", "lib/old/__init__.py"]
VALUES = """
    import importlib
    for name in {}:
        try:
            print(importlib.import_module(name).VALUE)
        except ModuleNotFoundError:
            print("missing")
"""


@pytest.fixture
def bench(make_bench, own_cache, sandbox):
    return make_bench(sandbox, own_cache)


@pytest.fixture
def unconfined(make_bench, own_cache):
    return make_bench("none", own_cache)


@pytest.fixture
def lock(tmp_path):
    return lock_of(build_wheel(tmp_path, "lib", "1.0", files=dict.fromkeys(MODULES, "VALUE = 1")))


def values(bench, names, **more):
    return bench.output(VALUES.format(names.split()), **more).split()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def site_packages(cache):
    return next(cache.glob("environments/*/root/lib/*/site-packages"))


@EVERY_SANDBOX
def test_files_are_replaced_added_and_hidden_for_one_run(bench, lock, own_cache, tmp_path):
    changes = dict.fromkeys(["lib/replaced.py", "lib/new/deep/added.py", "top.py"], "VALUE = 2")
    changes |= dict.fromkeys(["lib/hidden.py", "lib/old/__init__.py", "lib/never/was.py"])
    names = "lib.kept lib.replaced lib.new.deep.added top lib.hidden lib.old"
    usual = values(bench, names, lock=lock)
    before = contents(site_packages(own_cache))

    mounts = (mount_of(tmp_path, changes),)
    assert values(bench, names, lock=lock, mounts=mounts) == [*"1222", "missing", "missing"]
    assert values(bench, names, lock=lock) == usual == [*"11", "missing", "missing", *"11"]
    assert contents(site_packages(own_cache)) == before
    assert bench.built() == [lock.key]
    bench.close()
    assert list((own_cache / "tmp").iterdir()) == []


def test_mounted_files_have_the_usual_path_and_are_read_only(bench, lock, tmp_path):
    mount = mount_of(tmp_path, {"lib/replaced.py": "open(__file__, 'a')"})
    umask = os.umask(0o077)
    try:
        run = bench.run("import lib.replaced", lock=lock, mounts=(mount,))
    finally:
        os.umask(umask)
    assert (
        f'"/bisectrix/env/lib/python{PYTHON}/site-packages/lib/replaced.py", line 1' in run.stderr
    )
    assert "open(__file__, 'a')" in run.stderr
    assert "Read-only file system" in run.stderr or "Permission denied" in run.stderr


@EVERY_SANDBOX
def test_a_shared_library_is_replaced_for_the_one_that_links_to_it(bench, tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("no gcc to build the libraries with")

    def library(name, source, *options):
        build = ["gcc", "-shared", "-fPIC", "-o", name, "-xc", "-", *options]
        subprocess.run(build, input=source, text=True, cwd=tmp_path, check=True)
        return (tmp_path / name).read_bytes()

    old, new = (library("libinner.so", f"int inner() {{ return {n}; }}") for n in (1, 2))
    source = "int inner(); int outer() { return inner(); }"
    outer = library("outer.so", source, "-L.", "-linner", "-Wl,-rpath,$ORIGIN/../other")
    with zipfile.ZipFile(wheel := build_wheel(tmp_path, "lib", "1.0"), "a") as archive:
        archive.writestr("lib/outer.so", outer)
        archive.writestr("other/libinner.so", old)
    lock = lock_of(wheel)
    script = "import ctypes, lib; print(ctypes.CDLL(lib.__path__[0] + '/outer.so').outer())"
    mounts = (mount_of(tmp_path, {"other/libinner.so": new}),)
    assert [bench.output(script, lock=lock, mounts=one) for one in (mounts, ())] == ["2", "1"]


@pytest.mark.parametrize("optimize", ["0", "2"])
def test_stale_bytecode_never_wins(unconfined, lock, own_cache, conda_python, tmp_path, optimize):
    """Python uses this bytecode without a look at its source, or when the source has gone."""
    assert unconfined.prepare(lock=lock) is None
    command = [conda_python / "root/bin/python3", "-B", "-m", "compileall", "-q", "-o", optimize]
    command += ["--invalidation-mode", "unchecked-hash", site_packages(own_cache)]
    for beside_the_source in ([], ["-b"]):
        subprocess.run([*command, *beside_the_source], check=True)
    changes = {"lib/replaced.py": "VALUE = 2", "lib/hidden.py": None, "lib/kept.py": "VALUE = 1"}
    more = {"mounts": (mount_of(tmp_path, changes),), "variables": {"PYTHONOPTIMIZE": optimize}}
    assert values(unconfined, "lib.replaced lib.hidden", lock=lock, **more) == ["2", "missing"]
    is_compiled = "import os, lib.kept; print(os.path.exists(lib.kept.__cached__))"
    assert unconfined.output(is_compiled, lock=lock, **more) == "True"


def test_a_module_can_take_the_place_of_a_package_and_a_later_mount_wins(
    unconfined, lock, tmp_path
):
    first = {"lib/old.py": "VALUE = 2", "lib/old/__init__.py": None, "lib/kept.py": None}
    second = {"lib/kept.py": "VALUE = 3", "lib/hidden.py/x": "", "lib/hidden.py": None}
    mounts = (mount_of(tmp_path, first), mount_of(tmp_path, second))
    assert values(unconfined, "lib.old lib.kept", lock=lock, mounts=mounts) == ["2", "3"]


def test_a_mounted_program_can_be_started(unconfined, lock, tmp_path):
    mounts = (mount_of(tmp_path, {"lib/tool": "#!/bin/sh\necho started"}),)
    script = '"$VIRTUAL_ENV"/lib/*/site-packages/lib/tool'
    said = unconfined.output(script, language=Language.SHELL, lock=lock, mounts=mounts)
    assert said == "started"


@pytest.mark.parametrize(
    "files",
    [
        {"../up.py": ""},
        {"lib/../../up.py": None},
        {"/absolute.py": ""},
        {"": ""},
        {"a\0b": ""},
        {"a": "", "a/b": ""},
        {"a/b": "", "a/./b": None},
        {"lib": ""},
        {"lib/kept.py/under.py": ""},
    ],
    ids=repr,
)
def test_a_path_that_is_no_file_under_the_mount_point_is_refused(unconfined, lock, tmp_path, files):
    outcome = unconfined.run(lock=lock, mounts=(mount_of(tmp_path, files),))
    assert outcome.obstacle is Obstacle.UNRUNNABLE and "mount" in outcome.reason


@pytest.mark.parametrize(
    ("change", "obstacle"),
    [
        ({"sha256": "../entry.json"}, Obstacle.UNRUNNABLE),
        ({"sha256": ""}, Obstacle.UNRUNNABLE),
        ({"sha256": "0" * 64}, Obstacle.LOST),
        ({"url": "file:///no/such/file"}, Obstacle.LOST),
        ({"url": ""}, Obstacle.LOST),
    ],
    ids=str,
)
def test_a_wrong_or_missing_file_gives_no_run(unconfined, own_cache, tmp_path, change, obstacle):
    (file,) = mount_of(tmp_path, {"top.py": ""}).files
    outcome = unconfined.run(mounts=(Mount(MountPoint.PACKAGES, (replace(file, **change),)),))
    assert outcome.obstacle is obstacle and "top.py" in outcome.reason
    assert list(own_cache.glob("files/*")) == []


def test_a_file_is_downloaded_once(unconfined, index):
    index.folder.mkdir(exist_ok=True)
    (file,) = mount_of(index.folder, {"top.py": "VALUE = 2"}).files
    files = (MountedFile("top.py", file.sha256, index.root(f"files/{file.sha256}")),)
    for _ in range(2):
        assert values(unconfined, "top", mounts=(Mount(MountPoint.PACKAGES, files),)) == ["2"]
    assert len(index.requests) == 1


def test_files_are_evicted_oldest_first_and_never_in_use(unconfined, own_cache, tmp_path, word):
    old, new, used = (mount_of(tmp_path, {"data": letter * MB}) for letter in "abc")
    unconfined.start(sleeper(word), mounts=(used,))
    wait_until(lambda: processes_with(word))
    for mount in (new, old, new):
        assert unconfined.run(mounts=(mount,)).exit_code == 0
        wait_until(lambda: sum(path.stat().st_nlink > 1 for path in own_cache.glob("files/*")) == 1)
    usage = Cache(unconfined.config).usage()
    assert usage["files"] == (3, 3 * MB)

    del usage["tools"]  # bubblewrap is unused here, and older still
    budget = sum(share.bytes for share in usage.values()) - 1
    cache = Cache(replace(unconfined.config, cache_budget=budget))
    for evict, kept in ((cache.prune, (new, used)), (cache.clear, (used,))):
        evict()
        assert {path.name for path in own_cache.glob("files/*")} == {
            m.files[0].sha256 for m in kept
        }


class TestOverAPreinstalledEnvironment:
    @pytest.fixture
    def site(self, tmp_path, conda_python):
        venv = tmp_path / "venv"
        python = conda_python / "root/bin/python3"
        subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
        site = venv / f"lib/python{PYTHON}/site-packages"
        modules = ["big/a.py", "big/b.py", "lib/only_below.py", "space/below/a.py", "single.py"]
        wheel = build_wheel(tmp_path, "big", "1.0", files=dict.fromkeys(modules, "VALUE = 1"))
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
        (site / "lib/__init__.py").touch()
        (site / "space/below/__init__.py").touch()
        (site / "big/link").symlink_to(site / "lib")
        return site

    @pytest.fixture
    def run(self, make_bench, own_cache, sandbox, site, tmp_path):
        bench = make_bench(sandbox, own_cache, preinstalled=site.parents[2] / "bin/python")
        wheel = build_wheel(tmp_path, "lib", "2.0", files={"space/above.py": ""})
        identity = bench.executor.describe().preinstalled.identity
        lock = Lock(PYTHON, lock_of(wheel).wheels, identity)
        return lambda script, files: bench.run(
            script, lock=lock, mounts=(mount_of(tmp_path, files),)
        )

    def test_each_file_goes_where_import_looks(self, run, site):
        before = contents(site)
        replaced = ["big/a.py", "big/c.py", "lib/only_below.py", "space/below/a.py", "single.py"]
        names = ["big.a", "big.c", "lib.only_below", "space.below.a", "single", "big.b"]
        script = VALUES.format(names) + "    print(importlib.import_module('big.a').__file__)"
        outcome = run(script, dict.fromkeys(replaced, "VALUE = 2") | {"big/b.py": None})
        assert outcome.stdout.split() == [*"22222", "missing", f"{site}/big/a.py"], outcome
        assert contents(site) == before

    @pytest.mark.parametrize(
        ("sandbox", "files", "reason"),
        [
            ("none", {"big/a.py": ""}, "sandbox `none`"),
            ("none", {"single.py": None}, "cannot be hidden whole"),
            ("none", {"big/link/only_below.py": ""}, "under a file or a link"),
        ],
    )
    def test_what_cannot_be_done_is_refused(self, run, site, files, reason):
        outcome = run("", files)
        assert outcome.obstacle is Obstacle.UNRUNNABLE and reason in outcome.reason
        assert (site / "lib/only_below.py").read_text() == "VALUE = 1"
