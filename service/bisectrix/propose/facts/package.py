"""Chooses the package that a report is about, and the closest good and bad versions of it."""

import re
from collections import Counter
from itertools import permutations

from packaging.version import InvalidVersion, Version

from bisectrix.knowledge.names import distribution_of, supporting_rank, well_known
from bisectrix.knowledge.packages import has_cuda_label
from bisectrix.knowledge.tables import table
from bisectrix.model.builds import CudaBuild
from bisectrix.propose.facts.claims import VersionClaim
from bisectrix.propose.facts.environment import ReporterEnvironment
from bisectrix.propose.facts.spellings import PLATFORM, package_named

_IN_A_PACKAGE = re.compile(r"(?:site|dist)-packages[/\\](\w++)(?:[/\\]|\.py)")

# Points for each sign that a report is about a package. They are not fitted to data: each is set
# to outweigh the signs that its comment names.
_HAS_GOOD_VERSION = 250  # beats the template and an import together: a dependency broke them
_OWNS_THE_TEMPLATE = 150  # beats any import, since scripts import their tools too
_HAS_UNNAMED_VERSION = 120  # "fails on 2.4", and its 2.4 is installed: beats any import
_HAS_TWO_VERSIONS = 100  # with a bad one, beats the template
_HAS_BAD_VERSION = 90  # beats an import but not the template: reporters list all that they run
_IMPORTED = 60  # beats the weak signs below, one by one
_IS_A_TOOL = -20  # an import such as numpy; 2 less again for each step of `supporting_rank`
_HAS_A_VERSION = 40  # makes up for being a tool
_ENDS_THE_TRACEBACK = 145  # of an import; beats a bad version named in passing, not the template
_INSTALLED = 15  # decides among imports of one kind
_NAMED = 10  # and 1 for each time, up to 9: decides where there is nothing else


def template_packages(text: str) -> list[str]:
    lower, templates = text.lower(), table("names")["issue_templates"]
    return next((names for mark, names in templates.items() if re.search(mark, lower)), [])


def likeliest_package(
    claims: list[VersionClaim], environment: ReporterEnvironment, imported: list[str], text: str
) -> str | None:
    points: Counter[str] = Counter()
    words = Counter(map(package_named, re.findall(r"[A-Za-z][\w-]{2,40}", text[:20_000])))
    for name in words.keys() & {*well_known(), *imported}:
        if name in imported or name not in table("names")["everyday"]:
            points[name] += _NAMED + min(words[name], 9)
    for name in imported:
        rank = supporting_rank(name)
        points[name] += _IMPORTED + (_IS_A_TOOL - 2 * rank if rank else 0)
    # Errors surface in numpy or torch whoever caused them, so the frames of such tools are skipped.
    least = min(map(supporting_rank, imported), default=0)
    in_frames = filter(None, map(distribution_of, _IN_A_PACKAGE.findall(text)[-200:]))
    framed = [name for name in in_frames if name in imported or not imported]
    for name in [name for name in framed if supporting_rank(name) <= least][-1:] or framed[-1:]:
        points[name] += _ENDS_THE_TRACEBACK if supporting_rank(name) <= least else _INSTALLED
    for name in template_packages(text):
        points[name] += _OWNS_THE_TEMPLATE
    for name in {claim.mention.owner for claim in claims if claim.mention.owner} - PLATFORM:
        own = [claim for claim in claims if claim.mention.owner == name]
        # A version that works and is still installed did not bring the bug.
        installed = environment.packages.get(name)
        verdicts = {c.is_good for c in own if not c.is_good or c.mention.version != installed}
        points[name] += _HAS_A_VERSION + _HAS_GOOD_VERSION * (True in verdicts)
        points[name] += _HAS_BAD_VERSION * (False in verdicts)
        points[name] += _HAS_TWO_VERSIONS * (len({claim.mention.release for claim in own}) > 1)
    judged = (c.mention for c in claims if c.is_good is not None)
    unnamed = {mention.release.release[:2] for mention in judged if not mention.owner}
    for name in points.keys() & environment.packages.keys():
        version = _version(environment.packages[name])
        points[name] += _INSTALLED
        points[name] += _HAS_UNNAMED_VERSION * bool(version and version.release[:2] in unnamed)
    return max(sorted(points), key=points.__getitem__, default=None)


