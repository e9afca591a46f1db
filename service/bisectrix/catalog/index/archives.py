"""Reads wheels and source archives, downloading as little as the server allows.

Source archives, and wheels behind a password, are downloaded whole. Each is then an entry of the
cache, so it counts towards the budget and may be evicted.
"""

import hashlib
import io
import itertools
import math
import re
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from bisectrix.catalog.index.client import IndexClient, is_loopback, missing_statuses
from bisectrix.catalog.index.disk import DiskCache
from bisectrix.catalog.index.files import File
from bisectrix.catalog.index.listing import path_of
from bisectrix.catalog.index.metadata import Metadata, Requirement, parse_requirements
from bisectrix.model.errors import Unavailable
from bisectrix_runner.contract import Lock, Wheel, content_key
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.downloads import save
from bisectrix_runner.environments.entries import CacheKind, Notes
from bisectrix_runner.obstacles import NoRunError, explain_os_error

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError)
_ARCHIVE_STARTS = (b"PK", b"\x1f\x8b", b"BZh")  # zip, gzip and bzip2
_BLOCK = 1 << 17  # the least that one range request asks for
_NOT_THERE = range(400, 429)  # object stores have many ways to say that a file is not there


class UnusableFile(Exception):
    """The file is listed, but is missing or damaged."""


class Archives:
    def __init__(self, client: IndexClient, disk: DiskCache) -> None:
        self._client, self.disk = client, disk
        self._downloaded: dict[str, File] = {}  # by the file: URL that was given out for each

    def metadata(self, wheel: File) -> Metadata:
        return Metadata(*self._cached("metadata", wheel, self._read_metadata))

    def requirements(self, files: Iterable[File]) -> list[Requirement]:
        """Those of the newest wheel among the files."""
        with suppress(UnusableFile):
            if wheel := _newest_wheel(files):
                return parse_requirements(self.metadata(wheel).requires)
        return []

    def provides(self, files: Iterable[File], module: str) -> bool:
        """Whether the newest wheel among the files has this module."""
        modules = []
        with suppress(UnusableFile):
            if wheel := _newest_wheel(files):
                modules = self._cached("modules", wheel, self._read_modules)
        top, *below = module.split(".")
        if not below:
            return any(each.partition(".")[0] == top for each in modules)
        # A namespace such as `google` is shared, so there the next level decides.
        return not {top, f"{top}.__init__", f"{top}.{below[0]}"}.isdisjoint(modules)

    def texts(self, wheel: File, members: Sequence[str], *, only_ranges: bool) -> dict[str, str]:
        """Those that it has. With `only_ranges`, raises UnusableFile rather than download it."""

        def read(wheel: File) -> dict[str, str]:
            with self._zip(wheel, only_ranges) as (archive, _):
                present = set(archive.namelist()).intersection(members)
                return {member: read_member(archive, member) for member in present}

        return self._cached("members", wheel, read, *members)

    def read(self, file: File, most: int) -> bytes:
        """Raises UnusableFile for one of more than so many bytes."""
        if (file.size or 0) <= most:
            with self._open(file) as stream:
                if len(content := stream.read(most + 1)) <= most:
                    return content
        raise UnusableFile(f"{file.filename} is over {most >> 20} MB, too large to build.")

    def for_lock(self, file: File) -> Wheel:
        """A lock is stored and shown, so a wheel behind a password is downloaded here instead."""
        url, sha256 = file.url, file.sha256
        if file.is_local or self._client.needs_credentials(url):
            with self._open(file) as stream:
                url = Path(stream.name).as_uri()
                sha256 = sha256 or self.disk.cached(
                    "hashes", _key(file), lambda: hashlib.file_digest(stream, "sha256").hexdigest()
                )
        size = file.size or self.metadata(file).size
        return Wheel(file.name, file.version, file.filename, url, sha256, size)

    @contextmanager
    def kept_for(self, lock: Lock) -> Iterator[None]:
        """Keeps those of its wheels that were downloaded here, and fetches any that was evicted."""
        with Lease(self.disk.config, threading.Event()) as lease:
            try:
                for file in filter(None, (self._downloaded.get(one.url) for one in lock.wheels)):
                    self._download(file, lease)
            except UnusableFile as error:
                raise Unavailable(f"{error} Try again.") from None
            yield

    def _cached(self, kind: str, file: File, read: Callable[[File], T], *parts: str) -> T:
        """With no hash, the file at an address may change, so what was read of it expires."""
        seconds = 3 if is_loopback(file.url) else 86400
        max_age = math.inf if file.sha256 or file.modified else seconds
        return self.disk.cached(kind, _key(file, *parts), lambda: read(file), max_age)

    def _read_modules(self, wheel: File) -> list[str]:
        """Its importable names, two levels deep."""
        with self._zip(wheel) as (archive, _):
            paths = [re.sub(r"^[^/]+\.data/\w+lib/", "", path) for path in archive.namelist()]
        code = (path.partition(".")[0] for path in paths if path.endswith((".py", ".so")))
        return sorted({".".join(path.split("/")[:2]) for path in code})

    def _read_metadata(self, wheel: File) -> Metadata:
        """PEP 658's WHEEL.metadata is always tried, since mirrors often have it unannounced."""
        if not wheel.is_local:
            address, mark, query = wheel.url.partition("?")
            url = f"{address}.metadata{mark}{query}"
            body = self._client.fetch(url, lambda response: response.read(), missing=_NOT_THERE)
            if body and b"Metadata-Version:" in body[:4096] and not body.startswith(b"PK"):
                size = wheel.size or self._client.fetch(
                    wheel.url, _length, method="HEAD", missing=(*_NOT_THERE, 501)
                )
                return Metadata.parse(body.decode(errors="replace"), size)
        with self._zip(wheel) as (archive, size):
            members = (n for n in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n))
            return Metadata.parse(read_member(archive, next(members, "METADATA")), size)

    @contextmanager
    def _zip(self, wheel: File, only_ranges: bool = False) -> Iterator[tuple[zipfile.ZipFile, int]]:
        """The wheel, opened, and its size."""
        client = self._client
        opened = self._open(wheel) if wheel.is_local else _RemoteFile(wheel, client, only_ranges)
        try:
            with opened as stream, zipfile.ZipFile(stream) as archive:
                yield archive, stream.seek(0, io.SEEK_END)
        except ZIP_DAMAGE as error:
            raise UnusableFile(f"{wheel.filename} is damaged: {error}.") from None

    @contextmanager
    def _open(self, file: File) -> Iterator[io.BufferedReader]:
        """The whole file, downloaded if need be, and safe from eviction meanwhile."""
        with Lease(self.disk.config, threading.Event()) as lease:
            path = path_of(file.url) if file.is_local else self._download(file, lease)
            try:
                with path.open("rb") as stream:
                    yield stream
            except OSError as error:
                raise Unavailable(f"Cannot read {path}: {error.strerror}. Try again.") from None

    def _download(self, file: File, lease: Lease) -> Path:
        def fill(folder: Path) -> Notes:
            digest = self._client.fetch(
                file.url,
                lambda response: save(_chunks(file, response), folder / file.filename, lease),
                missing=missing_statuses(file.sparse),
            )
            if not digest:
                raise UnusableFile(f"{file.filename} is listed, but the index does not have it.")
            if file.sha256 not in (None, digest):
                raise UnusableFile(
                    f"{file.filename} does not have the hash that the index gives for it."
                )
            return {}

        try:
            path = lease.get(CacheKind.DOWNLOAD, _key(file), fill).root / file.filename
            if lease.has_built:
                lease.make_room()
        except OSError as error:
            raise Unavailable(explain_os_error(error)) from None
        except NoRunError as error:
            raise Unavailable(error.reason) from None
        if not path.exists() and not lease.is_intact(every_file=True):
            raise Unavailable(f"{file.filename} was deleted from the cache. Try again.")
        self._downloaded[path.as_uri()] = file
        return path


