"""Looks in a run's output for the lines that a report quotes."""

import re
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from bisectrix.judge.cache import per_run
from bisectrix.judge.masks import same_value, tokens_of
from bisectrix.judge.text import everything_printed, plain
from bisectrix.model.reading import ECHO
from bisectrix_runner.contract import Run

_WILDCARD = "..."
_BREAK = "\n"
_SPACE = (" ", _BREAK)
# Releases differ in whether they print a container's name or its brackets.
_PUNCTUATION = (*_SPACE, *"()[]{},;'\"`", "set", "frozenset", "FiniteSet")
# A set's order differs between interpreters, and IPython prints it sorted.
_SET = re.compile(r"\{([^{}:\n]{1,2000})\}")
_ITEM = re.compile(r"(?:\([^()]*\)|[^,])+")
_LEAST_WORDS, _SHARE_OF_WORDS, _MOST_LINES = 4, 0.8, 500
_MOST_STEPS = 200_000  # a long quote against a repetitive output would take their product
_ECHOED = re.compile(rf"(?m)^{ECHO}.*\n")

_Tokens = tuple[str, ...]


class Match(IntEnum):
    NONE = 0
    WORDS = 1  # but for brackets, commas and quotes
    SPACING = 2  # but for spaces
    ROUNDING = 3  # but for the last digits of floats, and NumPy's scalar types
    EXACT = 4  # however the lines are wrapped and aligned


class _Piece(NamedTuple):
    """The text between two wildcards."""

    tokens: _Tokens
    starts_a_line: bool
    ends_a_line: bool

    @classmethod
    def of(cls, text: str) -> "_Piece":
        return cls(_tokens(text), text.startswith("\n"), text.endswith("\n"))


@per_run
def match_of(run: Run, quoted: str) -> Match:
    """How closely whole lines of the output match `quoted`, in which ... stands for any text."""
    quoted = plain(quoted).strip()
    # A traceback quotes the script's source, in which a part of a line may well be found.
    is_part = quoted.startswith(_WILDCARD) and quoted.endswith(_WILDCARD)
    text = everything_printed(run) if is_part else plain(f"{run.stdout}\n{run.stderr}")
    output = _tokens(text if quoted.startswith(ECHO) else _ECHOED.sub("", text))
    pieces = [_Piece.of(piece) for piece in f"\n{quoted}\n".split(_WILDCARD)]
    if not any(token not in _SPACE for piece in pieces for token in piece.tokens):
        return Match.NONE
    levels = (Match.EXACT, Match.ROUNDING, Match.SPACING, Match.WORDS)
    return next((level for level in levels if _holds(output, pieces, level)), Match.NONE)


def is_past(run: Run, quoted: str) -> bool:
    """Whether a session's script went on to a later statement than those in the quote."""
    echoes = _ECHOED.findall(plain(run.stdout))
    own = _ECHOED.findall(quoted)
    return bool(own) and own[-1] in echoes[:-1] and own[-1] != echoes[-1]


def has_same_words(one: Run, other: Run, quoted: str) -> bool:
    """Whether the two differ at most in spaces, brackets and order, where the quote stood."""
    ours, theirs = (sorted(_words(_in_place_of(run, quoted))) for run in (one, other))
    return len(ours) == len(theirs) and all(map(same_value, ours, theirs))


def is_reworded_in(run: Run, quoted: str) -> bool:
    """Whether a tool prints the quoted message in slightly other words."""
    wanted = set(_words(quoted.replace(_WILDCARD, " ")))
    if "shell" not in run.facts or sum(word.isalpha() for word in wanted) < _LEAST_WORDS:
        return False
    lines = everything_printed(run).split("\n")[-_MOST_LINES:]
    return any(len(wanted & set(_words(line))) >= _SHARE_OF_WORDS * len(wanted) for line in lines)


def has_same_result(one: Run, other: Run, quoted: str) -> bool:
    """For two runs that do not print the quote: whether they seem to print the same instead."""
    if has_same_words(one, other, quoted):
        return True
    wanted = _words(quoted.replace(_WILDCARD, " "))
    ours, theirs = (_words(_in_place_of(run, quoted)) for run in (one, other))
    # In a long output the rest may differ for any reason, so only the quote's own words count.
    lost = [set(pairwise(wanted)) - set(pairwise(words)) for words in (ours, theirs)]
    return len(ours) > 2 * len(wanted) and lost[0] >= lost[1]


def statements_that_differ(one: Run, other: Run, quoted: str) -> frozenset[str]:
    """Those that the quote echoes, and for which the two runs print different things."""
    return frozenset(
        echo
        for echo in _ECHOED.findall(quoted)
        if _tokens(_in_place_of(one, echo)) != _tokens(_in_place_of(other, echo))
    )


def _in_place_of(run: Run, quoted: str) -> str:
    """What the statements that the quote echoes have printed; without any, the whole output."""
    text, own = plain(run.stdout or run.stderr), set(_ECHOED.findall(quoted))
    sections = zip(_ECHOED.findall(text), _ECHOED.split(text)[1:], strict=True)
    return "".join(section for echo, section in sections if echo in own) if own else text


def _words(text: str) -> list[str]:
    return [token for token in _tokens(text) if token not in _PUNCTUATION]


@lru_cache(64)
def _tokens(text: str) -> _Tokens:
    def in_order(match: re.Match[str]) -> str:
        return "{" + ", ".join(sorted(item.strip() for item in _ITEM.findall(match[1]))) + "}"

    lines = (tokens_of(_SET.sub(in_order, line.strip())) for line in text.split("\n"))
    tokens = (token for line in lines if line for token in (_BREAK, *line))
    return tuple(part for token in tokens for part in _opened(token))[1:]


def _opened(token: str) -> _Tokens:
    """A quoted word is one token, but a report may quote a part of it."""
    return ("'", *tokens_of(token[1:-1]), "'") if len(token) > 1 and token[0] == "'" else (token,)


def _holds(output: _Tokens, pieces: list[_Piece], level: Match) -> bool:
    ignored = {Match.WORDS: _PUNCTUATION, Match.SPACING: _SPACE}.get(level, ())
    kept = [n for n, token in enumerate(output) if token not in ignored]
    words = [" " if output[n] == _BREAK else output[n] for n in kept]

    def is_edge(index: int, step: int) -> bool:
        """Whether only ignored tokens lie between this one and that end of its line."""
        at = kept[index] + step
        while 0 <= at < len(output) and output[at] != _BREAK and output[at] in ignored:
            at += step
        return not 0 <= at < len(output) or output[at] == _BREAK

    steps = iter(range(_MOST_STEPS + len(words), 0, -1))

    def same(ours: str, theirs: str) -> bool:
        if not next(steps, 0):
            return False
        return ours == theirs or (level < Match.EXACT and same_value(ours, theirs))

    start = 0
    for piece in pieces:
        wanted = [" " if t == _BREAK else t for t in piece.tokens if t not in ignored]
        places = (
            at
            for at in range(start, len(words) - len(wanted) + 1)
            if all(same(words[at + n], token) for n, token in enumerate(wanted))
            and (not piece.starts_a_line or is_edge(at, -1))
            and (not piece.ends_a_line or is_edge(at + len(wanted) - 1, 1))
        )
        if wanted:
            if (found := next(places, None)) is None:
                return False
            start = found + len(wanted)
    return start > 0
