"""Links to a release upstream, and to what changed in it."""

import json
import re
from contextlib import suppress
from datetime import timedelta
from urllib.parse import quote

from bisectrix.catalog.index.archives import UnusableFile
from bisectrix.catalog.index.indexes import Indexes
from bisectrix.catalog.index.merged import nightly_date
from bisectrix.knowledge.packages import commit_of_nightly
from bisectrix.knowledge.tables import table
from bisectrix.model.errors import BisectrixError

_GITHUB = "https://github.com"
_SAFE_URL = re.compile(r"https?://[\w.-]+(:\d+)?(/[\w./~%+#?=&:,-]*)?", re.ASCII)
_NOTES_LABEL = re.compile(r"change|release|news|history|what.?s.?new", re.IGNORECASE)
_LOOKUP_ERRORS = (BisectrixError, UnusableFile, ValueError, LookupError)
_SECONDS_FOR_GITHUB = 5


def upstream_links(
    indexes: Indexes, package: str, last_good: str | None, first_bad: str
) -> dict[str, str]:
    row = table("packages")["upstream"].get(package)
    if not row:
        with suppress(*_LOOKUP_ERRORS):
            return _links_in_metadata(indexes, package, first_bad)
        return {}
    repository = f"{_GITHUB}/{row['repository']}"

    def revision(version: str) -> str | None:
        if ".dev" not in version:
            return quote(row["tag"].format(version=version))
        with suppress(*_LOOKUP_ERRORS):
            return _commit_of(indexes, package, version, row["repository"])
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


def _commit_of(indexes: Indexes, package: str, nightly: str, repository: str) -> str | None:
    def subject_of(commit: str) -> str:
        """Asks GitHub, so that a link needs no clone."""
        if "github.com" not in map(str.lower, indexes.settings.repo_hosts):
            raise LookupError
        api = indexes.settings.github_api.strip().rstrip("/")
        answer = indexes.client.fetch(
            f"{api}/repos/{repository}/git/commits/{commit}",
            lambda response: json.loads(response.read()),
            seconds=_SECONDS_FOR_GITHUB,
        )
        return str((answer if isinstance(answer, dict) else {})["message"])

    for index in indexes.prerelease_indexes(package, None):
        for file in index.files_of(package, nightly):
            if file.is_wheel:
                member = f"{package}/version.py"
                texts = indexes.archives.texts(file, [member], only_ranges=False)
                return commit_of_nightly(texts[member], subject_of)
    return None


def _links_in_metadata(indexes: Indexes, package: str, release: str) -> dict[str, str]:
    """How a project names its tags is not known, so none is guessed."""
    files = indexes.files(package, [None])
    wheel = next((file for file in files if file.is_wheel and file.is_release(release)), None)
    urls = indexes.archives.metadata(wheel).urls if wheel else {}
    links: dict[str, str] = {}
    for label, url in urls.items():
        if not _SAFE_URL.fullmatch(url):
            continue
        if _NOTES_LABEL.search(label):
            links.setdefault("Release notes", url)
        if match := re.match(rf"{re.escape(_GITHUB)}/(?!sponsors/)[\w.-]+/[\w.-]+", url):
            links.setdefault("Tags", f"{match[0].removesuffix('.git')}/tags")
    return links
