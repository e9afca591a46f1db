"""Lists a project's files on one index: a folder of wheels, or PEP 691 or PEP 503 on the web."""

import json
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from cachetools import TLRUCache
from packaging.utils import canonicalize_name

from bisectrix.catalog.index.client import IndexClient, is_loopback, missing_statuses, without_login
from bisectrix.catalog.index.disk import DiskCache
from bisectrix.catalog.index.files import File, parse_filename
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix_runner.contract import content_key

if TYPE_CHECKING:
    import httpx

_PAGE_SECONDS = 300
_LOCAL_PAGE_SECONDS = 3
_PAGES_IN_MEMORY = 256
# A wrong "no" costs gigabytes, so the index is given time, and is soon asked again.
_SECONDS_TO_ANSWER, _ANSWER_SECONDS = 10, 600
_SECONDS_TO_READ_A_PAGE = 300
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, */*;q=0.1"
)
# How indexes mark the page of a project that has no files: PEP 629's tag, or the usual heading.
_PROJECT_PAGE = re.compile(rb"pypi:repository-version|links for ", re.IGNORECASE)
_BARE_PAGE = re.compile(rb"\s*(?:<(?:!doctype html|/?html|/?head|/?body)>\s*)+", re.IGNORECASE)


class _Page(NamedTuple):
    files: list[File]
    fetched: float


def path_of(url: str) -> Path:
    return Path(unquote(urlsplit(url).path))


class Index:
    """`location` None is PyPI. A `sparse` index may lack its folder, or answer 403 for 404."""

    def __init__(
        self, location: str | None, client: IndexClient, disk: DiskCache, *, sparse: bool = False
    ) -> None:
        self._client, self._disk, self._sparse = client, disk, sparse
        self._url: str | None = None
        self._folder: Path | None = None
        location = location and location.strip()
        if location and location.startswith("file:"):
            self._folder = path_of(location)
        elif location and "://" in location:
            self._url = client.take_credentials(_checked(location)).rstrip("/") + "/"
        elif location:
            self._folder = Path(location).expanduser().absolute()
        self.title = str(self._folder or self._url or "PyPI")
        # A local index is cheap to ask and changes often, so it is cached only for moments.
        self.is_local = bool(self._folder or (self._url and is_loopback(self._url)))
        seconds = _LOCAL_PAGE_SECONDS if self.is_local else _PAGE_SECONDS
        self._pages: TLRUCache[str, _Page] = TLRUCache(
            _PAGES_IN_MEMORY, lambda _name, page, _now: page.fetched + seconds, time.time
        )
        self._guard = threading.Lock()

    def files(self, name: str, *, fresh: bool = False) -> list[File]:
        """Empty if the index lacks the project. `fresh` bypasses the caches."""
        page = self._page("" if self._folder else name, fresh)
        return [file for file in page.files if file.name == name]

    def names(self) -> list[str]:
        """The projects of a folder. An index on the web is not asked: its list is huge."""
        files = self._page("", fresh=False).files if self._folder else []
        return list(dict.fromkeys(file.name for file in files))

    def answers_for(self, name: str) -> bool:
        """Whether it has the project, for a job that can do without it. It is asked just once."""
        if not self._url:
            return bool(self.files(name))

        def ask() -> bool:
            with suppress(Unavailable):
                url = f"{self._url}{name}/"
                return bool(self._client.fetch(url, lambda _: True, seconds=_SECONDS_TO_ANSWER))
            return False

        key = content_key(self.title, name)
        return ask() if self.is_local else self._disk.cached("answers", key, ask, _ANSWER_SECONDS)

    def forget_local(self) -> None:
        """Empty a local index's caches, so that a new job sees what was added just before it."""
        if self.is_local:
            with self._guard:
                self._pages.clear()

    def _page(self, name: str, fresh: bool) -> _Page:
        """From memory, the disk or the index. All of a folder is one page, with no name."""
        with self._disk.lock(key := content_key(self.title, name)):
            with self._guard:
                page = None if fresh else self._pages.get(name)
            page = page or self._load(name, key, fresh)
            with self._guard:
                self._pages[name] = page
        return page

    def _load(self, name: str, key: str, fresh: bool) -> _Page:
        saved = None if fresh or self.is_local else self._disk.read("pages", key, _PAGE_SECONDS)
        if saved:
            return _Page([File(*row) for row in saved[0]], saved[1])
        files = self._list_folder(self._folder) if self._folder else self._fetch(name)
        page = _Page(files, time.time())
        if files and not self.is_local:
            self._disk.write("pages", key, page)
        return page

    def _fetch(self, name: str) -> list[File]:
        root = self._url
        if root is None:
            from pypi_simple import PYPI_SIMPLE_ENDPOINT

            root = PYPI_SIMPLE_ENDPOINT

        def read(response: "httpx.Response") -> list[File]:
            kind = response.headers.get("Content-Type", "")
            try:
                return read_page(name, str(response.url), kind, _body(response))
            except ValueError:
                raise Unavailable(
                    f"The answer of {self.title} for {name} is not an index's page. If the index "
                    "is down for maintenance, try again later. Otherwise set BISECTRIX_INDEX to "
                    "its root, which usually ends in /simple."
                ) from None

        url, missing = f"{root}{name}/", missing_statuses(self._sparse)
        files = self._client.fetch(url, read, headers={"Accept": _ACCEPT}, missing=missing) or []
        return [file._replace(sparse=True) for file in files] if self._sparse else files

    def _list_folder(self, folder: Path) -> list[File]:
        if self._sparse and not folder.exists():
            return []
        files = []
        try:
            for path in sorted([*folder.iterdir(), *folder.glob("*/*")]):
                if (file := parse_filename(path.name)) and path.is_file():
                    size, modified = (stat := path.stat()).st_size, stat.st_mtime_ns
                    files.append(file._replace(url=path.as_uri(), size=size, modified=modified))
        except OSError as error:
            # What precedes an @ may be the password of a mistyped address.
            raise Unavailable(
                f"Cannot read the index {str(folder).rpartition('@')[2]}: {error.strerror}. Give a "
                "folder of wheels, or an address that starts with https://."
            ) from None
        return files


