"""Looking into wheels and source archives, with as little download as the server allows."""

import contextlib
import hashlib
import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from bisectrix.catalog.disk import Disk
from bisectrix.catalog.files import File
from bisectrix.catalog.index import path_of
from bisectrix.catalog.metadata import Metadata
from bisectrix.catalog.web import MISSING, Web, is_loopback
from bisectrix.model.errors import Unavailable
from bisectrix_runner.contract import Wheel, content_key

if TYPE_CHECKING:
    import httpx

_BLOCK = 1 << 17
_LARGEST_MEMBER = 16 << 20
_NO_SIBLING = range(400, 429)  # object stores have many ways to say that a file is not there


class Unusable(Exception):
    """The file is listed, but is missing or damaged."""


class Archives:
    def __init__(self, web: Web, disk: Disk) -> None:
        self._web, self._disk = web, disk

    def metadata(self, wheel: File) -> Metadata:
        with self._disk.turn(key := _key(wheel)):
            if kept := self._disk.read("metadata", key, _lifetime(wheel)):
                return Metadata(*kept)
            metadata = self._beside(wheel) or self._inside(wheel)
            self._disk.write("metadata", key, metadata)
            return metadata

    def provides(self, wheel: File, module: str) -> bool:
        try:
            modules = self._modules(wheel)
        except Unusable:
            return False
        top, *below = module.split(".")
        if not below:
            return any(each.partition(".")[0] == top for each in modules)
        # A namespace such as `google` is shared, so there the next level decides.
        return not {top, f"{top}.__init__", f"{top}.{below[0]}"}.isdisjoint(modules)

    def _modules(self, wheel: File) -> list[str]:
        """What it offers for import, two levels deep."""
        with self._disk.turn(key := _key(wheel)):
            kept: list[str] | None = self._disk.read("modules", key, _lifetime(wheel))
            if kept is None:
                with self._zip(wheel) as (archive, _):
                    paths = [re.sub(r"^[^/]+\.data/\w+lib/", "", p) for p in archive.namelist()]
                code = (path.partition(".")[0] for path in paths if path.endswith((".py", ".so")))
                kept = sorted({".".join(path.split("/")[:2]) for path in code})
                self._disk.write("modules", key, kept)
            return kept

    def text(self, wheel: File, member: str) -> str:
        with self._disk.turn(key := content_key(_key(wheel), member)):
            kept: str | None = self._disk.read("members", key, _lifetime(wheel))
            if kept is None:
                with self._zip(wheel) as (archive, _):
                    kept = _read_member(archive, member)
                self._disk.write("members", key, kept)
            return kept

    def download(self, file: File) -> Path:
        if file.url.startswith("file:"):
            return path_of(file.url)
        path = self._disk.root / "downloads" / _key(file) / file.filename

        def save(response: "httpx.Response") -> bool:
            self._disk.save(path, _verified(file, response.iter_bytes()))
            return True

        with self._disk.turn(str(path)):
            if not path.exists() and not self._web.fetch(file.url, save):
                raise Unusable(f"{file.filename} is listed, but the index does not have it.")
        return path

    def for_lock(self, file: File) -> Wheel:
        """A lock is stored and shown, so a wheel behind a password is fetched for the runner."""
        url, sha256, size = file.url, file.sha256, file.size
        if url.startswith("file:") or self._web.needs_credentials(url):
            path = self.download(file)
            url, sha256 = path.as_uri(), sha256 or self._hash(file, path)
        size = size or self.metadata(file).size
        return Wheel(file.name, file.version, file.filename, url, sha256, size)

    def _hash(self, file: File, path: Path) -> str:
        kept: str | None = self._disk.read("hashes", _key(file))
        if kept is None:
            with _opened(path) as stream:
                kept = hashlib.file_digest(stream, "sha256").hexdigest()
            self._disk.write("hashes", _key(file), kept)
        return kept

    def _beside(self, wheel: File) -> Metadata | None:
        """PEP 658. Asked for even if the page does not offer it: mirrors often drop that mark."""
        if wheel.url.startswith("file:"):
            return None
        address, mark, query = wheel.url.partition("?")
        url = f"{address}.metadata{mark}{query}"
        body = self._web.fetch(url, lambda response: response.read(), missing=_NO_SIBLING)
        if not body or b"Metadata-Version:" not in body[:4096] or body.startswith(b"PK"):
            return None
        size = wheel.size or self._web.fetch(
            wheel.url, _length, method="HEAD", missing=(*_NO_SIBLING, 501)
        )
        return Metadata.parse(body.decode(errors="replace"), size)

    def _inside(self, wheel: File) -> Metadata:
        with self._zip(wheel) as (archive, size):
            members = (n for n in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n))
            return Metadata.parse(_read_member(archive, next(members, "METADATA")), size)

    @contextlib.contextmanager
    def _zip(self, wheel: File) -> Iterator[tuple[zipfile.ZipFile, int]]:
        local = wheel.url.startswith("file:")
        try:
            with _opened(path_of(wheel.url)) if local else _Remote(wheel, self._web) as stream:
                size = stream.seek(0, io.SEEK_END)
                with zipfile.ZipFile(stream) as archive:
                    yield archive, size
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError) as error:
            raise Unusable(f"{wheel.filename} is damaged: {error}.") from None


