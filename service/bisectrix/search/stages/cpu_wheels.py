"""Searches on torch's +cpu wheels first, and on the default ones if those do not settle it.

Each build has a search of its own, with its own cells, since a CPU build also fails for reasons
that are no bug. Only a plain regression is taken from it. From then on, the stored reproduction
has `cuda=cpu` among its adjustments.
"""

from collections.abc import Callable
from dataclasses import replace

from bisectrix.judge.verdicts import Detection
from bisectrix.knowledge.cuda import CPU
from bisectrix.model.cell import CUDA, Cell, Verdict
from bisectrix.model.evidence import Evidence, Judgement
from bisectrix.model.finding import Kind
from bisectrix.model.space import CpuWheels, Space
from bisectrix.model.step import Conclusion, Probe, Step
from bisectrix.model.symptom import Reproduction
from bisectrix.search.bisect.posterior import KnownRuns
from bisectrix.search.bisect.state import Need, adjusted_state
from bisectrix.search.stages.trials import published

Search = Callable[[Space, Evidence], Step]
Judge = Callable[[Space, Evidence], dict[Cell, Judgement]]

_USED = "The search ran on torch's +cpu wheels."
_DROPPED = "torch's +cpu wheels did not settle it, so the search ran on the default ones."


def cpu_wheels_first(search: Search, space: Space, evidence: Evidence) -> Step:
    if not _has_two_builds(space, evidence):
        return search(space, evidence)
    on_cpu = {cell: seen for cell, seen in evidence.items() if _is_cpu(cell)}
    # Such a hole is the index's failure, which would hold up every later probe as well.
    holes = {seen.hole.verdict for seen in on_cpu.values() if seen.hole}
    has_runs = any(seen.runs for seen in on_cpu.values())
    has_failed = Verdict.UNRUNNABLE in holes or bool(holes and not has_runs)
    default, on_default = _default_part(space, evidence)
    is_open = space.cpu_wheels is not CpuWheels.NO and not space.reproduction and not has_failed
    if is_open or _is_chosen(space):
        # With no budget left, even an inconclusive answer is better than the other search's.
        is_last = space.out_of_time or default.max_runs <= 0
        must_do = is_last and not any(seen.runs for seen in on_default.values())
        try:
            if step := _on_cpu_wheels(search, space, evidence, must_do):
                return step
        except Need as need:
            return need.step
    step = search(default, on_default)
    return _noted(step, _DROPPED) if has_runs else step


def judge_each_build(judge: Judge, space: Space, evidence: Evidence) -> dict[Cell, Judgement]:
    """Once the default wheels have shown the bug, the CPU's cells are a dropped adjustment."""
    if not _has_two_builds(space, evidence):
        return judge(space, evidence)
    judged = judge(*_default_part(space, evidence))
    if _is_chosen(space) or not space.reproduction:
        judged |= judge(*_cpu_part(space, evidence))
    return judged


def _on_cpu_wheels(search: Search, space: Space, evidence: Evidence, must_do: bool) -> Step | None:
    """None if the default wheels have to be searched. Raises Need."""
    cpu, seen = _cpu_part(space, evidence)
    if not space.reproduction:
        # Just far enough to know which build to go on with.
        short = replace(
            cpu, stop_at_first_bad=True, nightlies=False, finds_change=False, shrinks=False
        )
        first = search(short, seen)
        if isinstance(first, Probe):
            return replace(first, reproduction=None, optional=True)
        if not isinstance(first, Conclusion):
            return first
        if not _why_accepted(cpu, seen, first):
            return _noted(replace(first, reproduction=None), _USED) if must_do else None
        cpu = replace(cpu, reproduction=first.reproduction)
    step = search(cpu, seen)
    if isinstance(step, Conclusion):
        note = _why_accepted(cpu, seen, step)
        if not note and not must_do:
            return None
        step = _noted(step, note or _USED)
    if isinstance(step, Probe | Conclusion) and cpu.reproduction:
        return replace(step, reproduction=_with_cuda(cpu.reproduction, CPU))
    return step


def _why_accepted(cpu: Space, evidence: Evidence, found: Conclusion) -> str | None:
    """The finding's note on its wheels, or None if it does not hold for the default ones."""
    finding, reproduction = found.finding, found.reproduction
    if finding.kind is not Kind.REGRESSION or finding.untested or not reproduction:
        return None
    if cpu.cpu_wheels is not CpuWheels.CONFIRMED:
        return _USED
    cpu = replace(cpu, reproduction=reproduction)
    state = adjusted_state(cpu, evidence, reproduction.adjustments).with_follow_ups()
    by_value = {state.value(cell): cell for cell in state.space.line}
    good, bad = by_value[finding.last_good or ""], by_value[finding.first_bad or ""]
    known_runs = KnownRuns(state.tally(bad), state.tally(good))
    for cell, expected in ((bad, Detection.BUG), (good, Detection.PASS)):
        values = tuple(pair for pair in cell.values if pair[0] != CUDA)
        default = published(replace(cell, values=values))
        result = state.settle(default, known_runs, "Confirming on the default wheels")
        if result is None or state.observed(default).hole:
            return f"{_USED} The default wheels could not be checked."
        if result is not expected:
            return None
    return f"{_USED} The default wheels of {finding.last_good} and {finding.first_bad} agree."


def _has_two_builds(space: Space, evidence: Evidence) -> bool:
    if space.verify or space.stop_at_fix or any(CUDA in cell.axes for cell in space.line[:1]):
        return False
    return space.cpu_wheels is not CpuWheels.NO or _is_chosen(space) or any(map(_is_cpu, evidence))


def _is_chosen(space: Space) -> bool:
    return bool(space.reproduction and space.reproduction.adjustments.axes.get(CUDA) == CPU)


def _is_cpu(cell: Cell) -> bool:
    return (CUDA, CPU) in cell.values


def _cpu_part(space: Space, evidence: Evidence) -> tuple[Space, Evidence]:
    """With the experiments, among which are the confirmations."""
    line = tuple(cell.with_axes({CUDA: CPU}) for cell in space.line)
    reproduction = space.reproduction and _with_cuda(space.reproduction, None)
    space = replace(
        space, line=line, reproduction=reproduction, can_add_gpu=False, reporter_axes=()
    )
    return space, {c: seen for c, seen in evidence.items() if _is_cpu(c) or c.is_follow_up}


def _default_part(space: Space, evidence: Evidence) -> tuple[Space, Evidence]:
    """With what the CPU's wheels have left of the budget."""
    if space.reproduction and _is_chosen(space):
        space = replace(space, reproduction=_with_cuda(space.reproduction, None))
    runs = (run for cell in filter(_is_cpu, evidence) for run in evidence[cell].runs)
    space = replace(space, max_runs=space.max_runs - sum(r.job_id == space.job_id for r in runs))
    return space, {cell: seen for cell, seen in evidence.items() if not _is_cpu(cell)}


def _with_cuda(reproduction: Reproduction, cuda: str | None) -> Reproduction:
    axes = {axis: value for axis, value in reproduction.adjustments.axes.items() if axis != CUDA}
    axes |= {CUDA: cuda} if cuda else {}
    adjustments = reproduction.adjustments.model_copy(update={"axes": axes})
    return reproduction.model_copy(update={"adjustments": adjustments})


def _noted(step: Step, note: str) -> Step:
    if not isinstance(step, Conclusion):
        return step
    finding = step.finding.model_copy(update={"notes": [*step.finding.notes, note]})
    return replace(step, finding=finding)
