"""Opens a repository: a folder of the user's, or a bare clone in the cache.

Either way git runs in a bare repository that we made. So there is no checkout, and no hook, filter,
submodule or configuration of a stranger's.
"""

import re
import shutil
import ssl
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from bisectrix.changes.git.command import Git, GitFailed
from bisectrix.model.sizes import format_size
from bisectrix.settings import Settings
from bisectrix_runner.contract import content_key
from bisectrix_runner.environments.cache import Cache
from bisectrix_runner.environments.entries import CacheKind, Lease, Notes, walk
from bisectrix_runner.locks import exclusively
from bisectrix_runner.obstacles import without_credentials

SHA = re.compile(r"[0-9a-f]{40}")
_REF = re.compile(r"\w[\w./+-]{0,200}", re.ASCII)
_ADDRESS = re.compile(r"https://([a-z0-9.-]+(?::\d+)?)(?:/[\w.~+-]+)+/?", re.ASCII | re.IGNORECASE)
_TAG = re.compile(r"(|.*?[-_/@=])[vV]?(\d+(?:[._-]\d+)*[\w.+!-]*)")
_PLAIN_PREFIXES = ("", "release", "releases", "rel", "version", "ver", "v", "r")
_SECONDS_TO_ANSWER = 10


def is_allowed(url: str, settings: Settings) -> bool:
    """Whether a stranger may have us clone this."""
    address = _ADDRESS.fullmatch(url)
    hosts = {host.lower() for host in settings.repo_hosts} - {"none"}
    return bool(address and address[1].lower() in hosts)


def is_url(place: str) -> bool:
    return urlsplit(place).scheme in ("https", "http", "git")


class GitRepository(ABC):
    git: Git

    @property
    @abstractmethod
    def tags(self) -> list[str]: ...

    @abstractmethod
    def commit_of(self, ref: str) -> str:
        """The commit that a tag, a branch or a hash names, with its history at hand."""

    def tag_of(self, package: str, version: str) -> str:
        """As in 1.2, v1.2.0, sympy-1.2 or rel_1_2. A .postN may have no tag of its own."""
        wanted = Version(Version(version).public)
        ranked = []
        for tag in self.tags:
            parts = _TAG.fullmatch(tag) if len(tag) < 200 else None
            with suppress(InvalidVersion):
                found = Version(re.sub(r"(?<=\d)[_-](?=\d)", ".", parts[2]) if parts else "")
                prefix = canonicalize_name(parts[1] if parts else "").strip("-/@=")
                is_base = wanted.is_postrelease and found == Version(wanted.base_version)
                if found == wanted or is_base:
                    # A repository of several packages has a prefix for each.
                    ranked.append((is_base, prefix != package, prefix not in _PLAIN_PREFIXES, tag))
        if not ranked:
            raise GitFailed(f"The repository has no tag for {package} {version}.")
        return min(ranked)[-1]


class LocalRepository(GitRepository):
    """Its objects are read where they are. Only its refs are asked of the repository itself."""

    def __init__(self, path: Path, folder: Path, lease: Lease) -> None:
        self._theirs = theirs = Git(path, lease.cancel)
        places = ("--path-format=absolute", "--git-path", "objects", "--git-path", "shallow")
        objects, shallow = theirs.text("rev-parse", *places).split("\n")
        _create(folder, lease)
        (folder / "objects/info/alternates").write_text(f"{objects}\n")
        if Path(shallow).is_file():
            shutil.copy(shallow, folder / "shallow")
        self.git = Git(folder, lease.cancel, {"GIT_DIR": "."})

    @cached_property
    def tags(self) -> list[str]:
        return self._theirs.text("for-each-ref", "--format=%(refname:strip=2)", "refs/tags").split()

    def commit_of(self, ref: str) -> str:
        for name in (ref, f"origin/{ref}"):
            with suppress(GitFailed):
                named = f"{name}^{{commit}}"
                return self._theirs.text("rev-parse", "--verify", "--end-of-options", named)
        raise GitFailed(f"The repository has no commit, branch or tag {ref!r}.")


