"""Wheels of releases that publish only source: how each is built, and what came of it."""

import configparser
import contextlib
import hashlib
import io
import json
import math
import os
import re
import tarfile
import tomllib
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from bisectrix.catalog.index.archives import ZIP_DAMAGE, Archives, UnusableFile
from bisectrix.catalog.index.files import CUTOFF_DELAY, File, parse_filename
from bisectrix.catalog.index.listing import path_of
from bisectrix.catalog.index.metadata import Requirement, parse_requirements
from bisectrix.catalog.lock.requirements import LockRequest
from bisectrix.catalog.lock.resolver import NoSolution
from bisectrix.knowledge import pythons
from bisectrix.knowledge.versions import major_minor
from bisectrix.model.plan import SourceBuild
from bisectrix_runner.contract import Lock, content_key
from bisectrix_runner.environments.cache import BUILT

# Runs a build in a sandbox. Returns the wheel's file name and content, or why the build failed.
BuildWheel = Callable[[SourceBuild], tuple[str, bytes] | str]

FAILURE_SECONDS = 3600  # a build that failed is tried again after this long
_MAX_ARCHIVE_BYTES = 64 << 20
_MAX_UNPACKED_BYTES = 1 << 30
_MAX_CONFIG_BYTES = 1 << 20
# Build tools from before this date do not all support PEP 517.
_EARLIEST_BUILD_CUTOFF = datetime(2021, 6, 1, tzinfo=UTC).timestamp()
_MAX_BUILD_DEPTH = 3
_SETUP_REQUIRES = re.compile(r"""setup_requires\s*=\s*\[((?>"[^"]*"|'[^']*'|[\s,])*+)\]""")
_CONFIG_FILE = re.compile(r"(?:\./)?[^/]+/(pyproject\.toml|setup\.cfg|setup\.py)")


@dataclass(frozen=True)
class Builds:
    archives: Archives
    lock_tools: Callable[[LockRequest], Lock]  # raises NoSolution
    run: BuildWheel

    def plan(self, source: File, tools: LockRequest) -> SourceBuild:
        """`tools` gets the archive's build requirements. Raises UnusableFile."""
        archive = self.archives.read(source, _MAX_ARCHIVE_BYTES)
        requires, backend = _read_build_system(archive)
        if tools.build_depth >= _MAX_BUILD_DEPTH:
            raise UnusableFile(f"{source.filename} needs a chain of builds that does not end.")
        lines, depth = tuple(map(str, requires)), tools.build_depth + 1
        try:
            lock = self.lock_tools(replace(tools, requirements=lines, build_depth=depth))
        except NoSolution as failure:
            raise UnusableFile(f"{source.filename} cannot be built: {failure}") from None
        files = {f"source/{source.filename}": archive, "backend.json": json.dumps(backend).encode()}
        script = Path(__file__).with_name("build_script.py").read_text(encoding="utf-8")
        return SourceBuild(source.filename, archive, lock, script, files)

    def wheel_of(self, source: File, request: LockRequest) -> tuple[File, str]:
        """The wheel, which is built only once, and the archive's hash. Raises UnusableFile."""
        disk, target = self.archives.disk, request.target
        key = content_key(source.url, source.sha256, source.modified, major_minor(target.python))
        if built := self._earlier(key):
            return built
        # The tools are those of the archive's date, but no older than the Python.
        earliest = max(_EARLIEST_BUILD_CUTOFF, pythons.released(target.python).timestamp())
        cutoff = max(source.uploaded + CUTOFF_DELAY, earliest) if source.uploaded else math.inf
        tools = LockRequest(target, cutoff, (), tools=("wheel",), build_depth=request.build_depth)
        build = self.plan(source, tools)  # outside the lock, since they may have to be built too
        with disk.lock(key):
            if built := self._earlier(key):
                return built
            try:
                built = self._build(source, build), hashlib.sha256(build.archive).hexdigest()
            except UnusableFile as error:
                disk.write("failed-builds", key, str(error))
                raise
            disk.write(BUILT, key, built)
            return built

    def _earlier(self, key: str) -> tuple[File, str] | None:
        if built := self.archives.disk.read(BUILT, key):
            with contextlib.suppress(OSError):
                os.utime(path_of((wheel := File(*built[0])).url))  # which keeps it for a while
                return wheel, built[1]
        if reason := self.archives.disk.read("failed-builds", key, FAILURE_SECONDS):
            raise UnusableFile(reason)
        return None

    def _build(self, source: File, build: SourceBuild) -> File:
        if isinstance(result := self.run(build), str):
            raise UnusableFile(f"{source.filename} did not build: {result}")
        name, content = result
        wheel, expected = parse_filename(name), (source.name, source.release)
        if not wheel or not wheel.is_wheel or (wheel.name, wheel.release) != expected:
            raise UnusableFile(f"{source.filename} was built into {name!r}, not into its wheel.")
        sha256 = hashlib.sha256(content).hexdigest()
        path = self.archives.disk.root / BUILT / sha256[:32] / name
        self.archives.disk.save(path, content)
        return wheel._replace(url=path.as_uri(), sha256=sha256, size=len(content))


def _read_build_system(archive: bytes) -> tuple[list[Requirement], tuple[str, list[str]]]:
    """Its build requirements and its backend with its paths. Raises UnusableFile for damage.

    The requirements include `setup_requires`, which an offline build cannot download.
    """
    try:
        configs = _config_files(archive)
        system = tomllib.loads(configs.get("pyproject.toml", "")).get("build-system", {})
        lines = [str(line) for line in system.get("requires", ["setuptools"])]
        backend = str(system.get("build-backend", "setuptools.build_meta:__legacy__"))
        backend_path = [str(path) for path in system.get("backend-path", [])]
    except (*ZIP_DAMAGE, tarfile.TarError, OSError, ValueError, TypeError, AttributeError) as error:
        raise UnusableFile(f"Its source archive is damaged: {error}.") from None
    if "setuptools" in backend:
        lines.append("setuptools")
    options = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error):
        options.read_string(configs.get("setup.cfg", ""))
        lines += options.get("options", "setup_requires", fallback="").splitlines()
    if listed := _SETUP_REQUIRES.search(configs.get("setup.py", "")):
        lines += [text for _, text in re.findall(r"""(["'])(.*?)\1""", listed[1])]
    return parse_requirements(dict.fromkeys(lines)), (backend, backend_path)


def _config_files(archive: bytes) -> dict[str, str]:
    found = {}
    if archive.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
            for name in zipped.namelist():
                if match := _CONFIG_FILE.fullmatch(name):
                    found[match[1]] = zipped.open(name).read(_MAX_CONFIG_BYTES)
    else:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            for member in tar:
                if member.offset_data + member.size > _MAX_UNPACKED_BYTES:
                    raise UnusableFile("Its source archive unpacks to over 1 GB.")
                match = _CONFIG_FILE.fullmatch(member.name)
                if match and member.isfile() and (stream := tar.extractfile(member)):
                    found[match[1]] = stream.read(_MAX_CONFIG_BYTES)
    return {name: data.decode("utf-8-sig", "replace") for name, data in found.items()}
