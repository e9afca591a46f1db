"""Reads the words beside an output for what the reporter thinks of it."""

import re
from enum import Enum, auto

from bisectrix.propose.split.cues import cues_in

_CLAUSE = re.compile(
    r"(?i)[;.!?] +|(?=\b(?:but|however|whereas|while|yet|(?:al)?though|instead(?! of|\W*$))\b)"
)
_WRONG = re.compile(
    r"(?i)\b(?:wrong(?:ly)?|incorrect(?:ly)?|unexpected(?:ly)?|erroneous\w*|bogus|spurious|buggy|"
    r"strange|weird|surprising\w*|nonsens\w+|false positive|bad)\b|\bbug\W*$|"
    r"(?:\bnot|n't) (?:\w+ ){0,2}(?:expect\w*|correct|right|valid)\b|\bshould(?: not|n't| never)\b"
)
_RIGHT = re.compile(r"(?i)\bas (?:\w+ ){0,2}(?:expect|intend|should|document)|\b(?:is|are) right\b")
_WISHED = re.compile(
    r"(?i)\b(?:expect\w*|should|ought|desired|supposed to|would (?:like|want|prefer|be)|wanted|"
    r"(?:I|we) want|makes? more sense|"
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


class Side(Enum):
    WRONG = auto()  # called wrong in so many words
    ACTUAL = auto()  # what the reporter gets
    RIGHT = auto()  # what the reporter gets from code that works, shown for contrast
    EXPECTED = auto()  # what the reporter wants in place of the wrong result

    @property
    def is_good(self) -> bool:
        return self in (Side.RIGHT, Side.EXPECTED)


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
    wishes = re.search(r"(?i)\b(?:expect\w*|desired|should)\b", heading)
    happens = re.search(r"(?i)\b(?:actual|current|observed|happened|happens|output)", heading)
    if wishes and not re.search(r"(?i)actual|current|observed", heading):
        return Side.EXPECTED
    return Side.ACTUAL if happens and not wishes else None
