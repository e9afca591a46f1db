"""Ranks the packages that a report may be about. A job's runs decide between the first two."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from bisectrix.knowledge.names import (
    PLATFORM,
    distribution_of,
    famous,
    package_named,
    packages_of_repository,
    supporting_rank,
    well_known,
)
from bisectrix.knowledge.tables import table
from bisectrix.propose.facts.mentions import Mention

_MOST_PACKAGES, _MOST_TEXT = 4, 50_000
_IN_A_PACKAGE = re.compile(r"(?:site|dist)-packages[/\\](\w++)(?:[/\\]|\.py)")
_REPOSITORY = re.compile(r"https?://[\w.:-]++/(\w[\w.-]*+/\w[\w.-]*+)(?=/(?:issues|pull|-)/)")
_COMMAND = re.compile(r"(?:\$ |`)([a-z][\w-]{2,30}+) [-\w./]")
_LINK = re.compile(r"github\.com/(\w[\w.-]*+/\w[\w.-]*+)")
# Neither a part of a path or of a longer name, nor an extra, as in diffusers[torch].
_WORD = re.compile(r"(?<![\w/.\[-])[A-Za-z][\w-]{1,40}+")
_BEFORE_A_VERSION = re.compile(rf"({_WORD.pattern})[`*]*+(?: v?|==)\d++\.\d++(\.\d)?")


class _Signs(NamedTuple):
    """That a report is about a package. Each outweighs all those below it."""

    owns_the_issue: bool
    has_releases_that_differ: bool  # one that works, or two
    owns_the_template: bool
    is_linked: bool  # the text links to its repository
    ends_the_traceback: bool
    has_unnamed_release: bool  # "fails on 2.4", and its 2.4 is installed
    is_used: bool
    has_a_release: bool  # listings count only for a subject, since they have every tool too
    is_subject: bool  # as opposed to a tool that many scripts import, such as numpy
    prominence: int  # among such tools
    is_installed: bool
    times_named: float  # in prose, else anywhere

    @property
    def is_singled_out(self) -> bool:
        return any(self[: self._fields.index("is_used")])


@dataclass(frozen=True)
class Clues:
    text: str
    imported: list[str]
    undefined: list[str]  # names that the code uses as modules, and never imports
    source_url: str

    def packages(self) -> set[str]:
        """Those whose name before a version can be taken to mean them."""
        named = {
            name
            for word, patch in _BEFORE_A_VERSION.findall(self.text[:_MOST_TEXT])
            # A longer name, as "acme-widgets 2.1" for `import acme`.
            if set((name := package_named(word)).split("-")) & (set(self.imported) - famous())
            or (patch and not self.imported and name in well_known())
        }
        return {*famous(), *self.used(), *self.owners(), *named} - PLATFORM

    def used(self) -> list[str]:
        """A name that nobody has called a package may be a squatter's on the index."""
        undefined = filter(None, map(distribution_of, self.undefined))
        # A tool's input may import anything. pytest runs the tests of all sorts of packages.
        tools = table("tools") if self.imported else well_known() - PLATFORM
        run = [n for n in _COMMAND.findall(self.text)[:50] if n in tools and not supporting_rank(n)]
        return [*self.imported, *(name for name in undefined if name in well_known()), *run]

    def owners(self) -> list[str]:
        """The distributions of the issue's repository."""
        address = _REPOSITORY.match(self.source_url)
        names = packages_of_repository(address[1]) if address else []
        used = {*self.imported, *map(distribution_of, self.undefined)}
        return [n for n in names if n in used] or [n for n in names if n in well_known()][:1]


def template_packages(text: str) -> list[str]:
    lower, templates = text.lower(), table("names")["issue_templates"]
    return next((names for mark, names in templates.items() if re.search(mark, lower)), [])


def rank_packages(
    clues: Clues, prose: str, claims: list[Mention], installed: Mapping[str, str]
) -> dict[str, bool]:
    """The likeliest first, each with whether it is plausible enough to spend runs on."""
    used, owners, text = clues.used(), clues.owners(), clues.text[:_MOST_TEXT]
    named = Counter(map(package_named, _WORD.findall(prose)))
    anywhere = Counter(map(package_named, _WORD.findall(text)))
    linked = {name for link in _LINK.findall(text)[:20] for name in packages_of_repository(link)}
    # torch's neighbours ask for its `collect_env` too, and its own reports borrow their models.
    neighbours = [n for n in used if re.match("torch.", n) and named[n] >= (named["torch"] or 1)]
    template = template_packages(clues.text)
    template = [*template, *neighbours] if template == ["torch"] else template
    rank = {name: 0 if name in neighbours else supporting_rank(name) for name in used}
    # Errors surface in numpy or torch whoever caused them, so such tools' frames are skipped.
    subjects = [name for name in rank if rank[name] == min(rank.values())] or named
    frames = list(filter(None, map(distribution_of, _IN_A_PACKAGE.findall(clues.text)[:-200:-1])))
    framed = [name for name in frames if name in subjects][:1]
    judged = (claim for claim in claims if claim.is_good is not None)
    unnamed = {tuple(mention.version.split(".")[:2]) for mention in judged if not mention.owner}

    def signs(name: str) -> _Signs:
        own = [claim for claim in claims if claim.owner == name]
        # A version that works and is still installed did not bring the bug.
        good = (c for c in own if c.is_good and c.version != installed.get(name))
        is_involved = name in anywhere or name in table("tools") or not used or name in used
        return _Signs(
            name in owners and is_involved,
            any(good) or len({claim.release for claim in own}) > 1,
            name in template,
            name in linked and (name in used or not used),
            name in framed,
            tuple(installed.get(name, "").split(".")[:2]) in unnamed,
            name in clues.imported or (name in used and (not clues.imported or name in named)),
            any(not claim.is_good for claim in own) or (name in installed and rank.get(name) == 0),
            name in rank and not rank[name],
            -rank.get(name, 0),
            name in installed,
            named[name] or anywhere[name] / _MOST_TEXT,
        )

    words = anywhere.keys() & famous() - set(table("names")["everyday"])
    versioned = {claim.owner for claim in claims if claim.owner} - PLATFORM
    others = {*template, *words, *versioned, *(linked & well_known()), *frames[:1], *framed}
    found = {name: signs(name) for name in [*used, *owners, *sorted(others)]}
    ranked: dict[str, bool] = {}
    for name in sorted(found, key=found.__getitem__, reverse=True):
        own, first = found[name], found[next(iter(ranked), name)]
        if not ranked or name in owners:
            ranked[name] = True
        elif first.owns_the_issue:  # its search can still blame a dependency
            ranked |= {name: not first.is_used} if own.is_used else {}
        elif own.is_singled_out or own.is_used:
            is_peer = own.is_subject or not first.is_used or own.prominence == first.prominence
            ranked[name] = own.is_singled_out or is_peer
    return dict(list(ranked.items())[:_MOST_PACKAGES])
