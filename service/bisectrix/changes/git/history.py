"""The commits between two releases' tags, and the files that put one of them over a wheel."""

import functools
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from bisectrix.changes.git.command import Git, GitFailed
from bisectrix.changes.git.layout import TaggedWheel, folders_of, in_wheel
from bisectrix.changes.git.objects import Tree, patches, read_blobs, tree_of
from bisectrix.changes.source import Module
from bisectrix.changes.wheels.swap import Files, from_source, with_functions
from bisectrix.model.facts import CommitNode, History

COMPILED_SOURCES = tuple(
    f"*.{suffix}"
    for suffix in "c cc cpp cxx cu cuh h hh hpp pyx pxd pxi src pxi.in pyx.in f f90 rs".split()  # noqa: SIM905
)
PACKAGING = ("*pyproject.toml", "*setup.py", "*setup.cfg", "*MANIFEST.in", "*meson.build")
_CHANGED = re.compile(r"(?m)^([+-])(?![+-]{2} )[ \t]*(\S.{3,})")
_NEVER_BUILT = (":!doc", ":!docs", ":!.github", ":!*.md", ":!*.rst")
_MOST_COMMITS = 30_000
_MOST_COMPARED = 150  # commits whose functions are parsed; of more, all count as likely
_MOST_ARCHIVE_BYTES = 64 << 20


@dataclass(frozen=True)
class CommitFiles:
    git: Git
    tree: Tree  # by their path in the wheel

    def source(self, path: str) -> bytes | None:
        blob = self.tree.get(path)
        return read_blobs(self.git, [blob])[blob] if blob else None


