"""Removes a script's statements for as long as it fails on one release and passes on the other."""

from dataclasses import dataclass, field, replace

from bisectrix.judge.errors import is_similar
from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.verdicts import Detection
from bisectrix.model.cell import Cell, Overlay, OverlayKind
from bisectrix.model.symptom import ChangedOutput, Failure
from bisectrix.search.bisect.state import GaveUp
from bisectrix.search.stages.shrink.pytest_forms import TEST_NAME, forms_of
from bisectrix.search.stages.shrink.statements import (
    MAX_SCRIPT_LENGTH,
    ShrinkableScript,
    Statement,
    tree_of,
    without_unused_imports,
)
from bisectrix.search.stages.trials import Trials
from bisectrix_runner.contract import Run

_DOING = "Shrinking the script"
_MOST_CANDIDATES = 200


@dataclass(frozen=True)
class ShrinkResult:
    script: str | None = None
    test: str | None = None
    notes: list[str] = field(default_factory=list)


def shrink(trials: Trials, good: Cell | None, bad: Cell) -> ShrinkResult:
    script = trials.state.observed(bad).script
    tree = tree_of(script) if script else None
    if not tree or not good:
        why = f"Only Python of up to {MAX_SCRIPT_LENGTH:,} characters can be."
        why = why if good else "With no passing release, a shorter one might fail for any reason."
        return ShrinkResult(notes=[f"The script was not shrunk. {why}"])
    try:
        return _Shrinking(trials, good, bad).run(ShrinkableScript(script, tree))
    except RecursionError:
        return ShrinkResult(notes=["The script was not shrunk. It is nested too deeply."])


class _Shrinking:
    def __init__(self, trials: Trials, good: Cell, bad: Cell) -> None:
        self._trials, self._state, self._good, self._bad = trials, trials.state, good, bad
        self._symptom = trials.state.choice.symptom
        self._passing_run = trials.state.runs(good, Detection.PASS)[0]
        self._failing_run = trials.state.runs(bad, Detection.BUG)[0]
        self._tried: set[str] = set()
        self._shortest: str | None = None

    def run(self, script: ShrinkableScript) -> ShrinkResult:
        try:
            text = self._without_statements(script)
            text = fewer if self._keeps_the_bug(fewer := without_unused_imports(text)) else text
            if not (self._keeps_the_bug(text) and self._is_proved(text)):
                return ShrinkResult(notes=["No shorter script showed the bug reliably."])
            test = self._as_test(text)
        except GaveUp as reason:
            return ShrinkResult(self._shortest, notes=[f"The shrinking was cut short. {reason}"])
        notes = [] if test else ["No pytest form of the script told the two releases apart."]
        if len(self._tried) >= _MOST_CANDIDATES:
            notes.append(f"The shrinking stopped after {_MOST_CANDIDATES} tries.")
        return ShrinkResult(text, test, notes)

    def _without_statements(self, script: ShrinkableScript) -> str:
        """Ever smaller runs of statements, from the end: a name's uses go before its definition."""
        removed: frozenset[Statement] = frozenset()
        size = max(1, len(script.top) // 2)
        while True:
            before = removed
            kept = (
                script.kept(removed) if size == 1 else [x for x in script.top if x not in removed]
            )
            for end in range(len(kept), 0, -size):
                fewer = removed | set(kept[max(0, end - size) : end])
                if not script.lacks_a_name(fewer) and self._keeps_the_bug(script.text(fewer)):
                    removed = fewer
            if size == 1 and removed == before:
                return script.text(removed)
            size = max(1, size // 2)

    def _keeps_the_bug(self, script: str) -> bool:
        needed = self._symptom.statements if isinstance(self._symptom, Failure) else ()
        original = self._state.observed(self._bad).script
        if not script.strip() or any(one in original and one not in script for one in needed):
            return False
        if script not in self._tried and len(self._tried) >= _MOST_CANDIDATES:
            return False
        self._tried.add(script)
        if not (self._is_as_before(self._bad, script) and self._is_as_before(self._good, script)):
            return False
        self._shortest = script
        return True

    def _is_as_before(self, side: Cell, script: str) -> bool:
        cell, is_bad = _with_script(side, script), side == self._bad
        if isinstance(self._symptom, ChangedOutput):
            # Its detector counts lines from the top, and those move when a `print` is removed.
            self._trials.once(cell, _DOING)
            runs = self._state.observed(cell).runs
            return bool(runs) and self._prints_as(runs[0], is_bad)
        if self._trials.likely(cell, _DOING) is not (Detection.BUG if is_bad else Detection.PASS):
            return False
        if not (is_bad and isinstance(self._symptom, Failure)):
            return True
        # A release may reword an error, but a shorter script that gets other words has another bug.
        runs = (self._failing_run, *self._state.runs(cell, Detection.BUG)[:1])
        messages = [signature.message for signature in map(signature_of, runs) if signature]
        return messages[0] == messages[-1] or is_similar(messages[0], messages[-1])

    def _prints_as(self, run: Run, is_bad: bool) -> bool:
        """Whether it prints a line that only this side did, and none that only the other did."""
        ours, theirs, now = (
            set(one.stdout.splitlines()) for one in (self._failing_run, self._passing_run, run)
        )
        ours, theirs = (ours, theirs) if is_bad else (theirs, ours)
        has_own = bool(now & (ours - theirs)) or ours <= theirs
        return not signature_of(run) and has_own and not now & (theirs - ours)

    def _is_proved(self, script: str) -> bool:
        cells = _with_script(self._good, script), _with_script(self._bad, script)
        return isinstance(self._symptom, ChangedOutput) or self._trials.contrast(*cells, _DOING)

    def _as_test(self, script: str) -> str | None:
        """The first form that passes on the good release and fails on the bad one, when called."""
        good, bad = (
            self._state.observed(_with_script(x, script)).runs for x in (self._good, self._bad)
        )
        failing = max(bad, key=lambda run: bool(signature_of(run)))
        expected = signature_of(failing)
        names = {"AssertionError", "TimeoutExpired", expected and expected.name}
        for test in forms_of(script, self._symptom, good[0], failing):
            called = f"{test}\n\n{TEST_NAME}()\n"
            if self._trials.ever(
                _with_script(self._good, called), lambda run: not signature_of(run), _DOING
            ) and self._trials.ever(
                _with_script(self._bad, called),
                lambda run: bool((found := signature_of(run)) and found.name in names),
                _DOING,
            ):
                return test
        return None


def _with_script(cell: Cell, script: str) -> Cell:
    patch = replace(cell.patch, script=script, overlay=Overlay(OverlayKind.PUBLISHED))
    return replace(cell, patch=patch)
