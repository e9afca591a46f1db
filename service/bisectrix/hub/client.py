"""Lists and fetches a repository's files with huggingface_hub, and explains its refusals.

Each file is kept once, among the cache's mounted files and within its budget.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from json import JSONDecodeError
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import HfApi, RepoFile, constants, errors, get_session
from tqdm import tqdm

from bisectrix.hub.selection import Configurations
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.hub import HubFile, kind_and_id
from bisectrix_runner.contract import content_key
from bisectrix_runner.environments.cache import CATALOG, FILES, Lease
from bisectrix_runner.environments.entries import link_file
from bisectrix_runner.environments.languages import check_paths
from bisectrix_runner.locks import exclusively
from bisectrix_runner.obstacles import UnrunnableError
from bisectrix_runner.scratch import scratch

_MOST_LISTED = 20_000
_SECONDS = 30
_RECORDS = f"{CATALOG}/hub"  # the SHA-256 of each file that was fetched, by where it came from
# hf_xet ignores what a progress callback raises, so its downloads can be neither cancelled nor
# limited. The hub serves every file of up to 50 GB over plain HTTP too.
constants.HF_HUB_DISABLE_XET = True


@dataclass(frozen=True)
class Listing:
    name: str
    commit: str
    sizes: Mapping[str, int]  # by path
    hashes: Mapping[str, str]  # by path: a large file's SHA-256, and git's name for any other
    configurations: Configurations


class HubClient:
    def __init__(self, endpoint: str | None, lease: Lease, *, with_token: bool) -> None:
        # None is the token of HF_TOKEN or `hf auth login`, if there is one. False is no token.
        self._api = HfApi(endpoint, token=None if with_token else False)
        self._lease, self._with_token = lease, with_token

    def listing(self, name: str, revision: str) -> Listing:
        """This is also the check of access, so it never comes from a cache."""
        kind, repository = kind_and_id(name)
        with self._explained(name, revision):
            get_session().timeout = httpx2.Timeout(_SECONDS)  # its own has none
            info: Any = self._api.repo_info(
                repository, repo_type=kind, revision=revision, timeout=_SECONDS
            )
            if info.gated:  # anybody may list its files
                self._api.auth_check(repository, repo_type=kind)
            if not re.fullmatch("[0-9a-f]{40}", info.sha or ""):
                raise Unavailable(f"The hub names no commit for {name}. Check hub_endpoint.")
            tree = self._api.list_repo_tree(
                repository, repo_type=kind, revision=info.sha, recursive=True
            )
            entries = list(islice(tree, _MOST_LISTED + 1))
        if len(entries) > _MOST_LISTED:
            message = f"{name} has over {_MOST_LISTED} files. Use a smaller one in the script."
            raise BadInput(message, "hub")
        files = [entry for entry in entries if isinstance(entry, RepoFile)]
        try:
            check_paths([file.path for file in files], name)
        except UnrunnableError:
            message = f"{name} has a file whose path is not a plain one. Use another in the script."
            raise BadInput(message, "hub") from None
        return Listing(
            name,
            info.sha,
            {file.path: file.size for file in files},
            {file.path: file.lfs.sha256 if file.lfs else file.blob_id for file in files},
            _configurations(info.card_data.get("configs") if info.card_data else None),
        )

    def fetch(
        self, listing: Listing, path: str, folder: Path, on_bytes: Callable[[int], None]
    ) -> HubFile:
        """Links the file to `folder/<sha256>`, which keeps it from being evicted."""
        promised, size, cache = listing.hashes[path], listing.sizes[path], self._lease.cache
        # Never by the claimed hash alone: that could name somebody else's private file.
        key = content_key(self._api.endpoint, listing.name, listing.commit, path, promised)
        record = cache / _RECORDS / key
        with exclusively(cache / "locks" / f"hub-{key}", self._lease.cancel):
            with suppress(FileNotFoundError):
                if sha256 := record.read_text():
                    link_file(cache / FILES / sha256, folder / sha256)
                    return HubFile(path=path, size=size, sha256=sha256)
            self._lease.make_room(size)
            self._lease.check(size)
            with scratch(cache) as temporary:
                file, sha256 = self._download(listing, path, temporary, on_bytes)
                file.chmod(0o444)
                (cache / FILES).mkdir(exist_ok=True)
                link_file(file, cache / FILES / sha256)
                link_file(cache / FILES / sha256, folder / sha256)
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(sha256)
        return HubFile(path=path, size=size, sha256=sha256)

    def _download(
        self, listing: Listing, path: str, folder: Path, on_bytes: Callable[[int], None]
    ) -> tuple[Path, str]:
        """The file and its SHA-256. `on_bytes` gets the total so far."""
        size, lease = listing.sizes[path], self._lease
        wrong = Unavailable(f"{path} of {listing.name} is not as the hub lists it. Try again.")

        class Counter(tqdm):  # type: ignore[type-arg]
            def __init__(self, **_: object) -> None:
                super().__init__(disable=True)

            def update(self, n: float | None = 1) -> None:
                self.n += n or 0
                lease.check()
                if self.n > size:  # the limit was checked against the listing
                    raise wrong
                on_bytes(int(self.n))

        kind, repository = kind_and_id(listing.name)
        with self._explained(listing.name, listing.commit):
            name = self._api.hf_hub_download(
                repository,
                path,
                repo_type=kind,
                revision=listing.commit,
                local_dir=folder / "files",
                cache_dir=folder / "cache",  # or it would look in the operator's own
                tqdm_class=Counter,
            )
        with (file := Path(name)).open("rb") as stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        if file.stat().st_size != size or listing.hashes[path] not in _hashes(file, sha256):
            raise wrong
        return file, sha256

    @contextmanager
    def _explained(self, name: str, revision: str) -> Iterator[None]:
        cure = (
            "set HF_TOKEN to a token that may read it"
            if self._with_token
            else "give --hub and HF_TOKEN on the command line: other jobs get public ones only"
        )
        try:
            yield
        except errors.GatedRepoError:
            message = f"{name} is gated on the hub. Use an open one in the script, or {cure}."
            raise BadInput(message, "hub") from None
        except errors.RevisionNotFoundError:
            message = f"{name} has no revision {revision} on the hub. Correct the revision."
            raise BadInput(message, "hub") from None
        except (httpx2.HTTPError, OSError, ValueError) as error:
            response = error.response if isinstance(error, errors.HfHubHTTPError) else None
            status = response.status_code if response is not None else 0
            is_page = response is not None and "html" in response.headers.get("Content-Type", "")
            if isinstance(error, JSONDecodeError) or (is_page and status < 500):
                raise Unavailable(
                    f"The hub answered with a web page in place of {name}. It may be down for "
                    "maintenance, or a proxy may want a login. Try again."
                ) from None
            if status in (401, 403, 404, 410):
                raise BadInput(
                    f"{name} is not on the hub, or is private. Correct the name, or {cure}. If the "
                    "script needs no download, give --hub none.",
                    "hub",
                ) from None
            cause = f"it answered {status}" if status else str(error).partition("\n")[0][:200]
            raise Unavailable(
                f"{name} could not be fetched from the hub: {cause.rstrip('.')}. Check the network "
                "and the disk, and try again."
            ) from None


def _hashes(file: Path, sha256: str) -> Iterator[str]:
    """By which the hub may list it: as a large file, or as a blob of either kind of repository."""
    yield sha256
    for digest in (hashlib.sha1(), hashlib.sha256()):
        digest.update(b"blob %d\0" % file.stat().st_size)
        with file.open("rb") as stream:
            yield hashlib.file_digest(stream, digest.copy).hexdigest()


def _configurations(card: object) -> Configurations:
    """From the `configs` of a data set's card, which its author may have written in any way."""
    entries = [one for one in card if isinstance(one, dict)] if isinstance(card, list) else []
    found = {}
    for entry in entries:
        folder = f"{entry['data_dir']}/" if entry.get("data_dir") else ""
        patterns = [folder + pattern for pattern in _patterns(entry.get("data_files")) or ["*"]]
        found[str(entry.get("config_name"))] = patterns
        if entry.get("default"):
            found["default"] = patterns
    return found


def _patterns(data_files: object) -> list[str]:
    if isinstance(data_files, dict):
        return _patterns(data_files.get("path"))
    if isinstance(data_files, list):
        return [pattern for one in data_files for pattern in _patterns(one)]
    return [data_files] if isinstance(data_files, str) else []
