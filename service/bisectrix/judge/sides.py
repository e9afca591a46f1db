"""Reads the words beside an output for what the reporter thinks of it."""

import re
from collections.abc import Iterator

from bisectrix.judge.cues import cues_in
from bisectrix.model.reading import Side

_CLAUSE = re.compile(
    r"(?i)[;.!?] +|(?=\b(?:but|however|whereas|while|yet|(?:al)?though|instead(?! of|\W*$))\b)"
)
# Within a sentence, these words turn from one value to another.
_TURN = re.compile(
    r"(?i)`[^`]*+`|(?P<swap>\b(?:instead of|rather than)\b|(?<=, )not\b)|(?P<turn>;|"
    r"\b(?:but|however|whereas|while|yet|(?:al)?though|should(?!n| not)|ought|(?<!as )(?<!un)"
    r"expect(?:ed|ing)?|used to|(?<=, )(?:got|actual)|and (?:got|get|now))\b)"
)
_WRONG = re.compile(
    r"(?i)\b(?:wrong(?:ly)?|incorrect(?:ly)?|unexpected(?:ly)?|erroneous\w*|bogus|spurious|buggy|"
    r"strange|weird|surprising\w*|nonsens\w+|false.positive|bad)\b|\bbug\W*$|"
    r"(?:\bnot|n't) (?:\w+ ){0,2}(?:expect\w*|correct|right|valid)\b|\bshould(?: not|n't| never)\b"
)
_RIGHT = re.compile(r"(?i)\bas (?:\w+ ){0,2}(?:expect|intend|should|document)|\b(?:is|are) right\b")
_RESULT = r"(?:return|give|print|yield|output|produce)"
# These words introduce what should happen, even if it is shown as a session.
PROMISED = (
    rf"no longer {_RESULT}s? (?:this|these|the following)|"
    r"doc(?:s|string|umentation) (?:say|show|state)s?(?=\W*$)"
)
_NOT_GOTTEN = re.compile(rf"(?:no longer|\bnot|n't) {_RESULT}s? [`'\"\d\[(-]")  # a value follows
_WISHED = re.compile(
    r"(?i)\b(?:expect\w*|should|ought|desired|supposed to|would (?:like|want|prefer|be)|wanted|"
    rf"(?:I|we) want|false.negative|makes? more sense|{PROMISED}|"
    r"used to|previously|(?:correct|right|true) (?:\w+ )?(?:result|output|answer|value|one))\b"
)
_HAPPENS = re.compile(
    r"(?i)\b(?:actual(?:ly)?|current(?:ly)?|observed|instead|but|however|now|get|got|happen\w*)\b"
)
# The words just before a value in a sentence, as in "returns" or "should be".
BEFORE_VALUE = re.compile(
    r"(?i)(?:\b(?:(?:return|print|output|yield|show|expect|report)(?:s|ed|ing)?|giv(?:es?|ing)|"
    r"gave|produc(?:es?|ed|ing)|gets?|got|getting|be|becomes?|instead of|rather than|not|"
    r"results? in|\w{2,20}(?:ed|es) (?:as|to|into)|"
    r"(?:result|output|answer|value|it|which|one) (?:is|was)|result|actual)|=>|->|\u2192)"
    r"[\s:*_]*+(?:(?:the|an?|me|back|just|always|also|output|result|value|\w{2,20}ly)[\s:]++){0,3}$"
)


def side_of(words: str) -> Side | None:
    """The last clause that takes a side decides: "I expected 3, but I get:"."""
    clauses = _CLAUSE.split(re.sub(r"`[^`]*+`", "``", words[-400:]).replace("*", ""))
    return next(filter(None, map(_side_of_clause, reversed(clauses))), None)


def _side_of_clause(clause: str) -> Side | None:
    if _WRONG.search(clause):
        return Side.WRONG
    cues = cues_in(clause)
    is_bad = bool(cues) and not cues[-1].is_good
    if _RIGHT.search(clause):
        return Side.ACTUAL if is_bad else Side.RIGHT
    if _WISHED.search(clause):
        return Side.EXPECTED
    if cues and not is_bad:
        return Side.RIGHT
    return Side.ACTUAL if is_bad or _HAPPENS.search(clause) else None


def side_of_heading(heading: str) -> Side | None:
    """Templates have one section for what happens and one for what should. Some join them."""
    wishes = re.search(r"(?i)\b(?:expect\w*|desired|wanted|should)\b", heading)
    happens = re.search(r"(?i)\b(?:actual|current|observed|happened|happens|output|now$)", heading)
    if wishes and not re.search(r"(?i)actual|current|observed", heading):
        return Side.EXPECTED
    return Side.ACTUAL if happens and not wishes else None


def sentences_in(line: str) -> Iterator[str]:
    """A full stop inside backticks ends none."""
    line, start = line[:4000], 0
    for match in re.finditer(r"`[^`]*+`|(?<!\b[ie]\.[eg])[.!?] +(?=\S)", line):
        if not match[0].startswith("`"):
            yield line[start : match.end()].rstrip()
            start = match.end()
    yield line[start:]


def clauses_of(line: str, section: Side | None) -> Iterator[tuple[str, Side | None]]:
    """Each part of the line with the side that it takes, else that of the `section` around it."""
    for sentence in sentences_in(line):
        sentence = re.sub(r"(?<!\S)_([a-z]+)_(?!\S)", r"\1", sentence)  # Markdown's emphasis
        turns = [turn for turn in _TURN.finditer(sentence) if turn.lastgroup]
        starts = [0, *(turn.start() for turn in turns)]
        clauses = [sentence[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
        sides = [side_of(clause) or _of_a_result(clause, section) for clause in clauses]
        for number, turn in enumerate(turns):
            if turn["swap"]:
                sides[number] = sides[number] or Side.ACTUAL
                sides[number + 1] = Side.ACTUAL if sides[number] is Side.EXPECTED else Side.EXPECTED
        yield from zip(clauses, sides, strict=True)


def _of_a_result(clause: str, section: Side | None) -> Side | None:
    if _NOT_GOTTEN.search(clause):
        return Side.EXPECTED
    return section or (Side.ACTUAL if re.search(rf"\b{_RESULT}s\b", clause) else None)
