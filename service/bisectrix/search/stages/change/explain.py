"""Goes from a boundary between releases to its change, and says what was proved and what not."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from bisectrix.judge.verdicts import BUG, OTHER, PASS
from bisectrix.model.cell import OverlayKind
from bisectrix.model.facts import FORMERLY, Facts, WheelPair
from bisectrix.model.finding import Change
from bisectrix.model.notes import joined
from bisectrix.search.bisect.state import GaveUp
from bisectrix.search.stages.change.clues import native_names
from bisectrix.search.stages.change.commits import CommitResult, CommitSearch
from bisectrix.search.stages.change.parts import PartsResult, PartsSearch
from bisectrix.search.stages.change.smallest import Parts
from bisectrix.search.stages.change.transition import Transition, tags_of, wheels_of
from bisectrix.search.stages.trials import Trials


class ChangeResult(NamedTuple):
    change: Change | None = None
    notes: Sequence[str] = ()
    why_no_commit: str = ""


def notes_on_changes(change: ChangeResult, fix: ChangeResult) -> list[str]:
    reasons = {"the bug": change.why_no_commit, "the fix": fix.why_no_commit}
    if change.why_no_commit == fix.why_no_commit:
        reasons = {"the bug or its fix": change.why_no_commit}
    unnamed = [joined(f"No commit is named for {x}.", why) for x, why in reasons.items() if why]
    return [*change.notes, *fix.notes, *unnamed]


def find_change(
    trials: Trials,
    transition: Transition,
    guess: Callable[[], Parts] = tuple,
    nightlies: WheelPair | None = None,
) -> ChangeResult:
    """`nightlies` are the two pre-releases at the same boundary, if they are known."""
    return _Explanation(trials, transition).run(guess, nightlies)


class _Explanation:
    """Each step may give up, and what the steps before it found stands."""

    def __init__(self, trials: Trials, transition: Transition) -> None:
        self._trials, self._transition, self._pair = trials, transition, transition.pair
        self._change = Change(package=self._pair.package, old=transition.old, new=transition.new)
        self._bug_run = trials.state.runs(transition.bad, BUG)[0]
        self._commits = CommitSearch(trials, transition)
        self._tags = tags_of(trials.state, self._pair)

    def run(self, guess: Callable[[], Parts], nightlies: WheelPair | None) -> ChangeResult:
        change, transition = self._change, self._transition
        subject, search, found = "the fix" if transition.is_fix else "the bug", None, PartsResult()
        try:
            if not self._pair.tip:  # a branch has no wheel to swap code with
                search = PartsSearch(self._trials, transition)
                found = search.find(guess)
                self._describe(found, search)
        except GaveUp as stop:
            ended = joined(f"The search for {subject}'s function ended.", stop.args[0])
            return ChangeResult(notes=[ended])
        with suppress(GaveUp):
            if nightlies:
                change.commit_range = tags_of(self._trials.state, nightlies).ends()
        try:
            why_no_commit = self._find_commit(found, search)
        except GaveUp as stop:
            why_no_commit = stop.args[0]
        notes = []
        if search and not (change.functions or change.is_compiled or change.commit):
            notes.append(
                f"No small set of functions or files of {change.package} explains {subject} "
                f"when swapped between {transition.old} and {transition.new}."
            )
        is_known = change.model_dump(exclude={"package", "old", "new"}, exclude_defaults=True)
        return ChangeResult(change if is_known else None, notes, why_no_commit)

    def _describe(self, found: PartsResult, search: PartsSearch) -> None:
        change, old, new = self._change, self._transition.old, self._transition.new
        bad, good = (old, new) if self._transition.is_fix else (new, old)
        change.is_compiled = found.is_compiled
        if found.parts:
            self._name(found.parts)
            fixes = f"Putting {good}'s version of this code into {bad} fixes the bug."
            brings = f"Putting {bad}'s version of this code into {good} brings the bug."
            proofs = {
                (PASS, BUG): f"{fixes} The reverse brings it into {good}.",
                (PASS, PASS): f"{fixes} The reverse is not enough to bring it into {good}.",
                (PASS, OTHER): f"{fixes} The reverse gives a different error.",
                (OTHER, BUG): f"{brings} The reverse gives a different error.",
            }
            change.proof.append(proofs[found.in_bad_release, found.in_good_release])
        elif found.is_compiled:
            change.proof.append(
                f"The Python files do not explain it: {bad} fails with those of {good}."
            )
        else:
            change.suspect_functions = list(search.suspects)
        if found.may_be_compiled and search.trace.libraries:
            change.native_frame = search.trace.native_frame
            change.suspect_library = None if found.parts else search.trace.libraries[0]

    def _name(self, parts: Parts, commit: str = "") -> None:
        change, error = self._change, self._trials.state.judge.reason(self._bug_run)
        change.functions, change.diff = [part.partition(FORMERLY)[0] for part in parts], ""
        with suppress(GaveUp):
            if commit:
                change.diff = self._tags.diff(commit, parts, error)
            else:
                change.diff = wheels_of(self._trials.state, self._pair).diff(parts, error)

    def _find_commit(self, found: PartsResult, search: PartsSearch | None) -> str:
        """Gives the reason if none is found."""
        change, result = self._change, CommitResult()
        is_built = self._pair.new.patch.overlay.kind is OverlayKind.OWN_BUILD
        if not (found.is_compiled or is_built):
            result = self._commits.without_building(found.parts, search.hints() if search else ())
        if search and (found.is_compiled or change.suspect_library) and not result.sha:
            error, span = self._trials.state.judge.error_in(self._bug_run), change.commit_range
            names = native_names([*search.traced_runs, self._bug_run])
            within = f"{span.after}..{span.up_to}" if span else None
            message = error.message if error else ""
            with suppress(GaveUp):
                script = self._trials.state.fact(Facts.script)
                change.suspects = self._tags.suspects(names, message, script, within)
        if (found.may_be_compiled or is_built) and not result.sha:
            built = self._commits.by_building()
            result = result if result.suspects and not (built.sha or change.suspects) else built
        if shas := (result.sha,) if result.sha else result.suspects:
            change.suspects = self._tags.commits(shas)
        if result.sha:
            change.commit, change.suspects, change.suspect_functions = change.suspects[0], [], []
            change.proof.append(result.proof)
            if not result.is_built:
                self._keep_to_commit(result.sha, found.parts)
        return result.why_not

    def _keep_to_commit(self, sha: str, parts: Parts) -> None:
        """A function that the commit leaves alone only leads to the one that it changed."""
        own: Parts = ()
        with suppress(GaveUp):
            own = self._commits.parts_of(sha, parts)
        if own != parts:
            self._name(own, sha)
            del self._change.proof[:-1]
            if own:
                self._change.proof.append("The commit's change to this code is enough by itself.")
