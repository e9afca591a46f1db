"""Tries a line coarse to fine, since a bug may live anywhere, even in one patch release."""

from collections.abc import Iterator
from itertools import chain, islice, pairwise

from bisectrix.model.cell import Cell
from bisectrix.model.lines import Line, is_feature_release
from bisectrix.search.bisect.state import SearchState

_FEATURE_WEIGHT = 3.0


def spread(state: SearchState, line: Line, count: int, doing: str) -> None:
    """Until `count` cells of the line have been tried, not counting holes."""
    tried = [position for position, cell in enumerate(line) if state.is_tried(cell)]
    wanted = count - sum(not state.observed(line[position]).hole for position in tried)
    if wanted <= 0 or len(tried) == len(line):
        return
    # Those that are under way come first, or each step would start others in their place.
    running = [
        at for at, cell in enumerate(line) if cell in state.space.running and at not in tried
    ]
    order = chain(running, spread_order(state, line, sorted([*tried, *running])))
    cells = [line[position] for position in islice(order, min(wanted, state.space.slots + 2))]
    now = state.fitting(cells)
    state.ask(now[:1], doing, likely_next=cells[len(now) :], spare=now[1:])


def first_round(state: SearchState) -> Iterator[Cell]:
    """The named releases, both ends and an even spread, until as many are tried as fill the
    slots.
    """
    line, slots = state.space.line, state.space.slots
    known = [at for at, cell in enumerate(line) if state.is_tried(cell)]
    known += [at for at, cell in enumerate(line) if cell in state.space.running]
    yield from (line[at] for at in known)
    if len(set(known)) > 1:
        return
    named = list(dict.fromkeys([*known, *state.lines.named, len(line) - 1, 0]))
    parts = min(slots - len(named) + 1, len(line))
    even = [round(part * (len(line) - 1) / parts) for part in range(1, parts)]
    yield from (line[at] for at in dict.fromkeys([*named, *even]) if at not in known)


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
