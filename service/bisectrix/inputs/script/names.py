"""Lists the names that Python code defines, imports and uses."""

import ast
import builtins
from dataclasses import dataclass, field

from bisectrix.inputs.script.syntax import dotted

_BUILT_IN = {*dir(builtins), "__file__", "__builtins__", "__class__", "exit", "quit"} - {"_"}
Function = ast.FunctionDef | ast.AsyncFunctionDef
_DEFINES = Function | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar


@dataclass
class Names:
    used: dict[str, None] = field(default_factory=dict)  # an ordered set
    bound: set[str] = field(default_factory=set)  # in any scope
    imports: dict[str, str] = field(default_factory=dict)  # the statement behind each name
    origins: dict[str, str] = field(default_factory=dict)  # and the dotted name behind it
    modules: list[str] = field(default_factory=list)  # that it imports, or imports from
    stars: list[str] = field(default_factory=list)  # those of which it imports everything
    members: dict[str, list[str]] = field(default_factory=dict)  # the attributes used on each name

    @property
    def free(self) -> list[str]:
        """Those that are used and never defined."""
        return [name for name in self.used if name not in self.bound and name not in _BUILT_IN]

    @property
    def defined(self) -> set[str]:
        return self.bound - self.imports.keys()

    def in_full(self, node: ast.AST) -> str:
        """`numpy.ones` for `np.ones`."""
        first, dot, rest = dotted(node).partition(".")
        return self.origins.get(first, first) + dot + rest


def names_of(tree: ast.AST | None) -> Names:
    names = Names()
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.Attribute(value=ast.Name(id=name), attr=member):
                names.members.setdefault(name, []).append(member)
            case ast.Name(id=name, ctx=ast.Load()):
                names.used[name] = None
            case ast.Name(id=name) | ast.arg(arg=name) | ast.MatchMapping(rest=str(name)):
                names.bound.add(name)
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                module = getattr(node, "module", None)
                origin = f"from {module} " if isinstance(node, ast.ImportFrom) else ""
                for alias in aliases:
                    name = alias.asname or alias.name.partition(".")[0]
                    names.imports[name] = f"{origin}import {ast.unparse(alias)}"
                    names.modules.append(module or alias.name)
                    names.stars += [module or "."] * (name == "*")
                    if origin or alias.asname:
                        names.origins[name] = f"{module}.{alias.name}" if origin else alias.name
            case _ if isinstance(node, _DEFINES) and node.name:
                names.bound.add(node.name)
    names.bound |= names.imports.keys()
    return names
