"""Removes a script's statements for as long as it has the same bug, and passes where it did."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from bisectrix.judge.errors import is_similar
from bisectrix.judge.masks import as_version, masked_lines, printed
from bisectrix.judge.outcomes import signature_of, whole_run
from bisectrix.judge.verdicts import BUG, PASS, Judge
from bisectrix.model.cell import Cell, Overlay, OverlayKind
from bisectrix.model.notes import joined
from bisectrix.model.symptom import (
    ChangedOutput,
    Costlier,
    Failure,
    Mismatch,
    MissingError,
    WrongOutput,
)
from bisectrix.search.bisect.state import GaveUp
from bisectrix.search.stages.change.clues import frames_of
from bisectrix.search.stages.claims import Addition
from bisectrix.search.stages.shrink import forms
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


def shrink(trials: Trials, passing: Sequence[Cell], bad: Cell) -> Addition:
    """`passing` are the last good release and the one with the fix, as far as there are such."""
    text = trials.state.observed(bad).script
    why = "With no passing release, a shorter one might fail for any reason."
    try:
        if passing and (script := shrinkable(forms.without_expected_failures(text))):
            return _Shrinking(trials, passing, bad).run(script)
        why = f"Only Python of up to {MAX_SCRIPT_LENGTH:,} characters can be." if passing else why
    except RecursionError:
        why = "It is nested too deeply."
    return Addition(notes=[f"The script was not shrunk. {why}"])


class _Shrinking:
    """A side is the failing cell, or one of the passing ones."""

    def __init__(self, trials: Trials, passing: Sequence[Cell], bad: Cell) -> None:
        self._trials, self._state, self._passing, self._bad = trials, trials.state, passing, bad
        self._symptom = trials.state.choice.symptom
        self._sides = (bad, *passing)
        self._is_session = bool(trials.state.report) and not isinstance(self._symptom, Costlier)
        self._tried: set[str] = set()
        self._shortest: str | None = None  # that plain `python` is known to show the bug with

    def run(self, script: ShrinkableScript) -> Addition:
        try:
            text = self._without_statements(script)
            text = fewer if self._keeps_the_bug(fewer := without_unused_imports(text)) else text
            if not (self._keeps_the_bug(text) and self._is_proved(text)):
                return Addition(notes=["No shorter script showed the bug reliably."])
            runs = [self._trials.runs_of(_with_script(x, text)) for x in self._sides]
            if self._is_session:
                if not (plain := self._outside_a_session(text, [one[0] for one in runs])):
                    return Addition(notes=["The shortest script needs an interactive session."])
                self._shortest = text = plain
                runs = [self._trials.runs_of(_plain(x, text)) for x in self._sides]
            failing = max(runs[0], key=lambda run: bool(signature_of(run)))
            test = self._as_test(text, runs[1][0], failing)
        except GaveUp as stop:
            cut_short = joined("The shrinking was cut short.", stop.args[0])
            return Addition(notes=[cut_short], fields={"shrunk_script": self._shortest})
        notes = [] if test else ["No pytest form of the script told the two releases apart."]
        if len(self._tried) >= _MOST_CANDIDATES:
            notes.append(f"The shrinking stopped after {_MOST_CANDIDATES} tries.")
        return Addition(notes=notes, fields={"shrunk_script": text, "shrunk_test": test})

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
        if not all(self._is_as_before(side, script) for side in self._sides):
            return False
        self._shortest = None if self._is_session else script
        return True

    def _is_as_before(self, side: Cell, script: str) -> bool:
        cell = _with_script(side, script)
        if isinstance(self._symptom, ChangedOutput):
            # The judge counts its lines from the top, and those move when a `print` is removed.
            return self._trials.ever(cell, partial(self._prints_as, side), _DOING)
        if side != self._bad:
            return self._trials.likely(cell, _DOING, expected=PASS) is PASS
        if self._trials.likely(cell, _DOING) is not BUG:
            return False
        runs = self._state.runs(cell, BUG) if isinstance(self._symptom, Failure) else []
        return all(map(self._has_the_error, runs[:1]))

    def _is_proved(self, script: str) -> bool:
        failing = _with_script(self._bad, script)
        return isinstance(self._symptom, ChangedOutput) or all(
            self._trials.contrast(_with_script(side, script), failing, _DOING)
            for side in self._passing
        )

    def _outside_a_session(self, script: str, runs: Sequence[Run]) -> str | None:
        error = isinstance(self._symptom, Failure) and self._state.judge.error_in(runs[0])
        for form in forms.outside_a_session(script, runs, error.step if error else ""):
            if self._holds_on(self._sides, form, self._ends_as_before):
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
            if self._holds_on((*self._passing, self._bad), called, is_right):
                return test
        return None

    def _holds_on(
        self, sides: Sequence[Cell], script: str, check: Callable[[Cell, Run], bool]
    ) -> bool:
        """When the script is run as plain `python` would."""
        return all(self._trials.ever(_plain(x, script), partial(check, x), _DOING) for x in sides)

    def _has_the_error(self, run: Run) -> bool:
        """With the same words, through the same lines of the packages: invalid input, for one,
        may raise those words from somewhere else."""
        for whole in self._state.runs(self._bad, BUG):
            if not (bug := self._state.judge.error_in(whole)):
                continue
            frames = frames_of(whole, bug)
            for error in whole_run(run).errors:
                is_alike = error.message == bug.message or is_similar(error.message, bug.message)
                # Where the stack runs out is chance.
                is_there = bug.name == "RecursionError" or frames_of(run, error) == frames
                if error.name == bug.name and is_alike and is_there:
                    return True
        return False

    def _prints_as(self, side: Cell, run: Run) -> bool:
        """Whether it prints a changed line that only this side did, and none of the other's."""
        assert isinstance(self._symptom, ChangedOutput)
        changed = {line for line, _ in self._symptom.positions}
        cells = side, self._passing[0] if side == self._bad else self._bad
        ours, theirs = (self._lines(cell, self._whole_run(cell)) for cell in cells)
        own, others = (
            {line for at, line in enumerate(one) if at in changed} - set(other)
            for one, other in ((ours, theirs), (theirs, ours))
        )
        now = self._lines(side, run)
        has_own = bool(own.intersection(now)) if own else bool(others) or now == ours
        return not signature_of(run) and has_own and not others.intersection(now)

    def _ends_as_before(self, side: Cell, run: Run) -> bool:
        """For a script whose statements were rewritten, so that its steps have other names."""
        match symptom := self._symptom:
            case ChangedOutput():
                return self._prints_as(side, run)
            case Failure() if side == self._bad:
                return self._has_the_error(run)
            case Failure():
                error, usual = signature_of(run), whole_run(self._whole_run(side)).errors
                is_usual = not error or error.failure.message in [one.message for one in usual]
                return is_usual and (symptom.is_about_the_message or not self._has_the_error(run))
            case WrongOutput(steps=steps):
                whole = tuple(step.model_copy(update={"step": ""}) for step in steps)
                symptom = symptom.model_copy(update={"steps": whole})
            case Mismatch():
                symptom = Mismatch(steps=("", ""))
            case MissingError(expected=expected):
                symptom = MissingError(expected=expected)
        return Judge(symptom, {}).check(side, run) is (BUG if side == self._bad else PASS)

    def _whole_run(self, side: Cell) -> Run:
        return self._state.runs(side, BUG if side == self._bad else PASS)[0]

    def _lines(self, side: Cell, run: Run) -> list[tuple[str, ...]]:
        versions = {one.partition("+")[0] for one in self._state.observed(side).versions.values()}
        return [
            tuple("" if as_version(token) in versions else token for token in line)
            for line in masked_lines(printed(run))
        ]


def _with_script(cell: Cell, script: str, kind: OverlayKind = OverlayKind.PUBLISHED) -> Cell:
    return replace(cell, patch=replace(cell.patch, script=script, overlay=Overlay(kind)))


_plain = partial(_with_script, kind=OverlayKind.PLAIN)
