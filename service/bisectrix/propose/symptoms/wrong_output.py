"""Proposes which of a report's outputs is the wrong one, and what should stand in its place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bisectrix.model.reading import ECHO
from bisectrix.propose.split.sides import Side
from bisectrix.propose.symptoms.outputs import ShownOutput

_MOST_SINGLES = 3
_LEAST_FRAGMENT = 6  # characters; a shorter one would be found inside any other value
# A line that gives the outcome of a comparison, among numbers that may be random.
_VERDICT = re.compile(r"(?i)(?:.{0,80}[\s:=(])?(?:False|nan)\)?|.{0,80}\b(?:mismatch|differ).*")
_COUNT = re.compile(r"(?i)(.{0,80}\b(?:mismatch|differ)[^\d]{0,40})[1-9]\d*(.*)")


@dataclass(frozen=True)
class OutputPair:
    actual: str  # both as in a Quote
    expected: str
    is_sure: bool  # the report leaves no doubt that `actual` is the bug
    statements: frozenset[str] = frozenset()  # the keys of those that the quote echoes


def output_pairs(outputs: list[ShownOutput], prose: str) -> Iterator[OutputPair]:
    """The likeliest first. `prose` is the report's start, which may name the telling line."""
    actual = [one for one in outputs if one.text and not (one.side and one.side.is_good)]
    wished = [one for one in outputs if one.text and one.side is Side.EXPECTED]
    # What a statement gives on the good release and on the bad one alike is not the bug.
    same = {(one.statement, one.text) for one in wished if one.statement}
    actual = [one for one in actual if (one.statement, one.text) not in same]
    actual = list({(one.statement, one.text): one for one in reversed(actual)}.values())[::-1]
    tied = [one for one in actual if one.statement and not _is_disputed(one, actual)]
    loose = [one for one in actual if not one.statement]
    working = [o for o in outputs if o.side is Side.RIGHT and not (o.statement or o.is_fragment)]
    is_only = len({one.text for one in actual}) == 1

    def pair(one: ShownOutput) -> OutputPair:
        expected = _expected_for(one, wished)
        is_named = one.side is Side.WRONG or bool(expected)
        is_own = expected and expected.statement and not one.is_fragment
        is_sure = bool(is_own) or (is_only and is_named)
        if one.statement:
            quoted = expected and _echoed(one.statement, expected.text)
            echoed = _echoed(one.statement, one.text)
            return OutputPair(echoed, quoted or "", is_sure, frozenset([one.statement]))
        if expected or not working or one.is_fragment:
            return OutputPair(*_telling(one, expected), is_sure)
        return OutputPair(_telling(one, working[0])[0], "", is_sure)

    called_wrong = [
        one
        for one in tied
        if one.side is Side.WRONG or any(other.statement == one.statement for other in wished)
    ]
    for group in (called_wrong, tied):
        if len(group) > 1:
            joined = "\n...\n".join(_echoed(one.statement, one.text) for one in group[:12])
            yield OutputPair(joined, "", False, frozenset(one.statement for one in group[:12]))
        elif group:
            yield pair(group[0])
    # Whole blocks say more than sentences, and labelled ones more than bare ones.
    loose.sort(key=lambda one: (one.is_fragment, one.side is not Side.WRONG, not one.side))
    yield from map(pair, loose[:_MOST_SINGLES])
    yield from map(pair, (called_wrong or tied)[::-1][:_MOST_SINGLES])
    for one in [one for one in loose if not one.is_fragment][:2]:
        yield from _parts(one.text, prose)
    is_quoted = any(not one.is_fragment for one in actual)
    for one in [one for one in wished if one.statement or not is_quoted][:1]:
        text = _echoed(one.statement, one.text) if one.statement else one.text
        yield OutputPair("", text, False, frozenset(filter(None, [one.statement])))


def _is_disputed(one: ShownOutput, actual: list[ShownOutput]) -> bool:
    """Another block gives the same statement another output, and no word says which is wrong."""
    return any(
        other.statement == one.statement
        and other.position != one.position
        and not (one.is_fragment or other.is_fragment)
        and (one.side is other.side or not one.side or other.side is Side.WRONG)
        for other in actual
    )


def _expected_for(one: ShownOutput, wished: list[ShownOutput]) -> ShownOutput | None:
    """That of the same statement, else one in the same form, else the nearest."""
    fitting = [
        other
        for other in wished
        if other.text != one.text and (not one.statement or other.statement in ("", one.statement))
    ]
    return min(
        fitting,
        key=lambda other: (
            other.statement != one.statement,
            other.is_fragment != one.is_fragment,
            abs(other.position - one.position),
        ),
        default=None,
    )


def _echoed(statement: str, text: str) -> str:
    return f"{ECHO}{statement[:200]}\n{text}"


def _telling(actual: ShownOutput, expected: ShownOutput | None) -> tuple[str, str]:
    """Of two blocks, only the lines in which they differ: the rest may differ here too."""
    if not expected or actual.is_fragment or expected.is_fragment:
        return _as_quoted(actual), _as_quoted(expected) if expected else ""
    ours, theirs = (one.text.split("\n") for one in (actual, expected))
    only_ours, only_theirs = _without(ours, theirs), _without(theirs, ours)
    is_long = len(ours) > 3 and len(only_ours) >= 2
    return (only_ours, only_theirs) if is_long else (actual.text, expected.text)


def _without(lines: list[str], others: list[str]) -> str:
    known = {line.strip() for line in others} | {"..."}
    text = "\n".join("..." if line.strip() in known else line for line in lines)
    text = re.sub(r"(?m)(?:^\.\.\.\n)+", "...\n", text + "\n")
    return text.removeprefix("...\n").removesuffix("...\n").strip()


def _as_quoted(one: ShownOutput) -> str:
    if not one.is_fragment or len(one.text) < _LEAST_FRAGMENT or one.text.isidentifier():
        return one.text
    is_string = one.text[0] == one.text[-1] and one.text[0] in "'\""
    return f"...{one.text[1:-1] if is_string else one.text}..."


def _parts(text: str, prose: str) -> Iterator[OutputPair]:
    """For a block that does not come out whole: its lines that are likeliest to be the bug."""
    lines = [line.strip() for line in text.split("\n") if line != "..."]
    for line in [line for line in lines if _VERDICT.fullmatch(line[:200])][-1:]:
        if count := _COUNT.fullmatch(line):
            yield OutputPair("", f"{count[1]}0...", False)
        else:
            yield OutputPair(line, "", False)
    names = set(re.findall(r"\b[A-Z]{1,3}\d{3,4}\b|\b[a-z]++(?:-[a-z]++)++", prose))
    named = [line for line in lines if names & set(re.findall(r"[\w-]+", line))]
    failures = [line for line in lines if line.startswith("E  ")]
    for line in (named or failures or lines[::-1])[:1]:
        # A message may come after a file's name and line, or after an exception's name.
        message = re.sub(r"^\S+:\d+:(?:\d+:?)? ", "", line).removeprefix("...")
        is_message = len(re.findall(r"\b[A-Za-z]{2,}\b", message)) > 2
        yield OutputPair(f"...{message}" if is_message else line, "", False)
