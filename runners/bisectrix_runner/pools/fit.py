"""Whether a runner can take a task, and if none can, why.

This is the one check of a GPU's count, kind, driver and health: pools, jobs and the catalog use it.
"""

import re
from collections import Counter
from collections.abc import Iterable

from bisectrix_runner.contract import Needs, Runner
from bisectrix_runner.gpu_sharing import may_share, places_for


def fits(needs: Needs, runner: Runner) -> bool:
    return _first_lack(needs, runner) is None


def why_unfit(needs: Needs, runners: Iterable[Runner]) -> str | None:
    """None if some runner fits. Otherwise what the runners that pass the most checks lack."""
    checked = [_first_lack(needs, runner) for runner in runners]
    if not checked:
        return "No runner is connected. Add one with `bisectrix runner --join ADDRESS`."
    if None in checked:
        return None
    lacks = list(dict.fromkeys(filter(None, checked)))
    most, _ = max(lacks)
    return " ".join([reason for passed, reason in lacks if passed == most][:3])


def slots_for(needs: Needs, runner: Runner, group: str = "a new one") -> int:
    """How many of a group's tasks with these needs the runner can run at once."""
    if needs.alone or not needs.gpus:
        return 1 if needs.alone else runner.slots
    sharer = ("", group) if may_share(needs) else None
    per_run = runner.gpu_memory_per_run.get(group, 0)
    return min(runner.slots, len(places_for(needs, sharer, runner.gpus, per_run=per_run)))


def _first_lack(needs: Needs, runner: Runner) -> tuple[int, str] | None:
    """How many checks the runner passes before it fails one, and why it fails that."""
    name = runner.name
    if needs.runner not in (None, name):
        return 0, (
            f"The run needs the runner {needs.runner}, which is not connected. Start it again."
        )
    if needs.sandbox not in runner.sandboxes:
        usual = "Set BISECTRIX_SANDBOX to one that it has."
        hint = runner.missing_sandboxes.get(needs.sandbox, usual)
        return 1, f"The runner {name} does not offer the sandbox {needs.sandbox}. {hint}"
    if needs.gpus and not places_for(needs, None, runner.gpus):
        wanted = f"{needs.gpus} GPU{'s' * (needs.gpus > 1)}"
        wanted += f" of the kind {needs.gpu_kind}" if needs.gpu_kind else ""
        kinds = Counter(gpu.name for gpu in runner.gpus)
        has = " and ".join(f"{count} {kind}" for kind, count in kinds.items()) or "no GPU"
        return 2, f"The run needs {wanted}, and {name} has {has}. Use a machine that has enough."
    if needs.gpus and _numbers(runner.driver) < _numbers(needs.min_driver):
        return 3, (
            f"The run needs NVIDIA driver {needs.min_driver} or later, and {name} has "
            f"{runner.driver or 'none'}. Upgrade the driver, or choose an older CUDA."
        )
    if needs.gpus and runner.sick:
        return 4, f"The GPUs of {name} take no more runs: {runner.sick}"
    # A job's runs can be compared only if all have the same base and preinstalled packages.
    hint = "Start a runner that has it, or submit the job again."
    if needs.default_base not in (None, runner.sandboxes[needs.sandbox]):
        return 5, f"The job began on the base {needs.default_base}, which {name} lacks. {hint}"
    if needs.preinstalled not in (None, runner.preinstalled and runner.preinstalled.identity):
        return 5, f"The job began on a preinstalled environment that {name} lacks. {hint}"
    return None


def _numbers(version: str | None) -> list[int]:
    """Padded, so that 580.9 equals 580.9.0."""
    numbers = [int(part) for part in re.findall(r"\d+", version or "")]
    return numbers + [0] * (4 - len(numbers))
