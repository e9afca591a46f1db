"""Reads wheels and source archives, downloading as little as the server allows."""

import contextlib
import hashlib
import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from bisectrix.catalog.index.client import IndexClient, is_loopback, missing_statuses
from bisectrix.catalog.index.disk import DiskCache
from bisectrix.catalog.index.downloads import Downloads, UnusableFile, archive_chunks, file_key
from bisectrix.catalog.index.files import File
from bisectrix.catalog.index.listing import path_of
from bisectrix.catalog.index.metadata import Metadata
from bisectrix.model.errors import Unavailable
from bisectrix_runner.contract import Wheel, content_key

if TYPE_CHECKING:
    import httpx

_BLOCK = 1 << 17  # the least that one range request asks for
_MAX_MEMBER_BYTES = 16 << 20
_NOT_THERE = range(400, 429)  # object stores have many ways to say that a file is not there


class Archives:
    def __init__(self, client: IndexClient, disk: DiskCache, downloads: Downloads) -> None:
        self._client, self._disk = client, disk
        self._downloads = downloads

    def metadata(self, wheel: File) -> Metadata:
        def fetch() -> Metadata:
            return self._metadata_file(wheel) or self._metadata_in_wheel(wheel)

        return Metadata(*self._disk.cached("metadata", file_key(wheel), fetch, _lifetime(wheel)))

    def provides(self, wheel: File, module: str) -> bool:
        """Whether the wheel has this module."""
        try:
            list_modules = partial(self._modules, wheel)
            modules = self._disk.cached("modules", file_key(wheel), list_modules, _lifetime(wheel))
        except UnusableFile:
            return False
        top, *below = module.split(".")
        if not below:
            return any(each.partition(".")[0] == top for each in modules)
        # A namespace such as `google` is shared, so there the next level decides.
        return not {top, f"{top}.__init__", f"{top}.{below[0]}"}.isdisjoint(modules)

    def text(self, wheel: File, member: str) -> str:
        def fetch() -> str:
            with self._zip(wheel) as (archive, _):
                return _read_member(archive, member)

        key = content_key(file_key(wheel), member)
        return self._disk.cached("members", key, fetch, _lifetime(wheel))

    def texts_by_range(self, wheel: File, members: Sequence[str]) -> dict[str, str]:
        """Those that it has. Raises UnusableFile rather than download the whole wheel."""
        with self._zip(wheel, only_ranges=True) as (archive, _):
            present = set(archive.namelist()).intersection(members)
            return {member: _read_member(archive, member) for member in present}

    def read(self, file: File, most: int) -> bytes:
        """Raises UnusableFile for one of more than so many bytes."""
        if (file.size or 0) <= most:
            with self._on_disk(file) as path, _open_local(path) as stream:
                if len(content := stream.read(most + 1)) <= most:
                    return bytes(content)
        raise UnusableFile(f"{file.filename} is over {most >> 20} MB, too large to build.")

    def for_lock(self, file: File) -> Wheel:
        """A lock is stored and shown, so a wheel behind a password is downloaded here instead."""
        url, sha256 = file.url, file.sha256
        if url.startswith("file:") or self._client.needs_credentials(url):
            with self._on_disk(file) as path:
                url = path.as_uri()
                sha256 = sha256 or self._disk.cached(
                    "hashes", file_key(file), partial(_sha256, path)
                )
        size = file.size or self.metadata(file).size
        return Wheel(file.name, file.version, file.filename, url, sha256, size)

    def _on_disk(self, file: File) -> contextlib.AbstractContextManager[Path]:
        if file.url.startswith("file:"):
            return contextlib.nullcontext(path_of(file.url))
        return self._downloads.kept(file)

    def _modules(self, wheel: File) -> list[str]:
        """Its importable names, two levels deep."""
        with self._zip(wheel) as (archive, _):
            paths = [re.sub(r"^[^/]+\.data/\w+lib/", "", path) for path in archive.namelist()]
        code = (path.partition(".")[0] for path in paths if path.endswith((".py", ".so")))
        return sorted({".".join(path.split("/")[:2]) for path in code})

    def _metadata_file(self, wheel: File) -> Metadata | None:
        """PEP 658's WHEEL.metadata. Always tried, since mirrors often have it and do not say so."""
        if wheel.url.startswith("file:"):
            return None
        address, mark, query = wheel.url.partition("?")
        url = f"{address}.metadata{mark}{query}"
        body = self._client.fetch(url, lambda response: response.read(), missing=_NOT_THERE)
        if not body or b"Metadata-Version:" not in body[:4096] or body.startswith(b"PK"):
            return None
        size = wheel.size or self._client.fetch(
            wheel.url, _length, method="HEAD", missing=(*_NOT_THERE, 501)
        )
        return Metadata.parse(body.decode(errors="replace"), size)

    def _metadata_in_wheel(self, wheel: File) -> Metadata:
        with self._zip(wheel) as (archive, size):
            members = (n for n in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n))
            return Metadata.parse(_read_member(archive, next(members, "METADATA")), size)

    @contextlib.contextmanager
    def _open(self, wheel: File, only_ranges: bool) -> Iterator[Any]:
        if wheel.url.startswith("file:"):
            with _open_local(path_of(wheel.url)) as stream:
                yield stream
        else:
            with tempfile.SpooledTemporaryFile(8 << 20) as buffer:
                yield _RemoteFile(wheel, self._client, buffer, only_ranges)

    @contextlib.contextmanager
    def _zip(self, wheel: File, only_ranges: bool = False) -> Iterator[tuple[zipfile.ZipFile, int]]:
        """The wheel, opened, and its size."""
        try:
            with self._open(wheel, only_ranges) as stream:
                size = stream.seek(0, io.SEEK_END)
                with zipfile.ZipFile(stream) as archive:
                    yield archive, size
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError) as error:
            raise UnusableFile(f"{wheel.filename} is damaged: {error}.") from None


