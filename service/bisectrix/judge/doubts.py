"""Reasons to withhold one claim of a finding: that this is the bug, its start, or its fix.

The verdicts are as the search found them. These checks ask what a verdict cannot: whether a release
that merely lacks the quoted output is really right.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import regex

from bisectrix.judge.costs import has_time
from bisectrix.judge.descriptions import Worded
from bisectrix.judge.errors import is_exception_or_crash, words_of
from bisectrix.judge.masks import masked_lines, printed
from bisectrix.judge.outcomes import (
    all_errors_of,
    errors_of,
    outcome_of,
    outcomes_of,
    skipped_in,
    whole_run,
)
from bisectrix.judge.quotes import has_same_words, holds
from bisectrix.judge.report import Piece, Precision, Report
from bisectrix.judge.setup_failures import NO_TIME
from bisectrix.judge.signatures import Signature
from bisectrix.judge.text import one_line
from bisectrix.judge.verdicts import BUG, PASS, Detection, Judge, prints_expected
from bisectrix.model.finding import Doubt
from bisectrix.model.reading import Side
from bisectrix.model.symptom import Failure, MissingError, Pattern, WrongOutput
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
    good, fixed = ([o for o in side if o.found is PASS][:_NEIGHBOURS] for side in (before, after))
    everywhere = [] if has_pass else [one for one in bad if one.found is BUG]
    if fixed:
        about_fix = _may_be_wrong_too(judge, fixed[0], fixed)
    elif after:  # the fix may be a clear error in place of a crash or a wrong result
        releases, error = span([one.release for one in after]), judge.other(after[0].run)
        about_fix = sentence(f"On {releases} the script goes wrong in another way: {error}")
    else:
        about_fix = _about_other_changes(judge, everywhere) if everywhere else None
    reasons = {
        "bug": everywhere and _about_the_bug(judge, everywhere[0].run),
        "start": good and _about_start(judge, good, fixed),
        "fix": about_fix,
    }
    return [
        Doubt.model_validate({"claim": claim, "why": why}) for claim, why in reasons.items() if why
    ]


def doubt_about_a_fix(
    judge: Judge, run: Run, bad: Sequence[Run], good: Sequence[Run]
) -> str | None:
    """For somebody's own build, whose `run` lacks the bug. The others are of published releases."""
    symptom = judge.symptom
    usual = {error.name for one in (*good, *bad) for error in all_errors_of(one) if error.raised}
    new = [error for error in all_errors_of(run) if error.raised and error.name not in usual]
    if new and not isinstance(symptom, MissingError):
        return sentence(f"it raises an error that no release does: {new[0]}")
    if isinstance(symptom, WrongOutput) and not prints_expected(symptom, run):
        is_right = good and _agree(judge, run, good[0])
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

    def is_printed(piece: Piece, instead: str = "") -> bool:
        return holds(outcome_of(run, piece.statement).text, instead or piece.quote)

    values = [p for p in report.pieces if p.source != "words" and p.precision is Precision.WHOLE]
    gotten = [p for p in report.gotten if p.precision is Precision.WHOLE]
    if any(is_printed(p) for p in gotten if p.side is Side.WRONG):
        return False
    if any(is_printed(p) for p in values if p.side is Side.EXPECTED):
        return True
    unprinted = (p for p in gotten if p.quote in _OPPOSITE and not is_printed(p))
    if any(is_printed(p, instead=_OPPOSITE[p.quote]) for p in unprinted):
        return True
    raises = any(is_exception_or_crash(error.text) for error in report.errors)
    return raises or (not gotten and report.wished_error is None and "assert" in report.code)


def doubt_about_passes(runs: Sequence[Run], is_given: bool) -> tuple[str, str] | None:
    """Why runs that all pass do not show the bug to be absent, and the cure.

    The last run is of the reporter's release, else of the newest. If the user has said what the
    bug looks like, as with --expect, a step that fails in every run may be meant to.
    """
    met = [_errors_on_the_way(run) for run in runs]
    usual = set.intersection(*({error.step for error in own} for own in met)) if is_given else ()
    for error in chain.from_iterable(met):
        if error.step not in usual or error.ends_the_process:
            why = sentence(f"The script ends well, but on its way it meets an error: {error}")
            return why, "If that is the bug, give --expect."
    if skipped := skipped_in(runs[-1]):
        code = one_line(skipped[0], 80).replace("`", "'")
        why = f"No run fails, but a part of the script is never run: `{code}`."
        return why, "Remove the exit or the skip before it, or provide what that checks for."
    return None


