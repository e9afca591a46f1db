"""Finds the releases in which a traceback's functions or its message changed."""

import ast
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

from bisectrix.changes.source import Module
from bisectrix.model.facts import SourceChange

Frames = Sequence[tuple[str, str]]  # each a path in site-packages, and a function
# The text of those files in a release, by path; None if the release cannot be read cheaply.
ReadFiles = Callable[[str], Mapping[str, str] | None]

_THREADS = 8
_LEAST_MESSAGE = 12  # characters; a shorter string is in many messages


class _Fingerprint(NamedTuple):
    functions: list[list[str]]  # the behaviour of each
    has_message: bool


def source_changes(
    frames: Frames, message: str, releases: Sequence[str], read: ReadFiles, seconds: float
) -> dict[str, SourceChange]:
    """By release. Halves the list, and takes a stretch with equal ends to have no change.

    When the time is up, a change that is not yet placed is shared among its stretch.
    """
    deadline = time.monotonic() + seconds
    # Most patch releases have the file of the release before.
    of_file = lru_cache(maxsize=32)(partial(_of_file, frames, message))

    def fingerprint(position: int) -> _Fingerprint | None:
        if time.monotonic() > deadline or (files := read(releases[position])) is None:
            return None
        parts = [of_file(path, text) for path, text in sorted(files.items())]
        functions = [function for part in parts for function in part.functions]
        return _Fingerprint(functions, any(part.has_message for part in parts))

    known: dict[int, _Fingerprint] = {}
    unread, following = set(range(len(releases))), {0, len(releases) - 1}
    with ThreadPoolExecutor(_THREADS, "bisectrix-sources") as threads:
        while following:
            found = zip(following, threads.map(fingerprint, following), strict=True)
            known |= {position: one for position, one in found if one}
            unread -= following
            gaps = (sorted(unread.intersection(gap)) for gap in _differing(known))
            following = {gap[len(gap) // 2] for gap in gaps if gap}
    return {
        releases[position]: SourceChange(
            1 / len(gap), known[gap.start - 1].has_message != known[gap[-1]].has_message
        )
        for gap in _differing(known)
        for position in gap
    }


def _differing(known: Mapping[int, _Fingerprint]) -> list[range]:
    """The stretches of positions that each hold a change."""
    return [range(a + 1, b + 1) for a, b in pairwise(sorted(known)) if known[a] != known[b]]


def _of_file(frames: Frames, message: str, path: str, text: str) -> _Fingerprint:
    module = Module.parse(text.encode())
    if not module:
        return _Fingerprint([], False)
    # A traceback names a method without its class.
    functions = {function for file, function in frames if file == path}
    names = sorted(name for name in module.definitions if name.rpartition(".")[2] in functions)
    has_message = any(
        isinstance(node, ast.Constant)
        and isinstance(node.value, str)
        and len(node.value) >= _LEAST_MESSAGE
        and node.value.strip() in message
        for name in names
        for definition in module.definitions[name]
        for node in ast.walk(definition)
    )
    return _Fingerprint([module.behaviour_of(name) for name in names], has_message)
