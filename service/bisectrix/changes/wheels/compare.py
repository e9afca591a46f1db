"""Lists the files and the functions in which two wheels differ, and writes their diff."""

import difflib
import filecmp
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from bisectrix.changes.source import Module, changed_functions, lines_of
from bisectrix.changes.wheels.unpacked import UnpackedWheel, kind_of
from bisectrix.model.facts import FORMERLY, ChangedFile, ChangedFunction, FileKind, WheelChanges
from bisectrix_runner.obstacles import CancelFlag, stop_if_cancelled

_MAX_PARSED_BYTES = 64 << 20  # for one question
_MAX_DIFF_LINES, _MAX_LINE = 200, 400
_MAX_COMPARED_LINES = 20_000  # difflib is quadratic at worst
_MOST_CALLS_DEEP, _MOST_DEFINING = 3, 8
_HUNK = re.compile(r"@@ -(\d+)(,\d+)? \+(\d+)(,\d+)? @@")
_DEFINED = re.compile(rb"(?:def|class) +(\w+)")


class Sources(Protocol):
    """A wheel, or a commit."""

    def source(self, path: str) -> bytes | None: ...


def compare(old: UnpackedWheel, new: UnpackedWheel) -> WheelChanges:
    def differs(path: str) -> bool:
        return old.sizes.get(path) != new.sizes.get(path) or not filecmp.cmp(
            old.folder / path, new.folder / path, shallow=False
        )

    sizes = old.sizes | new.sizes
    files = tuple(
        ChangedFile(path, kind_of(path), sizes[path], path in old.sizes and path in new.sizes)
        for path in sorted(filter(differs, sizes))
    )
    return WheelChanges(files, bool(old.compiled_modules or new.compiled_modules))


def functions_in(
    old: Sources, new: Sources, paths: Iterable[str], cancel: CancelFlag
) -> Iterator[ChangedFunction]:
    parsed = 0
    for path in paths:
        stop_if_cancelled(cancel)
        sources = old.source(path), new.source(path)
        parsed += sum(len(source or b"") for source in sources)
        if parsed > _MAX_PARSED_BYTES:
            return
        before, after = map(Module.parse, sources)
        if before and after:
            for name in changed_functions(before, after):
                yield ChangedFunction(path, name, before.extent_of(name), after.extent_of(name))


def files_defining(old: Sources, new: Sources, name: str, paths: Sequence[str]) -> list[str]:
    """Nothing for a name that many files have."""
    names = set(name.split("."))
    found = [path for path in paths if any(names <= _defined(x.source(path)) for x in (old, new))]
    return found if len(found) <= _MOST_DEFINING else []


def _defined(source: bytes | None) -> set[str]:
    """Without parsing, since a wheel may have thousands of changed files."""
    return {name.decode() for name in _DEFINED.findall(source or b"")}


def new_helpers(
    old: Sources, new: Sources, parts: Sequence[str], paths: Sequence[str]
) -> list[str]:
    """The functions of these files that are new, and that the parts have come to use."""
    found: list[str] = []
    for _ in range(_MOST_CALLS_DEEP):
        parts = [one for one in _taken_up(old, new, parts, paths) if one not in found]
        found += parts
    return found


def _taken_up(old: Sources, new: Sources, parts: Sequence[str], paths: Sequence[str]) -> list[str]:
    dropped, taken_up, found = set[str](), set[str](), []
    for path, _, name in (part.partition(":") for part in parts):
        before, after = (Module.parse(side.source(path) if name else None) for side in (old, new))
        if before and after:
            dropped |= before.names_used_by(name) - after.names_used_by(name)
            taken_up |= after.names_used_by(name) - before.names_used_by(name)

    def only_in(module: Module, other: Module, wanted: set[str]) -> list[str]:
        names = module.definitions.keys() - other.definitions.keys()
        return sorted(name for name in names if name.rpartition(".")[2] in wanted)

    for path in paths if taken_up else ():
        sources = old.source(path), new.source(path)
        had, has = map(_defined, sources)
        before, after = (Module.parse(one if (has - had) & taken_up else None) for one in sources)
        if before and after:
            gone = {before.source_of(one): one for one in only_in(before, after, dropped)}
            for name in only_in(after, before, taken_up):
                alike = difflib.get_close_matches(after.source_of(name), gone, 1, 0)
                found.append(f"{path}:{name}{FORMERLY}{gone[alike[0]] if alike else ''}")
    return found


def diff_of(old: Sources, new: Sources, parts: Iterable[str], error: str) -> str:
    """A unified diff. Of a long one, the hunks that have most words of the error are kept."""
    hunks = [(part.partition(":")[0], hunk) for part in parts for hunk in _hunks(old, new, part)]
    words = set(re.findall(r"\w*(?:_|[a-z][A-Z])\w*|(?<=')\w+(?=')", error))

    def relevance(number: int) -> int:
        changed = "".join(line for line in hunks[number][1] if line[0] in "+-")
        return len(words.intersection(re.findall(r"\w+", changed)))

    kept, room = {}, _MAX_DIFF_LINES
    for number in sorted(range(len(hunks)), key=relevance, reverse=True):
        if room > 0:
            kept[number] = hunks[number][1][:room]
            room -= len(kept[number])
    lines, last_path = [], None
    for number in sorted(kept):
        if (path := hunks[number][0]) != last_path:
            lines += [f"--- a/{path}", f"+++ b/{path}"]
        lines += kept[number]
        last_path = path
    if left_out := sum(len(hunk) for _, hunk in hunks) - sum(map(len, kept.values())):
        lines.append(f"... and {left_out} more lines")
    return "".join(f"{line[:_MAX_LINE]}\n" for line in lines)


def _hunks(old: Sources, new: Sources, part: str) -> list[list[str]]:
    path, _, name = part.partition(":")
    before, after = (_lines(side, path, name) for side in (old, new))
    starts = [*before, 0], [*after, 0]
    hunks: list[list[str]] = []
    diff = difflib.unified_diff([*before.values()], [*after.values()], lineterm="", n=2)
    for line in list(diff)[2:]:
        if at := _HUNK.match(line):
            first, second = starts[0][int(at[1]) - 1], starts[1][int(at[3]) - 1]
            places = f"-{first}{at[2] or ''} +{second}{at[4] or ''}"
            hunks.append([f"@@ {places} @@ {name.partition(FORMERLY)[0]}".rstrip()])
        else:
            hunks[-1].append(line)
    return hunks


def _lines(side: Sources, path: str, name: str) -> dict[int, str]:
    """Of the file or the function, by their number. Docstrings would push the code out of view."""
    content = side.source(path) or b""
    if kind_of(path) is FileKind.LIBRARY or b"\0" in content:
        return {}
    module = Module.parse(content) if kind_of(path) is FileKind.PYTHON else None
    lines = module.lines if module else content.decode(errors="replace").splitlines()
    numbers: Iterable[int] = range(1, len(lines) + 1) if content else ()
    if module and name:
        numbers = (number for node in module.nodes_of(name) for number in lines_of(node))
    code = (number for number in numbers if not module or number not in module.docstring_lines)
    return {n: lines[n - 1].removesuffix("\n") for n in islice(code, _MAX_COMPARED_LINES)}
