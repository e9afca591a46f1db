"""Colours code, diffs and tracebacks. Pygments escapes the text, and `code.css` has the colours."""

import functools

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from bisectrix.inputs.files import language_of
from bisectrix.report.words import plain

# Lexers are regular expressions, and some take quadratic time. A longer text stays plain.
_MOST_CHARACTERS, _LONGEST_LINE = 12_000, 400
_LEXERS = {
    "python": "python",
    "cuda": "cuda",
    "shell": "bash",
    "diff": "diff",
    "json": "json",
    "output": "pytb",  # it leaves all but a traceback as it is
}


def highlighted(text: str, kind: str | None) -> Markup:
    """`kind` is a key of `_LEXERS`, or a file's name. No element spans two lines."""
    text = plain(text).rstrip("\n")
    lexer = _LEXERS.get(kind or "python") or _LEXERS.get(language_of(kind or "") or "")
    if not lexer or len(text) > _MOST_CHARACTERS or max(map(len, text.split("\n"))) > _LONGEST_LINE:
        return escape(text)
    return _coloured(text, lexer)


@functools.lru_cache(256)
def _coloured(text: str, lexer: str) -> Markup:
    reader = get_lexer_by_name(lexer, stripnl=False)
    return Markup(highlight(text, reader, HtmlFormatter(nowrap=True)).removesuffix("\n"))
