"""Brings files from an http(s) or file: URL into the cache."""

import hashlib
import re
import ssl
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bisectrix_runner.contract import MountedFile, content_key
from bisectrix_runner.environments.cache import FILES, Lease
from bisectrix_runner.environments.entries import link_file
from bisectrix_runner.locks import exclusively
from bisectrix_runner.obstacles import LostError, UnbuildableError, UnrunnableError

CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 60


def read_url(url: str, name: str, gone: Container[int] = ()) -> Iterator[bytes]:
    """The content in chunks, none of them empty. `name` is what an error calls the file.

    A status in `gone` means that trying again will not help.
    """
    import httpx

    parts = urlsplit(url)
    try:
        if parts.scheme == "file":
            with Path(unquote(parts.path)).open("rb") as file:
                yield from iter(lambda: file.read(CHUNK_BYTES), b"")
            return
        tls = ssl.create_default_context()
        with httpx.stream(
            "GET", url, follow_redirects=True, verify=tls, timeout=_TIMEOUT_SECONDS
        ) as response:
            if response.is_success:
                yield from response.iter_bytes(CHUNK_BYTES)
                return
            cause = f"the server answered {response.status_code} {response.reason_phrase}"
            if response.status_code in gone:
                raise UnbuildableError(f"{name} is listed, but is not on the index: {cause}.")
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        cause = str(error).rstrip(".") or type(error).__name__
    raise LostError(
        f"{name} could not be downloaded: {cause}. Check the network and the index, and try again."
    )


def save(
    chunks: Iterable[bytes], path: Path, lease: Lease, on_bytes: Callable[[int], object] = int
) -> str:
    """Writes the chunks to `path`, reporting the total so far. Returns their SHA-256."""
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            lease.check(len(chunk))
            digest.update(chunk)
            file.write(chunk)
            on_bytes(file.tell())
    return digest.hexdigest()


def fetch_files(
    files: Iterable[MountedFile],
    group: str,
    folder: Path,
    lease: Lease,
    download: Callable[[list[MountedFile]], Iterable[Iterable[bytes]]] | None = None,
) -> None:
    """Links each file of a mount to `folder/<sha256>`, after downloading what the cache lacks.

    They are plain files and not cache entries, since one task can have thousands. A file is in use
    while it has another hard link. `download` gives the chunks of each file, in place of its URL.
    """

    def report(file: MountedFile, done: int) -> None:
        if done > CHUNK_BYTES:  # not for each of a thousand small files
            lease.downloading(file.path, done=done)

    wanted = {one.sha256: one for one in files if one.sha256 is not None}
    store, missing = lease.cache / FILES, {}
    # The runs of a job mount the same files, so they take turns and each file comes once.
    with exclusively(lease.cache / "locks" / f"files-{content_key(group)}", lease.cancel):
        store.mkdir(exist_ok=True)
        for sha256, file in wanted.items():
            if not re.fullmatch("[0-9a-f]{64}", sha256):
                reason = f"The SHA-256 of {file.path} is {sha256!r}. Give 64 lower-case hex digits."
                raise UnrunnableError(reason)
            try:
                link_file(store / sha256, folder / sha256)
            except FileNotFoundError:
                missing[sha256] = file
        from_urls = (read_url(one.url, one.path) for one in missing.values())
        contents = download([*missing.values()]) if download else from_urls
        for sha256, chunks in zip(missing, contents, strict=True):
            file, draft = missing[sha256], folder / "draft"
            if save(chunks, draft, lease, partial(report, file)) != sha256:
                raise LostError(
                    f"The file for {file.path} does not have the hash {sha256[:12]}. Try again."
                )
            draft.chmod(0o555)  # a mount does not say which of its files are programs
            link_file(draft, folder / sha256)
            draft.replace(store / sha256)