class _Remote(io.RawIOBase):
    """A file on the web, read by ranges; or whole and once, if the server has no ranges."""

    def __init__(self, file: File, web: Web) -> None:
        self._file, self._web = file, web
        self._whole: IO[bytes] | None = None
        self._start, self._block, self._size, self._position = 0, b"", 0, 0
        self._fetch(f"{max(0, file.size - _BLOCK)}-" if file.size else f"-{_BLOCK}")

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(self._size, start + size)
        if start >= end:
            return b""
        if not self._whole and not self._start <= start < end <= self._start + len(self._block):
            self._fetch(f"{start}-{min(self._size, max(end, start + _BLOCK)) - 1}")
        self._position = end
        if self._whole:
            self._whole.seek(start)
            return self._whole.read(end - start)
        return self._block[start - self._start : end - self._start]

    def close(self) -> None:
        if self._whole:
            self._whole.close()
        super().close()

    def _fetch(self, span: str) -> None:
        headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
        url = self._file.url
        # Some servers refuse a range where others ignore it.
        refused = (*MISSING, 400, 416, 501)
        if not (
            self._web.fetch(url, self._take, headers=headers, missing=refused)
            or self._web.fetch(url, self._take)
        ):
            raise Unusable(f"{self._file.filename} is listed, but the index does not have it.")

    def _take(self, response: "httpx.Response") -> bool:
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        if part:
            self._start, self._size, self._block = int(part[1]), int(part[2]), response.read()
            return True
        try:
            self._whole = self._whole or tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115
            self._whole.seek(0)
            self._size = sum(map(self._whole.write, response.iter_bytes()))
        except OSError as error:
            raise Unavailable(f"Cannot keep a download: {error}. Free some disk.") from None
        return True


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise Unavailable(f"Cannot read {path}: {error.strerror}. Try again.") from None


def _key(file: File) -> str:
    return content_key(file.url, file.sha256, file.size, file.modified)


def _lifetime(file: File) -> float:
    """With no hash, another file may take this one's address."""
    if file.sha256 or file.modified:
        return float("inf")
    return 3 if is_loopback(file.url) else 86400


def _length(response: "httpx.Response") -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


def _read_member(archive: zipfile.ZipFile, member: str) -> str:
    with archive.open(member) as stream:
        return stream.read(_LARGEST_MEMBER).decode(errors="replace")


def _verified(file: File, chunks: Iterator[bytes]) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        yield chunk
    if file.sha256 not in (None, digest.hexdigest()):
        raise Unusable(f"{file.filename} does not have the hash that the index gives for it.")
