"""Translates between a package's import name, its name on the index, and what people call it."""

import functools
import re
from pathlib import Path

from packaging.utils import canonicalize_name

from bisectrix.knowledge.packages import package_of
from bisectrix.knowledge.tables import table
from bisectrix.model.plan import Traits

# Things that have versions but are not packages to bisect.
PLATFORM: frozenset[str] = frozenset(table("names")["platform"])


def distribution_of(module: str) -> str | None:
    """What to install for an import: pymupdf for `fitz.utils`. None if no index has it."""
    modules, parts = table("names")["modules"], module.split(".")
    name = modules.get(".".join(parts[:2]), modules.get(parts[0], parts[0]))
    valid = re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII)
    return canonicalize_name(name) if valid else None


def modules_of(package: str) -> list[str]:
    """The public names under which a package may be imported: pymupdf and fitz for pymupdf."""
    names = [package.replace("-", "_"), *table("names")["modules"]]
    return [name for name in names if distribution_of(name) == package and name[0].isalpha()]


@functools.lru_cache(4096)
def package_named(word: str) -> str:
    """The package or the part of the platform that a word means: torch for "PyTorch"."""
    name = canonicalize_name(word)
    module = table("names")["nicknames"].get(name)
    package = (module and distribution_of(module)) or package_of(name)
    return str(table("names")["platform_nicknames"].get(package, package))


def famous() -> frozenset[str]:
    """Packages whose name in a sentence can be taken to mean them."""
    return frozenset([*table("names")["famous"], *table("tools")])


@functools.cache
def well_known() -> frozenset[str]:
    """The most used packages. Any other name on the index may be a squatter's."""
    lines = Path(__file__).with_name("well_known.txt").read_text(encoding="utf-8").split("\n")
    return famous().union(*(line.split() for line in lines if not line.startswith("#")))


def packages_of_repository(repository: str) -> list[str]:
    """The distributions that OWNER/NAME may publish, the likeliest first. Not all of them exist."""
    repository = repository.lower().removesuffix(".git")
    rows = table("packages")["upstream"].items()
    listed = [name for name, row in rows if row["repository"].lower() == repository]
    if listed := listed or table("names")["repositories"].get(repository, []):
        return list(listed)
    owner, name = (package_named(part) for part in repository.split("/"))
    bare = re.sub(r"^py(?:thon)?-|-py(?:thon)?$", "", name)
    # As in pytorch/vision, pytorch/xla, pallets/click and redis/redis-py.
    names = [owner + name, f"{owner}-{name}", name, bare, f"python-{bare}", f"py{bare}"]
    return list(dict.fromkeys(map(package_named, names)))


def suggestions() -> set[str]:
    """The names to offer as "Did you mean ...?" for a misspelt package."""
    supporting = (name for row in table("names")["supporting"] for name in row)
    return {*famous(), *supporting, *table("names")["modules"].values()} - {""}


def supporting_rank(package: str) -> int:
    """0 for most packages. The higher it is, the more often scripts import it only as a tool."""
    rows = enumerate(table("names")["supporting"], 1)
    return next((rank for rank, row in rows if package in row), 0)


def likely_packages(traits: Traits) -> list[str]:
    """The distributions that a script imports, with the one that it is likely about first."""
    found = [
        (module in traits.optional_imports, supporting_rank(name), position, name)
        for position, module in enumerate(traits.imports)
        if (name := distribution_of(module))
    ]
    return list(dict.fromkeys(name for *_, name in sorted(found)))


def needs_gpu(module: str) -> bool:
    """Whether a script that imports this module is of no use without a GPU."""
    return any(f"{module}.".startswith(f"{name}.") for name in table("names")["gpu_modules"])


def oldest_release_for(tool: str, python: str) -> str | None:
    """For a tool that scripts import: its first release that works on this Python, if known."""
    firsts = table("tools").get(tool, {}).get("first_release_for", {})
    minor = int(python.split(".")[1])
    return next((firsts[key] for key in reversed(firsts) if int(key) <= minor), None)
