"""Finds cues: the words by which reporters say that something works or fails."""

import re
from dataclasses import dataclass

_GOOD = (
    r"work(?:s|ed|ing)?(?![ -]?around| code| script| dir| on (?:a|an|my|the|our) (?:project|"
    r"model|fix))|fine|ok(?:ay)?|good|pass(?:es|ed|ing)?(?! (?:an?|the|in|to|it)\b(?! \d))|"
    r"succe(?:eds?|eded|ss(?:ful(?:ly)?)?)|(?<!in)correct(?:ly)?|properly|as expected|"
    r"expected (?:result|output|value|behaviou?r)s?|green|unaffected|clean(?:ly)?|happ(?:y|ily)|"
    r"fast(?:er)?|silent|(?:runs?|ran|go(?:es)?|went) through|accept(?:s|ed)|handle[sd]|"
    r"complete[sd]|finishe[sd]|normal(?:ly)?|stable(?! release| version)|"
    r"(?:fix|solv|resolv|cur|restor)(?:es|ed)|helps|helped|go(?:es)? away|went away|"
    r"disappear(?:s|ed)?|behave[sd]?(?! differ)|before (?:that|this|then)|before(?=\W{0,3}$)|"
    r"gone|used to|previously|formerly|the right \w+|allowed|(?:was|were) (?:able|possible)|"
    r"compatible"
)
_BAD = (
    r"fail\w*|br(?:eaks?|oken?|eaking|eakage)|crash\w*|\w*errors?|errored|\w*exceptions?|"
    r"raise[sd]?|raising|thr(?:ows?|ew|own|owing)|bug(?:gy|s)?|bad|wrong(?:ly)?|incorrect(?:ly)?|"
    r"regress\w*|segfault\w*|segmentation fault|abort\w*|hangs?|hanging|hung|freez\w+|"
    r"deadlock\w*|stuck|dies|slow\w*|leak\w*|nans?|garbage|oom|out of memory|red|refuse[sd]|"
    r"reject(?:s|ed)|complain\w*|issues?|problems?|trouble|happen\w*|occur\w*|reproduc\w+|"
    r"repros?|affect(?:s|ed)|present|persists?|appear(?:s|ed)|shows? up|introduced|started|"
    r"blows? up|trips?|warn\w*|traceback|incompatible|(?:get|got|see|saw|hit)s? (?:it|this)|"
    r"the case|exists?|existed|ng|ko"
)
_CUE = re.compile(
    rf"(?<![a-z]-)\b(?:(?P<good>{_GOOD})|{_BAD}|(?P<help>help|fix|solve))\b|"
    r"(?P<tick>[\u2705\u2713\u2714\U0001f7e2]|:white_check_mark:|:heavy_check_mark:)|"
    r"[\u274c\u2717\u2718\U0001f534\U0001f4a5]|:x:",
    re.IGNORECASE,
)
_NEGATED = re.compile(
    r"(?:\b(?:not|no|never|without|cannot|unable|neither|nor|none|dont|doesnt|didnt)|n't)"
    r"(?: +[\w'.]+){0,3} +$|\bstop(?:s|ped)? $",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Cue:
    start: int
    end: int
    is_good: bool


def cues_in(clause: str) -> list[Cue]:
    cues: list[Cue] = []
    for match in _CUE.finditer(clause):
        since = cues[-1].end if cues else 0
        before = clause[max(since, match.start() - 50) : match.start()]
        negated = bool(_NEGATED.search(before))
        if match["help"] and not negated:
            continue
        is_good = bool(match["good"] or match["tick"] or match["help"]) != negated
        is_close = (
            cues and len(before.split()) <= 2 + negated and not re.search(r"[\d,;:|]", before)
        )
        first = cues.pop() if is_close else Cue(match.start(), match.end(), is_good)
        # Two cues close together are one phrase. The first decides ("does not work correctly",
        # "fixes the crash") unless the second undoes it ("the error goes away", "does not happen").
        cures = match["good"] and re.match(r"(?i)go|went|disap|fix|solv|resolv", match[0])
        cues.append(Cue(first.start, match.end(), is_good if negated or cures else first.is_good))
    return cues
