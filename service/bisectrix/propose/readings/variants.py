"""Other forms of a report's script, each for one thing that its reporter may have done as well."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from importlib.resources import files

from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import tree_of
from bisectrix.knowledge.imports import shell_of
from bisectrix.knowledge.names import distribution_of, modules_of, well_known
from bisectrix.propose.code.reproducer import Reproducer
from bisectrix.propose.code.statements import key_of, statements_of
from bisectrix.propose.facts.errors import QuotedError, Sureness
from bisectrix.propose.repair.completion import with_lines_on_top

Variant = tuple[str, str]  # the script, and what was changed in it

_SESSION_NAMES = ("_", "display")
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
_COMMENTED = re.compile(r"(?m)^([ \t]*+)# ?(\S.*)$")
# As in "# box.items => [[1, 2]]".
_VALUE_IN_A_COMMENT = re.compile(
    r"(?m)^# *+(([A-Za-z_]\w*+)[\w.\[\]()'\", ]{0,80}?) *+(?:[=-]>|==) .*$"
)


def stated(reproducer: Reproducer, prose: str) -> Iterator[Variant]:
    """What the report itself says to do with its script."""
    source, tree = reproducer.script, tree_of(reproducer.script)
    if re.search(r"(?i)un-?comment|comment(?:ed)?[ -](?:out|in)\b", prose + source):
        lines = [line for line in _COMMENTED.finditer(source) if _is_code(line[2])]
        for chosen in (lines[-1:], lines) if lines else ():
            text = source
            for line in reversed(chosen):
                text = text[: line.start()] + line[1] + line[2] + text[line.end() :]
            yield (
                text,
                f"Uncommented `{chosen[-1][2][:80]}`"
                + " and the code above it" * (len(chosen) > 1)
                + ".",
            )
    bound = names_of(tree).bound if tree else set()

    def evaluated(comment: re.Match[str]) -> str:
        return (
            f"{comment[1]}  {comment[0]}"
            if comment[2] in bound and tree_of(comment[1])
            else comment[0]
        )

    yield (
        _VALUE_IN_A_COMMENT.sub(evaluated, source),
        "Worked out the values that its comments give.",
    )


def guessed(
    reproducer: Reproducer, errors: list[QuotedError], package: str | None
) -> Iterator[Variant]:
    """What a session or a notebook may have done for the reporter."""
    source, shell = reproducer.script, shell_of(package)
    lasts = {key_of(snippet.source) for snippet in reproducer.snippets}
    shown = {
        entry.key for snippet in reproducer.snippets for entry in snippet.entries if entry.output
    }
    if errors:
        drawn = re.sub(
            r"(?i)(\.use\([\"'])(?:qt|tk|gtk|wx|macosx)\w*+",
            r"\1agg",
            showing(source, lasts, "display({})"),
        )
        drawn += _DRAW * bool(re.search(r"plt\b|plot|matplotlib|seaborn|sns\.", source))
        yield drawn, "Displayed the values and drew the figures, as a notebook does."
    frames = [
        error.raised.frames[0] for error in errors[:1] if error.raised and error.raised.frames
    ]
    for line in (frame.source for frame in frames if not frame.module):
        # An added `raise` would show the quoted error on any release.
        if "".join(line.split()) not in "".join(source.split()) and not re.search(
            r"\braise\b", line
        ):
            yield f"{source}{line}\n", f"Added `{line}` from the traceback."
    if any(error.sureness is Sureness.WARNING for error in errors):
        lines = ["import warnings", 'warnings.simplefilter("always")']
        yield with_lines_on_top(source, lines), "Turned on all warnings."
    if shell and re.search(shell["when"], source):
        source = with_lines_on_top(source, [shell["names"]])
        yield source, f"Added `{shell['names']}`."
    outputs = "\n".join(entry.output for one in reproducer.snippets for entry in one.entries)
    if shell and (not outputs.isascii() or re.search(r"(?m)^ +\S", outputs)):
        form = "pprint({}, use_unicode=False)" if outputs.isascii() else "pprint({})"
        pretty = with_lines_on_top(showing(source, shown, form), [shell["printer"]])
        yield pretty, "Printed the values as the package's own shell does."


def on_cpu(source: str) -> Variant:
    for pattern, cpu in _ON_CPU:
        source = re.sub(pattern, cpu, source)
    return source, "Replaced cuda by cpu: the bug shows without a GPU."


def showing(source: str, keys: set[str], form: str) -> str:
    """With each of these expressions put into the `form`, such as `print({})`."""
    for one in reversed(statements_of(source)):
        if one.key in keys and isinstance(one.node, ast.Expr) and not one.prints:
            text = f"({one.text})" if isinstance(one.node.value, ast.Tuple) else one.text
            source = source[: one.start] + form.format(text) + source[one.end :]
    return source


def _is_code(comment: str) -> bool:
    tree = tree_of(comment)
    return tree is not None and any(
        isinstance(
            node, ast.Call | ast.Assign | ast.Assert | ast.Import | ast.Subscript | ast.Delete
        )
        for node in ast.walk(tree)
    )


@lru_cache(8)
def import_finder(source: str, package: str | None) -> str | None:
    """A script that prints the imports which this one lacks. None if it lacks none."""
    tree = tree_of(source)
    if not tree:
        return None
    names = names_of(tree)
    free = (name for name in names.free[:50] if name not in _SESSION_NAMES)
    wanted = {name: sorted(set(names.members.get(name, ())))[:20] for name in free}
    modules, stars = modules_of(package) if package else [], []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
            stars += [node.module] * (node.names[0].name == "*")
        elif isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
    modules += [name for name in wanted if wanted[name] and name in sys.stdlib_module_names]
    if not wanted or not modules:
        return None
    packages = [name for name in wanted if wanted[name] and distribution_of(name) in well_known()]
    program = files(__package__).joinpath("find_imports.py").read_text()
    arguments = wanted, list(dict.fromkeys(modules))[:20], stars, packages
    return f"{program}\n\nprint_imports{arguments}\n"
