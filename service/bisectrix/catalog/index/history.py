"""Lists a package's releases, across all its distributions and CUDA variants."""

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from bisectrix.catalog.index.archives import Archives
from bisectrix.catalog.index.downloads import UnusableFile
from bisectrix.catalog.index.files import (
    File,
    Target,
    bundled_cuda,
    by_release,
    first_upload,
    pythons_with_wheels,
)
from bisectrix.catalog.index.merged import CANDIDATES, NIGHTLY, Indexes, MergedIndex
from bisectrix.catalog.index.metadata import Requirement, parse_requirements
from bisectrix.catalog.index.snapshot import buildable
from bisectrix.knowledge import cuda, packages, pythons
from bisectrix.model.plan import Release

_MAX_RELEASES_READ = 300  # each costs a request for its metadata


class ReleaseHistory:
    def __init__(self, indexes: Indexes, archives: Archives) -> None:
        self.indexes, self._archives = indexes, archives

    def files(
        self, package: str, cudas: Sequence[str | None], *, fresh: bool = False
    ) -> list[File]:
        """The package's files for any of these CUDA versions. None stands for no given version."""
        names = [name for each in cudas for name in packages.distributions(package, each)]
        main = self.indexes.main
        files = [file for name in dict.fromkeys(names) for file in main.files(name, fresh=fresh)]
        # The public PyTorch index has no final release that the main one lacks.
        if packages.has_cuda_label(package) and (self.indexes.has_own_torch_index or not files):
            for each in filter(None, cudas):
                files += self.indexes.variant(cuda.label_of(each)).files(package, fresh=fresh)
        return files

    def prerelease_indexes(self, package: str, version: str | None) -> Iterator[MergedIndex]:
        """Where torch's nightlies and candidates for that CUDA version may be, likeliest first."""
        # Public nightlies have nothing to do with the releases in a folder.
        related = self.indexes.has_own_torch_index or not self.indexes.main.is_local
        if packages.has_cuda_label(package) and related:
            for each in [version] if version else filter(None, [self._usual_cuda(), cuda.CPU]):
                for channel in (NIGHTLY, CANDIDATES):
                    yield self.indexes.variant(cuda.label_of(each), channel)

    def with_requires_python(self, releases: list[Release], files: list[File]) -> list[Release]:
        """Narrows each release's Pythons by its wheels' metadata, if the index omits that."""
        if any(file.requires_python for file in files) or len(releases) > _MAX_RELEASES_READ:
            return releases
        groups = {str(version): group for version, group in by_release(files).items()}

        def complete(release: Release) -> Release:
            return _release(
                release.version, list(map(self._read_requires_python, groups[release.version]))
            )

        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(complete, releases))

    def requirements(self, files: Sequence[File]) -> list[Requirement]:
        """The requirements of the newest wheel among the files."""
        with contextlib.suppress(UnusableFile):
            if wheel := _newest_wheel(files):
                return parse_requirements(self._archives.metadata(wheel).requires)
        return []

    def provides(self, package: str, module: str) -> bool:
        wheel = _newest_wheel(self.files(package, [None]))
        return bool(wheel and self._archives.provides(wheel, module))

    def _read_requires_python(self, file: File) -> File:
        """Only where the wheel's tags do not already name one Python."""
        if file.is_wheel and (not file.is_compiled or "-abi3-" in file.filename):
            with contextlib.suppress(UnusableFile):
                return file._replace(requires_python=self._archives.metadata(file).requires_python)
        return file

    def _usual_cuda(self) -> str | None:
        """The CUDA of the newest torch release, so that a nightly differs from it in code alone."""
        needs = self.requirements(self.indexes.main.files("torch"))
        return bundled_cuda(File(each.name, each.exact) for each in needs if each.exact)


def releases_of(files: list[File]) -> list[Release]:
    """Oldest first."""
    return [_release(str(version), group) for version, group in by_release(files).items()]


def _newest_wheel(files: Sequence[File]) -> File | None:
    wheels = [file for file in files if file.glibc is not None]
    return max(wheels, key=lambda file: file.parsed, default=None)


def _release(version: str, files: list[File]) -> Release:
    uploaded = first_upload(files)
    wheels = [file for file in files if file.glibc is not None]
    offered = pythons_with_wheels(wheels)
    if not offered and buildable(files):
        bounds = next((file.requires_python for file in files if file.is_source), None)
        offered = tuple(python for python in pythons.known() if Target(python).allows(bounds))
    return Release(
        version=version,
        uploaded=datetime.fromtimestamp(uploaded, UTC) if uploaded else None,
        yanked=all(file.yanked for file in wheels or files),
        pythons=offered,
        size=max((file.size for file in wheels if file.size), default=None),
    )
