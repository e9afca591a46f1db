"""Finds the versions that a sentence names, and the package that each belongs to."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from packaging.version import VERSION_PATTERN, Version

from bisectrix.knowledge.names import PLATFORM, package_named

VERSION = (
    r"\d{1,4}(?:\.\d{1,8}){1,3}(?:[.-]?(?:a|b|"
    r"rc)\d{1,3}(?![a-z\d]))?(?:\.?post\d{1,3})?(?:\.?dev\d{0,14})?(?:\+[\w.]{0,40}\w)?"
)
_MENTION = re.compile(
    rf"(?<![\d.,/#$])(?P<v>\bv\.?)?(?P<version>{VERSION})(?>\.[x*])?+(?!\.?\d|[\w%/]|-\d+-|e-)"
    r"(?! ?(?:[KMGT]i?B|[mun]?s|sec|seconds|min|minutes|hours|times|x|it/s|GHz|%)(?!\w))",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Za-z][\w+-]*(?<!-)|[,;]|\d[\w.]*")
is_version = re.compile(VERSION_PATTERN, re.VERBOSE | re.IGNORECASE).fullmatch
# Words that may stand between a name and its version.
_FILLER = re.compile(
    "versions?|v|ver|releases?|is|was|from|to|at|of|the|nightly|stable|latest|build|wheel|back|in|"
    "and|lts|up|down|with|i|am|using|currently|installed|since"
)
_PLATFORM_FILLER = re.compile("versions?|v|is|from|to|runtime|toolkit|release")
# Words after which a plain number such as 2.1 may be a version.
_VERSION_WORDS = re.compile(
    r"(?i)(?:\b(?:in|on|with|since|from|to|under|at|until|till|before|after|(?:as|instead) of|"
    r"for|using|versions?|release|between|off|including|through|than|vs|and|or|but|not|is|was|"
    r"nightly)|[<>=:;|(,]|^\W*)\W*$"
)
_JOINS = re.compile(
    r"(?i)[\s,/|()`*=<>-]*+(?:(?:and|or|to|through|vs\.?|\u2192|and also)[\s`*]*+)?"
)


@dataclass(frozen=True)
class Mention:
    version: str  # as written, without its +local label
    local: str
    owner: str | None  # a package, a part of the platform, or None where the sentence does not say
    start: int
    end: int
    is_plain_number: bool  # as 0.5 is; only its likeness to the package's versions can tell
    heading: str
    is_good: bool | None = None  # as `claims.py` reads the words; None where it is only named

    @property
    def release(self) -> Version:
        return Version(self.version)


def mentions_in(sentence: str, heading: str, packages: Collection[str]) -> list[Mention]:
    mentions: list[Mention] = []
    for match in _MENTION.finditer(sentence):
        version, _, local = match["version"].partition("+")
        before = sentence[max(0, match.start() - 80) : match.start()]
        owner = _owner(before, packages)
        previous = mentions[-1] if mentions else None
        is_plain = not owner and not match["v"] and not local and version.count(".") == 1
        is_listed = False  # a version with no name of its own takes that of the one before it
        if previous and not owner:
            between = sentence[previous.end : match.start()]
            is_listed = len(between) < 20 and bool(_JOINS.fullmatch(between))
            alike = previous.version.split(".")[0] == version.split(".")[0]
            if previous.owner not in PLATFORM or (is_listed and (alike or "to" in between)):
                owner = previous.owner
        is_plain = is_plain and not (is_listed and owner)
        # Part of a longer word, or an IP address.
        is_other = before[-1:].isalpha() or re.fullmatch(r"(?:\d+\.){3}\d+", version)
        is_placed = not is_plain or _VERSION_WORDS.search(before[-30:])
        if is_placed and (owner or not is_other) and is_version(version):
            mentions.append(Mention(version, local, owner, *match.span(), is_plain, heading))
    return mentions


def _owner(before: str, packages: Collection[str]) -> str | None:
    """The package or part of the platform whose name ends this text, filler words aside."""
    before = re.sub(r"(?<=\w)\[[\w,-]++\]", "", before)  # an extra, as in diffusers[torch]
    tokens = _WORD.findall(before)[-6:]
    skipped: list[str] = []
    while tokens:
        word = tokens.pop().lower()
        name = package_named(word)
        if tokens and (joined := package_named(f"{tokens[-1]}-{word}")) in packages:
            return joined  # a name in two words, as in "PyTorch Lightning"
        if name in packages:
            return name
        if name in PLATFORM:
            return name if all(map(_PLATFORM_FILLER.fullmatch, skipped)) else None
        if not _FILLER.fullmatch(word):
            is_pinned = not skipped and re.search(r"\w[=<>~]=$", before)
            return name if is_pinned and word[0].isalpha() else None
        skipped.append(word)
    return None
