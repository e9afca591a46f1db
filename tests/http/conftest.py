"""One real service for the tests that can share one, with a small package to bisect."""

import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from bisectrix.store.database import Database
from tests.http.toy import INDEX_PASSWORD, SCRIPT, publish_packaging, publish_toy
from tests.support.index import Index
from tests.support.service import Service

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def toy_index(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("index")) as index:
        publish_toy(index)
        publish_packaging(index)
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
    return site.run(
        SCRIPT, python="3.11", title="The answer is wrong", source_url=site.url, public=True
    )


@pytest.fixture(scope="package")
def database(site):
    """The service's own, to seed jobs in. Each test takes a package of its own."""
    with closing(Database(site.home)) as opened:
        yield opened


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--no-proxy-server"]
    quiet += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def open_page(browser, site):
    """A script's error, or anything that the CSP blocks, fails the test."""
    troubles, contexts = [], []

    def opened(service=site, signed_in=True, **options):
        contexts.append(browser.new_context(base_url=service.url, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", troubles.append)
        page.on("console", lambda line: "Security Policy" in line.text and troubles.append(line))
        if signed_in:
            page.goto(service.sign_in_link())
        return page

    yield opened
    for context in contexts:
        context.close()
    assert troubles == []
