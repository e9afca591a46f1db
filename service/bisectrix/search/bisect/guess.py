"""Guesses where a boundary is, so that fewer environments are built on the way to it.

A guess only picks the next release to build. It never enters a probability that is reported, so a
wrong one costs builds and not the answer.

It favours the reporter's release, feature releases, and releases that changed a function on the
traceback or the error's message. Those functions are read from the wheels by HTTP range.
"""

from collections.abc import Mapping
from typing import cast

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell
from bisectrix.model.facts import Facts, SourceChange
from bisectrix.model.lines import Line, is_feature_release
from bisectrix.search.bisect.state import SearchState

# How many times likelier a boundary is at such a release than at another. Judged, not fitted.
_FEATURE_RELEASE = 4.0  # for a bug's start; a fix comes as often in a patch release
_FUNCTION_CHANGED = 6.0  # a function on the traceback differs from the release before
_MESSAGE_CHANGED = 40.0  # the error's message enters or leaves the source
_AGAINST_THE_REPORTER = 0.1  # at or before the release that is called good
_AT_THE_REPORTERS = 0.5  # of all releases' odds is added: people report after an upgrade
_MOST_FRAMES = 4
# Reading takes a second or so, and saves one or two builds.
_LEAST_BUILD_SECONDS, _LEAST_UNBUILT = 1.5, 4


def boundary_odds(
    state: SearchState, line: Line, changes: Mapping[str, SourceChange]
) -> list[float]:
    """For each cell, that it is the first with the bug. `line` may run in either direction."""
    if state.space.over != state.space.package:
        return [1.0] * len(line)
    positions = [state.lines.position(cell) for cell in line]
    good = state.lines.good
    if positions[0] > positions[-1]:
        return [1.0, *(_by_sources(changes.get(state.value(newer))) for newer in line[:-1])]

    def odds(position: int) -> float:
        release = state.value(state.space.line[position])
        return (
            _by_sources(changes.get(release))
            * (_FEATURE_RELEASE if is_feature_release(release) else 1.0)
            * (_AGAINST_THE_REPORTER if good is not None and position <= good else 1.0)
        )

    each = [*map(odds, positions)]
    if state.lines.bad in positions:
        each[positions.index(state.lines.bad)] += _AT_THE_REPORTERS * sum(each)
    return each


def source_changes(
    state: SearchState, failing: Cell, open_cells: Line
) -> Mapping[str, SourceChange]:
    """Where the failure's functions changed, if asking that is cheaper than building."""
    space, runs = state.space, state.runs(failing, Detection.BUG)
    if asked := [
        one for question, one in space.facts.items() if question.method == "source_changes"
    ]:
        return cast(Mapping[str, SourceChange], asked[0])
    error = state.judge.error_in(runs[0]) if runs and space.over == space.package else None
    frames = [
        (frame.module, frame.function)
        for frame in reversed(error.raised.frames if error and error.raised else ())
        if frame.module and frame.module.endswith(".py")
    ]
    unbuilt = sum(state.build_seconds(cell) >= _LEAST_BUILD_SECONDS for cell in open_cells)
    if not error or not frames or unbuilt < _LEAST_UNBUILT or space.out_of_time:
        return {}
    innermost = tuple(dict.fromkeys(frames))[:_MOST_FRAMES]
    return state.fact(Facts.source_changes, innermost, error.message)


def _by_sources(change: SourceChange | None) -> float:
    if not change:
        return 1.0
    return 1.0 + change.share * (_MESSAGE_CHANGED if change.is_message else _FUNCTION_CHANGED)
