"""What a search may ask beyond runs: lists of releases, and what differs between two wheels.

The search does no I/O. `SearchState.fact` names a method of `Facts`, the step returns that as a
Question, and the job's loop puts the answer in `Space.facts` for all later steps. The questions
about two releases' code are asked through `search/stages/change/transition.py`.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Protocol

from bisectrix.model.cell import Cell
from bisectrix.model.finding import Main

# A part is a path in site-packages, or `path:function`. A helper that only the new release has is
# `path:function<former`, with the function whose place it took, if there is one.
FORMERLY = "<"


@dataclass(frozen=True)
class Question:
    method: str  # of Facts
    arguments: tuple[Hashable, ...]


@dataclass(frozen=True)
class Unanswerable:
    """Stands in for any answer."""

    reason: str  # a sentence for the finding


@dataclass(frozen=True)
class WheelPair:
    """Two cells whose wheels of one package are compared. One has the bug, and one has not."""

    package: str
    old: Cell
    new: Cell

    @property
    def tip(self) -> str:
        """The commit that `new` runs, if it is a branch and no release."""
        return self.new.patch.overlay.commit


@dataclass(frozen=True)
class WheelChanges:
    """The files that differ, by their paths in site-packages."""

    paths: tuple[str, ...]  # all of them, sorted; a trace names them by position
    sources: tuple[str, ...]  # the Python files
    data: tuple[str, ...]
    # Those that both wheels have. Any other comes along with the libraries that link to it.
    libraries: tuple[str, ...]
    library_bytes: int
    # Some modules come both as source and compiled, as Cython and mypyc make them. Those are run
    # from their source whenever Python code is swapped.
    has_compiled_modules: bool


@dataclass(frozen=True)
class ChangedFunction:
    path: str
    name: str  # qualified, as in Class.method
    # The lines that it takes up in each wheel. None if that wheel does not have it.
    old_lines: range | None
    new_lines: range | None

    @property
    def part(self) -> str:
        return f"{self.path}:{self.name}"


@dataclass(frozen=True)
class CommitNode:
    sha: str
    parents: tuple[str, ...]  # the nearest ancestors with other code; some lie before the range
    is_likely: bool  # it changes what was asked about


@dataclass(frozen=True)
class History:
    commits: tuple[CommitNode, ...]  # parents first, so the last has the new release's code
    mismatch: str | None = None  # how a wheel differs from its tag, if one does
    is_packaging: bool = False  # one wheel leaves out a part that its tag has


@dataclass(frozen=True)
class Branch:
    """A repository's default branch, compared with a release."""

    main: Main  # its verdict is still to be found
    is_released: bool  # it has the release's own code
    needs_build: bool  # more than the package's Python files differ


@dataclass(frozen=True)
class SourceChange:
    """How the code on the failure's traceback differs from the release before."""

    share: float  # below 1 if the change may also be in a neighbouring release
    is_message: bool  # the error's message enters or leaves the source


class Facts(Protocol):
    def releases(self, package: str) -> tuple[str, ...]:
        """Oldest first."""

    def prereleases(self, package: str) -> tuple[str, ...]:
        """Its whole history with the candidates and nightlies."""

    def yanked(self, package: str) -> frozenset[str]: ...

    def source_changes(
        self, frames: tuple[tuple[str, str], ...], message: str
    ) -> Mapping[str, SourceChange]:
        """By release. Each frame is a path in site-packages and a function, innermost first."""

    def script(self) -> str:
        """The request's own, in whichever language."""

    def of_wheels(self, pair: WheelPair, method: str, arguments: tuple[Hashable, ...]) -> object:
        """What a method of their `WheelComparison` gives."""

    def of_commits(self, pair: WheelPair, method: str, arguments: tuple[Hashable, ...]) -> object:
        """What a method of their `TagRange` gives."""
