"""Finds who is to blame by exchanging dependencies between a passing cell and a failing one."""

from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisectrix.model.cell import Cell
from bisectrix.model.finding import Culprit
from bisectrix.model.step import Lookup
from bisectrix.search.bugs import Sign
from bisectrix.search.edge import KNOWN_GOOD, find_edge
from bisectrix.search.inquiry import Inquiry
from bisectrix.search.posterior import Elsewhere
from bisectrix.search.signatures import signature_of

_DOING = "Exchanging dependencies"
_MOST_SINGLES, _MOST_SINGLES_IF_HEAVY = 10, 4


@dataclass(frozen=True)
class Dependency:
    culprit: Culprit
    workaround: str | None  # a pin that was run, and that an installer would accept


def blame_dependency(
    inquiry: Inquiry, good: Cell, bad: Cell, rates: Elsewhere
) -> Dependency | None:
    """None if the package itself is to blame, or if no dependency can be shown to be."""
    exchange = _Exchange(inquiry, good, bad, rates)
    name = exchange.guilty()
    return exchange.boundary_of(name) if name else None


class _Exchange:
    def __init__(self, inquiry: Inquiry, good: Cell, bad: Cell, rates: Elsewhere) -> None:
        self._inquiry, self._good, self._bad, self._rates = inquiry, good, bad, rates
        self._old, self._new = inquiry.observed(good).versions, inquiry.observed(bad).versions
        self._one_release = inquiry.value(good) == inquiry.value(bad)
        changed = [
            name
            for name, version in self._new.items()
            if self._old.get(name, version) != version and name not in bad.axes
        ]
        self._changed = sorted(changed, key=self._suspicion)

    def _suspicion(self, name: str) -> tuple[object, ...]:
        """Those that the error names come first; then the bigger the step, the sooner."""
        runs = self._inquiry.runs(self._bad, Sign.BUG)
        signature = signature_of(runs[0]) if runs else None
        modules = [str(canonicalize_name(m)) for m in signature.modules] if signature else []
        is_named = bool(signature and name.replace("-", "_") in signature.message.lower())
        old, new = Version(self._old[name]), Version(self._new[name])
        on_traceback = modules.index(name) if name in modules else len(modules)
        is_cuda_library = name.startswith("nvidia-")
        return not is_named, on_traceback, is_cuda_library, old.major == new.major, name

    def _reverted(self, names: list[str]) -> Cell:
        return self._bad.with_pins({name: self._old[name] for name in names})

    def _advanced(self, names: list[str]) -> Cell:
        return self._good.with_pins({name: self._new[name] for name in names})

    def _settle(self, cell: Cell) -> Sign | None:
        return self._inquiry.settle(cell, self._rates, _DOING)

    def _is_cause(self, names: list[str]) -> bool | None:
        """Whether the bug goes with these dependencies; None if the exchange proves nothing."""
        reverted = self._reverted(names)
        sign = self._settle(reverted)
        if sign is Sign.BUG:
            return False
        if sign is Sign.PASS and not self._inquiry.observed(reverted).forced:
            return True
        # A lock that no installer would give is believed only if the reverse exchange agrees.
        advanced = self._advanced(names)
        reverse = self._settle(advanced)
        if reverse is Sign.BUG and (
            sign is Sign.PASS or not self._inquiry.observed(advanced).forced
        ):
            return True
        return False if reverse is Sign.PASS else None

    def guilty(self) -> str | None:
        changed = self._changed
        if not changed:
            return None
        together = True if self._one_release else self._is_cause(changed)
        if together is False:
            return None
        most = _MOST_SINGLES_IF_HEAVY if self._inquiry.is_heavy else _MOST_SINGLES
        # With many suspects and a known cause, halving beats trying each.
        singles = changed[:2] if together and len(changed) > 4 else changed[:most]
        name = next((name for name in singles if self._is_cause([name])), None)
        if not name and together:
            name = self._by_halving()
            rest = changed[len(singles) : most]
            name = name or next((name for name in rest if self._is_cause([name])), None)
        if not name and not self._inquiry.cut_short:
            listed = ", ".join(sorted(changed)[:8]) + (" and others" if len(changed) > 8 else "")
            self._inquiry.notes.append(
                f"The cause is among the dependencies ({listed}), but no single one explains it."
                if together
                else f"Dependencies differ too ({listed}), and could not all be exchanged."
            )
        return name

    def _by_halving(self) -> str | None:
        names = self._changed
        while len(names) > 1:
            halves = names[: len(names) // 2], names[len(names) // 2 :]
            names = next((half for half in halves if self._is_cause(half)), [])
        return names[0] if names and self._is_cause(names) else None

    def boundary_of(self, name: str) -> Dependency:
        inquiry, old, new = self._inquiry, self._old[name], self._new[name]
        if name not in inquiry.space.releases:
            inquiry.look_up(Lookup(name))
        low, high = (Version(Version(version).public) for version in (old, new))
        between = [v for v in inquiry.space.releases.get(name, ()) if low < Version(v) < high]
        # Vary it in whichever cell the exchange worked.
        reverted = self._reverted([name])
        works = bool(inquiry.tally(reverted).passes)
        base = self._bad if works else self._good
        ends = (reverted, self._bad) if works else (self._good, self._advanced([name]))
        line = (ends[0], *(base.with_pins({name: version}) for version in between), ends[1])
        versions = dict(zip(line, [low.public, *between, high.public], strict=True))
        needed_force = any(inquiry.observed(cell).forced for cell in ends)
        edge = find_edge(
            inquiry,
            line,
            f"Bisecting {name}",
            prior_of_no_good=KNOWN_GOOD,
            elsewhere=self._rates,
            name=versions.__getitem__,
            distrusted=lambda cell: not needed_force and inquiry.observed(cell).forced,
        )
        good, bad = (edge.good, edge.bad) if edge.settled and edge.good else ends
        if gap := [versions[cell] for cell in line[line.index(good) + 1 : line.index(bad)]]:
            inquiry.notes.append(f"Releases of {name} that were not judged: {', '.join(gap)}.")
        culprit = Culprit(package=name, last_good=versions[good], first_bad=versions[bad])
        allowed = works and not inquiry.observed(good).forced
        return Dependency(culprit, f"Pin {name}=={versions[good]}." if allowed else None)
