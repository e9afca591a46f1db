"""Removes a script's statements for as long as it has the same bug, and passes where it did."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.verdicts import BUG, PASS
from bisectrix.model.cell import Cell, Overlay, OverlayKind
from bisectrix.model.notes import joined
from bisectrix.model.symptom import ChangedOutput, Costlier, Failure
from bisectrix.search.bisect.state import GaveUp
from bisectrix.search.stages.shrink import forms
from bisectrix.search.stages.shrink.likeness import Likeness
from bisectrix.search.stages.shrink.statements import (
    MAX_SCRIPT_LENGTH,
    Names,
    ShrinkableScript,
    Statement,
    shrinkable,
    within,
    without_unused_imports,
)
from bisectrix.search.stages.trials import Trials
from bisectrix_runner.contract import Run, StepKind

_DOING = "Shrinking the script"
_MOST_CANDIDATES = 200


@dataclass(frozen=True)
class ShrinkResult:
    script: str | None = None
    test: str | None = None
    notes: list[str] = field(default_factory=list)


def shrink(trials: Trials, passing: Sequence[Cell], bad: Cell) -> ShrinkResult:
    """`passing` are the last good release and the one with the fix, as far as there are such."""
    text = trials.state.observed(bad).script
    why = "With no passing release, a shorter one might fail for any reason."
    try:
        if passing and (script := shrinkable(forms.without_expected_failures(text))):
            return _Shrinking(trials, passing, bad).run(script)
        why = f"Only Python of up to {MAX_SCRIPT_LENGTH:,} characters can be." if passing else why
    except RecursionError:
        why = "It is nested too deeply."
    return ShrinkResult(notes=[f"The script was not shrunk. {why}"])


class _Shrinking:
    def __init__(self, trials: Trials, passing: Sequence[Cell], bad: Cell) -> None:
        self._trials, self._state, self._passing, self._bad = trials, trials.state, passing, bad
        self._symptom = trials.state.choice.symptom
        self._likeness = Likeness(trials.state, passing[0], bad)
        self._is_session = bool(trials.state.report) and not isinstance(self._symptom, Costlier)
        self._tried: set[str] = set()
        self._shortest: str | None = None  # that plain `python` is known to show the bug with

    def run(self, script: ShrinkableScript) -> ShrinkResult:
        try:
            text = self._without_statements(script)
            text = fewer if self._keeps_the_bug(fewer := without_unused_imports(text)) else text
            if not (self._keeps_the_bug(text) and self._is_proved(text)):
                return ShrinkResult(notes=["No shorter script showed the bug reliably."])
            runs = [
                self._trials.runs_of(_with_script(x, text)) for x in (self._bad, *self._passing)
            ]
            if self._is_session:
                if not (plain := self._outside_a_session(text, [one[0] for one in runs])):
                    return ShrinkResult(notes=["The shortest script needs an interactive session."])
                self._shortest = text = plain
                runs = [self._trials.runs_of(_plain(x, text)) for x in (self._bad, *self._passing)]
            failing = max(runs[0], key=lambda run: bool(signature_of(run)))
            test = self._as_test(text, runs[1][0], failing)
        except GaveUp as stop:
            cut_short = joined("The shrinking was cut short.", stop.args[0])
            return ShrinkResult(self._shortest, notes=[cut_short])
        notes = [] if test else ["No pytest form of the script told the two releases apart."]
        if len(self._tried) >= _MOST_CANDIDATES:
            notes.append(f"The shrinking stopped after {_MOST_CANDIDATES} tries.")
        return ShrinkResult(text, test, notes)

    def _without_statements(self, script: ShrinkableScript) -> str:
        """Ever smaller runs of statements, from the end: a name's uses go before its definition."""
        removed: frozenset[Statement] = frozenset()
        size, names = max(1, len(script.top) // 2), Names(within(script.top, removed))
        while True:
            before, top = removed, [one for one in script.top if one not in removed]
            kept = within(top, removed) if size == 1 else top
            for end in range(len(kept), 0, -size):
                if len(self._tried) >= _MOST_CANDIDATES:
                    return script.text(removed)
                some = kept[max(0, end - size) : end]
                if names.would_lack_one(Names(within(some, removed))):
                    continue
                if self._keeps_the_bug(script.text(fewer := removed.union(some))):
                    removed, names = fewer, Names(within(top, fewer))
            if size == 1 and removed == before:
                return script.text(removed)
            size = max(1, size // 2)

    def _keeps_the_bug(self, script: str) -> bool:
        needed = self._symptom.statements if isinstance(self._symptom, Failure) else ()
        original = self._state.observed(self._bad).script
        if not script.strip() or any(one in original and one not in script for one in needed):
            return False
        self._tried.add(script)
        if not all(self._is_as_before(side, script) for side in (self._bad, *self._passing)):
            return False
        self._shortest = None if self._is_session else script
        return True

    def _is_as_before(self, side: Cell, script: str) -> bool:
        cell = _with_script(side, script)
        if isinstance(self._symptom, ChangedOutput):
            # The judge counts its lines from the top, and those move when a `print` is removed.
            return self._trials.ever(cell, partial(self._likeness.prints_as, side), _DOING)
        if side != self._bad:
            return self._trials.likely(cell, _DOING, expected=PASS) is PASS
        if self._trials.likely(cell, _DOING) is not BUG:
            return False
        runs = self._state.runs(cell, BUG) if isinstance(self._symptom, Failure) else []
        return all(map(self._likeness.has_the_error, runs[:1]))

    def _is_proved(self, script: str) -> bool:
        failing = _with_script(self._bad, script)
        return isinstance(self._symptom, ChangedOutput) or all(
            self._trials.contrast(_with_script(side, script), failing, _DOING)
            for side in self._passing
        )

    def _outside_a_session(self, script: str, runs: Sequence[Run]) -> str | None:
        error = isinstance(self._symptom, Failure) and self._state.judge.error_in(runs[0])
        for form in forms.outside_a_session(script, runs, error.step if error else ""):
            if all(
                self._trials.ever(
                    _plain(side, form), partial(self._likeness.is_as_before, side), _DOING
                )
                for side in (self._bad, *self._passing)
            ):
                return form
        return None

    def _as_test(self, script: str, good: Run, bad: Run) -> str | None:
        """The first form that, when called, passes and fails where the script does."""
        if any(step.kind is StepKind.TEST for step in bad.steps):
            return forms.without_test_runner(script)
        expected = signature_of(bad)
        names = {"AssertionError", "TimeoutExpired", expected and expected.name}

        def is_right(side: Cell, run: Run) -> bool:
            error = signature_of(run)
            return bool(error and error.name in names) if side == self._bad else not error

        for test in forms.as_tests(script, self._symptom, good, bad):
            called = f"{test}\n\n{forms.TEST_NAME}()\n"
            if all(
                self._trials.ever(_plain(side, called), partial(is_right, side), _DOING)
                for side in (*self._passing, self._bad)
            ):
                return test
        return None


def _with_script(cell: Cell, script: str, kind: OverlayKind = OverlayKind.PUBLISHED) -> Cell:
    return replace(cell, patch=replace(cell.patch, script=script, overlay=Overlay(kind)))


_plain = partial(_with_script, kind=OverlayKind.PLAIN)
