"""Fills idle slots, since a job takes as long as its rounds of runs, however wide each one is.

The stages name spare cells where they can. Here the search also looks ahead: a repeat mostly ends
as the cell's last run did, so whatever the search would ask for then can start now. Such a guess
only picks runs. It is never part of the evidence that an answer rests on.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from bisectrix.judge.text import as_if_made_again
from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence
from bisectrix.model.space import Space
from bisectrix.model.step import Probe, Step

_RUNS_LEFT_PER_SLOT = 10  # spare runs must not use up a small budget
_MOST_STEPS_AHEAD = 12
_REPEATS_OF_A_SIDE = 4


def with_idle_slots_filled(
    search: Callable[[Space, Evidence], Step], space: Space, evidence: Evidence
) -> Step:
    spent = sum(run.job_id == space.job_id for seen in evidence.values() for run in seen.runs)
    slots = max(1, min(space.slots, (space.max_runs - spent) // _RUNS_LEFT_PER_SLOT))
    space = replace(space, slots=slots)
    step = later = search(space, evidence)
    if not isinstance(step, Probe) or step.until or space.is_grid:
        return step
    is_new = {c: all(run.job_id == space.job_id for run in e.runs) for c, e in evidence.items()}
    assumed: list[Cell] = []
    for _ in range(_MOST_STEPS_AHEAD):
        if not isinstance(later, Probe) or len(step.cells) + len(step.spare) >= slots:
            break
        repeats = [c for c in (*later.cells, *later.spare) if c in evidence and evidence[c].runs]
        if not repeats:
            break
        assumed += repeats
        evidence = _repeated(evidence, repeats, space.job_id)
        later = search(space, evidence)
        if isinstance(later, Probe):
            step = step.beside(replace(later, cells=(*assumed, *later.cells)))
        else:
            step = step.beside(later)
    # In slots that are still idle the repeats are doubled: a flaky bug can look steady for a while.
    spare = (*step.spare, *filter(is_new.get, assumed), *step.sides * _REPEATS_OF_A_SIDE)
    return replace(step, spare=spare[: max(0, slots - len(step.cells))])


def _repeated(evidence: Evidence, cells: Iterable[Cell], job_id: str | None) -> Evidence:
    """As if each cell's last run had been made again, one after another."""
    found = dict(evidence)
    clock = max(run.finished_at for seen in evidence.values() for run in seen.runs)
    for cell in cells:
        runs = found[cell].runs
        clock += runs[-1].seconds + 1
        again = as_if_made_again(runs[-1], job_id, clock)
        found[cell] = replace(found[cell], runs=(*runs, again))
    return found
