"""The files that are kept beside the database: attachments by their SHA-256, and uploaded wheels.

An attachment stays while a job has it, and for a day if none does, as after a form's first try.
A wheel belongs to one job, has no name that a request could give, and goes when that job ends.
"""

import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import delete
from sqlmodel import col, or_, select

from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.job import UNFINISHED
from bisectrix.model.sizes import format_size
from bisectrix.store.backup import FILES_FOLDER
from bisectrix.store.database import Database, Store, now
from bisectrix.store.tables import FileUseRow, JobRow, UploadRow

_UNUSED_SECONDS = 86400
_MOST_UNUSED_BYTES = 4 << 30  # past that the oldest go early
_LARGE = 1 << 20  # looking through the folder costs more than storing a smaller file
_WHEEL, _INCOMING = "wheel-", "incoming-"


class FileStore(Store):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._folder = database.path.parent.resolve() / FILES_FOLDER
        self._held: dict[object, set[str]] = {}

    def path(self, sha256: str) -> Path:
        return self._folder / sha256

    def paths(self, attachments: Mapping[str, str]) -> dict[str, Path]:
        """By name. Asking for a file counts as a use of it. Raises BadInput if one is not here."""
        for name, sha256 in attachments.items():
            try:
                os.utime(self.path(sha256))
            except FileNotFoundError:
                message = f"{name} is no longer kept, or was never uploaded. Attach it again."
                raise BadInput(message, "attachments") from None
        return {name: self.path(sha256) for name, sha256 in attachments.items()}

    def add(self, source: Path | BinaryIO) -> str:
        """Copies it, and gives its SHA-256."""
        if isinstance(source, Path):
            if source.parent == self._folder:
                return source.name
            with source.open("rb") as file:
                return self.add(file)
        with self.incoming() as path:
            with path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            return self.adopt(path)

    @contextmanager
    def incoming(self) -> Iterator[Path]:
        """Where to write an upload. It is removed, unless it is adopted or made a job's wheel."""
        path = self._folder / f"{_INCOMING}{secrets.token_hex(8)}"
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            yield path
        except OSError as error:
            raise Unavailable(
                f"Cannot keep a file in {self._folder}: {error.strerror}. Check that the disk has "
                "room and that the folder is writable."
            ) from error
        finally:
            with suppress(OSError):
                path.unlink()

    def adopt(self, incoming: Path) -> str:
        """Gives its SHA-256. Like the job that will name it, it then survives a power cut."""
        with incoming.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            os.fsync(file.fileno())
        if incoming.replace(self.path(sha256)).stat().st_size > _LARGE:
            self.sweep()
        return sha256

    def charge(self, owner: str, hashes: Collection[str], quota: int) -> None:
        """Counts these files as the owner's. Past the quota, the new ones go and it raises."""
        if not hashes:
            return
        in_jobs = select(FileUseRow.sha256).join(JobRow).where(JobRow.owner == owner)
        uploaded = select(UploadRow.sha256).where(UploadRow.owner == owner)
        with self._database.write() as session:
            own = {*session.exec(in_jobs), *session.exec(uploaded)}
            new, used = set(hashes) - own, sum(map(self._size, own.union(hashes)))
            if used <= quota or not new:
                session.add_all(UploadRow(owner=owner, sha256=one) for one in new)
                return
            others = session.exec(select(UploadRow.sha256).where(col(UploadRow.sha256).in_(new)))
            new.difference_update(others)
        self.release(new)
        raise BadInput(
            f"The files of {owner} would take {format_size(used)}, over the quota of "
            f"{format_size(quota)} (files_quota). Delete jobs that have attachments, or ask the "
            "operator to raise it.",
            "attachments",
        )

    def used_for(self, job_id: str, owner: str, hashes: Collection[str]) -> None:
        """The job was made from these uploads, so they go when it is deleted, if not before."""
        if hashes:
            with self._database.write() as session:
                for one in set(hashes):
                    session.merge(UploadRow(owner=owner, sha256=one, job_id=job_id))

    @contextmanager
    def deleting(self, job_id: str) -> Iterator[None]:
        """Around a job's deletion. Its attachments go, and the uploads that it was made from."""
        attached = select(FileUseRow.sha256).where(FileUseRow.job_id == job_id)
        uploaded = select(UploadRow.sha256).where(UploadRow.job_id == job_id)
        hashes = [*self._rows(attached), *self._rows(uploaded)]
        yield
        self._execute(delete(UploadRow).where(col(UploadRow.job_id) == job_id))
        self.release(hashes)
        self.remove_wheel(job_id)

    @contextmanager
    def holding(self) -> Iterator[set[str]]:
        """For files that several jobs are made from. None in this set is released until the end."""
        self._held[key := object()] = hashes = set[str]()
        try:
            yield hashes
        finally:
            self.release(self._held.pop(key))

    def wheel_of(self, job_id: str) -> Path:
        return self._folder / f"{_WHEEL}{job_id}"

    def remove_wheel(self, job_id: str) -> None:
        self.wheel_of(job_id).unlink(missing_ok=True)

    def release(self, hashes: Collection[str]) -> None:
        """Removes those that no job has any more."""
        self._remove(set(hashes) - self._needed() if hashes else ())

    def sweep(self, keep_days: int | None = None) -> None:
        """Removes what nobody has used for a day. Jobs that ended `keep_days` ago lose theirs."""
        unused, needed = [], self._needed(keep_days)
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):  # another thread is at it
                unused += [] if path.name in needed else [(path, path.stat())]
        expired = []
        newer_bytes, oldest = 0, time.time() - _UNUSED_SECONDS
        for path, facts in sorted(unused, key=lambda pair: -pair[1].st_mtime):
            is_under_way = path.name.startswith((_INCOMING, _WHEEL))
            if facts.st_mtime < oldest or (newer_bytes > _MOST_UNUSED_BYTES and not is_under_way):
                expired.append(path.name)
            newer_bytes += facts.st_size
        self._remove(expired)

    def _remove(self, names: Collection[str]) -> None:
        for name in names:
            self.path(name).unlink(missing_ok=True)
        if names:
            self._execute(*(delete(UploadRow).where(col(UploadRow.sha256) == n) for n in names))

    def _size(self, sha256: str) -> int:
        try:
            return self.path(sha256).stat().st_size
        except FileNotFoundError:  # retention has freed it
            return 0

    def _needed(self, keep_days: int | None = None) -> set[str]:
        """The names of the files."""
        ended = col(JobRow.finished_at)
        attached = select(FileUseRow.sha256).distinct()
        if keep_days:
            recent = or_(ended.is_(None), ended > now() - timedelta(days=keep_days))
            attached = attached.join(JobRow).where(recent)
        unfinished = select(JobRow.id).where(col(JobRow.state).in_(UNFINISHED))
        wheels = (_WHEEL + job_id for job_id in self._rows(unfinished))
        return {*self._rows(attached), *wheels}.union(*self._held.values())
