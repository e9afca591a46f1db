"""Whole files from an index: source archives, and wheels behind a password.

Each is an entry of the cache, so it counts towards the budget and may be evicted.
"""

import hashlib
import itertools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from bisectrix.catalog.index.client import IndexClient, missing_statuses
from bisectrix.catalog.index.files import File
from bisectrix.model.errors import Unavailable
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import Lock, content_key
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.downloads import save
from bisectrix_runner.environments.entries import CacheKind, Notes
from bisectrix_runner.obstacles import NoRunError, explain_os_error

if TYPE_CHECKING:
    import httpx

_ARCHIVE_STARTS = (b"PK", b"\x1f\x8b", b"BZh")  # zip, gzip and bzip2


class UnusableFile(Exception):
    """The file is listed, but is missing or damaged."""


class Downloads:
    def __init__(self, client: IndexClient, config: RunnerConfig) -> None:
        self._client, self._config = client, config
        self._by_url: dict[str, File] = {}  # what each file: URL that was given out is a copy of

    @contextmanager
    def kept(self, file: File) -> Iterator[Path]:
        """The file, downloaded if need be, and safe from eviction meanwhile."""
        with Lease(self._config, threading.Event()) as lease:
            try:
                entry = lease.get(
                    CacheKind.DOWNLOAD,
                    file_key(file),
                    lambda root: self._download(file, root, lease),
                )
                if lease.has_built:
                    lease.make_room()
            except OSError as error:
                raise Unavailable(explain_os_error(error)) from None
            except NoRunError as error:
                raise Unavailable(error.reason) from None
            path = entry.root / file.filename
            if not path.exists() and not lease.is_intact(every_file=True):
                raise Unavailable(f"{file.filename} was deleted from the cache. Try again.")
            self._by_url[path.as_uri()] = file
            yield path

    @contextmanager
    def kept_for(self, lock: Lock) -> Iterator[None]:
        """Likewise for the wheels of a lock that were downloaded here, and maybe evicted since."""
        with ExitStack() as stack:
            try:
                for file in filter(None, (self._by_url.get(wheel.url) for wheel in lock.wheels)):
                    stack.enter_context(self.kept(file))
            except UnusableFile as error:
                raise Unavailable(f"{error} Try again.") from None
            yield

    def _download(self, file: File, folder: Path, lease: Lease) -> Notes:
        def read(response: "httpx.Response") -> str:
            chunks = archive_chunks(file, response)
            return save(chunks, folder / file.filename, lease)

        digest = self._client.fetch(file.url, read, missing=missing_statuses(file.sparse))
        if not digest:
            raise UnusableFile(f"{file.filename} is listed, but the index does not have it.")
        if file.sha256 not in (None, digest):
            raise UnusableFile(
                f"{file.filename} does not have the hash that the index gives for it."
            )
        return {}


def file_key(file: File) -> str:
    return content_key(file.url, file.sha256, file.size, file.modified)


def archive_chunks(file: File, response: "httpx.Response") -> Iterator[bytes]:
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
