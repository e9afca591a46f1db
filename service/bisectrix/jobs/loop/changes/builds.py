"""Builds a wheel of one commit, in a sandbox."""

import re
from datetime import datetime
from pathlib import Path

from bisectrix.changes.git.command import Git, GitFailed
from bisectrix.changes.git.history import archive_of
from bisectrix.changes.wheels.swap import CannotSwap
from bisectrix.changes.wheels.unpacked import UnpackedWheel, unpack
from bisectrix.jobs.loop.changes.workspace import Workspace
from bisectrix.jobs.loop.source_build import build_wheel
from bisectrix.model.evidence import Hole
from bisectrix.model.plan import SourceBuild
from bisectrix.model.wording import sentence
from bisectrix_runner.contract import Lock, content_key
from bisectrix_runner.environments.entries import CacheKind, Notes
from bisectrix_runner.environments.wheels import PACKAGES


def built_commit(
    workspace: Workspace, git: Git, commit: str, lock: Lock, release: UnpackedWheel
) -> UnpackedWheel:
    """Kept in the cache: builds are not bit for bit equal, and a repeat must find its runs."""

    def build(root: Path) -> Notes:
        _, content = build_commit(workspace, git, commit, lock.python, release)
        (wheel := workspace.folder / f"{commit}.whl").write_bytes(content)
        unpack(wheel, root / PACKAGES, workspace.lease)
        wheel.unlink()
        return {}

    _check_allowed(workspace)
    platform = workspace.setup.platform
    key = content_key(commit, lock.key, platform.sandbox, platform.default_base)
    entry = workspace.lease.get(CacheKind.SOURCE, f"built-{key}", build)
    return UnpackedWheel(entry.root / PACKAGES, release.version)


def build_commit(
    workspace: Workspace, git: Git, commit: str, python: str, release: UnpackedWheel
) -> tuple[str, bytes]:
    """The wheel's name and content. With no tags to read, it gets the version of `release`."""
    services, platform = workspace.services, workspace.setup.platform
    _check_allowed(workspace)
    try:
        archive = archive_of(git, commit)
    except GitFailed as error:
        raise CannotSwap(f"The source cannot be built. {error}") from None
    date = datetime.fromisoformat(git.text("log", "-1", "--format=%cI", commit))

    def run(build: SourceBuild) -> tuple[str, bytes] | str:
        return build_wheel(services, workspace.executor, platform, build)

    (source := workspace.folder / f"{commit[:12]}.tar").write_bytes(archive)
    build = services.catalog.plan_build(source, python, date, run)
    source.unlink()
    if isinstance(build, Hole):
        raise CannotSwap(sentence(build.reason))
    version = re.sub(r"\+.*", "", release.version)
    result = build_wheel(
        services,
        workspace.executor,
        platform,
        build,
        seconds=services.settings.commit_build_seconds,
        compiles=bool(release.compiled_bytes),
        variables=dict.fromkeys(("SETUPTOOLS_SCM_PRETEND_VERSION", "PBR_VERSION"), version),
    )
    if isinstance(result, str):
        raise CannotSwap(sentence(f"{commit[:12]} did not build: {result}"))
    return result


def _check_allowed(workspace: Workspace) -> None:
    if not workspace.services.settings.commit_build_seconds:
        raise CannotSwap("No commit is built, since commit_build_seconds is 0.")
