"""Lists a project's files on one index, which is a web address or a folder of wheels."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

from cachetools import TLRUCache
from cachetools.func import ttl_cache

from bisectrix.catalog.index.client import IndexClient, is_loopback, missing_statuses
from bisectrix.catalog.index.disk import DiskCache
from bisectrix.catalog.index.files import File, parse_filename
from bisectrix.catalog.index.pages import ACCEPT, read_page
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


class ProjectPage(NamedTuple):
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
        self._pages: TLRUCache[str, ProjectPage] = TLRUCache(
            _PAGES_IN_MEMORY, lambda _name, page, _now: page.fetched + seconds, time.time
        )
        self._guard = threading.Lock()
        self._folder_files = ttl_cache(1, _LOCAL_PAGE_SECONDS)(self._list_folder)

    def files(self, name: str, *, fresh: bool = False) -> list[File]:
        """Empty if the index lacks the project. `fresh` bypasses the caches."""
        if self._folder:
            if fresh:
                self._folder_files.cache_clear()
            return list(self._folder_files().get(name, []))
        with self._disk.lock(key := content_key(self.title, name)):
            with self._guard:
                page = None if fresh else self._pages.get(name)
            page = page or self._load(name, key, fresh)
            with self._guard:
                self._pages[name] = page
        return list(page.files)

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
            self._folder_files.cache_clear()
            with self._guard:
                self._pages.clear()

    def names(self) -> list[str]:
        """The projects of a folder. An index on the web is not asked: its list is huge."""
        return list(self._folder_files())

    def _load(self, name: str, key: str, fresh: bool) -> ProjectPage:
        saved = None if fresh or self.is_local else self._disk.read("pages", key, _PAGE_SECONDS)
        if saved:
            return ProjectPage([File(*row) for row in saved[0]], saved[1])
        page = ProjectPage(self._fetch(name), time.time())
        if page.files and not self.is_local:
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
        files = self._client.fetch(url, read, headers={"Accept": ACCEPT}, missing=missing) or []
        return [file._replace(sparse=True) for file in files] if self._sparse else files

    def _list_folder(self) -> dict[str, list[File]]:
        folder = self._folder
        if not folder or (self._sparse and not folder.exists()):
            return {}
        listing: dict[str, list[File]] = {}
        try:
            for path in sorted([*folder.iterdir(), *folder.glob("*/*")]):
                if (file := parse_filename(path.name)) and path.is_file():
                    stat = path.stat()
                    file = file._replace(
                        url=path.as_uri(), size=stat.st_size, modified=stat.st_mtime_ns
                    )
                    listing.setdefault(file.name, []).append(file)
        except OSError as error:
            # What precedes an @ may be the password of a mistyped address.
            raise Unavailable(
                f"Cannot read the index {str(folder).rpartition('@')[2]}: {error.strerror}. Give a "
                "folder of wheels, or an address that starts with https://."
            ) from None
        return listing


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
