"""Finds what must change in every cell for the bug to show.

That is one of the report's scripts, a GPU, or the reporter's packages, CUDA, gcc and system. Each
is tried as
ordinary probes, and the request stays as it was sent.
"""

from dataclasses import dataclass, field, replace

from bisectrix.judge.outcomes import signature_of
from bisectrix.model.cell import ANY_GPU, GPU
from bisectrix.model.evidence import Evidence
from bisectrix.model.lines import Variation
from bisectrix.model.space import Space
from bisectrix.model.symptom import Adjustments
from bisectrix.model.wording import counted, settings
from bisectrix.search.bisect.confirm import check_for_a_bad_spell, check_stored_runs
from bisectrix.search.bisect.state import SearchState, adjusted_state
from bisectrix.search.stages.device import reproduce_on_either
from bisectrix.search.stages.pins import is_needed, with_pins
from bisectrix.search.stages.readings import choose_reading
from bisectrix.search.stages.reproduce import reproduce, wants_gpu
from bisectrix_runner.contract import Run


@dataclass(frozen=True)
class Reproduced:
    state: SearchState  # with the adjustments applied
    variation: Variation | None = None  # the line that shows the bug, if one does
    readings: list[SearchState] = field(default_factory=list)  # all that were tried


def reproduce_with_adjustments(space: Space, evidence: Evidence) -> Reproduced:
    if space.reproduction:
        return _search(adjusted_state(space, evidence, space.reproduction.adjustments))
    if space.obstacle or not space.readings or not space.line:
        state, tried = adjusted_state(space, evidence, Adjustments()), []
    else:
        readings = choose_reading(space, evidence)
        state, tried = readings.chosen, readings.tried
    if space.obstacle:
        state.fill(space.line, 1, "Checking the runners")
        return Reproduced(state)
    pinned = with_pins(space, evidence, state)
    forms = (
        [state] if not pinned else [pinned, state] if is_needed(pinned, state) else [state, pinned]
    )
    first = found = _on_a_device(space, evidence, forms[0])
    if not first.variation and pinned:
        found = _on_a_device(space, evidence, forms[1])
        found = found if found.variation else first
    if not (found.variation or space.is_grid) and _has_clean_run(found.state):
        found = _with_reporters_axes(space, evidence, found.state) or found
    return replace(found, readings=tried)


def notes_on(state: SearchState) -> tuple[str, ...]:
    """For the job: why its cells differ from its request."""
    axes, notes = dict(state.adjustments.axes), []
    has_gpu, space = axes.pop(GPU, None), state.space
    if has_gpu and space.may_use_gpu:
        notes.append("The script takes a GPU if there is one, so it was given one.")
    elif has_gpu:
        notes.append("The script failed because it had no GPU, so it was given one.")
    elif space.may_use_gpu and space.is_grid:
        notes.append("Only the CPU was tried, though the script would use a GPU.")
    if axes:
        named = settings({axis: [value] for axis, value in axes.items()})
        notes.append(f"The bug showed only with the reporter's {named}.")
    return tuple(notes)


def _on_a_device(space: Space, evidence: Evidence, state: SearchState) -> Reproduced:
    def with_gpu() -> SearchState:
        return _with_axes(space, evidence, state, {**state.adjustments.axes, GPU: ANY_GPU})

    if space.may_use_gpu and space.can_add_gpu and space.line:
        if space.is_grid:  # it has the cells that were asked for, so only one device
            return _search(with_gpu())
        return Reproduced(*reproduce_on_either(state, with_gpu(), lambda s: _search(s).variation))
    found = _search(state)
    if not found.variation and space.can_add_gpu and wants_gpu(state.evidence):
        return _search(with_gpu())
    return found


def _search(state: SearchState) -> Reproduced:
    space = state.space
    if space.is_grid:
        check_stored_runs(state)
        state.fill(space.line, space.repeats, f"Running {counted(len(space.line), 'test')}")
        # Stored runs may be from before the script began to fail, or to pass, everywhere.
        tallies = {cell: state.tally(cell) for cell in space.line if state.observed(cell).runs}
        for result in ((False, True), (True, False)):
            alike = [
                cell for cell, t in tallies.items() if (bool(t.failures), bool(t.passes)) == result
            ]
            stored = [cell for cell in alike if state.can_run(cell)]
            checked = (
                len(state.own_runs(c)) not in (0, len(state.observed(c).runs)) for c in stored
            )
            if not any(checked) and (
                stale := [cell for cell in stored if not state.own_runs(cell)]
            ):
                state.run_here(stale[-1])
        return Reproduced(state)
    check_stored_runs(state)
    check_for_a_bad_spell(state)
    new = [cell for cell in space.line if state.value(cell) in space.new_values]
    state.fill(new, 1, "Trying the new releases")
    variation = reproduce(state) if space.line else None
    if space.line and not variation:
        state.run_here(state.reporters_cell)
    return Reproduced(state, variation)


def _with_reporters_axes(space: Space, evidence: Evidence, state: SearchState) -> Reproduced | None:
    for axes in space.reporter_axes:
        if axes.get(GPU) == state.adjustments.axes.get(GPU):
            nearer = _with_axes(space, evidence, state, dict(axes))
            cell = nearer.reporters_cell
            if not nearer.is_tried(cell):
                nearer.ask([cell], "Trying the reporter's " + ", ".join(axes), optional=True)
            if nearer.observed(cell).runs:
                return _search(nearer) if nearer.tally(cell).failures else None
    return None


def _with_axes(
    space: Space, evidence: Evidence, state: SearchState, axes: dict[str, str]
) -> SearchState:
    return adjusted_state(space, evidence, state.adjustments.model_copy(update={"axes": axes}))


def _has_clean_run(state: SearchState) -> bool:
    return any(not signature_of(run) for run in _runs(state))


def _runs(state: SearchState) -> list[Run]:
    return [run for cell in state.space.line for run in state.observed(cell).runs]
