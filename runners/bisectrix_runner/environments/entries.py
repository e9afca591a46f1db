"""The cache's entries: folders that are built once, appear by a rename, and stay while in use.

An entry is `<cache>/<kind>/<name>/`. Its content is in `root/`. Its record, `entry.json`, is also
its lock: users share it, and whoever evicts must have it alone.
"""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from bisectrix_runner.scratch import make_folders

RECORD = "entry.json"
BYTECODE = "__pycache__"
_GROWTH = "growth"

Notes = dict[str, Any]


class CacheKind(StrEnum):
    ENVIRONMENT = "environments"
    WHEEL = "wheels"
    PYTHON = "pythons"
    TOOL = "tools"
    DOWNLOAD = "downloads"  # source archives, and wheels behind a password
    SOURCE = "sources"  # git repositories, and wheels that the service reads or builds


@dataclass(frozen=True)
class CacheEntry:
    folder: Path
    files: int  # without bytecode, which comes later
    size: int  # without the files that it shares with other entries
    notes: Notes

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            return cls(folder, **json.loads((folder / RECORD).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    @staticmethod
    def measure(root: Path, *, shared: bool) -> tuple[int, int]:
        """The values of `files` and `size`."""
        files = size = 0
        for item in walk(root):
            is_folder = item.is_dir(follow_symlinks=False)
            files += not is_folder
            status = item.stat(follow_symlinks=False)
            if is_folder or not shared or status.st_nlink == 1:
                size += status.st_blocks * 512
        return files, size

    @property
    def root(self) -> Path:
        return self.folder / "root"

    def grow(self, size: int) -> None:
        """Records bytes that were added after the build, as to a clone."""
        with (self.folder / _GROWTH).open("a") as growth:
            growth.write(f"{size}\n")

    def size_now(self) -> int:
        try:
            return self.size + sum(map(int, (self.folder / _GROWTH).read_text().split()))
        except (OSError, ValueError):
            return self.size

    def is_complete(self) -> bool:
        try:
            files = sum(not item.is_dir(follow_symlinks=False) for item in walk(self.root))
        except OSError:
            return False
        return files >= self.files


def discard(folder: Path) -> None:
    """Renames the entry before deleting it, so that no one finds it half deleted."""
    if not folder.exists():
        return
    trash = folder.parents[1] / "tmp" / secrets.token_hex(8)
    try:
        trash.parent.mkdir(exist_ok=True)
        folder.rename(trash)
    except OSError:  # as on a disk too full for one more name
        trash = folder
        with contextlib.suppress(OSError):
            (folder / RECORD).unlink()
    shutil.rmtree(trash, ignore_errors=True)


def walk(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """Everything below a folder but its bytecode."""
    with os.scandir(folder) as listing:
        items = list(listing)
    for item in items:
        if item.name != BYTECODE:
            yield item
            if item.is_dir(follow_symlinks=False):
                yield from walk(item.path)


def link_tree(source: Path, target: Path) -> int:
    """Copies as hard links, so never write to the copy. Keeps what `target` already has.

    Returns the number of files added, bytecode not counted.
    """
    if not source.is_dir():
        return link_file(source, target)
    if target.is_symlink() or target.is_file():
        return 0
    make_folders(target)
    added = 0
    with os.scandir(source) as items:
        for item in items:
            if item.is_dir(follow_symlinks=False):
                more = link_tree(source / item.name, target / item.name)
            else:
                more = link_file(item.path, f"{target}/{item.name}")
            added += 0 if item.name == BYTECODE else more
    return added


def link_file(source: str | Path, target: str | Path) -> bool:
    """False if the target exists, which is then left alone."""
    try:
        os.link(source, target, follow_symlinks=False)
    except FileExistsError:
        return False
    except OSError:  # another file system, one without hard links, or a file with too many
        shutil.copy2(source, target, follow_symlinks=False)
    return True
