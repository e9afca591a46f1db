"""Other forms of a report's script, each for one thing that its reporter may have done as well."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from importlib.resources import files

from bisectrix.inputs.magics import with_helpers
from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.statements import key_of, statements_of
from bisectrix.inputs.script.syntax import holds, tree_of
from bisectrix.knowledge.names import distribution_of, modules_of, well_known
from bisectrix.model.patched import with_lines_on_top
from bisectrix.propose.code.reproducer import Reproducer
from bisectrix.propose.facts.errors import QuotedError, Sureness

Variant = tuple[str, str]  # the script, and what was changed in it

_DRAW = """
import io, sys
if "matplotlib.pyplot" in sys.modules:
    for number in sys.modules["matplotlib.pyplot"].get_fignums():
        sys.modules["matplotlib.pyplot"].figure(number).savefig(io.BytesIO(), bbox_inches="tight")
"""
_ON_CPU = (
    (r"([\"'])(?:cuda|gpu)(?::\d|:\{\w++\})?\1", r"\1cpu\1"),
    (r"\.cuda\([^()]*+\)", ".cpu()"),
    (
        r"(?m)^([ \t]*+)(?:assert )?torch\.cuda\.(?:synchronize|set_device|is_avail\w+)\(.*",
        r"\1pass",
    ),
    (r"([\"'])nccl\1", r"\1gloo\1"),
)
_COMMENTED = re.compile(r"(?m)^([ \t]*+)# ?(\S.*)$")
# As in "# box.items => [[1, 2]]".
_VALUE_IN_A_COMMENT = re.compile(
    r"(?m)^# *+(([A-Za-z_]\w*+)[\w.\[\]()'\", ]{0,80}?) *+(?:[=-]>|==) .*$"
)


def stated(reproducer: Reproducer, prose: str) -> Iterator[Variant]:
    """What the report itself says to do with its script."""
    source = reproducer.script
    if re.search(r"(?i)un-?comment|comment(?:ed)?[ -](?:out|in)\b", prose + source):
        lines = [line for line in _COMMENTED.finditer(source) if _is_code(line[2])]
        for chosen in (lines[-1:], lines) if lines else ():
            text = source
            for line in reversed(chosen):
                text = text[: line.start()] + line[1] + line[2] + text[line.end() :]
            more = " and the code above it" * (len(chosen) > 1)
            yield text, f"Uncommented `{chosen[-1][2][:80]}`{more}."
    bound = names_of(tree_of(source)).bound

    def evaluated(comment: re.Match[str]) -> str:
        is_code = comment[2] in bound and tree_of(comment[1])
        return f"{comment[1]}  {comment[0]}" if is_code else comment[0]

    yield _VALUE_IN_A_COMMENT.sub(evaluated, source), "Worked out the values in its comments."


def guessed(reproducer: Reproducer, errors: list[QuotedError]) -> Iterator[Variant]:
    """What a session or a notebook may have done for the reporter."""
    source, lasts = reproducer.script, {key_of(one.source) for one in reproducer.snippets}
    if errors:
        drawn = with_helpers(showing(source, lasts, "display({})"))
        drawn = re.sub(r"(?i)(\.use\([\"'])(?:qt|tk|gtk|wx|macosx)\w*+", r"\1agg", drawn)
        drawn += _DRAW * bool(re.search(r"plt\b|plot|matplotlib|seaborn|sns\.", source))
        yield drawn, "Displayed the values and drew the figures, as a notebook does."
    frames = errors[0].raised.frames if errors and errors[0].raised else ()
    for line in (frame.source for frame in frames[:1] if not frame.module):
        is_new = "".join(line.split()) not in "".join(source.split())
        # An added `raise` would show the quoted error on any release.
        if is_new and not re.search(r"\braise\b", line):
            yield f"{source}{line}\n", f"Added `{line}` from the traceback."
    if any(error.sureness is Sureness.WARNING for error in errors):
        lines = ["import warnings", 'warnings.simplefilter("always")']
        yield with_lines_on_top(source, lines), "Turned on all warnings."


def on_cpu(source: str) -> Variant:
    for pattern, cpu in _ON_CPU:
        source = re.sub(pattern, cpu, source)
    return source, "Replaced cuda by cpu: the bug shows without a GPU."


def showing(source: str, keys: set[str], form: str) -> str:
    """With each of these expressions put into the `form`, such as `print({})`."""
    for one in reversed(statements_of(source)):
        source = one.put_into(form, source) if one.key in keys else source
    return source


def _is_code(comment: str) -> bool:
    kinds = ast.Call | ast.Assign | ast.Assert | ast.Import | ast.Subscript | ast.Delete
    return (tree := tree_of(comment)) is not None and holds(tree, kinds)


@lru_cache(8)
def import_finder(source: str, package: str | None) -> str | None:
    """A script that prints the imports which this one lacks. None if it lacks none."""
    names = names_of(tree_of(source))
    free = (name for name in names.free[:50] if name != "_")
    wanted = {name: sorted(set(names.members.get(name, ())))[:20] for name in free}
    modules = [*(modules_of(package) if package else ()), *names.modules]
    modules += [name for name in wanted if wanted[name] and name in sys.stdlib_module_names]
    if not wanted or not modules:
        return None
    packages = [name for name in wanted if wanted[name] and distribution_of(name) in well_known()]
    program = files(__package__).joinpath("find_imports.py").read_text()
    arguments = wanted, list(dict.fromkeys(modules))[:20], names.stars, packages
    return f"{program}\n\nprint_imports{arguments}\n"
