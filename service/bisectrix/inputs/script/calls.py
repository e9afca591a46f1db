"""Lists the calls in a script and, without running it, the texts that their arguments may be."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product

from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import dotted, keywords_of, literal, nodes_of

_MOST_TEXTS = 20
_MOST_STEPS = 200  # for one expression, since names may refer to each other in circles
_LONGEST = 300


@dataclass(frozen=True)
class Call:
    node: ast.Call
    name: str  # the function's, with its module
    constants: "Constants"

    @property
    def method(self) -> str:
        return self.name.rpartition(".")[2]

    def flag(self, keyword: str) -> object:
        return literal(keywords_of(self.node).get(keyword))

    def texts(self, position: int | None, *keywords: str) -> list[str]:
        """Of the argument that has one of these keywords, or this position."""
        values = [keyword.value for keyword in self.node.keywords if keyword.arg in keywords]
        values += [] if position is None else self.node.args[position : position + 1]
        return [text for value in values for text in self.constants.texts(value)]


def calls_in(tree: ast.Module) -> list[Call]:
    names, constants = names_of(tree), Constants(tree)
    return [Call(node, names.in_full(node.func), constants) for node in nodes_of(tree, ast.Call)]


@dataclass
class Constants:
    """Scopes are ignored: a name means what was last bound to it above, or else anywhere."""

    _tree: ast.Module
    _steps: int = 0

    @cached_property
    def _bound(self) -> dict[str, dict[int, list[ast.expr]]]:
        """By name and line: what is bound there. `self.name` and `args.name` count as `name`."""
        bound: dict[str, dict[int, list[ast.expr]]] = defaultdict(lambda: defaultdict(list))
        functions = {node.name: node for node in nodes_of(self._tree, ast.FunctionDef)}
        for node in ast.walk(self._tree):
            for name, line, value in _bindings(node, functions):
                bound[name.rpartition(".")[2]][line].append(value)
        return bound

    def texts(self, node: ast.expr) -> list[str]:
        """Those of a list or a dictionary are its items. Empty if none is known."""
        self._steps = 0
        return list(dict.fromkeys(self._texts(node)))

    def _texts(self, node: ast.expr) -> list[str]:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            return []
        parts: list[ast.expr] = []
        match node:
            case ast.Constant(value=str(text)):
                return [text] * (len(text) <= _LONGEST)
            case ast.Name(id=name) | ast.Attribute(attr=name):
                lines = self._bound.get(name, {})
                # Not the line itself, as in `model = load(model)`.
                above = max((line for line in lines if line < node.lineno), default=None)
                everywhere = (value for values in lines.values() for value in values)
                parts = lines[above] if above else list(islice(everywhere, _MOST_TEXTS))
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Dict(values=parts):
                pass
            case ast.Call(func=called, args=[value]) if dotted(called).endswith("Path"):
                parts = [value]
            case ast.FormattedValue(value=value, format_spec=None):
                parts = [value]
            case ast.IfExp(body=first, orelse=second):
                parts = [first, second]
            case ast.JoinedStr(values=pieces):
                return self._joined(pieces)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self._joined([left, right])
        return [text for part in parts[:_MOST_TEXTS] for text in self._texts(part)][:_MOST_TEXTS]

    def _joined(self, pieces: list[ast.expr]) -> list[str]:
        ways = islice(product(*map(self._texts, pieces)), _MOST_TEXTS)
        return [text for way in ways if len(text := "".join(way)) <= _LONGEST]


def _bindings(
    node: ast.AST, functions: dict[str, ast.FunctionDef]
) -> Iterator[tuple[str, int, ast.expr]]:
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            for target, value in zip(targets, values, strict=False):
                yield dotted(target), node.lineno, value
        case (
            ast.Assign(targets=[target, *_], value=value)
            | ast.AnnAssign(target=target, value=ast.expr() as value)
            | ast.For(target=target, iter=value)
        ):
            yield dotted(target), node.lineno, value
        case ast.comprehension(target=target, iter=value):
            yield dotted(target), target.lineno - 1, value
        case ast.FunctionDef(args=arguments):
            pairs = zip(reversed(arguments.args), reversed(arguments.defaults), strict=False)
            yield from ((parameter.arg, node.lineno, value) for parameter, value in pairs)
        case ast.Call(func=ast.Name(id=name)) if name in functions:
            function = functions[name]
            for parameter, value in zip(function.args.args, node.args, strict=False):
                yield parameter.arg, function.lineno, value
            yield from ((k.arg, function.lineno, k.value) for k in node.keywords if k.arg)
        case ast.Call(func=ast.Attribute(attr="parametrize"), args=[first, value, *_]):
            yield str(literal(first)), node.lineno, value
        case ast.Call(func=ast.Attribute(attr="add_argument"), args=[*_, flag]):
            name = str(literal(flag)).lstrip("-").replace("-", "_")
            yield from ((name, node.lineno, k.value) for k in node.keywords if k.arg == "default")
