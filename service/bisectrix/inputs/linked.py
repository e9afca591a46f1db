"""Finds the files that a report links to, and downloads them from GitHub's own hosts.

The addresses are a stranger's. No credentials are sent, and each redirect is checked like the first
address, so a report cannot make the service ask any other machine for anything.
"""

import logging
import re
import ssl
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import httpx

from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.sizes import format_size
from bisectrix.settings import Settings

log = logging.getLogger(__name__)
# Where github.com redirects a download to.
_STORAGE = re.compile(
    r"(?:[\w-]++\.)+githubusercontent\.com|"
    r"github-production-repository-file-5c1aeb\.s3\.amazonaws\.com"
)
# Pictures and videos are under /assets/, and are not wanted. The second form is from before 2024.
_PATH = r"/(?:user-attachments|[\w.-]++/[\w.-]++)/files/\d++/[^\s()<>\[\]\"'`?#/]++"
_MOST_FILES, _MOST_REDIRECTS = 10, 3
_SECONDS = 120  # for them all, since the bot's other deliveries wait meanwhile
_TOO_MUCH = (
    f"The attached files take over {{}}, or over {_SECONDS} s to download. Ask for the least data "
    "that shows the bug."
)


@contextmanager
def with_linked_files(
    report: str,
    files: Mapping[str, Path],
    settings: Settings,
    options: Mapping[str, object] = {},
    *,
    needs_github: bool = False,
) -> Iterator[dict[str, Path]]:
    """Gives the `files`, and by their names the others that the report links to.

    One that is gone or private is left out, and the report is read without it. So are all if
    GitHub is out of reach, unless the caller `needs_github` anyway and will try again.
    """
    inline = [options.get(field) for field in ("files", "binary_files")]
    given = {*files, *(name for one in inline if isinstance(one, dict) for name in one)}
    with TemporaryDirectory(prefix="bisectrix-attached-") as folder:
        try:
            linked = _download(report, Path(folder), settings, given)
        except Unavailable as error:
            if needs_github:
                raise
            log.warning("A report is read without the files that it links to. %s", error)
            linked = {}
        yield {**linked, **files}


def _download(
    text: str, folder: Path, settings: Settings, given: Collection[str]
) -> dict[str, Path]:
    site, files = _site_of(settings.github_api), {}
    links = {name: url for name, url in _links(text, site).items() if name not in given}
    if not links:
        return {}
    room, deadline = settings.max_files_size, time.monotonic() + _SECONDS
    with httpx.Client(timeout=15, verify=ssl.create_default_context()) as http:
        for number, (name, url) in enumerate(links.items()):
            try:
                with (folder / str(number)).open("wb") as file:
                    for chunk in _chunks_at(http, httpx.URL(url), site):
                        if (room := room - len(chunk)) < 0 or time.monotonic() > deadline:
                            raise BadInput(_TOO_MUCH.format(format_size(settings.max_files_size)))
                        file.write(chunk)
                        files[name] = Path(file.name)
            except httpx.HTTPError as error:
                raise Unavailable(f"Cannot download the attached {name}: {error}") from None
    return files


def _site_of(api: str) -> httpx.URL:
    """github.com for its API, and an Enterprise server for its own."""
    url = httpx.URL(api.strip())
    return httpx.URL(scheme=url.scheme, host=url.host.removeprefix("api."), port=url.port)


def _links(text: str, site: httpx.URL) -> dict[str, str]:
    """By name. Of two with one name the later counts, as the corrected one."""
    origin = re.escape(f"{site.scheme}://{site.netloc.decode()}")
    links = {}
    for label, url in re.findall(rf"(?:\[([^\[\]\n]{{1,200}}+)\]\()?({origin}{_PATH})", text):
        url = url.rstrip(".,;:")
        stored = PurePosixPath(unquote(url.rpartition("/")[2]))
        # GitHub stores "data (1).csv" as data.1.csv, and puts the first in the link's text.
        is_name = stored.suffix and PurePosixPath(label).suffix == stored.suffix
        name = PurePosixPath(label).name if is_name else stored.name
        if name.isprintable() and url.isprintable() and stored.suffix and "\\" not in name:
            links[name] = url
    return dict(list(links.items())[-_MOST_FILES:])


def _chunks_at(http: httpx.Client, url: httpx.URL, site: httpx.URL) -> Iterator[bytes]:
    """None for a file that is gone, private or elsewhere."""
    for _ in range(_MOST_REDIRECTS + 1):
        if not _is_githubs(url, site):
            return
        # Not compressed, so that no small answer can unpack to a large one.
        with http.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response:
            if response.is_server_error or response.status_code == 429:
                response.raise_for_status()
            if response.is_success and not url.path.startswith("/login"):
                yield from response.iter_raw()
            if not response.has_redirect_location:
                return
            url = url.join(response.headers["location"])


def _is_githubs(url: httpx.URL, site: httpx.URL) -> bool:
    if url.userinfo or (url.scheme, url.port) != (site.scheme, site.port):
        return False
    if site.host == "github.com":
        return url.host == site.host or bool(_STORAGE.fullmatch(url.host))
    return url.host in (site.host, f"media.{site.host}")
