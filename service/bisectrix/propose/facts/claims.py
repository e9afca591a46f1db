"""Decides what a report's sentences say of each version: that it works, or that it fails.

A job runs those versions first, and does not take their results on trust. But where the report
quotes nothing, the judge takes the bug from the bad version, so a misreading can change the answer.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from bisectrix.judge.cues import Cue, cues_in
from bisectrix.propose.facts.environment import ReporterEnvironment
from bisectrix.propose.facts.mentions import Mention, mentions_in
from bisectrix.propose.facts.sentences import sentences_of
from bisectrix.propose.split.blocks import Block

_MAX_MENTIONS = 500
_CLAUSE_END = re.compile(
    r"(?i)[;()]|, | -+ |\b(?:but|while|whereas|however|(?:al)?though|yet|unlike|because|where|"
    r"instead of|rather than|that(?= v?\d)|"
    r"and(?! (?:later|above|newer|up|earlier|older|below|before|including|after)))\b"
)
# What stands between two versions of one list, as in "1.0, torch 1.1 and 1.2".
_IN_A_LIST = re.compile(
    r"(?i)[\s,`*]*+(?:(?:and|or) )?(?:(?!but|because|wh|that|yet|unlike|though)[\w-]++[ =]*+)?`?"
)
_CONTRAST = re.compile(r"(?i)but|while|whereas|however|unlike|instead of|rather than")
_UNTRIED = re.compile(
    r"(?i)(?:\bnot|n't|\bnever) (?:yet )?(?:tr(?:y|ied)|test|check|know|sure)|\bwill be\b|"
    r"\bplanned\b|\bmilestone\b|\bdeprecated in\b|\b(?:requires?|needs)\b"
)
_IN_VAIN = re.compile(r"(?i)(?:not|n't) (?:help|fix|solve|change|work)|\bstill\b|\bsame\b")
_ONWARDS = re.compile(r"(?i)\+|`? ?(?:onward|(?:and|or) (?:later|newer|up))")
_ARROW = re.compile(r"(?i)[\s`*]*+(?:to|-+>|=>|\u2192)[\s`*]*+(?:[\w-]++[ =]*+)?")

# Each of these is searched for in the words before a version. _NAME is the package's, if any.
_NAME = r"(?:[\w-]++[ =]{0,2}+){0,3}?[ `*=v]*$"
_UPGRADE = r"(?:upgrad|updat|bump|mov|migrat|switch|went|going|jump)\w*+"
_DOWNGRADED_TO = re.compile(
    r"(?i)\b(?:down-?grad|roll\w* ?back|revert|pin(?:ning|ned|s)?\b|back to|stay\w* on|"
    r"stick\w* (?:to|with))"
)
_UPGRADED_FROM = re.compile(
    rf"(?i)\b(?:(?:{_UPGRADE}|coming|came|regress\w+|change) (?:[\w-]++ ){{0,4}}?(?:from|"
    rf"off(?: of)?|relative to)|(?:some ?(?:where|time|point)|anything|versions?) after) {_NAME}"
)
_UPGRADED_TO = re.compile(rf"(?i)\b{_UPGRADE} (?:[\w-]++ ){{0,4}}?to {_NAME}")
_SINCE = re.compile(
    rf"(?i)(?:\b(?:since|starting|beginning|as of|after|new in|changed in)\b ?|>=? ?){_NAME}"
)
_BEFORE = re.compile(
    rf"(?i)(?:\b(?:before(?! th)|prior to|(?:older|earlier|lower) than|below|pre)\b[ -]?|"
    rf"<(?!=) ?){_NAME}"
)


@dataclass
class _Clause:
    start: int
    text: str
    cues: list[Cue]  # their positions count from the clause's start
    mentions: list[Mention]


def claims_in(
    blocks: list[Block], failures: Collection[int], environment: ReporterEnvironment
) -> list[Mention]:
    """Each version that the report names, with what it says of it."""
    claims: list[Mention] = []
    count, packages = 0, environment.known.union(environment.packages)
    for heading, sentence in sentences_of(blocks, environment.listings):
        mentions = mentions_in(sentence, heading, packages)
        claims += _claims(sentence, mentions, heading) if mentions else []
        if (count := count + len(mentions)) >= _MAX_MENTIONS:
            break
    # Of outputs that stand under a version each, those with the error are of the bad ones.
    runs = [
        replace(mentions[0], is_good=block.position not in failures)
        for block in blocks[:_MAX_MENTIONS]
        if block.label is not None and len(block.lead) < 40 and not cues_in(block.lead)
        if len(mentions := mentions_in(block.lead, block.heading, environment.known)) == 1
    ]
    is_contrast = len({one.is_good for one in runs}) > 1 and len({one.release for one in runs}) > 1
    return claims + runs if is_contrast else claims


def _claims(sentence: str, mentions: list[Mention], heading: str) -> Iterator[Mention]:
    clauses, pairs = _clauses(sentence, mentions), _pairs(sentence, mentions)
    for at, clause in enumerate(clauses):
        end = next((other.start for other in clauses[at + 1 :] if other.mentions), len(sentence))
        for mention in () if _UNTRIED.search(clause.text) else clause.mentions:
            before = sentence[max(clause.start, mention.start - 80) : mention.start]
            cue = _nearest_cue(mention, clauses, at)
            is_good = _by_wording(before, sentence[mention.end : end], cue, clause)
            is_good = pairs.get(mention.start, is_good)
            # A form's short answer takes its verdict from the question: "Last working version".
            is_question = not re.search(r"(?i)bug|repro|issue|error|problem", heading)
            if is_good is None and len(sentence) < 60 and is_question:
                is_good = next((cue.is_good for cue in cues_in(heading)), None)
            yield replace(mention, is_good=is_good)


def _clauses(sentence: str, mentions: list[Mention]) -> list[_Clause]:
    """Splits at commas and conjunctions, but keeps a list of versions in one clause."""
    lists = [range(a.end, b.start) for a, b in pairwise(mentions) if _are_listed(sentence, a, b)]
    ends = (match.start() for match in _CLAUSE_END.finditer(sentence))
    cuts = [0, *(end for end in ends if not any(end in span for span in lists)), len(sentence)]
    clauses = []
    for start, end in pairwise(cuts):
        inside = [mention for mention in mentions if start <= mention.start < end]
        clauses.append(_Clause(start, sentence[start:end], cues_in(sentence[start:end]), inside))
    return clauses


def _are_listed(sentence: str, first: Mention, second: Mention) -> bool:
    """Not in "works on 1.0, fails 1.1" or "works on 1.0, 1.1 fails": each has its own verdict."""
    between = sentence[first.end : second.start]
    if not _IN_A_LIST.fullmatch(between) or cues_in(between):
        return False
    before, after = sentence[: first.start], _CLAUSE_END.split(sentence[second.end :])[0]
    starts_anew = re.search(r"(?i)\b(?:not|on|in|with|under)\b", between)
    has_verdict = cues_in(after) or re.search(r"(?i)\bnot\b|n't|\bnever\b", after)
    return not (has_verdict and (starts_anew or cues_in(_CLAUSE_END.split(before)[-1])))


def _pairs(sentence: str, mentions: list[Mention]) -> dict[int, bool]:
    """In "from A to B" and "between A and B" the older is the good one, whichever way they went.

    Gives the verdicts by the position of each version.
    """
    verdicts: dict[int, bool] = {}
    moved = re.search(rf"(?i)\b(?:{_UPGRADE}|downgrad|regress|chang|roll|revert)", sentence)
    for first, second in pairwise(mentions):
        between, before = sentence[first.end : second.start], sentence[: first.start][-80:]
        is_step = _ARROW.fullmatch(between) and (moved or "to" not in between)
        is_span = re.search(rf"(?i)\bbetween {_NAME}", before) and " and " in between[:8]
        if (is_step or is_span) and first.owner == second.owner and first.release != second.release:
            older = first.release < second.release
            verdicts |= {first.start: older, second.start: not older}
    return verdicts


def _nearest_cue(mention: Mention, clauses: list[_Clause], at: int) -> bool | None:
    """What the nearest cue says, in this clause or in one beside it that names no version."""
    clause = clauses[at]
    if len(clause.mentions) == len(clause.cues):
        return clause.cues[clause.mentions.index(mention)].is_good
    start, end = mention.start - clause.start, mention.end - clause.start
    if clause.cues:
        return min(clause.cues, key=lambda cue: max(cue.start - end, start - cue.end)).is_good
    # "Works on 1.0 but not on 1.1" and "unlike 1.0, it fails" turn the other clause's cue round.
    if _CONTRAST.match(clause.text) or re.search(r"(?i)\bnot\b|n't", clause.text):
        later = clauses[at:] if clause.text.lower().startswith("unlike") else []
        cues = [cue for other in clauses[:at][::-1] + later for cue in other.cues[::-1]]
        return not cues[0].is_good if cues else None
    for side in (clauses[at + 1 : at + 4], clauses[max(0, at - 3) : at][::-1]):
        for other in side:
            if _CONTRAST.match(other.text) or any(m.owner == mention.owner for m in other.mentions):
                break
            if other.cues:
                return other.cues[0].is_good
    return None


def _by_wording(before: str, after: str, cue: bool | None, clause: _Clause) -> bool | None:
    """Words of time and movement say more than the nearest cue: "broke after I left 1.0"."""
    if _UPGRADED_FROM.search(before):
        return True
    if _DOWNGRADED_TO.search(before) or re.match(r"`? back\b", after):
        in_vain = _IN_VAIN.search(after)
        # "Pinning below 2.0 helps" makes 2.0 bad, and so does "going back to 2.0 does not help".
        return bool(_BEFORE.search(before)) == bool(in_vain)
    if _BEFORE.search(before):  # "works before 2.0" makes 2.0 bad; "fails before 2.0" says nothing
        return False if cue is not False else None
    if "until" in before and re.match(r"`? (?:came|was (?:released|published)|landed)", after):
        return False
    if _UPGRADED_TO.search(before):  # bad, unless the clause ends well: "upgrading to 2.0 fixes it"
        return bool(cue and clause.cues and clause.cues[-1].is_good and "until" not in before)
    if _SINCE.search(before) or _ONWARDS.match(after):
        return bool(cue and clause.cues)
    return cue
