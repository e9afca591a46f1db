"""Merges the main index with one CUDA variant of the PyTorch index."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from bisectrix.catalog.index.files import File, by_release, first_upload
from bisectrix.catalog.index.listing import Index
from bisectrix.knowledge import packages
from bisectrix.knowledge.tables import table

# The folders of the PyTorch index.
STABLE, CANDIDATES, NIGHTLY = "", "test/", "nightly/"


@dataclass(frozen=True)
class MergedIndex:
    """With a `label` such as cu118, torch, torchvision and torchaudio are that build alone."""

    main: Index
    variant: Index | None = None
    label: str | None = None
    channel: str = STABLE
    # If set, each listing is recorded here, so that a cached lock can tell when it is out of date.
    seen: dict[str, list[File]] | None = None

    @property
    def identity(self) -> list[str]:
        return [self.main.title, self.variant.title if self.variant else ""]

    @property
    def past_is_fixed(self) -> bool:
        """Whether the files that it lists for a past date will never change."""
        local = self.main.is_local or bool(self.variant and self.variant.is_local)
        return not local and self.channel == STABLE

    def files(self, name: str, *, fresh: bool = False) -> list[File]:
        if self.seen is None:
            return self._listed(name, fresh)
        if name not in self.seen:
            self.seen[name] = self._listed(name, fresh)
        return self.seen[name]

    def files_of(self, name: str, release: str) -> list[File]:
        return [file for file in self.files(name) if file.is_release(release)]

    def _listed(self, name: str, fresh: bool) -> list[File]:
        main = self.main.files(name, fresh=fresh)
        if self.variant is None:
            return main
        rules = table("packages")["torch"]
        if packages.has_cuda_label(name):
            own = [file for file in main if file.parsed.local == self.label]
            if own and self.channel == STABLE:
                return own
            listed = self.variant.files(name, fresh=fresh)
            return self._dated([file for file in listed if file.parsed.local == self.label], main)
        if (main and name not in rules["shared"]) or self._main_has_this_build():
            return main
        listed = self.variant.files(name, fresh=fresh)
        if listed and name in rules["unlabelled"]:
            return self._dated(listed, main)  # the main index's are built for another CUDA
        names = {file.filename for file in main}
        return main + self._dated([file for file in listed if file.filename not in names], main)

    def _main_has_this_build(self) -> bool:
        """Then it is a folder or a mirror that stands for the PyTorch index too."""
        builds = (file.parsed.local for file in self.main.files("torch"))
        return self.channel == STABLE and self.label in builds

    def _dated(self, files: list[File], main: list[File]) -> list[File]:
        """The PyTorch index's upload times are those of its last copy, so they are replaced."""
        dates = {release: first_upload(group) for release, group in by_release(main).items()}

        def date(file: File) -> float | None:
            if night := nightly_date(file.version):
                return night.timestamp()
            # A build of a commit, as triton 3.6.0+git9844da95, is months older than its release.
            return dates.get(file.release) if file.parsed.local in (None, self.label) else None

        return [file._replace(uploaded=date(file)) for file in files]


def nightly_date(version: str) -> datetime | None:
    match = re.search(r"\.dev(20\d{6})", version)
    try:
        return datetime.strptime(match[1], "%Y%m%d").replace(tzinfo=UTC) if match else None
    except ValueError:
        return None
