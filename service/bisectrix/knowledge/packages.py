"""Rules for particular packages, from packages.toml."""

import re
from collections.abc import Callable
from typing import NamedTuple

from bisectrix.knowledge import cuda
from bisectrix.knowledge.tables import table
from bisectrix.knowledge.versions import in_range, numbers


class SystemLibraries(NamedTuple):
    cuda: str
    cudnn: str  # its major version


def system_libraries(distribution: str, release: str) -> SystemLibraries | None:
    """What this release needs on a GPU, if it has no extra that brings it."""
    rows = table("packages")["loads"].get(distribution, ())
    found = (row for row in rows if in_range(release, row["releases"]))
    return next((SystemLibraries(row["cuda"], row["cudnn"]) for row in found), None)


def runs_on_torch(package: str) -> bool:
    """Whether its scripts usually need torch without importing it."""
    return package in table("packages")["torch"]["used_by"]


def has_cuda_label(package: str) -> bool:
    """Whether it is built once for each CUDA, with a version label such as +cu118."""
    return package in table("packages")["torch"]["labelled"]


def extras_for_cuda(package: str, cuda_version: str | None) -> list[str]:
    """The extras that may give the package that CUDA, or any CUDA, best first."""
    rule = table("packages")["extras"][package]
    if cuda_version == cuda.CPU:
        return list(rule.get("cpu", []))
    # With none asked for, 12 comes first: it runs on more drivers and GPUs than 13.
    majors = [numbers(cuda_version)[0]] if cuda_version else [12, 13, 11]
    return [pattern.format(major=major) for major in majors for pattern in rule["cuda"]]


def default_cudas(package: str) -> list[str]:
    """The CUDA versions to try in turn. Empty unless its name on the index depends on CUDA."""
    return list(table("packages")["distributions"].get(package, {}).get("defaults", []))


def distributions(package: str, cuda_version: str | None) -> list[str]:
    """The names under which the package is published for that CUDA, or for any, best first."""
    rule = table("packages")["distributions"].get(package)
    if not rule:
        return [package]
    if cuda_version == cuda.CPU:
        return []
    names = []
    for version in [cuda_version] if cuda_version else rule["defaults"]:
        major, minor = numbers(version)
        has_family = (major, minor) >= numbers(rule["families_from"])
        patterns = [rule["family"], rule["exact"]] if has_family else [rule["exact"]]
        names += [pattern.format(major=major, minor=minor) for pattern in patterns]
    return list(dict.fromkeys(names))


def package_of(distribution: str) -> str:
    """cupy for cupy-cuda12x. Most distributions are their own package."""
    for package, rule in table("packages")["distributions"].items():
        patterns = (rule[key].format(major=r"\d+", minor=r"\d") for key in ("exact", "family"))
        if any(re.fullmatch(pattern, distribution) for pattern in patterns):
            return str(package)
    return distribution


def cuda_of(distribution: str) -> str | None:
    """The usual CUDA for a distribution such as cupy-cuda12x."""
    package = package_of(distribution)
    versions = [*default_cudas(package), *cuda.known_versions()]
    return next((each for each in versions if distribution in distributions(package, each)), None)


def commit_of_nightly(version_py: str, subject_of: Callable[[str], str]) -> str | None:
    """The commit of main that a nightly has, from its version.py and the subjects of commits.

    torch builds from a branch with one commit a day, whose subject names the commit of main. See
    .github/actions/trigger-nightly in pytorch/test-infra.
    """
    built = re.search(r"git_version\b.*['\"]([0-9a-f]{40})['\"]", version_py)
    copied = built and re.search(r"nightly release \(([0-9a-f]{40})\)", subject_of(built[1]))
    return found[1] if (found := copied or built) else None
