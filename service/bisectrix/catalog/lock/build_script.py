"""Builds the archive in source/ into a wheel in dist/. Runs in a sandbox, on any Python from 3.6.

Beside it is backend.json, which names the archive's build backend. The sandbox is the fresh process
that PEP 517 asks for, so the backend is simply called.
"""

import importlib
import json
import os
import shutil
import sys
from operator import attrgetter
from pathlib import Path


def main() -> None:
    name, paths = json.loads(Path("backend.json").read_text())
    dist = Path("dist").absolute()
    dist.mkdir()
    shutil.unpack_archive(str(next(Path("source").iterdir())), "unpacked")
    folders = [path for path in Path("unpacked").iterdir() if path.is_dir()]
    os.chdir(folders[0] if len(folders) == 1 else "unpacked")
    sys.path[:0] = [str(Path(path).resolve()) for path in paths]
    module, _, attribute = name.partition(":")
    backend = importlib.import_module(module)
    if attribute:
        backend = attrgetter(attribute)(backend)
    backend.build_wheel(str(dist), None, None)


if __name__ == "__main__":
    main()
