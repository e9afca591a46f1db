"""Makes a report's code do what a session or a notebook did for the reporter."""

import ast
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.resources import files

from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import dotted, tree_of
from bisectrix.knowledge.names import modules_of
from bisectrix.model.reading import ECHO
from bisectrix.propose.code.statements import Statement, statements_of
from bisectrix.propose.repair.completion import with_lines_on_top

_SIMPLE = (ast.Expr, ast.Assign, ast.AugAssign, ast.Assert, ast.Delete, ast.Import, ast.ImportFrom)
_SESSION_NAMES = ("_", "display")
_DISPLAY = """\
def display(value):
    for form in ("html", "latex", "svg", "png", "markdown", "mimebundle"):
        if hasattr(type(value), "_repr_%s_" % form):
            getattr(value, "_repr_%s_" % form)()
    print(repr(value))

"""
_DRAW = """
import sys

if "matplotlib.pyplot" in sys.modules:
    for number in sys.modules["matplotlib.pyplot"].get_fignums():
        sys.modules["matplotlib.pyplot"].figure(number).canvas.draw()
"""
_ON_CPU = (
    (r"([\"'])cuda(?::\d)?\1", r"\1cpu\1"),
    (r"\.cuda\(\d?\)", ".cpu()"),
    (r"(?m)^([ \t]*+)torch\.cuda\.synchronize\(\)", r"\1pass"),
)


@dataclass(frozen=True)
class Variant:
    """A script, and how it differs from the reporter's."""

    source: str
    repairs: tuple[str, ...] = ()

    def changed(self, source: str, repair: str) -> "Variant":
        if source == self.source or not tree_of(source):
            return self
        return Variant(source, (*self.repairs, repair))


def with_values(
    script: Variant, shown: Collection[str], echoed: Collection[str], form: str = "print(repr({}))"
) -> Variant:
    """Prints the statements whose keys are `shown`. The `echoed` ones first print themselves, so
    that a value as short as `False` can be told from the others.
    """
    statements = statements_of(script.source)
    tree = tree_of(script.source) if re.search(r"\b_\b", script.source) else None
    keeps_last = tree is not None and "_" in names_of(tree).free
    pieces, done = [], 0
    for one in statements:
        text = _printing(one, form, keeps_last) if one.key in shown else one.text
        if one.key in echoed:
            between = "; " if one.node.col_offset else "\n"
            text = f"print({ECHO + one.key[:200]!r}){between}{text}"
        pieces += [script.source[done : one.start], text]
        done = one.end
    repair = "Printed the values that an interactive session would show."
    return script.changed("".join(pieces) + script.source[done:], repair)


def _printing(statement: Statement, form: str, keeps_last: bool) -> str:
    node, text = statement.node, statement.text
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        return f"{text}; {form.format(node.targets[0].id)}"
    if not isinstance(node, ast.Expr) or statement.prints:
        return text
    if keeps_last:
        return f"_ = {text}; {form.format('_')}"
    return form.format(f"({text})" if isinstance(node.value, ast.Tuple) else text)


def past_errors(script: Variant, raising: Collection[str]) -> Variant:
    """A session goes on after an error. `raising` are the keys of the statements that had one."""
    source = script.source
    for one in reversed(statements_of(source)):
        if one.key in raising and isinstance(one.node, _SIMPLE) and not one.node.col_offset:
            end = (
                source.find("\n", one.end) if "\n" in source[one.end : one.end + 2000] else one.end
            )
            caught = f"try:\n    {source[one.start : end]}\nexcept Exception:\n    pass"
            source = source[: one.start] + caught + source[end:]
    return script.changed(
        source, "Went on after the errors that are not the bug, as a session does."
    )


def up_to(script: Variant, keys: Collection[str]) -> Variant:
    """What a reporter types after the error may work only where the bug is."""
    statements = statements_of(script.source)
    ends = [one.end for one in statements[:-1] if one.key in keys]
    if not ends or statements[-1].key in keys:
        return script
    return script.changed(script.source[: ends[-1]] + "\n", "Ended the script at the bug.")


def as_in_a_notebook(script: Variant, shown: Collection[str]) -> Variant:
    """A notebook renders a cell's value and draws its figures, and either may fail."""
    source = with_values(script, shown, (), "display({})").source
    if "display(" in source and not re.search(r"(?:import|def) .*\bdisplay\b", source):
        source = with_lines_on_top(source, _DISPLAY.split("\n"))
    source = re.sub(r"(?i)(\.use\([\"'])(?:qt|tk|gtk|wx|macosx)\w*+", r"\1agg", source)
    if re.search(r"plt\b|plot|matplotlib|seaborn|sns\.", source):
        source += _DRAW
    return script.changed(source, "Displayed the values and drew the figures, as a notebook does.")


def with_warnings(script: Variant) -> Variant:
    lines = ["import warnings", 'warnings.simplefilter("always")']
    return script.changed(with_lines_on_top(script.source, lines), "Turned on all warnings.")


def with_set_up(script: Variant, code: str) -> Variant:
    source = with_lines_on_top(script.source, [code])
    return replace(script, source=source, repairs=(*script.repairs, f"Added `{code}`."))


def on_cpu(script: Variant) -> Variant:
    source = script.source
    for pattern, cpu in _ON_CPU:
        source = re.sub(pattern, cpu, source)
    return script.changed(source, "Replaced cuda by cpu: the bug shows without a GPU.")


@lru_cache(8)
def import_finder(source: str, package: str | None) -> str | None:
    """A script that prints the imports which this one lacks. None if it lacks none."""
    tree = tree_of(source)
    if not tree:
        return None
    wanted: dict[str, list[str]] = {
        name: [] for name in names_of(tree).free[:50] if name not in _SESSION_NAMES
    }
    modules, stars = modules_of(package) if package else [], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and dotted(node.value) in wanted:
            wanted[dotted(node.value)].append(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
            stars += [node.module] * (node.names[0].name == "*")
        elif isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
    modules += [name for name in wanted if wanted[name] and name in sys.stdlib_module_names]
    if not wanted or not modules:
        return None
    program = files(__package__).joinpath("find_imports.py").read_text()
    wanted = {name: sorted(set(used))[:20] for name, used in wanted.items()}
    return f"{program}\n\nprint_imports({wanted}, {list(dict.fromkeys(modules))[:20]}, {stars})\n"
