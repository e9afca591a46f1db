"""Parses Python that is never run here, and that may be newer than this interpreter."""

import ast
import re
import warnings
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from types import UnionType
from typing import TypeVar

from bisectrix.inputs.script.typography import STRING
from bisectrix.model.parsing import parse_python

_Node = TypeVar("_Node", bound=ast.AST)
_FILENAME = "<reproducer>"
# The compiler is cubic in some forms, and doubles its work with each nested `finally`. So code is
# only parsed if it is longer than this, or has these words more often.
_MAX_COMPILED = 6_000
_COSTLY_WORDS = {"finally": 1, "lambda": 30}
_MAX_SEARCHED = 64_000
# Parsing takes up to 1 KB for each word, sign or line end. This is about 3,000 lines of usual code.
_MAX_PIECES = 40_000
_PIECES_PER_SOURCE = 20  # what starting a parse costs
_PIECE = re.compile(r"\w+|\S|\n")
_MAX_IMPORTS = 1000
_IMPORT = re.compile(r"(?m)^([ \t]*+)(?:from +([\w.]++) +import\b|import +([\w., ]++)$)")
_TOKEN = re.compile(rf"#[^\n]*|(?:\b(?i:r?[ft]|[ft]r))?(?P<string>{STRING})")
# From Python 3.12, a field of an f-string may hold any string. Its braces may nest three deep here.
_BRACES = r"\{(?>" + STRING + r"|[^{}]|INNER){0,300}+\}"
_FIELD = _BRACES.replace("INNER", _BRACES.replace("INNER", _BRACES.replace("|INNER", "")))
_F_STRING = (
    r"""\b(?P<prefix>(?i:r?[ft]|[ft]r))(?P<quote>(?P<triple>"{3}|'{3})|["'])"""
    rf"(?>\\[^{{}}]|\{{\{{|{_FIELD}|"  # an escape, a doubled brace or a field
    r"(?!(?P=quote))(?(triple)[^{]|[^{\n]))*+"  # or any other character
    r"(?P<end>(?P=quote))?"  # one that is never closed matches too, so it is scanned only once
)
_PARAMETERS = r"\[(?>[^\[\]]|\[(?>[^\[\]]|\[[^\[\]]*+\])*+\])*+\]"
# The minor version that brought a form, the form, and an older one with the same names in it.
_NEWER_FORMS = (
    (12, rf"(?m)^([ \t]*+(?:async +)?(?:def|class) +\w+){_PARAMETERS}(?= *[(:])", r"\1"),
    (12, rf"(?m)^([ \t]*+)type +(\w+)(?:{_PARAMETERS})?(?= *=)", r"\1\2"),
    (14, r"(?m)^([ \t]*+except\*? +)([\w.]+(?:, *[A-Za-z_][\w.]{2,})+) *:", r"\1(\2):"),
    (15, r"(?m)^([ \t]*+)lazy +(?=import |from )", r"\1"),
)


def parse(source: str) -> tuple[ast.Module, int]:
    """The tree, and the Y of the Python 3.Y that it needs if that is newer than this one, else 0.

    Raises SyntaxError, and nothing else, for what does not compile or is too large.
    """
    if is_too_large(source):
        raise SyntaxError("it is too large to read")
    try:
        return _compiled(source), 0
    except SyntaxError:
        older, minor = _in_older_syntax(source)
        if not minor:
            raise
    return _compiled(older), minor


@lru_cache(4)  # many rules in turn ask about the same script
def tree_of(source: str) -> ast.Module | None:
    try:
        return parse(source)[0]
    except SyntaxError:
        return None


def parsable_lines(source: str) -> ast.Module:
    """Of code that does not compile, the first 200 statements that do: its imports, at least."""
    lines = filter(None, map(str.strip, re.split("[;\n]", source[:_MAX_SEARCHED])))
    return _joined(islice(lines, 200))


def trees_of(sources: Iterable[str]) -> list[ast.Module]:
    """Of what is too large, alone or with the sources before it, only the imports are read. An
    indented one then counts as optional.
    """
    trees, unread, left = [], [], 2 * _MAX_PIECES
    for source in dict.fromkeys(sources):
        if left <= 0 or (size := _size_of(source)) > min(left, _MAX_PIECES):
            unread.append(source)
        else:
            # Python in a shell script may not parse, since the shell fills in its $VARIABLES.
            trees.append(tree_of(source) or parsable_lines(re.sub("[${}]", "_", source)))
            left -= size + _PIECES_PER_SOURCE
    statements: dict[str, None] = {}
    for indent, origin, modules in _IMPORT.findall(without_text("\n".join(unread))):
        statement = f"import {origin or modules}"[:200]
        statements[f"try: {statement}\nexcept: pass" if indent else statement] = None
    return [*trees, _joined(islice(statements, _MAX_IMPORTS))]


def is_too_large(source: str) -> bool:
    return len(source) > _MAX_PIECES and _size_of(source) > _MAX_PIECES


def _size_of(source: str) -> int:
    """In words, signs and line ends, up to just past _MAX_PIECES. Also inside strings."""
    return sum(1 for _ in islice(_PIECE.finditer(source), _MAX_PIECES + 1))


def without_text(source: str) -> str:
    """The source with no comments and with empty strings, on the same lines."""
    return _TOKEN.sub(lambda t: '""' + "\n" * t[0].count("\n") if t["string"] else "", source)


def dotted(node: ast.AST) -> str:
    """`a.b.c` for that expression; `.c` where what stands before the dot is not a name."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def literal(node: ast.AST | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def keywords_of(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


def nodes_of(tree: ast.AST, kind: type[_Node]) -> list[_Node]:
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def holds(tree: ast.AST, kinds: type | UnionType) -> bool:
    return any(isinstance(node, kinds) for node in ast.walk(tree))


def _joined(sources: Iterable[str]) -> ast.Module:
    trees = filter(None, map(tree_of, sources))
    return ast.Module([statement for tree in trees for statement in tree.body], [])


def _compiled(source: str) -> ast.Module:
    # A filter for our file name alone, since catch_warnings is not safe among threads.
    warnings.filterwarnings("ignore", module=_FILENAME)
    is_cheap = len(source) <= _MAX_COMPILED
    is_cheap &= all(source.count(word) <= most for word, most in _COSTLY_WORDS.items())
    try:
        tree = parse_python(source, _FILENAME)
        if is_cheap and not ("case" in source and holds(tree, ast.Match)):
            compile(source, _FILENAME, "exec", dont_inherit=True)
    except (MemoryError, RecursionError):
        raise SyntaxError("it is nested too deeply") from None
    except (ValueError, SystemError) as error:
        raise SyntaxError(str(error)) from None
    return tree


def _in_older_syntax(source: str) -> tuple[str, int]:
    """The source with newer forms rewritten, and the minor version that they need, or 0."""
    minors = [0]

    def older_string(token: re.Match[str]) -> str:
        text, is_template = token[0], "t" in (token["prefix"] or "").lower()
        is_older = _TOKEN.fullmatch(text) and not re.search(r"\{[^{}\\]*+\\", text)
        if not token["end"] or (is_older and not is_template):
            return text
        minors.append(14 if is_template else 12)
        return '"""' + "\n" * text.count("\n") + '"""'

    source = re.sub(rf"#[^\n]*|{_F_STRING}|{STRING}", older_string, source)
    for minor, form, older in _NEWER_FORMS:
        source, count = re.subn(form, older, source)
        minors.append(minor if count else 0)
    return source, max(minors)
