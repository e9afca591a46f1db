"""Questions that packages.toml answers."""

import functools
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from bisectrix.catalog.files import File, lenient_specifier, numbers
from bisectrix.catalog.metadata import Dependency, dependencies
from bisectrix.model.plan import Traits

CPU = "cpu"


@functools.cache
def table(name: str = "packages") -> Mapping[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def distribution_of(module: str) -> str | None:
    modules, parts = table()["modules"], module.split(".")
    name = modules.get(".".join(parts[:2]), modules.get(parts[0], parts[0]))
    valid = re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII)
    return canonicalize_name(name) if valid else None


def modules_of(package: str) -> list[str]:
    """The names under which it may be imported."""
    names = [package.replace("-", "_"), *table()["modules"]]
    return [name for name in names if distribution_of(name) == package and name[0].isalpha()]


def likely_packages(traits: Traits) -> list[str]:
    """The distributions that a script imports, with the one that it is likely about first."""
    rows = table()["supporting"]
    ranks = {name: rank for rank, row in enumerate(rows, 1) for name in row}
    found = [
        (module in traits.optional_imports, ranks.get(name, 0), position, name)
        for position, module in enumerate(traits.imports)
        if (name := distribution_of(module))
    ]
    return list(dict.fromkeys(name for *_, name in sorted(found)))


def supporting() -> set[str]:
    return {name for row in table()["supporting"] for name in row}


def known_names() -> set[str]:
    return {*supporting(), *table()["upstream"], *table()["modules"].values()} - {""}


def assumed(file: File) -> list[Dependency]:
    return _requires("assumes", file)


def undeclared(file: File) -> list[Dependency]:
    return _requires("undeclared", file)


def _requires(kind: str, file: File) -> list[Dependency]:
    return [
        dependency
        for row in table()[kind]
        if row["package"] == file.name and in_range(file.version, row.get("releases", ""))
        for dependency in dependencies(row["requires"])
    ]


def in_range(version: str, bounds: str) -> bool:
    """A candidate or a nightly counts as the release that it leads to."""
    return re.split(r"\.?[a-z+]", version)[0] in lenient_specifier(bounds)


def default_cudas(package: str) -> list[str]:
    """Empty unless the package's name on the index depends on CUDA."""
    return list(table()["distributions"].get(package, {}).get("defaults", []))


def distributions(package: str, cuda: str | None) -> list[str]:
    """The names under which the package is published for that CUDA, or for any, best first."""
    rule = table()["distributions"].get(package)
    if not rule:
        return [package]
    names = []
    for version in [] if cuda == CPU else [cuda] if cuda else rule["defaults"]:
        major, minor = numbers(version)
        has_family = (major, minor) >= numbers(rule["families_from"])
        patterns = [rule["family"]] * has_family + [rule["exact"]]
        names += [pattern.format(major=major, minor=minor) for pattern in patterns]
    return list(dict.fromkeys(names))


def package_of(distribution: str) -> str:
    """The history that a distribution belongs to: cupy for cupy-cuda12x."""
    for package, rule in table()["distributions"].items():
        patterns = (rule[key].format(major=r"\d+", minor=r"\d") for key in ("exact", "family"))
        if any(re.fullmatch(pattern, distribution) for pattern in patterns):
            return str(package)
    return distribution


def is_labelled(package: str) -> bool:
    return package in table()["torch"]["labelled"]


def cuda_of(distribution: str) -> str | None:
    """The usual CUDA for a distribution such as cupy-cuda12x."""
    package = package_of(distribution)
    versions = [*default_cudas(package), *table("cuda")["newest_gcc"]]
    return next((each for each in versions if distribution in distributions(package, each)), None)
