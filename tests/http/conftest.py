"""One real service for the tests that can share one, with a small package to bisect."""

import pytest

from tests.http.toy import INDEX_PASSWORD, SCRIPT, publish_toy
from tests.support.index import Index
from tests.support.service import Service


@pytest.fixture(scope="package")
def toy_index(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("index")) as index:
        publish_toy(index)
        yield index


@pytest.fixture(scope="package")
def site(tmp_path_factory, shared_cache, toy_index):
    with Service(
        tmp_path_factory.mktemp("site") / "home",
        shared_cache,
        index=toy_index.url.replace("//", f"//reader:{INDEX_PASSWORD}@"),
        sandbox="bubblewrap",
        slots=2,
        max_queued=4,
    ) as service:
        yield service


@pytest.fixture(scope="package")
def bisected(site):
    """A finished job that no test may change."""
    return site.run(SCRIPT, python="3.11", title="The answer is wrong", source_url=site.url)
