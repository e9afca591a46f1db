"""Finds the functions in a Python file, and tells which of them differ between two versions."""

import ast
import copy
import importlib.util
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from bisectrix.model.facts import FORMERLY
from bisectrix.model.parsing import parse_python

# A tree takes about a hundred times its source's memory. A larger file is swapped whole.
MAX_SOURCE_BYTES = 2 << 20
# Likewise past so many words, signs and line ends: at worst each takes 1 KB to parse.
_MAX_PIECES = 200_000

# A file of a wheel or a commit, by its path in site-packages. None if there is no such file.
ReadSource = Callable[[str], bytes | None]
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_BLOCKS = (ast.If, ast.Try, ast.TryStar, ast.ExceptHandler, ast.With)


@dataclass(frozen=True)
class Module:
    lines: list[str]  # each with its line end
    tree: ast.Module

    @classmethod
    def parse(cls, content: bytes | None) -> "Module | None":
        """None if it is missing, too large, or not Python that this interpreter can read."""
        if content is None or len(content) > MAX_SOURCE_BYTES:
            return None
        if len(content) > _MAX_PIECES and len(re.findall(rb"\w+|\S|\n", content)) > _MAX_PIECES:
            return None
        try:
            text = importlib.util.decode_source(content)
            with warnings.catch_warnings(action="ignore"):
                tree = parse_python(text)
        except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
            return None
        return cls([f"{line}\n" for line in text.removesuffix("\n").split("\n")], tree)

    @cached_property
    def definitions(self) -> dict[str, list[Definition]]:
        """By qualified name. A property's setter, an overload or an `else` repeats a name."""
        found = defaultdict(list)
        pending = [("", self.tree.body)]
        while pending:
            prefix, body = pending.pop()
            for node in statements_in(body):
                if isinstance(node, Definition):
                    found[prefix + node.name].append(node)
                if isinstance(node, ast.ClassDef):
                    pending.append((f"{prefix}{node.name}.", node.body))
        return dict(found)

    def text(self, node: ast.stmt) -> str:
        return "".join(self.lines[number - 1] for number in lines_of(node))

    def own_name(self, name: str) -> str:
        """Of a function's new name and its former one, the one that this version has."""
        names = name.split(FORMERLY)
        return next((one for one in names if one in self.definitions), names[0])

    def nodes_of(self, name: str) -> list[Definition]:
        return self.definitions.get(self.own_name(name), [])

    def source_of(self, name: str) -> str:
        return "".join(map(self.text, self.nodes_of(name)))

    def names_used_by(self, name: str) -> set[str]:
        nodes = (node for top in self.nodes_of(name) for node in ast.walk(top))
        return {getattr(node, "id", "") or getattr(node, "attr", "") for node in nodes} - {""}

    def renamed(self, name: str, new_name: str) -> "Module":
        old, new = (one.rpartition(".")[2] for one in (name, new_name))
        text = re.sub(rf"(?:(?<![\w.])|(?<=self\.)){old}\b", new, "".join(self.lines))
        return Module.parse(text.encode()) or self

    @cached_property
    def docstring_lines(self) -> set[int]:
        owners = [self.tree, *(node for nodes in self.definitions.values() for node in nodes)]
        texts = (one.body[0] for one in owners if ast.get_docstring(one) is not None)
        alone = (one for one in texts if not self.lines[one.lineno - 1][: one.col_offset].strip())
        return {number for node in alone for number in lines_of(node)}

    def extent_of(self, name: str) -> range | None:
        nodes = self.nodes_of(name)
        return range(lines_of(nodes[0]).start, lines_of(nodes[-1]).stop) if nodes else None

    def is_class(self, name: str) -> bool:
        return any(isinstance(node, ast.ClassDef) for node in self.definitions.get(name, ()))

    def behaviour_of(self, name: str) -> list[str]:
        """Equal for versions that differ only in layout, comments, docstrings and annotations."""
        try:
            return [_bare_dump(node) for node in self.nodes_of(name)]
        except RecursionError:
            return [self.source_of(name)]


def changed_functions(old: Module, new: Module) -> list[str]:
    """A class that only one side has counts as one function."""

    def is_changed(name: str) -> bool:
        owner = name.rpartition(".")[0]
        if old.is_class(name) and new.is_class(name):
            return False
        if owner and not (old.is_class(owner) and new.is_class(owner)):
            return False
        is_same_text = old.source_of(name) == new.source_of(name)
        return not is_same_text and old.behaviour_of(name) != new.behaviour_of(name)

    return sorted(filter(is_changed, old.definitions.keys() | new.definitions.keys()))


def statements_in(body: Sequence[ast.AST]) -> Iterator[ast.stmt]:
    """Those of one scope in their order, with those under `if`, `try` and `with`."""
    pending = list(reversed(body))
    while pending:
        node = pending.pop()
        if isinstance(node, _BLOCKS):
            pending += reversed(list(ast.iter_child_nodes(node)))
        elif isinstance(node, ast.stmt):
            yield node


def lines_of(node: ast.stmt) -> range:
    """Counted from 1, with its decorators."""
    first = min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])
    return range(first, (node.end_lineno or first) + 1)


def _bare_dump(definition: Definition) -> str:
    bare = copy.deepcopy(definition)
    for node in ast.walk(bare):
        if isinstance(node, Definition) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return ast.dump(bare)
