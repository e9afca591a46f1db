"""Keeps a script that a language model wrote from faking the bug.

Like any guess, such a script counts only if the report holds what it does. But a model can produce
that outcome itself: raise the quoted error, or print the quoted value on some releases. So:

- `why_untrusted` refuses a script that could tell releases apart by anything but the call that it
  is meant to show. It may not look at versions, patch the package, or choose what to do next.
- `without_fakes` drops a symptom that comes out of the script, and not out of the package.

These stop a model that is confused or takes a short cut. They are no proof, so the answer says who
wrote the script, and shows it.
"""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from bisectrix.judge.choose.choice import Certainty, Choice
from bisectrix.judge.outcomes import errors_of
from bisectrix.judge.quotes import PART
from bisectrix.judge.signatures import Signature
from bisectrix.judge.verdicts import BUG, PASS, Judge
from bisectrix.model.evidence import Evidence
from bisectrix.model.parsing import parse_python
from bisectrix.model.symptom import Failure, MissingError, WrongOutput

_LONGEST = 10_000
# Searched for in the whole text, since a string may be a file that the script writes and runs.
_FORBIDDEN = {
    "looks at versions": (
        r"__\w*version\w*__|\b(?:VERSION|\w*version_(?:info|tuple)|get_version|show_versions)\b|"
        r"\._?version\b(?!\.(?:parse|[A-Z])| import \w)|\bimport\b.*[ (]_?version\b(?! import)|"
        r"--version|[\"']-V[\"']|\bpkg_resources\b|[\"']pip[\"' ]|-info\b|site.packages"
    ),
    "looks at what a release has": (
        r"\b(?:hasattr|getattr|dir|vars|globals|help)\(|\b(?:importlib\w*|inspect|pkgutil)\b|"
        r"__(?:file|path|spec|dict|code|doc|all|import|builtins)__|\bsys\.(?:modules|path)\b"
    ),
    "patches or hides code": (
        r"(?<![\w.])(?:exec|eval|compile|setattr)\(|\b(?:mock|monkeypatch|runpy|builtins)\b|"
        r"\bos\.(?:system|popen|exec)|\bshell=|[\"']-c[\"']|[\"'](?:ba)?sh[\"']"
    ),
    "crashes, waits or warns by itself": (
        r"\b(?:ctypes|faulthandler)\b|\bos\.(?:kill|abort|_exit)|\b(?:raise_signal|exit|warn)\(|"
        r"\btime\.sleep\b"
    ),
}
_CHOICES = ast.If | ast.IfExp | ast.While | ast.Try | ast.TryStar | ast.Match | ast.BoolOp
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda
_ONLY_FORMAT = ("print", "str", "repr", "format", "write", "join")


@lru_cache(64)
def why_untrusted(script: str) -> str:
    """Completes "It was not run:". Empty for a script that may be."""
    if not (tree := _tree(script)):
        return "it is too long, or does not compile"
    code = ast.unparse(tree)  # without its comments
    for reason, pattern in _FORBIDDEN.items():
        if found := re.search(pattern, code):
            return f"it {reason} ({found[0][:40].strip()})"
    if any(map(_is_choice, _own_flow(tree))):
        return "it chooses what to do (if, while, try), where it should only call and print"
    return "it patches the package" if _patches_an_import(tree) else ""


