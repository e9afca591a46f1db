"""Fixtures for every test, and the rule for tests whose real part is missing."""

import functools
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from sqlalchemy import Engine, event

from tests.support.index import Index
from tests.support.old_sqlite import refuse_newer_sql

event.listen(Engine, "before_cursor_execute", refuse_newer_sql)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The developer's own settings must not reach the product under test.
for _name in [name for name in os.environ if name.startswith("BISECTRIX_")]:
    del os.environ[_name]
os.environ["BISECTRIX_CONFIG"] = os.devnull
os.environ["BISECTRIX_REPO_HOSTS"] = "none"  # no test clones from a real forge


@functools.cache
def _missing(part):
    if part == "docker":
        import docker

        try:
            docker.from_env().images.get("debian:bookworm")
        except docker.errors.DockerException:
            return "no Docker engine that holds debian:bookworm; see docs/development.md"
    if part == "bubblewrap" and os.system("unshare --user true 2>/dev/null"):
        return "user namespaces are not allowed here"
    if part == "browser" and not shutil.which("chromium"):
        return "no chromium on PATH"
    if part == "ray" and not (importlib.util.find_spec("ray") and shutil.which("ip")):
        return "Ray or iproute2 is not installed"
    if part == "ray" and os.geteuid() != 0:
        return "only root can make the network namespaces"
    return None


def pytest_collection_modifyitems(items):
    """Ray's tests are the longest. Put first, they stay on one worker and share one fleet."""
    items.sort(key=lambda item: not item.get_closest_marker("ray"))


def pytest_runtest_setup(item):
    for part in ("docker", "bubblewrap", "browser", "ray"):
        if item.get_closest_marker(part) and (reason := _missing(part)):
            pytest.skip(reason)


def pytest_sessionfinish(session):
    """With NO_SKIPS set, as in CI, a skipped test fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nNO_SKIPS is set, and tests were skipped.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def shared_cache():
    """One cache for all tests and all their runs, so that each Python is fetched once."""
    return Path(tempfile.gettempdir()) / f"bisectrix-test-cache-{os.getuid()}"


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as server:
        yield server


@pytest.fixture(
    params=[
        pytest.param(kind, marks=getattr(pytest.mark, kind)) for kind in ("docker", "bubblewrap")
    ]
)
def sandbox(request):
    """The name of each real sandbox in turn."""
    return request.param
