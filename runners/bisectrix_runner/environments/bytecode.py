"""Keeps each .pyc once, under the path and the hash of its source, for all releases that have it.

A package cannot plant one for another: what a wheel brings is never stored, the code comes from a
process that no package can influence (`guest/compile_imports.py`), and we hash the source here.
"""

import contextlib
import hashlib
import os
import secrets
from pathlib import Path
from urllib.parse import quote, unquote

from bisectrix_runner.environments.cache import COMPILED
from bisectrix_runner.environments.entries import link_file
from bisectrix_runner.launch import Python
from bisectrix_runner.scratch import make_folders

# A .pyc names its source's time. Every such source gets this one, so that equal ones can share it.
_SOURCE_TIME = 946_684_800


class BytecodeStore:
    def __init__(self, cache: Path, python: Python) -> None:
        self._folder, self._python = cache / COMPILED / python.version, python

    def add(self, top: Path, name: str, report: bytes) -> None:
        """For the source `top/name`. `report` is the start of the .pyc, and then its code."""
        source = top / name
        if name.startswith("/") or ".." in source.parts:
            return
        kept = self._folder / name.partition("/")[0] / f"{quote(name, safe='')}-{_hash(source)}"
        start = 4 if self._python.minor == "3.6" else 8
        header = _SOURCE_TIME.to_bytes(4, "little") + source.stat().st_size.to_bytes(4, "little")
        kept.parent.mkdir(parents=True, exist_ok=True)
        draft = kept.with_name(secrets.token_hex(8))
        draft.write_bytes(report[:start] + header + report[start:])
        draft.chmod(0o644)
        draft.replace(kept)
        self._link(kept, source)

    def fill(self, packages: Path) -> None:
        """Gives a new environment the bytecode of each source that was compiled before."""
        hashes: dict[str, str] = {}
        for package in packages.iterdir():
            for kept in (self._folder / package.name).glob("*-*"):
                name, _, digest = unquote(kept.name).rpartition("-")
                with contextlib.suppress(OSError):  # this release lacks it, or it was just evicted
                    hashes[name] = hashes.get(name) or _hash(packages / name)
                    if hashes[name] == digest:
                        self._link(kept, packages / name)

    def _link(self, kept: Path, source: Path) -> None:
        """By a rename, since runs may be reading."""
        compiled = self._python.bytecode_of(source)
        make_folders(compiled.parent)
        link_file(kept, draft := kept.with_name(secrets.token_hex(8)))
        os.utime(source, (_SOURCE_TIME, _SOURCE_TIME))
        draft.replace(compiled)


def _hash(source: Path) -> str:
    with source.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
