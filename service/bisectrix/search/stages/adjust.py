"""Finds what must change in every cell for the bug to show.

That is one of the report's scripts, a GPU, or the reporter's packages, CUDA, gcc and system. Each
is tried as ordinary probes, and the request stays as it was sent.
"""

from collections.abc import Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.verdicts import BUG, PASS
from bisectrix.knowledge.packages import has_cuda_label
from bisectrix.model.cell import ANY_GPU, GPU, Cell
from bisectrix.model.evidence import Evidence
from bisectrix.model.lines import Variation
from bisectrix.model.space import Space
from bisectrix.model.symptom import Adjustments, Failure
from bisectrix.model.wording import counted, settings
from bisectrix.search.bisect.confirm import check_for_a_bad_spell, check_stored_runs
from bisectrix.search.bisect.spread import spread
from bisectrix.search.bisect.state import SearchState, adjusted_state
from bisectrix.search.stages.readings import choose_reading, surely_shows_the_bug
from bisectrix.search.stages.reproduce import reproduce, wants_gpu

_RELEASES_TO_FIND_A_PASS = 4
_WITH_PINS = "Trying the reporter's versions of other packages"


class Reproduced(NamedTuple):
    state: SearchState  # with the adjustments applied
    variation: Variation | None = None  # the line that shows the bug, if one does
    readings: Sequence[SearchState] = ()  # all that were tried


def reproduce_with_adjustments(space: Space, evidence: Evidence) -> Reproduced:
    if space.reproduction:
        return _search(adjusted_state(space, evidence, space.reproduction.adjustments))
    if space.readings and space.line and not space.obstacle:
        state, tried = choose_reading(space, evidence)
    else:
        state, tried = adjusted_state(space, evidence, Adjustments()), []
    if space.obstacle:
        state.fill(space.line, 1, "Checking the runners")
        return Reproduced(state)
    other = _with_pins(state)
    if other and _needs_pins(other, state):
        state, other = other, state
    found = _on_a_device(state)
    if not found.variation and other and (second := _on_a_device(other)).variation:
        found = second
    if not (found.variation or space.is_grid):
        found = _with_reporters_axes(found.state) or found
    return found._replace(readings=tried)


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


def _search(state: SearchState) -> Reproduced:
    space = state.space
    check_stored_runs(state)
    if space.is_grid:
        _fill_grid(state)
        return Reproduced(state)
    check_for_a_bad_spell(state)
    new = [cell for cell in space.line if state.value(cell) in space.new_values]
    state.fill(new, 1, "Trying the new releases")
    variation = reproduce(state) if space.line else None
    if space.line and not variation:
        state.run_here(state.reporters_cell)
    return Reproduced(state, variation)


def _fill_grid(state: SearchState) -> None:
    line = state.space.line
    state.fill(line, state.space.repeats, f"Running {counted(len(line), 'test')}")
    # Stored runs may be from before the script began to fail, or to pass, everywhere.
    tallies = {cell: state.tally(cell) for cell in line if state.can_run(cell)}
    passing = [cell for cell, tally in tallies.items() if tally.passes and not tally.failures]
    failing = [cell for cell, tally in tallies.items() if tally.failures and not tally.passes]
    for alike in (passing, failing):
        stale = [cell for cell in alike if not state.own_runs(cell)]
        is_checked = any(0 < len(state.own_runs(c)) < len(state.observed(c).runs) for c in alike)
        if stale and not is_checked:
            state.run_here(stale[-1])


def _with_pins(state: SearchState) -> SearchState | None:
    """With the reporter's versions of other packages, unless that release has them anyway.

    They are not the default, since they fit only the releases of their time.
    """
    space = state.space
    if not space.pins or not space.line or space.is_grid:
        return None
    state.ensure([state.reporters_cell], 1, "Trying the reported release")
    installed, differing = state.observed(state.reporters_cell).versions, []
    for pin in map(Requirement, space.pins):
        name = canonicalize_name(pin.name)
        # Each release of torchvision and its kin needs one release of torch, and its CUDA wheels.
        is_tied = has_cuda_label(space.package or "") and (
            has_cuda_label(name) or name.startswith(("nvidia-", "triton"))
        )
        if name in installed and name not in state.reporters_cell.axes and not is_tied:
            differing += [] if pin.specifier.contains(installed[name], True) else [str(pin)]
    requirements = tuple(sorted({*state.adjustments.requirements, *differing}))
    return state.adjusted(requirements=requirements) if differing else None


