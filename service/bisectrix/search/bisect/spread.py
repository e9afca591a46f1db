"""Tries a line coarse to fine, since a bug may live anywhere, even in one patch release."""

from collections.abc import Iterator
from itertools import islice, pairwise

from bisectrix.model.lines import Line, is_feature_release
from bisectrix.search.bisect.state import SearchState

_FEATURE_WEIGHT = 3.0
_MAX_AT_ONCE = 8


def spread(state: SearchState, line: Line, count: int, doing: str) -> None:
    """Until `count` cells of the line have been tried, not counting holes."""
    tried = [position for position, cell in enumerate(line) if state.is_tried(cell)]
    wanted = count - sum(not state.observed(line[position]).hole for position in tried)
    if wanted <= 0 or len(tried) == len(line):
        return
    # Any probe may find the bug, and the others of its batch are then wasted.
    at_once = 1 if state.builds_are_slow else min(wanted, state.space.slots, _MAX_AT_ONCE)
    picks = islice(spread_order(state, line, tried), min(wanted, at_once + 2))
    cells = [line[position] for position in picks]
    state.ask(cells[:at_once], doing, likely_next=cells[at_once:])


def spread_order(
    state: SearchState, line: Line, tried: list[int], *, by_cost: bool = True
) -> Iterator[int]:
    """The other positions: the two ends, then each time the one farthest from those before."""
    run_seconds = state.run_seconds(0)
    # The square root lets a cheap build win over a near tie, but not over a much wider gap.
    worth = [
        (_FEATURE_WEIGHT if is_feature_release(state.value(cell)) else 1.0)
        / ((state.build_seconds(cell) + run_seconds) ** 0.5 if by_cost else 1)
        for cell in line
    ]
    while len(tried) < len(line):
        yield (position := _farthest(tried, worth))
        tried = sorted([*tried, position])


def _farthest(tried: list[int], worth: list[float]) -> int:
    newest = len(worth) - 1
    for end in (newest, 0):
        if end not in tried:
            return end
    return max(
        (min(position - low, high - position) * worth[position], position)
        for low, high in pairwise(tried)
        for position in range(low + 1, high)
    )[1]
