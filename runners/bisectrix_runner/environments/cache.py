"""Lends the cache's entries to tasks, and evicts what is not in use to keep within its limits."""

import contextlib
import json
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

from cachetools.func import ttl_cache

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import OnProgress, Progress, Stage
from bisectrix_runner.environments.entries import RECORD, CacheEntry, CacheKind, Notes, discard
from bisectrix_runner.locks import exclusively, is_still_at, try_lock
from bisectrix_runner.obstacles import (
    CACHE_DELETED,
    FULL_DISK,
    CancelFlag,
    LostError,
    stop_if_cancelled,
)
from bisectrix_runner.scratch import check_not_deleted, make_folders, scratch, sweep_scratch

# Beside the entries, these folders hold plain files, any of which may be evicted by itself.
FILES, CATALOG, REPODATA, COMPILED = "files", "catalog", "repodata", "bytecode"
_SMALL = (CATALOG, REPODATA, COMPILED)  # their files are many, and slow to make for their size
BUILT = "built"  # in CATALOG: wheels that were built from source
_SECONDS_TO_KEEP_BUILT = 3600  # a job may have planned a cell with one, and not yet run it
_REPORT_SECONDS = 0.2  # between reports of one download
_SHARE_FOR_SMALL = 0.1  # up to this share of the budget, they are evicted last


class Share(NamedTuple):
    items: int  # entries, or plain files
    bytes: int


class Cache:
    def __init__(self, config: RunnerConfig) -> None:
        self._config = config
        self._folder = config.cache

    def usage(self) -> dict[str, Share]:
        sizes = {kind.value: [one.size_now() for one in self._entries(kind)] for kind in CacheKind}
        for name in (FILES, *_SMALL):
            sizes[name] = [status.st_size for status in _files_in(self._folder / name).values()]
        return {name: Share(len(each), sum(each)) for name, each in sizes.items()}

    def prune(self, room: int = 0, *, recount: bool = True) -> int:
        """Evicts until `room` more bytes fit the budget and the disk. Returns the bytes freed."""
        if recount:
            _size_of_small.cache_clear()
        budget, floor = self._config.cache_budget - room, self._config.min_free_disk + room
        return self._evict(lambda size: size > budget or self.free_disk() < floor)

    def clear(self) -> int:
        """Removes all that is not in use. Returns the bytes freed."""
        freed = self._evict(lambda _: True)
        for kind in CacheKind:
            for folder in self._folder.glob(f"{kind}/*"):
                if not CacheEntry.read(folder):  # half deleted by hand
                    discard(folder)
        for name in _SMALL:
            freed += _size(_files_in(self._folder / name))
            shutil.rmtree(self._folder / name, ignore_errors=True)
        return freed

    def names(self, kind: CacheKind) -> list[str]:
        try:
            return [folder.name for folder in (self._folder / kind).iterdir()]
        except OSError:
            return []

    def free_disk(self) -> int:
        for folder in (self._folder, *self._folder.parents):
            with contextlib.suppress(OSError):
                return shutil.disk_usage(folder).free
        return 0

    def _entries(self, kind: CacheKind) -> list[CacheEntry]:
        entries = (CacheEntry.read(self._folder / kind / name) for name in self.names(kind))
        return [entry for entry in entries if entry]

    def _evict(self, too_full: Callable[[int], bool]) -> int:
        sweep_scratch(self._folder)
        entries = [entry for kind in CacheKind for entry in self._entries(kind)]
        files = _files_in(self._folder / FILES)
        size = sum(entry.size_now() for entry in entries) + _size(files)
        if not too_full(size + _size_of_small(self._folder)):
            return 0
        _size_of_small.cache_clear()
        small = _files_in(*(self._folder / name for name in _SMALL))
        before = size = size + _size(small)
        # Evicting a wheel frees nothing while an environment links to its files.
        linked = Counter(name for entry in entries for name in entry.notes.get("wheels", ()))
        last = small if _size(small) < self._config.cache_budget * _SHARE_FOR_SMALL else {}
        files |= small
        used = [(max(one.st_ctime_ns, one.st_atime_ns), path) for path, one in files.items()]
        # The sort is stable and environments are listed first, so each goes before its wheels.
        for _, item in sorted(
            [*_last_uses(entries), *used],
            key=lambda pair: (isinstance(pair[1], Path) and pair[1] in last, pair[0]),
        ):
            if not too_full(size):
                break
            if isinstance(item, Path):
                with contextlib.suppress(OSError):
                    if not self._is_in_use(item, item.lstat()):
                        item.unlink()
                        size -= files[item].st_size
                continue
            descriptor = None if linked[item.folder.name] else try_lock(item.folder / RECORD)
            if descriptor is not None:
                try:
                    size -= item.size_now()
                    discard(item.folder)
                finally:
                    os.close(descriptor)
                linked.subtract(item.notes.get("wheels", ()))
        return before - size

    def _is_in_use(self, file: Path, status: os.stat_result) -> bool:
        if file.is_relative_to(self._folder / CATALOG / BUILT):
            return time.time() - status.st_mtime < _SECONDS_TO_KEEP_BUILT
        return status.st_nlink > 1


