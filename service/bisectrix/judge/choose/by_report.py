"""Chooses the group of releases that a bug report is about. The signs, the strongest first:

1. The report holds an error or an output that only this group has.
2. The group lacks an error that the report wishes for, or two ways to one result differ in it.
3. The report holds an error that every release tried has.
4. The reporter's release is in the group, or the report holds a lone word of its output.
5. The group fails, and others run cleanly.
6. The report calls an output wrong that every release tried has.

A quoted error that no release has rules out the signs from the fourth on. So does a script that is
only a guess at what the report means.
"""

from bisectrix.judge.choose.choice import Certainty, Choice
from bisectrix.judge.choose.failures import always_failing, likeliest_failure
from bisectrix.judge.choose.held_errors import HeldErrors
from bisectrix.judge.choose.held_outputs import HeldOutputs
from bisectrix.judge.choose.outputs import clean_runs, compare_outputs
from bisectrix.judge.choose.samples import Samples, samples_of
from bisectrix.judge.choose.two_paths import find_mismatch
from bisectrix.judge.errors import Likeness
from bisectrix.judge.outcomes import errors_of
from bisectrix.judge.quotes import has_same_words
from bisectrix.judge.report import Report
from bisectrix.judge.verdicts import BUG, PASS, Judge
from bisectrix.model.lines import Lines, TriedCell
from bisectrix.model.symptom import Failure, Symptom


def choose_by_report(report: Report, lines: Lines, tried: list[TriedCell]) -> Choice:
    runs = [run for one in tried for run in one.observed.runs]
    samples = Samples(samples_of(lines, tried), always_failing(runs), lines.space.package or "")
    errors, outputs = HeldErrors(report, samples), HeldOutputs(report, samples)
    everywhere = errors.raised(is_telling=False)
    sure: Symptom | None = (
        errors.raised(is_telling=True)
        or (errors.warned(is_telling=True) if report.is_about_a_warning else None)
        # Beside the quoted error, an output that merely changes is of another matter.
        or outputs.telling(must_be_called_wrong=bool(everywhere))
        or errors.missing()
        or errors.warned(is_telling=True)
        or (None if everywhere else find_mismatch(report, samples))
        or everywhere
    )
    if sure:
        return Choice(sure, Certainty.SURE)
    if weak := errors.named_only() or errors.warned(is_telling=False):
        return Choice(weak, Certainty.WEAK)
    # A model is asked for a script that prints the values of "returns 5 instead of 6".
    is_models = any(reading.origin == "model" for reading in lines.space.readings)
    if (
        is_models
        and not errors.is_unmet
        and (both := outputs.by_a_lone_word(needs_both_sides=True))
    ):
        return Choice(both, Certainty.WEAK)
    if errors.is_unmet or report.is_guess:
        return Choice()
    if weak_output := outputs.by_a_lone_word():
        return Choice(weak_output, Certainty.WEAK)
    failure = _unquoted_failure(report, lines, tried, samples, outputs.is_unmet)
    if failure.symptom:
        return failure
    finding = None if outputs.is_unmet else errors.missing_finding()
    if last := finding or outputs.everywhere() or errors.missing_everywhere():
        return Choice(last, Certainty.WEAK)
    return Choice() if outputs.is_unmet else _unquoted_change(lines, tried)


def _unquoted_failure(
    report: Report, lines: Lines, tried: list[TriedCell], samples: Samples, describes_more: bool
) -> Choice:
    """With nothing quoted, a failure may be the script's own mistake, or a newer API."""
    errors = [(sample, error) for sample in samples.all for error in errors_of(sample.run)]
    quotes = ((error, report.quote_of(error)) for _, error in errors)
    wanted = frozenset(
        error.step
        for error, (like, passage) in quotes
        if like > Likeness.CLASS and passage and passage.side and passage.side.is_good
    )
    choice, needs_today = likeliest_failure(lines, tried, wanted)
    if not isinstance(bug := choice.symptom, Failure):
        return Choice()
    judge = Judge(bug, {one.cell: one.observed for one in tried})
    shown = [one for one in samples.all if judge.check(one.cell, one.run) is BUG]
    passing = [one for one in samples.all if judge.check(one.cell, one.run) is PASS]
    error = judge.error_in(shown[0].run)
    assert error
    if error.is_finding and samples.runs_the_package(error.step):
        is_theirs = bool(passing) and any(one.is_reporters for one in shown)
    elif bug.name == "AssertionError" and not error.function:  # the reporter's own check
        is_theirs = True
    elif describes_more or report.wished_error is not None or not passing:
        is_theirs = False
    elif needs_today and (error.lacks_something or not report.says_that_it_fails):
        is_theirs = False  # old releases break with today's dependencies, whatever was reported
    elif needs_today or report.gotten:  # code that ran for the reporter may break for other reasons
        is_theirs = any(one.is_reporters for one in shown)
    elif error.lacks_something:
        is_theirs = lines.bad is not None and passing[0].position < shown[0].position
    else:
        is_theirs = True
    is_denied = any(one.is_reporters for one in samples.all) and not any(
        one.is_reporters for one in shown
    )
    return choice if is_theirs and not is_denied else Choice()


def _unquoted_change(lines: Lines, tried: list[TriedCell]) -> Choice:
    """Only the releases that the report names can say which output is the wrong one."""
    comparison = compare_outputs(lines, tried)
    change = comparison.change
    if not change or lines.bad is None:
        return Choice(comparison=comparison)
    judge = Judge(change, {one.cell: one.observed for one in tried})
    found = {
        one.place.position: judge.check(one.cell, runs[0])
        for one in reversed(tried)
        if (runs := clean_runs(one))
    }
    is_fixed = any(at > lines.bad and one is PASS for at, one in found.items())
    # How an object prints itself, as in <Axes: >, changes for reasons of its own.
    is_form = has_same_words(change.good.text, change.bad.text) or "<" in change.bad.text
    is_clear = lines.good is not None and found.get(lines.good) is PASS
    if found.get(lines.bad) is BUG and (
        is_clear or (comparison.kinds == 2 and is_fixed and not is_form)
    ):
        return Choice(change, Certainty.WEAK, comparison)
    return Choice(comparison=comparison)
