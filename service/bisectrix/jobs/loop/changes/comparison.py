"""Two wheels of one package that a job compares, and their repository."""

from functools import cached_property

from bisectrix.changes.git.history import TagRange
from bisectrix.changes.git.layout import TaggedWheel
from bisectrix.changes.git.repository import GitRepository
from bisectrix.changes.wheels.compare import compare
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.jobs.loop.changes.repositories import Repositories
from bisectrix.knowledge.packages import package_of
from bisectrix.model.errors import Unavailable
from bisectrix.model.facts import WheelChanges
from bisectrix_runner.contract import Lock, Wheel


def wheel_of(package: str, lock: Lock) -> Wheel:
    for wheel in lock.wheels:
        if package in (wheel.name, package_of(wheel.name)):
            return wheel
    raise Unavailable(f"{package} is preinstalled, so there is no wheel to compare.")


class WheelComparison:
    def __init__(
        self, package: str, old: UnpackedWheel, new: UnpackedWheel, repositories: Repositories
    ) -> None:
        self.package, self.old, self.new = package, old, new
        self._repositories = repositories

    @cached_property
    def changes(self) -> WheelChanges:
        return compare(self.old, self.new)

    @cached_property
    def site(self) -> str | None:
        return self._repositories.site_of(self.package, self.new)

    @cached_property
    def tags(self) -> TagRange:
        def match(repository: GitRepository) -> TagRange:
            old, new = (tagged(repository, self.package, one) for one in (self.old, self.new))
            return TagRange(repository.git, old, new)

        return self._repositories.first_that(self.package, self.new, match)


def tagged(repository: GitRepository, package: str, wheel: UnpackedWheel) -> TaggedWheel:
    tag = repository.tag_of(package, wheel.version)
    return TaggedWheel.match(repository.git, wheel, tag, repository.commit_of(f"refs/tags/{tag}"))
