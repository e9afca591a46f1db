"""An answer that is not the page or the file asked for is an outage, and leaves nothing behind."""

import json

import pytest

from bisectrix.catalog.index import listing
from bisectrix.catalog.index.listing import read_page
from bisectrix.model.errors import Unavailable
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.environments.cache import Cache

NOTICE = "text/html", b'<html><body>Back soon. See <a href="/status.html">status</a>.</body></html>'


@pytest.fixture
def with_an_ancient_fallback(index, monkeypatch):
    monkeypatch.setattr(listing, "is_loopback", lambda url: False)  # so that locks are kept
    index.add("lib", "1.0", uploaded="2023-03-01", requires=["dep"])
    index.add("dep", "0.1", uploaded="2022-12-01")
    index.add("dep", "2.0", uploaded="2023-01-01", requires=["leaf"])
    index.add("leaf", "1.0", uploaded="2023-01-01")


@pytest.mark.parametrize("login", ["", "me:secret@"], ids=["open", "with a password"])
@pytest.mark.parametrize("where", ["/simple/leaf/", "/files/dep-2.0"])
def test_a_notice_gives_no_lock(asker, index, with_an_ancient_fallback, where, login):
    content, url = index.content, index.url.replace("//", f"//{login}")
    index.content = lambda path, accept: NOTICE if where in path else content(path, accept)
    with pytest.raises(Unavailable, match="maintenance"):
        asker(index=url).plan()
    index.content = content
    assert asker(index=url).plan().lock.versions["dep"] == "2.0"


def test_locks_and_pages_of_the_first_release_are_not_read(
    asker, with_an_ancient_fallback, tmp_path
):
    asker().plan()
    for entry in [*(tmp_path / "cache/catalog").glob("locks/*"), *tmp_path.glob("*/*/pages/*")]:
        is_lock = entry.parent.name == "locks"
        wrong = {"reason": "The index has no leaf."} if is_lock else [[], 2**40]
        entry.unlink()
        entry.with_name(entry.name.partition(".")[0] + ".2.json").write_text(json.dumps(wrong))
    assert asker().plan().lock.versions["dep"] == "2.0"


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        NOTICE,
        ("text/plain", b"Down for maintenance"),
        ("text/html", b""),
        ("text/html", b'<html><body><script src="login.js"></script></body></html>'),
        ("text/html", b'<a href="/simple/lib/">lib</a><a href="other-1.0.tar.gz">other</a>'),
        ("application/json", b'{"message": "maintenance", "files": {}}'),
    ],
)
def test_what_is_no_page(kind, body):
    with pytest.raises(ValueError):
        read_page("lib", "https://a.invalid/lib/", kind, body)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/html", b"<html><title>Links for lib</title><h1>Links for lib</h1></html>"),
        ("text/html", b'<meta name="pypi:repository-version" content="1.1"><title>lib</title>'),
        ("text/html", b"<!DOCTYPE html>\r\n<html><body></body></html>\r\n"),
        ("text/html", b'<a href="Lib-0.1-py2.7.egg">Lib-0.1-py2.7.egg</a>'),
        ("application/vnd.pypi.simple.v1+json", b'{"name": "lib", "files": []}'),
    ],
)
def test_a_project_with_nothing_to_install_is_no_outage(kind, body):
    assert read_page("lib", "https://a.invalid/lib/", kind, body) == []


def test_the_first_releases_downloads_are_evicted(tmp_path):
    old = tmp_path / "catalog/downloads/key/lib-1.0-py3-none-any.whl"
    old.parent.mkdir(parents=True)
    old.write_bytes(bytes(2000))
    Cache(RunnerConfig(tmp_path, cache_budget=1000, min_free_disk=0)).prune()
    assert not old.exists()
