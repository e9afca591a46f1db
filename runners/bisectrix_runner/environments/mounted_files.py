"""Keeps the files of tasks' mounts in the cache, each under its SHA-256.

They are plain files and not cache entries, since one task can have thousands. A file is in use
while it has another hard link, and its ctime says when it was last linked or unlinked.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from bisectrix_runner.contract import MountedFile, OnProgress, Progress, Stage, content_key
from bisectrix_runner.environments.cache import FILES, Lease
from bisectrix_runner.environments.downloads import CHUNK_BYTES, read_url, save
from bisectrix_runner.environments.entries import link_file
from bisectrix_runner.locks import exclusively
from bisectrix_runner.obstacles import LostError, UnrunnableError

# Gives the chunks of each file in turn.
Download = Callable[[list[MountedFile]], Iterable[Iterable[bytes]]]


def _from_their_urls(files: list[MountedFile]) -> Iterable[Iterable[bytes]]:
    return (read_url(one.url, one.path) for one in files)


def fetch_files(
    files: Iterable[MountedFile],
    group: str,
    folder: Path,
    lease: Lease,
    on_progress: OnProgress,
    download: Download = _from_their_urls,
) -> None:
    """Links each file to `folder/<sha256>`, after downloading those that the cache lacks."""

    def report(file: MountedFile, done: int) -> None:
        if done > CHUNK_BYTES:  # not for each of a thousand small files
            on_progress(Progress(Stage.DOWNLOADING, file.path, done))

    wanted = {one.sha256: one for one in files if one.sha256 is not None}
    store, missing = lease.cache / FILES, {}
    # The runs of a job mount the same files, so they take turns and each file comes once.
    with exclusively(lease.cache / "locks" / f"files-{content_key(group)}", lease.cancel):
        store.mkdir(exist_ok=True)
        for sha256, file in wanted.items():
            if not re.fullmatch("[0-9a-f]{64}", sha256):
                reason = f"The SHA-256 of {file.path} is {sha256!r}. Give 64 lower-case hex digits."
                raise UnrunnableError(reason)
            try:
                link_file(store / sha256, folder / sha256)
            except FileNotFoundError:
                missing[sha256] = file
        for sha256, chunks in zip(missing, download([*missing.values()]), strict=True):
            file, draft = missing[sha256], folder / "draft"
            if save(chunks, draft, lease, partial(report, file)) != sha256:
                reason = (
                    f"The file for {file.path} does not have the hash {sha256[:12]}. Try again."
                )
                raise LostError(reason)
            draft.chmod(0o555)  # a mount does not say which of its files are programs
            link_file(draft, folder / sha256)
            draft.replace(store / sha256)
