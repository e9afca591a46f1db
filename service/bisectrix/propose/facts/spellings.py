"""Turns a word of a report into the name of a package, or of a part of the platform."""

import functools

from bisectrix.knowledge.names import package_called
from bisectrix.knowledge.tables import table

# Things that have versions but are not packages to bisect.
PLATFORM: frozenset[str] = frozenset(table("names")["platform"])


@functools.lru_cache(4096)
def package_named(word: str) -> str:
    name = package_called(word)
    return str(table("names")["platform_nicknames"].get(name, name))