def _errors_on_the_way(run: Run) -> list[Signature]:
    """Also those of a package that the script catches, and prints without a traceback."""
    caught = (
        error
        for step in outcomes_of(run).values()
        for error in step.failures
        if error.function and not error.lacks_something
        if (error.message[:80] or error.name) in " ".join(step.text.split())
    )
    return [*errors_of(run), *caught]


def _about_the_bug(judge: Judge, run: Run) -> str | None:
    """A sandbox has no network and none of the reporter's files, whatever error they quote."""
    symptom, error = judge.symptom, judge.error_in(run)
    if not error or not isinstance(symptom, Failure):
        return None
    if error.setup and error.setup != NO_TIME and symptom.is_quoted:
        return (
            "The script fails on every release tried, but perhaps only because it lacks "
            f"{error.setup.lack} here ({error})."
        )
    if error.is_at_import and not symptom.is_quoted:
        return f"The script stops at an import on every release tried ({error})."
    return None


def _about_start(judge: Judge, good: list[Seen], fixed: list[Seen]) -> str | None:
    symptom, last = judge.symptom, good[0]
    if any(one.is_called_good and _agree(judge, one.run, last.run) for one in good):
        return None
    if isinstance(symptom, MissingError) and fixed and not _agree(judge, last.run, fixed[0].run):
        return f"{last.release} refuses it too, but with another error than {fixed[0].release}."
    wants_another = isinstance(symptom, WrongOutput) and any(s.expected for s in symptom.steps)
    return _may_be_wrong_too(judge, last, fixed[:1] or ([] if wants_another else good))


def _may_be_wrong_too(judge: Judge, one: Seen, witnesses: list[Seen]) -> str | None:
    """An output that the report does not give is taken as right only if the witnesses agree."""
    symptom = judge.symptom
    if not isinstance(symptom, WrongOutput) or prints_expected(symptom, one.run):
        return None
    is_confirmed = witnesses and all(_agree(judge, one.run, other.run) for other in witnesses)
    if is_confirmed and not _rewords_it(symptom, one.run):
        return None
    said = judge.reason(one.run)
    output = said.output.replace("`", "'") if isinstance(said, Worded) else ""
    shown = f"`{output}`" if output else "nothing"
    return f"{one.release} prints {shown}, which may be right or wrong."


def _about_other_changes(judge: Judge, bad: list[Seen]) -> str | None:
    """If the newest release has the quote and yet differs, the fix may be in what differs."""
    symptom, differs = judge.symptom, False
    first, last = next((one for one in bad if one.is_reporters), bad[0]), bad[-1]
    if isinstance(symptom, Failure) and symptom.is_quoted:
        differs = words_of(judge.reason(first.run)) != words_of(judge.reason(last.run))
    elif isinstance(symptom, WrongOutput | MissingError):
        old, new = printed(first.run), printed(last.run)
        differs = masked_lines(old) != masked_lines(new) and not holds(old, new)  # not just times
        is_warned = whole_run(last.run).survived and not whole_run(first.run).survived
        differs = differs or bool(is_warned and isinstance(symptom, MissingError))
    why = (
        f"{last.release} still shows what the report quotes, but the rest of its output is "
        f"not that of {first.release}."
    )
    return why if differs else None


def _agree(judge: Judge, one: Run, other: Run) -> bool:
    """Whether two runs without the bug have the same result."""
    if not isinstance(judge.symptom, WrongOutput):
        return judge.reason(one).partition(":")[0] == judge.reason(other).partition(":")[0]
    for step in judge.symptom.steps:
        ours, theirs = outcome_of(one, step.step).text, outcome_of(other, step.step).text
        if any(holds(ours, quote) != holds(theirs, quote) for quote in step.wrong):
            return False
        quote = max(step.wrong or step.expected or [""], key=len)
        more_lines = step.printed.count("\n") - quote.count("\n")
        is_long = len(step.printed) > _LONG_OUTPUT * len(quote) or more_lines > _MANY_LINES
        if not is_long and not has_same_words(ours, theirs):
            return False
    return True


def _rewords_it(bug: WrongOutput, run: Run) -> bool:
    """Whether a tool still prints the quoted message, in slightly other words."""
    for step in bug.steps if "shell" in run.facts else ():
        lines = outcome_of(run, step.step).text.split("\n")[-500:]
        new = set(lines).difference(step.printed.split("\n"))
        for words in (words_of(quote) for quote in step.wrong if "\n" not in quote):
            if len(words) > 3 and any(len(words & words_of(x)) >= 0.8 * len(words) for x in new):
                return True
    return False
