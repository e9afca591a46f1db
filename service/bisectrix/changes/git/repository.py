"""Opens a repository: a folder of the user's, or a bare clone in the cache.

Either way git runs in a bare repository that we made. So there is no checkout, and no hook, filter,
submodule or configuration of a stranger's.
"""

import re
import secrets
import shutil
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from bisectrix.changes.git.command import Git, GitFailed, OverLimit
from bisectrix.model.sizes import format_size
from bisectrix.settings import Settings
from bisectrix_runner.contract import content_key
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.entries import CacheKind, Notes, walk
from bisectrix_runner.locks import exclusively
from bisectrix_runner.obstacles import without_credentials

SHA = re.compile(r"[0-9a-f]{40}")
_REF = re.compile(r"\w[\w./+-]{0,200}", re.ASCII)
_ADDRESS = re.compile(r"https://([a-z0-9.-]+(?::\d+)?)(?:/[\w.~+-]+)+/?", re.ASCII | re.IGNORECASE)
_NO_SUCH_REF = "couldn't find remote ref"
_SECONDS_TO_ANSWER = 10
_SECONDS_TO_REMEMBER_A_LIMIT = 86400  # or each job would spend minutes to reach it again


def is_allowed(url: str, settings: Settings) -> bool:
    """Whether a stranger may have us clone this."""
    address = _ADDRESS.fullmatch(url)
    hosts = {host.lower() for host in settings.repo_hosts} - {"none"}
    return bool(address and address[1].lower() in hosts)


class LocalRepository:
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
        self.tags = theirs.text("for-each-ref", "--format=%(refname:strip=2)", "refs/tags").split()

    def commit_of(self, ref: str) -> str:
        """The commit that a tag, a branch or a hash names."""
        for name in (ref, f"origin/{ref}"):
            with suppress(GitFailed):
                named = f"{name}^{{commit}}"
                return self._theirs.text("rev-parse", "--verify", "--end-of-options", named)
        raise GitFailed(f"The repository has no commit, branch or tag {ref!r}.")

    def default_branch(self) -> tuple[str, str]:
        """A clone may be on any branch, and its own main may be behind that of its origin."""
        git = self._theirs
        origins = git.text("for-each-ref", "--format=%(symref:strip=3)", "refs/remotes/origin/HEAD")
        for name in filter(None, (origins, "main", "master", git.text("branch", "--show-current"))):
            refs = (f"refs/heads/{name}", f"refs/remotes/origin/{name}")
            if sha := git.text("rev-list", "-1", "--topo-order", "--ignore-missing", *refs):
                return name, sha
        raise GitFailed("The repository has no default branch.")


