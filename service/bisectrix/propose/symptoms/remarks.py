"""Finds the values that comments and sentences give, as in `# 404, should be 200`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bisectrix.propose.split import lines as looks
from bisectrix.propose.split.sides import BEFORE_VALUE, Side, side_of

_MARKER = re.compile(
    r"(?i)(?:\b(?:but|and|while) )?(?:\b(?:it|I|we|this|which) )?"
    r"(?:\b(?P<wished>(?:should|ought to|used to|must) (?:be|return|print|give|output|equal)|"
    r"(?:would )?expect(?:ed|ing|s)?(?: output| result| value)?|instead of|rather than|"
    r"(?<=, )not)\b|"
    r"\b(?:got|gets?|gives|returns|prints|yields|shows|(?:actual )?(?:outputs?|results?)|"
    r"actual(?:ly)?|now)\b(?![(=])|^\s*+(?:[=-]*>+|out(?:\[\d+\])?:))(?: is)?:?"
)
_VERDICT = (
    r"(?:\b(?:ok(?:ay)?|wrong|incorrect|correct|right|good|bad|bug|fine|works|as expected)\b|"
    r"[\u2705\u274c])"
)
# A verdict or a version before or after the value.
_AROUND = re.compile(
    rf"(?i)^\W{{0,3}}(?:{_VERDICT}|(?:(?:on|in) )?(?:[a-z]+ )?v?\d+\.\d[\d.]*(?=: ))[:,! ]*|"
    rf"[\s,(<#-]{{1,12}}(?:(?:which|this) is )?{_VERDICT}.*$|"
    r"\s<[-=]+.*$| \(?(?:in|on|with|since) (?:[\w-]+ )?v?\d+\.\d.*$"
)
_CONSTANT = r"True|False|None|-?(?:nan|NaN|inf)"
_SPAN = re.compile(
    rf"`++([^`]++)`++|(?<![\w.])({_CONSTANT}|-?\d++(?:\.\d++)?)(?![\w%-]|\.\d)|"
    r"(?<!\w)\"([^\"`]{1,200}+)\"(?!\w)|(?<![\w\]])(\[[-\d'\"(][^`\]]{0,200}+\]++)(?!\()"
)
_LITERAL = re.compile(rf"[\[({{'\"]|-?\d++(?!\.\d+\.)|(?:{_CONSTANT})$")
_OF_A_RESULT = re.compile(r"(?i)\b(?:output|result|answer|return|give|print|expect|should)")
_IN_PLACE_OF = re.compile(r"(?i)\b(?:instead of|rather than|(?<!should )not)\W*(?:\w+ ){0,2}$")


@dataclass(frozen=True)
class Remark:
    value: str
    side: Side | None
    words: str  # around the value; they may name a version
    subject: str = ""  # the code that the sentence quotes before it


def in_comments(comments: Iterable[str]) -> list[Remark]:
    """Lines with no words of their own go on with the value above them."""
    found: list[Remark] = []
    is_open, side = False, None
    lines = [text[:500] for text in comments if text.strip()]
    for number, comment in enumerate(lines):
        markers = list(_MARKER.finditer(comment))
        # A table's first line has only the names of its columns.
        is_header = bool(re.search(r"\S  +\S|^ {3}", comment)) and number + 1 < len(lines)
        starts, ends = [0, *(m.end() for m in markers)], [*(m.start() for m in markers), None]
        for marker, start, end in zip([None, *markers], starts, ends, strict=True):
            words = comment[start:end]
            if marker:
                is_open, side = False, Side.EXPECTED if marker["wished"] else Side.ACTUAL
            value = _AROUND.sub("", words.strip()).strip(" ;`")
            value = _balanced(value if len(markers) == 0 and is_open else value.lstrip(","))
            if not (value and is_header) and not is_value(value, bool(marker) or is_open):
                continue
            if is_open:
                last = found.pop()
                found.append(Remark(f"{last.value}\n{value}", last.side, last.words))
            else:
                verdict = side is not Side.EXPECTED and side_of(comment.replace(value, "")[:end])
                verdict = verdict if verdict in (Side.WRONG, Side.RIGHT) else side
                found.append(Remark(value, verdict, words.replace(value, "", 1)))
            is_open = not re.search(r"\d\.\d", words.replace(value, "", 1))
    return [Remark(one.value.rstrip(", "), one.side, one.words) for one in found]


def _balanced(value: str) -> str:
    """Without half of the brackets that stood around a remark: "3 (expected 4)"."""
    if value.endswith(")") and value.count(")") == 1 and "(" not in value and "]" not in value:
        return value[:-1].strip()
    return value.removesuffix(" (").strip()


def is_value(text: str, is_announced: bool) -> bool:
    words = re.sub(r"\"[^\"]*+\"|'[^']*+'", "''", text)
    if not text or looks.EXCEPTION.match(text) or re.search(r"(?:\b[A-Za-z]{2,} ){2}[a-z]", words):
        return False
    return is_announced or bool(re.search(rf"[\d\[({{'\"<*]|^(?:{_CONSTANT})\b", text))


def in_sentence(sentence: str, section: Side | None) -> Iterator[Remark]:
    """`section` is the side that the heading above the sentence takes."""
    spans = list(_SPAN.finditer(sentence))[:20]
    subject, previous, since = "", None, 0
    for number, span in enumerate(spans):
        value, before = next(filter(None, span.groups())).strip(), sentence[since : span.start()]
        is_answer = section and span[1] and not re.search(r"\w", sentence.replace(span[0], ""))
        is_literal = span[1] and _LITERAL.match(value) and _OF_A_RESULT.search(before[-120:])
        if not (is_answer or is_literal or BEFORE_VALUE.search(before[-120:])):
            subject = value if span[1] and "(" in value else subject
            continue
        later = (s.start() for s in spans[number + 1 :] if not s[2] or "." not in s[2])
        after = re.split(r"\bbut\b|;|\band\b", sentence[span.end() : next(later, None)])[0]
        side = side_of(before.rpartition(", ")[2]) or side_of(before) or section
        if _IN_PLACE_OF.search(before[-40:]):
            side = Side.ACTUAL if previous is Side.EXPECTED else Side.EXPECTED
        elif side is not Side.EXPECTED and re.match(r"\W*(?:which|that|as)\b|\W*\w+\W*$", after):
            side = verdict if (verdict := side_of(after)) in (Side.WRONG, Side.RIGHT) else side
        previous, since = side, span.end()
        if not looks.EXCEPTION.match(value):
            clause = re.split(r"\bbut\b|;|\band\b|\bwhile\b", before)[-1]
            yield Remark(value, side, f"{clause} {after}", subject)
