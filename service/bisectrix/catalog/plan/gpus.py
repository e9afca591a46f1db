"""Chooses the kind of GPU that a cell runs on.

`pools.fit` checks count, kind, driver and health. This adds whether the cell's CUDA and its torch
wheel support the GPU's architecture.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from bisectrix.knowledge import cuda
from bisectrix.knowledge.versions import numbers
from bisectrix.model.cell import Verdict
from bisectrix.model.evidence import Hole
from bisectrix_runner.contract import Gpu, Needs, Runner
from bisectrix_runner.gpu_sharing import places_for
from bisectrix_runner.pools.fit import why_unfit


def choose_gpu(
    needs: Needs, runners: Sequence[Runner], version: str | None = None, torch: str | None = None
) -> Needs | Hole:
    """With the full name of the first kind that fits, and the driver that its CUDA needs.

    `needs.gpu_kind` may be just part of a name. `version` is the CUDA that the cell runs on, and
    `torch` the torch release built for it.
    """
    if not needs.gpus:
        return needs
    needs = replace(needs, min_driver=cuda.minimum(version, "driver") if version else None)
    kinds = {
        gpu.name: gpu
        for runner in runners
        for gpu in runner.gpus
        if _matches(gpu.name, needs.gpu_kind)
        and places_for(replace(needs, gpu_kind=gpu.name), None, runner.gpus)
    }
    reasons = [] if kinds else [why_unfit(needs, runners)]
    # By name, so that a job keeps to one kind however its runners are ordered.
    for name in sorted(kinds):
        reason = why_unfit(replace(needs, gpu_kind=name), runners)
        reason = reason or (version and _why_unsupported(kinds[name], version, torch))
        if not reason:
            return replace(needs, gpu_kind=name)
        reasons.append(reason)
    return Hole(Verdict.UNRUNNABLE, " ".join(list(dict.fromkeys(filter(None, reasons)))[:3]))


def _matches(name: str, part: str | None) -> bool:
    """Only whole words and numbers match, so that A10 is not an A100."""
    words = re.findall(r"[a-z]+|\d+", (part or "").lower())
    pattern = r"(?<![a-z0-9])" + r"\W*".join(words) + r"(?!\d)"
    return not part or part == name or bool(words and re.search(pattern, name.lower()))


def _why_unsupported(gpu: Gpu, version: str, torch: str | None) -> str | None:
    if not numbers(gpu.capability):
        return None
    named = f"{gpu.name} (sm_{gpu.capability.replace('.', '')})"
    if numbers(gpu.capability) < numbers(cuda.minimum(version, "capability") or ""):
        return f"CUDA {version} no longer supports the {named}. Choose an older CUDA."
    if torch and not cuda.torch_has_kernels(torch, version, gpu.capability):
        return f"torch {torch} for CUDA {version} has no kernels for the {named}. Try another CUDA."
    return None