class _RemoteFile(io.RawIOBase):
    """A seekable file on the web. It is read by HTTP ranges, or whole if the server has none."""

    def __init__(self, file: File, client: IndexClient, only_ranges: bool) -> None:
        self._file, self._client, self._only_ranges = file, client, only_ranges
        self._buffer = tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115 (closed in `close`)
        self._start = self._end = 0  # the buffer holds this part of the file
        self._size = self._position = 0
        # A zip file's list of contents is at its end.
        self._fetch(f"{max(0, file.size - _BLOCK)}-" if file.size else f"-{_BLOCK}")

    def close(self) -> None:
        self._buffer.close()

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
            length = sum(map(self._buffer.write, _chunks(self._file, response)))
        except OSError as error:
            raise Unavailable(f"Cannot keep a download: {error}. Free some disk.") from None
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        self._start, self._size = (int(part[1]), int(part[2])) if part else (0, length)
        self._end = self._start + length
        return True


def read_member(archive: zipfile.ZipFile, member: str, most: int = 16 << 20) -> str:
    with archive.open(member) as stream:
        return stream.read(most).decode(errors="replace")


def _newest_wheel(files: Iterable[File]) -> File | None:
    wheels = [file for file in files if file.glibc is not None]
    return max(wheels, key=lambda file: file.parsed, default=None)


def _length(response: "httpx.Response") -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


def _key(file: File, *parts: str) -> str:
    return content_key(file.url, file.sha256, file.size, file.modified, *parts)


def _chunks(file: File, response: "httpx.Response") -> Iterator[bytes]:
    """Raises Unavailable for a notice in place of the file, which must not pass for a damaged file:
    the resolver would then choose an older one.
    """
    chunks = response.iter_bytes(1 << 16)
    start = next(chunks, b"")
    is_text = start.lstrip().startswith(b"<") or any(
        word in response.headers.get("Content-Type", "") for word in ("text/", "json")
    )
    is_as_listed = hashlib.sha256(start).hexdigest() == file.sha256
    is_whole = response.status_code != 206
    if is_whole and is_text and not start.startswith(_ARCHIVE_STARTS) and not is_as_listed:
        raise Unavailable(
            f"The index answered with a web page in place of {file.filename}. It may be down for "
            "maintenance, or a proxy may want a login. Try again."
        )
    return itertools.chain([start], chunks)
