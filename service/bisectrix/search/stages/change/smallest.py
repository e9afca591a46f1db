"""Finds the smallest set of parts that has an effect. It knows nothing of what a part is."""

from collections.abc import Callable, Sequence
from contextlib import suppress

Parts = tuple[str, ...]
# Whether these parts have the effect. None if they cannot be judged together.
Test = Callable[[Parts], bool | None]


class _TooManyTests(Exception):
    pass


def smallest_set(parts: Sequence[str], test: Test, most_tests: int) -> Parts | None:
    """A set that was seen to have the effect, and that loses it without any one of its parts.

    Put the likeliest parts first. One part that has the effect alone takes about log2(n) tests.
    """
    results: dict[frozenset[str], bool | None] = {}

    def has_effect(some: Parts) -> bool | None:
        if (key := frozenset(some)) not in results:
            if len(results) >= most_tests:
                raise _TooManyTests
            results[key] = test(tuple(sorted(key)))
        return results[key]

    def single(some: Parts) -> Parts | None:
        """Halving, in the hope that one part is enough. A half with no effect clears its parts."""
        if len(some) == 1:
            return some if has_effect(some) else None
        first, second = _halves(some)
        for half, other in ((first, second), (second, first)):
            if (result := has_effect(half)) is not None:
                return single(half if result else other)
        # Neither can be judged. Smaller sets disturb less, but a set that works is the surer way.
        return None if results.get(frozenset(some)) else single(first) or single(second)

    with suppress(_TooManyTests):
        if not parts or has_effect(tuple(parts)) is False:
            return None
        if found := single(tuple(parts)):
            return found
        if enough := min(filter(results.get, results), key=len, default=None):
            found = _needed((), tuple(part for part in parts if part in enough), has_effect)
            for part in found:  # it may have been needed only beside one that was dropped later
                rest = tuple(other for other in found if other != part)
                found = rest if rest and has_effect(rest) else found
            return found
    return None


def _needed(kept: Parts, parts: Parts, has_effect: Test) -> Parts:
    """Delta debugging: `kept` and `parts` have the effect together, and so has the result."""
    if len(parts) == 1:
        return parts
    first, second = _halves(parts)
    for half in (first, second):
        if has_effect(kept + half):
            return _needed(kept, half, has_effect)
    from_first = _needed(kept + second, first, has_effect)
    return from_first + _needed(kept + from_first, second, has_effect)


def _halves(parts: Parts) -> tuple[Parts, Parts]:
    return parts[: len(parts) // 2], parts[len(parts) // 2 :]
