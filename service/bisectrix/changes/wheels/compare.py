"""Lists the files and the functions in which two wheels differ, and writes their diff."""

import difflib
import filecmp
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from bisectrix.changes.source import Module, ReadSource, changed_functions, lines_of
from bisectrix.changes.wheels.unpacked import UnpackedWheel, is_library
from bisectrix.model.facts import FORMERLY, ChangedFunction, WheelChanges
from bisectrix_runner.obstacles import CancelFlag, stop_if_cancelled

_MAX_PARSED_BYTES = 64 << 20  # for one question
_MAX_DIFF_LINES, _MAX_LINE = 200, 400
_MAX_COMPARED_LINES = 20_000  # difflib is quadratic at worst
_MOST_CALLS_DEEP, _MOST_DEFINING = 3, 8
_HUNK = re.compile(r"@@ -(\d+)(,\d+)? \+(\d+)(,\d+)? @@")
_DEFINED = re.compile(rb"(?:def|class) +(\w+)")


class Comparison:
    """Of two wheels, or of a commit and its parent."""

    def __init__(self, read_old: ReadSource, read_new: ReadSource, cancel: CancelFlag) -> None:
        self._readers, self._cancel = (read_old, read_new), cancel

    def functions(self, paths: Iterable[str]) -> list[ChangedFunction]:
        parsed, found = 0, list[ChangedFunction]()
        for path in paths:
            stop_if_cancelled(self._cancel)
            sources = self._versions(path)
            parsed += sum(len(source or b"") for source in sources)
            if parsed > _MAX_PARSED_BYTES:
                break
            before, after = map(Module.parse, sources)
            if before and after:
                found += (
                    ChangedFunction(path, name, before.extent_of(name), after.extent_of(name))
                    for name in changed_functions(before, after)
                )
        return found

    def diff(self, parts: Iterable[str], error: str) -> str:
        """A unified diff. Of a long one, the hunks that have most words of the error are kept."""
        hunks = [(part.partition(":")[0], hunk) for part in parts for hunk in self._hunks(part)]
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

    def _hunks(self, part: str) -> list[list[str]]:
        path, _, name = part.partition(":")
        before, after = (_lines(content or b"", path, name) for content in self._versions(path))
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

    def _versions(self, path: str) -> list[bytes | None]:
        return [read(path) for read in self._readers]


class WheelComparison(Comparison):
    def __init__(
        self, package: str, old: UnpackedWheel, new: UnpackedWheel, cancel: CancelFlag
    ) -> None:
        super().__init__(old.source, new.source, cancel)
        self.package, self.old, self.new = package, old, new
        self._changes: WheelChanges | None = None

    def changes(self) -> WheelChanges:
        if not self._changes:
            old, new = self.old, self.new
            sizes = old.sizes | new.sizes
            paths = tuple(sorted(filter(self._differs, sizes)))
            libraries = [*filter(is_library, paths)]
            self._changes = WheelChanges(
                paths,
                sources=tuple(path for path in paths if path.endswith(".py")),
                data=tuple(p for p in paths if not (p.endswith(".py") or is_library(p))),
                libraries=tuple(p for p in libraries if p in old.sizes and p in new.sizes),
                library_bytes=sum(sizes[path] for path in libraries),
                has_compiled_modules=bool(old.compiled_modules or new.compiled_modules),
            )
        return self._changes

    def files_defining(self, name: str) -> list[str]:
        """The changed files that define it in either wheel, if few do. It may be `Class.method`."""
        names = set(name.split("."))
        found = [
            path
            for path in self.changes().sources
            if any(names <= _defined(source) for source in self._versions(path))
        ]
        return found if len(found) <= _MOST_DEFINING else []

    def new_helpers(self, parts: Sequence[str]) -> tuple[str, ...]:
        """The functions that only the new wheel has, and that these have come to use."""
        found: list[str] = []
        for _ in range(_MOST_CALLS_DEEP):
            parts = [one for one in self._taken_up(parts) if one not in found]
            found += parts
        return tuple(found)

    def built_from(self) -> str | None:
        """The commit that the new wheel names, if it is a nightly."""
        found = re.search(r"git_version\W+([0-9a-f]{40})", self.new.version_py(self.package))
        return found and found[1]

    def _differs(self, path: str) -> bool:
        old, new = self.old.file(path), self.new.file(path)
        return not (old and new and filecmp.cmp(old, new, shallow=False))

    def _taken_up(self, parts: Sequence[str]) -> Iterator[str]:
        dropped, taken_up = set[str](), set[str]()
        for path, _, name in (part.partition(":") for part in parts if ":" in part):
            before, after = map(Module.parse, self._versions(path))
            if before and after:
                dropped |= before.names_used_by(name) - after.names_used_by(name)
                taken_up |= after.names_used_by(name) - before.names_used_by(name)

        def only_in(module: Module, other: Module, wanted: set[str]) -> list[str]:
            names = module.definitions.keys() - other.definitions.keys()
            return sorted(name for name in names if name.rpartition(".")[2] in wanted)

        for path in self.changes().sources if taken_up else ():
            had, has = map(_defined, sources := self._versions(path))
            before, after = (Module.parse(x if (has - had) & taken_up else None) for x in sources)
            if before and after:
                gone = {before.source_of(one): one for one in only_in(before, after, dropped)}
                for name in only_in(after, before, taken_up):
                    alike = difflib.get_close_matches(after.source_of(name), gone, 1, 0)
                    yield f"{path}:{name}{FORMERLY}{gone[alike[0]] if alike else ''}"


def _defined(source: bytes | None) -> set[str]:
    """Without parsing, since a wheel may have thousands of changed files."""
    return {name.decode() for name in _DEFINED.findall(source or b"")}


def _lines(content: bytes, path: str, name: str) -> dict[int, str]:
    """Of the file or the function, by their number. Docstrings would push the code out of view."""
    if is_library(path) or b"\0" in content:
        return {}
    module = Module.parse(content) if path.endswith(".py") else None
    lines = module.lines if module else content.decode(errors="replace").splitlines()
    numbers: Iterable[int] = range(1, len(lines) + 1) if content else ()
    if module and name:
        numbers = (number for node in module.nodes_of(name) for number in lines_of(node))
    code = (number for number in numbers if not module or number not in module.docstring_lines)
    return {n: lines[n - 1].removesuffix("\n") for n in islice(code, _MAX_COMPARED_LINES)}