class TagRange:
    def __init__(self, git: Git, old: TaggedWheel, new: TaggedWheel, tip: str = "") -> None:
        """With a `tip`, both wheels are the same one, and the range goes on to that commit."""
        self.git, self.old, self.new, self.end = git, old, new, tip or new.commit
        later = folders_of(new.tree, tree_of(git, tip)) if tip else new.folders
        # The package may have moved in between, as into src/. Its new place wins.
        self._folders = list(dict.fromkeys([*old.folders.items(), *later.items()]))
        self._paths = [folder + top for top, folder in self._folders]
        # Not `old`'s descendants alone: a tag on a release branch is no ancestor of the next.
        self.span = f"{old.commit}..{self.end}"

    def history(self, parts: Sequence[str], compiled: bool) -> History:
        graph = self._graph(_NEVER_BUILT if compiled else self._paths)
        is_packaging = any(self.old.leaves_out(x) != self.new.leaves_out(x) for x in parts)
        if compiled:
            likely = set(self._graph(PACKAGING if parts else COMPILED_SOURCES, "--no-merges"))
        else:
            likely = self._changing(parts) if parts else set()
        nodes = tuple(CommitNode(sha, parents, sha in likely) for sha, parents in graph.items())
        return History(nodes, self._mismatch(parts), is_packaging)

    def differs_in(self, paths: Sequence[str]) -> bool:
        ends = (self.old.commit, self.end)
        return bool(self.git.text("diff-tree", "-r", "--name-only", *ends, "--", *paths))

    def files_at(self, commit: str) -> CommitFiles:
        tree = in_wheel(tree_of(self.git, commit, self._paths), self._folders)
        return CommitFiles(self.git, tree)

    def changed_by(self, commit: str) -> list[str]:
        """The files that it changes, as far as a wheel would have them."""
        after, before = self.files_at(commit).tree, self.files_at(f"{commit}^").tree
        changed = {path for path, _ in after.items() ^ before.items()}
        return sorted(filter(self._is_shipped, changed))

    def undoing(self, commit: str) -> list[str]:
        """The later commits that take back some of its lines, and first those that take most."""
        named = self.git.text(
            "diff-tree", "-r", "--name-only", f"{commit}^", commit, "--", *_NEVER_BUILT
        )
        paths = [f":(literal){path}" for path in named.splitlines()[:_MOST_COMPARED]]
        own = patches(self.git, [f"{commit}^!"], paths).get(commit, "")
        opposite = {("-" if sign == "+" else "+", text) for sign, text in _CHANGED.findall(own)}
        later = (
            patches(self.git, ["--ancestry-path", f"{commit}..{self.end}"], paths) if own else {}
        )
        counts = {sha: len(opposite & set(_CHANGED.findall(x))) for sha, x in later.items()}
        return sorted(filter(counts.get, counts), key=lambda sha: -counts[sha])

    def at_commit(self, host: TaggedWheel, commit: str, parts: Sequence[str] = ()) -> Files:
        """Makes the host's Python code that of the commit: all of it, or only these parts."""
        theirs = self.files_at(commit)
        tree, whole = theirs.tree, [part for part in parts if ":" not in part]
        paths = whole if parts else filter(self._is_shipped, tree.keys() | host.tree.keys())
        changed = [p for p in paths if tree.get(p) != host.tree.get(p)]
        # What the host's packaging left out stays out, whichever commit edited it.
        changed = [p for p in changed if not (host.is_generated(p) or host.leaves_out(p))]
        blobs = read_blobs(self.git, (tree[path] for path in changed if path in tree))
        files = with_functions(host.wheel, [part for part in parts if ":" in part], theirs.source)
        files |= {
            p: blobs.get(tree.get(p, "")) for p in changed if p in tree or p in host.wheel.sizes
        }
        return from_source(host.wheel) | files

    def reverted(self, commit: str, *, redone: bool) -> Files:
        """Undoes one commit in the new wheel, and with it any later edit of the same lines.

        With the commit `redone` on top of that, the two differ by that commit alone.
        """
        host, files = self.new, Files()
        trees = host.tree, self.files_at(commit).tree, self.files_at(f"{commit}^").tree
        for path in filterfalse(host.leaves_out, self.changed_by(commit)):
            blobs = read_blobs(self.git, (tree[path] for tree in trees if path in tree))
            now, after, before = (blobs.get(tree.get(path, "")) for tree in trees)
            undone = self._merged(now, after, before)
            if (content := self._merged(undone, before, after) if redone else undone) != now:
                files[path] = content
        return from_source(host.wheel) | files

    def _merged(self, ours: bytes | None, base: bytes | None, theirs: bytes | None) -> bytes | None:
        """Theirs wins wherever both have changed."""
        if ours is None or base is None or theirs is None or ours == base or b"\0" in ours:
            return theirs
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("ours", "base", "theirs")]
            for file, content in zip(files, (ours, base, theirs), strict=True):
                file.write_bytes(content)
            return self.git.run("merge-file", "--theirs", "--stdout", *map(str, files))

    def _is_shipped(self, path: str) -> bool:
        """A file that no tag has is needed too, if the wheel has others of its kind."""
        if path in self.old.wheel.sizes or path in self.new.wheel.sizes:
            return True
        is_in_a_tag = path in self.old.tree or path in self.new.tree
        return not is_in_a_tag and path.rpartition(".")[2] in self.new.wheel.suffixes

    def _graph(self, paths: Sequence[str], *options: str) -> dict[str, tuple[str, ...]]:
        """The commits that change these paths, parents first, each with its parents among them."""
        order = ("--topo-order", "--reverse", "--parents", *options)
        lines = self.git.text("rev-list", *order, self.span, "--", *paths).splitlines()
        if len(lines) > _MOST_COMMITS:
            raise GitFailed(f"There are over {_MOST_COMMITS:,} commits between the two tags.")
        return {line[:40]: tuple(dict.fromkeys(line.split()[1:])) for line in lines}

    def _places(self, path: str) -> list[str]:
        return [folder + path for top, folder in self._folders if top == path.partition("/")[0]]

    def _changing(self, parts: Sequence[str]) -> set[str]:
        """The commits after which a part behaves unlike it does in any of their parents."""
        found: set[str] = set()
        for path in {part.partition(":")[0] for part in parts}:
            places = self._places(path)
            graph = self._graph([f":(literal){place}" for place in places]) if places else {}
            names = [part.partition(":")[2] for part in parts if part.startswith(f"{path}:")]
            if names and len(graph) <= _MOST_COMPARED:
                found |= self._changing_functions(graph, places, names)
            else:
                found |= {sha for sha, parents in graph.items() if len(parents) == 1}
        return found

    def _changing_functions(
        self, graph: dict[str, tuple[str, ...]], places: list[str], names: list[str]
    ) -> set[str]:
        commits = {sha for child, parents in graph.items() for sha in (child, *parents)}
        trees = {sha: tree_of(self.git, sha, places) for sha in commits}
        blobs = read_blobs(self.git, (blob for tree in trees.values() for blob in tree.values()))

        @functools.cache
        def behaviour(sha: str) -> object:
            contents = (blobs.get(trees[sha].get(place, "")) for place in reversed(places))
            module = Module.parse(next(filter(None, contents), None))
            return module and [module.behaviour_of(name) for name in names]

        return {sha for sha in graph if behaviour(sha) not in map(behaviour, graph[sha])}

    def _mismatch(self, parts: Sequence[str]) -> str | None:
        paths = [part.partition(":")[0] for part in parts]
        for side in (self.new, self.old):
            if side.differing:
                more = len(side.differing) - 1
                where = side.differing[0] + (f" and {more} more files" if more else "")
                return (
                    f"The wheel of {side.wheel.version} differs from the tag {side.tag} in {where}."
                )
            for path in paths:
                if path in side.wheel.sizes and (path not in side.tree or side.is_generated(path)):
                    return f"{path} is made by the build, and is not as in the tag {side.tag}."
        return None


def archive_of(git: Git, commit: str) -> bytes:
    """A commit's files, as a source archive."""
    entries = [line.split() for line in git.text("ls-tree", "-r", commit).split("\n") if line]
    if any(kind == "commit" for _, kind, *_ in entries):
        raise GitFailed("The repository has submodules, which are not fetched.")
    git.fetch_blobs(entry[2] for entry in entries)
    packed = ("archive", "--format=tar", "--prefix=source/", commit)
    return git.run(*packed, most_output=_MOST_ARCHIVE_BYTES)
