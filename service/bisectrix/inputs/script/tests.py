"""Finds tests that nothing runs, and adds the call of pytest or unittest that runs them."""

import ast
import re
from dataclasses import dataclass

from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import dotted, tree_of

Function = ast.FunctionDef | ast.AsyncFunctionDef
# pytest imports the script again, and must not meet this call there. A known bug is often xfail.
CALL_OF_PYTEST = """\
if __name__ == "__main__":
    import pytest

    raise SystemExit(pytest.main([__file__, "-q", "--tb=native", "--runxfail"]))"""
CALL_OF_UNITTEST = "import unittest\n\nunittest.main()"
_CALLS_A_RUNNER = re.compile(r"unittest\.main\(|pytest\.main\(|run_tests\(|test\.main\(")
_IMPORTS_A_RUNNER = re.compile(r"(?m)^(?:import|from) (pytest|unittest)\b(?!\.mock| import mock)")


@dataclass(frozen=True)
class UncalledCode:
    """What a script defines at its top level and never uses."""

    functions: list[Function]
    cases: list[ast.ClassDef]  # unittest's
    classes: list[ast.ClassDef]  # of tests that only pytest finds

    @classmethod
    def of(cls, source: str, tree: ast.Module) -> "UncalledCode":
        used = names_of(tree).used
        body = [] if _CALLS_A_RUNNER.search(source) else tree.body
        classes = [n for n in body if isinstance(n, ast.ClassDef) and n.name not in used]
        cases = [n for n in classes if any(dotted(base).endswith("TestCase") for base in n.bases)]
        return cls(
            [n for n in body if isinstance(n, Function) and n.name not in used],
            cases,
            [n for n in classes if n not in cases and n.name.startswith("Test") and _has_tests(n)],
        )

    @property
    def tests(self) -> list[Function]:
        return [function for function in self.functions if function.name.startswith("test")]

    @property
    def needs_pytest(self) -> bool:
        return bool(self.classes) or not all(map(takes_no_arguments, self.tests))


def with_tests_run(script: str, has_conftest: bool = False) -> str:
    """A file of tests, as a script that fails when one of them does. Any other script as it is."""
    if not (tree := tree_of(script)):
        return script
    uncalled = UncalledCode.of(script, tree)
    runners = set(_IMPORTS_A_RUNNER.findall(script))
    # A training script may have a `test(model, loader)` that it never calls.
    if not (uncalled.tests or uncalled.cases or uncalled.classes) or (
        not runners and not has_conftest and any(map(_is_a_scripts_work, tree.body))
    ):
        return _with_exit_code(script, tree)
    is_unittest = not (uncalled.tests or uncalled.classes or has_conftest or "pytest" in runners)
    return appended(script, CALL_OF_UNITTEST if is_unittest else CALL_OF_PYTEST) + "\n"


def runs_something(tree: ast.Module) -> bool:
    """Whether running it does more than import and define."""
    return any(
        isinstance(part, ast.Call | ast.BinOp | ast.Subscript | ast.Assert)
        for node in tree.body
        if not isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef | Function)
        for part in ast.walk(node)
    )


def only_defines(tree: ast.Module) -> bool:
    """It has functions, and does nothing that could call one."""
    has_functions = any(isinstance(node, Function) for node in ast.walk(tree))
    return has_functions and not runs_something(tree)


def takes_no_arguments(function: Function) -> bool:
    arguments = function.args
    required = len(arguments.posonlyargs + arguments.args) - len(arguments.defaults)
    return required == 0 and all(arguments.kw_defaults)


def appended(source: str, code: str) -> str:
    return f"{source.rstrip()}\n\n\n{code}"


def _has_tests(node: ast.ClassDef) -> bool:
    return any(isinstance(item, Function) and item.name.startswith("test") for item in node.body)


def _is_a_scripts_work(node: ast.stmt) -> bool:
    """A file of tests may set a seed or make its data at the top, but it does none of these."""
    match node:
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))) | ast.Assert():
            return True
        case ast.Expr(value=ast.Call(func=ast.Name())) | ast.For() | ast.While():
            return True
    return False


def _with_exit_code(script: str, tree: ast.Module) -> str:
    """`pytest.main()` only returns its result, so a script that drops it always passes."""
    lines = script.split("\n")
    last = tree.body[-1] if tree.body else None
    last = last.body[-1] if isinstance(last, ast.If) and not last.orelse else last
    match last:
        case ast.Expr(value=ast.Call(func=called)) if dotted(called) == "pytest.main":
            first, final = last.lineno - 1, (last.end_lineno or last.lineno) - 1
            if lines[first].lstrip().startswith("pytest.main("):
                end = lines[final].encode()
                lines[final] = b")".join(
                    [end[: last.end_col_offset], end[last.end_col_offset :]]
                ).decode()
                lines[first] = lines[first].replace(
                    "pytest.main(", "raise SystemExit(pytest.main(", 1
                )
    return "\n".join(lines)
