"""What one job holds open for its follow-up stages: wheels, repositories and generated files."""

import hashlib
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from bisectrix.changes.wheels.compare import WheelComparison
from bisectrix.changes.wheels.swap import Files
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.jobs.loop.changes.repositories import Repositories
from bisectrix.jobs.loop.executor import JobExecutor, Stopped
from bisectrix.jobs.setup.job_setup import JobSetup
from bisectrix.jobs.setup.services import Services
from bisectrix.knowledge.packages import package_of
from bisectrix.model.errors import BisectrixError, Unavailable
from bisectrix_runner.contract import Lock, Mount, MountedFile, MountPoint, Obstacle, Wheel
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.obstacles import NoRunError, explain_os_error
from bisectrix_runner.scratch import scratch

log = logging.getLogger(__name__)


class Workspace(ExitStack):
    """Nothing is made until it is needed. What it holds is not evicted until it is closed."""

    def __init__(self, services: Services, setup: JobSetup, executor: JobExecutor) -> None:
        super().__init__()
        self.services, self.setup, self.executor = services, setup, executor
        self.lease = self.enter_context(Lease(services.settings.runner_config(), executor.halted))
        self._lock = threading.Lock()
        # By a wheel's file name, and the release that it is compared with.
        self._comparisons: dict[tuple[str, str], WheelComparison] = {}
        self._hashes: dict[Path, str] = {}

    @cached_property
    def folder(self) -> Path:
        # Leaving `scratch` complains if the cache was deleted, which must not fail the job.
        self.enter_context(suppress(NoRunError))
        return self.enter_context(scratch(self.services.settings.cache))

    @cached_property
    def repositories(self) -> Repositories:
        settings, request, package = self.services.settings, self.setup.request, self.setup.survey
        return Repositories(settings, request, package.package or "", self.lease, self.folder)

    @contextmanager
    def working(self) -> Iterator[None]:
        """One thread at a time. Whatever goes wrong is a BisectrixError, or Stopped."""
        with self._lock:
            try:
                yield
            except (BisectrixError, Stopped, CancelledError):
                raise
            except NoRunError as error:
                if error.obstacle is Obstacle.CANCELLED:
                    raise Stopped from None
                raise Unavailable(error.reason) from None
            except OSError as error:
                raise Unavailable(explain_os_error(error)) from None
            except Exception as error:
                log.exception("Job %s could not compare two releases", self.executor.job_id)
                message = f"Bisectrix itself failed ({type(error).__name__}). Please report this."
                raise Unavailable(message) from None

    def unpacked(self, package: str, lock: Lock) -> UnpackedWheel:
        wheel = wheel_of(package, lock)
        with self.services.catalog.keeping_downloads(Lock(lock.python, (wheel,))):
            return UnpackedWheel.of(wheel, self.lease)

    def compare(self, package: str, old: Lock, new: Lock) -> WheelComparison:
        before, after = wheel_of(package, old), wheel_of(package, new)
        keys = (
            (before.filename, _release(after.version)),
            (after.filename, _release(before.version)),
        )
        if keys[0] not in self._comparisons or keys[1] not in self._comparisons:
            first = self.unpacked(package, old)
            second = first if before == after else self.unpacked(package, new)
            comparison = WheelComparison(package, first, second, self.lease.cancel)
            self._comparisons |= dict.fromkeys(keys, comparison)
        return self._comparisons[keys[1]]

    def comparison_of(self, package: str, lock: Lock, other: str) -> WheelComparison:
        """The search always asks about a pair before it runs an overlay of it."""
        return self._comparisons[wheel_of(package, lock).filename, _release(other)]

    def mount(self, files: Files) -> Mount:
        # With one file always there, no overlay shares its runs with the release as published.
        files = {**files, "_bisectrix_overlay": b""}
        return Mount(MountPoint.PACKAGES, tuple(self._mounted(*pair) for pair in files.items()))

    def _mounted(self, path: str, content: bytes | Path | None) -> MountedFile:
        if content is None:
            return MountedFile(path, None)
        if isinstance(content, bytes):
            sha256 = hashlib.sha256(content).hexdigest()
            if not (file := self.folder / sha256).exists():
                file.write_bytes(content)
            return MountedFile(path, sha256, file.as_uri())
        if content not in self._hashes:
            with content.open("rb") as stream:
                self._hashes[content] = hashlib.file_digest(stream, "sha256").hexdigest()
        return MountedFile(path, self._hashes[content], content.as_uri())


def wheel_of(package: str, lock: Lock) -> Wheel:
    for wheel in lock.wheels:
        if package in (wheel.name, package_of(wheel.name)):
            return wheel
    raise Unavailable(f"{package} is preinstalled, so there is no wheel to compare.")


def _release(version: str) -> str:
    return str(Version(Version(version).public))