class RemoteRepository:
    """Only the refs that are asked for are fetched, into one clone that all jobs share.

    A file's content is fetched only when it is read. Old contents are most of the size of a
    repository such as pytorch's.
    """

    def __init__(self, url: str, settings: Settings, lease: Lease) -> None:
        self._settings, self._lease = settings, lease
        self._name = f"git-{content_key(url, 'without blobs')}"
        self._entry = lease.get(CacheKind.SOURCE, self._name, lambda root: _create(root, lease))
        self.git = Git(self._entry.root, lease.cancel, {"GIT_DIR": "."}, self._fetch_blobs)
        self._url = url
        try:
            listed = self._list_tags()
        except GitFailed as error:
            if not (re.search(r"error: 30\d", str(error)) and (moved := self._new_address())):
                raise GitFailed(f"{without_credentials(url)} cannot be reached. {error}") from None
            self._url = moved
            listed = self._list_tags()
        self._tags = {ref: sha for sha, ref in re.findall(r"(?m)^([0-9a-f]{40})\t(.*)", listed)}
        self.tags = [ref.removeprefix("refs/tags/") for ref in self._tags]

    def commit_of(self, ref: str) -> str:
        """The commit that a tag, a branch or a hash names, with its history at hand."""
        if not _REF.fullmatch(ref):
            raise GitFailed(f"{ref[:80]!r} is not the name of a branch, a tag or a commit.")
        # Any other is fetched by its name, since a list of all refs has every pull request.
        sha = ref if SHA.fullmatch(ref) else self._tags.get(ref)
        kept = f"refs/fetched/{sha or content_key(ref)}"  # it exists once all the history has come
        with exclusively(self._lease.cache / "locks" / self._name, self._lease.cancel):
            try:
                if not (sha and self.git.text("for-each-ref", kept)):
                    self._fetch([f"+{ref}:{kept}"])
            except GitFailed as error:
                if _NO_SUCH_REF not in str(error):
                    raise
                reason = f"The repository has no branch or tag {ref!r}. Give a hash in full."
                raise GitFailed(reason) from None
            return self.git.text("rev-parse", "--verify", f"{kept}^{{commit}}")

    def default_branch(self) -> tuple[str, str]:
        """Its name, and its newest commit. Nothing is fetched."""
        listed = self._online().text("ls-remote", "--symref", "origin", "HEAD")
        if not (found := re.match(r"ref: refs/heads/(\S+)\sHEAD\n([0-9a-f]{40})", listed)):
            raise GitFailed("The repository has no default branch.")
        return found[1], found[2]

    def _list_tags(self) -> str:
        """Many tags take their time, so a question with a short answer finds a silent server."""
        git, listing = self._online(), ("ls-remote", "--refs", "--tags", "origin")
        try:
            git.run("fetch", "origin", f"refs/{secrets.token_hex()}", seconds=_SECONDS_TO_ANSWER)
        except GitFailed as error:
            if _NO_SUCH_REF not in str(error):
                raise
        listed = git.run(*listing, seconds=self._settings.clone_seconds, most_output=32 << 20)
        return listed.decode(errors="replace")

    def _fetch_blobs(self, hashes: Iterable[str]) -> None:
        with exclusively(self._lease.cache / "locks" / self._name, self._lease.cancel):
            found = self.git.run("cat-file", "--batch-check", stdin=hashes).decode()
            if missing := sorted(set(re.findall(r"(\w+) missing", found))):
                # Or the server would leave out what belongs to the commits that we have.
                self._fetch(missing, negotiation="noop")

    def _online(self, negotiation: str = "default") -> Git:
        """Only this knows the server, so no other command fetches a missing file by itself."""
        settings = {
            "remote.origin.url": self._url,
            "remote.origin.promisor": "true",
            "remote.origin.partialCloneFilter": "blob:none",
            "fetch.negotiationAlgorithm": negotiation,
        }
        variables = {**self.git.variables, "GIT_ALLOW_PROTOCOL": urlsplit(self._url).scheme}
        for number, (name, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
        return replace(self.git, variables=variables | {"GIT_CONFIG_COUNT": str(len(settings))})

    def _fetch(self, wanted: list[str], negotiation: str = "default") -> None:
        settings, root = self._settings, self._entry.root
        most, before = min(settings.max_repo_size, settings.cache_budget), _size_of(root)
        given_up = self._entry.folder / content_key(wanted, most, settings.clone_seconds)
        with suppress(FileNotFoundError):
            if time.time() - given_up.stat().st_mtime < _SECONDS_TO_REMEMBER_A_LIMIT:
                raise OverLimit(given_up.read_text())

        def check_size() -> None:
            self._lease.check()
            if _size_of(root) > most:
                raise OverLimit(f"The repository is over the limit of {format_size(most)}.")

        packs = set(root.glob("objects/pack/*"))
        try:
            self._online(negotiation).run(
                *("fetch", "--quiet", "--keep", "--no-tags", "--no-recurse-submodules"),
                *("--no-write-fetch-head", "--filter=blob:none", "--stdin", "origin"),
                stdin=wanted,
                seconds=settings.clone_seconds,
                check=check_size,
            )
        except BaseException as error:
            refs = root.glob(wanted[0].rpartition(":")[2] + "*")  # with git's lock on it
            for file in [*refs, *set(root.glob("objects/pack/*")) - packs]:
                file.unlink(missing_ok=True)
            if isinstance(error, OverLimit):
                given_up.write_text(str(error))
            raise
        self._entry.grow(_size_of(root) - before)
        self._lease.make_room()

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


GitRepository = LocalRepository | RemoteRepository


def _create(folder: Path, lease: Lease) -> Notes:
    folder.mkdir(exist_ok=True)
    # Git 3 would choose SHA-256, which cannot hold today's repositories, and another kind of refs.
    formats = {"GIT_DEFAULT_HASH": "sha1", "GIT_DEFAULT_REF_FORMAT": "files"}
    Git(folder, lease.cancel, formats).run("init", "--quiet", "--bare", "--template=")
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
