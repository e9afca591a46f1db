"""Runs the scripts that a report may mean, and keeps the first that shows its bug.

A script is run as it was written, and repaired only from the error that a run gives.
"""

import re
from dataclasses import replace
from itertools import chain, islice

from bisectrix.judge.choose.choice import Certainty
from bisectrix.judge.outcomes import errors_of
from bisectrix.judge.setup_failures import NO_GPU
from bisectrix.knowledge.names import distribution_of
from bisectrix.model.evidence import Evidence
from bisectrix.model.space import Space
from bisectrix.model.symptom import Adjustments
from bisectrix.search.bisect.spread import first_round, spread_order
from bisectrix.search.bisect.state import SearchState, adjusted_state

_SPREAD_SECONDS, _LEAST_RELEASES, _MOST_RELEASES = 120, 3, 8
_MOST_REQUIREMENTS, _MOST_IMPORTS = 4, 50
_IMPORT = re.compile(r"(?m)^(?:from [\w.]{1,200} )?import [\w.]{1,200}(?: as \w{1,80})?$")
_DOING = "Trying the report's code"


def choose_reading(space: Space, evidence: Evidence) -> tuple[SearchState, list[SearchState]]:
    """The first that shows the bug, else the one that came closest; and all, as repaired."""
    states = [
        adjusted_state(space, evidence, Adjustments(reading=number))
        for number in range(len(space.readings))
    ]
    first, *others = _releases_to_try(states[0])
    # Every script on one release before any on a second, since another release costs a build.
    attempts = [(number, [first]) for number in range(len(states))]
    attempts += [(number, others) for number in range(len(states))]
    for number, positions in attempts:
        for position in positions:
            # The order of the scripts decides among them, whichever run ends first.
            ahead = chain(
                (one.space.line[at] for one in states[number:] for at in positions),
                first_round(states[number]) if len(states) == 1 else (),
            )
            with states[number].meanwhile(cell for cell in ahead if cell not in evidence):
                states[number] = _repaired(states[number], position)
            if _shows_the_bug(states[number]):
                # The fix may need a package that the bug does not.
                newest = position if space.stop_at_first_bad else len(space.line) - 1
                states[number] = _repaired(_repaired(states[number], newest), position)
            if _shows_the_bug(states[number]):
                return states[number], states
    return max(states, key=_progress), states


def _releases_to_try(state: SearchState) -> list[int]:
    """Those that the report names come first, whichever side they were read as."""
    named = state.lines.named
    count = max(_LEAST_RELEASES, min(state.affordable(_SPREAD_SECONDS), _MOST_RELEASES))
    # Without the build times, which change as the cache fills: each step must take the same order.
    order = spread_order(state, state.space.line, sorted(named), by_cost=False)
    return [*named, *islice(order, max(2, count - len(named)))]


def _shows_the_bug(state: SearchState) -> bool:
    criteria = state.space.criteria
    if criteria.slower_than or criteria.more_memory_than:  # it is enough that the script runs
        return any(not errors_of(run) for seen in state.evidence.values() for run in seen.runs)
    return surely_shows_the_bug(state)


def surely_shows_the_bug(state: SearchState) -> bool:
    is_shown = any(state.tally(cell).failures for cell in state.evidence)
    return is_shown and state.choice.certainty is Certainty.SURE


def _progress(state: SearchState) -> tuple[int, ...]:
    """How close a script came, for the wider search that may yet find a narrow or flaky bug."""
    errors = [errors_of(run) for cell in state.space.line for run in state.observed(cell).runs]
    fits = any(not any(error.setup for error in own) for own in errors)
    needs_gpu = any(error.setup == NO_GPU for own in errors for error in own)
    return state.choice.certainty, not all(errors), fits, needs_gpu, bool(errors)


def _repaired(state: SearchState, position: int) -> SearchState:
    """Runs one release, and adds the imports and the packages that the run turns out to lack."""
    state.ensure([state.space.line[position]], 1, _DOING)
    while changes := _repair_for(state, position):
        repaired = state.adjusted(**changes)
        cell = repaired.space.line[position]
        repaired.ensure([cell], 1, _DOING)
        if "requirements" in changes and not repaired.observed(cell).runs:
            break  # the index has no such package
        state = repaired
    return state


def _repair_for(state: SearchState, position: int) -> dict[str, tuple[str, ...]]:
    """The adjustments to change for the error of that release's run, if any."""
    cell, is_guess = state.space.line[position], state.choice.is_unquoted_failure
    if state.tally(cell).failures and state.choice.certainty is Certainty.SURE and not is_guess:
        return {}
    errors = [error for run in state.observed(cell).runs[:1] for error in errors_of(run)]
    lacked = next(filter(None, (error.missing_package for error in errors)), None)
    requirement = distribution_of(lacked) if lacked and lacked.isidentifier() else lacked
    added, imported = state.adjustments.requirements, state.adjustments.imports
    if requirement and requirement not in added and len(added) < _MOST_REQUIREMENTS:
        return {"requirements": tuple(sorted({*added, requirement}))}
    if not any(error.name == "NameError" or error.is_at_import for error in errors):
        return {}
    imports = _find_imports(state, position)
    # Imports that have shown the bug stay. Another release's must be at least as many.
    is_kept = imports == imported or (imported and _shows_the_bug(state))
    return {} if is_kept or len(imports) < len(imported) else {"imports": imports}


def _find_imports(state: SearchState, position: int) -> tuple[str, ...]:
    """Asks the installed package where its names are, by a run like any other."""
    if not state.reading or not state.reading.import_finder:
        return ()
    bare = state.adjusted(imports=(), requirements=())
    cell = bare.space.line[position]
    finder = replace(cell, patch=replace(cell.patch, script=state.reading.import_finder))
    if not bare.is_tried(finder):
        bare.ask([finder], "Looking up the names that the script does not define")
    printed = "".join(run.stdout for run in bare.observed(finder).runs[:1])
    return tuple(_IMPORT.findall(printed)[:_MOST_IMPORTS])
