"""Run in a sandbox, by any Python from 3.6: builds source/* into dist/, as PEP 517 says."""

import functools
import importlib
import os
import re
import shutil
import sys
from pathlib import Path


def main() -> None:
    dist = Path("dist").resolve()
    dist.mkdir()
    shutil.unpack_archive(str(next(Path("source").iterdir())), "unpacked")
    folders = [path for path in Path("unpacked").iterdir() if path.is_dir()]
    os.chdir(str(folders[0]) if len(folders) == 1 else "unpacked")

    # Old Pythons have no TOML parser, and these two keys are always written plainly.
    project = Path("pyproject.toml")
    text = project.read_text(encoding="utf-8") if project.exists() else ""
    named = re.search(r"""(?m)^\s*build-backend\s*=\s*["']([\w.:]+)""", text)
    paths = re.search(r"(?m)^\s*backend-path\s*=\s*\[([^]]*)", text)
    for path in re.findall(r"""["']([^"']*)["']""", paths.group(1) if paths else ""):
        sys.path.insert(0, str(Path(path).resolve()))
    if not named:
        sys.path.insert(0, str(Path.cwd()))  # a setup.py may import its own package
    module, _, attributes = (named.group(1) if named else "setuptools.build_meta").partition(":")
    names = [*filter(None, attributes.split(".")), "build_wheel"]
    functools.reduce(getattr, names, importlib.import_module(module))(str(dist))  # type: ignore[operator]


if __name__ == "__main__":
    main()
