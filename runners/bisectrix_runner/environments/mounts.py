"""Builds a task's mounts, for one run.

For files over site-packages, the run gets a hard-linked copy of the environment in which they are
replaced. Unlike overlayfs that needs no privilege, and unlike symlinks it keeps `__file__` and a
library's `$ORIGIN` right.
"""

import filecmp
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from bisectrix_runner.contract import MountPoint, SandboxKind, Task
from bisectrix_runner.environments import hub
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.downloads import fetch_files
from bisectrix_runner.environments.entries import BYTECODE, link_file, link_tree
from bisectrix_runner.environments.environment import Environment
from bisectrix_runner.environments.languages import check_paths, work_files
from bisectrix_runner.launch import ATTACHED, ENVIRONMENT, HUB, BindMount, Layer, Python
from bisectrix_runner.obstacles import UnrunnableError
from bisectrix_runner.scratch import make_folders

# The new content of each path under a mount point. None hides the file.
Changes = Mapping[PurePosixPath, Path | None]


def mount_layers(task: Task, environment: Environment, folder: Path, lease: Lease) -> list[Layer]:
    """Builds them in `folder`. A later mount's file wins."""
    fetch_files((one for mount in task.mounts for one in mount.files), task.group, folder, lease)
    lease.make_room()
    changes: dict[MountPoint, dict[PurePosixPath, Path | None]] = defaultdict(dict)
    for mount in task.mounts:
        for one in mount.files:
            content = folder / one.sha256 if one.sha256 else None
            changes[mount.point][PurePosixPath(one.path)] = content
    can_mount = task.needs.sandbox is not SandboxKind.NONE
    layers = [
        _over_packages(its_changes, environment, folder / point, can_mount)
        if point is MountPoint.PACKAGES
        else _as_folder(its_changes, point, folder / point)
        for point, its_changes in changes.items()
    ]
    links = {name for layer in layers for name in layer.work_links}
    check_paths([*links, *work_files(task)], "the script's folder")
    if taken := sorted(links & work_files(task).keys()):
        raise UnrunnableError(f"{taken[0]} is both a mount and a file of the script. Rename one.")
    return layers


def _as_folder(changes: Changes, point: MountPoint, folder: Path) -> Layer:
    make_folders(folder)
    for path, content in changes.items():
        if content:
            make_folders((folder / path).parent)
            link_file(content, folder / path)
    if point is MountPoint.HUB:
        links = hub.work_links(changes)
        return Layer((BindMount(folder, HUB),), variables=hub.VARIABLES, work_links=links)
    links = {str(path): f"{ATTACHED}/{path}" for path in changes}
    copies = frozenset(links if point is MountPoint.WORK_COPY else ())
    return Layer((BindMount(folder, ATTACHED),), work_links=links, work_copies=copies)


def _over_packages(
    changes: Changes, environment: Environment, folder: Path, can_mount: bool
) -> Layer:
    """The environment's copy, then one for each preinstalled package that changes."""
    python, copy = environment.python, folder / "environment"
    sites = [environment.entry.root / python.packages, *map(Path, python.site_packages)]
    own, preinstalled = {}, defaultdict[Path, dict[PurePosixPath, Path | None]](dict)
    for path, content in changes.items():
        site = _site_that_provides(path, sites)
        # A new top-level module goes in front of a preinstalled one of the same name.
        if site == sites[0] or (content and len(path.parts) == 1):
            own[path] = content
        else:
            preinstalled[site / path.parts[0]][path] = content
    link_tree(environment.entry.root, copy)
    _apply(own, copy / python.packages, python)
    binds = [BindMount(copy, ENVIRONMENT)]
    for number, (package, its_changes) in enumerate(preinstalled.items()):
        copy = folder / f"preinstalled-{number}" / package.name
        make_folders(copy.parent)
        link_tree(package, copy)
        _apply(its_changes, copy.parent, python)
        if not copy.exists():
            reason = f"The preinstalled {package.name} cannot be hidden whole. Lock it as a wheel."
            raise UnrunnableError(reason)
        binds.append(BindMount(copy, str(package)))
    if preinstalled and not can_mount:
        reason = "The sandbox `none` cannot lay files over a preinstalled package. Choose another."
        raise UnrunnableError(reason)
    return Layer(mounts=tuple(binds))


def _site_that_provides(path: PurePosixPath, sites: Sequence[Path]) -> Path:
    """As `import` decides: the first regular package wins, and a namespace package spans sites."""
    for prefix in [*reversed(path.parents[:-1]), path] if len(sites) > 1 else []:
        regular = [site for site in sites if (site / prefix / "__init__.py").exists()]
        sites = regular[:1] or [site for site in sites if (site / prefix).exists()] or sites
    return sites[0]


def _apply(changes: Changes, top: Path, python: Python) -> None:
    """Files are hidden first, so that a module can take the place of a package, or the reverse."""
    for path, content in sorted(changes.items(), key=lambda change: change[1] is not None):
        target = top / path
        parents = [top / parent for parent in path.parents[:-1]]
        if target.is_dir() or any(one.is_symlink() or one.is_file() for one in parents):
            reason = f"{path} cannot be mounted: it is a folder, or lies under a file or a link."
            raise UnrunnableError(reason)
        if content and target.is_file() and filecmp.cmp(content, target, shallow=False):
            continue  # so it keeps its bytecode
        target.unlink(missing_ok=True)
        if target.suffix == ".py":
            # Python does not compare every kind of bytecode with its source.
            target.with_suffix(".pyc").unlink(missing_ok=True)
            for optimization in ("", ".opt-1", ".opt-2"):
                python.bytecode_of(target, optimization).unlink(missing_ok=True)
        if content:
            make_folders(target.parent)
            link_file(content, target)
            continue
        for parent in parents:
            # An empty folder would still be imported, as a namespace package.
            if parent.is_dir() and all(one.name == BYTECODE for one in parent.iterdir()):
                shutil.rmtree(parent)
