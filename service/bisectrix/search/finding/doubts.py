"""Reasons to think that a bug which was found is not the reported one, or has another boundary.

Each check is one way in which an answer to a report has gone wrong. Any doubt withholds the answer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from bisectrix.detect.detector import Detection
from bisectrix.judge.quoted_output import (
    Match,
    has_same_result,
    has_same_words,
    is_reworded_in,
    match_of,
    statements_that_differ,
)
from bisectrix.judge.reported_error import words_of
from bisectrix.judge.setup_failures import NO_TIME
from bisectrix.judge.signatures import Signature, signature_of
from bisectrix.model.cell import Cell
from bisectrix.model.reading import GUESS, QuoteKind
from bisectrix.model.symptom import ChangedOutput, Failure, MissingError, WrongOutput
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.finding.unreproduced import Fields
from bisectrix.search.symptom.outputs import compare_outputs
from bisectrix.search.wording import setting, span
from bisectrix_runner.contract import Run

ASK_WHAT_HAPPENS = "What does the script print or raise for you, and what did you expect?"
ASK_FOR_SCRIPT = "Could you post a complete script that shows it, with the output that you get?"
_ASK_FOR_EXPECTED = "What exactly should the script print?"
_ASK_FOR_RELEASE = "On which release do you see it, and did any earlier one work?"


class Doubt(NamedTuple):
    why: str
    question: str | None = None


@dataclass(frozen=True)
class _Answer:
    """A finding, and the cells of the main line that were run for it, oldest first."""

    state: SearchState
    fields: Fields
    cells: list[Cell]

    @property
    def failing(self) -> list[Cell]:
        return [cell for cell in self.cells if self.state.tally(cell).failures]

    @property
    def passing(self) -> list[Cell]:
        return [cell for cell in self.cells if self.state.tally(cell).passes]

    @property
    def has_pass(self) -> bool:
        return any(self.state.tally(cell).passes for cell in self.state.evidence)

    @property
    def is_quoted(self) -> bool:
        return bool(self.state.quote or self.state.space.criteria.is_given)

    @property
    def is_guess(self) -> bool:
        return self.state.reading is not None and self.state.reading.certainty < GUESS

    @property
    def where(self) -> str:
        values = [*map(self.state.value, self.failing)]
        return setting(self.state.space.over, [span(values)]) if values else "today's dependencies"

    @property
    def before(self) -> Cell | None:
        """The cell next to the bug on the older side, however it was judged."""
        at = self.cells.index(self.failing[0]) if self.failing else 0
        return self.cells[at - 1] if at else None

    @property
    def after(self) -> list[Cell]:
        return self.cells[self.cells.index(self.failing[-1]) + 1 :] if self.failing else []

    def is_claimed_good(self, cell: Cell) -> bool:
        """Or lies between the release that the report calls good and the bug."""
        good, line = self.state.lines.good, self.state.space.line
        return good is not None and good <= line.index(cell) and line[good] in self.passing

    def run(self, cell: Cell) -> Run:
        return (self.state.runs(cell, Detection.BUG) or self.state.observed(cell).runs)[0]

    def signature(self, cell: Cell) -> Signature | None:
        return signature_of(self.run(cell))


def doubt_about(state: SearchState, fields: Fields) -> Doubt | None:
    answer = _Answer(state, fields, [c for c in state.space.line if state.observed(c).runs])
    return next(filter(None, (check(answer) for check in _CHECKS)), None)


def _unlabelled_change(answer: _Answer) -> Doubt | None:
    """With nothing quoted, only the report's releases say which output is the wrong one."""
    state = answer.state
    if answer.is_quoted or not isinstance(state.choice.symptom, ChangedOutput):
        return None
    if state.lines.bad is not None and state.reporters_cell in answer.failing:
        if answer.before and answer.is_claimed_good(answer.before):
            return None
        kinds = compare_outputs(state.lines, state.lines.tried_cells(state.evidence)).kinds
        runs = [answer.run(cell) for cell in (state.reporters_cell, *answer.after[:1])]
        # How an object prints itself, as in <Axes: >, changes for reasons of its own.
        is_form = has_same_words(runs[0], runs[-1], "") or "<" in runs[0].stdout
        if kinds == 2 and answer.fields["fixed_in"] and not is_form:
            return None
    said = f"The output is different on {answer.where}, but the report does not say which is right."
    return Doubt(said, ASK_WHAT_HAPPENS)


