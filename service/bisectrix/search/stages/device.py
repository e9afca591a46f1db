"""Makes the device a condition, for a script that takes a GPU if there is one."""

from dataclasses import replace

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import ANY_GPU, CUDA, GPU, NO_GPU, Cell
from bisectrix.model.evidence import Observed
from bisectrix.model.symptom import Costlier
from bisectrix.model.wording import counted, sentence
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.claims import Addition, Claims
from bisectrix.search.stages.trials import published

_ONLY_THE_CPU = "Only the CPU was tried"


def compare_devices(state: SearchState, claims: Claims) -> Addition:
    """Runs a cell that shows the bug on the other device."""
    space, is_on_gpu = state.space, GPU in state.adjustments.axes
    if not space.may_use_gpu:
        return _on_unused_gpus(state)
    if not space.can_add_gpu:
        return Addition(notes=(f"{_ONLY_THE_CPU}, though the script would use a GPU.",))
    here, there = ("a GPU", "the CPU") if is_on_gpu else ("the CPU", "a GPU")
    # Two devices' times cannot be held to one threshold.
    if isinstance(state.choice.symptom, Costlier) or state.is_overruled(claims.bad):
        return Addition(notes=(f"This is on {here}; {there} was not compared.",))
    other, later = _on_other_device(claims.bad), state.with_follow_ups()
    found = later.settle(other, claims.bug_range.known_runs, f"Trying {there}", optional=True)
    seen = later.observed(other)
    if not is_on_gpu and (why := _why_no_gpu_was_used([seen])):
        return Addition(notes=(why,))
    if found is Detection.BUG:
        return Addition("It shows on a GPU, and on the CPU too.")
    if found is not Detection.PASS:
        return Addition(notes=(f"This is on {here}; on {there} it could not be judged.",))
    condition = {GPU: [ANY_GPU if is_on_gpu else NO_GPU]}
    return Addition(
        f"It shows only on {here}.", workarounds=[f"Run on {there}."], conditions=condition
    )


def devices_tried(state: SearchState) -> Addition:
    """For a search that has no cell with the bug to compare."""
    if not state.space.may_use_gpu:
        return _on_unused_gpus(state)
    _, evidence = state.whole
    on_gpu = [seen for cell, seen in evidence.items() if GPU in cell.axes]
    if not any(seen.runs for seen in evidence.values()):
        return Addition()
    if not on_gpu:
        return Addition(f"{_ONLY_THE_CPU}, though the script would use a GPU.")
    if why := _why_no_gpu_was_used(on_gpu):
        return Addition(why)
    on_cpu = [seen for cell, seen in evidence.items() if GPU not in cell.axes]
    gpu_runs, cpu_runs = (counted(_run_count(cells), "run") for cells in (on_gpu, on_cpu))
    return Addition(f"Both devices were tried: {gpu_runs} on a GPU, {cpu_runs} on the CPU.")


def _run_count(cells: list[Observed]) -> int:
    return sum({seen.run_key or id(seen): len(seen.runs) for seen in cells}.values())


def _on_other_device(cell: Cell) -> Cell:
    """As an experiment: the job's own cells are all on one device."""
    axes = {axis: value for axis, value in cell.values if (axis, value) != (CUDA, "cpu")}
    if not axes.pop(GPU, None):
        axes[GPU] = ANY_GPU
    return published(replace(cell, values=Cell.of(axes).values))


def _why_no_gpu_was_used(cells: list[Observed]) -> str | None:
    runs = [run for seen in cells for run in seen.runs]
    if runs and all(run.used_gpu is False for run in runs):
        return f"{_ONLY_THE_CPU}: the script was given a GPU, and never used it."
    reasons = [seen.hole.reason for seen in cells if seen.hole]
    if reasons and not runs:
        why = sentence(reasons[0].partition(". ")[0])  # the rest is the cure, for the operator
        return f"{_ONLY_THE_CPU}, since it could not be run on a GPU. {why}"
    return None


def _on_unused_gpus(state: SearchState) -> Addition:
    runs = [run for seen in state.evidence.values() for run in seen.runs]
    if runs and all(run.used_gpu is False for run in runs):
        return Addition(notes=("No run used its GPU, so this says nothing about CUDA.",))
    return Addition()
