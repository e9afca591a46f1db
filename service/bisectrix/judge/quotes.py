"""Looks in a step's output for a piece of a report's text, token by token.

A quote is whole lines of output, though a line may start with a label such as "result:". Between
two ellipses, as in "...unused variable...", it is any part of the output.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from bisectrix.judge.costs import NUMBER
from bisectrix.judge.masks import same_value, tokens_of, unwrapped

PART = "..."
_IS_NUMBER = re.compile(f"-?{NUMBER}").fullmatch
# These differ between machines or between runs, whatever the release.
_MASKS = (
    (re.compile(r"\b0x(?:[0-9a-fA-F]{6,}|[0-9a-fA-F]*\.\.\.)"), "0x0000000"),
    (re.compile(r"(?<= in )\d+\.\d+ ?s(?:econds)?\b"), "some time"),
    (re.compile(r"([=_*~^-])\1{3,}"), r"\1\1\1\1"),
)
# A set's order differs between interpreters, and IPython prints it sorted.
_SET = re.compile(r"\{([^{}:\n]{1,2000})\}")
_ITEM = re.compile(r"(?:\([^()]*\)|[^,])+")
_BRACKETS = frozenset("()[]{}<>,;'\"`")
# Brackets after an operator and around another one change what an expression means.
_GROUPING = re.compile(r"[-*/%&|~^] ?\([^(),\n]{1,200}?[-+*/%&|][^(),\n]{1,200}\)")
_MOST_PLACES = 200  # at which the numbers are compared, in a repetitive output


class _Text(NamedTuple):
    tokens: tuple[str, ...]
    shape: str  # a character for each token, the same for all numbers: `str.find` can search it
    starts: frozenset[int]  # where a line, or the value after its label, begins
    ends: frozenset[int]


def holds(text: str, quote: str, exactly: bool = False) -> bool:
    """Unless `exactly`, spaces do not count and a number may be rounded."""
    is_part = quote.startswith(PART) and quote.endswith(PART)
    if not exactly and len(re.findall(r"\b[A-Za-z]{2,}:? ", quote)) > 2:
        text, quote = _unquoted(text), _unquoted(quote)  # releases put a message's names in quotes
    output = _read(text, exactly)
    wanted = _read(quote[len(PART) : -len(PART)] if is_part else quote, exactly)
    size, at = len(wanted.tokens), -1
    for _ in range(_MOST_PLACES if size else 0):
        if (at := output.shape.find(wanted.shape, at + 1)) < 0:
            break
        pairs = zip(wanted.tokens, output.tokens[at : at + size], strict=True)
        is_placed = is_part or (at in output.starts and at + size in output.ends)
        if is_placed and all(_is_shown_as(*pair, exactly) for pair in pairs):
            return True
    return False


def has_same_words(one: str, other: str) -> bool:
    """Whether two outputs differ at most in spaces, brackets, order and a container's name."""
    (ours, our_names), (theirs, their_names) = _words(one), _words(other)
    if len(ours) != len(theirs) or not all(map(same_value, ours, theirs)):
        return False
    if len(_GROUPING.findall(one)) != len(_GROUPING.findall(other)):
        return False
    lost, gained = sorted(our_names - their_names), sorted(their_names - our_names)
    if not (lost and gained):  # "Set(1, 2)" becomes "{1, 2}", but "Abs(x)" does not become "x"
        brackets = [len(re.findall(r"[(\[{]", text)) for text in (one, other)]
        return lost == gained or brackets[0] == brackets[1]
    return all(any(old in new or new in old for new in gained) for old in lost)


def numbers_in(text: str) -> list[float]:
    """Without those that name something: `cuda:0`, `float32`, `Thread-1`, `Node#2`, `axis[0]`."""
    text = re.sub(r"(?<=[A-Za-z])(?:\[\d+\]|[-#]\d+\b)", "", text)
    return list(map(float, re.findall(rf"(?<![\w.:])-?(?:{NUMBER}|nan|inf)(?![\w:])", text)))


def word_count(text: str) -> int:
    return len(re.findall(rf"{NUMBER}|\w+", text))


@lru_cache(256)
def _unquoted(text: str) -> str:
    return re.sub("['\"`]", "", text)


@lru_cache(256)
def _words(text: str) -> tuple[list[str], Counter[str]]:
    """Its sorted words, and apart from them the names of its containers."""
    tokens, words, names = ("", *_read(text, False).tokens, ""), [], Counter[str]()
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token.isidentifier() and (after == "(" or before == "<"):
            names[token] += 1
        elif token not in _BRACKETS:
            words.append(unwrapped(token))
    return sorted(words), names


@lru_cache(4096)
def _read(text: str, exactly: bool) -> _Text:
    tokens: list[str] = []
    starts, ends = set(), set()
    for line in filter(None, map(str.strip, text.split("\n"))):
        tokens += [" "] * (exactly and bool(tokens))  # however the lines are wrapped
        starts.add(len(tokens))
        previous = ""
        for token in _tokens(line):
            if token != " " or exactly:
                tokens.append(token)
            if token == " " and previous in ":=":
                starts.add(len(tokens))
            previous = token
        ends.add(len(tokens))
    keys = ("0" if _IS_NUMBER(bare := unwrapped(token)) else bare for token in tokens)
    shape = "".join(chr(hash(key) % 0xD000) for key in keys)
    return _Text(tuple(tokens), shape, frozenset(starts), frozenset(ends))


def _tokens(line: str) -> Iterator[str]:
    def in_order(match: re.Match[str]) -> str:
        return "{" + ", ".join(sorted(item.strip() for item in _ITEM.findall(match[1]))) + "}"

    for pattern, mask in _MASKS:
        line = pattern.sub(mask, line)
    for token in tokens_of(_SET.sub(in_order, line)):
        # A word in quotes is one token, but a report may give it without them.
        is_quoted = len(token) > 1 and token[0] == "'"
        yield from ("'", *tokens_of(token[1:-1]), "'") if is_quoted else (token,)


def _is_shown_as(quoted: str, printed: str, exactly: bool) -> bool:
    if quoted == printed:
        return True
    bare = unwrapped(quoted), unwrapped(printed)
    if exactly:
        return bare[0] == bare[1] and same_value(quoted, printed)
    # Two whole numbers may be too large for a float to tell apart.
    are_whole = all(one.lstrip("-").isdigit() for one in bare)
    if bare[0] == bare[1] or are_whole or not all(map(_IS_NUMBER, bare)):
        return bare[0] == bare[1]
    mantissa, _, exponent = bare[0].lower().partition("e")
    decimals = mantissa.partition(".")[2]
    is_rounded = decimals and len(mantissa.replace(".", "").lstrip("-0")) >= 2
    step = 10.0 ** (min(int(exponent[:5] or 0), 300) - len(decimals)) if is_rounded else 0.0
    return abs(float(bare[0]) - float(bare[1])) <= step / 2 or same_value(*bare)
