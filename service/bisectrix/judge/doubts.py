"""Reasons to withhold one claim of a finding: that this is the bug, its start, or its fix.

The verdicts are as the search found them. These checks ask what a verdict cannot: whether a release
that merely lacks the quoted output is really right.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import regex

from bisectrix.judge.costs import has_time
from bisectrix.judge.errors import is_exception_or_crash, words_of
from bisectrix.judge.masks import masked_lines, printed
from bisectrix.judge.outcomes import Signature, outcomes_of, whole_run
from bisectrix.judge.quotes import has_same_words, holds
from bisectrix.judge.report import Piece, Precision, Report
from bisectrix.judge.setup_failures import NO_TIME
from bisectrix.judge.text import one_line
from bisectrix.judge.verdicts import BUG, PASS, Detection, Judge
from bisectrix.model.finding import Doubt
from bisectrix.model.reading import Side
from bisectrix.model.symptom import Failure, MissingError, Pattern, QuotedStep, WrongOutput
from bisectrix.model.wording import sentence, span
from bisectrix_runner.contract import Run

_NEIGHBOURS = 6  # of the releases that were run beyond an edge, so many must agree
_OPPOSITE = {"True": "False", "False": "True"}
_SHORT_OUTPUT = 200  # characters
# An output so many times the quote, or so many lines longer, may differ for any reason.
_LONG_OUTPUT, _MANY_LINES = 3, 8


@dataclass(frozen=True)
class Seen:
    """One release, and the run that stands for it."""

    release: str
    found: Detection
    run: Run
    is_reporters: bool = False
    is_called_good: bool = False


def doubts_about(
    judge: Judge, before: Sequence[Seen], bad: Sequence[Seen], after: Sequence[Seen], has_pass: bool
) -> list[Doubt]:
    """`before` and `after` have the release nearest to the bug first. `has_pass` is of any cell."""
    edges = _Edges(judge, before, [one for one in bad if one.found is BUG], after, has_pass)
    reasons = {"bug": edges.about_the_bug(), "start": edges.about_start(), "fix": edges.about_fix()}
    return [
        Doubt.model_validate({"claim": claim, "why": why}) for claim, why in reasons.items() if why
    ]


def doubt_about_a_fix(
    judge: Judge, run: Run, bad: Sequence[Run], good: Sequence[Run]
) -> str | None:
    """For somebody's own build, whose `run` lacks the bug. The others are of published releases."""
    symptom, usual = judge.symptom, {e.name for one in (*good, *bad) for e in _exceptions(one)}
    is_wished = isinstance(symptom, MissingError)
    if new := [e for e in _exceptions(run) if e.name not in usual and not is_wished]:
        return sentence(f"it raises an error that no release does: {new[0]}")
    if isinstance(symptom, WrongOutput) and not judge.prints_expected(run):
        is_right = good and all(has_same_result(step, run, good[0]) for step in symptom.steps)
        said = judge.reason(run)
        return None if is_right else f"it p{said[1:]}, and nothing says that this is right."
    if isinstance(symptom, Pattern) and bad and good:
        # Where the pattern matches a printed value, a third value is no fix.
        for name, step in outcomes_of(bad[0]).items():
            own, other = (outcomes_of(one).get(name, step) for one in (run, good[0]))
            ours, theirs = own.text, other.text
            is_value = len(step.text) < _SHORT_OUTPUT and regex.search(symptom.regex, step.text)
            if is_value and theirs and not has_same_words(ours, theirs) and not has_time(theirs):
                if own.readable != other.readable:
                    ours, theirs = own.readable, other.readable
                return sentence(
                    f"it prints {one_line(ours) or 'nothing'}, where a good release prints "
                    f"{one_line(theirs)}"
                )
    return None


def speaks_against_the_bug(report: Report, run: Run) -> bool:
    """Whether a run that ends well plainly does not do what the report describes.

    An output that is neither the quoted one nor the expected one may be the bug in another format.
    """
    steps = outcomes_of(run)

    def is_printed(piece: Piece, quote: str) -> bool:
        return holds(steps.get(piece.statement, whole_run(run)).text, quote)

    values = [p for p in report.pieces if p.source != "words" and p.precision is Precision.WHOLE]
    gotten = [p for p in values if p.source == "output" and p.is_gotten]
    if any(is_printed(p, p.quote) for p in gotten if p.side is Side.WRONG):
        return False
    wished = (p for p in values if p.side is Side.EXPECTED)
    opposites = ((p, _OPPOSITE[p.quote]) for p in gotten if p.quote in _OPPOSITE)
    if any(is_printed(p, p.quote) for p in wished) or any(
        is_printed(*pair) and not is_printed(pair[0], pair[0].quote) for pair in opposites
    ):
        return True
    raises = any(is_exception_or_crash(error.text) for error in report.errors)
    return raises or (not gotten and report.wished_error is None and "assert" in report.code)


def _exceptions(run: Run) -> list[Signature]:
    return [error for step in outcomes_of(run).values() for error in step.errors if error.raised]


