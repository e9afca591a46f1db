"""Turns a cell's Overlay into the mount of its task."""

from bisectrix.changes.wheels.swap import Files, hooked, swapped, traced
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.jobs.loop.changes.builds import built_commit
from bisectrix.jobs.loop.changes.comparison import wheel_of
from bisectrix.jobs.loop.changes.workspace import Workspace
from bisectrix.model.cell import Overlay, OverlayKind
from bisectrix_runner.contract import Lock, Mount


def mount_of(workspace: Workspace, overlay: Overlay, lock: Lock) -> Mount:
    """Raises CannotSwap if there is no such code, and Unavailable for trouble of ours."""
    with workspace.working():
        if overlay.kind is OverlayKind.BACKEND:
            return workspace.mount(hooked("backend", overlay.parts))
        is_unchanged = overlay.kind in (OverlayKind.PUBLISHED, OverlayKind.PLAIN)
        return workspace.mount({} if is_unchanged else _files(workspace, overlay, lock))


def _files(workspace: Workspace, overlay: Overlay, lock: Lock) -> Files:
    wheels = workspace.comparison_of(overlay.package, lock, overlay.other)
    is_new = wheel_of(overlay.package, lock).version == wheels.new.version
    host, donor = (wheels.new, wheels.old) if is_new else (wheels.old, wheels.new)
    match overlay.kind:
        case OverlayKind.TRACE:
            return traced(host, [file.path for file in wheels.changes.files])
        case OverlayKind.COMMIT:
            tags = wheels.tags
            return tags.at_commit(tags.new if is_new else tags.old, overlay.commit, overlay.parts)
        case OverlayKind.REVERT if overlay.parts:
            return wheels.tags.at_commit(wheels.tags.new, f"{overlay.commit}^", overlay.parts)
        case OverlayKind.REVERT | OverlayKind.REDO:
            return wheels.tags.reverted(overlay.commit, redone=overlay.kind is OverlayKind.REDO)
        case OverlayKind.BUILD:
            built = built_commit(workspace, wheels.tags.git, overlay.commit, lock, host)
            return _replaced(host, built)
    return swapped(host, donor, overlay.parts)


def _replaced(host: UnpackedWheel, built: UnpackedWheel) -> Files:
    return {path: built.file(path) for path in host.sizes.keys() | built.sizes.keys()}
