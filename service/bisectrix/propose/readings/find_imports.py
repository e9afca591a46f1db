"""Prints the imports that define some names, by searching the installed packages.

It runs in a sandbox, on Pythons from 3.6, with a call of `print_imports` added at its end.
"""

import contextlib
import importlib
import io
import pkgutil
import sys
import time
import types
from typing import Any, Dict, Iterator, List, Optional

_SECONDS = 40  # of importing; some packages have thousands of modules
_DEPTH = 4
_NOT_PUBLIC = ("test", "_", "setup", "conftest", "bench", "example", "this", "plugins")


def _imported(name: str) -> Any:
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return importlib.import_module(name)
    except BaseException:  # a module may lack an optional dependency, or exit
        return None


def _has(owner: Any, names: List[str]) -> bool:
    try:
        return all(hasattr(owner, name) for name in names)
    except Exception:
        return False


def _modules(packages: List[str]) -> Iterator[Any]:
    """The public ones, shallowest first: that is where a package exports its names."""
    level, deadline = packages, time.monotonic() + _SECONDS
    for _ in range(_DEPTH):
        below: List[str] = []
        for name in level:
            module = _imported(name) if time.monotonic() < deadline else None
            if module is not None:
                yield name, module
                parts = (part[1] for part in pkgutil.iter_modules(getattr(module, "__path__", [])))
                below += [name + "." + part for part in parts if not part.startswith(_NOT_PUBLIC)]
        level = below


def _import_from(path: str, module: Any, name: str, attributes: List[str]) -> Optional[str]:
    value = getattr(module, name) if _has(module, [name]) else module
    # A submodule that happens to have the name is no value.
    is_value = attributes or not isinstance(value, types.ModuleType)
    if value is not module and is_value and _has(value, attributes):
        return f"from {path} import {name}"
    # An alias starts as some part of its module's name does: so for seaborn.objects.
    is_alias = name.islower() and any(part[0] == name[0] for part in path.split("."))
    if attributes and is_alias and _has(module, attributes):
        return f"import {path}" if path == name else f"import {path} as {name}"
    return None


def print_imports(
    wanted: Dict[str, List[str]], packages: List[str], stars: List[str], published: List[str]
) -> None:
    """`wanted` gives the attributes used on each name; `stars` are imported whole already.

    A name that is not found, and that a well-known package is `published` under, is that package.
    """
    for module in filter(None, map(_imported, stars)):
        exported = getattr(module, "__all__", dir(module))
        wanted = {name: used for name, used in wanted.items() if name not in exported}
    for path, module in _modules(packages) if wanted else ():
        for name in list(wanted):
            line = _import_from(path, module, name, wanted[name])
            if line:
                sys.stdout.write(line + "\n")
                del wanted[name]
        if not wanted:
            break
    sys.stdout.writelines(f"import {name}\n" for name in published if name in wanted)
