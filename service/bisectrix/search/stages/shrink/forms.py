"""Writes a script so that plain `python` or `pytest` shows its bug."""

import ast
import math
import re
import textwrap
from collections.abc import Iterator, Sequence

from bisectrix.changes.source import Definition, lines_of
from bisectrix.model.parsing import parse_python
from bisectrix.model.symptom import Costlier, Failure, MissingError, Pattern, Symptom
from bisectrix.search.stages.shrink.statements import header_of, tree_of
from bisectrix_runner.contract import Ending, Run, statement_name

TEST_NAME = "test_regression"
_RUNS_TESTS = re.compile(r"\b(?:pytest|unittest)\.main\(")
_EXPECTS_FAILURE = re.compile(r"@[\w.]*\b(?:xfail|expectedFailure)\b")
_IN_A_PROCESS = """\
{imports}import subprocess
import sys

SCRIPT = {script}


def {name}():
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",{timeout}
    )
{checks}
"""


def outside_a_session(script: str, runs: Sequence[Run], own_step: str) -> Iterator[str]:
    """A report's script ran as in an interpreter, which shows values and goes on after an error.

    `runs` are of the script, the failing one first. The bug is in `own_step`, if it is an error.
    """
    shown = {step.name for run in runs for step in run.steps if step.values}
    failing = {step.name for step in runs[0].steps if step.raised} - {own_step}

    def rewritten(node: ast.stmt, show: str) -> str:
        name = statement_name(node)
        text = re.sub(r"(?<![\w.])display\(", "print(", ast.unparse(node))
        if name in shown and isinstance(node, ast.Assign) and show != "{}":
            text += "\n" + show.format(ast.unparse(node.targets[0]))
        elif name in shown and isinstance(node, ast.Expr) and not text.startswith("print("):
            text = show.format(f"({text})" if text.startswith("*") else text)
        if name in failing:
            return f"try:\n{textwrap.indent(text, '    ')}\nexcept Exception:\n    pass\n"
        return f"{text}\n"

    yield script
    for show in ("{}", "print(repr({}))", "print({})") if shown or failing else ():
        yield header_of(script) + "".join(rewritten(x, show) for x in parse_python(script).body)


def without_expected_failures(script: str) -> str:
    """Our runs ignore such marks, but under plain pytest they would hide the bug."""
    tree = tree_of(script)
    marks = (x for n in ast.walk(tree) for x in getattr(n, "decorator_list", ())) if tree else ()
    return _without(script, [x for x in marks if _EXPECTS_FAILURE.match(f"@{ast.unparse(x)}")])


def without_test_runner(script: str) -> str:
    calls = [node for node in parse_python(script).body if _RUNS_TESTS.search(ast.unparse(node))]
    return _without(script, [node for node in calls if not isinstance(node, Definition)])


def _without(script: str, nodes: Sequence[ast.expr | ast.stmt]) -> str:
    gone = {n for node in nodes for n in range(node.lineno, (node.end_lineno or node.lineno) + 1)}
    return "\n".join(line for n, line in enumerate(script.split("\n"), 1) if n not in gone)


def as_tests(script: str, symptom: Symptom | None, good: Run, bad: Run) -> Iterator[str]:
    """The plainest first. `good` and `bad` are runs of the script."""
    tree = tree_of(script)
    has_exited = bad.ending is Ending.EXITED
    if tree and isinstance(symptom, Failure) and not symptom.is_survived and has_exited:
        yield _inline(script, tree, symptom)
    # A crash or a hang would take pytest with it, and an output has to be caught.
    checks, seconds = ["assert result.returncode == 0, result.stderr"], None
    match symptom:
        case Failure(is_survived=True, message=message):
            checks += [f"assert {message[:100]!r} not in result.stdout + result.stderr"]
        case Failure():
            seconds = math.ceil(0.8 * bad.seconds) if bad.ending is Ending.TIMED_OUT else None
        case Pattern(regex=regex):
            checks += [f"assert not re.search({regex!r}, result.stdout + result.stderr, re.M)"]
        case MissingError():
            checks = ['assert result.returncode != 0, "no error was raised"']
        case Costlier():
            return  # a time or a size holds only on this machine
        case _:
            checks += [f"assert result.stdout == {good.stdout!r}"]
    is_plain = "'''" not in script and "\\" not in script
    yield _IN_A_PROCESS.format(
        imports="import re\n" * isinstance(symptom, Pattern),
        script=f"'''\\\n{script}'''" if is_plain else repr(script),
        name=TEST_NAME,
        timeout=f"\n        timeout={seconds}," if seconds else "",
        checks=textwrap.indent("\n".join(checks), "    "),
    )


def _inline(script: str, tree: ast.Module, failure: Failure) -> str:
    """Imports and definitions stay at the top, where pickle and forward references find them."""
    lines, body = script.split("\n"), list(tree.body)
    if body and isinstance(main := body[-1], ast.If) and "__main__" in ast.unparse(main.test):
        body[-1:] = main.body

    def text(node: ast.stmt) -> str:
        own = [lines[number - 1] for number in lines_of(node)]
        strings = (one for one in ast.walk(node) if isinstance(one, ast.Constant | ast.JoinedStr))
        is_plain = all(one.lineno == one.end_lineno for one in strings) and ";" not in "".join(own)
        return textwrap.dedent("\n".join(own)) if is_plain else ast.unparse(node)

    failing = [
        n for n, one in enumerate(body) if lines[one.lineno - 1].strip() in failure.statements
    ]
    before = body[: min(failing, default=len(body) - 1)]
    is_import = [isinstance(one, ast.Import | ast.ImportFrom) for one in before]
    defined = [n + 1 for n, one in enumerate(before) if isinstance(one, Definition)]
    count = max([[*is_import, False].index(False), *defined])
    top = "\n".join(
        f"\n\n{text(x)}" if isinstance(x, Definition) else text(x) for x in body[:count]
    )
    inside = textwrap.indent("\n".join(map(text, body[count:])), "    ")
    return f"{top}\n\n\ndef {TEST_NAME}():\n{inside}\n".lstrip("\n")
