"""Bisects a graph of commits, as `git bisect` does, but trying the likely commits first."""

from collections.abc import Callable, Iterator, Sequence

from bisectrix.model.facts import CommitNode

# Whether a commit behaves as the new release does. None if it cannot be judged.
IsNew = Callable[[str], bool | None]
_FEW = 4


class CommitGraph:
    """A set of commits is an integer with one bit for each, so large histories stay quick."""

    def __init__(self, commits: Sequence[CommitNode]) -> None:
        self._commits = commits
        self._ancestors: list[int] = []  # of each commit, with itself
        self._positions = positions = {
            commit.sha: position for position, commit in enumerate(commits)
        }
        for position, commit in enumerate(commits):
            ancestors = 1 << position
            for parent in commit.parents:
                ancestors |= self._ancestors[positions[parent]] if parent in positions else 0
            self._ancestors.append(ancestors)
        self._likely = sum(commit.is_likely << position for position, commit in enumerate(commits))
        self._left = self._ancestors[-1] if commits else 0  # those that may be the first new one
        self._open = self._left  # without those that a later commit has undone

    @property
    def candidates(self) -> list[CommitNode]:
        """Those that are left: the likely ones first, and then the newest."""
        left = [self._commits[at] for at in sorted(_members(self._left), reverse=True)]
        return sorted(left, key=lambda commit: not commit.is_likely)

    def after(self, sha: str) -> list[CommitNode]:
        """Its descendants, the newest first."""
        at = self._positions[sha]
        later = range(len(self._commits) - 1, at, -1)
        return [self._commits[one] for one in later if self._ancestors[one] >> at & 1]

    def start_after(self, sha: str) -> None:
        """For a commit that behaves as the old release does, though one before it did not."""
        self._left = self._open = self._open & ~self._ancestors[self._positions[sha]]

    def narrow(self, is_new: IsNew, most_skips: int) -> CommitNode | None:
        """The first commit that behaves as the new release, if only one is left."""
        skipped: list[int] = []
        while len(skipped) < most_skips and (position := self._best_cut(skipped)) is not None:
            result = is_new(self._commits[position].sha)
            if result is None:
                skipped.append(position)
            else:
                self._left &= self._ancestors[position] if result else ~self._ancestors[position]
        return self.candidates[0] if self._left.bit_count() == 1 else None

    def _best_cut(self, skipped: list[int]) -> int | None:
        """The commit whose ancestors are nearest to half of what is left."""
        likely = self._left & self._likely
        if 0 < likely.bit_count() <= _FEW:
            # The newest one's parent tells whether it is that one, and is half of its proof.
            for parent in self._commits[likely.bit_length() - 1].parents:
                position = self._positions.get(parent)
                if position is not None and self._left >> position & 1 and position not in skipped:
                    return position
        count, whole = self._left.bit_count(), self._weight(self._left)

        def worth(position: int) -> float:
            below = self._weight(self._left & self._ancestors[position])
            # What breaks one commit tends to break those near it.
            distance = min((abs(position - other) for other in skipped), default=count)
            return min(below, whole - below) * min(1, 4 * distance / count)

        newest = self._left.bit_length() - 1  # it is known to be new
        options = (one for one in _members(self._left) if one != newest and one not in skipped)
        return max(options, key=worth, default=None)

    def _weight(self, commits: int) -> int:
        """One likely commit outweighs all the others together."""
        return commits.bit_count() + (commits & self._likely).bit_count() * len(self._commits)


def _members(commits: int) -> Iterator[int]:
    return (position for position, bit in enumerate(f"{commits:b}"[::-1]) if bit == "1")
