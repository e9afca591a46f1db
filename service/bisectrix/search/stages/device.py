"""Makes the device a condition, for a script that takes a GPU if there is one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import ANY_GPU, CUDA, GPU, NO_GPU, Cell, Overlay, OverlayKind
from bisectrix.model.evidence import Evidence, Observed
from bisectrix.model.lines import Variation
from bisectrix.model.symptom import Costlier, Failure
from bisectrix.model.wording import counted, sentence
from bisectrix.search.bisect.posterior import KnownRuns
from bisectrix.search.bisect.spread import spread
from bisectrix.search.bisect.state import SearchState

_ONLY_THE_CPU = "Only the CPU was tried"
_RELEASES_TO_FIND_A_PASS = 4


@dataclass(frozen=True)
class DeviceResult:
    summary: str = ""  # a sentence to add to the finding's
    conditions: dict[str, list[str]] = field(default_factory=dict)
    workarounds: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def reproduce_on_either(
    cpu: SearchState, gpu: SearchState, search: Callable[[SearchState], Variation | None]
) -> tuple[SearchState, Variation | None]:
    """On the CPU if one run shows the bug there, since that leaves the GPU to other jobs.

    Otherwise first on the GPU, which is what the reporter's script most likely took.
    """
    probe = next((cell for cell in cpu.space.line if cpu.tally(cell).failures), cpu.reporters_cell)
    twin = probe.with_axes({GPU: ANY_GPU})
    cpu.ensure([probe], 1, "Trying the CPU")
    on_cpu = search(cpu) if cpu.tally(probe).failures else None
    if on_cpu and (_is_quoted(cpu) or cpu.space.criteria.is_given or _has_passes(cpu)):
        return cpu, on_cpu
    gpu.ensure([twin], 1, "Trying a GPU")
    if on_cpu:
        # What fails on every release may just be something that the CPU lacks, as half precision.
        is_alike = bool(_failures(cpu, probe) & _failures(gpu, twin))
        if not is_alike:
            spread(cpu, cpu.space.line, _RELEASES_TO_FIND_A_PASS, "Trying the CPU")
        if is_alike or _has_passes(cpu):
            return cpu, on_cpu
    ignores_gpu = any(run.used_gpu is False for run in gpu.runs(twin, Detection.PASS))
    if not ignores_gpu and (on_gpu := search(gpu)):
        return gpu, on_gpu
    if on_cpu := on_cpu or search(cpu):
        return cpu, on_cpu
    return (gpu if _has_passes(gpu) and not ignores_gpu else cpu), None


def compare_devices(
    state: SearchState, evidence: Evidence, failing: Cell, known_runs: KnownRuns
) -> DeviceResult:
    """Runs a cell that shows the bug on the other device."""
    space, is_on_gpu = state.space, GPU in state.adjustments.axes
    if not space.may_use_gpu:
        return _on_unused_gpus(state)
    if not space.can_add_gpu:
        return DeviceResult(notes=(f"{_ONLY_THE_CPU}, though the script would use a GPU.",))
    here, there = ("a GPU", "the CPU") if is_on_gpu else ("the CPU", "a GPU")
    # Two devices' times cannot be held to one threshold.
    if isinstance(state.choice.symptom, Costlier) or state.is_overruled(failing):
        return DeviceResult(notes=(f"This is on {here}; {there} was not compared.",))
    other, later = _on_other_device(failing), state.with_follow_ups(evidence)
    found = later.settle(other, known_runs, f"Trying {there}", optional=True)
    seen = later.observed(other)
    if not is_on_gpu and (why := _why_no_gpu_was_used([seen])):
        return DeviceResult(notes=(why,))
    if found is Detection.BUG:
        return DeviceResult("It shows on a GPU, and on the CPU too.")
    if found is not Detection.PASS:
        return DeviceResult(notes=(f"This is on {here}; on {there} it could not be judged.",))
    condition = {GPU: [ANY_GPU if is_on_gpu else NO_GPU]}
    return DeviceResult(f"It shows only on {here}.", condition, (f"Run on {there}.",))


def devices_tried(state: SearchState, evidence: Evidence) -> DeviceResult:
    """For a search that has no cell with the bug to compare."""
    if not state.space.may_use_gpu:
        return _on_unused_gpus(state)
    on_gpu = [seen for cell, seen in evidence.items() if GPU in cell.axes]
    if not any(seen.runs for seen in evidence.values()):
        return DeviceResult()
    if not on_gpu:
        return DeviceResult(f"{_ONLY_THE_CPU}, though the script would use a GPU.")
    if why := _why_no_gpu_was_used(on_gpu):
        return DeviceResult(why)
    on_cpu = [seen for cell, seen in evidence.items() if GPU not in cell.axes]
    gpu_runs, cpu_runs = (counted(_run_count(cells), "run") for cells in (on_gpu, on_cpu))
    return DeviceResult(f"Both devices were tried: {gpu_runs} on a GPU, {cpu_runs} on the CPU.")


def _failures(state: SearchState, cell: Cell) -> set[Failure]:
    signatures = map(state.judge.error_in, state.runs(cell, Detection.BUG))
    return {signature.failure for signature in signatures if signature}


def _has_passes(state: SearchState) -> bool:
    return any(state.tally(cell).passes for cell in state.evidence)


def _run_count(cells: list[Observed]) -> int:
    return sum({seen.run_key or id(seen): len(seen.runs) for seen in cells}.values())


def _on_other_device(cell: Cell) -> Cell:
    """As an experiment: the job's own cells are all on one device."""
    axes = {axis: value for axis, value in cell.values if (axis, value) != (CUDA, "cpu")}
    if not axes.pop(GPU, None):
        axes[GPU] = ANY_GPU
    moved = replace(cell, values=Cell.of(axes).values)
    return moved.with_overlay(Overlay(OverlayKind.PUBLISHED))


def _why_no_gpu_was_used(cells: list[Observed]) -> str | None:
    runs = [run for seen in cells for run in seen.runs]
    if runs and all(run.used_gpu is False for run in runs):
        return f"{_ONLY_THE_CPU}: the script was given a GPU, and never used it."
    reasons = [seen.hole.reason for seen in cells if seen.hole]
    if reasons and not runs:
        why = sentence(reasons[0].partition(". ")[0])  # the rest is the cure, for the operator
        return f"{_ONLY_THE_CPU}, since it could not be run on a GPU. {why}"
    return None


def _on_unused_gpus(state: SearchState) -> DeviceResult:
    runs = [run for seen in state.evidence.values() for run in seen.runs]
    if runs and all(run.used_gpu is False for run in runs):
        return DeviceResult(notes=("No run used its GPU, so this says nothing about CUDA.",))
    return DeviceResult()


def _is_quoted(state: SearchState) -> bool:
    symptom = state.choice.symptom
    return symptom.is_quoted if isinstance(symptom, Failure) else bool(state.report)
