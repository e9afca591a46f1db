"""A wheel's files, as they are in site-packages."""

import re
import zipfile
import zlib
from email.parser import HeaderParser
from functools import cached_property
from pathlib import Path

from bisectrix.changes.source import MAX_SOURCE_BYTES
from bisectrix.model.errors import Unavailable
from bisectrix_runner.contract import Wheel
from bisectrix_runner.environments import wheels
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.downloads import read_url, save
from bisectrix_runner.environments.entries import CacheKind, Notes, walk
from bisectrix_runner.scratch import scratch

_MAX_UNPACKED_BYTES, _MAX_FILES = 8 << 30, 200_000
_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_EXTENSION = re.compile(r"(\.(cpython-[\w-]+|abi3))?\.so$")
_IN_SITE_PACKAGES = re.compile(r"[^/]+\.data/(?:purelib|platlib)/")


def is_library(path: str) -> bool:
    """A shared library, or an extension module."""
    return bool(_LIBRARY.search(path))


class UnpackedWheel:
    def __init__(self, folder: Path, version: str) -> None:
        self.folder, self.version = folder, version

    @classmethod
    def of(cls, wheel: Wheel, lease: Lease) -> "UnpackedWheel":
        """The copy that this machine's runner has made, or else one of our own."""
        name = wheels.entry_name(wheel)
        entry = lease.find(CacheKind.WHEEL, name) or lease.get(
            CacheKind.SOURCE, f"unpacked-{name}", lambda root: _download(wheel, root, lease)
        )
        return cls(entry.root / wheels.PACKAGES, wheel.version)

    @cached_property
    def sizes(self) -> dict[str, int]:
        """By path. Without the metadata, and the stubs and bytecode that no run reads."""
        start = len(str(self.folder)) + 1
        files = (one for one in walk(self.folder) if one.is_file(follow_symlinks=False))
        return {
            path: one.stat().st_size
            for one in files
            if not (path := one.path[start:]).endswith((".pyi", ".pyc"))
            and not path.partition("/")[0].endswith((".dist-info", ".data"))
        }

    @cached_property
    def suffixes(self) -> set[str]:
        return {path.rpartition(".")[2] for path in self.sizes}

    @property
    def compiled_bytes(self) -> int:
        return sum(size for path, size in self.sizes.items() if is_library(path))

    @cached_property
    def compiled_modules(self) -> list[str]:
        """The extension modules that are imported in place of a Python file beside them."""
        libraries = (path for path in self.sizes if path.endswith(".so"))
        return [path for path in libraries if _EXTENSION.sub(".py", path) in self.sizes]

    @cached_property
    def urls(self) -> list[tuple[str, str]]:
        """The project's addresses in its metadata, each after its label."""
        found = []
        for metadata in self.folder.glob("*.dist-info/METADATA"):
            with metadata.open(errors="replace") as file:
                headers = HeaderParser().parsestr(file.read(MAX_SOURCE_BYTES))
            for line in [*headers.get_all("Project-URL", ()), *headers.get_all("Home-page", ())]:
                label, _, url = str(line).rpartition(",")
                found.append((label, url.strip()))
        return found

    def version_py(self, package: str) -> str:
        """The file in which a nightly names its commit."""
        return (self.source(f"{package}/version.py") or b"").decode(errors="replace")

    def file(self, path: str) -> Path | None:
        return self.folder / path if path in self.sizes else None

    def source(self, path: str) -> bytes | None:
        """None if it is missing, or too large to be read as source."""
        is_readable = self.sizes.get(path, MAX_SOURCE_BYTES + 1) <= MAX_SOURCE_BYTES
        return (self.folder / path).read_bytes() if is_readable else None


def unpack(wheel: Path, folder: Path, lease: Lease) -> None:
    folder.mkdir()
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            if size > _MAX_UNPACKED_BYTES or len(members) > _MAX_FILES:
                raise Unavailable("A wheel is too large to be compared.")
            lease.check(size)
            for member in members:
                member.filename = _IN_SITE_PACKAGES.sub("", member.filename, count=1)
                if member.filename and not member.is_dir():
                    archive.extract(member, folder)  # it drops any ".."
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise Unavailable(f"A wheel is damaged: {error}.") from None


def _download(wheel: Wheel, root: Path, lease: Lease) -> Notes:
    with scratch(lease.cache) as folder:
        chunks = read_url(wheel.url, wheel.filename)
        digest = save(chunks, folder / "wheel", lease)
        if wheel.sha256 and digest != wheel.sha256.lower():
            raise Unavailable(f"{wheel.filename} does not have the hash that its index gives.")
        unpack(folder / "wheel", root / wheels.PACKAGES, lease)
    return {}
