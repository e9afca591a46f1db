"""A file on an index, and whether a given Python and glibc can install it."""

import contextlib
import functools
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from packaging import tags
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from bisectrix.knowledge import cuda, packages, pythons
from bisectrix.knowledge.tables import table
from bisectrix.knowledge.versions import (
    in_range,
    lenient_specifier,
    major_minor,
    numbers,
    parse_version,
)

ARCHITECTURE = platform.machine()
# A release's cut-off is this long after its upload, since packages that are released together,
# such as torch and torchvision, reach the index some days apart.
CUTOFF_DELAY = timedelta(days=7).total_seconds()
# A larger archive of a compiled package, such as NumPy's, is slow to build and usually fails.
_SMALL_SOURCE_BYTES = 1 << 20
_LEGACY_GLIBC = {"linux": 0, "manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_CUDA_RUNTIME = re.compile(r"nvidia-cuda-runtime(-cu\d+)?|cuda-toolkit")
_WHEEL = re.compile(r"([\w.]+)-([\w.!+]+)(?:-\d[\w.]*)?(?:-[\w.]+){3}\.whl", re.ASCII)
_SOURCE = re.compile(r"([\w.-]+?)-(\d[\w.!+-]*?)\.(?:tar\.gz|tar\.bz2|tgz|zip)", re.ASCII)


class File(NamedTuple):
    """A wheel or a source archive. With no file name, a package that is preinstalled."""

    name: str
    version: str  # with its +local label
    filename: str = ""
    url: str = ""
    sha256: str | None = None
    size: int | None = None
    uploaded: float | None = None
    yanked: bool = False
    requires_python: str | None = None
    modified: int | None = None  # for a file in a folder, which has no hash to show a change
    sparse: bool = False  # it is listed by the PyTorch index

    @property
    def parsed(self) -> Version:
        return parse_version(self.version)

    @property
    def release(self) -> Version:
        """The version without its +local label."""
        return parse_version(self.version.partition("+")[0])

    @property
    def is_preinstalled(self) -> bool:
        return not self.filename

    @property
    def is_local(self) -> bool:
        return self.url.startswith("file:")

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def is_source(self) -> bool:
        return not self.is_preinstalled and not self.is_wheel

    @property
    def is_compiled(self) -> bool:
        return self.is_wheel and not self.filename.endswith("-any.whl")

    @property
    def glibc(self) -> int | None:
        """The minor version of glibc that a wheel needs. None if it is for another system."""
        return _glibc_needed(self.filename.rpartition("-")[2]) if self.is_wheel else None

    def is_release(self, version: str) -> bool:
        return (self.parsed if "+" in version else self.release) == parse_version(version)


@dataclass(frozen=True)
class Target:
    """What wheels are chosen for."""

    python: str  # X.Y or X.Y.Z
    glibc: int = 999  # the minor version; the default is newer than any wheel needs

    @property
    def full_python(self) -> str:
        """X.Y stands for its newest patch release."""
        return self.python if self.python.count(".") == 2 else f"{self.python}.99"

    def allows(self, requires_python: str | None) -> bool:
        return not requires_python or _allows(requires_python, self.full_python)

    def fit(self, wheel: File) -> tuple[int, int, int] | None:
        """A sort key for wheels of one release, best last. None if it cannot be installed.

        As in pip, the most specific Python tag wins, then the newest glibc, then the build number.
        """
        glibc = wheel.glibc
        if glibc is None or glibc > self.glibc or not self.allows(wheel.requires_python):
            return None
        _, _, *build, interpreters, abis, _ = wheel.filename.split("-")
        rank = _rank(interpreters, abis, numbers(self.python)[1])
        if rank is None:
            return None
        return -rank, glibc, numbers(build[0])[0] if build else -1

    def best(self, wheels: Iterable[File]) -> File | None:
        fitting = [(fit, wheel.filename, wheel) for wheel in wheels if (fit := self.fit(wheel))]
        return max(fitting, key=lambda entry: entry[:2])[2] if fitting else None


def parse_filename(filename: str) -> File | None:
    """None for what is neither a wheel nor a source archive with a PEP 440 version."""
    match = _WHEEL.fullmatch(filename) or _SOURCE.fullmatch(filename)
    try:
        return match and File(canonicalize_name(match[1]), str(parse_version(match[2])), filename)
    except InvalidVersion:
        return None


def by_release(files: Iterable[File]) -> dict[Version, list[File]]:
    """Oldest first."""
    groups: dict[Version, list[File]] = {}
    for file in files:
        groups.setdefault(file.release, []).append(file)
    return dict(sorted(groups.items()))


def bundled_cuda(files: Iterable[File]) -> str | None:
    """The CUDA that these wheels include, "cpu" for a CPU build of torch, or None.

    A label such as +cu118 decides, else the table of old torch wheels, else NVIDIA's runtime wheel.
    """
    by_name = {file.name: file for file in files}
    torch = by_name.get("torch")
    labels = (file.parsed.local for name, file in by_name.items() if packages.has_cuda_label(name))
    label = next(filter(None, labels), "")
    if label == cuda.CPU:
        return cuda.CPU
    if match := re.fullmatch(r"cu(\d+)(\d)", label):
        return f"{match[1]}.{match[2]}"
    if torch and torch.is_compiled:
        for releases, version in table("packages")["torch"]["bundled"].items():
            if in_range(torch.version, releases):
                return str(version)
    runtimes = (major_minor(f.version) for f in by_name.values() if _CUDA_RUNTIME.fullmatch(f.name))
    return max(runtimes, key=numbers, default=None)


def preinstalled_files(versions: Mapping[str, str]) -> dict[str, File]:
    """Leaves out any package whose version is not PEP 440."""
    files = {}
    for name, version in versions.items():
        with contextlib.suppress(InvalidVersion):
            files[name] = File(name, str(parse_version(version)))
    return files


def pythons_with_wheels(files: Sequence[File]) -> tuple[str, ...]:
    return tuple(python for python in pythons.known() if any(map(Target(python).fit, files)))


def buildable(files: Sequence[File]) -> bool:
    """Whether a release may be built from source: not if it has compiled wheels for Linux."""
    has_linux_wheels = any(file.is_compiled and file.glibc is not None for file in files)
    return is_quick_to_build(files) and not has_linux_wheels


def is_quick_to_build(files: Sequence[File]) -> bool:
    sizes = [file.size or 0 for file in files if file.is_source]
    is_compiled = any(file.is_compiled for file in files)
    return bool(sizes) and (not is_compiled or min(sizes) < _SMALL_SOURCE_BYTES)


def first_upload(files: Iterable[File]) -> float | None:
    return min((file.uploaded for file in files if file.uploaded is not None), default=None)


@functools.lru_cache(maxsize=4096)
def _allows(requires_python: str, python: str) -> bool:
    return python in lenient_specifier(requires_python)


@functools.lru_cache(maxsize=1024)
def _glibc_needed(platforms: str) -> int | None:
    needs = []
    for tag in platforms.removesuffix(".whl").split("."):
        system = tag.removesuffix(f"_{ARCHITECTURE}")
        if tag == "any":
            needs.append(0)
        elif system in _LEGACY_GLIBC:
            needs.append(_LEGACY_GLIBC[system])
        elif match := re.fullmatch(r"manylinux_2_(\d+)", system):
            needs.append(int(match[1]))
    return min(needs, default=None)


@functools.lru_cache(maxsize=4096)
def _rank(interpreters: str, abis: str, minor: int) -> int | None:
    """The place of the wheel's best tag in the order that Python 3.`minor` prefers."""
    offered = {(name, abi) for name in interpreters.split(".") for abi in abis.split(".")}
    return next((rank for rank, pair in enumerate(_accepted(minor)) if pair in offered), None)


@functools.cache
def _accepted(minor: int) -> list[tuple[str, str]]:
    abi = f"cp3{minor}" + "m" * (minor < 8)
    accepted = [
        *tags.cpython_tags((3, minor), [abi], ["any"]),
        *tags.compatible_tags((3, minor), f"cp3{minor}", ["any"]),
    ]
    return [(tag.interpreter, tag.abi) for tag in accepted]
