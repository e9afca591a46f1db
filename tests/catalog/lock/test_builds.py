"""Releases that publish only source."""

import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bisectrix.model.errors import Unavailable
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import Language, Needs, SandboxKind, Task
from bisectrix_runner.execute import Executor
from tests.catalog.samples import add_compiled, add_source


@pytest.fixture
def needs_source(index):
    index.add("lib", "1.0", uploaded="2022-11-01", requires=["fire"])
    index.add("fire", "0.1", uploaded="2017-01-01")
    index.add("fire", "0.7", uploaded="2025-01-01")
    for name in ("setuptools", "wheel", "six", "runner"):
        index.add(name, "1.0", uploaded="2020-01-01")
    files = {"setup.py": "setup(setup_requires=['runner>=1'])"}
    return add_source(index, "fire", "0.4", files, uploaded="2021-01-22")


def test_a_dependency_with_no_wheel_is_built_once(asker, needs_source):
    first, second = asker(), asker()
    first.build_requires = {"fire": ["six"]}
    plan = first.plan()
    fire = next(wheel for wheel in plan.lock.wheels if wheel.name == "fire")
    assert (fire.version, fire.built_from) == ("0.4", needs_source["hashes"]["sha256"])
    assert fire.url.startswith("file:") and "six" in plan.lock.versions
    [build] = first.builds
    assert set(build.build_lock.versions) == {"setuptools", "wheel", "runner"}
    assert (second.plan(), second.builds) == (plan, [])


def test_after_a_failed_build_an_older_wheel_is_used(ask, needs_source):
    ask.build_failure = "no compiler"
    plan = ask.plan()
    assert plan.lock.versions["fire"] == "0.1"
    assert "fire-0.4.tar.gz did not build: no compiler" in plan.notes[0]


def test_an_archive_with_the_wrong_hash_is_not_built(ask, needs_source):
    needs_source["hashes"]["sha256"] = "0" * 64
    assert "does not have the hash" in ask.plan().notes[0]
    assert ask.builds == []


def test_a_release_with_no_wheel_is_built_with_its_own_backend(ask, index):
    index.add("flit-core", "3.0")
    recipe = '[build-system]\r\nrequires = ["flit_core>=3"]\r\nbuild-backend = "flit_core.api"\r\n'
    add_source(index, "lib", "1.0", {"pyproject.toml": "\ufeff" + recipe})
    assert ask.plan().lock.versions == {"lib": "1.0"}
    assert ask.builds[0].build_lock.versions == {"flit-core": "3.0"}


def test_the_build_tools_of_a_zip_archive_come_from_its_setup_cfg(ask, index):
    for name in ("setuptools", "runner"):
        index.add(name, "1.0")
    with zipfile.ZipFile(path := index.folder / "lib-1.0.zip", "w") as archive:
        archive.writestr("lib-1.0/setup.cfg", "[options]\nsetup_requires =\n  runner>=1\n")
    index.publish("lib", path)
    ask.plan()
    assert set(ask.builds[0].build_lock.versions) == {"setuptools", "runner"}


def test_a_damaged_archive_is_a_hole(ask, index):
    add_source(index, "lib", "1.0", {"pyproject.toml": "[build-system"})
    assert "source archive is damaged" in ask.plan().reason


def test_a_build_that_needs_itself_is_a_hole(ask, index):
    recipe = '[build-system]\nrequires = ["lib"]\nbuild-backend = "lib"'
    add_source(index, "lib", "1.0", {"pyproject.toml": recipe})
    assert "cannot be built" in ask.plan().reason


def test_a_compiled_release_is_not_built_for_a_python_that_it_left_out(ask, index):
    add_compiled(index, "lib", "1.0", "3.9")
    add_source(index, "lib", "1.0")
    assert "no wheel for Python 3.12" in ask.plan(python="3.12").reason
    assert ask.builds == []


def test_threads_agree_and_the_cache_may_vanish(ask, needs_source, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        plans = list(pool.map(lambda _: ask.plan(), range(4)))
    assert (plans, len(ask.builds)) == ([plans[0]] * 4, 1)
    shutil.rmtree(tmp_path / "cache")
    assert (ask.plan(), len(ask.builds)) == (plans[0], 2)


def test_a_backend_that_has_only_source_is_built_first(ask, index):
    recipe = '[build-system]\nrequires = [{}]\nbuild-backend = "backend"'
    add_source(index, "lib", "1.0", {"pyproject.toml": recipe.format('"backend"')})
    add_source(index, "backend", "2.0", {"pyproject.toml": recipe.format("")})
    assert ask.plan().lock.versions == {"lib": "1.0"}
    built = [(one.filename, one.build_lock.versions) for one in ask.builds]
    assert built == [("backend-2.0.tar.gz", {}), ("lib-1.0.tar.gz", {"backend": "2.0"})]


@pytest.mark.parametrize(
    ("result", "says"),
    [
        ("no compiler", "did not build: no compiler"),
        (("other-0.4-py3-none-any.whl", b""), "not into its wheel"),
    ],
)
def test_a_failed_build_is_not_asked_for_again(asker, needs_source, result, says):
    first, second = asker(), asker()
    first.build_failure = result
    first.plan()
    plan = second.plan(with_=["six"])
    assert plan.lock.versions["fire"] == "0.1"
    assert says in plan.notes[0]


def test_a_wheel_that_cannot_be_saved_is_an_error(ask, needs_source, tmp_path):
    (tmp_path / "cache/catalog/built").write_text("not a folder")
    with pytest.raises(Unavailable, match="Cannot write to the cache"):
        ask.plan()


BACKEND = """
import os, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    name = "lib-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        wheel.writestr("lib-1.0.dist-info/METADATA", open("METADATA").read())
    return name
"""
IN_AN_OBJECT = """
class api:
    class hooks:
        build_wheel = build_wheel
del build_wheel
"""


@pytest.mark.bubblewrap
@pytest.mark.parametrize(
    ("python", "name", "backend", "last_line"),
    [
        ("3.6", "own", BACKEND, None),
        ("3.11", "own:api.hooks", BACKEND + IN_AN_OBJECT, None),
        ("3.11", "own", "def build_wheel(*_): raise OSError('no gcc')", "OSError: no gcc"),
        ("3.11", "own", "import absent", "ModuleNotFoundError: No module named 'absent'"),
    ],
    ids=["oldest-python", "backend-is-an-object", "backend-fails", "backend-cannot-be-imported"],
)
def test_a_build_holds_all_that_its_sandbox_needs(
    ask, index, shared_cache, python, name, backend, last_line
):
    recipe = f'[build-system]\nrequires = []\nbuild-backend = "{name}"\nbackend-path = ["tools"]'
    files = {"pyproject.toml": recipe, "tools/own.py": backend, "METADATA": "Name: lib"}
    add_source(index, "lib", "1.0", files)
    ask.plan(python=python)
    [build] = ask.builds
    kind = SandboxKind.BUBBLEWRAP
    task = Task(
        build.script,
        Language.PYTHON,
        build.build_lock,
        Needs(kind),
        files=build.files,
        collect="dist/*.whl",
    )
    with closing(Executor(RunnerConfig(shared_cache, sandbox=kind, min_free_disk=0))) as executor:
        run = executor.execute(task, lambda _: None, threading.Event())
    if last_line:
        assert (run.exit_code, run.stderr.strip().splitlines()[-1]) == (1, last_line)
    else:
        assert (run.exit_code, list(run.collected)) == (0, ["dist/lib-1.0-py3-none-any.whl"]), run
