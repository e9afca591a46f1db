"""Undoes what copying did to Python code, and says what was changed."""

import html
import re
import textwrap
from itertools import takewhile

from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import tree_of
from bisectrix.inputs.script.typography import changes, straightened
from bisectrix.model.wording import counted
from bisectrix.propose.code.indentation import reindented
from bisectrix.propose.code.snippet import Snippet
from bisectrix.propose.split import lines as looks
from bisectrix.propose.split.unfenced import segments
from bisectrix_runner.contract import Language

_MAX_REPAIRED = 64_000
# Markdown shows __init__ in bold, and a copy of the page has only the letters.
_BOLD = re.compile(r"(?<![\w)\]])\*\*(init|name|main|call|len|getitem|version|file)\*\*(?!\w)")
_LOST_MAIN = re.compile(r"(?m)^([ \t]*+)if name ?== ?([\"'\u201c\u2018])main(.):")
_LOST_INIT = re.compile(r"\b(def |super\([\w, ]{0,80}\)\.)init\(")
_NUMBER = re.compile(r"(?m)^ *+\d{1,4}+(?: ?[:|]|\.(?= ))?(?: |\t|$)")
_BROKEN_CODE = re.compile(r"\s*+(?:(?:def|class|import|from|return|print|for|if)\b|[\w.]++ = )")
_ESCAPE = re.compile(r"&(?:[lg]t|amp|quot|nbsp|#39|#x27);")
_LEFT_OUT = "Left out output pasted among the code."


def undo_copy_damage(code: Snippet, lines_left: int) -> int:
    """Gives the number of lines whose indentation it searched for, at most `lines_left`."""
    searched, is_short = 0, len(code.source) <= _MAX_REPAIRED
    code.source = textwrap.dedent(code.source).strip("\n").rstrip()
    code.repair(
        _with_underscores(code.source), "Put back the underscores that Markdown took for bold."
    )
    for step in (_straighten, _unescape, _unnumber, _leave_out_output, _align):
        if is_short and not tree_of(code.source):
            step(code)
    lines = code.source.split("\n")
    is_broken = is_short and not tree_of(code.source) and looks.is_mostly_python(code.source)
    if is_broken and len(lines) <= lines_left:
        searched = len(lines)
        if readings := reindented(lines):
            pairs = zip(lines, readings[0].split("\n"), strict=False)
            count = sum(before.rstrip() != after for before, after in pairs)
            code.repairs.append(f"Restored the indentation of {counted(count, 'line')}.")
            code.source, *code.alternatives = readings
    code.repair(_without_values(code.source), _LEFT_OUT)
    return searched


def _with_underscores(source: str) -> str:
    source = _BOLD.sub(r"__\1__", source)
    tree = tree_of(source) if _LOST_MAIN.search(source) else None
    if not tree or "name" in names_of(tree).free:
        source = _LOST_MAIN.sub(r"\1if __name__ == \2__main__\3:", source)
    calls_super = any(match[1] != "def " for match in _LOST_INIT.finditer(source))
    if calls_super and "__init" not in source:
        source = _LOST_INIT.sub(r"\1__init__(", source)
    return source


def _straighten(code: Snippet) -> None:
    versions = [textwrap.dedent(text) for text in straightened(code.source, Language.PYTHON)]
    plain = next(filter(tree_of, versions), versions[0])
    code.repair(plain, *changes(code.source, plain))


def _unescape(code: Snippet) -> None:
    plain = _ESCAPE.sub(lambda escape: html.unescape(escape[0]), code.source)
    code.repair(
        plain.replace("\u00a0", " ").replace("\\_", "_"), "Undid HTML and Markdown escapes."
    )


def _unnumber(code: Snippet) -> None:
    lines = [line for line in code.source.split("\n") if line.strip()]
    if len(lines) > 1 and all(map(_NUMBER.match, lines)):
        code.repair(textwrap.dedent(_NUMBER.sub("", code.source)), "Removed the line numbers.")


def _leave_out_output(code: Snippet) -> None:
    """Only where nothing that is left out could be code with a mistake in it."""
    kept = list(takewhile(lambda line: not _starts_traceback(line), code.source.split("\n")))
    if not tree_of("\n".join(kept)):
        parts = list(segments("\n".join(kept)))
        dropped = [line for lines, label in parts if label != "python" for line in lines]
        if not any(map(_BROKEN_CODE.match, dropped)) and any(map(looks.bare, dropped)):
            kept = [line for lines, label in parts if label == "python" for line in lines]
    code.repair(textwrap.dedent("\n".join(kept)).rstrip(), _LEFT_OUT)


def _starts_traceback(line: str) -> bool:
    starts = looks.TRACEBACK.search(line) or looks.LOCATION.match(line) or re.match("-{20}", line)
    return bool(starts) and not line.lstrip().startswith("#")


def _align(code: Snippet) -> None:
    first, _, rest = code.source.partition("\n")
    tries = (
        "\n".join(line.rstrip() for line in code.source.split("\n")),
        code.source.expandtabs(4),
        code.source.expandtabs(8),
        f"{first.strip()}\n{textwrap.dedent(rest)}",
        re.sub(r"(?m)^ ((?>    )*+)(?=\S)", r"\1", code.source),
    )
    code.repair(next(filter(tree_of, tries), code.source), "Evened out the spaces around lines.")


def _without_values(source: str) -> str:
    """Some output is also Python: `tensor([1.])` is a call, and `KeyError: 'a'` an annotation."""
    tree, lines = tree_of(source), source.split("\n")
    bound, dropped = names_of(tree).bound, set[int]()
    for node in tree.body if tree and "*" not in bound else ():
        line = lines[node.lineno - 1][:200] if node.lineno <= len(lines) else ""
        name = re.split(r"[(.]", line)[0]
        is_value = looks.VALUE.match(line) and name not in bound
        if node.col_offset == 0 and (is_value or looks.EXCEPTION.match(line)):
            dropped.update(range(node.lineno - 1, node.end_lineno or node.lineno))
    return "\n".join(line for n, line in enumerate(lines) if n not in dropped)
