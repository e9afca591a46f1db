"""Whether a runner can take a task, and if none can, why.

This is the one check of a GPU's count, kind, driver and health: pools, jobs and the catalog use it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from bisectrix_runner.contract import Needs, Runner
from bisectrix_runner.gpu_sharing import may_share, places_for


def fits(needs: Needs, runner: Runner) -> bool:
    return not any(check(needs, runner) for check in _CHECKS)


def why_unfit(needs: Needs, runners: Iterable[Runner]) -> str | None:
    """None if some runner fits. Otherwise what the runners that pass the most checks lack."""
    left = list(runners)
    if not left:
        return "No runner is connected. Add one with `bisectrix runner --join ADDRESS`."
    for check in _CHECKS:
        reasons = [check(needs, runner) for runner in left]
        if all(reasons):
            return " ".join(list(dict.fromkeys(filter(None, reasons)))[:3])
        left = [runner for runner, reason in zip(left, reasons, strict=True) if not reason]
    return None


def slots_for(needs: Needs, runner: Runner, group: str = "a new one") -> int:
    """How many of a group's tasks with these needs the runner can run at once."""
    if needs.alone or not needs.gpus:
        return 1 if needs.alone else runner.slots
    sharer = ("", group) if may_share(needs) else None
    per_run = runner.gpu_memory_per_run.get(group, 0)
    return min(runner.slots, len(places_for(needs, sharer, runner.gpus, per_run=per_run)))


def _name(needs: Needs, runner: Runner) -> str | None:
    if needs.runner in (None, runner.name):
        return None
    return f"The run needs the runner {needs.runner}, which is not connected. Start it again."


def _sandbox(needs: Needs, runner: Runner) -> str | None:
    if needs.sandbox in runner.sandboxes:
        return None
    hint = runner.missing_sandboxes.get(needs.sandbox, "Set BISECTRIX_SANDBOX to one that it has.")
    return f"The runner {runner.name} does not offer the sandbox {needs.sandbox}. {hint}"


def _gpus(needs: Needs, runner: Runner) -> str | None:
    if not needs.gpus or places_for(needs, None, runner.gpus):
        return None
    wanted = f"{needs.gpus} GPU{'s' * (needs.gpus > 1)}"
    wanted += f" of the kind {needs.gpu_kind}" if needs.gpu_kind else ""
    kinds = Counter(gpu.name for gpu in runner.gpus)
    has = " and ".join(f"{count} {name}" for name, count in kinds.items()) or "no GPU"
    return f"The run needs {wanted}, and {runner.name} has {has}. Use a machine that has enough."


def _driver(needs: Needs, runner: Runner) -> str | None:
    if not needs.gpus or _numbers(runner.driver) >= _numbers(needs.min_driver):
        return None
    return (
        f"The run needs NVIDIA driver {needs.min_driver} or later, and {runner.name} has "
        f"{runner.driver or 'none'}. Upgrade the driver, or choose an older CUDA."
    )


def _health(needs: Needs, runner: Runner) -> str | None:
    if not needs.gpus or not runner.sick:
        return None
    return f"The GPUs of {runner.name} take no more runs: {runner.sick}"


def _same_base(needs: Needs, runner: Runner) -> str | None:
    """A job's runs can be compared only if all have the same base and preinstalled packages."""
    hint = "Give every runner the same one, or restart the runner that had it."
    if needs.default_base not in (None, runner.sandboxes.get(needs.sandbox)):
        return f"The job began on the base {needs.default_base}, which {runner.name} lacks. {hint}"
    if needs.preinstalled not in (None, runner.preinstalled and runner.preinstalled.identity):
        return f"The job began on a preinstalled environment that {runner.name} lacks. {hint}"
    return None


def _numbers(version: str | None) -> list[int]:
    """Padded, so that 580.9 equals 580.9.0."""
    numbers = [int(part) for part in re.findall(r"\d+", version or "")]
    return numbers + [0] * (4 - len(numbers))


# Each returns why the runner does not fit, or None.
_CHECKS: tuple[Callable[[Needs, Runner], str | None], ...] = (
    _name,
    _sandbox,
    _gpus,
    _driver,
    _health,
    _same_base,
)
