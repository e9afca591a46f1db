"""Keeps each file of the hub once, among the cache's mounted files and within its budget."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from bisectrix.hub.client import HubClient, Listing
from bisectrix.model.errors import Unavailable
from bisectrix.model.hub import HubFile
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import content_key
from bisectrix_runner.environments.cache import CATALOG, FILES, Lease
from bisectrix_runner.environments.entries import link_file
from bisectrix_runner.locks import exclusively
from bisectrix_runner.obstacles import CancelFlag
from bisectrix_runner.scratch import scratch

_RECORDS = f"{CATALOG}/hub"  # the SHA-256 of each file that was fetched, by where it came from


class HubFiles:
    """Links files to `folder/<sha256>`, which keeps them from being evicted."""

    def __init__(
        self, client: HubClient, config: RunnerConfig, folder: Path, cancel: CancelFlag
    ) -> None:
        self._client, self._config, self._folder, self._cancel = client, config, folder, cancel
        self._lease = Lease(config, cancel)

    def fetch(self, listing: Listing, path: str, on_bytes: Callable[[int], None]) -> HubFile:
        promised = listing.hashes[path]
        # Never by the claimed hash alone: that could name somebody else's private file.
        key = content_key(self._client.endpoint, listing.name, listing.commit, path, promised)
        cache, size = self._config.cache, listing.sizes[path]
        record = cache / _RECORDS / key
        with exclusively(cache / "locks" / f"hub-{key}", self._cancel):
            with suppress(FileNotFoundError):
                if sha256 := record.read_text():
                    link_file(cache / FILES / sha256, self._folder / sha256)
                    return HubFile(path=path, size=size, sha256=sha256)
            self._lease.make_room(size)
            self._lease.check(size)
            sha256 = self._download(listing, path, on_bytes)
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(sha256)
        return HubFile(path=path, size=size, sha256=sha256)

    def _download(self, listing: Listing, path: str, on_bytes: Callable[[int], None]) -> str:
        size = listing.sizes[path]
        wrong = Unavailable(f"{path} of {listing.name} is not as the hub lists it. Try again.")

        def count(done: int) -> None:
            self._lease.check()
            if done > size:  # the limit was checked against the listing
                raise wrong
            on_bytes(done)

        with scratch(self._config.cache) as folder:
            file = self._client.download(listing, path, folder, count)
            with file.open("rb") as stream:
                sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
            promised = listing.hashes[path]
            if file.stat().st_size != size or promised not in _hashes(file, sha256):
                raise wrong
            file.chmod(0o444)
            store = self._config.cache / FILES
            store.mkdir(exist_ok=True)
            link_file(file, store / sha256)
            link_file(store / sha256, self._folder / sha256)
        return sha256


def _hashes(file: Path, sha256: str) -> Iterator[str]:
    """By which the hub may list it: as a large file, or as a blob of either kind of repository."""
    yield sha256
    for digest in (hashlib.sha1(), hashlib.sha256()):
        digest.update(b"blob %d\0" % file.stat().st_size)
        with file.open("rb") as stream:
            yield hashlib.file_digest(stream, digest.copy).hexdigest()
