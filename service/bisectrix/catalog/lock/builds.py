"""Wheels of releases that publish only source: asks for each build, and caches its result."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

import pyproject_hooks

from bisectrix.catalog.index.archives import Archives, UnusableFile
from bisectrix.catalog.index.disk import DiskCache
from bisectrix.catalog.index.files import File, parse_filename
from bisectrix.catalog.index.listing import path_of
from bisectrix.catalog.index.metadata import Requirement
from bisectrix.catalog.lock.sdist import read_build_system
from bisectrix.knowledge.versions import major_minor
from bisectrix.model.errors import Unavailable
from bisectrix.model.plan import SourceBuild
from bisectrix_runner.contract import Lock, content_key
from bisectrix_runner.environments.cache import BUILT

# Runs a build in a sandbox. Returns the wheel's file name and content, or why the build failed.
BuildWheel = Callable[[SourceBuild], tuple[str, bytes] | str]

FAILURE_SECONDS = 3600  # a build that failed is tried again after this long
_MAX_ARCHIVE_BYTES = 64 << 20


class BuildNeeded(Exception):
    """Locking stops here until the result of this build has been added."""

    def __init__(self, build: SourceBuild) -> None:
        self.build = build


class Builds:
    def __init__(self, archives: Archives, disk: DiskCache) -> None:
        self._archives, self._disk = archives, disk

    def wheel(
        self, source: File, python: str, lock_tools: Callable[[list[Requirement]], Lock]
    ) -> tuple[File, str]:
        """The wheel built from `source`, and the hash of that archive.

        Raises BuildNeeded if it has not been built yet, and UnusableFile if it cannot be.
        """
        key = content_key(source.url, source.sha256, source.modified, major_minor(python))
        if isinstance(result := self.result(key), str):
            raise UnusableFile(result)
        if result:
            return result
        archive = self._read(source)
        system = read_build_system(archive)
        backend = {"build_backend": system.backend, "backend_path": system.backend_path}
        # A copy of ours, since the index may not have one, least of all for an old Python.
        hooks = Path(pyproject_hooks.__file__).parent
        files = {str(p.relative_to(hooks.parent)): p.read_bytes() for p in hooks.rglob("*.py")}
        files[f"source/{source.filename}"] = archive
        files["backend.json"] = json.dumps(backend).encode()
        script = Path(__file__).with_name("build_script.py").read_text(encoding="utf-8")
        lock = lock_tools(system.requires)
        raise BuildNeeded(SourceBuild(source.filename, archive, lock, script, files, key))

    def result(self, key: str) -> tuple[File, str] | str | None:
        """The wheel and its archive's hash, or why the build failed, or None if not built yet."""
        built = self._disk.read(BUILT, key)
        if built:
            with contextlib.suppress(OSError):
                os.utime(path_of((wheel := File(*built[0])).url))  # which keeps it for a while
                return wheel, built[1]
        reason: str | None = self._disk.read(BUILT, f"failed-{key}", FAILURE_SECONDS)
        return reason

    def add(self, build: SourceBuild, result: tuple[str, bytes] | str) -> None:
        """Raises Unavailable if it cannot be saved, or the build would be asked for endlessly."""
        try:
            built = self._save_wheel(build, result), hashlib.sha256(build.archive).hexdigest()
            self._disk.write(BUILT, build.key, built, required=True)
        except UnusableFile as error:
            self._disk.write(BUILT, f"failed-{build.key}", str(error), required=True)

    def _read(self, source: File) -> bytes:
        try:
            if (source.size or 0) <= _MAX_ARCHIVE_BYTES:
                path = self._archives.download(source)
                if path.stat().st_size <= _MAX_ARCHIVE_BYTES:
                    return path.read_bytes()
        except OSError as error:
            raise Unavailable(f"Cannot read {source.filename}: {error}. Try again.") from None
        raise UnusableFile(f"{source.filename} is over 64 MB, too large to build.")

    def _save_wheel(self, build: SourceBuild, result: tuple[str, bytes] | str) -> File:
        if isinstance(result, str):
            raise UnusableFile(f"{build.filename} did not build: {result}")
        filename, content = result
        source, wheel = parse_filename(build.filename), parse_filename(filename)
        same = source and wheel and (wheel.name, wheel.release) == (source.name, source.release)
        if not wheel or not same or not wheel.is_wheel:
            raise UnusableFile(f"{build.filename} was built into {filename!r}, not into its wheel.")
        sha256 = hashlib.sha256(content).hexdigest()
        path = self._disk.root / BUILT / sha256[:32] / filename
        self._disk.save(path, content)
        return wheel._replace(url=path.as_uri(), sha256=sha256, size=len(content))
