"""Links to a release upstream, and to what changed in it."""

import contextlib
import json
import re
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import quote

from bisectrix.catalog.index.archives import Archives
from bisectrix.catalog.index.client import IndexClient
from bisectrix.catalog.index.downloads import UnusableFile
from bisectrix.catalog.index.files import File
from bisectrix.catalog.index.history import ReleaseHistory
from bisectrix.catalog.index.merged import nightly_date
from bisectrix.knowledge.packages import commit_of_nightly
from bisectrix.knowledge.tables import table
from bisectrix.model.errors import BisectrixError
from bisectrix.settings import Settings

_GITHUB = "https://github.com"
_SAFE_URL = re.compile(r"https?://[\w.-]+(:\d+)?(/[\w./~%+#?=&:,-]*)?", re.ASCII)
_NOTES_LABEL = re.compile(r"change|release|news|history|what.?s.?new", re.IGNORECASE)
_LOOKUP_ERRORS = (BisectrixError, UnusableFile, ValueError, LookupError)
_SECONDS_FOR_GITHUB = 5


@dataclass(frozen=True)
class UpstreamLinks:
    history: ReleaseHistory
    archives: Archives
    client: IndexClient
    settings: Settings

    def of(self, package: str, last_good: str | None, first_bad: str) -> dict[str, str]:
        row = table("packages")["upstream"].get(package)
        if not row:
            with contextlib.suppress(*_LOOKUP_ERRORS):
                files = self.history.files(package, [None])
                return _links_in_metadata(files, self.archives, first_bad)
            return {}
        name = row["repository"]
        repository = f"{_GITHUB}/{name}"

        def revision(version: str) -> str | None:
            if ".dev" not in version:
                return quote(row["tag"].format(version=version))
            with contextlib.suppress(*_LOOKUP_ERRORS):
                text = self._version_py(package, version)
                return commit_of_nightly(text, lambda sha: self._subject_of(name, sha))
            return None

        links = {}
        old, new = last_good and revision(last_good), revision(first_bad)
        if new and ".dev" not in first_bad:
            links["Release"] = f"{repository}/releases/tag/{new}"
        since, until = nightly_date(last_good or ""), nightly_date(first_bad)
        if old and new:
            links["Commits" if until else "Diff"] = f"{repository}/compare/{old}...{new}"
        elif since and until:
            since -= timedelta(days=1)  # a nightly is cut from commits that are some hours old
            links["Commits"] = f"{repository}/commits?since={since:%Y-%m-%d}&until={until:%Y-%m-%d}"
        return links

    def _version_py(self, package: str, nightly: str) -> str:
        for index in self.history.prerelease_indexes(package, None):
            for file in index.files(package):
                if file.is_wheel and file.is_release(nightly):
                    return self.archives.text(file, f"{package}/version.py")
        return ""

    def _subject_of(self, repository: str, commit: str) -> str:
        """Asks GitHub, so that a link needs no clone."""
        if "github.com" not in map(str.lower, self.settings.repo_hosts):
            raise LookupError
        api = self.settings.github_api.strip().rstrip("/")
        answer = self.client.fetch(
            f"{api}/repos/{repository}/git/commits/{commit}",
            lambda response: json.loads(response.read()),
            seconds=_SECONDS_FOR_GITHUB,
        )
        return str((answer if isinstance(answer, dict) else {})["message"])


def _links_in_metadata(files: list[File], archives: Archives, release: str) -> dict[str, str]:
    """How a project names its tags is not known, so none is guessed."""
    wheel = next((file for file in files if file.is_wheel and file.is_release(release)), None)
    urls = archives.metadata(wheel).urls if wheel else {}
    links: dict[str, str] = {}
    for label, url in urls.items():
        if not _SAFE_URL.fullmatch(url):
            continue
        if _NOTES_LABEL.search(label):
            links.setdefault("Release notes", url)
        if match := re.match(rf"{re.escape(_GITHUB)}/(?!sponsors/)[\w.-]+/[\w.-]+", url):
            links.setdefault("Tags", f"{match[0].removesuffix('.git')}/tags")
    return links