def _unlabelled_failure(answer: _Answer) -> Doubt | None:
    """With at most its type quoted, a failure may be the script's own mistake or a newer API."""
    state, symptom = answer.state, answer.state.choice.symptom
    error = state.space.criteria.reported_error
    if not isinstance(symptom, Failure) or (answer.is_quoted and (not error or " " in error)):
        return None
    shown = [cell for cell in state.evidence if state.tally(cell).failures]
    signature = answer.signature(shown[0])
    if error:
        is_theirs = not (signature and signature.missing_name and not signature.function)
        is_theirs = is_theirs or bool(answer.fields.get("last_good"))
    elif state.lines.bad is None:
        is_theirs = bool(answer.failing) and not _lacks_something(signature)
        is_theirs = is_theirs and (not answer.is_guess or symptom.name == "AssertionError")
    else:
        is_theirs = state.value(state.reporters_cell) in map(state.value, shown)
    if is_theirs and (error or answer.has_pass or symptom.name == "AssertionError"):
        return None
    said = f"The script fails with {answer.where}, but that may not be what the report is about."
    return Doubt(said, ASK_WHAT_HAPPENS)


def _our_own_lack(answer: _Answer) -> Doubt | None:
    """A sandbox has no network and none of the reporter's files, whatever error they quote."""
    signature = answer.signature(answer.failing[0]) if answer.failing else None
    setup = signature and signature.setup
    if answer.has_pass or answer.state.space.criteria.is_given or setup in (None, NO_TIME):
        return None
    return Doubt(f"The script fails on {answer.where}, but perhaps only here.", ASK_FOR_SCRIPT)


def _guess_that_tells_nothing(answer: _Answer) -> Doubt | None:
    if answer.is_guess and not answer.has_pass and not answer.after:
        said = f"The script does the same on {answer.where}, and that may not be the reported bug."
        return Doubt(said, _ASK_FOR_EXPECTED if answer.is_quoted else ASK_FOR_SCRIPT)
    return None


def _guess_on_the_wrong_side(answer: _Answer) -> Doubt | None:
    """What only the newest releases do may be the fix, unless the reporter's release does it."""
    state = answer.state
    is_cost = state.quote and state.quote.kind in (QuoteKind.SLOWDOWN, QuoteKind.MEMORY)
    named = [state.space.line[n] for n in state.lines.named if n != state.lines.good]
    if not (answer.is_guess or is_cost) or any(cell in answer.failing for cell in named):
        return None
    is_denied = state.lines.bad is not None and state.reporters_cell in answer.passing
    if is_denied or not (answer.fields["fixed_in"] or is_cost):
        said = f"Something shows on {answer.where}, but it may not be the reported bug."
        return Doubt(said, _ASK_FOR_RELEASE)
    return None


def _later_releases_fail_otherwise(answer: _Answer) -> Doubt | None:
    """A fix may be a clear error in place of a crash or a wrong result."""
    later = answer.after
    if not later or any(cell in answer.passing for cell in later):
        return None
    if answer.has_pass and _lacks_something(answer.signature(later[0])):
        return None
    names = span([*map(answer.state.value, later)])
    return Doubt(
        f"The bug shows on {answer.where}. Whether it is fixed is not known: on {names} the script "
        "goes wrong in another way."
    )


def _failure_next_to_the_bug(answer: _Answer) -> Doubt | None:
    """Between a pass and the bug, another error may be an earlier form of the same bug."""
    cell = answer.before
    if not cell or cell in answer.passing or not answer.fields.get("last_good"):
        return None
    signature = answer.signature(cell)
    if signature and (signature.is_at_import or _lacks_something(signature)):
        return None
    release = answer.state.value(cell)
    return Doubt(
        f"The bug shows on {answer.where}, and {answer.fields['last_good']} passes. It may "
        f"start in {release}, which goes wrong in another way."
    )


