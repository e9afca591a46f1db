"""Lists the names that Python code defines, imports and uses."""

import ast
import builtins
from dataclasses import dataclass, field

_BUILT_IN = {*dir(builtins), "__file__", "__builtins__", "__class__", "exit", "quit"} - {"_"}


@dataclass
class Names:
    used: dict[str, None] = field(default_factory=dict)  # an ordered set
    bound: set[str] = field(default_factory=set)  # in any scope
    imports: dict[str, str] = field(default_factory=dict)  # the statement behind each name
    has_star: bool = False
    members: dict[str, list[str]] = field(default_factory=dict)  # the attributes used on each name

    @property
    def free(self) -> list[str]:
        """Those that are used and never defined."""
        return [name for name in self.used if name not in self.bound and name not in _BUILT_IN]


def names_of(tree: ast.AST) -> Names:
    names = Names()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id=name), attr=member):
                names.members.setdefault(name, []).append(member)
            case ast.Name(id=name, ctx=ast.Load()):
                names.used[name] = None
            case ast.Name(id=name) | ast.arg(arg=name) | ast.ClassDef(name=name):
                names.bound.add(name)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                names.bound.add(name)
            case ast.ExceptHandler(name=str(name)) | ast.MatchMapping(rest=str(name)):
                names.bound.add(name)
            case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                names.bound.add(name)
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                for alias in aliases:
                    name = alias.asname or alias.name.partition(".")[0]
                    names.imports[name] = f"{origin}import {ast.unparse(alias)}"
                    names.has_star |= name == "*"
    names.bound |= names.imports.keys()
    return names
