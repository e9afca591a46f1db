"""Goes from a boundary between releases to its change, and says what was proved and what not."""

from contextlib import suppress
from dataclasses import dataclass, field

from bisectrix.judge.verdicts import Detection
from bisectrix.model.facts import Facts, WheelPair
from bisectrix.model.finding import Change
from bisectrix.search.bisect.state import GaveUp
from bisectrix.search.stages.change.clues import native_names
from bisectrix.search.stages.change.commits import CommitResult, CommitSearch
from bisectrix.search.stages.change.parts import PartsResult, PartsSearch, Transition
from bisectrix.search.stages.trials import Trials


@dataclass(frozen=True)
class ChangeResult:
    change: Change | None = None
    notes: list[str] = field(default_factory=list)
    why_no_commit: str = ""


def find_change(
    trials: Trials,
    transition: Transition,
    guess: tuple[str, ...] = (),
    nightlies: WheelPair | None = None,
) -> ChangeResult:
    """`nightlies` are the two pre-releases at the same boundary, if they are known."""
    return _Explanation(trials, transition).run(guess, nightlies)


class _Explanation:
    """Each step may give up, and what the steps before it found stands."""

    def __init__(self, trials: Trials, transition: Transition) -> None:
        self._trials, self._transition, self._pair = trials, transition, transition.pair
        self._change = Change(package=self._pair.package, old=transition.old, new=transition.new)
        self._subject = "the fix" if transition.is_fix else "the bug"
        self._bug_run = trials.state.runs(transition.bad, Detection.BUG)[0]
        self._notes: list[str] = []

    def run(self, guess: tuple[str, ...], nightlies: WheelPair | None) -> ChangeResult:
        change = self._change
        try:
            search = PartsSearch(self._trials, self._transition)
            found = search.find(guess)
        except GaveUp as reason:
            return ChangeResult(
                notes=[f"The search for {self._subject}'s function ended. {reason}"]
            )
        self._describe(found, search)
        try:
            if nightlies:
                with suppress(GaveUp):
                    change.commit_range = self._trials.fact(Facts.nightly_commits, nightlies)
            why_no_commit = self._find_commit(found, search)
        except GaveUp as reason:
            why_no_commit = str(reason)
        known = (change.functions, change.commit, change.suspects, change.commit_range)
        is_known = any(known) or change.is_compiled or change.suspect_library
        return ChangeResult(change if is_known else None, self._notes, why_no_commit)

    def _describe(self, found: PartsResult, search: PartsSearch) -> None:
        change, old, new = self._change, self._transition.old, self._transition.new
        bad, good = (old, new) if self._transition.is_fix else (new, old)
        change.functions, change.is_compiled = list(found.parts), found.is_compiled
        if found.parts:
            with suppress(GaveUp):
                error = self._trials.state.judge.reason(self._bug_run)
                change.diff = self._trials.fact(Facts.diff, self._pair, found.parts, error)
            reverse = {
                Detection.BUG: f", and {good} has the bug with that of {bad}.",
                Detection.PASS: f". The reverse is not enough to give {good} the bug.",
                Detection.OTHER: ". The reverse cannot be run by itself.",
            }
            passes = f"{bad} passes with this code of {good}"
            change.proof.append(passes + reverse[found.in_good_release])
        elif found.is_compiled:
            change.proof.append(
                f"The Python files do not explain it: {bad} fails with those of {good}."
            )
        else:
            self._notes.append(
                f"No small set of functions or files of {change.package} explains {self._subject} "
                f"when swapped between {old} and {new}."
                + " It may be in compiled code."
                * found.may_be_compiled
            )
        if found.may_be_compiled and not found.parts and search.trace.libraries:
            change.suspect_library = search.trace.libraries[0]

    def _find_commit(self, found: PartsResult, search: PartsSearch) -> str:
        """Gives the reason if none is found."""
        change, commits = self._change, CommitSearch(self._trials, self._transition)
        result = CommitResult()
        if not found.is_compiled:
            result = commits.without_building(found.parts, found.may_be_compiled)
        if found.may_be_compiled and not result.sha:
            signature, span = self._trials.state.judge.error_in(self._bug_run), change.commit_range
            names = native_names([*search.traced_runs, self._bug_run])
            message, within = (
                signature.message if signature else "",
                span and (span.after, span.up_to),
            )
            with suppress(GaveUp):
                suspects = self._trials.fact(
                    Facts.suspects, self._pair, names, message, within or None
                )
                change.suspects = list(suspects)
            result = commits.by_building()
        if shas := (result.sha,) if result.sha else result.suspects:
            change.suspects = list(self._trials.fact(Facts.commits, self._pair, shas))
        if result.sha:
            change.commit, change.suspects = change.suspects[0], []
            change.proof.append(result.proof)
        return result.why_not
