"""What a search may ask beyond runs: lists of releases, and what differs between two wheels.

The search does no I/O. `SearchState.fact` names a method of `Facts`, the step returns that as a
Question, and the job's loop puts the answer in `Space.facts` for all later steps.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from bisectrix.model.cell import Cell
from bisectrix.model.finding import Commit, CommitRange, Main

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


class FileKind(StrEnum):
    PYTHON = "python"
    LIBRARY = "library"  # a shared library or an extension module
    DATA = "data"


@dataclass(frozen=True)
class ChangedFile:
    path: str  # in site-packages
    kind: FileKind
    size: int
    is_in_both: bool


@dataclass(frozen=True)
class WheelChanges:
    files: tuple[ChangedFile, ...]  # sorted by path; a trace names them by position
    # Some modules come both as source and compiled, as Cython and mypyc make them. Those are run
    # from their source whenever Python code is swapped.
    has_compiled_modules: bool = False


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

    def wheel_changes(self, pair: WheelPair) -> WheelChanges: ...

    def functions(self, pair: WheelPair, paths: tuple[str, ...]) -> tuple[ChangedFunction, ...]: ...

    def files_defining(self, pair: WheelPair, name: str) -> tuple[str, ...]:
        """A few changed files that define it in either wheel. It may be `Class.method`."""

    def new_helpers(self, pair: WheelPair, parts: tuple[str, ...]) -> tuple[str, ...]:
        """The functions that only the new wheel has, and that these have come to use."""

    def diff(self, pair: WheelPair, parts: tuple[str, ...], error: str, commit: str) -> str:
        """Between the wheels, or that of a commit. Of a long one, the hunks about the error."""

    def history(self, pair: WheelPair, parts: tuple[str, ...], compiled: bool) -> History:
        """The commits between the two tags; with `compiled`, also those that only a build shows."""

    def changed_by(self, pair: WheelPair, commit: str) -> tuple[str, ...]:
        """The functions that it changes, and then its files."""

    def undoing(self, pair: WheelPair, commit: str) -> tuple[str, ...]:
        """The later commits that take back some of its lines, and first those that take most."""

    def default_branch(self, package: str, release: Cell) -> Branch: ...

    def built_from(self, package: str, nightly: Cell) -> str | None:
        """The commit that its wheel names."""

    def commits(self, pair: WheelPair, shas: tuple[str, ...]) -> tuple[Commit, ...]: ...

    def suspects(
        self, pair: WheelPair, names: tuple[str, ...], message: str, within: tuple[str, str] | None
    ) -> tuple[Commit, ...]:
        """The commits to compiled code that touch these names, the likeliest first."""

    def nightly_commits(self, pair: WheelPair) -> CommitRange:
        """The commits of the main branch that two nightlies were made from."""
