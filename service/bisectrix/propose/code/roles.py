"""Reads the words around a block for its role in the report, and for its file name."""

import re
from enum import Enum, auto

from bisectrix.judge.cues import cues_in
from bisectrix.propose.split.blocks import Block

_FILE_NAME = re.compile(
    r"(?<![\w./-])(?:\./)?((?:[\w-]{1,40}/){0,3}[\w-]{1,60}"
    r"\.(?:py|cu|cuh|h|cpp|sh|txt|csv|tsv|jsonl?|ya?ml|toml|ini|cfg|xml|html|j2))\b(?![./]\w)"
)
_WORKAROUND = re.compile(
    r"(?i)work(?:s|ed|ing)?[ -]?around|(?:get|got) (?:a)?round|\bmitigat|stop-?gap|"
    r"\bhack (?:around|to|that|is)\b|\b(?:my|this) hack\b|"
    r"\b(?:possible|proposed|suggested|potential|temporary|quick|my) (?:fix|solution|patch)|"
    r"\b(?:the|a) (?:fix|patch)\b|\bfound a solution|\bsolution (?:is|was|would be) to\b|"
    r"^\W*(?:fix|solution)\b|\b(?:fixe[sd]|solve[sd]|resolve[sd]|avoids?) (?:it|this|that|the|by)|"
    r"go(?:es)? away|\bfor now\b|in the meantime"
)
_NO_WORKAROUND = re.compile(r"(?i)(?:\bno|\bnot|n't|\bwithout) (?:\w+ ){0,3}(?:work-?around|fix)")
_REPRODUCES = re.compile(r"(?i)\brepro|\bminimal\b|\bm[wr]e\b|\bmcve\b|code (?:sample|example)")
_FAILS = re.compile(r"(?i)(?<!longer )\b(?:broke|breaks|fails|crashes|raises|throws|triggers)\b")
_QUOTES_LIBRARY = re.compile(
    r"(?i)site-packages|/blob/|\bimplementation\b|\bculprit\b|\bsource\b|\bline \d|\.py[:#]L?\d|"
    r"\bupstream\b|\binternally\b|\bcomes from\b|\bcaused by\b|\bdocs\b.*\bsay"
)
_POINTS_DOWN = re.compile(r"(?i)\b(?:following|below|here|like (?:this|so))\b|^\W*workaround")
_OUTPUT = re.compile(r"(?i)\b(?:outputs?|prints?|results?|returns|gives|get|got|expected|logs?)\b")


class Role(Enum):
    CANDIDATE = auto()  # it may be the reproducer
    WORKS = auto()  # shown for contrast; it may still define what the failing code uses
    ASIDE = auto()  # a workaround, or the library's own code


def role_of(block: Block, code: str) -> Role:
    comment = code[:200].partition("\n")[0] if code.startswith("#") else ""
    # A sentence that ends with a full stop need not be about the block below it.
    introduces = _POINTS_DOWN.search(block.lead) or not block.lead.endswith((".", "!"))
    lead = block.lead if introduces else ""
    has_imports = re.search(r"(?m)^(?:import |from |#include)", code)
    if is_workaround(lead) or is_workaround(comment):
        return Role.ASIDE
    if _REPRODUCES.search(block.lead):
        return Role.CANDIDATE
    is_quoted = not has_imports and _QUOTES_LIBRARY.search(lead) and not _FAILS.search(lead)
    if is_quoted or is_workaround(block.heading):
        return Role.ASIDE
    words = f"{lead} {comment}"
    cues = cues_in(words)
    if cues and cues[-1].is_good and not re.search(r"\d\.\d|used to|previous|before|until", words):
        return Role.WORKS
    return Role.WORKS if re.match(r"(?i)\W*expected", block.heading) else Role.CANDIDATE


def is_workaround(words: str) -> bool:
    if not _WORKAROUND.search(words) or _NO_WORKAROUND.search(words) or _REPRODUCES.search(words):
        return False
    return "workaround" in words.lower() or not _FAILS.search(words)


def is_announced(block: Block) -> bool:
    """Whether its heading or its lead calls it the reproducer."""
    return bool(_REPRODUCES.search(f"{block.heading} {block.lead}"))


def is_called_output(block: Block) -> bool:
    return bool(_OUTPUT.search(block.lead))


def file_name(block: Block) -> str | None:
    first = block.text[:200].strip().partition("\n")[0]
    header = re.fullmatch(r"(?:#|//|%%writefile) *(?:[Ff]ile(?:name)?: *)?(\S+) *", first)
    for words in (header[1] if header else "", block.label or "", block.lead):
        if names := _FILE_NAME.findall(words):
            return str(names[-1])
    return None
