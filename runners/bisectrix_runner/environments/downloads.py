"""Streams a file from an http(s) or file: URL to disk."""

import hashlib
import ssl
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.obstacles import LostError, UnbuildableError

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
