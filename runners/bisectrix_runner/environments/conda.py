"""Installs Pythons, compilers and bubblewrap from conda-forge into the cache."""

import json
import os
import re
import sys
from pathlib import Path

from bisectrix_runner.contract import content_key
from bisectrix_runner.environments import recipes
from bisectrix_runner.environments.cache import REPODATA, Lease
from bisectrix_runner.environments.entries import CacheEntry, CacheKind, Notes
from bisectrix_runner.environments.run_tool import run_tool
from bisectrix_runner.launch import PYTHON, BindMount, Layer, Python
from bisectrix_runner.obstacles import LostError, UnbuildableError, tail_of
from bisectrix_runner.scratch import scratch

_NO_SOLUTION = 3
_PROGRESS = re.compile(r"progress (\d+)/(\d+)\s")
# conda's bytecode is stale for the modules that start Python, which every run loads twice.
_WARM_UP = (
    "import ctypes, encodings.ascii, encodings.latin_1, importlib.machinery, importlib.util, json,"
    " os, re, resource, select, site, subprocess, traceback, typing, warnings"
)


def conda_python(version: str, lease: Lease) -> Python:
    entry = from_conda(recipes.python(version), lease, CacheKind.PYTHON)
    layer = Layer(mounts=(BindMount(entry.root, PYTHON),))
    return Python(entry.notes["python"], entry.root / "bin/python3", f"{PYTHON}/bin/python3", layer)


def from_conda(
    recipe: recipes.Recipe, lease: Lease, kind: CacheKind = CacheKind.TOOL
) -> CacheEntry:
    """The entry's notes are the versions of its packages."""
    title, channel = recipe.title, lease.config.conda_channel

    def on_output(text: str) -> None:
        for done, total in _PROGRESS.findall(text)[-1:]:
            lease.downloading(title, int(total), int(done))

    def build(root: Path) -> Notes:
        request = {
            "channel": str(Path(channel).absolute()) if channel.startswith(".") else channel,
            "specs": recipe.specs,
            "folder": str(root),
            "inside": recipe.inside,
            "repodata": str(lease.cache / REPODATA),
        }
        lease.downloading(title)
        with scratch(lease.cache) as folder:
            (folder / "request.json").write_text(json.dumps(request))
            command = [sys.executable, "-P", str(Path(__file__).with_name("conda_install.py"))]
            status, output = run_tool(command, folder, os.environ, lease, on_output)
            if status == 0:
                if kind is CacheKind.PYTHON:
                    run_tool([root / "bin/python3", "-I", "-c", _WARM_UP], folder, {}, lease)
                return dict(json.loads((folder / "versions.json").read_text()))
        if status == _NO_SOLUTION:
            raise UnbuildableError(f"{channel} has no {title}. Choose another version.")
        message = tail_of(_PROGRESS.sub("", output), 300)
        raise LostError(
            f"{title} could not be fetched from {channel}: {message}. "
            "Check the network, or set BISECTRIX_CONDA_CHANNEL to a mirror."
        )

    key = content_key(channel, recipe.specs, recipe.inside)[:12]
    return lease.get(kind, re.sub(r"[^\w.]+", "-", f"{title} {key}".lower()), build)
