"""Finds the commit between two tags that brought or ended the bug, and proves it by runs.

Commits are laid over a wheel and bisected: the commit must behave as the new release does, and each
of its parents as the old one. Where commits do not fit the wheel's compiled code, single ones are
reverted in the new wheel instead. Only changes to compiled code or to the packaging need builds.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell, OverlayKind
from bisectrix.model.facts import FORMERLY, CommitNode
from bisectrix.model.notes import ForOperator
from bisectrix.model.wording import counted
from bisectrix.search.stages.change.graph import CommitGraph
from bisectrix.search.stages.change.parts import MOST_PARTS
from bisectrix.search.stages.change.smallest import Parts, smallest_set
from bisectrix.search.stages.change.transition import Transition, tags_of, wheels_of
from bisectrix.search.stages.trials import Trials

_MOST_SUSPECTS, _MOST_REVERTS, _MOST_TESTS_OF_PARTS = 10, 24, 20
# Commits that cannot be judged before a way of trying them is left. The first way has others after.
_FIRST_SKIPS, _MOST_SKIPS, _MOST_FAILED_BUILDS = 3, 10, 4
# Later commits that are run to see that a change stayed: those that take back some of its lines,
# and those that change the same functions.
_MOST_UNDOING, _MOST_LIKELY = 6, 16

CellOf = Callable[[str], Cell]  # that runs a commit


@dataclass(frozen=True)
class CommitResult:
    sha: str | None = None
    proof: str = ""
    suspects: tuple[str, ...] = ()
    why_not: str = ""
    is_built: bool = False


_REFUTED = CommitResult(why_not="No commit was found that behaves differently from its parent.")


class CommitSearch:
    def __init__(self, trials: Trials, transition: Transition) -> None:
        self._trials, self._transition, self._pair = trials, transition, transition.pair
        self._wheels, self._tags = (
            wheels_of(trials.state, self._pair),
            tags_of(trials.state, self._pair),
        )
        self._doing = f"Looking for the commit that {transition.verb} it"
        self._as_new = Detection.PASS if transition.is_fix else Detection.BUG

    def without_building(self, parts: Parts, hints: Iterable[Parts]) -> CommitResult:
        """Lays each commit's Python files over a wheel. Each way goes on where the last stopped.

        The commits to `parts`, and then to each of the `hints`, are the likely ones.
        """
        transition, pair = self._transition, self._pair
        # Without these, the commit that first calls a helper gets the blame for a later edit of it.
        parts += self._wheels.new_helpers(parts) if parts else ()
        history = self._tags.history(parts, False)
        graph = CommitGraph(history.commits)
        if history.is_packaging:
            return self.by_building(parts)
        if history.mismatch:
            likely = [one.sha for one in graph.candidates if one.is_likely]
            return CommitResult(suspects=tuple(likely[:_MOST_SUSPECTS]), why_not=history.mismatch)
        if not history.commits:
            return CommitResult(why_not="No commit between the two tags changes the package.")
        ways = [
            (pair.new, (), _FIRST_SKIPS),
            # A commit's other files may be broken, or not fit the wheel's compiled code.
            *([(pair.new, parts, _MOST_SKIPS)] if parts else []),
            # Or they may need a dependency that only the old release has.
            (pair.old, (), _FIRST_SKIPS),
        ]
        for host, only, skips in [(pair.old, (), _MOST_SKIPS)] if pair.tip else ways:
            release = transition.new if host == pair.new else transition.old
            what = "versions of that code" if only else "Python files"
            cell = partial(transition.cell, host, OverlayKind.COMMIT, only)
            how = f"when their {what} are put into {release}"
            if found := self._bisect(graph, cell, skips, how, _MOST_LIKELY):
                return found
        return self._unproved(graph) if pair.tip else self._by_reverting(graph, hints)

    def by_building(self, left_out: Parts = ()) -> CommitResult:
        """With files that one wheel has `left_out`, the commits to the packaging are likely."""
        transition = self._transition
        history = self._tags.history(left_out, True)
        if history.mismatch or not history.commits:
            return CommitResult(why_not=history.mismatch or "The two tags have the same code.")
        cell = partial(transition.cell, self._pair.new, OverlayKind.BUILD, ())
        self._doing, tagged = "Building commits from source", cell(history.commits[-1].sha)
        if not self._is_new(tagged):
            hole = self._trials.state.observed(tagged).hole
            unlike = f"A build of the repository does not behave as {transition.new} does."
            return CommitResult(why_not=ForOperator(hole.reason) if hole else unlike)
        graph = CommitGraph(history.commits)
        found = self._bisect(graph, cell, _MOST_FAILED_BUILDS, "each built from source", 0)
        return replace(found or self._unproved(graph), is_built=True)

    def parts_of(self, sha: str, parts: Parts) -> Parts:
        """`parts` if the commit changes one of them, and else those of its own that matter."""
        changed = self._tags.changed_by(sha)
        for path, colon, names in (part.partition(":") for part in parts):
            if any(path + colon + name in changed for name in names.split(FORMERLY)):
                return parts
        # A branch has no wheel of its own, so its commit is put into the release.
        is_undone, transition = not self._pair.tip, self._transition
        host = self._pair.new if is_undone else self._pair.old
        kind = OverlayKind.REVERT if is_undone else OverlayKind.COMMIT
        unchanged = transition.cell(host, OverlayKind.SWAP)

        def matter(some: Parts) -> bool | None:
            is_new = self._is_new(transition.cell(host, kind, tuple(sorted(some)), sha))
            return None if is_new is None else is_new is not is_undone

        functions = tuple(part for part in changed if ":" in part)
        for some in (functions, changed[len(functions) :]):
            found = some and matter(some) and smallest_set(some, matter, _MOST_TESTS_OF_PARTS)
            if found and len(found) <= MOST_PARTS:
                cell = transition.cell(host, kind, tuple(sorted(found)), sha)
                if self._differ(*((cell, unchanged) if is_undone else (unchanged, cell))):
                    return found
        # A file that did not parse at that commit shows no changed function.
        unread = set(changed) - {part.partition(":")[0] for part in functions}
        return parts if any(part.partition(":")[0] in unread for part in parts) else ()

    def _bisect(
        self, graph: CommitGraph, cell: CellOf, skips: int, how: str, most_likely: int
    ) -> CommitResult | None:
        """Finds the commit from which the change stays. None if this way cannot tell."""
        while commit := graph.narrow(lambda sha: self._is_new(cell(sha)), skips):
            if not self._is_first(commit, cell):
                return _REFUTED if self._is_refuted(commit, cell) else None
            later = {one.sha: one.is_likely for one in graph.after(commit.sha)}
            undoing = self._tags.undoing(commit.sha) if later else ()
            checked = [sha for sha in undoing if sha in later][:_MOST_UNDOING]
            checked += [sha for sha in later if later[sha]][:most_likely]
            if not (undone := next((x for x in checked if self._is_new(cell(x)) is False), None)):
                does = ("passes", "fails") if self._transition.is_fix else ("fails", "passes")
                proof = f"The commit {does[0]} and its parent {does[1]}, {how}."
                return CommitResult(commit.sha, proof)
            graph.start_after(undone)
        return None if graph.candidates else _REFUTED

    def _is_new(self, cell: Cell) -> bool | None:
        result = self._trials.likely(cell, self._doing)
        return None if result is Detection.OTHER else result is self._as_new

    def _differ(self, old: Cell, new: Cell) -> bool:
        passing, failing = (new, old) if self._transition.is_fix else (old, new)
        return self._trials.contrast(passing, failing, self._doing)

    def _is_first(self, commit: CommitNode, cell: CellOf) -> bool:
        parents = commit.parents
        return bool(parents) and all(self._differ(cell(one), cell(commit.sha)) for one in parents)

    def _is_refuted(self, commit: CommitNode, cell: CellOf) -> bool:
        """As when the tag lacks the bug that its wheel has, or the bug is older than the range."""
        if (is_new := self._is_new(cell(commit.sha))) is not True:
            return is_new is False
        return any(self._is_new(cell(parent)) for parent in commit.parents)

    def _by_reverting(self, graph: CommitGraph, hints: Iterable[Parts]) -> CommitResult:
        """Undoes single commits in the new wheel, whose other code then fits its libraries.

        If undoing either of two commits is enough, the change needs both and came with the later.
        """
        transition, found, later, tried = self._transition, None, None, dict[str, bool | None]()
        for sha in self._worth_reverting(graph, hints):
            if len(tried) < _MOST_REVERTS and (later is None or sha in later):
                kinds = OverlayKind.REVERT, OverlayKind.REDO
                undone, redone = (transition.cell(self._pair.new, kind, (), sha) for kind in kinds)
                tried[sha] = self._is_new(undone)
                if tried[sha] is False and self._differ(undone, redone):
                    found, later = sha, {one.sha for one in graph.after(sha)}
        effect = "has the bug again" if transition.is_fix else "passes"
        proof = f"With the commit reverted, {transition.new} {effect}."
        not_cleared = [sha for sha, is_new in tried.items() if not is_new]
        return CommitResult(found, proof) if found else self._unproved(graph, not_cleared)

    def _worth_reverting(self, graph: CommitGraph, hints: Iterable[Parts]) -> Iterator[str]:
        left = {one.sha: one for one in graph.candidates if len(one.parents) == 1}
        yield from (sha for sha, one in left.items() if one.is_likely)
        for parts in filter(None, hints if len(left) > _MOST_SUSPECTS else ()):
            commits = self._tags.history(parts, False).commits
            yield from (one.sha for one in commits[::-1] if one.is_likely and one.sha in left)
        yield from left if len(left) <= _MOST_REVERTS else ()

    def _unproved(self, graph: CommitGraph, likely: Sequence[str] = ()) -> CommitResult:
        left = [one.sha for one in graph.candidates]
        likely = likely or [one.sha for one in graph.candidates if one.is_likely]
        return CommitResult(
            suspects=tuple(left if len(left) <= _MOST_SUSPECTS else likely[:_MOST_SUSPECTS]),
            why_not=f"The script could not judge the {counted(len(left), 'commit')} still in "
            "question, because it fails there with a different error.",
        )
