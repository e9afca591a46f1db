"""Matches a wheel with its tag: where its files are in the repository, and which a build made."""

import ast
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from bisectrix.changes.git.command import GitFailed, OtherPackage, Tree
from bisectrix.changes.git.repository import GitRepository
from bisectrix.changes.source import Module
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.knowledge.packages import commit_of_nightly

_TAG = re.compile(r"(|.*?[-_/@=])[vV]?(\d+(?:[._-]\d+)*[\w.+!-]*)")
_PLAIN_PREFIXES = ("", "release", "releases", "rel", "version", "ver", "v", "r")
# Files that a build writes or rewrites, as versioneer, setuptools-scm and NumPy's wheels do.
_GENERATED = re.compile(
    r"(?:^|/)(?:\w*version\w*|_*(?:about|config|meta|build\w*)__|_distributor_init\w*)\.py$"
)
_STAMP = re.compile(r"version|revision|commit|git_|build|release|date", re.IGNORECASE)


class TaggedWheel:
    def __init__(self, repository: GitRepository, package: str, wheel: UnpackedWheel) -> None:
        self.wheel, self._git = wheel, repository.git
        self.tag, self.commit = _origin_of(repository, package, wheel)
        whole = self._git.tree(self.commit)
        sources = {path: wheel.source(path) for path in wheel.sizes if path.endswith(".py")}
        blobs = {path: _blob_name(source) for path, source in sources.items() if source is not None}
        # For each top-level name of the wheel, where it is: "" or "src/".
        self.folders = folders_of(blobs, whole)
        if not self.folders:
            raise OtherPackage(
                f"The tag {self.tag} has none of the wheel's files: is it the right repository?"
            )
        self.tree = tree = in_wheel(whole, self.folders.items())
        # The Python files in which the wheel differs from the tag: by its build, or unexplained.
        rewritten = {path for path, blob in blobs.items() if tree.get(path, blob) != blob}
        self.generated = set(filter(_GENERATED.search, rewritten))
        others = sorted(rewritten - self.generated)
        tagged = self._git.blobs(tree[path] for path in others)
        self.differing = [p for p in others if not _is_same_code(sources[p], tagged[tree[p]])]

    def leaves_out(self, path: str) -> bool:
        return path in self.tree and path not in self.wheel.sizes

    def differs_from(self, commit: str, paths: Iterable[str] = ()) -> bool:
        ends = (self.commit, commit)
        return bool(self._git.text("diff-tree", "-r", "--name-only", *ends, "--", *paths))


def tag_of(tags: Iterable[str], package: str, version: str) -> str:
    """As in 1.2, v1.2.0, sympy-1.2 or rel_1_2. A .postN may have no tag of its own."""
    wanted = Version(Version(version).public)
    ranked = []
    for tag in tags:
        parts = _TAG.fullmatch(tag) if len(tag) < 200 else None
        with suppress(InvalidVersion):
            found = Version(re.sub(r"(?<=\d)[_-](?=\d)", ".", parts[2]) if parts else "")
            prefix = canonicalize_name(parts[1] if parts else "").strip("-/@=")
            is_base = wanted.is_postrelease and found == Version(wanted.base_version)
            if found == wanted or is_base:
                # A repository of several packages has a prefix for each.
                ranked.append((is_base, prefix != package, prefix not in _PLAIN_PREFIXES, tag))
    if not ranked:
        raise OtherPackage(f"The repository has no tag for {package} {version}.")
    return min(ranked)[-1]


def _origin_of(repository: GitRepository, package: str, wheel: UnpackedWheel) -> tuple[str, str]:
    """Its tag and its commit. A nightly has no tag, but it names its commit."""

    def subject_of(sha: str) -> str:
        return repository.git.text("log", "-1", "--format=%s", repository.commit_of(sha))

    if ".dev" not in wheel.version:
        tag = tag_of(repository.tags, package, wheel.version)
        return tag, repository.commit_of(f"refs/tags/{tag}")
    if not (sha := commit_of_nightly(wheel.version_py(package), subject_of)):
        raise GitFailed(f"{wheel.version} does not say which commit it was built from.")
    return sha[:12], repository.commit_of(sha)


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


def _blob_name(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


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
