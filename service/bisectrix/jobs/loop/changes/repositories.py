"""Chooses a package's repository, and opens it if the job may use it."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from bisectrix.changes.git.command import GitFailed, OtherPackage
from bisectrix.changes.git.history import TagRange
from bisectrix.changes.git.repository import (
    GitRepository,
    LocalRepository,
    RemoteRepository,
    is_allowed,
)
from bisectrix.changes.wheels.compare import WheelComparison
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.knowledge.tables import table
from bisectrix.model.request import JobRequest
from bisectrix.settings import Settings
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.obstacles import without_credentials

_T = TypeVar("_T")
_FORGES = ("github.com", "gitlab.com", "codeberg.org", "bitbucket.org")
_PROJECT = re.compile(r"https?://(?:www\.)?([a-z0-9.:-]+)/(?!sponsors/)([\w.-]+/[\w.-]+)", re.ASCII)
_SOURCE_LABEL = re.compile(r"source|repo|code|git", re.IGNORECASE)


class Repositories:
    """For one job. A repository that cannot be had is tried only once."""

    def __init__(
        self, settings: Settings, request: JobRequest, package: str, lease: Lease, folder: Path
    ) -> None:
        self._settings, self._request, self._package = settings, request, package
        self._lease, self._folder = lease, folder
        self._opened: dict[str, GitRepository | GitFailed] = {}
        self.tag_range = cache(self._tag_range)

    def first_that(self, package: str, wheel: UnpackedWheel, use: Callable[[str], _T]) -> _T:
        """The request's repository may be that of a dependency, so it is tried for those too."""
        given, named = self._request.own_repo or self._request.repo, self._named(package, wheel)
        if not (place := given or named):
            raise GitFailed(f"The metadata of {package} names no repository. Give one with --repo.")
        try:
            return use(place)
        except GitFailed as error:
            is_own = package == self._package
            if not (given and named) or (is_own and not isinstance(error, OtherPackage)):
                raise
            try:
                return use(named)
            except GitFailed as other:
                raise GitFailed(f"{error} {other}" if is_own else str(other)) from None

    def _tag_range(self, wheels: WheelComparison, tip: str) -> TagRange:
        def between(place: str) -> TagRange:
            site = self._named(wheels.package, wheels.new)
            if place.startswith("https://"):
                site = without_credentials(place).rstrip("/").removesuffix(".git")
            return TagRange(self.open(place), wheels.package, wheels.old, wheels.new, tip, site)

        return self.first_that(wheels.package, wheels.new, between)

    def _named(self, package: str, wheel: UnpackedWheel) -> str | None:
        if row := table("packages")["upstream"].get(package):
            return f"https://github.com/{row['repository']}"
        hosts = (*_FORGES, *self._settings.repo_hosts)
        for _, url in sorted(wheel.urls, key=lambda pair: not _SOURCE_LABEL.search(pair[0])):
            if (project := _PROJECT.match(url)) and project[1] in hosts:
                return f"https://{project[1]}/{project[2].removesuffix('.git')}"
        return None

    def open(self, place: str) -> GitRepository:
        if place not in self._opened:
            try:
                self._opened[place] = self._new(place)
            except GitFailed as error:
                self._opened[place] = error
        if isinstance(opened := self._opened[place], GitFailed):
            raise opened
        return opened

    def _new(self, place: str) -> GitRepository:
        is_owners = place == self._request.own_repo
        if is_owners and urlsplit(place).scheme not in ("https", "http", "git"):
            return LocalRepository(Path(place), self._folder / "repository", self._lease)
        if not is_owners and not is_allowed(place, self._settings):
            raise GitFailed(
                f"{without_credentials(place)} is not cloned, since it is not an HTTPS address on "
                "a host in the setting repo_hosts. In a terminal, --repo takes your own clone."
            )
        return RemoteRepository(place, self._settings, self._lease)
