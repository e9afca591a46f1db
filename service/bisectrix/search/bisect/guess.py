"""Guesses where a boundary is, so that fewer environments are built on the way to it.

A guess only picks the next release to build. It never enters a probability that is reported, so a
wrong one costs builds and not the answer.
"""

from bisectrix.detect.detector import Detection
from bisectrix.judge.signatures import signature_of
from bisectrix.judge.text import plain
from bisectrix.judge.tracebacks import final_exception
from bisectrix.model.step import ReadSources
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.lines import Line, is_feature_release

# How many times likelier a boundary is at such a release than at another. Judged, not fitted.
_FEATURE_RELEASE = 4.0  # for a bug's start; a fix comes as often in a patch release
_FUNCTION_CHANGED = 6.0  # a function on the traceback differs from the release before
_MESSAGE_CHANGED = 40.0  # the error's message enters or leaves the source
_AGAINST_THE_REPORTER = 0.1  # at or before the release that is called good
_AT_THE_REPORTERS = 0.5  # of all releases' odds is added: people report after an upgrade
_MOST_FRAMES = 4
# Reading takes a second or so, and saves one or two builds.
_LEAST_BUILD_SECONDS, _LEAST_UNBUILT = 1.5, 4


def boundary_odds(state: SearchState, line: Line) -> list[float]:
    """For each cell, that it is the first with the bug. `line` may run in either direction."""
    if state.space.over != state.space.package:
        return [1.0] * len(line)
    positions = [state.lines.position(cell) for cell in line]
    good = state.lines.good
    if positions[0] > positions[-1]:
        return [1.0, *(_by_sources(state, newer) for newer in positions[:-1])]

    def odds(position: int) -> float:
        is_feature = is_feature_release(state.value(state.space.line[position]))
        return (
            _by_sources(state, position)
            * (_FEATURE_RELEASE if is_feature else 1.0)
            * (_AGAINST_THE_REPORTER if good is not None and position <= good else 1.0)
        )

    each = [*map(odds, positions)]
    if state.lines.bad in positions:
        each[positions.index(state.lines.bad)] += _AT_THE_REPORTERS * sum(each)
    return each


def read_sources(state: SearchState, failing: Line, open_cells: Line) -> None:
    """Asks once where the failure's functions changed, if that is cheaper than building."""
    space = state.space
    if space.source_changes is not None or space.over != space.package:
        return
    unbuilt = sum(state.build_seconds(cell) >= _LEAST_BUILD_SECONDS for cell in open_cells)
    runs = [run for cell in failing for run in state.runs(cell, Detection.BUG)]
    if unbuilt < _LEAST_UNBUILT or not runs or not (signature := signature_of(runs[0])):
        return
    raised = final_exception(plain(runs[0].stderr)) or final_exception(plain(runs[0].stdout))
    frames = [
        (frame.module, frame.function)
        for frame in reversed(raised.frames if raised else ())
        if frame.module and frame.module.endswith(".py")
    ]
    if frames:
        innermost = tuple(dict.fromkeys(frames))[:_MOST_FRAMES]
        state.look_up(ReadSources(innermost, signature.message))


def _by_sources(state: SearchState, position: int) -> float:
    changes = state.space.source_changes or {}
    change = changes.get(state.value(state.space.line[position]))
    if not change:
        return 1.0
    return 1.0 + change.share * (_MESSAGE_CHANGED if change.is_message else _FUNCTION_CHANGED)
