"""Where files are listed: an index on the web, or a folder."""

import math
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

from bisectrix.catalog.disk import Disk
from bisectrix.catalog.files import File, named
from bisectrix.catalog.pages import ACCEPT, read_page
from bisectrix.catalog.web import MISSING, Web, is_loopback
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix_runner.contract import content_key

if TYPE_CHECKING:
    import httpx

_PAGE_SECONDS = 300
_LOCAL_PAGE_SECONDS = 3
_PAGES_IN_MEMORY = 256


class Page(NamedTuple):
    files: tuple[File, ...]  # none if the index lacks the project
    fetched: float


def path_of(url: str) -> Path:
    return Path(unquote(urlsplit(url).path))


class Index:
    """`location` None is PyPI. A `sparse` index may lack its folder, or answer 403 for 404."""

    def __init__(self, location: str | None, web: Web, disk: Disk, *, sparse: bool = False) -> None:
        self._web, self._disk, self._sparse = web, disk, sparse
        self._pages: dict[str, Page] = {}
        self._listing: dict[str, list[File]] = {}
        self._listed = -math.inf
        self._guard = threading.Lock()
        self._url: str | None = None
        self._folder: Path | None = None
        location = location and location.strip()
        if location and location.startswith("file:"):
            self._folder = path_of(location)
        elif location and "://" in location:
            self._url = web.take_credentials(_checked(location)).rstrip("/") + "/"
        elif location:
            self._folder = Path(location).expanduser().absolute()
        self.title = str(self._folder or self._url or "PyPI")
        # Cheap to ask and quick to change, so nothing of it is taken on trust.
        self.is_local = bool(self._folder or (self._url and is_loopback(self._url)))

    def page(self, name: str, *, fresh: bool = False) -> Page:
        key = content_key(self.title, name)
        seconds = _LOCAL_PAGE_SECONDS if self.is_local else _PAGE_SECONDS
        with self._disk.turn(key):
            page = self._pages.get(name)
            if page and not fresh and abs(time.time() - page.fetched) < seconds:
                return page
            kept = None if fresh or self.is_local else self._disk.read("pages", key, seconds)
            if kept:
                page = Page(tuple(File(*row) for row in kept[0]), kept[1])
            else:
                files = self._in_folder(fresh).get(name, []) if self._folder else self._fetch(name)
                page = Page(tuple(files), time.time())
                if files and not self.is_local:
                    self._disk.write("pages", key, page)
            with self._guard:
                self._pages.pop(name, None)
                self._pages[name] = page
                if len(self._pages) > _PAGES_IN_MEMORY:
                    del self._pages[next(iter(self._pages))]
            return page

    def look_again(self) -> None:
        """Forget a local index, so that a new job sees what was added just before it."""
        if self.is_local:
            with self._guard:
                self._pages.clear()
                self._listed = -math.inf

    def names(self) -> list[str]:
        """The projects of a folder. An index on the web is not asked: its list is huge."""
        return list(self._in_folder(fresh=False))

    def _fetch(self, name: str) -> list[File]:
        root = self._url
        if root is None:
            from pypi_simple import PYPI_SIMPLE_ENDPOINT

            root = PYPI_SIMPLE_ENDPOINT

        def read(response: "httpx.Response") -> list[File]:
            kind = response.headers.get("Content-Type", "")
            try:
                return read_page(name, str(response.url), kind, response.read())
            except ValueError:
                raise Unavailable(
                    f"The answer of {self.title} for {name} is not an index's page. Set "
                    "BISECTRIX_INDEX to the index's root, which mostly ends in /simple."
                ) from None

        missing = (*MISSING, 403) if self._sparse else MISSING
        url = f"{root}{name}/"
        return self._web.fetch(url, read, headers={"Accept": ACCEPT}, missing=missing) or []

    def _in_folder(self, fresh: bool) -> dict[str, list[File]]:
        with self._guard:
            if self._folder and (fresh or time.monotonic() - self._listed > _LOCAL_PAGE_SECONDS):
                absent = self._sparse and not self._folder.exists()
                self._listing = {} if absent else _list_folder(self._folder)
                self._listed = time.monotonic()
            return self._listing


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


def _list_folder(folder: Path) -> dict[str, list[File]]:
    listing: dict[str, list[File]] = {}
    try:
        for path in sorted([*folder.iterdir(), *folder.glob("*/*")]):
            if (file := named(path.name)) and path.is_file():
                status = path.stat()
                listing.setdefault(file.name, []).append(
                    file._replace(
                        url=path.as_uri(), size=status.st_size, modified=status.st_mtime_ns
                    )
                )
    except OSError as error:
        raise Unavailable(
            f"Cannot read the index {str(folder).rpartition('@')[2]}: {error.strerror}. Give a "
            "folder of wheels, or an address that starts with https://."
        ) from None
    return listing
