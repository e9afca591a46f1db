"""A script as statements that can be left out. What stays keeps its text."""

import ast
import builtins
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache

from bisectrix.changes.source import lines_of
from bisectrix.model.parsing import parse_python

MAX_SCRIPT_LENGTH = 50_000
_HEADER = re.compile(r"(?m)^# /// script\n(?:#.*\n)*?# ///\n")
_BLOCKS = ("body", "orelse", "finalbody")


@dataclass(frozen=True, eq=False)
class Statement:
    """One statement, or all those that share a line."""

    lines: range  # counted from 0
    blocks: tuple[tuple["Statement", ...], ...]
    uses: Set[str]  # names, without those of its blocks
    defines: Set[str]


def header_of(script: str) -> str:
    """It names what the script needs."""
    return "".join(_HEADER.findall(script)[:1])


def tree_of(script: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_python(script) if len(script) <= MAX_SCRIPT_LENGTH else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class Names:
    """How many of some statements use each name, and how many define it."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.uses = Counter(name for one in statements for name in one.uses)
        self.defines = Counter(name for one in statements for name in one.defines)

    def would_lack_one(self, lost: "Names") -> bool:
        """Then the script needs no run to know that it is broken."""
        gone = (name for name, count in lost.defines.items() if count == self.defines[name])
        return any(self.uses[n] > lost.uses[n] and not hasattr(builtins, n) for n in gone)


def within(statements: Sequence[Statement], removed: Set[Statement]) -> list[Statement]:
    """Those that are not removed, in the script's order, each before those inside it."""
    found, pending = [], list(reversed(statements))
    while pending:
        if (statement := pending.pop()) not in removed:
            found.append(statement)
            pending += reversed([one for block in statement.blocks for one in block])
    return found


@lru_cache(2)
def shrinkable(script: str) -> "ShrinkableScript | None":
    """Kept, since each step of the search goes through the whole shrinking again."""
    tree = tree_of(script)
    return ShrinkableScript(script, tree) if tree and tree.body else None


class ShrinkableScript:
    def __init__(self, script: str, tree: ast.Module) -> None:
        self._lines = script.split("\n")
        self._header = header_of(script)
        self.top = self._block(tree.body)
        self.text = lru_cache(1024)(self._text)

    def _text(self, removed: frozenset[Statement]) -> str:
        """Without comments and empty lines."""
        lines: dict[int, str] = {}
        for statement in within(self.top, removed):
            inner = {n for block in statement.blocks for one in block for n in one.lines}
            for number in (n for n in statement.lines if n not in inner):
                if not statement.blocks or self._lines[number].strip()[:1] not in ("", "#"):
                    lines[number] = self._lines[number]
            for block in statement.blocks:
                first = self._lines[block[0].lines.start]
                if all(one in removed for one in block) and not re.match(r"\s*elif\b", first):
                    lines[block[0].lines.start] = re.sub(r"\S.*", "pass", first)
        return self._header + "".join(f"{lines[number]}\n" for number in sorted(lines))

    def _block(self, body: Sequence[ast.stmt]) -> tuple[Statement, ...]:
        groups: list[list[ast.stmt]] = []
        for node in body:
            if groups and groups[-1][-1].end_lineno == node.lineno:
                groups[-1].append(node)
            else:
                groups.append([node])
        return tuple(map(self._statement, groups))

    def _statement(self, nodes: list[ast.stmt]) -> Statement:
        bodies = [body for body in _bodies_of(nodes[0]) if self._starts_a_line(body[0])]
        inner = {id(node) for body in bodies for node in body}
        uses, defines, pending = set[str](), set[str](), list[ast.AST](nodes)
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Name):
                (uses if isinstance(node.ctx, ast.Load) else defines).add(node.id)
            elif isinstance(node, ast.alias):
                defines.add(node.asname or node.name.partition(".")[0])
            else:  # a function, a class, a parameter or an `except ... as`
                defines.add(node.arg if isinstance(node, ast.arg) else getattr(node, "name", ""))
            pending += (child for child in ast.iter_child_nodes(node) if id(child) not in inner)
        lines = range(lines_of(nodes[0]).start - 1, lines_of(nodes[-1]).stop - 1)
        return Statement(lines, tuple(map(self._block, bodies)), uses, defines)

    def _starts_a_line(self, node: ast.stmt) -> bool:
        return not self._lines[node.lineno - 1][: node.col_offset].strip()


def without_unused_imports(script: str) -> str:
    """For those that share a statement with one that is needed, as in `import os, sys`."""
    tree, lines = tree_of(script), script.split("\n")
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} if tree else set()
    for node in reversed(tree.body) if tree else ():
        if isinstance(node, ast.Import | ast.ImportFrom):
            needed = [x for x in node.names if (x.asname or x.name.partition(".")[0]) in used]
            span = slice(node.lineno - 1, node.end_lineno)
            if 0 < len(needed) < len(node.names) and ";" not in "".join(lines[span]):
                node.names = needed
                lines[span] = [ast.unparse(node)]
    return "\n".join(lines)


def _bodies_of(node: ast.stmt) -> Iterator[list[ast.stmt]]:
    for owner in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield from filter(None, (getattr(owner, name, None) for name in _BLOCKS))
