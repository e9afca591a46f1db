"""Writes a script as a pytest test that fails with the bug and passes without it."""

import ast
import math
import textwrap
from collections.abc import Iterator

from bisectrix.model.symptom import Costlier, Failure, MissingError, Pattern, Symptom
from bisectrix.search.stages.shrink.statements import tree_of
from bisectrix_runner.contract import Ending, Run

TEST_NAME = "test_regression"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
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


def forms_of(script: str, symptom: Symptom | None, good: Run, bad: Run) -> Iterator[str]:
    """The plainest first. `good` and `bad` are runs of the script."""
    tree = tree_of(script)
    if (
        tree
        and isinstance(symptom, Failure)
        and not symptom.is_survived
        and bad.ending is Ending.EXITED
    ):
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
        first = min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])
        own = lines[first - 1 : node.end_lineno]
        strings = (one for one in ast.walk(node) if isinstance(one, ast.Constant | ast.JoinedStr))
        is_plain = all(one.lineno == one.end_lineno for one in strings) and ";" not in "".join(own)
        return textwrap.dedent("\n".join(own)) if is_plain else ast.unparse(node)

    failing = [
        n for n, one in enumerate(body) if lines[one.lineno - 1].strip() in failure.statements
    ]
    before = body[: min(failing, default=len(body) - 1)]
    is_import = [isinstance(one, ast.Import | ast.ImportFrom) for one in before]
    defined = [n + 1 for n, one in enumerate(before) if isinstance(one, _DEFINITIONS)]
    count = max([[*is_import, False].index(False), *defined])
    top = "\n".join(
        f"\n\n{text(x)}" if isinstance(x, _DEFINITIONS) else text(x) for x in body[:count]
    )
    inside = textwrap.indent("\n".join(map(text, body[count:])), "    ")
    return f"{top}\n\n\ndef {TEST_NAME}():\n{inside}\n".lstrip("\n")
