"""Plans the cell that runs the wheel, or the ref, that a job verifies, or the default branch."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bisectrix.catalog.plan.own_wheel import OwnWheel
from bisectrix.changes.git.command import GitFailed
from bisectrix.changes.git.history import COMPILED_SOURCES, TagRange
from bisectrix.changes.git.repository import GitRepository
from bisectrix.changes.wheels.swap import CannotSwap
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.jobs.loop.changes.builds import build_commit
from bisectrix.jobs.loop.changes.comparison import tagged
from bisectrix.jobs.loop.changes.workspace import Workspace
from bisectrix.model.cell import Overlay, Verdict
from bisectrix.model.errors import BadInput
from bisectrix.model.evidence import Hole
from bisectrix.model.plan import Plan
from bisectrix_runner.contract import Mount

# Plans the failing cell, with a wheel of one's own in place of the published one if given.
PlanWith = Callable[[OwnWheel | None], Plan | Hole]
OwnPlan = tuple[Plan | Hole, tuple[Mount, ...]]
_MOST_COMPILED_BYTES = 5 << 20  # more takes many minutes to build, which only `verify` spends


def plan_own_build(workspace: Workspace, overlay: Overlay, plan_with: PlanWith) -> OwnPlan:
    build = workspace.setup.request.verify
    try:
        with workspace.working():
            if ref := overlay.commit or (build and build.ref):
                return _of_ref(workspace, overlay.package, ref, plan_with, is_asked_for=bool(build))
            path = (build and build.path) or workspace.services.files.wheel_of(
                workspace.executor.job_id
            )
            return _of_wheel(workspace, Path(path), plan_with), ()
    except (BadInput, CannotSwap, GitFailed) as error:
        return Hole(Verdict.UNBUILDABLE, str(error)), ()


def _of_wheel(workspace: Workspace, path: Path, plan_with: PlanWith, *notes: str) -> Plan | Hole:
    own = OwnWheel.read(path)
    if isinstance(plan := plan_with(own), Hole):
        return plan
    # Another package of the lock may have brought the published wheel in.
    others = (wheel for wheel in plan.lock.wheels if wheel.name != own.file.name)
    lock = replace(plan.lock, wheels=(*others, own.for_lock(workspace.executor.job_id)))
    return replace(plan, lock=lock, notes=(*plan.notes, *notes))


def _of_ref(
    workspace: Workspace, package: str, ref: str, plan_with: PlanWith, *, is_asked_for: bool
) -> OwnPlan:
    if isinstance(published := plan_with(None), Hole):
        return published, ()
    release = workspace.unpacked(package, published.lock)
    repository, commit = workspace.repositories.first_that(
        package, release, lambda repository: (repository, repository.commit_of(ref))
    )
    try:
        if release.compiled_bytes > _MOST_COMPILED_BYTES and not is_asked_for:
            raise CannotSwap("Only `bisectrix verify` builds so large a package.")
        _, content = build_commit(workspace, repository.git, commit, published.lock.python, release)
    except CannotSwap as failure:
        mount = _laid_over(workspace, repository, commit, package, release, str(failure))
        note = f"The Python files of {commit[:12]} were laid over {release.version}. {failure}"
        return replace(published, notes=(*published.notes, note)), (mount,)
    (path := workspace.folder / "own.whl").write_bytes(content)
    if not OwnWheel.read(path).modules & {
        file.split("/")[0].split(".")[0] for file in release.sizes
    }:
        raise CannotSwap(f"{commit[:12]} builds another package than {package}.")
    return _of_wheel(workspace, path, plan_with, f"{commit[:12]} was built from source."), ()


def _laid_over(
    workspace: Workspace,
    repository: GitRepository,
    commit: str,
    package: str,
    release: UnpackedWheel,
    why_not_built: str,
) -> Mount:
    """As good as a build, if the commit has the compiled code of the release."""
    try:
        base = tagged(repository, package, release)
    except GitFailed as error:
        raise CannotSwap(f"{why_not_built} {error}") from None
    tags = TagRange(repository.git, base, base, commit)
    if tags.differs_in(COMPILED_SOURCES):
        raise CannotSwap(
            f"{why_not_built} Its compiled code differs from that of {base.tag}, so "
            "build a wheel and give that."
        )
    files = tags.at_commit(base, commit)
    return workspace.mount(files | {"_bisectrix_job": workspace.executor.job_id.encode()})
