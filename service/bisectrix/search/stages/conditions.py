"""Finds what the bug needs, by changing an axis, the Python or the device of a failing cell."""

from dataclasses import replace

from packaging.version import Version

from bisectrix.judge.verdicts import BUG, OTHER, PASS, Detection
from bisectrix.model.cell import ANY_GPU, CUDA, GPU, NO_GPU, PYTHON, Cell
from bisectrix.model.evidence import Observed
from bisectrix.model.finding import Culprit
from bisectrix.model.symptom import Costlier
from bisectrix.model.wording import counted, sentence
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.claims import Addition, Claims
from bisectrix.search.stages.pythons import minor
from bisectrix.search.stages.trials import published

_FARTHEST_BACK = 3  # versions; older ones would mostly refuse the script's syntax
_ONLY_THE_CPU = "Only the CPU was tried"
_CHEAP_BYTES = 100e6  # numpy, SciPy and pandas together are less; one wheel of torch is more


def find_conditions(state: SearchState, claims: Claims) -> None:
    space, bad, bug_range = state.space, claims.bad, claims.bug_range
    results: dict[str, dict[str, Detection | None]] = {}

    def result_with(axis: str, value: str) -> Detection | None:
        cell, doing = bad.with_axes({axis: value}), f"Checking whether the bug depends on {axis}"
        return BUG if cell == bad else state.settle(cell, bug_range.known_runs, doing)

    # Off the main line the conditions are part of the answer, so they cannot be skipped.
    place = state.lines.place(bad)
    if not space.stop_at_first_bad or (place and place.variation.axes):
        with state.side_by_side() as stage:
            for axis in [axis for axis in space.alternatives if axis != space.over]:
                results[axis] = {}
                for value in space.alternatives[axis]:
                    with stage:
                        results[axis][value] = result_with(axis, value)
    is_explained = claims.good or any(PASS in by_value.values() for by_value in results.values())
    python = bad.axes.get(PYTHON) if space.over == space.package else None
    if bug_range.python_contrast:
        failing, passing = (cell.axes[PYTHON] for cell in bug_range.python_contrast)
        results[PYTHON] = {passing: PASS, failing: BUG}
    elif python and not (is_explained or space.stop_at_first_bad):
        tried = {**results.get(PYTHON, {}), **_other_pythons(state, claims, python), python: BUG}
        results[PYTHON] = {value: tried[value] for value in sorted(tried, key=Version)}
    for axis, by_value in results.items():
        if PASS in by_value.values():
            claims.passes_with[axis] = [value for value in by_value if by_value[value] is PASS]
            claims.fails_with[axis] = [value for value in by_value if by_value[value] is BUG]


def python_as_culprit(claims: Claims) -> Culprit | None:
    if PYTHON not in claims.fails_with:
        return None
    first_bad = min(claims.fails_with[PYTHON], key=Version)
    older = [one for one in claims.passes_with[PYTHON] if Version(one) < Version(first_bad)]
    last_good = max(older, key=Version, default=None)
    return Culprit(package=PYTHON, last_good=last_good, first_bad=first_bad)


def _other_pythons(state: SearchState, claims: Claims, own: str) -> dict[str, Detection | None]:
    """For a bug that no release brought: does the same release pass on a Python next to it?"""
    if state.space.has_given_python and state.observed(claims.bad).python_bytes > _CHEAP_BYTES:
        claims.note(f"Only Python {own} was tried, so Python is not ruled out.")
        return {}
    known = state.space.pythons.get(state.value(claims.bad), ())
    older = [python for python in known if minor(python) < minor(own)][-_FARTHEST_BACK:]
    newer = [python for python in known if minor(python) > minor(own)]
    results: dict[str, Detection | None] = {}

    def passes(python: str) -> bool:
        cell, known_runs = claims.bad.with_axes({PYTHON: python}), claims.bug_range.known_runs
        results[python] = state.settle(cell, known_runs, "Trying another Python", optional=True)
        return results[python] is PASS

    if not older:
        any(map(passes, newer[:1]))
    elif not passes(older[-1]) and not state.builds_are_slow and passes(older[0]):
        any(map(passes, reversed(older[1:-1])))
    if set(results.values()) == {OTHER}:
        claims.note("No other Python could be judged, so Python is not ruled out.")
    return results


def compare_devices(state: SearchState, claims: Claims) -> Addition:
    """For a script that takes a GPU if there is one: runs the failing cell on the other device."""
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
    if found is BUG:
        return Addition("It shows on a GPU, and on the CPU too.")
    if found is not PASS:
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