class _RemoteFile(io.RawIOBase):
    """A seekable file on the web. It is read by HTTP ranges, or whole if the server has none."""

    def __init__(
        self, file: File, client: IndexClient, buffer: IO[bytes], only_ranges: bool
    ) -> None:
        self._file, self._client, self._only_ranges = file, client, only_ranges
        self._buffer, self._start, self._end = buffer, 0, 0  # it holds this part of the file
        self._size = self._position = 0
        # A zip file's list of contents is at its end.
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
        if start < self._start or end > self._end:
            self._fetch(f"{start}-{min(self._size, max(end, start + _BLOCK)) - 1}")
        self._position = end
        self._buffer.seek(max(0, start - self._start))
        return self._buffer.read(end - start)

    def _fetch(self, span: str) -> None:
        headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
        url, missing = self._file.url, missing_statuses(self._file.sparse)
        # Some servers refuse a range where others ignore it.
        refused = (*missing, 400, 416, 501)
        if not (
            self._client.fetch(url, self._store, headers=headers, missing=refused)
            or self._client.fetch(url, self._store, missing=missing)
        ):
            raise UnusableFile(f"{self._file.filename} is listed, but the index does not have it.")

    def _store(self, response: "httpx.Response") -> bool:
        if self._only_ranges and "Content-Range" not in response.headers:
            raise UnusableFile(f"The index does not serve parts of {self._file.filename}.")
        try:
            self._buffer.seek(0)
            self._buffer.truncate()
            length = sum(map(self._buffer.write, archive_chunks(self._file, response)))
        except OSError as error:
            raise Unavailable(f"Cannot keep a download: {error}. Free some disk.") from None
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        self._start, self._size = (int(part[1]), int(part[2])) if part else (0, length)
        self._end = self._start + length
        return True


def _sha256(path: Path) -> str:
    with _open_local(path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextlib.contextmanager
def _open_local(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise Unavailable(f"Cannot read {path}: {error.strerror}. Try again.") from None


def _lifetime(file: File) -> float:
    """Seconds to cache what was read of it. With no hash, the file at its address may change."""
    if file.sha256 or file.modified:
        return float("inf")
    return 3 if is_loopback(file.url) else 86400


def _length(response: "httpx.Response") -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


def _read_member(archive: zipfile.ZipFile, member: str) -> str:
    with archive.open(member) as stream:
        return stream.read(_MAX_MEMBER_BYTES).decode(errors="replace")
