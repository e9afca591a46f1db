"""Finds the tests or the function that nothing runs, and adds the call that runs them."""

import ast
import re

from bisectrix.inputs.script.names import Function, names_of
from bisectrix.inputs.script.syntax import dotted, holds, tree_of

# pytest imports the script again, and must not meet this call there. A known bug is often xfail.
_CALL_OF_PYTEST = """\
if __name__ == "__main__":
    import pytest

    raise SystemExit(pytest.main([__file__, "-q", "--tb=native", "--runxfail"]))"""
_CALL_OF_UNITTEST = "import unittest\n\nunittest.main()"
_CALLS_A_RUNNER = re.compile(r"unittest\.main\(|pytest\.main\(|run_tests\(|test\.main\(")
_IMPORTS_A_RUNNER = re.compile(r"(?m)^(?:import|from) (pytest|unittest)\b(?!\.mock| import mock)")
_ENTRY_POINT = re.compile(r"main|run|repro\w*|bug|demo|example")


def with_tests_run(script: str, has_conftest: bool = False) -> str:
    """A file of tests, as a script that fails when one of them does. Any other script as it is."""
    if not (tree := tree_of(script)):
        return script
    functions, has_cases, has_classes = _uncalled(script, tree)
    for_pytest = has_classes or any(one.name.startswith("test") for one in functions)
    runners = set(_IMPORTS_A_RUNNER.findall(script))
    # A training script may have a `test(model, loader)` that it never calls.
    is_script = not runners and not has_conftest and any(map(_is_a_scripts_work, tree.body))
    if is_script or not (for_pytest or has_cases):
        return _with_exit_code(script, tree)
    call = (
        _CALL_OF_PYTEST if for_pytest or has_conftest or "pytest" in runners else _CALL_OF_UNITTEST
    )
    return f"{script.rstrip()}\n\n\n{call}\n"


def with_calls(snippet: str) -> tuple[str, list[str]]:
    """A report's code with a call of its tests, or of its one entry point, and the repairs."""
    if not (tree := tree_of(snippet)):
        return snippet, []
    functions, has_cases, has_classes = _uncalled(snippet, tree)
    tests = [function for function in functions if function.name.startswith("test")]
    needs_pytest = has_classes or not all(map(_takes_no_arguments, tests))
    if needs_pytest or (has_cases and not tests):
        calls = [_CALL_OF_PYTEST if needs_pytest else _CALL_OF_UNITTEST]
        repairs = ["Added a call of the test runner, as nothing runs the tests."]
    else:
        plain = list(filter(_takes_no_arguments, functions))
        named = [function for function in plain if _ENTRY_POINT.fullmatch(function.name)]
        only = plain if len(plain) == 1 and not runs_something(tree) else []
        calls = [
            f"asyncio.run({one.name}())"
            if isinstance(one, ast.AsyncFunctionDef)
            else f"{one.name}()"
            for one in tests or named or only
        ]
        repairs = [f"Added the call `{call}`, which nothing made." for call in calls]
        if any(call.startswith("asyncio.") for call in calls):
            calls.insert(0, "import asyncio\n")
    return "\n".join([snippet.rstrip(), "", "", *calls]), repairs


def runs_something(tree: ast.Module) -> bool:
    """Whether running it does more than import and define."""
    steps = (node for node in tree.body if not isinstance(node, ast.ClassDef | Function))
    return any(holds(node, ast.Call | ast.BinOp | ast.Subscript | ast.Assert) for node in steps)


def only_defines(tree: ast.Module) -> bool:
    """It has functions, and does nothing that could call one."""
    return holds(tree, Function) and not runs_something(tree)


def _uncalled(source: str, tree: ast.Module) -> tuple[list[Function], bool, bool]:
    """Of what it defines at its top level and never uses: the functions, whether there is a case
    of unittest, and whether there is a class of tests that only pytest finds.
    """
    used = names_of(tree).used
    body = [] if _CALLS_A_RUNNER.search(source) else tree.body
    functions = [n for n in body if isinstance(n, Function) and n.name not in used]
    classes = [n for n in body if isinstance(n, ast.ClassDef) and n.name not in used]
    cases = [n for n in classes if any(dotted(base).endswith("TestCase") for base in n.bases)]
    others = (n for n in classes if n not in cases and n.name.startswith("Test"))
    return functions, bool(cases), any(map(_has_tests, others))


def _takes_no_arguments(function: Function) -> bool:
    arguments = function.args
    required = len(arguments.posonlyargs + arguments.args) - len(arguments.defaults)
    return required == 0 and all(arguments.kw_defaults)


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
    last = tree.body[-1] if tree.body else None
    last = last.body[-1] if isinstance(last, ast.If) and not last.orelse else last
    match last:
        case ast.Expr(value=ast.Call(func=called)) if dotted(called) == "pytest.main":
            call = ast.get_source_segment(script, last) or ""
            *above, rest = script.split("\n", last.lineno - 1)
            if rest.lstrip().startswith("pytest.main("):
                return "\n".join([*above, rest.replace(call, f"raise SystemExit({call})", 1)])
    return script
