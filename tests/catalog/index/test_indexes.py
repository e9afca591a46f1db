import base64
import os
import re
import socket
import threading
import zipfile
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bisectrix.catalog.index import listing
from bisectrix.catalog.index.listing import read_page
from bisectrix.catalog.lock import resolver
from bisectrix.model.errors import BadInput, Unavailable
from tests.support.wheels import build_wheel


@pytest.fixture
def small(index):
    index.add("lib", "1.0", uploaded="2023-03-01", requires=["dep"])
    index.add("dep", "1.0", uploaded="2023-01-01")


@pytest.mark.parametrize("kind", ["json", "html", "folder", "file-url"])
def test_each_kind_of_index_gives_the_same_lock(asker, index, small, kind):
    contents = {path.name: path.read_bytes() for path in index.folder.iterdir()}
    expected = {(name, sha256(data).hexdigest(), len(data)) for name, data in contents.items()}
    index.speaks_json = kind != "html"
    location = {"folder": str(index.folder), "file-url": index.folder.as_uri()}.get(kind, index.url)
    lock = asker(index=location).plan(python="3.11").lock
    assert {(wheel.filename, wheel.sha256, wheel.size) for wheel in lock.wheels} == expected


def test_a_page_as_the_pytorch_index_writes_it():
    body = """\ufeff<HTML><BODY>\r
    <A HREF="/whl/cu121/torch-2.3.1%2Bcu121-cp311-cp311-any.whl#sha256=AB" data-yanked=""
       data-requires-python="&gt;=3.8" data-upload-time="2026-04-01T00:00:00Z">x</A><br/>\r
    <a href="https://other.invalid/Torch-2.10.0-3-py3-none-any.whl">x</a>
    <a href="file:///srv/torch-1.0-py3-none-any.whl">x</a>
    <a href="torchvision-1.0-py3-none-any.whl">x</a><a href="torch-latest.tar.gz">x</a>"""
    first, second = read_page("torch", "https://a.invalid/whl/t/", "text/html", body.encode())
    assert first.url == "https://a.invalid/whl/cu121/torch-2.3.1%2Bcu121-cp311-cp311-any.whl"
    assert (first.version, first.sha256, first.yanked) == ("2.3.1+cu121", "ab", True)
    assert (first.requires_python, first.uploaded) == (">=3.8", 1775001600)
    assert (second.version, second.sha256) == ("2.10.0", None)


@pytest.mark.parametrize("fault", [429, 503, "cut"])
@pytest.mark.parametrize("where", ["/simple/dep", "dep-1.0-py3"])
def test_a_brief_failure_is_retried(ask, index, small, fault, where):
    index.fail(where, fault, times=2)
    assert ask.plan(python="3.11").lock.versions == {"dep": "1.0", "lib": "1.0"}
    assert index.unserved_faults == []


@pytest.mark.parametrize(
    "where", ["/simple/lib", "/simple/dep", "/simple/setuptools", "/files/dep"]
)
def test_a_lasting_failure_is_not_a_hole_and_is_not_remembered(
    ask, index, small, where, monkeypatch
):
    monkeypatch.setattr("bisectrix.catalog.index.client._PAUSES", (0.001,))
    index.fail(where, 503, times=100)
    with pytest.raises(Unavailable, match="503"):
        ask.plan(python="3.11")
    index.heal()
    assert ask.plan(python="3.11").lock.versions == {"dep": "1.0", "lib": "1.0"}


def test_a_sample_lock_needs_an_index_that_answers(asker, tmp_path):
    asker().catalog.sample_lock("3.11")
    with pytest.raises(Unavailable, match="Give a folder of wheels"):
        asker(index=str(tmp_path / "absent")).catalog.sample_lock("3.11")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ask = asker(index=f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}/simple")
        with pytest.raises(Unavailable, match="Cannot reach") as caught:
            ask.catalog.sample_lock("3.11")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "ftp://me:secret@127.0.0.1/simple",
        "http://me:secret/x@127.0.0.1/simple",
        "http://127.0.0.1/simple?token=secret",
    ],
)
def test_a_malformed_address_is_refused_without_its_secret(asker, url):
    with pytest.raises(BadInput) as caught:
        asker(index=url)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_local_index_shows_a_new_release_at_once(asker, index, in_folder):
    ask = asker(index=str(index.folder) if in_folder else index.url)
    index.add("lib", "1.0", requires=["dep"])
    assert "has no dep" in ask.plan().reason
    index.add("dep", "1.0")
    assert ask.plan().lock.versions == {"dep": "1.0", "lib": "1.0"}
    index.add("lib", "2.0")
    assert [release.version for release in ask.catalog.releases("Lib")] == ["1.0", "2.0"]


def test_a_wheel_rebuilt_in_a_folder_gives_another_lock(asker, tmp_path):
    ask = asker(index=str(build_wheel(tmp_path / "wheels", "lib", "1.0").parent))
    before = ask.plan().lock.key
    build_wheel(tmp_path / "wheels", "lib", "1.0", "changed = True")
    assert ask.plan().lock.key != before


