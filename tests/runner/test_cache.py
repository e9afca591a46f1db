"""The cache's budget."""

import os
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from bisectrix.catalog.index.disk import DiskCache
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.environments.cache import Cache
from tests.runner.support import MB, lock_of, processes_with, sleeper, wait_until
from tests.support.wheels import build_wheel

pytestmark = pytest.mark.bubblewrap


@pytest.fixture
def locks(tmp_path):
    """Three, each with a megabyte of its own and one that they share."""
    common, *own = (
        build_wheel(tmp_path, name, "1.0", files={f"{name}/data": "x" * MB})
        for name in ("common", "a", "b", "c")
    )
    return [lock_of(common, wheel) for wheel in own]


def total(cache):
    return sum(share.bytes for share in cache.usage().values())


def held(bench):
    runner = bench.executor.describe()
    return runner.environments, sorted(name.split("-")[0] for name in runner.wheels)


def test_the_least_recently_used_goes_with_the_wheels_that_only_it_had(
    make_bench, own_cache, locks
):
    a, b, c = locks
    bench = make_bench("bubblewrap", own_cache)
    for lock in (a, b, a):
        assert bench.prepare(lock=lock) is None
    usage = Cache(bench.config).usage()
    assert (usage["environments"].items, usage["wheels"].items) == (2, 3)
    assert 3 * MB < usage["wheels"].bytes + usage["environments"].bytes < 4 * MB

    tight = make_bench("bubblewrap", own_cache, cache_budget=total(Cache(bench.config)) + MB // 2)
    assert (
        tight.prepare(lock=replace(c, wheels=tuple(replace(w, size=None) for w in c.wheels)))
        is None
    )
    assert held(tight) == ({a.key, c.key}, ["a", "c", "common"])


@pytest.mark.parametrize("pressure", [{"cache_budget": 0}, {"min_free_disk": 1 << 60}], ids=str)
def test_what_is_in_use_stays_and_the_rest_goes(make_bench, own_cache, locks, word, pressure):
    bench = make_bench("bubblewrap", own_cache)
    (own_cache / "catalog").mkdir()
    (own_cache / "catalog/page").write_text("12345")
    future = bench.start(sleeper(word), lock=locks[0])
    (script,) = wait_until(lambda: processes_with(word))
    assert bench.prepare(lock=locks[1]) is None
    cache = Cache(replace(bench.config, **pressure))

    assert cache.prune() > MB
    assert held(bench) == ({locks[0].key}, ["a", "common"])
    assert cache.usage()["catalog"].bytes == cache.clear() == 0
    script.kill()
    assert future.result().signal == "SIGKILL"
    bench.close()  # until then it holds a bubblewrap that it fetched
    cache.clear()
    assert total(cache) == 0


def test_a_run_larger_than_the_budget_still_runs(make_bench, own_cache, locks):
    bench = make_bench("bubblewrap", own_cache, cache_budget=1)
    assert bench.run("import a, common", lock=locks[0]).exit_code == 0
    assert bench.run("import b, common", lock=locks[1]).exit_code == 0
    assert held(bench) == ({locks[1].key}, ["b", "common"])


def test_a_cache_that_does_not_exist_is_empty(make_bench, tmp_path):
    cache = Cache(make_bench("none", tmp_path / "no/such").config)
    assert (total(cache), cache.prune(), cache.clear()) == (0, 0, 0)
    assert cache.free_disk() > 0


def test_listings_count_towards_the_budget_and_go_last_while_they_are_small(tmp_path):
    def prune(budget):
        Cache(RunnerConfig(tmp_path, cache_budget=budget, min_free_disk=0)).prune()
        return sorted(path.name for path in tmp_path.rglob("*") if path.is_file())

    sizes = {"repodata/a": 30, "catalog/pages/b": 30, "catalog/built/c": 30, "files/d": 1000}
    for name, size in sizes.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(bytes(size))
    assert prune(1090) == ["a", "b", "c", "d"]
    assert prune(1089) == ["a", "b", "c"]
    assert prune(1) == ["c"], "a job may be about to run a wheel that it has just built"
    os.utime(tmp_path / "catalog/built/c", (0, 0))
    assert prune(1) == []


def test_a_catalog_keeps_to_the_budget_where_nothing_is_built(tmp_path):
    config = RunnerConfig(tmp_path, cache_budget=10_000, min_free_disk=0)
    disk = DiskCache(config)
    for number in range(30):
        disk.write("pages", str(number), "x" * 1000)
    assert total(Cache(config)) <= 10_000 and disk.read("pages", "29")


def test_a_wheel_that_unpacks_to_too_much_leaves_the_disk_its_free_space(tmp_path, conda_python):
    """The small disk is mounted in a namespace of its own, which needs no root."""
    huge, small = (build_wheel(tmp_path, "lib", version) for version in ("1.0", "2.0"))
    with (
        zipfile.ZipFile(huge, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("lib/data", "w") as data,
    ):
        data.writelines([bytes(MB)] * 900)
    (cache := tmp_path / "small").mkdir()
    program = f"""if True:
        import shutil, time
        from dataclasses import replace
        from pathlib import Path, PosixPath
        from tests.runner.support import Bench, lock_of
        python = Path("{conda_python}/root/bin/python3")
        bench = Bench(Path("{cache}"), "none", preinstalled=python, min_free_disk={700 * MB})
        bottom = bench.executor.describe().preinstalled.identity
        for wheel in {[huge, small]}:
            run, free = bench.start(lock=replace(lock_of(wheel), preinstalled=bottom)), []
            while not run.done():
                free.append(shutil.disk_usage("{cache}").free)
                time.sleep(0.002)
            print(min(free) > {200 * MB}, list(Path("{cache}").glob("tmp/*")), run.result())
    """
    mount = f'mount -t tmpfs -o size=800m tmpfs "{cache}" && exec "$@"'
    refused, ran = subprocess.check_output(
        ["unshare", "-rm", "sh", "-c", mount, "sh", sys.executable, "-c", program],
        cwd=Path(__file__).parents[2],
        text=True,
    ).splitlines()
    assert refused.startswith("True [] NoRun") and "MIN_FREE_DISK" in refused
    assert ran.startswith("True [] Run")