def _something_else_changes(answer: _Answer) -> Doubt | None:
    """If every release has the quote and yet they differ, the fix may be in what differs."""
    state, symptom = answer.state, answer.state.choice.symptom
    if answer.has_pass or len(answer.failing) < 2 or not state.quote:
        return None
    first, last = answer.run(answer.failing[0]), answer.run(answer.failing[-1])
    if isinstance(symptom, Failure):
        words = [words_of(getattr(signature_of(run), "message", "")) for run in (first, last)]
        differs = words[0] != words[1]
    elif isinstance(symptom, WrongOutput | MissingError):
        tried = [t for t in state.lines.tried_cells(state.evidence) if t.cell in answer.failing]
        is_warned = "Warning" in last.stderr and "Warning" not in first.stderr
        differs = compare_outputs(state.lines, tried).kinds > 1
        differs = differs or (is_warned and isinstance(symptom, MissingError))
    else:
        return None
    said = f"What the report quotes shows on {answer.where}, but the rest of the output changes."
    return Doubt(said, _ASK_FOR_EXPECTED) if differs else None


def _third_output(answer: _Answer) -> Doubt | None:
    """An output that is not the quoted one may be wrong too, or the same one in another form."""
    symptom, quote = answer.state.choice.symptom, answer.state.quote
    if not isinstance(symptom, WrongOutput) or not quote or not answer.failing:
        return None
    quoted = quote.actual or quote.expected
    fixed = [answer.run(cell) for cell in answer.after if cell in answer.passing][-1:]
    for cell, bad in ((answer.before, 0), (next(iter(answer.after), None), -1)):
        if not cell or (cell not in answer.passing and answer.signature(cell)):
            continue
        run, is_pass = answer.run(cell), cell in answer.passing
        if is_pass and match_of(run, quote.expected) >= Match.SPACING:
            continue
        is_like_fix = all(has_same_result(run, other, quoted) for other in fixed)
        if not is_pass:
            is_unclear = bool(fixed) and has_same_words(run, fixed[0], quoted)
        elif (
            has_same_words(run, answer.run(answer.failing[bad]), quoted)
            or match_of(run, quote.actual)
            or is_reworded_in(run, quote.actual)
        ):
            is_unclear = not (quote.is_about_form and is_like_fix)
        else:
            is_unclear = not is_like_fix and not (bad == 0 and answer.is_claimed_good(cell))
        if is_unclear:
            release = answer.state.value(cell)
            return Doubt(
                f"The quoted output shows on {answer.where}. {release} prints something else, "
                "which may be right or wrong.",
                _ASK_FOR_EXPECTED,
            )
    return None


def _outputs_change_one_by_one(answer: _Answer) -> Doubt | None:
    """Of several outputs in a session, the first to change need not be the reported one."""
    quote, later = answer.state.quote, [cell for cell in answer.after if cell in answer.passing]
    if not isinstance(answer.state.choice.symptom, WrongOutput) or not quote or not later:
        return None
    bad = answer.run(answer.failing[-1])
    first, last = (statements_that_differ(answer.run(later[n]), bad, quote.actual) for n in (0, -1))
    if first >= last:
        return None
    said = f"The quoted outputs show on {answer.where}, and they change in different releases."
    return Doubt(said, "Which output is the wrong one, and what should it be?")


def _unrelated_error_as_the_missing_one(answer: _Answer) -> Doubt | None:
    """An old release may refuse the code for another reason than the one that the fix gives."""
    symptom, cell = answer.state.choice.symptom, answer.before
    if not isinstance(symptom, MissingError):
        return None
    script = answer.state.reading.script if answer.state.reading else ""
    errors = [one for one in map(answer.signature, answer.passing) if one]
    is_early = any(
        one.statements and script.rfind(one.statements[0]) < len(script.rsplit("\n", 6)[0])
        for one in errors
        if script.count("\n") > 6 and not symptom.expected
    )
    is_mixed = cell in answer.passing and len({(e.name, e.statements) for e in errors}) > 1
    if is_early or is_mixed or any(one.is_at_import for one in errors):
        said = f"No error is raised on {answer.where}, but that of other releases may be unrelated."
        return Doubt(said, "Which error should it raise?")
    return None


def _lacks_something(signature: Signature | None) -> bool:
    return bool(signature and (signature.setup or signature.missing_name))


_CHECKS: tuple[Callable[[_Answer], Doubt | None], ...] = (
    _unlabelled_change,
    _unlabelled_failure,
    _our_own_lack,
    _guess_that_tells_nothing,
    _guess_on_the_wrong_side,
    _later_releases_fail_otherwise,
    _failure_next_to_the_bug,
    _something_else_changes,
    _third_output,
    _outputs_change_one_by_one,
    _unrelated_error_as_the_missing_one,
)
