"""Decides which files the resolver may choose from: the index as it stood at a cut-off date."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bisectrix.catalog.index.files import (
    File,
    Target,
    buildable,
    by_release,
    is_quick_to_build,
    pythons_with_wheels,
)
from bisectrix.catalog.index.merged import STABLE, MergedIndex
from bisectrix.knowledge.packages import has_cuda_label
from bisectrix.knowledge.versions import major_minor


class Relaxation(NamedTuple):
    """Which files of one package are allowed beyond the usual ones. By default, all."""

    until: float = math.inf  # its cut-off
    any_kind: bool = True  # also yanked files, pre-releases and older source archives


@dataclass(frozen=True)
class Snapshot:
    index: MergedIndex
    target: Target
    cutoff: float  # a timestamp, or infinity
    own_cutoffs: Mapping[str, float]  # of packages that have a later one
    exact: Mapping[str, str]  # packages of which only this release is shown, whatever its date
    installed: Mapping[str, File]
    relaxed: Mapping[str, Relaxation] = field(default_factory=dict)
    # Why a wheel cannot be used, by its file name; or any source archive, by its package's name.
    unusable: dict[str, str] = field(default_factory=dict)

    def cutoff_of(self, name: str) -> float:
        return self.own_cutoffs.get(name, self.cutoff)

    def candidates(self, name: str) -> list[File]:
        """The best file of each version that may be chosen."""
        installed, relaxation = self.installed.get(name), self.relaxed.get(name)
        if name in self.exact:
            if installed and installed.is_release(self.exact[name]):
                return [installed]
            files = [file for file in self._files(name) if file.is_release(self.exact[name])]
            file = self.target.best(files) or (self._sdist(files) if buildable(files) else None)
            return [file] if file else []
        if installed and not relaxation:
            return [installed]
        files = self._files(name)
        until, any_kind = relaxation or Relaxation(self.cutoff_of(name), any_kind=False)
        if not any_kind:
            files = self._without_yanked_or_prereleases(files)
        found = self._best_until(files, until, any_kind)
        if not found and not relaxation:
            # It had no wheel for this Python yet, so show its first one. Shown none, the resolver
            # would go back to ancient releases of whatever needs it.
            later = [file.uploaded for file in files if file.uploaded and self.target.fit(file)]
            found = self._best_until(files, min(later, default=until), any_kind)
        if installed:
            return [installed, *(file for file in found if file.release != installed.release)]
        return found

    def why_no_wheel(self, name: str) -> str:
        version, target, index = self.exact.get(name), self.target, self.index
        files = index.files_of(name, version) if version else index.files(name)
        what = f"{name} {version}" if version else name
        if not files:
            variant = (
                f" with a +{index.label} build" if index.variant and has_cuda_label(name) else ""
            )
            return f"The index has no {what}{variant}."
        if glibcs := [file.glibc or 0 for file in files if Target(target.python).fit(file)]:
            return (
                f"{what} needs glibc 2.{min(glibcs)}, and this base has 2.{target.glibc}. "
                "Choose a newer os."
            )
        others = [each for each in pythons_with_wheels(files) if each != major_minor(target.python)]
        hint = f" It has wheels for {', '.join(others)}." if others else ""
        return f"{what} has no wheel for Python {target.python} on Linux.{hint}"

    def _files(self, name: str) -> list[File]:
        files = self.index.files(name)
        return [f for f in files if (f.filename if f.is_wheel else name) not in self.unusable]

    def _without_yanked_or_prereleases(self, files: list[File]) -> list[File]:
        """Pre-releases stay if there is nothing else, or if they are the nightlies asked for."""
        files = [file for file in files if not file.yanked]
        if self.index.channel != STABLE and any(file.parsed.local for file in files):
            return files
        return [file for file in files if not file.parsed.is_prerelease] or files

    def _best_until(self, files: list[File], until: float, any_kind: bool) -> list[File]:
        """Unless `any_kind`, a source archive counts only if no release from it on has wheels."""
        found = []
        has_wheels = False
        existing = by_release(file for file in files if (file.uploaded or 0) <= until)
        for group in reversed(existing.values()):
            file = self.target.best(group)
            is_compiled = any(each.is_compiled for each in group)
            has_wheels = has_wheels or bool(file or is_compiled or pythons_with_wheels(group))
            if not file and (is_quick_to_build(group) if any_kind else not has_wheels):
                file = self._sdist(group)
            if file and file.is_wheel:
                # One for each label: every torch nightly pins its own triton, as 3.6.0+git9844da95.
                # See the log in https://github.com/pytorch/pytorch/issues/141956.
                builds = ([f for f in group if f.parsed == v] for v in {f.parsed for f in group})
                found += sorted(filter(None, map(self.target.best, builds)))
            elif file:
                found.append(file)
        return found

    def _sdist(self, files: Sequence[File]) -> File | None:
        return next(
            (f for f in files if f.is_source and self.target.allows(f.requires_python)), None
        )
