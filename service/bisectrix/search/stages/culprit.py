"""Finds who is to blame by exchanging dependencies between a passing cell and a failing one."""

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisectrix.judge.verdicts import BUG, PASS, Detection
from bisectrix.model.cell import Cell
from bisectrix.model.facts import Facts
from bisectrix.model.finding import Culprit
from bisectrix.model.wording import span
from bisectrix.search.bisect.boundary import KNOWN_GOOD, find_boundary
from bisectrix.search.bisect.state import GaveUp, SearchState
from bisectrix.search.stages.claims import Addition, Claims
from bisectrix.search.stages.yanked import is_yanked, recommended, replacement

_DOING = "Checking whether a dependency is the cause"
# How many suspects are exchanged one by one, and above how many they are halved first.
_MOST_SINGLES, _MOST_SINGLES_IF_SLOW, _HALVE_ABOVE = 10, 4, 4
_RELEASES_OF_A_NEW_DEPENDENCY = 16
# A wheel is built against one release of each of these, and seldom loads with another.
_TIED = ("nvidia-", "triton", "pytorch-triton", "jaxlib", "jax-cuda")


def find_culprit(state: SearchState, claims: Claims, good: Cell) -> None:
    """It is the package itself, unless a dependency was shown to be, or may yet be."""
    exchange = _Exchange(state, claims, good)
    name, among_them = exchange.guilty()
    if name:
        exchange.find_boundary_of(name)
    else:
        exchange.try_new_dependency()
    old, new = (state.observed(cell).versions.items() for cell in (good, claims.bad))
    is_open = state.ran_out_of_budget and any(n != state.space.package for n, _ in old ^ new)
    last_good, first_bad = state.value(good), state.value(claims.bad)
    if not (claims.culprit or among_them or is_open) and last_good != first_bad:
        claims.culprit = Culprit(package=state.space.over, last_good=last_good, first_bad=first_bad)


