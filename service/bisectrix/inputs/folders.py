"""Lists the files of a reproducer's folder, less what tools and operating systems leave there."""

import os
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from bisectrix.model.checked import MAX_ATTACHMENTS
from bisectrix.model.errors import BadInput

ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta/history")
_LITTER = {
    *("__macosx", ".ds_store", "thumbs.db", "desktop.ini", ".git", ".hg", ".idea", ".vscode"),
    *("__pycache__", ".ipynb_checkpoints", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
    *(".venv", "venv", ".tox", "node_modules"),
}


def is_litter(name: str) -> bool:
    return any(part in _LITTER or part.startswith("._") for part in name.lower().split("/"))


def paths_in(folder: Path) -> list[Path]:
    """A link is followed only to a file that is listed anyway. In a stranger's repository, one that
    leaves the folder may point at one of the user's own files.
    """
    files, pending, top = list[Path](), [folder], folder.resolve()
    while pending:
        try:
            paths = sorted(pending.pop().iterdir())
        except OSError as error:
            raise BadInput(f"Cannot read {error.filename}: {error.strerror}.") from None
        for path in paths:
            name = path.relative_to(folder).as_posix()
            if is_litter(name) or any(os.path.lexists(path / x) for x in ENVIRONMENT_MARKS):
                continue
            if path.is_dir() and not path.is_symlink():
                pending.append(path)
            else:
                is_file = path.is_file() and _is_within(path.resolve(), top)
                check_file(name, is_file, len(files), str(folder))
                files.append(path)
    return files


def _is_within(path: Path, folder: Path) -> bool:
    return path.is_relative_to(folder) and not is_litter(path.relative_to(folder).as_posix())


def from_the_top(files: Mapping[str, Path]) -> dict[str, Path]:
    """Without the folders that hold everything, and with accents as scripts spell them."""
    top = os.path.commonpath([name.rpartition("/")[0] for name in files] or [""])
    return {
        unicodedata.normalize("NFC", name.removeprefix(f"{top}/")): path
        for name, path in sorted(files.items())
    }


def check_file(name: str, is_file: bool, count: int, place: str) -> None:
    """For one in a folder or an archive, after `count` others."""
    if not is_file:
        raise BadInput(f"{name!r} in {place} is a link or a device. Put the file itself there.")
    if count == MAX_ATTACHMENTS:
        raise BadInput(f"{place} has over {MAX_ATTACHMENTS} files. Keep those that show the bug.")
