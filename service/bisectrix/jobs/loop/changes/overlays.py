"""Plans a cell that has an Overlay: with files laid over its wheel, or with another wheel."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

from bisectrix.catalog.plan.own_wheel import OwnWheel
from bisectrix.changes.git.command import Git, GitFailed
from bisectrix.changes.git.history import COMPILED_SOURCES, TagRange
from bisectrix.changes.git.repository import SHA
from bisectrix.changes.wheels.swap import CannotSwap, Files, from_source, hooked, swapped
from bisectrix.changes.wheels.unpacked import UnpackedWheel, unpack
from bisectrix.jobs.loop.changes.workspace import Workspace, wheel_of
from bisectrix.jobs.loop.source_build import build_wheel
from bisectrix.model.cell import Overlay, OverlayKind, Verdict
from bisectrix.model.errors import BadInput
from bisectrix.model.evidence import Hole
from bisectrix.model.plan import Plan
from bisectrix.model.wording import sentence
from bisectrix_runner.contract import Lock, Mount, content_key
from bisectrix_runner.environments.entries import CacheKind, Notes
from bisectrix_runner.environments.wheels import PACKAGES

# Plans the cell, with a wheel of one's own in place of the published one if given.
PlanWith = Callable[[OwnWheel | None], Plan | Hole]
Planned = tuple[Plan | Hole, tuple[Mount, ...]]
_MOST_COMPILED_BYTES = 5 << 20  # more takes many minutes to build, which only `verify` spends


def plan_with_overlay(workspace: Workspace, overlay: Overlay, plan_with: PlanWith) -> Planned:
    """Code that cannot be had is a hole. Raises Unavailable for trouble of ours."""
    if overlay.kind is OverlayKind.OWN_BUILD:
        try:
            with workspace.working():
                return _own_build(workspace, overlay, plan_with)
        except (BadInput, CannotSwap, GitFailed) as error:
            return Hole(Verdict.UNBUILDABLE, str(error)), ()
    if isinstance(plan := plan_with(None), Hole) or not overlay.kind:
        return plan, ()
    try:
        with workspace.working():
            return plan, (workspace.mount(_files(workspace, overlay, plan.lock)),)
    except CannotSwap as error:
        return Hole(Verdict.UNBUILDABLE, str(error)), ()


def _files(workspace: Workspace, overlay: Overlay, lock: Lock) -> Files:
    kind, package, commit, parts = overlay.kind, overlay.package, overlay.commit, overlay.parts
    if kind in (OverlayKind.PUBLISHED, OverlayKind.PLAIN):
        return {}
    if kind is OverlayKind.BACKEND:
        return hooked("backend", parts)
    if tip := overlay.other if SHA.fullmatch(overlay.other) else "":
        wheels = workspace.compare(package, lock, lock)
    else:
        wheels = workspace.comparison_of(package, lock, overlay.other)
    is_new = wheel_of(package, lock).version == wheels.new.version
    host, donor = (wheels.new, wheels.old) if is_new else (wheels.old, wheels.new)
    if kind is OverlayKind.SWAP:
        return swapped(host, donor, parts)
    if kind is OverlayKind.TRACE:
        return from_source(host) | hooked("tracer", wheels.changes().paths)
    tags = workspace.repositories.tag_range(wheels, tip)
    if kind is OverlayKind.COMMIT:
        return tags.at_commit(tags.new if is_new else tags.old, commit, parts)
    if kind is OverlayKind.BUILD:
        built = _built_commit(workspace, tags.git, commit, lock, host)
        return {path: built.file(path) for path in host.sizes.keys() | built.sizes.keys()}
    if parts:
        return tags.at_commit(tags.new, f"{commit}^", parts)
    return tags.reverted(commit, redone=kind is OverlayKind.REDO)


def _own_build(workspace: Workspace, overlay: Overlay, plan_with: PlanWith) -> Planned:
    """The wheel or the ref that a job verifies, or the default branch."""
    asked, job_id = workspace.setup.request.verify, workspace.executor.job_id
    if not (ref := overlay.commit or (asked and asked.ref)):
        path = (asked and asked.path) or workspace.services.files.wheel_of(job_id)
        return _with_wheel(OwnWheel.read(Path(path)), job_id, plan_with)
    if isinstance(published := plan_with(None), Hole):
        return published, ()
    package, lock, repositories = overlay.package, published.lock, workspace.repositories
    release = workspace.unpacked(package, lock)
    place, commit = repositories.first_that(
        package, release, lambda place: (place, repositories.open(place).commit_of(ref))
    )
    repository = repositories.open(place)
    try:
        if release.compiled_bytes > _MOST_COMPILED_BYTES and not asked:
            raise CannotSwap("Only `bisectrix verify` builds so large a package.")
        own = OwnWheel.read(_build_commit(workspace, repository.git, commit, lock.python, release))
    except CannotSwap as failure:
        # Its Python files are as good as a build, if it has the compiled code of the release.
        try:
            tags = TagRange(repository, package, release, release, commit)
        except GitFailed as error:
            raise CannotSwap(f"{failure} {error}") from None
        if tags.old.differs_from(commit, COMPILED_SOURCES):
            raise CannotSwap(
                f"{failure} Its compiled code differs from that of {tags.old.tag}, so "
                "build a wheel and give that."
            ) from None
        files = tags.at_commit(tags.old, commit) | {"_bisectrix_job": job_id.encode()}
        note = f"The Python files of {commit[:12]} were laid over {release.version}. {failure}"
        return replace(published, notes=(*published.notes, note)), (workspace.mount(files),)
    if not own.modules & {file.split("/")[0].split(".")[0] for file in release.sizes}:
        raise CannotSwap(f"{commit[:12]} builds another package than {package}.")
    return _with_wheel(own, job_id, plan_with, f"{commit[:12]} was built from source.")


def _with_wheel(own: OwnWheel, job_id: str, plan_with: PlanWith, *notes: str) -> Planned:
    if isinstance(plan := plan_with(own), Hole):
        return plan, ()
    # Another package of the lock may have brought the published wheel in.
    others = (wheel for wheel in plan.lock.wheels if wheel.name != own.file.name)
    lock = replace(plan.lock, wheels=(*others, own.for_lock(job_id)))
    return replace(plan, lock=lock, notes=(*plan.notes, *notes)), ()


def _built_commit(
    workspace: Workspace, git: Git, commit: str, lock: Lock, release: UnpackedWheel
) -> UnpackedWheel:
    """Kept in the cache: builds are not bit for bit equal, and a repeat must find its runs."""

    def build(root: Path) -> Notes:
        wheel = _build_commit(workspace, git, commit, lock.python, release)
        unpack(wheel, root / PACKAGES, workspace.lease)
        wheel.unlink()
        return {}

    _check_allowed(workspace)
    platform = workspace.setup.platform
    key = content_key(commit, lock.key, platform.sandbox, platform.default_base)
    entry = workspace.lease.get(CacheKind.SOURCE, f"built-{key}", build)
    return UnpackedWheel(entry.root / PACKAGES, release.version)


def _build_commit(
    workspace: Workspace, git: Git, commit: str, python: str, release: UnpackedWheel
) -> Path:
    """Gives the wheel. With no tags to read, it gets the version of `release`."""
    services = workspace.services
    _check_allowed(workspace)
    try:
        archive = git.archive(commit)
    except GitFailed as error:
        raise CannotSwap(f"The source cannot be built. {error}") from None
    date = datetime.fromisoformat(git.text("log", "-1", "--format=%cI", commit))
    run = partial(build_wheel, services, workspace.executor, workspace.setup.platform)
    (source := workspace.folder / f"{commit[:12]}.tar").write_bytes(archive)
    build = services.catalog.plan_build(source, python, date, run)
    source.unlink()
    if isinstance(build, Hole):
        raise CannotSwap(sentence(build.reason))
    version = re.sub(r"\+.*", "", release.version)
    result = run(
        build,
        seconds=services.settings.commit_build_seconds,
        compiles=bool(release.compiled_bytes),
        variables=dict.fromkeys(("SETUPTOOLS_SCM_PRETEND_VERSION", "PBR_VERSION"), version),
    )
    if isinstance(result, str):
        raise CannotSwap(sentence(f"{commit[:12]} did not build: {result}"))
    (wheel := workspace.folder / f"{uuid4().hex}.whl").write_bytes(result[1])
    return wheel


def _check_allowed(workspace: Workspace) -> None:
    if not workspace.services.settings.commit_build_seconds:
        raise CannotSwap("No commit is built, since commit_build_seconds is 0.")