class _Exchange:
    def __init__(self, state: SearchState, claims: Claims, good: Cell) -> None:
        bad, self._rates = claims.bad, claims.bug_range.known_runs
        self._state, self._claims, self._good, self._bad = state, claims, good, bad
        self._old, self._new = state.observed(good).versions, state.observed(bad).versions
        self._one_release = state.value(good) == state.value(bad)
        changed = [
            name
            for name, version in self._new.items()
            if self._old.get(name, version) != version and name not in bad.axes
        ]
        signature = next(map(state.judge.error_in, state.runs(bad, BUG)), None)
        modules = signature.modules if signature else ()
        self._on_traceback = [str(canonicalize_name(module)) for module in modules]
        self._message = signature.message.lower() if signature else ""
        self._changed = sorted(changed, key=self._suspicion)

    def _suspicion(self, name: str) -> tuple[object, ...]:
        """Those that the error names come first, then those that took a major step."""
        return (
            name.replace("-", "_") not in self._message,
            [*self._on_traceback, name].index(name),
            name.startswith(_TIED),
            Version(self._old[name]).major == Version(self._new[name]).major,
            name,
        )

    def _reverted(self, names: list[str]) -> Cell:
        return self._bad.with_pins({name: self._old[name] for name in names})

    def _advanced(self, names: list[str]) -> Cell:
        return self._good.with_pins({name: self._new[name] for name in names})

    def _settle(self, cell: Cell) -> Detection | None:
        return self._state.settle(cell, self._rates, _DOING)

    def _is_cause(self, names: list[str]) -> bool | None:
        """Whether the bug goes with these dependencies; None if the exchange proves nothing."""
        reverted = self._reverted(names)
        result = self._settle(reverted)
        if result is BUG:
            return False
        if result is PASS and not self._state.observed(reverted).forced:
            return True
        # A lock that no installer would give is believed only if the reverse exchange agrees.
        advanced = self._advanced(names)
        reverse = self._settle(advanced)
        if reverse is BUG and (result is PASS or not self._state.observed(advanced).forced):
            return True
        return False if reverse is PASS else None

    def guilty(self) -> tuple[str | None, bool]:
        """The one dependency that is the cause; and whether together they were shown to be."""
        suspects = self._changed
        if not suspects:
            return None, False
        together = True if self._one_release else self._is_cause(suspects)
        if together is False:
            return None, False
        loose = [name for name in suspects if not name.startswith(_TIED)]
        if together is None and 0 < len(loose) < len(suspects):
            together = self._is_cause(loose)
            suspects = [name for name in suspects if (name in loose) != (together is False)]
        name = None if together is False else self._single_out(suspects, bool(together))
        if not name and not self._state.ran_out_of_budget:
            listed = ", ".join(sorted(suspects)[:6]) + (" and others" if suspects[6:] else "")
            self._claims.note(
                f"The cause is among the dependencies ({listed}), but no single one explains it."
                if together
                else f"These dependencies differ too, and could not be ruled out: {listed}."
            )
        return name, bool(together)

    def _single_out(self, suspects: list[str], cause_is_among_them: bool) -> str | None:
        if cause_is_among_them and len(suspects) > _HALVE_ABOVE:
            if self._is_cause(suspects[:1]):
                return suspects[0]
            names = suspects[1:]
            while len(names) > 1:
                halves = names[: len(names) // 2], names[len(names) // 2 :]
                names = next((half for half in halves if self._is_cause(half)), [])
            if names:
                return names[0]
        most = _MOST_SINGLES_IF_SLOW if self._state.builds_are_slow else _MOST_SINGLES
        return next((name for name in suspects[:most] if self._is_cause([name])), None)

    def _pinned(self, cell: Cell, name: str, low: str, high: str) -> dict[Cell, str]:
        """The cell with each release of a dependency that is strictly between the two."""
        try:
            known = self._state.fact(Facts.releases, name)
        except GaveUp:
            return {}
        between = (one for one in known if Version(low) < Version(one) < Version(high))
        return {cell.with_pins({name: version}): version for version in between}

    def find_boundary_of(self, name: str) -> None:
        old, new = (Version(lock[name]).public for lock in (self._old, self._new))
        # Vary it in whichever cell the exchange worked.
        reverted = self._reverted([name])
        works = self._settle(reverted) is PASS
        base = self._bad if works else self._good
        ends = (reverted, self._bad) if works else (self._good, self._advanced([name]))
        versions = {ends[0]: old, **self._pinned(base, name, old, new), ends[1]: new}
        needed_force = any(self._state.observed(cell).forced for cell in ends)
        boundary = self._bisect(name, versions, KNOWN_GOOD, trust_forced=needed_force)
        self._blame(name, versions, *(boundary or ends), can_pin=works)

    def try_new_dependency(self) -> None:
        """A dependency that only the failing cell has, if it raised and its past releases pass."""
        name = next(iter(self._on_traceback), None)
        if name is None or name in self._old or name not in self._new or name in self._bad.axes:
            return
        new = Version(self._new[name]).public
        earlier = [*self._pinned(self._bad, name, "0", new).items()]
        versions = dict([*earlier[-_RELEASES_OF_A_NEW_DEPENDENCY:], (self._bad, new)])
        if boundary := self._bisect(name, versions, 1.0, trust_forced=False):
            self._blame(name, versions, *boundary, can_pin=True)
        else:
            self._claims.note(f"The error comes from {name}, a dependency that is new here.")

    def _bisect(
        self, name: str, versions: dict[Cell, str], prior_of_no_good: float, *, trust_forced: bool
    ) -> tuple[Cell, Cell] | None:
        state = self._state
        boundary = find_boundary(
            state,
            tuple(versions),
            f"Bisecting {name}",
            prior_of_no_good=prior_of_no_good,
            known=self._rates,
            distrusted=lambda cell: (
                state.is_overruled(cell) or (not trust_forced and state.observed(cell).forced)
            ),
        )
        return (boundary.good, boundary.bad) if boundary.settled and boundary.good else None

    def _blame(
        self, name: str, versions: dict[Cell, str], good: Cell, bad: Cell, *, can_pin: bool
    ) -> None:
        state, line, version = self._state, list(versions), versions[good]
        if gap := [versions[cell] for cell in line[line.index(good) + 1 : line.index(bad)]]:
            self._claims.note(f"{name} {span(gap)} could not be judged.")
        # A pin is advised only if it was run, and if an installer would accept it.
        if can_pin and not state.observed(good).forced:
            is_avoided = is_yanked(state, name, version)
            older = self._pinned(self._bad, name, "0", version) if is_avoided else {}
            instead = replacement(state, name, reversed(older.items()), self._rates)
            pin = f"Pin {name}=={recommended(state, name, version, instead)}."
            self._claims.additions.append(Addition(workarounds=[pin]))
        self._claims.culprit = Culprit(package=name, last_good=version, first_bad=versions[bad])
        self._claims.culprit_sides = good, bad
