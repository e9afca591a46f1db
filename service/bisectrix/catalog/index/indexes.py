"""The indexes that the settings name, and a package's releases across all of them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

from bisectrix.catalog.index.archives import Archives, UnusableFile
from bisectrix.catalog.index.client import IndexClient
from bisectrix.catalog.index.disk import DiskCache
from bisectrix.catalog.index.files import (
    File,
    Target,
    buildable,
    bundled_cuda,
    by_release,
    first_upload,
    pythons_with_wheels,
)
from bisectrix.catalog.index.listing import Index
from bisectrix.catalog.index.merged import CANDIDATES, NIGHTLY, STABLE, MergedIndex
from bisectrix.knowledge import cuda, packages, pythons
from bisectrix.model.plan import Release
from bisectrix.settings import Settings

_MAX_RELEASES_READ = 300  # each costs a request for its metadata


class Indexes:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.client = settings, IndexClient()
        self.archives = Archives(self.client, DiskCache(settings.runner_config()))
        self.main = Index(settings.index, self.client, self.archives.disk)
        default = Settings.model_fields["torch_index"].default
        self.has_own_torch_index = settings.torch_index.rstrip("/") != default
        self._variants: dict[str, Index] = {}

    def variant(self, version: str, channel: str = STABLE) -> MergedIndex:
        """The main index, with torch's builds for that CUDA version."""
        label = cuda.label_of(version)
        location = f"{self.settings.torch_index.strip().rstrip('/')}/{channel}{label}"
        index = Index(location, self.client, self.archives.disk, sparse=True)
        return MergedIndex(self.main, self._variants.setdefault(location, index), label, channel)

    def forget_local(self) -> None:
        for index in (self.main, *self._variants.values()):
            index.forget_local()

    def files(
        self, package: str, cudas: Sequence[str | None], *, fresh: bool = False
    ) -> list[File]:
        """The package's files for any of these CUDA versions. None stands for no given version."""
        names = dict.fromkeys(n for each in cudas for n in packages.distributions(package, each))
        files = [file for name in names for file in self.main.files(name, fresh=fresh)]
        # The public PyTorch index has no final release that the main one lacks.
        if packages.has_cuda_label(package) and (self.has_own_torch_index or not files):
            for each in filter(None, cudas):
                files += self.variant(each).files(package, fresh=fresh)
        return files

    def prerelease_indexes(self, package: str, version: str | None) -> Iterator[MergedIndex]:
        """Where torch's nightlies and candidates for that CUDA version may be, likeliest first."""
        # Public nightlies have nothing to do with the releases in a folder.
        related = self.has_own_torch_index or not self.main.is_local
        if packages.has_cuda_label(package) and related:
            for each in [version] if version else filter(None, [self._usual_cuda(), cuda.CPU]):
                for channel in (NIGHTLY, CANDIDATES):
                    yield self.variant(each, channel)

    def with_requires_python(self, releases: list[Release], files: list[File]) -> list[Release]:
        """Narrows each release's Pythons by its wheels' metadata, if the index omits that."""
        if any(file.requires_python for file in files) or len(releases) > _MAX_RELEASES_READ:
            return releases
        groups = {str(version): group for version, group in by_release(files).items()}

        def complete(version: str) -> Release:
            return _release(version, list(map(self._read_requires_python, groups[version])))

        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(complete, (release.version for release in releases)))

    def _read_requires_python(self, file: File) -> File:
        """Only where the wheel's tags do not already name one Python."""
        if file.is_wheel and (not file.is_compiled or "-abi3-" in file.filename):
            with suppress(UnusableFile):
                return file._replace(requires_python=self.archives.metadata(file).requires_python)
        return file

    def _usual_cuda(self) -> str | None:
        """The CUDA of the newest torch release, so that a nightly differs from it in code alone."""
        needs = self.archives.requirements(self.main.files("torch"))
        return bundled_cuda(File(each.name, each.exact) for each in needs if each.exact)


def releases_of(files: list[File]) -> list[Release]:
    """Oldest first."""
    return [_release(str(version), group) for version, group in by_release(files).items()]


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
