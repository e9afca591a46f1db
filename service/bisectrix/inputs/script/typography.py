"""Undoes what web pages and word processors do to code."""

import re
from collections.abc import Iterator

from bisectrix_runner.contract import Language

_DOUBLE, _SINGLE = "\u201c\u201d\u201e\u2033", "\u2018\u2019\u201a\u2032"
_QUOTES = str.maketrans(dict.fromkeys(_DOUBLE, '"') | dict.fromkeys(_SINGLE, "'"))
_SPACES = str.maketrans(
    dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", "")
)
_MARKS = str.maketrans(dict.fromkeys("\u2010\u2011\u2013\u2014\u2212", "-") | {"\u2026": "..."})
PLAIN = _QUOTES | _SPACES | _MARKS
_KINDS = {
    "smart quotes": _QUOTES,
    "no-break and invisible spaces": _SPACES,
    "typographic dashes and dots": _MARKS,
}

# Each form may end with its line or with the text, so no scan is ever made twice.
STRING = (
    r'"""(?>[^"\\]|\\[\s\S]|"(?!""))*+(?:""")?|'
    r"'''(?>[^'\\]|\\[\s\S]|'(?!''))*+(?:''')?|"
    r'"(?>[^"\\\n]|\\[\s\S])*+"?|'
    r"'(?>[^'\\\n]|\\[\s\S])*+'?"
)
_SMART = (
    rf'[{_DOUBLE}]{{3}}[\s\S]*?(?:["{_DOUBLE}]{{3}}|\Z)|'
    rf'[{_DOUBLE}][^"{_DOUBLE}\n]*+["{_DOUBLE}]?|'
    # A quote between two letters is an apostrophe.
    rf"[{_SINGLE}](?>[^'{_SINGLE}\n]|(?<=\w)\u2019(?=\w))*+['{_SINGLE}]?"
)
_COMMENTS = {
    Language.PYTHON: r"#[^\n]*",
    Language.SHELL: r"(?<!\S)#[^\n]*",
    Language.CUDA: r"//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)",
}


def straightened(source: str, language: Language) -> Iterator[str]:
    """Plain versions of the source, the most careful first: strings and comments stay as is."""

    def straighten(token: re.Match[str]) -> str:
        text = token[0]
        if token["smart"]:
            width = 3 if len(text) > 5 and set(text[:3]) <= set(_DOUBLE) else 1
            opening, rest = text[:width], text[width:]
            return opening.translate(PLAIN) + rest[:-width] + rest[-width:].translate(PLAIN)
        return text if token["kept"] else text.translate(PLAIN)

    tokens = rf"(?P<kept>{_COMMENTS[language]}|{STRING})|(?P<smart>{_SMART})|[^\x00-\x7f]"
    if language is not Language.SHELL:
        yield re.sub(tokens, straighten, source)
    # For quotes in an f-string's fields or in a command's code, and strings smart at one end only.
    yield source.translate(PLAIN)


def changes(before: str, after: str) -> list[str]:
    """The repairs that straightening made, in words."""
    return [
        f"Replaced {kind} with plain ones."
        for kind, table in _KINDS.items()
        if any(before.count(chr(code)) > after.count(chr(code)) for code in table)
    ]


def straighten_uncompiled(source: str, language: Language) -> str:
    """For shell and CUDA, where no compiler is at hand to say whether a repair is needed."""
    if language is Language.SHELL:
        # Beside straight quotes, smart ones may be data that is meant.
        mixed = re.search(f"[{_DOUBLE}{_SINGLE}]", source) and re.search("[\"']", source)
        if mixed or re.search("[\"'][^\"'\n]*[^\x00-\x7f]", source[:10_000]):
            return source
        source = re.sub(r"(?<= )[\u2013\u2014](?=[a-z]{2})", "--", source)
    return next(straightened(source, language))
