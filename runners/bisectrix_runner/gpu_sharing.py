"""Places runs on GPUs. The pool asks how many fit a runner, and the runner asks where."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from bisectrix_runner.contract import Gpu, Needs, Task

# Contexts are made one at a time and kernels take turns, so more runs would gain little.
_MOST_RUNS = 8
_LEAST_PER_RUN = 1 << 30  # a context, with cuBLAS and cuDNN loaded
# Runs of one job are alike. If one finds no room for what another has, that is over half of the
# memory. So runs that were beside such use are repeated alone, and the plan stays below it.
CROWDED_SHARE, _PLANNED_SHARE = 0.5, 0.4

Place = tuple[str, ...]  # the UUIDs of one run's GPUs
Sharer = tuple[str, str] | None  # the owner and the group whose runs may be on one GPU at once


def sharer_of(task: Task) -> Sharer:
    return (task.owner, task.group) if task.group and may_share(task.needs) else None


def may_share(needs: Needs) -> bool:
    return needs.gpus == 1 and not (needs.alone or needs.whole_gpu)


def runs_per_gpu(memory: int, per_run: int) -> int:
    """`per_run` is the most GPU memory that a run of the group is known to take."""
    fitting = int(memory * _PLANNED_SHARE) // max(per_run, _LEAST_PER_RUN)
    return max(1, min(fitting, _MOST_RUNS))


def places_for(
    needs: Needs,
    sharer: Sharer,
    gpus: Sequence[Gpu],
    running: Iterable[tuple[Sharer, Place]] = (),
    per_run: int = 0,
) -> list[Place]:
    """One for each such run that could start now. Free GPUs come first, then the least shared."""
    gpus = [gpu for gpu in gpus if needs.gpu_kind in (None, gpu.name)]
    users: dict[str, list[Sharer]] = defaultdict(list)
    for other, place in running:
        for uuid in place:
            users[uuid].append(other)
    if sharer:
        return [
            (gpu.uuid,)
            for depth in range(_MOST_RUNS)
            for gpu in gpus
            if set(users[gpu.uuid]) <= {sharer}
            and len(users[gpu.uuid]) <= depth < runs_per_gpu(gpu.memory, per_run)
        ]
    places: list[Place] = []
    for kind in dict.fromkeys(gpu.name for gpu in gpus):
        free = iter([gpu.uuid for gpu in gpus if gpu.name == kind and not users[gpu.uuid]])
        places += zip(*[free] * needs.gpus, strict=False)
    return places
