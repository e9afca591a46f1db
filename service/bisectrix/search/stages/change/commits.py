"""Finds the commit between two tags that brought or ended the bug, and proves it by runs."""

from collections.abc import Callable
from dataclasses import dataclass

from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell, OverlayKind
from bisectrix.model.facts import CommitNode, Facts
from bisectrix.search.stages.change.graph import CommitGraph
from bisectrix.search.stages.change.parts import Transition
from bisectrix.search.stages.change.smallest import Parts
from bisectrix.search.stages.trials import Trials

_MOST_SUSPECTS, _MOST_REVERTS = 10, 6
# Commits that cannot be judged before a way of trying them is left. The first way has others after.
_FIRST_SKIPS, _MOST_SKIPS, _MOST_FAILED_BUILDS = 3, 10, 4


@dataclass(frozen=True)
class CommitResult:
    sha: str | None = None
    proof: str = ""
    suspects: tuple[str, ...] = ()
    why_not: str = ""


class CommitSearch:
    def __init__(self, trials: Trials, transition: Transition) -> None:
        self._trials, self._transition = trials, transition
        self._doing = "Looking for the commit" + " that fixed it" * transition.is_fix
        self._as_new = Detection.PASS if transition.is_fix else Detection.BUG

    def without_building(self, parts: Parts, may_be_compiled: bool) -> CommitResult:
        """Lays each commit's Python files over a wheel. Each way goes on where the last stopped."""
        transition, pair = self._transition, self._transition.pair
        history = self._trials.fact(Facts.history, pair, parts, False)
        graph = CommitGraph(history.commits)
        if history.mismatch:
            likely = [one.sha for one in graph.candidates if one.is_likely]
            return CommitResult(suspects=tuple(likely[:_MOST_SUSPECTS]), why_not=history.mismatch)
        if not history.commits:
            return CommitResult(why_not="No commit between the two tags changes the package.")
        ways = [
            (pair.new, (), _FIRST_SKIPS if parts or may_be_compiled else _MOST_SKIPS),
            # A commit's other files may be broken, or not fit the wheel's compiled code.
            *([(pair.new, parts, _MOST_SKIPS)] if parts else []),
            # Or they may need a dependency that only the old release has.
            (pair.old, (), _FIRST_SKIPS),
        ]
        for host, only, skips in ways:

            def cell(sha: str, host: Cell = host, only: Parts = only) -> Cell:
                return transition.cell(host, OverlayKind.COMMIT, only, sha)

            commit = graph.narrow(lambda sha: self._is_new(cell(sha)), skips)
            if commit and self._is_first(commit, cell):
                release = transition.new if host == pair.new else transition.old
                what = "version of that code" if only else "Python files"
                return CommitResult(
                    commit.sha, self._proof(f"with the {what} of each over {release}")
                )
            if commit and self._is_refuted(commit, cell):
                return CommitResult(why_not="Runs of the repository's code did not bear one out.")
        return self._by_reverting(graph) or self._unproved(graph)

    def by_building(self) -> CommitResult:
        transition = self._transition
        history = self._trials.fact(Facts.history, transition.pair, (), True)
        if history.mismatch or not history.commits:
            return CommitResult(why_not=history.mismatch or "The two tags have the same code.")

        def cell(sha: str) -> Cell:
            return transition.cell(transition.pair.new, OverlayKind.BUILD, commit=sha)

        self._doing, tagged = "Building commits", cell(history.commits[-1].sha)
        if not self._is_new(tagged):
            hole = self._trials.state.observed(tagged).hole
            unlike = f"A build of the tag does not behave as the wheel of {transition.new} does."
            return CommitResult(why_not=hole.reason if hole else unlike)
        graph = CommitGraph(history.commits)
        commit = graph.narrow(lambda sha: self._is_new(cell(sha)), _MOST_FAILED_BUILDS)
        if commit and self._is_first(commit, cell):
            return CommitResult(commit.sha, self._proof("each built from source"))
        if commit and self._is_refuted(commit, cell):
            return CommitResult(why_not="Builds of the commits did not bear one out.")
        return self._unproved(graph)

    def _proof(self, how: str) -> str:
        commit, parent = ("passes", "fails") if self._transition.is_fix else ("fails", "passes")
        return f"The commit {commit} and its parent {parent}, {how}."

    def _is_new(self, cell: Cell) -> bool | None:
        result = self._trials.likely(cell, self._doing)
        return None if result is Detection.OTHER else result is self._as_new

    def _differ(self, old: Cell, new: Cell) -> bool:
        passing, failing = (new, old) if self._transition.is_fix else (old, new)
        return self._trials.contrast(passing, failing, self._doing)

    def _is_first(self, commit: CommitNode, cell: Callable[[str], Cell]) -> bool:
        parents = commit.parents
        return bool(parents) and all(self._differ(cell(one), cell(commit.sha)) for one in parents)

    def _is_refuted(self, commit: CommitNode, cell: Callable[[str], Cell]) -> bool:
        """As when the tag lacks the bug that its wheel has, or the bug is older than the range."""
        if (is_new := self._is_new(cell(commit.sha))) is not True:
            return is_new is False
        return any(self._is_new(cell(parent)) for parent in commit.parents)

    def _by_reverting(self, graph: CommitGraph) -> CommitResult | None:
        """For a commit among broken ones: the only one of them whose revert undoes the change."""
        transition, new = self._transition, self._transition.pair.new
        left = graph.candidates
        reverts = {
            one.sha: transition.cell(new, OverlayKind.REVERT, commit=one.sha)
            for one in (left if len(left) <= _MOST_REVERTS else ())
            if len(one.parents) == 1
        }
        undoing = [sha for sha, cell in reverts.items() if self._is_new(cell) is False]
        unchanged = transition.cell(new, OverlayKind.SWAP)
        if len(undoing) == 1 and self._differ(reverts[undoing[0]], unchanged):
            effect = "has the bug again" if transition.is_fix else "passes"
            return CommitResult(undoing[0], f"With the commit reverted, {transition.new} {effect}.")
        return None

    def _unproved(self, graph: CommitGraph) -> CommitResult:
        left = graph.candidates
        named = left if len(left) <= _MOST_SUSPECTS else [one for one in left if one.is_likely]
        return CommitResult(
            suspects=tuple(one.sha for one in named[:_MOST_SUSPECTS]),
            why_not=f"Runs leave {len(left)}, since the commits there fail in another way.",
        )
