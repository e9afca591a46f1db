"""Runs the `await` that a notebook allows outside a function, all on one event loop."""

import ast
from collections.abc import Iterator

from bisectrix.model.parsing import parse_python

_OWN_SCOPE = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef


def with_awaits_run(code: str) -> str:
    """Each statement that waits becomes a coroutine, which sets the same names."""
    try:
        body = parse_python(code).body if "await" in code or "async" in code else []
    except (SyntaxError, ValueError, RecursionError):
        return code
    if not any(map(_waits, body)):
        return code
    return "\n".join(_run(node) if _waits(node) else ast.unparse(node) for node in body) + "\n"


def _run(node: ast.stmt) -> str:
    if isinstance(node, ast.Expr):
        node = ast.Return(node.value)
    elif isinstance(node, ast.AnnAssign) and node.value:  # a global cannot be annotated
        node = ast.Assign([node.target], node.value, lineno=node.lineno)
    used = (one for one in _in_scope(node) if isinstance(one, ast.Name))
    names = sorted({one.id for one in used if isinstance(one.ctx, ast.Store)})
    function = parse_python("async def _step(): pass").body[0]
    assert isinstance(function, ast.AsyncFunctionDef)
    function.body = [ast.Global(names), node] if names else [node]
    return f"{ast.unparse(function)}\n_await(_step())"


def _waits(node: ast.stmt) -> bool:
    return any(
        isinstance(one, ast.Await | ast.AsyncFor | ast.AsyncWith) or getattr(one, "is_async", False)
        for one in _in_scope(node)
    )


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    pending = [node]
    while pending:
        if not isinstance(one := pending.pop(), _OWN_SCOPE):
            yield one
            pending += ast.iter_child_nodes(one)
