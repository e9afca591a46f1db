"""Finds the releases of a package that a request asks for."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from bisectrix.catalog.index.files import File, preinstalled_files
from bisectrix.catalog.index.indexes import Indexes, releases_of
from bisectrix.knowledge import names, packages, pythons
from bisectrix.knowledge.versions import parse_version
from bisectrix.model.cell import CUDA, PLATFORM_AXES
from bisectrix.model.checked import is_range
from bisectrix.model.errors import BadInput
from bisectrix.model.plan import Release, Traits
from bisectrix.model.request import JobRequest
from bisectrix_runner.contract import Preinstalled


@dataclass(frozen=True)
class ReleaseFinder:
    """For one request. `axes` and `notes` are filled in as it is expanded."""

    indexes: Indexes
    request: JobRequest
    traits: Traits
    preinstalled: Preinstalled | None
    axes: dict[str, list[str]]
    notes: list[str]

    @property
    def cudas(self) -> Sequence[str | None]:
        return self.axes.get(CUDA) or [None]

    def files(self, package: str) -> list[File]:
        return self.indexes.files(package, self.cudas)

    def installed(self, package: str) -> Release | None:
        """The preinstalled release, if there is one."""
        if self.preinstalled:
            for name, file in preinstalled_files(self.preinstalled.packages).items():
                if package in (name, packages.package_of(name)):
                    return Release(str(file.release), pythons=(self.preinstalled.python,))
        return None

    def releases(self, package: str, values: Sequence[str], field: str) -> list[Release]:
        """Those that `values` name, as one range or one by one; all, if it is empty.

        Oldest first. Raises BadInput for the request's `field` if one is missing.
        """
        installed = self.installed(package)
        if installed and values and all(_same(value, installed.version) for value in values):
            return [installed]
        # A cached page may be older than the release asked for, so look twice before giving up.
        for fresh in (False, True):
            files = self.indexes.files(package, self.cudas, fresh=fresh)
            nightlies = self._named_nightlies(package, values, files)
            every = releases_of(files) + releases_of(nightlies)
            if not every and not installed:
                raise self.unknown_package(package, "axes" if field == "axes" else "package")
            unlisted = [installed] if installed and not find(every, installed.version) else []
            chosen, missing = self._select([*every, *unlisted], values)
            if chosen and not missing:
                listed = [release for release in chosen if release not in unlisted]
                found = self.indexes.with_requires_python(listed, files + nightlies)
                found += [release for release in unlisted if release in chosen]
                return sorted(found, key=lambda release: parse_version(release.version))
        versions = [release.version for release in (*every, *unlisted)]
        span = f"Its releases go from {versions[0]} to {versions[-1]}."
        if missing:
            close = difflib.get_close_matches(missing[0], versions, n=3)
            hint = f"The closest are {', '.join(close)}." if close else span
            raise BadInput(f"{package} has no release {missing[0]}. {hint}", field)
        if values:
            problem = f"No release of {package} is in the range {values[0]!r}."
            raise BadInput(f"{problem} {span} Widen the range.", field)
        raise BadInput(
            f"No release of {package} has a wheel for Linux and Python {pythons.known()[0]} or "
            "later, or source to build one from. Name another package, or another index.",
            "package",
        )

    def unknown_package(self, package: str, field: str) -> BadInput:
        """The error for a package that the index lacks, with a guess at what was meant."""
        index = self.indexes.main
        known = {*names.suggestions(), *names.likely_packages(self.traits), *index.names()}
        known |= set(PLATFORM_AXES if field == "axes" else ())
        renamed = names.distribution_of(package.replace("-", "_"))
        close = difflib.get_close_matches(package, known - {package}, n=1, cutoff=0.75)
        close = [renamed] if renamed and renamed != package else close
        hint = f"Did you mean {close[0]}?" if close else "Name the distribution with --package."
        by_cuda = packages.default_cudas(package) or packages.has_cuda_label(package)
        asked = ", ".join(filter(None, self.cudas))
        variant = f" for CUDA {asked}" if asked and by_cuda else ""
        return BadInput(f"{index.title} has no package {package}{variant}. {hint}", field)

    def _named_nightlies(
        self, package: str, values: Sequence[str], files: list[File]
    ) -> list[File]:
        """The files of the pre-releases that `values` name and `files` lack."""
        named = [v for v in values if not is_range(v) and parse_version(v).is_prerelease]
        named = [v for v in named if not any(file.is_release(v) for file in files)]
        if not named:
            return []
        indexes = (i for each in self.cudas for i in self.indexes.prerelease_indexes(package, each))
        return [f for i in indexes for f in i.files(package) if any(map(f.is_release, named))]

    def _select(
        self, every: list[Release], values: Sequence[str]
    ) -> tuple[list[Release], list[str]]:
        """The releases that `values` ask for, and the values that match none."""
        if values and not is_range(values[0]):
            found = {value: find(every, value) for value in values}
            chosen = list(dict.fromkeys(filter(None, found.values())))
            return chosen, [value for value, release in found.items() if not release]
        bounds = SpecifierSet(values[0] if values else "")
        inside = [r for r in every if bounds.contains(r.version, prereleases=True)]
        if not values:
            inside = _installable_span(inside)
        claims = [claim for claim in (self.request.good, self.request.bad) if claim]
        asked = [
            release
            for release in inside
            if bounds.prereleases
            or not parse_version(release.version).is_prerelease
            or any(_same(claim, release.version) for claim in claims)
        ]
        return asked or inside, []


def find(releases: Sequence[Release], version: str) -> Release | None:
    return next((release for release in releases if _same(version, release.version)), None)


def _same(value: str, version: str) -> bool:
    return not is_range(value) and parse_version(value) == parse_version(version)


def _installable_span(releases: list[Release]) -> list[Release]:
    """From the first to the last that can be installed; a gap stays, to be reported as untested."""
    oldest = pythons.released(pythons.known()[0])
    usable = [at for at, release in enumerate(releases) if release.pythons]
    # One with no wheel (so no size), from before our oldest Python, is not worth building.
    recent = [
        at for at in usable if releases[at].size or (releases[at].uploaded or oldest) >= oldest
    ]
    return releases[(recent or usable)[0] : usable[-1] + 1] if usable else []
