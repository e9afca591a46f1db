"""A program that installs conda packages into a folder.

It has a process of its own so that it can be cancelled, and so that the 150 MB that the repodata
takes go back to the system.
"""

import asyncio
import json
import os
from pathlib import Path
from typing import Any

import rattler
from rattler.exceptions import SolverError

NO_SOLUTION = 3
# What is built for an old glibc runs in every base. A newer one is tried only if it must be.
_GLIBCS = ("2.17", "2.28", "2.34")


class Downloads(rattler.InstallerReporter):
    def __init__(self, total: int) -> None:
        self._total = total
        self._done: dict[int, int] = {}
        self._told = 0

    def on_download_start(self, cache_entry: int) -> int:
        self._done[number := len(self._done)] = 0
        return number

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._done[download_idx] = progress
        done = sum(self._done.values())
        if done - self._told > self._total // 50:
            self._told = done
            print(f"progress {done}/{self._total}", flush=True)


async def solve(request: dict[str, Any], gateway: rattler.Gateway, glibc: str) -> list[Any]:
    system = {"__glibc": glibc, "__unix": "0", "__linux": "5.15"}
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in system.items()
    ]
    try:
        return await rattler.solve(
            [request["channel"]], request["specs"], gateway, virtual_packages=virtual
        )
    except SolverError:
        return []


async def install(request: dict[str, Any]) -> int:
    gateway = rattler.Gateway(request["repodata"])
    for glibc in _GLIBCS:
        if records := await solve(request, gateway, glibc):
            break
    else:
        return NO_SOLUTION
    await rattler.install(
        records,
        request["folder"],
        alternative_target_prefix=request["inside"],
        cache_dir=Path("packages").absolute(),
        execute_link_scripts=False,
        show_progress=False,
        client=rattler.Client.default_client(),
        reporter=Downloads(sum(record.size or 0 for record in records)),  # type: ignore[abstract]
    )
    versions = {record.name.normalized: str(record.version) for record in records}
    Path("versions.json").write_text(json.dumps(versions))
    return 0


if __name__ == "__main__":
    try:
        status = asyncio.run(install(json.loads(Path("request.json").read_text())))
    except Exception as error:
        print(error, flush=True)
        status = 1
    os._exit(status)  # rattler's threads can crash an orderly shutdown
