"""Chooses the closest good and bad releases of a package among those that a report names."""

import re
from collections.abc import Mapping
from itertools import permutations

from packaging.version import Version

from bisectrix.knowledge.names import modules_of
from bisectrix.knowledge.packages import has_cuda_label
from bisectrix.model.builds import CudaBuild
from bisectrix.propose.facts.mentions import VERSION, Mention, is_version


def releases_of(
    package: str, claims: list[Mention], versions: Mapping[str, str], text: str
) -> tuple[str | None, str | None, list[str]]:
    """The good one, the bad one, and the others that the report names, whatever it says of them.

    `versions` are those that the reporter has installed.
    """
    claims = [claim for claim in claims if claim.owner in (package, None)]
    installed = versions[package] if is_version(versions.get(package, "")) else ""
    builds = has_cuda_label(package) and _builds_that_differ(claims)
    good, bad = builds or _closest_pair(_of_the_package(claims, installed), installed)
    # As in a banner, a path, a link, or the value of `__version__`.
    names = "|".join(re.escape(name).replace("_", "[_-]") for name in modules_of(package) or ["$"])
    between = r"(?:\.__version__|,? version|/blob|/tree|/releases/tag|[\w.]{0,30}/(?:en|docs?))?"
    pattern = rf"(?i)(?<![\w-])(?:{names}){between}[-/\s=:@('\"]{{1,4}}v?({VERSION})"
    anywhere = list(
        filter(is_version, (v.partition("+")[0] for v in re.findall(pattern, text)[:10]))
    )
    later = (one for one in anywhere if not good or Version(one) > Version(good))
    bad = bad or next(later, None)
    named = [*(one.version for one in claims if not one.is_plain_number), *anywhere]
    return good, bad, [one for one in dict.fromkeys(named) if one not in (good, bad)][:8]


def _of_the_package(claims: list[Mention], installed: str) -> list[Mention]:
    own = [claim for claim in claims if claim.owner and not claim.is_plain_number]
    unsure = [claim for claim in claims if not claim.owner or claim.is_plain_number]
    known = [claim.release for claim in own] + ([Version(installed)] if installed else [])
    known = known or [claim.release for claim in unsure if not claim.is_plain_number]
    return own + [claim for claim in unsure if _fits(claim, known)]


def _builds_that_differ(claims: list[Mention]) -> tuple[str, str] | None:
    """With their labels, where one release is said to work with one CUDA and fail with another."""
    labelled = {(f"{c.version}+{c.local}", c.is_good) for c in claims}
    builds = sorted(
        (b, text, says) for text, says in labelled if says is not None and (b := CudaBuild.of(text))
    )
    for (good, good_text, is_good), (bad, bad_text, also_good) in permutations(builds[:20], 2):
        if is_good and not also_good and good.release == bad.release and good.cuda != bad.cuda:
            return good_text, bad_text
    return None


def _fits(claim: Mention, known: list[Version]) -> bool:
    """Whether a number with no package's name before it is like the package's known versions."""
    release = claim.release
    like_python = release.major == 3 and 6 <= release.minor <= 16
    if not known:
        return claim.is_good is not None and not like_python
    if like_python or (claim.is_plain_number and claim.is_good is None):
        return any(k.major == release.major and abs(k.minor - release.minor) < 6 for k in known)
    # Projects that number by year, or raise the major version often, move by more than one.
    return any(abs(k.major - release.major) <= 1 + k.major // 4 for k in known)


def _closest_pair(claims: list[Mention], installed: str) -> tuple[str | None, str | None]:
    votes: dict[Version, int] = {}  # above 0 is good
    spelling = {Version(installed): installed} if installed else {}
    for claim in claims:
        release, version = claim.release, claim.version
        spelling[release] = max(spelling.get(release, ""), version, key=len)
        if claim.is_good is not None:
            # One "fails" beats one "works" but not two: a bad version often works in part.
            votes[release] = votes.get(release, 0) + (2 if claim.is_good else -3)
    unjudged = [claim for claim in claims if claim.is_good is None]
    listed = [c.release for c in unjudged if re.search(r"(?i)version|environ|system", c.heading)]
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
    if not good and bad and any(not claim.is_plain_number for claim in unjudged):
        good = [release for release in named if release < min(bad)]
    first_bad = min((b for b in bad if any(g < b for g in good)), default=min(bad, default=None))
    last_good = max((g for g in good if not first_bad or g < first_bad), default=None)
    return spelling[last_good] if last_good else None, spelling[first_bad] if first_bad else None
