"""Which files the resolver gets to see: the index as it stood on a given day."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bisectrix.catalog import pythons
from bisectrix.catalog.files import File, Target, by_release
from bisectrix.catalog.sources import STABLE, Source

# A larger archive of a compiled package, such as NumPy's, takes long to build and seldom does.
_SMALL_SOURCE = 1 << 20


class Opening(NamedTuple):
    """How much more than usual is offered of one package."""

    until: float = math.inf
    any_kind: bool = True  # also yanked files, pre-releases and older source archives


@dataclass(frozen=True)
class Offer:
    source: Source
    target: Target
    day: float = math.inf
    cutoffs: Mapping[str, float] = field(default_factory=dict)  # for packages with their own day
    exact: Mapping[str, str] = field(default_factory=dict)  # offered at this release alone
    installed: Mapping[str, File] = field(default_factory=dict)
    opened: Mapping[str, Opening] = field(default_factory=dict)
    # Why a wheel cannot be used, by its file name; or any source archive, by its package's name.
    unusable: Mapping[str, str] = field(default_factory=dict)

    def cutoff(self, name: str) -> float:
        return self.cutoffs.get(name, self.day)

    def candidates(self, name: str) -> list[File]:
        """The best file of each release."""
        installed, opening = self.installed.get(name), self.opened.get(name)
        if name in self.exact:
            if installed and installed.is_release(self.exact[name]):
                return [installed]
            files = [file for file in self._files(name) if file.is_release(self.exact[name])]
            file = self.target.best(files) or self._source(files, buildable(files))
            return [file] if file else []
        if installed and not opening:
            return [installed]
        files = self._files(name)
        until, any_kind = opening or Opening(self.cutoff(name), any_kind=False)
        if not any_kind:
            files = self._ordinary(files)
        found = self._until(files, until, any_kind)
        if not found and not opening:
            # It had no wheel for this Python yet. Left empty, the resolver would go back to
            # ancient releases of whatever needs it.
            later = [file.uploaded for file in files if file.uploaded and self.target.fit(file)]
            found = self._until(files, min(later, default=until), any_kind)
        if installed:
            return [installed, *(file for file in found if file.release != installed.release)]
        return found

    def _files(self, name: str) -> list[File]:
        files = self.source.files(name)
        return [f for f in files if (f.filename if f.is_wheel else name) not in self.unusable]

    def _ordinary(self, files: list[File]) -> list[File]:
        files = [file for file in files if not file.yanked]
        if self.source.channel != STABLE and any(file.parsed.local for file in files):
            return files
        return [file for file in files if not file.parsed.is_prerelease] or files

    def _until(self, files: list[File], until: float, any_kind: bool) -> list[File]:
        found = []
        newer_wheels = False
        existing = by_release(file for file in files if (file.uploaded or 0) <= until)
        for group in reversed(existing.values()):
            file = self.target.best(group)
            if file is None:
                has_wheels = any(f.is_compiled for f in group) or bool(pythons.with_wheels(group))
                newer_wheels = newer_wheels or has_wheels
                allowed = _is_light(group) if any_kind else not newer_wheels
                file = self._source(group, allowed)
            else:
                newer_wheels = True
            if file:
                found.append(file)
        return found

    def _source(self, files: Sequence[File], allowed: bool) -> File | None:
        archives = (f for f in files if f.is_source and self.target.allows(f.requires_python))
        return next(archives, None) if allowed else None


def buildable(files: Sequence[File]) -> bool:
    """Whether a release is built from source: never one that has wheels for other Pythons."""
    return _is_light(files) and not any(f.is_compiled and f.glibc is not None for f in files)


def _is_light(files: Sequence[File]) -> bool:
    compiled = any(file.is_compiled for file in files)
    return any(f.is_source and (not compiled or (f.size or 0) < _SMALL_SOURCE) for f in files)
