"""The commits between two releases' tags, and the files that put one of them over a wheel."""

import functools
import re
import tempfile
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from bisectrix.changes.git.command import GitFailed, Tree
from bisectrix.changes.git.describe import describe, range_url
from bisectrix.changes.git.layout import TaggedWheel, folders_of, in_wheel
from bisectrix.changes.git.repository import GitRepository
from bisectrix.changes.git.suspects import rank_suspects
from bisectrix.changes.source import Module, ReadSource
from bisectrix.changes.wheels.compare import Comparison
from bisectrix.changes.wheels.swap import Files, from_source, with_functions
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.model.facts import Branch, CommitNode, History
from bisectrix.model.finding import Commit, CommitRange, Main

COMPILED_SOURCES = tuple(
    f"*.{suffix}"
    for suffix in "c cc cpp cxx cu cuh h hh hpp pyx pxd pxi src pxi.in pyx.in f f90 rs".split()  # noqa: SIM905
)
_PACKAGING = ("*pyproject.toml", "*setup.py", "*setup.cfg", "*MANIFEST.in", "*meson.build")
_CHANGED = re.compile(r"(?m)^([+-])(?![+-]{2} )[ \t]*(\S.{3,})")
_NEVER_BUILT = (":!doc", ":!docs", ":!.github", ":!*.md", ":!*.rst")
_MOST_COMMITS = 30_000
_MOST_COMPARED = 150  # commits whose functions are parsed; of more, all count as likely


