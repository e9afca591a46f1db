"""Matches a wheel with its tag: where its files are in the repository, and which a build made."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from bisectrix.changes.git.command import Git, OtherPackage
from bisectrix.changes.git.objects import Tree, blob_name, read_blobs, tree_of
from bisectrix.changes.source import Module
from bisectrix.changes.wheels.unpacked import UnpackedWheel

# Files that a build writes or rewrites, as versioneer, setuptools-scm and NumPy's wheels do.
_GENERATED = re.compile(
    r"(?:^|/)(?:\w*version\w*|_*(?:about|config|meta|build\w*)__|_distributor_init\w*)\.py$"
)
_STAMP = re.compile(r"version|revision|commit|git_|build|release|date", re.IGNORECASE)


@dataclass(frozen=True)
class TaggedWheel:
    wheel: UnpackedWheel
    tag: str
    commit: str
    folders: dict[str, str]  # for each top-level name of the wheel, where it is: "" or "src/"
    tree: Tree  # the tag's files there, by their path in the wheel
    rewritten: frozenset[str]  # Python files in which the wheel differs from the tag
    differing: tuple[str, ...]  # those of them that no build explains

    @classmethod
    def match(cls, git: Git, wheel: UnpackedWheel, tag: str, commit: str) -> "TaggedWheel":
        whole = tree_of(git, commit)
        sources = {path: wheel.source(path) for path in wheel.sizes if path.endswith(".py")}
        blobs = {path: blob_name(source) for path, source in sources.items() if source is not None}
        folders = folders_of(blobs, whole)
        if not folders:
            raise OtherPackage(
                f"The tag {tag} has none of the wheel's files: is it the right repository?"
            )
        tree = in_wheel(whole, folders.items())
        rewritten = sorted(path for path, blob in blobs.items() if tree.get(path, blob) != blob)
        unexplained = [path for path in rewritten if not _GENERATED.search(path)]
        tagged = read_blobs(git, (tree[path] for path in unexplained))
        differing = (
            path for path in unexplained if not _is_same_code(sources[path], tagged.get(tree[path]))
        )
        return cls(wheel, tag, commit, folders, tree, frozenset(rewritten), tuple(differing))

    def is_generated(self, path: str) -> bool:
        return path in self.rewritten and bool(_GENERATED.search(path))

    def leaves_out(self, path: str) -> bool:
        return path in self.tree and path not in self.wheel.sizes


def in_wheel(tree: Tree, folders: Iterable[tuple[str, str]]) -> Tree:
    """The files under these top-level names and folders, by their path in the wheel."""
    found: Tree = {}
    for top, folder in folders:
        start = folder + top
        inside = (path for path in tree if path == start or path.startswith(f"{start}/"))
        found |= {path.removeprefix(folder): tree[path] for path in inside}
    return found


def folders_of(blobs: Tree, tree: Tree) -> dict[str, str]:
    """The folder that has most of a name's files unchanged, and then most of them at all."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for path, blob in tree.items():
        names = path.split("/") if path.endswith(".py") else []
        for depth in range(len(names)):
            if (inner := "/".join(names[depth:])) in blobs:
                weight = len(blobs) + 1 if blobs[inner] == blob else 1
                votes[names[depth]][path.removesuffix(inner)] += weight
    return {
        top: min(found, key=lambda folder: (-found[folder], len(folder)))
        for top, found in votes.items()
    }


def _is_same_code(one: bytes | None, other: bytes | None) -> bool:
    """But for line ends, comments, and the version that a build stamps in."""

    def is_stamp(node: ast.stmt) -> bool:
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
        return isinstance(node, ast.Assign | ast.AnnAssign) and all(
            isinstance(target, ast.Name) and _STAMP.search(target.id) for target in targets
        )

    try:
        first, second = (
            module and [ast.dump(node) for node in module.tree.body if not is_stamp(node)]
            for module in map(Module.parse, (one, other))
        )
    except RecursionError:
        return False
    return first is not None and first == second
