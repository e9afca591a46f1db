"""Runs the readings of a bug report, and keeps the first that shows what the report quotes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from bisectrix.detect.detector import Detection
from bisectrix.judge.requirements import missing_package
from bisectrix.judge.signatures import signature_of
from bisectrix.judge.text import everything_printed
from bisectrix.knowledge.names import distribution_of
from bisectrix.model.evidence import Evidence
from bisectrix.model.reading import GUESS, QuoteKind
from bisectrix.model.space import Space
from bisectrix.model.symptom import Adjustments
from bisectrix.search.bisect.spread import spread_order
from bisectrix.search.bisect.state import SearchState, adjusted_state

_SPREAD_SECONDS, _LEAST_RELEASES, _MOST_RELEASES = 120, 3, 8
_MOST_REQUIREMENTS, _MOST_IMPORTS = 4, 50
_IMPORT = re.compile(r"(?m)^(?:from [\w.]{1,200} )?import [\w.]{1,200}(?: as \w{1,80})?$")
_DOING = "Trying the readings of the report"


@dataclass(frozen=True)
class ReadingsResult:
    chosen: SearchState | None  # None if none showed its quote
    tried: list[SearchState]  # each reading as it was completed, in the reader's order


def choose_reading(space: Space, evidence: Evidence) -> ReadingsResult:
    """The first that shows its quote and tells releases apart; else the first to show it."""
    states = [
        adjusted_state(space, evidence, Adjustments(reading=number))
        for number in range(len(space.readings))
    ]
    shown: list[int] = []
    for number, position in _attempts(space, states[0]):
        if number in shown or (shown and not _may_replace(states[number], states[shown[0]])):
            continue
        states[number] = state = _completed(space, evidence, states[number], position)
        if not _shows_quote(state):
            continue
        if _is_comparison(state) or (space.stop_at_first_bad and not _is_guess(state)):
            return ReadingsResult(state, states)
        # The fix may need a package that the bug does not, and a guess needs a release to pass.
        ends = [len(space.line) - 1, 0] if _is_guess(state) else [len(space.line) - 1]
        for end in ends:
            states[number] = state = _completed(space, evidence, state, end)
        states[number] = state = _completed(space, evidence, state, position)
        if _shows_quote(state):
            if _tells_releases_apart(state):
                return ReadingsResult(state, states)
            shown.append(number)
    return ReadingsResult(states[shown[0]] if shown else None, states)


def _attempts(space: Space, state: SearchState) -> Iterator[tuple[int, int]]:
    """A reading and a release. Those that the report names come first, whichever side they were
    read as, and with every reading, since another release costs a build.
    """
    named = state.lines.named
    count = max(_LEAST_RELEASES, min(state.affordable(_SPREAD_SECONDS), _MOST_RELEASES))
    # Without the build times, which change as the cache fills: each step must take the same order.
    order = spread_order(state, space.line, sorted(named), by_cost=False)
    spread = list(islice(order, max(0, count - len(named))))
    # The sure ones, the guesses, and those with no quote, which any script that starts would show.
    ranks = [2 if not one.quote else int(one.certainty < GUESS) for one in space.readings]
    for rank in range(3):
        numbers = [number for number, own in enumerate(ranks) if own == rank]
        yield from ((number, position) for position in named for number in numbers)
        yield from ((number, position) for number in numbers for position in spread)


def _is_guess(state: SearchState) -> bool:
    return state.reading is not None and state.reading.certainty < GUESS


def _may_replace(other: SearchState, shown: SearchState) -> bool:
    """Once a sure quote has shown, only another script for it may do better."""
    quotes = [state.quote and state.quote.actual for state in (other, shown)]
    return other.quote is not None and (_is_guess(shown) or quotes[0] == quotes[1])


def _tells_releases_apart(state: SearchState) -> bool:
    line = state.space.line
    if state.tally(line[-1]).passes or state.is_unjudgeable(line[-1]):
        return not state.is_unjudgeable(line[-1])
    # What only the newest releases show may be the fix, unless the reporter has it.
    is_reporters = any(state.tally(line[position]).failures for position in state.lines.named)
    return not _is_guess(state) or (is_reporters and any(state.tally(c).passes for c in line))


def _completed(space: Space, evidence: Evidence, state: SearchState, position: int) -> SearchState:
    """Runs one release, and adds the imports and the packages that the run turns out to lack."""
    if state.reading and state.reading.import_finder:
        imports = _find_imports(space, evidence, state, position)
        adjustments = state.adjustments.model_copy(update={"imports": imports})
        state = adjusted_state(space, evidence, adjustments)
    while True:
        cell, added = state.space.line[position], state.adjustments.requirements
        state.ensure([cell], 1, _DOING)
        runs = state.observed(cell).runs[:1]
        signature = signature_of(runs[0]) if runs else None
        if not signature or (state.quote and state.tally(cell).failures):
            return state
        lacked = missing_package(signature, everything_printed(runs[0]))
        requirement = distribution_of(lacked) if lacked and lacked.isidentifier() else lacked
        if not requirement or requirement in added or len(added) == _MOST_REQUIREMENTS:
            return state
        more = {"requirements": tuple(sorted({*added, requirement}))}
        completed = adjusted_state(space, evidence, state.adjustments.model_copy(update=more))
        completed.ensure([completed.space.line[position]], 1, _DOING)
        if not completed.observed(completed.space.line[position]).runs:
            return state  # the index has no such package
        state = completed


def _find_imports(
    space: Space, evidence: Evidence, state: SearchState, position: int
) -> tuple[str, ...]:
    """Asks the installed package where its names are, by a run like any other.

    Imports that have shown the quote are kept. Else this release's are used, if it has as many.
    """
    known = state.adjustments.imports
    if known and _shows_quote(state):
        return known
    bare = adjusted_state(space, evidence, Adjustments(reading=state.adjustments.reading))
    cell, script = bare.space.line[position], bare.reading and bare.reading.import_finder
    finder = replace(cell, patch=replace(cell.patch, script=script or ""))
    if not bare.is_tried(finder):
        bare.ask([finder], "Looking up the names that the script does not define")
    printed = "".join(run.stdout for run in bare.observed(finder).runs[:1])
    found = tuple(_IMPORT.findall(printed)[:_MOST_IMPORTS])
    return found if len(found) >= len(known) else known


def _is_comparison(state: SearchState) -> bool:
    """One run cannot show such a bug."""
    quote = state.quote
    is_cost = not quote or quote.kind in (QuoteKind.SLOWDOWN, QuoteKind.MEMORY)
    return is_cost and not state.space.criteria.expect


def _shows_quote(state: SearchState) -> bool:
    cells = [cell for cell in state.evidence if state.lines.place(cell)]
    quote = state.quote
    if not _is_comparison(state):
        return any(state.runs(cell, Detection.BUG) for cell in cells)
    # It is enough that the script gets going.
    signatures = [signature_of(run) for cell in cells for run in state.observed(cell).runs]
    return any(not one or not (quote or one.setup or one.missing_name) for one in signatures)
