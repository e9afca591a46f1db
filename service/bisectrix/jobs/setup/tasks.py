"""Builds the task of a cell from its plan and its patch."""

import base64
import re
from dataclasses import replace

from bisectrix.inputs.files import language_of
from bisectrix.jobs.setup.job_setup import JobSetup
from bisectrix.jobs.setup.services import Services
from bisectrix.model.cell import OverlayKind, Patch
from bisectrix.model.checked import MAX_FILES_BYTES
from bisectrix.model.plan import Plan
from bisectrix.model.request import JobRequest
from bisectrix.model.sizes import parse_size
from bisectrix_runner.contract import (
    Language,
    Limits,
    Mount,
    MountedFile,
    MountPoint,
    Observe,
    Task,
)
from bisectrix_runner.pools.fit import fits

# A needless copy costs only time, so any sign will do.
_MAY_WRITE = re.compile(
    r"(?i)[\"'](?:[wa][bt+]{0,2}|r[bt]?\+b?)[\"']|mode=|write|save|dump|append|update|truncate|"
    r"\.to_|connect|sqlite|engine|shelve|dbm|mm?e?map|store|inplace|in.place|O_RDWR|>|\s-i\b"
)


def task_of(services: Services, setup: JobSetup, plan: Plan, patch: Patch, job_id: str) -> Task:
    request, settings, needs = setup.request, services.settings, plan.needs
    if needs.gpus and setup.traits.takes_whole_gpu:
        needs = replace(needs, whole_gpu=True)
    if request.slower_than:
        # Times are compared only between runs on one machine that does nothing else.
        fitting = [runner.name for runner in setup.platform.runners if fits(needs, runner)]
        needs = replace(needs, runner=min(fitting, default=None), alone=True)
    files = {path: text.encode() for path, text in request.files.items()}
    files |= {path: base64.b64decode(data) for path, data in request.binary_files.items()}
    copied, mounts = _attached(services, request)
    return Task(
        script=patch.script or request.script,
        language=request.language or Language.PYTHON,
        lock=plan.lock,
        needs=needs,
        base=plan.base,
        files={k: v for k, v in files.items() if k not in request.attachments} | copied,
        mounts=mounts,
        variables=plan.variables,
        limits=Limits(
            seconds=request.timeout or settings.timeout,
            memory=parse_size(request.memory or settings.memory),
            processes=settings.run_processes,
            disk=settings.run_disk,
            output=settings.run_output,
        ),
        default_base=setup.platform.default_base,
        imports=setup.traits.imports,
        group=job_id,
        observe=_what_to_observe(request, patch),
        search_for=request.expect,
    )


def _what_to_observe(request: JobRequest, patch: Patch) -> Observe:
    if request.language is Language.CUDA:
        return Observe.NOTHING
    if request.slower_than or request.more_memory_than:
        return Observe.TIMED
    # Much of the code in reports was typed into an interpreter, or into a notebook.
    is_session = request.reported and patch.overlay.kind is not OverlayKind.PLAIN
    return Observe.SESSION if is_session else Observe.STEPS


def _attached(
    services: Services, request: JobRequest
) -> tuple[dict[str, bytes], tuple[Mount, ...]]:
    """The smallest travel with the task. The rest are mounted, and copied if a run may write."""
    attachments = request.attachments
    code = [request.script, *(text for name, text in request.files.items() if language_of(name))]
    point = MountPoint.WORK_COPY if any(map(_MAY_WRITE.search, code)) else MountPoint.WORK
    paths = services.files.paths(attachments)
    copied, mounted, total = {}, [], 0
    for size, name in sorted((path.stat().st_size, name) for name, path in paths.items()):
        if (total := total + size) <= MAX_FILES_BYTES:
            copied[name] = paths[name].read_bytes()
        else:
            mounted.append(MountedFile(name, attachments[name], paths[name].as_uri()))
    return copied, (Mount(point, tuple(mounted)),) if mounted else ()
