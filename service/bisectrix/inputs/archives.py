"""Unpacks a stranger's .zip or .tar.gz, within limits. Each file is written under a number."""

import lzma
import re
import shutil
import stat
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bisectrix.inputs.beside import read_start
from bisectrix.inputs.folders import ENVIRONMENT_MARKS, check_file, is_litter
from bisectrix.inputs.script.bounded import bounded
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.sizes import format_size

# A browser saves a second download as "repro.tar (1).gz".
_SUFFIX = re.compile(r"\.(?:zip|tgz|tar(?:(?: ?\(\d+\))?\.(?:gz|bz2|xz))?)$", re.IGNORECASE)
_DAMAGED = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError)
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1  # flags of a zip's entry
_ROOM_FOR_LITTER = 4  # times the limit; a tar file must be unpacked to be listed


@dataclass(frozen=True)
class _Member:
    path: str  # within the archive, checked by `_path_of`
    size: int
    is_file: bool  # not a link or a device
    open: Callable[[], Any]


def is_archive(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def unpack(name: str, archive: Path, scratch: Path, most_bytes: int) -> dict[str, Path]:
    """Its files by name, in a new folder under `scratch`."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    # However small it is, its table of contents alone may unpack to gigabytes.
    return bounded(sys.maxsize, "archive", _unpack, name, archive, folder, most_bytes)


def _unpack(name: str, archive: Path, folder: Path, most_bytes: int) -> dict[str, Path]:
    files: dict[str, Path] = {}
    try:
        with ExitStack() as opened:
            for member in _wanted(_members(name, archive, opened), name, most_bytes):
                check_file(member.path, member.is_file, len(files), name)
                if member.path in files:
                    raise BadInput(f"{name} holds {member.path!r} twice. Pack the folder again.")
                files[member.path] = folder / str(len(files))
                with member.open() as source, files[member.path].open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (*_DAMAGED, NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # gzip's and bz2's own have none
            raise Unavailable(f"Cannot unpack {name}: {error.strerror}.") from None
        raise BadInput(
            f"{name} is damaged, or is no .zip or .tar.gz. Pack the folder again."
        ) from None
    return files


def _wanted(members: Iterator[_Member], name: str, most_bytes: int) -> list[_Member]:
    """Without litter and virtual environments, which show only by a file inside them."""
    listed, size = [], 0
    too_large = f"{name} unpacks to over {format_size(most_bytes)}. Keep what shows the bug."
    for member in members:
        listed.append(member)
        # Neither library gives more of a file than the size that the archive states.
        if (size := size + member.size) > _ROOM_FOR_LITTER * most_bytes:
            raise BadInput(too_large)
    marks = (re.fullmatch(rf"(.+/)(?:{'|'.join(ENVIRONMENT_MARKS)})", m.path) for m in listed)
    environments = tuple(mark[1] for mark in marks if mark)
    kept = [m for m in listed if not is_litter(m.path) and not m.path.startswith(environments)]
    if sum(member.size for member in kept) > most_bytes:
        raise BadInput(too_large)
    return kept


def _members(name: str, archive: Path, opened: ExitStack) -> Iterator[_Member]:
    """By its content, since browsers and people change the suffix."""
    if read_start(archive, 3) not in (b"PK\3\4", b"PK\5\6"):
        tar = opened.enter_context(tarfile.open(archive))  # noqa: SIM115
        for one in (one for one in tar if not one.isdir()):
            path = _path_of(one.name, name)
            yield _Member(path, one.size, one.isfile(), partial(tar.extractfile, one))
        return
    zipped = opened.enter_context(zipfile.ZipFile(archive))
    for entry in zipped.infolist():
        if entry.flag_bits & _ENCRYPTED:
            raise BadInput(f"{name} has a password. Pack it without one.")
        if not entry.filename.endswith(("/", "\\")):
            is_file = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG)
            path = _path_of(_name_of(entry), name)
            yield _Member(path, entry.file_size, is_file, partial(zipped.open, entry))


def _name_of(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and zipfile then reads it as code page 437."""
    with suppress(UnicodeError):
        if not entry.flag_bits & _UTF8_NAME:
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _path_of(member: str, archive: str) -> str:
    name = member.replace("\\", "/")  # as Windows PowerShell writes them
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if not parts or ".." in parts or re.match(r"/|[A-Za-z]:/", name):
        raise BadInput(
            f"{member[:200]!r} in {archive} leads out of its folder. Pack the folder itself."
        )
    return "/".join(parts)
