"""The cache's budget."""

from dataclasses import replace

import pytest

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
    assert (usage.kinds["environments"].count, usage.kinds["wheels"].count) == (2, 3)
    assert 3 * MB < usage.kinds["wheels"].bytes + usage.kinds["environments"].bytes < 4 * MB

    tight = make_bench("bubblewrap", own_cache, cache_budget=usage.bytes + MB // 2)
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
    assert cache.usage().kinds["catalog"].bytes == 5
    assert cache.clear() == 5
    script.kill()
    assert future.result().signal == "SIGKILL"
    bench.close()  # until then it holds a bubblewrap that it fetched
    cache.clear()
    assert cache.usage().bytes == 0


def test_a_run_larger_than_the_budget_still_runs(make_bench, own_cache, locks):
    bench = make_bench("bubblewrap", own_cache, cache_budget=1)
    assert bench.run("import a, common", lock=locks[0]).exit_code == 0
    assert bench.run("import b, common", lock=locks[1]).exit_code == 0
    assert held(bench) == ({locks[1].key}, ["b", "common"])


def test_a_cache_that_does_not_exist_is_empty(make_bench, tmp_path):
    cache = Cache(make_bench("none", tmp_path / "no/such").config)
    assert (cache.usage().bytes, cache.prune(), cache.clear()) == (0, 0, 0)
    assert cache.usage().free_disk > 0