class TagRange:
    def __init__(
        self,
        repository: GitRepository,
        package: str,
        old: UnpackedWheel,
        new: UnpackedWheel,
        tip: str = "",  # if given, both wheels are one, and the range goes on to this commit
        site: str | None = None,  # the repository's web address
    ) -> None:
        self._repository, self.git, self._site = repository, repository.git, site
        self.old = TaggedWheel(repository, package, old)
        self.new = self.old if new is old else TaggedWheel(repository, package, new)
        self._end = tip or self.new.commit
        later = folders_of(self.new.tree, self.git.tree(tip)) if tip else self.new.folders
        # The package may have moved in between, as into src/. Its new place wins.
        self._folders = list(dict.fromkeys([*self.old.folders.items(), *later.items()]))
        self._paths = [folder + top for top, folder in self._folders]
        # Not `old`'s descendants alone: a tag on a release branch is no ancestor of the next.
        self._span = f"{self.old.commit}..{self._end}"

    def history(self, parts: Sequence[str], compiled: bool) -> History:
        """With `compiled`, also the commits that only a build shows."""
        graph = self._graph(_NEVER_BUILT if compiled else self._paths)
        is_packaging = any(self.old.leaves_out(x) != self.new.leaves_out(x) for x in parts)
        if compiled:
            likely = set(self._graph(_PACKAGING if parts else COMPILED_SOURCES, "--no-merges"))
        else:
            likely = self._changing(parts) if parts else set()
        nodes = tuple(CommitNode(sha, parents, sha in likely) for sha, parents in graph.items())
        return History(nodes, self._mismatch(parts), is_packaging)

    def default_branch(self) -> Branch:
        name, sha = self._repository.default_branch()
        sha, release = self._repository.commit_of(sha), self.new
        is_released = not self.git.text("rev-list", "-1", f"{release.commit}..{sha}")
        if is_released and release.differs_from(sha):
            raise GitFailed(f"The branch {name} is older than the tag {release.tag}.")
        needs_build = release.differing or release.differs_from(sha, COMPILED_SOURCES + _PACKAGING)
        main = Main(verdict="fail", sha=sha, branch=name, repository=self._site)
        return Branch(main, is_released, bool(needs_build))

    def ends(self) -> CommitRange:
        after, up_to = self.old.commit, self.new.commit
        return CommitRange(after=after, up_to=up_to, url=range_url(self._site, after, up_to))

    def commits(self, shas: Sequence[str]) -> list[Commit]:
        return [describe(self.git, sha, self._end, self._site) for sha in shas]

    def suspects(
        self, names: Sequence[str], message: str, script: str, span: str | None
    ) -> list[Commit]:
        """The commits to compiled code that touch these names, the likeliest first."""
        patches = self.git.patches([span or self._span], COMPILED_SOURCES)
        return self.commits(rank_suspects(patches, names, message, script))

    def changed_by(self, commit: str) -> tuple[str, ...]:
        """The functions that it changes, and then its files."""
        paths = self._differing(self._tree(f"{commit}^"), self._tree(commit))
        functions = self._comparison(commit).functions(p for p in paths if p.endswith(".py"))
        return (*(one.part for one in functions), *paths)

    def diff(self, commit: str, parts: Sequence[str], error: str) -> str:
        return self._comparison(commit).diff(parts, error)

    def undoing(self, commit: str) -> list[str]:
        """The later commits that take back some of its lines, and first those that take most."""
        named = self.git.text(
            "diff-tree", "-r", "--name-only", f"{commit}^", commit, "--", *_NEVER_BUILT
        )
        paths = [f":(literal){path}" for path in named.splitlines()[:_MOST_COMPARED]]
        own = self.git.patches([f"{commit}^!"], paths).get(commit, "")
        opposite = {("-" if sign == "+" else "+", text) for sign, text in _CHANGED.findall(own)}
        since = ["--ancestry-path", f"{commit}..{self._end}"]
        later = self.git.patches(since, paths) if own else {}
        counts = {sha: len(opposite & set(_CHANGED.findall(x))) for sha, x in later.items()}
        return sorted(filter(counts.get, counts), key=lambda sha: -counts[sha])

    def at_commit(self, host: TaggedWheel, commit: str, parts: Sequence[str] = ()) -> Files:
        """Makes the host's Python code that of the commit: all of it, or only these parts."""
        tree, whole = self._tree(commit), [part for part in parts if ":" not in part]
        paths = whole if parts else self._differing(tree, host.tree)
        changed = [p for p in paths if tree.get(p) != host.tree.get(p)]
        # What the host's packaging left out stays out, whichever commit edited it.
        changed = [p for p in changed if not (p in host.generated or host.leaves_out(p))]
        blobs = self.git.blobs(tree[path] for path in changed if path in tree)
        files = with_functions(host.wheel, parts, self._reader(tree))
        files |= {path: blobs.get(tree.get(path, "")) for path in changed}
        return from_source(host.wheel) | files

    def reverted(self, commit: str, *, redone: bool) -> Files:
        """Undoes one commit in the new wheel, and with it any later edit of the same lines.

        With the commit `redone` on top of that, the two differ by that commit alone.
        """
        host, files = self.new, Files()
        trees = host.tree, self._tree(commit), self._tree(f"{commit}^")
        for path in filterfalse(host.leaves_out, self._differing(*trees[1:])):
            blobs = self.git.blobs(tree[path] for tree in trees if path in tree)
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

    def _tree(self, commit: str) -> Tree:
        """The package's files, by their path in the wheel."""
        return in_wheel(self.git.tree(commit, self._paths), self._folders)

    def _reader(self, tree: Tree) -> ReadSource:
        return lambda path: self.git.blobs([tree[path]])[tree[path]] if path in tree else None

    def _comparison(self, commit: str) -> Comparison:
        before, after = (self._reader(self._tree(one)) for one in (f"{commit}^", commit))
        return Comparison(before, after, self.git.cancel)

    def _differing(self, one: Tree, other: Tree) -> list[str]:
        return sorted(filter(self._is_shipped, {path for path, _ in one.items() ^ other.items()}))

    def _is_shipped(self, path: str) -> bool:
        """A file that no tag has is needed too, if the wheel has others of its kind."""
        if path in self.old.wheel.sizes or path in self.new.wheel.sizes:
            return True
        is_in_a_tag = path in self.old.tree or path in self.new.tree
        return not is_in_a_tag and path.rpartition(".")[2] in self.new.wheel.suffixes

    def _graph(self, paths: Sequence[str], *options: str) -> dict[str, tuple[str, ...]]:
        """The commits that change these paths, parents first, each with its parents among them."""
        order = ("--topo-order", "--reverse", "--parents", *options)
        lines = self.git.text("rev-list", *order, self._span, "--", *paths).splitlines()
        if len(lines) > _MOST_COMMITS:
            raise GitFailed(f"There are over {_MOST_COMMITS:,} commits between the two tags.")
        return {line[:40]: tuple(dict.fromkeys(line.split()[1:])) for line in lines}

    def _changing(self, parts: Sequence[str]) -> set[str]:
        """The commits after which a part behaves unlike it does in any of their parents."""
        found: set[str] = set()
        for path in {part.partition(":")[0] for part in parts}:
            places = [folder + path for top, folder in self._folders if top == path.split("/")[0]]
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
        trees = {sha: self.git.tree(sha, places) for sha in commits}
        blobs = self.git.blobs(blob for tree in trees.values() for blob in tree.values())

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
                if path in side.wheel.sizes and (path not in side.tree or path in side.generated):
                    return f"{path} is made by the build, and is not as in the tag {side.tag}."
        return None
