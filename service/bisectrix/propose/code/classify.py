"""Tells what a block holds. A fence's label is only a hint: templates label output as code."""

import ast
import re

from bisectrix.inputs.script.languages import SHELL_COMMAND
from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import dotted
from bisectrix.propose.split import lines as looks

_SHELL_LABELS = re.compile(r"(?:(?:ba|z)?sh|shell|console|terminal|cmd)\b")
_OTHER_LABELS = re.compile(r"(?:diff|patch|docker(?:file)?|ya?ml|json|toml|ini|csv)\b")
_ASKS_VERSION = re.compile(
    r"__version__|\bversion\b|show_(?:config|versions|runtime)|environment_info|collect_env"
)


def first_line(text: str) -> str:
    """The first that is neither empty nor a comment."""
    return next((line for line in text.split("\n") if looks.bare(line)), "")[: looks.MAX_LINE]


def is_other_format(label: str, first: str) -> bool:
    return bool(_OTHER_LABELS.match(label)) or first.startswith(("FROM ", "diff --git", "--- a/"))


def starts_as_shell(label: str, first: str) -> bool:
    is_hinted = _SHELL_LABELS.match(label) or SHELL_COMMAND.match(first)
    return looks.is_command(first) or bool(is_hinted and not _is_python(first))


def turns_into_python(text: str) -> bool:
    """Whether Python follows the shell lines, as when an install line stands above the script."""
    holds_python = re.search(r"<<| -c |\bcat ", text)
    return not holds_python and bool(re.search(r"(?m)^(?:import|from) \w", text))


def is_c(text: str, first: str) -> bool:
    if looks.MAGIC.match(first) and "import " in text:
        return False
    starts_as_c = first.rstrip().endswith((";", "{")) or not _is_python(first)
    return starts_as_c and any(looks.C_START.match(line) for line in text.split("\n"))


def _is_python(line: str) -> bool:
    code = looks.bare(line)
    return looks.starts_python(code) and not re.match(r"\w++=\S|for .*; *do", code)


def is_only_values(tree: ast.Module) -> bool:
    """Whether it could be printed values, as `loss = 0.3` or `Linear(in_features=3)` are."""
    code = ast.Attribute | ast.FunctionDef | ast.Import | ast.ImportFrom
    has_code = any(isinstance(node, code) for node in ast.walk(tree))
    kinds = {type(node) for node in tree.body}
    has_code = has_code or kinds >= {ast.Assign, ast.Expr}  # a value is made, and then used
    return not has_code and "print" not in names_of(tree).used


def is_program(tree: ast.Module, shows_values: bool) -> bool:
    """Not output that happens to parse, and not the lines that print the reporter's versions."""
    acting = [node for node in tree.body if shows_values or not _is_inert(node)]
    others = [node for node in acting if not isinstance(node, ast.Import | ast.ImportFrom)]
    return bool(acting) and not (others and all(map(_prints_version, others)))


def _is_inert(node: ast.stmt) -> bool:
    if isinstance(node, ast.AnnAssign):
        return not node.value
    active = ast.Call | ast.Subscript | ast.Attribute | ast.MatMult
    return isinstance(node, ast.Expr) and not any(isinstance(n, active) for n in ast.walk(node))


def _prints_version(node: ast.stmt) -> bool:
    attributes = (part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute))
    calls = (dotted(part.func) for part in ast.walk(node) if isinstance(part, ast.Call))
    asks = isinstance(node, ast.Expr) and any(map(_ASKS_VERSION.search, attributes))
    return asks and all(name == "print" or _ASKS_VERSION.search(name) for name in calls)