@dataclass(frozen=True)
class _Edges:
    judge: Judge
    before: Sequence[Seen]
    bad: Sequence[Seen]
    after: Sequence[Seen]
    has_pass: bool

    def about_the_bug(self) -> str | None:
        """A sandbox has no network and none of the reporter's files, whatever error they quote."""
        symptom = self.judge.symptom
        error = self.bad and self.judge.error_in(self.bad[0].run)
        if self.has_pass or not error or not isinstance(symptom, Failure):
            return None
        if error.setup and error.setup != NO_TIME and symptom.is_quoted:
            return (
                "The script fails on every release tried, but perhaps only because it lacks "
                f"{error.setup.lack} here ({error})."
            )
        if error.is_at_import and not symptom.is_quoted:
            return f"The script stops at an import on every release tried ({error})."
        return None

    def about_start(self) -> str | None:
        good, fixed, symptom = _passing(self.before), _passing(self.after), self.judge.symptom
        if not good or any(one.is_called_good and self._agree(one, good[0]) for one in good):
            return None
        if isinstance(symptom, MissingError) and fixed and not self._agree(good[0], fixed[0]):
            return (
                f"{good[0].release} refuses it too, but with another error than {fixed[0].release}."
            )
        if not isinstance(symptom, WrongOutput) or self.judge.prints_expected(good[0].run):
            return None
        if fixed:
            is_right = self._agree(good[0], fixed[0])
        else:
            wants_another = any(step.expected for step in symptom.steps)
            is_right = not wants_another and all(self._agree(good[0], one) for one in good)
        is_right = is_right and not _rewords_it(symptom, good[0].run)
        return None if is_right else self._may_be_wrong_too(good[0])

    def about_fix(self) -> str | None:
        fixed, symptom = _passing(self.after), self.judge.symptom
        if self.after and not fixed:
            # The fix may be a clear error in place of a crash or a wrong result.
            releases, first = span([one.release for one in self.after]), self.after[0]
            return sentence(
                f"On {releases} the script goes wrong in another way: {self.judge.other(first.run)}"
            )
        if not fixed:
            return self._about_other_changes()
        if not isinstance(symptom, WrongOutput) or self.judge.prints_expected(fixed[0].run):
            return None
        is_settled = all(self._agree(fixed[0], one) for one in fixed)
        is_settled = is_settled and not _rewords_it(symptom, fixed[0].run)
        return None if is_settled else self._may_be_wrong_too(fixed[0])

    def _about_other_changes(self) -> str | None:
        """If the newest release has the quote and yet differs, the fix may be in what differs."""
        symptom = self.judge.symptom
        if not self.bad or self.has_pass:
            return None
        first, last = next((one for one in self.bad if one.is_reporters), self.bad[0]), self.bad[-1]
        if isinstance(symptom, Failure) and symptom.is_quoted:
            words = [words_of(self.judge.reason(one.run)) for one in (first, last)]
            differs = words[0] != words[1]
        elif isinstance(symptom, WrongOutput | MissingError):
            lines = [masked_lines(printed(one.run)) for one in (first, last)]
            differs = lines[0] != lines[1] and not _differ_only_in_times(first.run, last.run)
            is_warned = whole_run(last.run).survived and not whole_run(first.run).survived
            differs = differs or bool(is_warned and isinstance(symptom, MissingError))
        else:
            return None
        why = (
            f"{last.release} still shows what the report quotes, but the rest of its output is "
            f"not that of {first.release}."
        )
        return why if differs else None

    def _may_be_wrong_too(self, one: Seen) -> str:
        said = self.judge.reason(one.run)
        return f"{one.release} {said[0].lower()}{said[1:]}, which may be right or wrong."

    def _agree(self, one: Seen, other: Seen) -> bool:
        symptom = self.judge.symptom
        if not isinstance(symptom, WrongOutput):
            names = (self.judge.reason(seen.run).partition(":")[0] for seen in (one, other))
            return len(set(names)) == 1
        return all(has_same_result(step, one.run, other.run) for step in symptom.steps)


def has_same_result(step: QuotedStep, one: Run, other: Run) -> bool:
    ours, theirs = _text_of(step, one), _text_of(step, other)
    if any(holds(ours, quote) != holds(theirs, quote) for quote in step.wrong):
        return False
    quote = max(step.wrong or step.expected or [""], key=len)
    more_lines = step.printed.count("\n") - quote.count("\n")
    is_long = len(step.printed) > _LONG_OUTPUT * len(quote) or more_lines > _MANY_LINES
    return is_long or has_same_words(ours, theirs)


def _text_of(step: QuotedStep, run: Run) -> str:
    return outcomes_of(run).get(step.step, whole_run(run)).text


def _rewords_it(bug: WrongOutput, run: Run) -> bool:
    """Whether a tool still prints the quoted message, in slightly other words."""
    for step in bug.steps if "shell" in run.facts else ():
        usual, lines = set(step.printed.split("\n")), _text_of(step, run).split("\n")[-500:]
        for words in (words_of(quote) for quote in step.wrong if "\n" not in quote):
            shared = (len(words & words_of(line)) for line in lines if line not in usual)
            if len(words) > 3 and max(shared, default=0) >= 0.8 * len(words):
                return True
    return False


def _differ_only_in_times(one: Run, other: Run) -> bool:
    return holds(printed(one), printed(other))


def _passing(side: Sequence[Seen]) -> list[Seen]:
    return [one for one in side if one.found is PASS][:_NEIGHBOURS]
