"""Adds what a reporter left out of a snippet: the usual imports, a call, a set-up."""

import ast
import re
from collections.abc import Mapping

from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import tree_of
from bisectrix.inputs.script.tests import (
    CALL_OF_PYTEST,
    CALL_OF_UNITTEST,
    UncalledCode,
    appended,
    runs_something,
    takes_no_arguments,
)
from bisectrix.knowledge.imports import set_up_for, usual_import
from bisectrix.model.patched import with_lines_on_top

_ENTRY_POINT = re.compile(r"main|run|repro\w*|bug|demo|example")
_MAX_FREE_NAMES = 100
Completed = tuple[str, list[str]]  # the new source, and the changes in words


def with_imports(source: str, elsewhere: Mapping[str, str], report: str) -> Completed:
    """`elsewhere` holds the imports of the report's other code, which go before the usual ones."""
    tree = tree_of(source)
    if not tree:
        return source, []
    names = names_of(tree)
    owners = names.members
    free = [name for name in names.free[:_MAX_FREE_NAMES] if name in owners or not names.has_star]
    found = (elsewhere.get(name) or _import_of(name, report, name in owners) for name in free)
    added = sorted(filter(None, found), key=lambda line: (line.startswith("from"), line))
    return with_lines_on_top(source, added), [f"Added `{line}`." for line in added]


def _import_of(name: str, report: str, has_members: bool) -> str | None:
    """A name is a package's only if it is a usual one, or the report calls it a package."""
    spelt = re.escape(name).replace("_", "[_-]")
    as_package = (
        rf"(?i)(?<![\w.]){spelt}[`*]* ?(?:==|v|version:? )?\d+\.\d|install \W?{spelt}\b|"
        rf"(?m:^{spelt}$)"
    )
    is_package = has_members and len(name) > 2 and re.search(as_package, report)
    return usual_import(name, report, has_members) or (f"import {name}" if is_package else None)


def with_calls(source: str) -> Completed:
    """With a call of the tests, or of the one entry point, if nothing calls them."""
    tree = tree_of(source)
    if not tree:
        return source, []
    uncalled = UncalledCode.of(source, tree)
    functions, tests = uncalled.functions, uncalled.tests
    if uncalled.needs_pytest or (uncalled.cases and not tests):
        call = CALL_OF_PYTEST if uncalled.needs_pytest else CALL_OF_UNITTEST
        return appended(source, call), [
            "Added a call of the test runner, as nothing runs the tests."
        ]
    if not tests:
        tests = [function for function in functions if takes_no_arguments(function)]
        named = [function for function in tests if _ENTRY_POINT.fullmatch(function.name)]
        tests = named or (tests if len(tests) == 1 and not runs_something(tree) else [])
    if not tests:
        return source, []
    waits = any(isinstance(test, ast.AsyncFunctionDef) for test in tests)
    calls = [
        f"asyncio.run({test.name}())"
        if isinstance(test, ast.AsyncFunctionDef)
        else f"{test.name}()"
        for test in tests
    ]
    repairs = [f"Added the call `{call}`, which nothing made." for call in calls]
    return appended(source, "\n".join(["import asyncio\n"] * waits + calls)), repairs


def with_set_up(source: str) -> Completed:
    """With what a framework's own project would have done before the code, as Django's settings."""
    row, tree = set_up_for(source), tree_of(source)
    if not row or not tree:
        return source, []
    lines = source.split("\n")
    ends = [node.end_lineno for node in tree.body if isinstance(node, ast.ClassDef)]
    if ends:
        lines.insert(ends[-1] or 0, "\n" + row["after_classes"])
    return with_lines_on_top("\n".join(lines), [row["before"]]), [row["repair"]]
