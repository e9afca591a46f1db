"""Unpacks a stranger's .zip or .tar.gz, within limits. Each file is written under a number."""

import lzma
import re
import stat
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from bisectrix.inputs.folders import from_the_top, is_litter, not_a_file, too_many_files
from bisectrix.inputs.script.bounded import bounded
from bisectrix.model.checked import MAX_ATTACHMENTS
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.sizes import format_size

# A browser saves a second download as "repro.tar (1).gz".
_SUFFIX = re.compile(r"\.(?:zip|tgz|tar(?:(?: ?\(\d+\))?\.(?:gz|bz2|xz))?)$", re.IGNORECASE)
_DAMAGED = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError)
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1  # flags of a zip's entry
_CHUNK = 1 << 20


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    is_file: bool  # not a link or a device
    open: Callable[[], IO[bytes] | None]


def is_archive(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def unpack(name: str, archive: Path, scratch: Path, most_bytes: int) -> dict[str, Path]:
    """Its files by name, in a new folder under `scratch`."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    # However small it is, its table of contents alone may unpack to gigabytes.
    return bounded(sys.maxsize, "archive", _unpack, name, archive, folder, most_bytes)


def _unpack(name: str, archive: Path, folder: Path, most_bytes: int) -> dict[str, Path]:
    files: dict[str, Path] = {}
    size = 0
    try:
        for member in _members(name, archive):
            path = _path_of(member, name)
            # Neither library gives more of a file than the size that the archive states.
            if (size := size + member.size) > most_bytes:
                raise BadInput(
                    f"{name} unpacks to over {format_size(most_bytes)}. Keep what shows the bug."
                )
            if is_litter(path):
                continue
            if not member.is_file:
                raise not_a_file(path, name)
            if path in files:
                raise BadInput(f"{name} holds {path!r} twice. Pack the folder again.")
            if len(files) == MAX_ATTACHMENTS:
                raise too_many_files(name)
            files[path] = _saved(member, folder / str(len(files)))
    except (*_DAMAGED, NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # gzip's and bz2's own have none
            raise Unavailable(f"Cannot unpack {name}: {error.strerror}.") from None
        raise BadInput(
            f"{name} is damaged, or is no .zip or .tar.gz. Pack the folder again."
        ) from None
    return from_the_top(files)


def _members(name: str, archive: Path) -> Iterator[_Member]:
    """By its content, since browsers and people change the suffix."""
    with archive.open("rb") as file:
        is_zip = file.read(4) in (b"PK\3\4", b"PK\5\6")
    if not is_zip:
        with tarfile.open(archive) as tar:
            for one in (one for one in tar if not one.isdir()):
                yield _Member(one.name, one.size, one.isfile(), partial(tar.extractfile, one))
        return
    with zipfile.ZipFile(archive) as zipped:
        for entry in zipped.infolist():
            if entry.flag_bits & _ENCRYPTED:
                raise BadInput(f"{name} has a password. Pack it without one.")
            if not entry.filename.endswith(("/", "\\")):
                is_file = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG)
                yield _Member(
                    _name_of(entry), entry.file_size, is_file, partial(zipped.open, entry)
                )


def _name_of(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and zipfile then reads it as code page 437."""
    with suppress(UnicodeError):
        if not entry.flag_bits & _UTF8_NAME:
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _path_of(member: _Member, archive: str) -> str:
    name = member.name.replace("\\", "/")  # as Windows PowerShell writes them
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if not parts or ".." in parts or re.match(r"/|[A-Za-z]:/", name):
        raise BadInput(
            f"{member.name[:200]!r} in {archive} leads out of its folder. Pack the folder itself."
        )
    return "/".join(parts)


def _saved(member: _Member, target: Path) -> Path:
    source = member.open()
    assert source
    with source, target.open("wb") as file:
        file.writelines(iter(partial(source.read, _CHUNK), b""))
    return target
