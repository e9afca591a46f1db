"""What the reporter's sentences claim of each version: that it is good, or that it is bad."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from bisectrix.intake.reports import lines as looks
from bisectrix.intake.reports.blocks import Block
from bisectrix.intake.reports.cues import Cue, cues_in
from bisectrix.intake.reports.mentions import Mention, mentions_in

_MAX_SENTENCE = 600
_MAX_CLAIMS = 500
_NOISE = re.compile(
    r"https?://\S++|<[a-z/][^<>]{0,300}>|\((?:e\.?g|for example|such as)[^()]*+\)|\be\.g\.,? \S++|"
    r"^[-*] \[ \].*|~~[^~]++~~|(?i:CUDA Version: [\d.]++\")"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bvs\.)(?<!i\.e\.)[\"')*]*+ +(?=\S)")
_CLAUSE_END = re.compile(
    r"(?i)[;()]|, | -+ |\b(?:but|while|whereas|however|(?:al)?though|yet|unlike|and(?! (?:later|above|newer|up|"
    r"earlier|older|below|before|including|after)))\b"
)
_NAME = r"(?:[\w-]++[ =]{0,2}+){0,3}?[ `*=v]*$"
_UPGRADE = r"(?:upgrad|updat|bump|mov|migrat|switch|went|going|jump)\w*+"
_GOES_BACK = re.compile(
    r"(?i)\b(?:down-?grad|roll\w* ?back|revert|pin(?:ning|ned|s)?\b|back to|stay\w* on|stick\w* (?:to|with))"
)
_LEAVES = re.compile(rf"(?i)\b(?:{_UPGRADE}|coming|came) (?:[\w-]++ ){{0,4}}?(?:from|off(?: of)?) {_NAME}")
_ARRIVES = re.compile(rf"(?i)\b{_UPGRADE} (?:[\w-]++ ){{0,4}}?to {_NAME}")
_SINCE = re.compile(rf"(?i)(?:\b(?:since|starting|beginning|as of|after|new in|changed in)\b ?|>=? ?){_NAME}")
_BEFORE = re.compile(rf"(?i)(?:\b(?:before|prior to|(?:older|earlier|lower) than|below|pre)\b[ -]?|< ?){_NAME}")
_ONWARDS = re.compile(r"(?i)\+|`? ?(?:onwards?|(?:and|or) (?:later|above|newer|up))\b")
_LIKE = re.compile(rf"(?i)\b(?:as|like|unlike|compared (?:to|with)|than) (?:it \w+ )?(?:in|on|with|under)? ?{_NAME}")
_STEP = re.compile(r"(?i)[\s`*]*+(?:to|-+>|=>|\u2192)[\s`*]*+(?:[\w-]++[ =]*+)?")
_DENIES = re.compile(
    r"(?i)^\W*not\b|(?:\bnot|n't|\bno longer|\bnot any ?more)\W*$|"
    r"(?:\bnot|n't|\bno longer) (?:in|on|with|under|for|since|any ?more)\b"
)
_UNTRIED = re.compile(
    r"(?i)(?:\bnot|n't|\bnever) (?:yet )?(?:tr(?:y|ied)|test|check|know|sure)|\bwill be\b|\bplanned\b|"
    r"\bmilestone\b|\bdeprecated in\b|\brequires?\b"
)


@dataclass(frozen=True)
class Claim:
    mention: Mention
    is_good: bool | None  # None where the version is only named
    heading: str


def claims_in(
    blocks: list[Block], failures: Collection[int], listings: Collection[str], packages: Collection[str]
) -> list[Claim]:
    claims: list[Claim] = []
    for heading, sentence in _sentences(blocks, failures, listings):
        if len(claims) >= _MAX_CLAIMS:
            break
        if mentions := mentions_in(sentence, packages):
            clauses = _clauses(sentence, mentions)
            for mention, is_good in _judged(sentence, mentions, clauses, heading):
                claims.append(Claim(mention, is_good, heading))
    return claims


def _sentences(
    blocks: list[Block], failures: Collection[int], listings: Collection[str]
) -> Iterator[tuple[str, str]]:
    paragraphs: list[tuple[str, list[str]]] = []
    for position, block in enumerate(blocks):
        if block.label is not None:
            if position in failures and block.lead.endswith(":") and paragraphs and not cues_in(block.lead):
                paragraphs[-1][1].append("fails")
            comments = re.findall(r"(?m)(?:^|(?<=\s))(?:#|//)(?!-)(.*)", block.text)
            paragraphs += [("", [comment]) for comment in comments if cues_in(comment[:300])]
            paragraphs += [("", [line]) for line in _results(block)]
        elif block.text in listings or looks.EXCEPTION.match(block.text) or looks.FRAME.match(block.text):
            paragraphs.append(("", [""]))
        elif paragraphs and _is_wrapped(paragraphs[-1][1][-1], block.text):
            paragraphs[-1][1].append(block.text)
        else:
            paragraphs.append((block.heading, [block.text]))
    for heading, lines in paragraphs:
        paragraph = " ".join(lines)
        if re.search(r"\d\.\d", paragraph):
            for sentence in _SENTENCE_END.split(_NOISE.sub(" ", paragraph)):
                yield heading, sentence[:_MAX_SENTENCE]


def _results(block: Block) -> list[str]:
    """Lines such as `2.3.1: ok`, where a reporter lists what each release did."""
    lines = re.findall(r"(?m)^[\w-]{0,30}[ =]{0,3}v?\d++\.\d[\w.+]*+[ :>=-]{1,30}+\S.{0,60}$", block.text)
    return [line for line in lines if cues_in(line)]


def _is_wrapped(before: str, line: str) -> bool:
    is_value = before.endswith(":") and len(line) < 30 and re.match(r"[`v]?\d", line)
    is_open = len(before) > 50 and before[-1] not in ".!?:|" and line[0].isalnum()
    return bool(is_value or (is_open and not line[0].isupper()))


@dataclass
class _Clause:
    start: int
    end: int
    cues: list[Cue]
    mentions: list[Mention]


def _clauses(sentence: str, mentions: list[Mention]) -> list[_Clause]:
    """A list of versions stays in one clause."""
    lists = [
        range(a.end, b.start)
        for a, b in pairwise(mentions)
        if re.fullmatch(r"(?i)[\s,`*]*+(?:(?:and|or) )?(?:[\w-]++[ =]*+)?`?", sentence[a.end : b.start])
        and not _has_own_verdicts(sentence, a, b)
    ]
    ends = [m.start() for m in _CLAUSE_END.finditer(sentence) if not any(m.start() in r for r in lists)]
    clauses = []
    for start, end in pairwise([0, *ends, len(sentence)]):
        inside = [mention for mention in mentions if start <= mention.start < end]
        cues = [Cue(start + c.start, start + c.end, c.is_good) for c in cues_in(sentence[start:end])]
        clauses.append(_Clause(start, end, cues, inside))
    return clauses


def _has_own_verdicts(sentence: str, first: Mention, second: Mention) -> bool:
    """As in "works on 1.0, fails 1.1" and "works on 1.0, 1.1 fails"."""
    before = cues_in(_CLAUSE_END.split(sentence[: first.start])[-1])
    rest = _CLAUSE_END.split(sentence[second.end :])[0]
    after = cues_in(rest) or _DENIES.search(rest)
    return bool(cues_in(sentence[first.end : second.start]) or (before and after)) or bool(
        re.search(r"(?i)\bnot\b|\b(?:on|in|with|under)\b", sentence[first.end : second.start]) and after
    )


def _judged(
    sentence: str, mentions: list[Mention], clauses: list[_Clause], heading: str
) -> Iterator[tuple[Mention, bool | None]]:
    steps = _steps(sentence, mentions)
    for at, clause in enumerate(clauses):
        if _UNTRIED.search(sentence[clause.start : clause.end]):
            continue
        for mention in clause.mentions:
            said = _said(sentence, mention, clauses, at)
            before = sentence[max(clause.start, mention.start - 80) : mention.start]
            verdict = steps.get(mention.start, _by_wording(before, sentence[mention.end :], said, clause))
            if verdict is None and len(sentence) < 60:
                verdict = next((cue.is_good for cue in cues_in(heading) if "bug" not in heading.lower()), None)
                verdict = None if re.search(r"(?i)repro|issue|error|problem", heading) else verdict
            yield mention, verdict


def _steps(sentence: str, mentions: list[Mention]) -> dict[int, bool]:
    """In "from A to B" and "between A and B" the older is the good one, whichever way they went."""
    verdicts = {}
    for first, second in pairwise(mentions):
        between, before = sentence[first.end : second.start], sentence[: first.start][-80:]
        moved = re.search(rf"(?i)\b(?:{_UPGRADE}|downgrad|regress|chang|roll|revert)", sentence)
        is_step = _STEP.fullmatch(between) and (moved or "to" not in between)
        is_span = re.search(rf"(?i)\bbetween {_NAME}", before) and " and " in between[:8]
        if (is_step or is_span) and first.owner == second.owner and first.release != second.release:
            older = first.release < second.release
            verdicts |= {first.start: older, second.start: not older}
    return verdicts


def _said(sentence: str, mention: Mention, clauses: list[_Clause], at: int) -> bool | None:
    """What the nearest cue says, in the mention's clause or in one beside it that names no version."""
    clause = clauses[at]
    if clause.cues:
        cues = clause.cues
        if len(clause.mentions) == len(cues) > 1:
            return cues[clause.mentions.index(mention)].is_good
        return min(cues, key=lambda c: max(c.start - mention.end, mention.start - c.end)).is_good
    text = re.sub(r"(?i)^\W*(?:but|and|while|whereas|though)\b", "", sentence[clause.start : clause.end])
    earlier = next((c.cues[-1] for c in reversed(clauses[:at]) if c.cues), None)
    if _DENIES.search(text) or text.lower().startswith("unlike"):
        return not earlier.is_good if earlier else None
    for side in (clauses[at + 1 : at + 4], clauses[max(0, at - 3) : at][::-1]):
        for other in side:
            is_contrast = re.match(r"(?i)but|while|whereas|however", sentence[max(other.start, clause.start) :])
            if is_contrast or any(m.owner == mention.owner for m in other.mentions):
                break
            if other.cues:
                return other.cues[0].is_good
    is_contrast = re.match(r"(?i)but|while|whereas", sentence[clause.start :])
    return not earlier.is_good if earlier and is_contrast else None


def _by_wording(before: str, after: str, said: bool | None, clause: _Clause) -> bool | None:
    if _LEAVES.search(before):
        return True
    if _GOES_BACK.search(before) or re.match(r"`? back\b", after):
        is_vain = re.search(r"(?i)(?:not|n't) (?:help|fix|solve|change|work)|\bstill\b|\bsame\b", after)
        return bool(_BEFORE.search(before)) == bool(is_vain)
    if _BEFORE.search(before):
        return False if said is not False else None
    if _LIKE.search(before) and "as of" not in before:
        return True
    if _ARRIVES.search(before) or _SINCE.search(before) or _ONWARDS.match(after):
        return bool(said and clause.cues)
    return said
