"""Tells whether a shorter script still does on a release what the whole one did there."""

from bisectrix.judge.errors import is_similar
from bisectrix.judge.masks import masked_lines, printed
from bisectrix.judge.outcomes import signature_of, whole_run
from bisectrix.judge.verdicts import BUG, PASS, Judge
from bisectrix.model.cell import Cell
from bisectrix.model.symptom import ChangedOutput, Failure, Mismatch, MissingError, WrongOutput
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.change.clues import frames_of
from bisectrix_runner.contract import Run

_Lines = list[tuple[str, ...]]


class Likeness:
    """A side is the failing cell, or one of the passing ones."""

    def __init__(self, state: SearchState, good: Cell, bad: Cell) -> None:
        self._state, self._good, self._bad, self._symptom = state, good, bad, state.choice.symptom

    def has_the_error(self, run: Run) -> bool:
        """With the same words, through the same lines of the packages: invalid input, for one,
        may raise those words from somewhere else."""
        for whole in self._state.runs(self._bad, BUG):
            if not (bug := self._state.judge.error_in(whole)):
                continue
            for error in whole_run(run).errors:
                is_alike = error.message == bug.message or is_similar(error.message, bug.message)
                # Where the stack runs out is chance.
                is_there = bug.name == "RecursionError" or frames_of(run, error) == frames_of(
                    whole, bug
                )
                if error.name == bug.name and is_alike and is_there:
                    return True
        return False

    def prints_as(self, side: Cell, run: Run) -> bool:
        """Whether it prints a changed line that only this side did, and none of the other's."""
        assert isinstance(self._symptom, ChangedOutput)
        changed = {line for line, _ in self._symptom.positions}
        cells = side, self._good if side == self._bad else self._bad
        ours, theirs = (self._lines(cell, self._whole_run(cell)) for cell in cells)
        own, others = (
            {line for at, line in enumerate(one) if at in changed} - set(other)
            for one, other in ((ours, theirs), (theirs, ours))
        )
        now = self._lines(side, run)
        has_own = bool(own.intersection(now)) if own else bool(others) or now == ours
        return not signature_of(run) and has_own and not others.intersection(now)

    def is_as_before(self, side: Cell, run: Run) -> bool:
        """For a script whose statements were rewritten, so that its steps have other names."""
        match symptom := self._symptom:
            case ChangedOutput():
                return self.prints_as(side, run)
            case Failure() if side == self._bad:
                return self.has_the_error(run)
            case Failure():
                error, usual = signature_of(run), whole_run(self._whole_run(side)).errors
                is_usual = not error or error.failure.message in [one.message for one in usual]
                return is_usual and (symptom.is_about_the_message or not self.has_the_error(run))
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

    def _lines(self, side: Cell, run: Run) -> _Lines:
        versions = {one.partition("+")[0] for one in self._state.observed(side).versions.values()}
        return [
            tuple("" if token.strip("'").partition("+")[0] in versions else token for token in line)
            for line in masked_lines(printed(run))
        ]
