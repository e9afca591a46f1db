"""What the runs allow a finding to claim. Each claim has its own runs, and its own doubts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse, takewhile
from typing import Any

from bisectrix.judge.doubts import Seen, doubts_about
from bisectrix.judge.verdicts import BUG, OTHER, PASS
from bisectrix.model.cell import Cell, Dependencies
from bisectrix.model.finding import Culprit, Doubt, Kind
from bisectrix.search.bisect.confirm import confirm_boundary
from bisectrix.search.bisect.spread import spread
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.bug_range import BugRange, find_bug_range

_RELEASES_TO_COMPARE = 3


@dataclass(frozen=True)
class Addition:
    """What a stage adds to the finding."""

    summary: str = ""  # a sentence
    notes: Sequence[str] = ()
    workarounds: Sequence[str] = ()
    conditions: Mapping[str, list[str]] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)  # any others of Finding


@dataclass
class Claims:
    """The cells on either side of the bug. The later stages fill in the rest."""

    bug_range: BugRange
    bad: Cell
    # The last good release, or the same release with the dependencies of its day.
    good: Cell | None = None
    fixed: Cell | None = None  # the first release with the fix
    doubts: Sequence[Doubt] = ()
    is_withheld: bool = False  # the bug was seen, but neither its start nor its fix is settled
    skips_start: bool = False
    # The values with the bug and those without it, on each axis on which some value passes.
    fails_with: dict[str, list[str]] = field(default_factory=dict)
    passes_with: dict[str, list[str]] = field(default_factory=dict)
    culprit: Culprit | None = None  # None if it is among several, or was not looked for
    culprit_sides: tuple[Cell, Cell] | None = None  # a dependency's last good and first bad release
    instead: dict[str, str] = field(default_factory=dict)  # what to use for a yanked release
    additions: list[Addition] = field(default_factory=list)

    @property
    def passing(self) -> Cell | None:
        return self.good or self.fixed

    def note(self, sentence: str) -> None:
        self.additions.append(Addition(notes=[sentence]))

    def doubt(self, claim: str) -> str | None:
        return next((one.why for one in self.doubts if one.claim == claim), None)

    @property
    def kind(self) -> Kind:
        if self.is_withheld:
            return Kind.INCONCLUSIVE
        if not self.bug_range.main.start:
            return Kind.REPRODUCED if self.skips_start else Kind.DEPENDENCY
        if self.good:
            return Kind.REGRESSION
        is_everywhere = self.bug_range.python_contrast or not self.fixed
        return Kind.ENVIRONMENT if self.fails_with and is_everywhere else Kind.NEVER_WORKED


def claims_on_releases(state: SearchState, bug_range: BugRange) -> Claims:
    start, end = bug_range.main.start, bug_range.main.end
    sides: tuple[Cell | None, Cell] | None = None
    if not start:
        sides = _today_and_its_day(state, bug_range)
    elif start.settled and not (
        start in bug_range.confounded or unrun_good_claim(state, bug_range)
    ):
        sides = start.good, start.bad
    if not sides:
        return Claims(bug_range, bug_range.failing[0], is_withheld=True)
    good, bad = sides
    if passing := good or (end and end.good):
        # In turn, so that chance and a machine's changing load fall on both alike.
        pair = [cell for cell in (passing, bad) if state.can_run(cell)]
        if any(len(state.observed(cell).runs) < state.choice.runs_to_compare for cell in pair):
            state.ask(pair, "Comparing a passing and a failing release")
    return _less_what_is_doubted(state, bug_range, good, bad)


def claims_on_the_fix_alone(state: SearchState) -> Claims | None:
    """The short search of a sweep: whether the newest release has the bug, and if not, its fix.

    None if the whole search is needed: the bug comes and goes, or there are doubts, which the
    releases before the bug may dispel.
    """
    line = state.space.line
    if state.lines.bad is None:
        # What the newest release does may be what the reporter wants. Older ones can show that.
        spread(state, line, _RELEASES_TO_COMPARE, "Comparing some releases")
    found = find_bug_range(state, line, with_start=False)
    end, failing = found.main.end, [cell for cell in found.line if state.tally(cell).failures]
    is_settled = end and end.settled and not (found.confounded or found.python_contrast)
    if not is_settled or failing != list(found.failing):
        return None
    state.ensure(failing[-1:], 2, "Checking that the failure comes again")
    claims = _less_what_is_doubted(state, found, None, failing[0])
    return None if claims.doubts else replace(claims, skips_start=True)


def unrun_good_claim(state: SearchState, bug_range: BugRange) -> Cell | None:
    """The reported good release, if it cannot be run and no other release passes before the bug."""
    start = bug_range.main.start
    untested = start.untested if start and not start.good else ()
    claimed = (cell for cell in untested if state.value(cell) == state.space.good)
    return next((cell for cell in claimed if state.observed(cell).hole), None)


def _today_and_its_day(state: SearchState, bug_range: BugRange) -> tuple[Cell, Cell] | None:
    claimed = [cell for cell in bug_range.failing if state.value(cell) == state.space.bad]
    for bad in filterfalse(state.is_overruled, [*claimed, *bug_range.failing[::-1]]):
        state.ensure([bad], 3, "Trying today's dependencies")
        good = replace(bad, dependencies=Dependencies.OF_THE_DAY)
        result = state.settle(
            good, bug_range.known_runs, "Trying the dependencies of its release date"
        )
        if result is PASS and confirm_boundary(state, good, bad):
            return good, bad
    return None


def _less_what_is_doubted(
    state: SearchState, bug_range: BugRange, good: Cell | None, bad: Cell
) -> Claims:
    end, line = bug_range.main.end, bug_range.line
    # A fix that coincides with a change of Python is not claimed.
    fixed = end.good if end and end.settled and end not in bug_range.confounded else None
    low = line.index(bad) if bad in line else 0
    high = line.index(end.bad if end else bug_range.failing[-1]) + 1
    # Beyond another window of the bug, a release says nothing about this one's edges.
    before, inside, after = (
        [one for cell in cells if (one := _seen(state, cell))]
        for cells in (line[:low][::-1], line[low:high], line[high:] if end else ())
    )
    before, after = ([*takewhile(lambda one: one.found is not BUG, s)] for s in (before, after))
    doubts = doubts_about(state.judge, before, inside, after, state.has_a_pass)
    if state.space.left_out and state.choice.is_unquoted_failure and not state.has_a_pass:
        not_as_sent = "No release passes, but the script was not run as it was sent."
        doubts.append(Doubt(claim="bug", why=f"{not_as_sent} {state.space.left_out}"))
    doubted = {one.claim for one in doubts}
    if "fix" not in doubted and (why := _why_the_fix_is_unknown(state, bug_range)):
        doubts.append(Doubt(claim="fix", why=why))
    if any(map(state.is_overruled, (good, fixed))):
        doubts, doubted = [], set()
    good = None if "start" in doubted else good
    says_nothing = "fix" in doubted and not good and state.reading and bug_range.main.start
    if "bug" in doubted or says_nothing:
        return Claims(bug_range, bug_range.failing[0], doubts=doubts, is_withheld=True)
    return Claims(bug_range, bad, good, None if "fix" in doubted else fixed, doubts)


def _why_the_fix_is_unknown(state: SearchState, bug_range: BugRange) -> str | None:
    end = bug_range.main.end
    if end and end.good and end in bug_range.confounded:
        return f"{state.value(end.good)} passes, but on another Python, which may be the reason."
    return "The search for a fix was not finished." if end and not end.settled else None


def _seen(state: SearchState, cell: Cell) -> Seen | None:
    position, lines = state.lines.position(cell), state.lines
    for found in (BUG, PASS, OTHER):
        if runs := state.runs(cell, found):
            if state.is_overruled(cell):
                tally = state.tally(cell)
                found = BUG if tally.failures else PASS if tally.passes else OTHER
            return Seen(
                state.value(cell), found, runs[0], position == lines.bad, position == lines.good
            )
    return None
