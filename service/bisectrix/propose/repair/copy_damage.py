"""Undoes what copying did to Python code, and says what was changed."""

import ast
import html
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field

from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import tree_of
from bisectrix.inputs.script.typography import changes, straightened
from bisectrix.propose.repair.indentation import reindented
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


@dataclass
class RepairedCode:
    source: str
    tree: ast.Module | None = None
    repairs: list[str] = field(default_factory=list)
    alternatives: list[str] = field(default_factory=list)
    lines_searched: int = 0


def undo_copy_damage(source: str, lines_left: int) -> RepairedCode:
    """Indentation is searched for only in a source of at most `lines_left` lines."""
    code = RepairedCode(textwrap.dedent(source).strip("\n").rstrip())
    _apply(code, _with_underscores, "Put back the underscores that Markdown took for bold.")
    for step in (_straighten, _unescape, _unnumber, _leave_out_output, _align, _reindent):
        code.tree = tree_of(code.source)
        if code.tree or len(source) > _MAX_REPAIRED:
            break
        if step is not _reindent or code.source.count("\n") < lines_left:
            step(code)
    code.tree = code.tree or tree_of(code.source)
    if code.tree and _apply(code, _without_values, "Left out output pasted among the code."):
        code.tree = tree_of(code.source)
    return code


def _apply(code: RepairedCode, change: Callable[[str], str], repair: str) -> bool:
    changed = change(code.source)
    if changed == code.source:
        return False
    code.source = changed
    code.repairs.append(repair)
    return True


def _with_underscores(source: str) -> str:
    source = _BOLD.sub(r"__\1__", source)
    tree = tree_of(source) if _LOST_MAIN.search(source) else None
    if not tree or "name" in names_of(tree).free:
        source = _LOST_MAIN.sub(r"\1if __name__ == \2__main__\3:", source)
    calls_super = any(match[1] != "def " for match in _LOST_INIT.finditer(source))
    return (
        _LOST_INIT.sub(r"\1__init__(", source) if calls_super and "__init" not in source else source
    )


def _straighten(code: RepairedCode) -> None:
    versions = [textwrap.dedent(text) for text in straightened(code.source, Language.PYTHON)]
    plain = next(filter(tree_of, versions), versions[0])
    code.repairs += changes(code.source, plain)
    code.source = plain


def _unescape(code: RepairedCode) -> None:
    def unescaped(source: str) -> str:
        source = re.sub(
            r"&(?:[lg]t|amp|quot|nbsp|#39|#x27);", lambda m: html.unescape(m[0]), source
        )
        return source.replace("\u00a0", " ").replace("\\_", "_")

    _apply(code, unescaped, "Undid HTML and Markdown escapes.")


def _unnumber(code: RepairedCode) -> None:
    lines = [line for line in code.source.split("\n") if line.strip()]
    if len(lines) > 1 and all(map(_NUMBER.match, lines)):
        _apply(code, lambda s: textwrap.dedent(_NUMBER.sub("", s)), "Removed the line numbers.")


def _leave_out_output(code: RepairedCode) -> None:
    """Only where nothing that is left out could be code with a mistake in it."""
    lines = code.source.split("\n")
    end = next((n for n, line in enumerate(lines) if _starts_traceback(line)), len(lines))
    kept = lines[:end]
    if not tree_of("\n".join(kept)):
        parts = list(segments("\n".join(kept)))
        dropped = [line for part in parts if part.label != "python" for line in part.lines]
        if not any(map(_BROKEN_CODE.match, dropped)) and any(map(looks.bare, dropped)):
            kept = [line for part in parts if part.label == "python" for line in part.lines]
    text = textwrap.dedent("\n".join(kept)).rstrip()
    _apply(code, lambda _: text, "Left out output pasted among the code.")


def _starts_traceback(line: str) -> bool:
    is_comment = line.lstrip().startswith("#")
    return not is_comment and bool(
        looks.TRACEBACK.search(line) or looks.LOCATION.match(line) or re.match("-{20}", line)
    )


def _align(code: RepairedCode) -> None:
    first, _, rest = code.source.partition("\n")
    tries = (
        "\n".join(line.rstrip() for line in code.source.split("\n")),
        code.source.expandtabs(4),
        code.source.expandtabs(8),
        f"{first.strip()}\n{textwrap.dedent(rest)}",
        re.sub(r"(?m)^ ((?:    )*+)(?=\S)", r"\1", code.source),
    )
    aligned = next(filter(tree_of, tries), code.source)
    _apply(code, lambda _: aligned, "Evened out the spaces around lines.")


def _reindent(code: RepairedCode) -> None:
    if not looks.is_mostly_python(code.source):
        return
    code.lines_searched = code.source.count("\n") + 1
    if readings := reindented(code.source):
        pairs = zip(code.source.split("\n"), readings[0].split("\n"), strict=False)
        count = sum(before.rstrip() != after for before, after in pairs)
        code.repairs.append(f"Restored the indentation of {count} line{'s' * (count != 1)}.")
        code.source, *code.alternatives = readings


def _without_values(source: str) -> str:
    """Some output is also Python: `tensor([1.])` is a call, and `KeyError: 'a'` an annotation."""
    tree, lines = tree_of(source), source.split("\n")
    bound = names_of(tree).bound if tree else set()
    dropped: set[int] = set()
    if not tree or "*" in bound:
        return source
    for node in tree.body:
        line = lines[node.lineno - 1][:200] if node.lineno <= len(lines) else ""
        name = re.split(r"[(.]", line)[0]
        is_value = looks.VALUE.match(line) and name not in bound
        if node.col_offset == 0 and (is_value or looks.EXCEPTION.match(line)):
            dropped.update(range(node.lineno - 1, node.end_lineno or node.lineno))
    return "\n".join(line for n, line in enumerate(lines) if n not in dropped)
