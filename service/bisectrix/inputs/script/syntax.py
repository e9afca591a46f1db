"""Parses Python that is never run here, and that may be newer than this interpreter."""

import ast
import re
import warnings
from dataclasses import dataclass
from itertools import islice

from bisectrix.inputs.script.typography import STRING
from bisectrix.model.parsing import parse_python

_FILENAME = "<reproducer>"
# The compiler is cubic in some forms, and doubles its work with each nested `finally`. So code is
# only parsed if it is longer than this, or has these words more often.
_MAX_COMPILED = 6_000
_COSTLY_WORDS = {"finally": 1, "lambda": 30}
_MAX_SEARCHED = 64_000
_MAX_NESTING = 50
# Parsing takes up to 1 KB for each word, sign or line end. This is about 3,000 lines of usual code.
MAX_PIECES = 40_000
_PIECE = re.compile(r"\w+|\S|\n")
_MAX_IMPORTS = 1000
_IMPORT = re.compile(r"(?m)^([ \t]*+)(?:from +([\w.]++) +import\b|import +([\w., ]++)$)")
_TOKEN = re.compile(rf"#[^\n]*|(?P<prefix>\b(?i:r?[ft]|[ft]r))?(?P<string>{STRING})")
_STRING_PART = re.compile(r"""\\[^{}]|\{\{|[{}]|"{3}|'{3}|["']""")
_FIELD_PART = re.compile(r"""[{}]|(\b(?i:r?[ft]|[ft]r))?("{3}|'{3}|["'])""")
_PARAMETERS = r"\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*+\])*+\])*+\]"
# The minor version that brought a form, the form, and an older one with the same names in it.
_NEWER_FORMS = (
    (12, rf"(?m)^([ \t]*+(?:async +)?(?:def|class) +\w+){_PARAMETERS}(?= *[(:])", r"\1"),
    (12, rf"(?m)^([ \t]*+)type +(\w+)(?:{_PARAMETERS})?(?= *=)", r"\1\2"),
    (14, r"(?m)^([ \t]*+except\*? +)([\w.]+(?:, *[A-Za-z_][\w.]{2,})+) *:", r"\1(\2):"),
    (15, r"(?m)^([ \t]*+)lazy +(?=import |from )", r"\1"),
)


class TooLarge(SyntaxError):
    """The code was not parsed, and may well be right."""


@dataclass(frozen=True)
class Parsed:
    tree: ast.Module
    needs_minor: int | None = None  # set where the syntax is newer than this interpreter's


def parse(source: str) -> Parsed:
    """Raises SyntaxError, and nothing else, for what does not compile or is too large."""
    if len(source) > MAX_PIECES and size_of(source) > MAX_PIECES:
        raise TooLarge("it is too large to read")
    try:
        return Parsed(_compiled(source))
    except SyntaxError:
        older, minor = _in_older_syntax(source)
        if not minor:
            raise
    return Parsed(_compiled(older), minor)


def tree_of(source: str) -> ast.Module | None:
    try:
        return parse(source).tree
    except SyntaxError:
        return None


def parsable_lines(source: str) -> ast.Module:
    """Of code that does not compile, the first 200 statements that do: its imports, at least."""
    lines = [line.strip() for line in re.split("[;\n]", source[:_MAX_SEARCHED])]
    trees = filter(None, (tree_of(line) for line in list(filter(None, lines))[:200]))
    return ast.Module([statement for tree in trees for statement in tree.body], [])


def import_lines(source: str) -> ast.Module:
    """Of code too large to parse, the imports. An indented one counts as optional."""
    statements: dict[str, None] = {}
    for found in _IMPORT.finditer(without_text(source)):
        statement = f"import {found[2] or found[3]}"[:200]
        statements[f"try: {statement}\nexcept: pass" if found[1] else statement] = None
        if len(statements) >= _MAX_IMPORTS:
            break
    trees = filter(None, map(tree_of, statements))
    return ast.Module([statement for tree in trees for statement in tree.body], [])


def size_of(source: str) -> int:
    """In words, signs and line ends, up to just past MAX_PIECES. Also inside strings."""
    return sum(1 for _ in islice(_PIECE.finditer(source), MAX_PIECES + 1))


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


def _compiled(source: str) -> ast.Module:
    # A filter for our file name alone, since catch_warnings is not safe among threads.
    warnings.filterwarnings("ignore", module=_FILENAME)
    try:
        tree = parse_python(source, _FILENAME)
        if _is_cheap_to_compile(source, tree):
            compile(source, _FILENAME, "exec", dont_inherit=True)
    except (MemoryError, RecursionError):
        raise SyntaxError("it is nested too deeply") from None
    except (ValueError, SystemError) as error:
        raise SyntaxError(str(error)) from None
    return tree


def _is_cheap_to_compile(source: str, tree: ast.Module) -> bool:
    return (
        len(source) <= _MAX_COMPILED
        and all(source.count(word) <= most for word, most in _COSTLY_WORDS.items())
        and not ("case" in source and any(isinstance(node, ast.Match) for node in ast.walk(tree)))
    )


def _in_older_syntax(source: str) -> tuple[str, int]:
    """The source with newer forms rewritten, and the minor version that they need, or 0."""
    source, needed = _without_newer_strings(source)
    for minor, form, older in _NEWER_FORMS:
        source, count = re.subn(form, older, source)
        needed = max(needed, minor) if count else needed
    return source, needed


def _without_newer_strings(source: str) -> tuple[str, int]:
    pieces, position, needed = [], 0, 0
    while token := _TOKEN.search(source, position):
        end, text = token.end(), token[0]
        if token["prefix"]:
            closed = _end_of_formatted(source, token.start("string"), 0)
            if closed is None:
                break
            is_template = "t" in token["prefix"].lower()
            if is_template or closed != end or re.search(r"\{[^{}\\]*+\\", text):
                end, needed = closed, max(needed, 14 if is_template else 12)
                text = '"""' + "\n" * source.count("\n", token.start(), end) + '"""'
        pieces += [source[position : token.start()], text]
        position = end
    return "".join(pieces) + source[position:], needed


def _end_of_formatted(source: str, start: int, nesting: int) -> int | None:
    """Where an f-string ends as Python 3.12 reads it, with any quotes inside its fields."""
    quote = source[start] * (3 if source.startswith(source[start] * 3, start) else 1)
    position, depth = start + len(quote), 0
    while nesting < _MAX_NESTING:
        part = (_FIELD_PART if depth else _STRING_PART).search(source, position)
        if not part or (len(quote) == 1 and not depth and "\n" in source[position : part.start()]):
            break
        position = part.end()
        if part[0] in ("{", "}"):
            depth = max(0, depth + (1 if part[0] == "{" else -1))
        elif not depth:
            if part[0].startswith(quote):
                return part.start() + len(quote)
        elif part[1]:
            position = _end_of_formatted(source, part.start(2), nesting + 1) or len(source)
        elif string := _TOKEN.match(source, part.start(2)):
            position = string.end()
    return None
