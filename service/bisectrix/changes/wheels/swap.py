"""Makes the files that are laid over a wheel, the host, to swap code into it or to trace it."""

import ast
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from bisectrix.changes.graft import Graft
from bisectrix.changes.source import Module, ReadSource
from bisectrix.changes.wheels.unpacked import UnpackedWheel, is_library
from bisectrix.model.errors import BisectrixError
from bisectrix.model.facts import FORMERLY

# By path in site-packages: the content, or a file that has it. None hides the host's file.
Files = dict[str, bytes | Path | None]

_HOOKS = Path(__file__).parents[1]
_MOST_LENDERS = 50  # other files that are parsed for the helpers that a swap imports


class CannotSwap(BisectrixError):
    """These two versions cannot be joined. Others may."""


def swapped(host: UnpackedWheel, donor: UnpackedWheel, parts: Sequence[str]) -> Files:
    """With no parts, it changes only what every swap of Python code changes."""
    whole = [part for part in parts if ":" not in part]
    files = with_functions(host, parts, donor.source) | {path: donor.file(path) for path in whole}
    if any(map(is_library, whole)):
        # The libraries that a wheel bundles have a hash in their names.
        needed = filter(is_library, donor.sizes)
        return {path: donor.file(path) for path in needed if path not in host.sizes} | files
    _add_missing_modules(files, host, donor)
    return from_source(host) | files


def with_functions(host: UnpackedWheel, parts: Iterable[str], read_donor: ReadSource) -> Files:
    names = defaultdict(list)
    for path, _, name in (part.partition(":") for part in parts if ":" in part):
        names[path].append(name)

    def versions(path: str) -> tuple[Module, Module] | None:
        ours, theirs = Module.parse(host.source(path)), Module.parse(read_donor(path))
        return (ours, theirs) if ours and theirs else None

    grafts: dict[str, Graft] = {}
    try:
        for path, its_names in names.items():
            if not (both := versions(path)):
                raise CannotSwap(f"One version of {path} is missing or cannot be parsed.")
            ours, theirs = both
            # A helper that the donor does not have yet stays, since other code may need it.
            wanted = [name for name in its_names if FORMERLY not in name or theirs.nodes_of(name)]
            for name in wanted:
                if theirs.nodes_of(name) and ours.own_name(name) != theirs.own_name(name):
                    theirs = theirs.renamed(theirs.own_name(name), ours.own_name(name))
            if any(ours.source_of(name) != theirs.source_of(name) for name in wanted):
                grafts[path] = Graft(ours, theirs, map(ours.own_name, wanted))
        # What they import from the package's other files may be new there too.
        changed, pending = set(grafts), list(grafts)
        while pending and len(grafts) < len(names) + _MOST_LENDERS:
            for node in grafts[path := pending.pop()].imports:
                for lender in _files_of(_module_of(path, node)):
                    if lender not in grafts and lender in host.sizes and (both := versions(lender)):
                        grafts[lender] = Graft(*both)
                    if lender in grafts and grafts[lender].lend(node.names[0].name):
                        changed.add(lender)
                        pending.append(lender)
        return {path: grafts[path].content() for path in sorted(changed)}
    except (RecursionError, ValueError):
        raise CannotSwap("These functions are too deeply nested to be swapped.") from None


def from_source(host: UnpackedWheel) -> Files:
    """Hides the compiled modules, which would be imported in place of the swapped source."""
    return dict.fromkeys(host.compiled_modules)


def hooked(hook: str, arguments: Sequence[str]) -> Files:
    """Has each Python of the run start that module of this package before anything else."""
    name = f"_bisectrix_{hook}"
    return {
        f"{name}.py": _HOOKS / f"{hook}.py",
        f"{name}.json": json.dumps(arguments).encode(),
        f"zzzz-bisectrix-{hook}.pth": f"import {name}; {name}.start()\n".encode(),
    }


def _add_missing_modules(files: Files, host: UnpackedWheel, donor: UnpackedWheel) -> None:
    """Those that the swapped code imports, and that only the donor has."""
    missing = {path for path in donor.sizes.keys() - {*host.sizes, *files} if path.endswith(".py")}
    pending = [path for path in files if path.endswith(".py")]
    while pending and missing:
        content = files[path := pending.pop()]
        source = donor.source(path) if isinstance(content, Path) else content
        # Parsing is slow, and few files so much as name a missing module.
        names = {one.removesuffix(".py").removesuffix("/__init__") for one in missing}
        if source and any(name.rpartition("/")[2].encode() in source for name in names):
            for imported in missing.intersection(_imported_files(path, source)):
                missing.remove(imported)
                files[imported] = donor.file(imported)
                pending.append(imported)


def _imported_files(path: str, source: bytes) -> Iterator[str]:
    module = Module.parse(source)
    for node in ast.walk(module.tree) if module else ():
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = _module_of(path, node) if isinstance(node, ast.ImportFrom) else []
            for names in ([*start, *alias.name.split(".")] for alias in node.names):
                for count in range(len(names)):
                    yield from _files_of(names[: count + 1])


def _module_of(path: str, node: ast.ImportFrom) -> list[str]:
    """The names in the dotted path of the module that a file imports from."""
    package = PurePosixPath(path).parent.parts
    above = package[: len(package) + 1 - node.level] if node.level else ()
    return [*above, *filter(None, (node.module or "").split("."))]


def _files_of(module: list[str]) -> tuple[str, str]:
    return "/".join(module) + ".py", "/".join([*module, "__init__.py"])
