"""Two wheels of one package that a job compares, and their repository."""

import re
from dataclasses import dataclass
from functools import cached_property

from bisectrix.changes.git.command import GitFailed
from bisectrix.changes.git.history import TagRange
from bisectrix.changes.git.layout import TaggedWheel
from bisectrix.changes.git.repository import GitRepository
from bisectrix.changes.wheels.compare import compare
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.jobs.loop.changes.repositories import Repositories
from bisectrix.knowledge.packages import commit_of_nightly, package_of
from bisectrix.model.errors import Unavailable
from bisectrix.model.facts import FileKind, WheelChanges
from bisectrix_runner.contract import Lock, Wheel


def wheel_of(package: str, lock: Lock) -> Wheel:
    for wheel in lock.wheels:
        if package in (wheel.name, package_of(wheel.name)):
            return wheel
    raise Unavailable(f"{package} is preinstalled, so there is no wheel to compare.")


@dataclass
class WheelComparison:
    package: str
    old: UnpackedWheel
    new: UnpackedWheel
    _repositories: Repositories
    tip: str = ""  # as in TagRange

    @cached_property
    def changes(self) -> WheelChanges:
        return compare(self.old, self.new)

    @property
    def sources(self) -> list[str]:
        return [one.path for one in self.changes.files if one.kind is FileKind.PYTHON]

    @cached_property
    def site(self) -> str | None:
        return self._repositories.site_of(self.package, self.new)

    @cached_property
    def tags(self) -> TagRange:
        def match(repository: GitRepository) -> TagRange:
            old = tagged(repository, self.package, self.old)
            new = old if self.tip else tagged(repository, self.package, self.new)
            return TagRange(repository.git, old, new, self.tip)

        return self._repositories.first_that(self.package, self.new, match)


def tagged(repository: GitRepository, package: str, wheel: UnpackedWheel) -> TaggedWheel:
    """A nightly has no tag, but it names its commit."""

    def subject_of(sha: str) -> str:
        return repository.git.text("log", "-1", "--format=%s", repository.commit_of(sha))

    if ".dev" not in wheel.version:
        tag = repository.tag_of(package, wheel.version)
        commit = repository.commit_of(f"refs/tags/{tag}")
        return TaggedWheel.match(repository.git, wheel, tag, commit)
    if not (sha := commit_of_nightly(_version_py(package, wheel), subject_of)):
        raise GitFailed(f"{wheel.version} does not say which commit it was built from.")
    return TaggedWheel.match(repository.git, wheel, sha[:12], repository.commit_of(sha))


def built_from(package: str, wheel: UnpackedWheel) -> str | None:
    found = re.search(r"git_version\W+([0-9a-f]{40})", _version_py(package, wheel))
    return found and found[1]


def _version_py(package: str, wheel: UnpackedWheel) -> str:
    return (wheel.source(f"{package}/version.py") or b"").decode(errors="replace")
