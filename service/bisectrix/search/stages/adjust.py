"""Finds what must change in every cell for the bug to show.

That is a reading of the report, a GPU, or the reporter's own CUDA, gcc and system. Each is tried as
ordinary probes, and the request stays as it was sent.
"""

from dataclasses import dataclass, field, replace

from bisectrix.judge.signatures import signature_of
from bisectrix.model.cell import ANY_GPU, GPU
from bisectrix.model.evidence import Evidence
from bisectrix.model.space import Space
from bisectrix.model.symptom import Adjustments
from bisectrix.search.bisect.confirm import check_stored_runs
from bisectrix.search.bisect.state import SearchState, adjusted_state
from bisectrix.search.lines import Variation
from bisectrix.search.stages.device import reproduce_on_either
from bisectrix.search.stages.readings import choose_reading
from bisectrix.search.stages.reproduce import reproduce, wants_gpu
from bisectrix.search.wording import counted, settings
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
        # The full search may yet find a narrow or flaky bug, with the reading that got furthest.
        state, tried = readings.chosen or max(readings.tried, key=_progress), readings.tried
    if space.obstacle:
        state.fill(space.line, 1, "Checking the runners")
        return Reproduced(state)
    found = _on_a_device(space, evidence, state)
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
        state.fill(space.line, space.repeats, f"Filling in {counted(len(space.line), 'cell')}")
        return Reproduced(state)
    check_stored_runs(state)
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


def _progress(state: SearchState) -> tuple[bool, bool, bool]:
    return _has_clean_run(state), wants_gpu(state.evidence), any(_runs(state))


def _has_clean_run(state: SearchState) -> bool:
    return any(not signature_of(run) for run in _runs(state))


def _runs(state: SearchState) -> list[Run]:
    return [run for cell in state.space.line for run in state.observed(cell).runs]
