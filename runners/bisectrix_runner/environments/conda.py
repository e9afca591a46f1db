"""Installs Pythons, compilers and bubblewrap from conda-forge into the cache."""

import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from bisectrix_runner.contract import OnProgress, Progress, Stage, content_key
from bisectrix_runner.environments.cache import REPODATA, Lease
from bisectrix_runner.environments.entries import CacheEntry, CacheKind, Notes
from bisectrix_runner.environments.run_tool import run_tool
from bisectrix_runner.obstacles import (
    FULL_DISK,
    LostError,
    UnbuildableError,
    says_disk_is_full,
    tail_of,
)
from bisectrix_runner.scratch import scratch

_NO_SOLUTION = 3
_PROGRESS = re.compile(r"progress (\d+)/(\d+)\s")


class Conda:
    def __init__(self, lease: Lease, on_progress: OnProgress) -> None:
        self._config = lease.config
        self._lease = lease
        self._on_progress = on_progress

    def get(
        self,
        kind: CacheKind,
        title: str,
        specs: Sequence[str],
        inside: str | None,
        finish: Callable[[Path], None] = lambda _: None,
    ) -> CacheEntry:
        """Installs the packages to work at the sandbox's path `inside`. Notes their versions."""

        def build(root: Path) -> Notes:
            versions = self._install(title, specs, root, inside)
            finish(root)
            return versions

        key = content_key(self._config.conda_channel, specs, inside)[:12]
        return self._lease.get(kind, re.sub(r"[^\w.]+", "-", f"{title} {key}".lower()), build)

    def _install(self, title: str, specs: Sequence[str], root: Path, inside: str | None) -> Notes:
        def on_output(text: str) -> None:
            for done, total in _PROGRESS.findall(text)[-1:]:
                self._on_progress(Progress(Stage.DOWNLOADING, title, int(done), int(total)))

        channel = self._config.conda_channel
        request = {
            "channel": str(Path(channel).absolute()) if channel.startswith(".") else channel,
            "specs": specs,
            "folder": str(root),
            "inside": inside,
            "repodata": str(self._config.cache / REPODATA),
        }
        self._on_progress(Progress(Stage.DOWNLOADING, title))
        with scratch(self._config.cache) as folder:
            (folder / "request.json").write_text(json.dumps(request))
            command = [sys.executable, "-P", str(Path(__file__).with_name("conda_install.py"))]
            status, output = run_tool(command, folder, os.environ, on_output, self._lease)
            if status == 0:
                return dict(json.loads((folder / "versions.json").read_text()))
        message = tail_of(_PROGRESS.sub("", output), 300)
        if status == _NO_SOLUTION:
            raise UnbuildableError(f"{channel} has no {title}. Choose another version.")
        if says_disk_is_full(output):
            raise LostError(FULL_DISK)
        raise LostError(
            f"{title} could not be fetched from {channel}: {message}. "
            "Check the network, or set BISECTRIX_CONDA_CHANNEL to a mirror."
        )


def checked_version(version: str, of: str) -> str:
    """Allows only numbers, since the version becomes part of a conda specification."""
    if not re.fullmatch(r"\d+(\.\d+){0,2}", version):
        raise UnbuildableError(f"{version!r} is not a version of {of}. Give numbers.")
    return version
