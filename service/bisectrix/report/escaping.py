"""Escapes users' text for spreadsheets, and for GitHub's Markdown.

In Markdown, all that could mention or link is set as code.
"""

import re
from urllib.parse import quote

from bisectrix.report.words import plain

_PIECE = re.compile(r"(?<!\S)`([^`]+)`(?=[.,;:)?]*(?:\s|$))|\S+")
_HARMLESS = re.compile(r"(?:[^\W_]|[-.,;:'\"()/+=%?\u2013\u2014\u2019\u2026\u2192\u00d7])+")
# Addresses, issue and commit references, and emoji.
_LINKED = re.compile(r"//|www\.|\b(?:gh|cve|ghsa)-|\b[0-9a-f]{7}|:[^:]+:", re.IGNORECASE)
_THREAD_HOST = re.compile(r"(?i)(?<=://)(?:www\.)?github\.com(?=/.*/(?:issues|pull|discussions)/)")
# Where a spreadsheet would see a formula start. In many countries, it splits a line at semicolons.
_FORMULA = re.compile('(?:^\\s*|(?<=;))"*[-=+@\uff1d\uff0b\uff0d\uff20]')


def in_spreadsheet(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running what follows as a formula."""
    return _FORMULA.sub(r"'\g<0>", text)


def code(text: str) -> str:
    """An inline code span."""
    text = " ".join(plain(text).split()) or " "
    ticks = _longer_than_any_in(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"{ticks}{text}{ticks}"


def fence(text: str, language: str = "text") -> str:
    text = plain(text).strip("\n")
    ticks = _longer_than_any_in(text, 3)
    return f"{ticks}{language}\n{text}\n{ticks}"


def prose(text: str) -> str:
    """One line in which each word that Markdown or GitHub would act on is set as code."""
    return _PIECE.sub(_harmless, " ".join(plain(text).split()))


def in_table(text: str) -> str:
    # A bar ends a table's cell even inside code, and its escape is read in different ways.
    return prose(text.replace("|", "\u00a6"))


def link(label: str, url: str | None) -> str:
    """To a thread it goes through GitHub's redirect, or the thread would note the mention."""
    if not url:
        return prose(label)
    url = _THREAD_HOST.sub("redirect.github.com", url, count=1)
    return f"[{prose(label)}]({quote(url, safe=':/?&=#%+.~-_@,;')})"


def _harmless(piece: re.Match[str]) -> str:
    if piece[1]:
        return code(piece[1])
    word = piece[0]
    if (_HARMLESS.fullmatch(word) and not _LINKED.search(word)) or word in "✓✗≈!∅⊘":
        return word
    core = word.rstrip(".,;:") or word
    return code(core) + word[len(core) :]


def _longer_than_any_in(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
