"""Lists the files and the functions in which two wheels differ, and writes their diff."""

import difflib
import filecmp
import re
from collections.abc import Iterable, Iterator

from bisectrix.changes.source import Module, changed_functions
from bisectrix.changes.wheels.unpacked import UnpackedWheel, kind_of
from bisectrix.model.facts import ChangedFile, ChangedFunction, FileKind, WheelChanges
from bisectrix_runner.obstacles import CancelFlag, stop_if_cancelled

_MAX_PARSED_BYTES = 64 << 20  # for one question
_MAX_DIFF_LINES, _MAX_LINE = 200, 400
_MAX_COMPARED_LINES = 20_000  # difflib is quadratic at worst
_HUNK = re.compile(r"@@ -(\d+)(,\d+)? \+(\d+)(,\d+)? @@")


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
    old: UnpackedWheel, new: UnpackedWheel, paths: Iterable[str], cancel: CancelFlag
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


def diff_of(old: UnpackedWheel, new: UnpackedWheel, parts: Iterable[str], error: str) -> str:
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


def _hunks(old: UnpackedWheel, new: UnpackedWheel, part: str) -> list[list[str]]:
    path, _, name = part.partition(":")
    (before, old_start), (after, new_start) = (_lines(side, path, name) for side in (old, new))
    hunks: list[list[str]] = []
    for line in list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]:
        if at := _HUNK.match(line):
            places = (
                f"-{int(at[1]) + old_start}{at[2] or ''} +{int(at[3]) + new_start}{at[4] or ''}"
            )
            hunks.append([f"@@ {places} @@ {name}".rstrip()])
        else:
            hunks[-1].append(line)
    return hunks


def _lines(wheel: UnpackedWheel, path: str, name: str) -> tuple[list[str], int]:
    """Of the file or the function, and how many lines of the file come before them."""
    content = wheel.source(path) or b""
    if kind_of(path) is FileKind.LIBRARY or b"\0" in content:
        return [], 0
    text, start = content.decode(errors="replace"), 0
    if name and (module := Module.parse(content)):
        text, start = module.source_of(name), (module.extent_of(name) or range(1, 1)).start - 1
    return text.splitlines()[:_MAX_COMPARED_LINES], start