class Lease:
    """One task's use of the cache. None of the entries that it gets is evicted until it ends."""

    def __init__(
        self, config: RunnerConfig, cancel: CancelFlag, report: OnProgress = lambda _: None
    ) -> None:
        self.config, self.cache = config, config.cache
        self.cancel, self.report = cancel, report
        self.has_built = False
        self._reported_at: dict[str, float] = {}
        self._held: list[tuple[CacheEntry, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        while self._held:
            os.close(self._held.pop()[1])

    def copy(self, cancel: CancelFlag) -> "Lease":
        """For work that may outlast the task."""
        copy = Lease(self.config, cancel)
        copy._held = [(entry, os.dup(descriptor)) for entry, descriptor in self._held]
        return copy

    def downloading(self, name: str, total: int | None = None, done: int | None = None) -> None:
        if done == total or time.monotonic() > self._reported_at.get(name, 0) + _REPORT_SECONDS:
            self._reported_at[name] = time.monotonic() if done else 0
            self.report(Progress(Stage.DOWNLOADING, name, done, total))

    def make_room(self, size: int = 0) -> None:
        """Evicts what it can, so that so many more bytes fit the budget and the disk."""
        Cache(self.config).prune(size, recount=False)

    def check(self, size: int = 0) -> None:
        """Whoever writes to the cache calls this often, or first with the bytes that it will write.

        Raises if the task is cancelled, or if `min_free_disk` cannot be kept by evicting.
        """
        stop_if_cancelled(self.cancel)
        cache, least = Cache(self.config), self.config.min_free_disk + size
        if cache.free_disk() < least:
            self.make_room(size)
            if cache.free_disk() < least:
                raise LostError(FULL_DISK)

    def find(self, kind: CacheKind, name: str) -> CacheEntry | None:
        folder = self.cache / kind / name
        descriptor = try_lock(folder / RECORD, shared=True)
        if descriptor is None:
            return None
        if (entry := CacheEntry.read(folder)) is None:
            os.close(descriptor)
            return None
        self._held.append((entry, descriptor))
        os.utime(descriptor)
        return entry

    def get(self, kind: CacheKind, name: str, build: Callable[[Path], Notes]) -> CacheEntry:
        """`build` fills its folder. Under "files" it may note how many it put there."""
        if entry := self.find(kind, name):
            return entry
        with exclusively(self.cache / "locks" / name, self.cancel):
            return self.find(kind, name) or self._build(self.cache / kind / name, build)

    def is_intact(self, *, every_file: bool) -> bool:
        """False if files of these entries were deleted. A damaged entry is then removed."""
        intact = True
        for entry, descriptor in self._held:
            if not is_still_at(descriptor, entry.folder / RECORD):
                intact = False
            elif every_file and not entry.is_complete():
                intact = False
                discard(entry.folder)
        return intact

    def _build(self, folder: Path, build: Callable[[Path], Notes]) -> CacheEntry:
        with scratch(self.cache) as temporary:
            draft = temporary / "entry"
            make_folders(draft / "root")
            notes = build(draft / "root")
            self.check()
            shared = folder.parent.name == CacheKind.ENVIRONMENT
            files, size = CacheEntry.measure(draft / "root", shared=shared)
            if files < notes.pop("files", 0):
                raise LostError(CACHE_DELETED)
            check_not_deleted(temporary)
            (draft / RECORD).write_text(json.dumps({"files": files, "size": size, "notes": notes}))
            descriptor = try_lock(draft / RECORD, shared=True)
            if descriptor is None:
                raise LostError(CACHE_DELETED)
            entry = CacheEntry(folder, files, size, notes)
            self._held.append((entry, descriptor))
            folder.parent.mkdir(exist_ok=True)
            discard(folder)  # the remains of one that was half deleted
            draft.rename(folder)
        self.has_built = True
        return entry


def _last_uses(entries: list[CacheEntry]) -> list[tuple[int, CacheEntry | Path]]:
    """When each entry was last used. A wheel counts as used whenever its environments are."""
    used = Counter[str]()
    for entry in entries:
        with contextlib.suppress(OSError):
            when = (entry.folder / RECORD).stat().st_mtime_ns
            for name in (entry.folder.name, *entry.notes.get("wheels", ())):
                used[name] = max(used[name], when)
    return [(used[entry.folder.name], entry) for entry in entries]


def _files_in(*folders: Path) -> dict[Path, os.stat_result]:
    files = {}
    for parent, _, names in (step for folder in folders for step in os.walk(folder)):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(OSError):
                files[path] = path.lstat()
    return files


def _size(files: dict[Path, os.stat_result]) -> int:
    return sum(status.st_size for status in files.values())


@ttl_cache(ttl=60)
def _size_of_small(cache: Path) -> int:
    """Remembered, since there may be a hundred thousand and every build asks."""
    return _size(_files_in(*(cache / name for name in _SMALL)))