def read_page(name: str, url: str, content_type: str, body: bytes) -> list[File]:
    """Raises ValueError if it is not this project's page, as a maintenance notice is not."""
    try:
        if "json" in content_type:
            entries = json.loads(body)["files"]
            may_be_empty = entries == []
        else:
            entries = list(_links(url, body))
            may_be_empty = bool(_PROJECT_PAGE.search(body) or _BARE_PAGE.fullmatch(body))
        # Also files that we cannot use, such as eggs, show whose page it is.
        prefix = canonicalize_name(name) + "-"
        filenames = (entry["filename"] for entry in entries if "." in entry["filename"])
        if not may_be_empty and not any(canonicalize_name(f).startswith(prefix) for f in filenames):
            raise ValueError(f"it lists no file of {name}")
        return list(_files(name, url, entries))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(error) from None


def _links(url: str, body: bytes) -> Iterator[dict[str, Any]]:
    """The links of an HTML page, in the shape of the JSON page's entries."""
    from pypi_simple import parse_links_stream

    for link in parse_links_stream([body.decode("utf-8-sig", "replace")], base_url=url):
        address, fragment = urldefrag(link.url)
        algorithm, _, digest = fragment.partition("=")
        yield {
            "filename": unquote(urlsplit(address).path.rpartition("/")[2]),
            "url": address,
            "hashes": {algorithm: digest},
            "requires-python": link.attrs.get("data-requires-python"),
            "upload-time": link.attrs.get("data-upload-time"),
            "yanked": "data-yanked" in link.attrs,
        }


def _files(name: str, page_url: str, entries: Iterable[dict[str, Any]]) -> Iterator[File]:
    seen_for_other_systems = set()
    for entry in entries:
        file = parse_filename(entry["filename"])
        if file is None or file.name != name:
            continue
        # One wheel for another system is enough to know that the release exists and is compiled.
        if file.is_wheel and file.glibc is None:
            if file.version in seen_for_other_systems:
                continue
            seen_for_other_systems.add(file.version)
        url = without_login(urljoin(page_url, entry["url"])).partition("#")[0]
        if url.startswith(("http://", "https://")):
            yield file._replace(
                url=url,
                sha256=((entry.get("hashes") or {}).get("sha256") or "").lower() or None,
                size=entry.get("size"),
                uploaded=_timestamp(entry.get("upload-time")),
                yanked=entry.get("yanked") not in (None, False),
                requires_python=entry.get("requires-python") or None,
            )


def _timestamp(text: str | None) -> float | None:
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _body(response: "httpx.Response") -> bytes:
    """The client's time-out is for each read, so it would let a page trickle in for ever."""
    deadline, body = time.monotonic() + _SECONDS_TO_READ_A_PAGE, bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if time.monotonic() > deadline:
            raise Unavailable(f"The index sends {response.url.path} too slowly. Try again later.")
    return bytes(body)


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        plain = not (parts.query or parts.fragment or "@" in parts.path)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            return url
    except ValueError:
        pass
    raise BadInput(
        f"The index {url.rpartition('@')[2].partition('?')[0]} is neither a plain web address nor "
        "a folder. Write it like https://host/simple, and percent-encode any password in it.",
        "index",
    )