@pytest.fixture
def remote(monkeypatch):
    """Makes the index on loopback count as a remote one."""
    monkeypatch.setattr(listing, "is_loopback", lambda url: False)


def test_a_repeat_asks_neither_the_index_nor_uv(asker, index, small, remote, monkeypatch):
    first = asker().plan()
    assert first.lock.versions == {"dep": "1.0", "lib": "1.0"}
    index.requests.clear()
    monkeypatch.delattr(resolver, "_run_uv")
    assert asker().plan() == first
    assert [path for path in index.requests if index.content(path, "")] == [], "only what it lacks"


def test_pages_expire_and_so_do_the_locks_with_no_cutoff(asker, index, remote, tmp_path):
    index.add("lib", "1.0", requires=["dep"])
    index.add("dep", "1.0")
    asker().plan()
    index.add("dep", "2.0")
    assert asker().plan().lock.versions["dep"] == "1.0"
    for page in (tmp_path / "cache/catalog/pages").iterdir():
        os.utime(page, (0, 0))
    assert asker().plan().lock.versions["dep"] == "2.0"


def test_a_cached_page_is_read_again_when_asked_or_when_it_lacks_the_range(
    remote, ask, index, small
):
    ask.survey()
    index.add("lib", "2.0")
    assert len(ask.catalog.releases("lib")) == 1
    assert len(ask.catalog.releases("lib", fresh=True)) == 2
    index.add("lib", "3.0")
    assert ask.survey(range=">=3").releases[0].version == "3.0"


def test_damaged_entries_and_a_cache_that_cannot_be_written(asker, small, remote, tmp_path):
    first = asker().plan()
    entries = list((tmp_path / "cache/catalog").glob("*/*.json"))
    assert first.lock.versions == {"dep": "1.0", "lib": "1.0"}
    assert {entry.parent.name for entry in entries} >= {"locks", "metadata", "pages"}
    for entry in entries:
        entry.write_text('{"fil')
    assert asker().plan() == first
    (tmp_path / "cache").rename(tmp_path / "elsewhere")
    (tmp_path / "cache").write_text("not a folder")
    assert asker().plan() == first


class _PrivateIndex(BaseHTTPRequestHandler):
    """One wheel behind a password, with ranges, and with PEP 658 if `server.metadata` is set."""

    def do_GET(self):
        wheel, status, headers = self.server.wheel, 200, {}
        body = wheel.read_bytes()
        if self.headers["Authorization"] != self.server.authorization:
            status, body = 401, b""
        elif self.path == "/lib/":
            body = f'<a href="/{wheel.name}">x</a>'.encode()
        elif self.path.endswith(".metadata") and self.server.metadata:
            body = zipfile.ZipFile(wheel).read("lib-1.0.dist-info/METADATA")
        elif self.path != f"/{wheel.name}":
            status, body = 404, b""
        elif match := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or ""):
            start = int(match[1]) if match[1] else len(body) - int(match[2])
            end = int(match[2]) + 1 if match[1] and match[2] else len(body)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(body)}"
            status, body = 206, body[start:end]
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.server.sent += len(body)
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), _PrivateIndex) as server:
        server.wheel = build_wheel(tmp_path / "wheels", "lib", "1.0")
        with zipfile.ZipFile(server.wheel, "a") as archive:
            archive.writestr("lib/large.bin", bytes(4 << 20))
        server.authorization, server.metadata, server.sent = None, False, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("metadata", "most"), [(True, 1000), (False, 300_000)])
def test_a_lock_is_made_without_downloading_the_wheel(asker, server, metadata, most):
    server.metadata = metadata
    [wheel] = asker(index=f"http://127.0.0.1:{server.server_port}").plan().lock.wheels
    assert wheel.size == server.wheel.stat().st_size
    assert server.sent < most


def test_a_password_reaches_the_index_and_nothing_else(asker, server, tmp_path):
    server.authorization = "Basic " + base64.b64encode(b"me:top/secret").decode()
    address = f"127.0.0.1:{server.server_port}"
    plan = asker(index=f"http://me:top%2Fsecret@{address}").plan()
    [wheel] = plan.lock.wheels
    assert listing.path_of(wheel.url).read_bytes() == server.wheel.read_bytes()
    kept = [path.read_bytes() for path in (tmp_path / "cache").rglob("*.json")]
    assert kept and "secret" not in repr(plan) + repr(kept)
    with pytest.raises(Unavailable, match="401") as caught:
        asker(index=f"http://me:wrong-secret@{address}").survey()
    assert "secret" not in str(caught.value)


def test_the_users_own_uv_settings_are_not_read(ask, small, monkeypatch):
    monkeypatch.setenv("UV_RESOLUTION", "nonsense")
    monkeypatch.setenv("UV_EXCLUDE_NEWER", "2001-01-01")
    assert ask.plan().lock.versions == {"dep": "1.0", "lib": "1.0"}
