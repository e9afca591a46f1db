"""The catalog's entry point: all that the rest of Bisectrix asks about releases and cells."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from packaging.utils import canonicalize_name

from bisectrix.catalog.index.archives import UnusableFile
from bisectrix.catalog.index.files import CUTOFF_DELAY, File, Target
from bisectrix.catalog.index.indexes import Indexes, releases_of
from bisectrix.catalog.index.links import upstream_links
from bisectrix.catalog.index.merged import MergedIndex
from bisectrix.catalog.lock.builds import BuildWheel
from bisectrix.catalog.lock.locks import Locks
from bisectrix.catalog.lock.requirements import LockRequest
from bisectrix.catalog.lock.resolver import NoSolution
from bisectrix.catalog.matrix.expand import expand
from bisectrix.catalog.matrix.images import ImageTable
from bisectrix.catalog.plan.own_wheel import OwnWheel
from bisectrix.catalog.plan.planner import Planner
from bisectrix.knowledge import pythons
from bisectrix.knowledge.cuda import CPU
from bisectrix.knowledge.names import likely_packages
from bisectrix.model.cell import Cell, Verdict
from bisectrix.model.errors import Unavailable
from bisectrix.model.evidence import Hole
from bisectrix.model.plan import Plan, Release, SourceBuild, Survey, Traits
from bisectrix.model.request import JobRequest
from bisectrix.settings import Settings
from bisectrix_runner.contract import Lock, Runner

_BUILD_GLIBC = 28  # manylinux_2_28, which every base with a current compiler can load
# Backends ask for these while they build, which an offline build cannot answer.
_BUILD_TOOLS = ("wheel", "ninja", "patchelf")


def _not_yet(build: SourceBuild) -> NoReturn:
    raise Unavailable(f"{build.filename} has to be built first.")


class Catalog:
    """Safe to call from any thread. An index that is down raises Unavailable, and makes no Hole."""

    def __init__(self, settings: Settings) -> None:
        self._indexes = Indexes(settings)
        self._archives = self._indexes.archives

    @cached_property
    def images(self) -> ImageTable:
        return ImageTable(self._indexes.settings)

    def survey(self, request: JobRequest, traits: Traits, runners: Sequence[Runner]) -> Survey:
        """The request's package, releases and cells. Raises BadInput if the index lacks one."""
        self._indexes.forget_local()
        return expand(self._indexes, self.images, request, traits, runners)

    def plan(
        self,
        request: JobRequest,
        traits: Traits,
        survey: Survey,
        cell: Cell,
        runners: Sequence[Runner],
        build_wheel: BuildWheel = _not_yet,
        own_wheel: OwnWheel | None = None,
    ) -> Plan | Hole:
        """How to run the cell, or why it cannot exist. `build_wheel` is for what has only source.

        With `own_wheel`, the lock has what that wheel needs, and the caller adds the wheel.
        """
        indexes, images, package = self._indexes, self.images, survey.package
        return Planner(
            indexes, images, request, traits, package, cell, runners, build_wheel, own_wheel
        ).plan()

    def keeping_downloads(self, lock: Lock) -> AbstractContextManager[None]:
        """Hold it while reading a lock's wheels: those from behind a password may be evicted."""
        return self._archives.kept_for(lock)

    def plan_build(
        self, archive: Path, python: str, date: datetime, build_wheel: BuildWheel
    ) -> SourceBuild | Hole:
        """How to build a source archive that no index has, with the tools of its date.

        `build_wheel` is for those tools, where one has no wheel.
        """
        cutoff = max(date, pythons.released(python)).timestamp() + CUTOFF_DELAY
        tools = LockRequest(Target(python, _BUILD_GLIBC), cutoff, (), tools=_BUILD_TOOLS)
        builds = Locks(MergedIndex(self._indexes.main), self._archives, build_wheel).builds
        try:
            return builds.plan(File("", "0", archive.name, archive.as_uri()), tools)
        except UnusableFile as failure:
            return Hole(Verdict.UNBUILDABLE, f"The source cannot be built: {failure}")

    def releases(
        self,
        package: str,
        *,
        prereleases: bool = False,
        cuda: str | None = None,
        fresh: bool = False,
    ) -> Sequence[Release]:
        """Oldest first; none if the index lacks the package."""
        self._indexes.forget_local()
        package = canonicalize_name(package)
        files = self._indexes.files(package, [cuda], fresh=fresh)
        if not prereleases:
            return releases_of([file for file in files if not file.parsed.is_prerelease])
        for index in self._indexes.prerelease_indexes(package, cuda):
            files += [f for f in index.files(package, fresh=fresh) if f.parsed.is_prerelease]
        return releases_of(files)

    def read_files(self, package: str, paths: Sequence[str], release: str) -> dict[str, str] | None:
        """Those that a wheel of the release has. None unless it can be read without a download."""
        with suppress(Unavailable, UnusableFile):
            for file in self._indexes.files(package, [None]):
                if file.glibc is not None and file.is_release(release):
                    return self._archives.texts(file, paths, only_ranges=True)
        return None

    def suggest_package(self, traits: Traits) -> str | None:
        """A guess at the package that a script is about, made without the index."""
        return next(iter(likely_packages(traits)), None)

    def has_cpu_wheels(self) -> bool:
        """Whether torch's +cpu builds can be had. It waits 10 s at most, and never raises."""
        indexes = self._indexes
        # The public ones stand only for PyPI's: another index may hold its own builds of torch.
        is_related = indexes.has_own_torch_index or not indexes.settings.index
        cpu = indexes.variant(CPU).variant
        return bool(is_related and cpu and cpu.answers_for("torch"))

    def links(self, package: str, last_good: str | None, first_bad: str) -> dict[str, str]:
        """Upstream's pages for the first bad release and its changes, by label. Never raises."""
        return upstream_links(self._indexes, package, last_good, first_bad)

    def sample_lock(self, python: str) -> Lock:
        """One small wheel, if the index has it. Raises Unavailable unless the index answers."""
        index = MergedIndex(self._indexes.main)
        if not any(file.is_wheel for file in index.files("packaging", fresh=True)):
            return Lock(python)
        request = LockRequest(Target(python), math.inf, ("packaging",))
        try:
            return Locks(index, self._archives, _not_yet).lock(request).lock
        except NoSolution as error:
            raise Unavailable(f"The index lists packaging, which cannot be had. {error}") from None

    def close(self) -> None:
        """Requests to the index end at once, with CancelledError, and so do later ones."""
        self._indexes.client.close()