def good_and_bad(
    package: str | None, claims: list[VersionClaim], environment: ReporterEnvironment
) -> tuple[str | None, str | None]:
    """The closest pair of the package's versions that the report states, as it spells them."""
    installed = environment.packages.get(package or "", "")
    installed = installed if _version(installed) else ""
    possible = [claim for claim in claims if claim.mention.owner in (package, None)]
    if has_cuda_label(package or "") and (builds := _builds_that_differ(possible)):
        return builds
    own = [c for c in possible if c.mention.owner and not c.mention.is_plain_number]
    unsure = [c for c in possible if not c.mention.owner or c.mention.is_plain_number]
    known = [claim.mention.release for claim in own] + ([Version(installed)] if installed else [])
    known = known or [c.mention.release for c in unsure if not c.mention.is_plain_number]
    return _closest_pair(own + [claim for claim in unsure if _fits(claim, known)], installed)


def releases_named(package: str | None, claims: list[VersionClaim]) -> list[str]:
    """Every version that may be the package's, whatever is said of it."""
    mentions = (claim.mention for claim in claims if claim.mention.owner in (package, None))
    return list(dict.fromkeys(m.version for m in mentions if not m.is_plain_number))[:10]


def _builds_that_differ(claims: list[VersionClaim]) -> tuple[str, str] | None:
    """With their labels, where one release is said to work with one CUDA and fail with another."""
    labelled = {(f"{c.mention.version}+{c.mention.local}", c.is_good) for c in claims}
    builds = sorted(
        (b, text, says) for text, says in labelled if says is not None and (b := CudaBuild.of(text))
    )
    for (good, good_text, is_good), (bad, bad_text, also_good) in permutations(builds[:20], 2):
        if is_good and not also_good and good.release == bad.release and good.cuda != bad.cuda:
            return good_text, bad_text
    return None


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def _fits(claim: VersionClaim, known: list[Version]) -> bool:
    """Whether a number with no package's name before it is like the package's known versions."""
    release = claim.mention.release
    like_python = release.major == 3 and 6 <= release.minor <= 16
    if not known:
        return claim.is_good is not None and not like_python
    if like_python or (claim.mention.is_plain_number and claim.is_good is None):
        return any(k.major == release.major and abs(k.minor - release.minor) < 6 for k in known)
    # Projects that number by year, or raise the major version often, move by more than one.
    return any(abs(k.major - release.major) <= 1 + k.major // 4 for k in known)


def _closest_pair(claims: list[VersionClaim], installed: str) -> tuple[str | None, str | None]:
    votes: dict[Version, int] = {}  # above 0 is good
    spelling = {Version(installed): installed} if installed else {}
    for claim in claims:
        release, version = claim.mention.release, claim.mention.version
        spelling[release] = max(spelling.get(release, ""), version, key=len)
        if claim.is_good is not None:
            # One "fails" beats one "works" but not two: a bad version often works in part.
            votes[release] = votes.get(release, 0) + (2 if claim.is_good else -3)
    unjudged = [claim for claim in claims if claim.is_good is None]
    listed = [
        c.mention.release for c in unjudged if re.search(r"(?i)version|environ|system", c.heading)
    ]
    for release in [Version(installed)] if installed else listed[:1]:
        # "Worked until 2.4", from someone who has 2.4, says that 2.4 is where it stopped.
        others_fail = any(vote < 0 for vote in votes.values())
        votes[release] = votes.get(release, -1) if others_fail else -1
    good = [release for release, vote in votes.items() if vote > 0]
    bad = [release for release, vote in votes.items() if vote <= 0]
    named = sorted(spelling.keys() - votes.keys())
    if not bad:
        bad = [release for release in named if release > max(good)] if good else named[-1:]
    # Versions side by side with no verdict in words, as in a table or two listings of output.
    if not good and bad and any(not claim.mention.is_plain_number for claim in unjudged):
        good = [release for release in named if release < min(bad)]
    first_bad = min((b for b in bad if any(g < b for g in good)), default=min(bad, default=None))
    last_good = max((g for g in good if not first_bad or g < first_bad), default=None)
    return spelling[last_good] if last_good else None, spelling[first_bad] if first_bad else None
