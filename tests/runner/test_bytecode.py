"""Bytecode is made beside the first run, and is shared between releases but never planted."""

import importlib.util
import marshal

import pytest

from bisectrix_runner import first_import
from bisectrix_runner.contract import Base, Limits, Observe, Stage
from bisectrix_runner.environments import toolchain
from bisectrix_runner.launch import Layer
from bisectrix_runner.machine import host
from tests.runner.support import lock_of
from tests.support.wheels import build_wheel

pytestmark = pytest.mark.bubblewrap
# Lasts only in the import for bytecode, whose program has no file.
SLOW_FOR_BYTECODE = (
    "import sys, time\ntime.sleep(%s * (not hasattr(sys.modules['__main__'], '__file__')))\n"
)


@pytest.fixture(autouse=True)
def small_wheels_on_an_idle_machine(monkeypatch):
    monkeypatch.setattr(first_import, "MIN_BYTES_TO_COMPILE", 0)
    monkeypatch.setattr(host, "default_slots", lambda: 8)


@pytest.fixture
def bench(make_bench, own_cache):
    return make_bench("bubblewrap", own_cache)


def compile_for(bench, lock, module, **more):
    assert bench.prepare(lock=lock, imports=(module,), observe=Observe.TIMED, **more) is None


def loaded_from_bytecode(bench, lock, modules):
    run = bench.run(f"import {modules}", lock=lock, variables={"PYTHONVERBOSE": "1"})
    lines = [line for line in run.stderr.splitlines() if ".pyc matches /bisectrix/env" in line]
    return run.stdout, sorted(line.rpartition("site-packages/")[2] for line in lines)


def test_another_release_has_it_for_each_source_that_is_the_same(
    make_bench, sandbox, own_cache, tmp_path
):
    def release(version):
        files = {
            "lib/same.py": "print(0)",
            "lib/changed.py": f"print({version})",
            "lib/unused.py": "",
        }
        return lock_of(
            build_wheel(tmp_path, "lib", version, "from . import same, changed", files=files)
        )

    bench = make_bench(sandbox, own_cache)
    compile_for(bench, release("1.0"), "lib")
    assert len(loaded_from_bytecode(bench, release("1.0"), "lib")[1]) == 3
    assert loaded_from_bytecode(bench, release("2.0"), "lib.unused") == (
        "0\n2.0\n",
        ["lib/same.py"],
    )


def test_a_package_cannot_plant_it(bench, tmp_path, monkeypatch):
    """By its output, by a .pyc in its wheel, or by a library that the compiler would load."""
    meddle = """
import builtins, os, sys
builtins.compile = None
for path in ("/dev/stdout", f"/proc/{os.getppid()}/fd/1"):
    try: os.write(os.open(path, os.O_WRONLY), b"junk")
    except OSError: pass
import common
"""
    unchecked = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
    files = {
        "lib/shipped.py": "print('source')",
        "lib/__pycache__/shipped.cpython-311.pyc": unchecked
        + marshal.dumps(compile("print('planted')", "", "exec")),
        "nvidia/any/lib/libm.so.6": "A process that tries to load this does not start.",
    }
    with_toolkit = (Layer(search={"LD_LIBRARY_PATH": ("/usr/local/cuda/lib64",)}),)
    common = build_wheel(tmp_path, "common", "1.0", "print(__version__)")
    with monkeypatch.context() as patch:
        patch.setattr(toolchain.Toolchain, "layers", lambda *_, **__: with_toolkit)
        lock = lock_of(common, build_wheel(tmp_path, "lib", "1.0", meddle, files=files))
        compile_for(bench, lock, "lib.shipped", base=Base(compiles=True))
    honest = build_wheel(tmp_path, "lib", "2.0", files={"lib/shipped.py": files["lib/shipped.py"]})
    found = loaded_from_bytecode(bench, lock_of(common, honest), "common, lib.shipped")
    assert found == ("1.0\nsource\n", ["common/__init__.py"])


def test_a_run_does_not_wait_for_it(bench, tmp_path):
    lock = lock_of(build_wheel(tmp_path, "lib", "1.0", SLOW_FOR_BYTECODE % 600))
    assert bench.prepare(lock=lock, imports=("lib",)) is None
    assert bench.output("import lib; print(1)", lock=lock, imports=("lib",)) == "1"
    assert not [*bench.config.cache.glob("environments/*/compiled-*")]


@pytest.mark.parametrize(
    ("more", "script", "runs"),
    [({"observe": Observe.TIMED}, "", 1), ({}, "# time.perf_counter()", 1), ({}, "", 2)],
    ids=["a timed job waits", "so does a script with a clock", "any other is run again"],
)
def test_no_run_shows_a_warning_of_the_compilers_that_later_ones_would_not(
    bench, tmp_path, more, script, runs
):
    source = SLOW_FOR_BYTECODE % 1 + "from . import old"
    lock = lock_of(build_wheel(tmp_path, "lib", "1.0", source, files={"lib/old.py": "1 is 1"}))
    run = bench.run(f"import lib {script}", lock=lock, imports=("lib",), **more)
    assert (run.exit_code, run.stderr) == (0, "")
    assert sum(one.stage is Stage.RUNNING for one in bench.progress) <= runs


@pytest.mark.parametrize("source", ["import time; time.sleep(600)", "import os; os.abort()", "("])
def test_a_broken_import_does_not_hold_up_a_timed_run(bench, tmp_path, source):
    lock = lock_of(build_wheel(tmp_path, "lib", "1.0", source))
    task = {"imports": ("lib",), "limits": Limits(2), "observe": Observe.TIMED}
    assert bench.output("print(1)", lock=lock, **task) == "1"
