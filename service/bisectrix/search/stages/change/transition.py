"""Two releases between which a bug comes or goes, and how the search asks about their code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from bisectrix.changes.git.history import TagRange
from bisectrix.changes.wheels.compare import WheelComparison
from bisectrix.model.cell import Cell, Overlay, OverlayKind
from bisectrix.model.facts import Facts, WheelPair
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.change.smallest import Parts


@dataclass(frozen=True)
class Transition:
    """Two releases of a package, between which the bug comes or goes."""

    pair: WheelPair
    old: str
    new: str
    is_fix: bool

    @property
    def bad(self) -> Cell:
        return self.pair.old if self.is_fix else self.pair.new

    @property
    def good(self) -> Cell:
        return self.pair.new if self.is_fix else self.pair.old

    @property
    def verb(self) -> str:
        return "fixed" if self.is_fix else "broke"

    @property
    def is_patch(self) -> bool:
        return self.old.split(".")[:2] == self.new.split(".")[:2]

    def cell(self, host: Cell, kind: OverlayKind, parts: Parts = (), commit: str = "") -> Cell:
        other = self.pair.tip or (self.old if host == self.pair.new else self.new)
        return host.with_overlay(Overlay(kind, self.pair.package, other, parts, commit))


def wheels_of(state: SearchState, pair: WheelPair) -> WheelComparison:
    return cast(WheelComparison, _Proxy(state, Facts.of_wheels, pair))


def tags_of(state: SearchState, pair: WheelPair) -> TagRange:
    return cast(TagRange, _Proxy(state, Facts.of_commits, pair))


@dataclass(frozen=True)
class _Proxy:
    """The search does no I/O, so it has only the methods of such an object, and each call of one
    goes through `SearchState.fact`. The arguments must be hashable, and it may raise GaveUp.
    """

    state: SearchState
    fact: Callable[..., object]
    pair: WheelPair

    def __getattr__(self, method: str) -> Callable[..., object]:
        return lambda *arguments: self.state.fact(self.fact, self.pair, method, arguments)
