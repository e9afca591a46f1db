"""Finds the oldest Python that has the syntax and the standard names that a script uses."""

import ast
from collections.abc import Iterator

from bisectrix.inputs.script.syntax import dotted, holds
from bisectrix.knowledge.tables import table

_SINCE = {name: int(minor) for minor, new in table("pythons")["new_names"].items() for name in new}
_NEW_SYNTAX = {ast.NamedExpr: 8, ast.Match: 10, ast.TryStar: 11}
_GENERIC_BUILTINS = ("dict", "frozenset", "list", "set", "tuple", "type")


def oldest_minor(tree: ast.Module) -> int:
    """The Y of Python 3.Y, or 0 if any Python may do."""
    return max((minor for node in ast.walk(tree) for minor in _needs(node)), default=0)


def _needs(node: ast.AST) -> Iterator[int]:
    yield _NEW_SYNTAX.get(type(node), 0)
    match node:
        case ast.Import(names=aliases):
            yield from (_SINCE.get(alias.name, 0) for alias in aliases)
        case ast.ImportFrom(module=str(module), names=aliases):
            yield _SINCE.get(module, 0)
            yield from (_SINCE.get(f"{module}.{alias.name}", 0) for alias in aliases)
        case ast.Attribute(value=owner, attr=name):
            yield _SINCE.get(f".{name}", 0)
            yield _SINCE.get(dotted(node), 0) if isinstance(owner, ast.Name) else 0
        case ast.arguments(posonlyargs=[_, *_]):
            yield 8
        case ast.FormattedValue(conversion=114):  # !r, which is also all that f"{x=}" leaves
            yield 8
        case ast.Subscript(value=ast.Name(id=name)) if name in _GENERIC_BUILTINS:
            yield 9
        case ast.BinOp(op=ast.BitOr(), right=ast.Constant(value=None)):
            yield 10
    if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
        yield 10 * holds(annotation, ast.BitOr)