def _needs_pins(pinned: SearchState, plain: SearchState) -> bool:
    """Whether only the pins show the bug on the reporter's release, or let another one pass."""
    if surely_shows_the_bug(plain) and _finds_a_pass(plain):
        return False
    pinned.ensure([pinned.reporters_cell], 1, _WITH_PINS)
    return _finds_a_pass(pinned) if surely_shows_the_bug(plain) else surely_shows_the_bug(pinned)


def _finds_a_pass(state: SearchState) -> bool:
    line = state.space.line
    for position in (*state.lines.named, 0, -1):
        if not any(state.tally(cell).passes for cell in line):
            state.ensure([line[position]], 1, _WITH_PINS)
    return any(state.tally(cell).passes for cell in line)


def _on_a_device(state: SearchState) -> Reproduced:
    space, with_gpu = state.space, {**state.adjustments.axes, GPU: ANY_GPU}
    if space.may_use_gpu and space.can_add_gpu and space.line:
        gpu = state.adjusted(axes=with_gpu)
        # A grid has the cells that were asked for, so only one device.
        return _search(gpu) if space.is_grid else _on_either(state, gpu)
    found = _search(state)
    if not found.variation and space.can_add_gpu and wants_gpu(state.evidence):
        return _search(state.adjusted(axes=with_gpu))
    return found


def _on_either(cpu: SearchState, gpu: SearchState) -> Reproduced:
    """On the CPU if one run shows the bug there, since that leaves the GPU to other jobs.

    Otherwise first on the GPU, which is what the reporter's script most likely took.
    """
    probe = next((cell for cell in cpu.space.line if cpu.tally(cell).failures), cpu.reporters_cell)
    twin, symptom = probe.with_axes({GPU: ANY_GPU}), cpu.choice.symptom
    cpu.ensure([probe], 1, "Trying the CPU")
    on_cpu = _search(cpu) if cpu.tally(probe).failures else Reproduced(cpu)
    is_quoted = symptom.is_quoted if isinstance(symptom, Failure) else cpu.report
    if on_cpu.variation and (is_quoted or cpu.space.criteria.is_given or cpu.has_a_pass):
        return on_cpu
    gpu.ensure([twin], 1, "Trying a GPU")
    if on_cpu.variation:
        # What fails on every release may just be something that the CPU lacks, as half precision.
        if _failures(cpu, probe) & _failures(gpu, twin):
            return on_cpu
        spread(cpu, cpu.space.line, _RELEASES_TO_FIND_A_PASS, "Trying the CPU")
    ignores_gpu = any(run.used_gpu is False for run in gpu.runs(twin, PASS))
    if not ignores_gpu and (on_gpu := _search(gpu)).variation:
        return on_gpu
    if on_cpu.variation or (on_cpu := _search(cpu)).variation:
        return on_cpu
    return Reproduced(gpu if gpu.has_a_pass and not ignores_gpu else cpu)


def _failures(state: SearchState, cell: Cell) -> set[Failure]:
    signatures = map(state.judge.error_in, state.runs(cell, BUG))
    return {signature.failure for signature in signatures if signature}


def _with_reporters_axes(state: SearchState) -> Reproduced | None:
    """For a script that can run to its end here."""
    runs = (run for cell in state.space.line for run in state.observed(cell).runs)
    for axes in () if all(map(signature_of, runs)) else state.space.reporter_axes:
        if axes.get(GPU) == state.adjustments.axes.get(GPU):
            nearer = state.adjusted(axes=dict(axes))
            cell = nearer.reporters_cell
            if not nearer.is_tried(cell):
                nearer.ask([cell], "Trying the reporter's " + ", ".join(axes), optional=True)
            if nearer.observed(cell).runs:
                return _search(nearer) if nearer.tally(cell).failures else None
    return None