def without_fakes(choice: Choice, script: str, evidence: Evidence) -> Choice:
    symptom, tree = choice.symptom, _tree(script)
    if not symptom or not tree or why_untrusted(script):
        return Choice()
    judge = Judge(symptom, evidence)
    runs = [(judge.check(cell, r), r) for cell, seen in evidence.items() for r in seen.runs]
    # With no release that passes, nothing shows that the package has a part in the outcome.
    is_real = any(found is PASS for found, _ in runs)
    if isinstance(symptom, Failure):
        errors = [e for found, run in runs if found is BUG and (e := judge.error_in(run))]
        is_spelt_out = any(_holds(text, symptom.message) for text in _literals(tree))
        if any(map(_is_the_scripts, errors)) or (is_spelt_out and symptom.message.count(" ") > 1):
            return Choice()
        if choice.certainty is not Certainty.SURE:  # the report gives only the error's class
            is_real = is_real and not any(error.lacks_something for error in errors)
        elif not is_spelt_out:
            is_real = is_real or all(error.function for error in errors)
    elif isinstance(symptom, MissingError):
        is_real = is_real and not any(_is_the_scripts(e) for _, r in runs for e in errors_of(r))
    elif isinstance(symptom, WrongOutput):
        quotes = [quote.strip(f"{PART} ") for step in symptom.steps for quote in step.wrong]
        is_real = is_real and not any(_holds(t, q) for t in _printable(tree) for q in quotes)
    return choice if is_real else Choice()


@lru_cache(64)
def _tree(script: str) -> ast.Module | None:
    try:
        return parse_python(script) if len(script) <= _LONGEST else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _is_the_scripts(error: Signature) -> bool:
    """It comes from a `raise` or an `assert` outside every package, as in a callback."""
    is_statement = error.name == "AssertionError" or not error.is_raised_in_c
    if not is_statement or not error.frames or error.frames[-1].module:
        return False
    # The package may have called the standard library, and that raised it.
    return not (error.function and re.search(r"/lib/python3[\d.]*/", error.frames[-1].path))


def _own_flow(tree: ast.Module) -> Iterator[ast.AST]:
    """The top level and the functions that it calls. Methods and callbacks are input."""
    functions = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    pending: list[ast.AST] = [tree]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.Call):
            called = functions.pop(node.func.id, None) if isinstance(node.func, ast.Name) else None
            pending += [called] if called else [node.func] * isinstance(node.func, ast.Lambda)
        children = ast.iter_child_nodes(node)
        pending += [child for child in children if not isinstance(child, _DEFINITIONS)]


def _is_choice(node: ast.AST) -> bool:
    match node:
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            return False
        case ast.comprehension(ifs=[_, *_]):
            return True
        case ast.Subscript(value=ast.List() | ast.Tuple() | ast.Dict() | ast.Constant()):
            return True  # a table of answers
        case ast.Call(func=ast.Name(id="suppress") | ast.Attribute(attr="suppress")):
            return True
    return isinstance(node, _CHOICES)


def _patches_an_import(tree: ast.Module) -> bool:
    """Setting an option to a constant is no patch."""
    nodes = list(ast.walk(tree))
    imported = {n.asname or n.name.partition(".")[0] for n in nodes if isinstance(n, ast.alias)}
    return any(
        isinstance(target, ast.Attribute) and ast.unparse(target).partition(".")[0] in imported
        for node in nodes
        if isinstance(node, ast.Assign) and not isinstance(node.value, ast.Constant)
        for target in node.targets
    )


def _literals(tree: ast.AST) -> list[str]:
    return [str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)]


def _printable(tree: ast.Module) -> Iterator[str]:
    """The literals that may reach the output without passing through the package.

    The others are its inputs, and a wrong result is often an input that comes back unchanged.
    """
    if any(map(_is_choice, ast.walk(tree))):
        yield from _literals(tree)
    pending: list[ast.AST] = [n for n in ast.walk(tree) if isinstance(n, ast.Expr | ast.Return)]
    values = {
        ast.unparse(n.targets[0]): n.value for n in ast.walk(tree) if isinstance(n, ast.Assign)
    }
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Constant):
            yield str(node.value)
        elif isinstance(node, ast.Name) and node.id in values:
            pending.append(values.pop(node.id))
        elif isinstance(node, ast.Subscript):
            pending.append(node.value)
        elif not isinstance(node, ast.Call) or ast.unparse(node.func).endswith(_ONLY_FORMAT):
            pending += ast.iter_child_nodes(node)


def _holds(text: str, quote: str) -> bool:
    quote = quote.strip("'\"")
    return bool(quote and re.search(rf"(?<![\w.]){re.escape(quote)}(?![\w]|\.\d)", text))