class RemoteRepository(GitRepository):
    """Only the refs that are asked for are fetched, into one clone that all jobs share."""

    def __init__(self, url: str, settings: Settings, lease: Lease) -> None:
        self._url, self._settings, self._lease = url, settings, lease
        self._name = f"git-{content_key(url)}"
        self._entry = lease.get(CacheKind.SOURCE, self._name, lambda root: _create(root, lease))
        self.git = Git(self._entry.root, lease.cancel, {"GIT_DIR": "."})
        protocol = {"GIT_ALLOW_PROTOCOL": urlsplit(url).scheme}
        self._online = replace(self.git, variables={**self.git.variables, **protocol})
        try:
            self._tags = self._list("--tags", self._url)
        except GitFailed as error:
            if not (re.search(r"error: 30\d", str(error)) and (moved := self._new_address())):
                raise GitFailed(f"{without_credentials(url)} cannot be reached. {error}") from None
            self._url = moved
            self._tags = self._list("--tags", self._url)

    @property
    def tags(self) -> list[str]:
        return [ref.removeprefix("refs/tags/") for ref in self._tags]

    def commit_of(self, ref: str) -> str:
        if not _REF.fullmatch(ref):
            raise GitFailed(f"{ref[:80]!r} is not the name of a branch, a tag or a commit.")
        sha = ref if SHA.fullmatch(ref) else self._tags.get(ref)
        if not sha:
            listed = self._list(self._url, ref)
            names = (ref, f"refs/{ref}", f"refs/heads/{ref}", f"refs/tags/{ref}")
            sha = next((listed[name] for name in names if name in listed), None)
        if not sha:
            raise GitFailed(f"The repository has no branch or tag {ref!r}. Give a hash in full.")
        kept = f"refs/fetched/{sha}"  # it exists only once all of the history has come
        with exclusively(self._lease.cache / "locks" / self._name, self._lease.cancel):
            if not self.git.text("for-each-ref", kept):
                self._fetch(f"+{ref if ref in self._tags else sha}:{kept}")
        return self.git.text("rev-parse", "--verify", f"{kept}^{{commit}}")

    def _list(self, *arguments: str) -> dict[str, str]:
        listed = self._online.run(
            "ls-remote", "--refs", *arguments, seconds=_SECONDS_TO_ANSWER, most_output=32 << 20
        )
        pairs = (line.partition("\t") for line in listed.decode(errors="replace").split("\n"))
        return {ref: sha for sha, _, ref in pairs if SHA.fullmatch(sha)}

    def _fetch(self, refspec: str) -> None:
        settings, root = self._settings, self._entry.root
        cache, before = Cache(settings.runner_config()), _size_of(root)
        most = min(settings.max_repo_size, settings.cache_budget)
        most = min(most, before + max(cache.free_disk() - settings.min_free_disk, 0))

        def check_size() -> None:
            if _size_of(root) > most:
                raise GitFailed(f"The repository is over the limit of {format_size(most)}.")

        packs = set(root.glob("objects/pack/*"))
        fetch = ("fetch", "--quiet", "--keep", "--no-tags", "--no-recurse-submodules")
        try:
            self._online.run(
                *fetch, self._url, refspec, seconds=settings.clone_seconds, check=check_size
            )
        except BaseException:
            _remove([*root.glob("refs/fetched/" + refspec[-40:] + "*")])
            _remove(set(root.glob("objects/pack/*")) - packs)
            raise
        self._entry.grow(_size_of(root) - before)
        cache.prune()

    def _new_address(self) -> str | None:
        """A renamed repository redirects. That is followed once, if its host is allowed too."""
        import httpx

        page = "/info/refs?service=git-upload-pack"
        with suppress(httpx.HTTPError, httpx.InvalidURL):
            address, tls = self._url.rstrip("/") + page, ssl.create_default_context()
            with httpx.stream("GET", address, verify=tls, timeout=_SECONDS_TO_ANSWER) as response:
                moved = urljoin(address, response.headers.get("location", "")).removesuffix(page)
            return moved if is_allowed(moved, self._settings) else None
        return None


def _create(folder: Path, lease: Lease) -> Notes:
    folder.mkdir(exist_ok=True)
    Git(folder, lease.cancel).run("init", "--quiet", "--bare", "--template=")
    (folder / "info").mkdir()
    # This file wins over the repository's own .gitattributes.
    (folder / "info/attributes").write_text("* -export-ignore -filter\n")
    return {}


def _size_of(folder: Path) -> int:
    size = 0
    for item in walk(folder):
        with suppress(FileNotFoundError):  # git renames its files as it goes
            size += item.stat().st_size
    return size


def _remove(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
