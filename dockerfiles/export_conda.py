"""Installs each list of conda packages in the given JSON file into a folder of its own."""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler


async def install(channel, folders, links):
    # The base may be far older than this stage, so ask for builds that run on an old glibc.
    system = {"__glibc": "2.17", "__unix": "0", "__linux": "5.15"}
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in system.items()
    ]
    for folder, specs in folders.items():
        try:
            records = await rattler.solve([channel], specs, virtual_packages=virtual)
        except rattler.exceptions.SolverError:
            records = await rattler.solve(
                [channel], specs, virtual_packages=rattler.VirtualPackage.detect()
            )
        await rattler.install(records, folder, show_progress=False)
    for link, target in links.items():
        Path(link).parent.mkdir(parents=True, exist_ok=True)
        Path(link).symlink_to(target)


asyncio.run(install(**json.loads(Path(sys.argv[1]).read_text())))
os._exit(0)  # rattler's threads can crash an orderly shutdown
