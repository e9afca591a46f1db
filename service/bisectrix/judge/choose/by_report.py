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

import re
from itertools import combinations

from bisectrix.judge.choose.choice import Certainty, Choice
from bisectrix.judge.choose.failures import likeliest_failure
from bisectrix.judge.choose.held_errors import HeldErrors
from bisectrix.judge.choose.held_outputs import HeldOutputs
from bisectrix.judge.choose.outputs import compare_outputs, judge_releases
from bisectrix.judge.choose.samples import Samples
from bisectrix.judge.errors import Likeness
from bisectrix.judge.outcomes import errors_of
from bisectrix.judge.quotes import has_same_words, numbers_in
from bisectrix.judge.report import GOOD_SIDES, Report
from bisectrix.judge.verdicts import BUG, PASS, Judge, mismatch_in
from bisectrix.model.lines import Lines, TriedCell
from bisectrix.model.symptom import Failure, Mismatch, Symptom

_LAST_STEPS = 8  # among which two results are looked for
_PATH = re.compile(r"(?i)eager|compil|inductor|script|jit|export|cpu|cuda|gpu")


def choose_by_report(report: Report, lines: Lines, tried: list[TriedCell]) -> Choice:
    samples = Samples(lines, tried)
    errors, outputs = HeldErrors(report, samples), HeldOutputs(report, samples)
    everywhere = errors.raised(is_telling=False)
    sure: Symptom | None = (
        errors.raised(is_telling=True)
        or (errors.warned(is_telling=True) if report.is_about_a_warning else None)
        # Beside the quoted error, an output that merely changes is of another matter.
        or outputs.telling(must_be_called_wrong=bool(everywhere))
        or errors.missing()
        or errors.warned(is_telling=True)
        or (None if everywhere else _mismatch(report, samples))
        or everywhere
    )
    if sure:
        return Choice(sure, Certainty.SURE)
    if weak := errors.named_only() or errors.warned(is_telling=False):
        return Choice(weak, Certainty.WEAK)
    if errors.is_unmet:
        return Choice()
    # A model is asked for a script that prints the values of "returns 5 instead of 6".
    is_models = any(reading.origin == "model" for reading in lines.space.readings)
    if is_models and (both := outputs.by_a_lone_word(needs_both_sides=True)):
        return Choice(both, Certainty.WEAK)
    if report.is_guess:
        return Choice()
    if weak_output := outputs.by_a_lone_word():
        return Choice(weak_output, Certainty.WEAK)
    failure = _unquoted_failure(report, samples, outputs.is_unmet)
    if failure.symptom:
        return failure
    finding = None if outputs.is_unmet else errors.missing_finding()
    if last := finding or outputs.everywhere() or errors.missing_everywhere():
        return Choice(last, Certainty.WEAK)
    return Choice() if outputs.is_unmet else _unquoted_change(lines, tried)


def _mismatch(report: Report, samples: Samples) -> Mismatch | None:
    """Two steps that should print the same numbers, such as an eager and a compiled call.

    Their input is often random, so the numbers that a report quotes are of no use.
    """

    def has_a_result(text: str) -> bool:
        return bool(re.search(r"\d\.|nan|inf|\[", text) and numbers_in(text))

    steps = samples.by_step.items()
    numeric = [name for name, own in steps if any(has_a_result(o.text) for o in own.values())]
    numeric, everywhere = numeric[-_LAST_STEPS:], None
    # The latest first, and two steps before one that prints both results.
    pairs = [*((a, b) for b, a in combinations(reversed(numeric), 2)), *((n, n) for n in numeric)]
    for pair in pairs:
        symptom = Mismatch(steps=pair, tolerated=samples.tolerated)
        found = {sample: mismatch_in(sample.run, symptom) for sample in samples.all}
        theirs = {one for sample, one in found.items() if sample.is_reporters}
        is_named = bool(_PATH.search(" ".join(pair)))
        if BUG not in found.values() or theirs == {PASS}:
            continue
        if PASS in found.values() and (report.says_that_paths_differ or (is_named and theirs)):
            return symptom
        if pair == tuple(numeric[-2:]) and all(map(_PATH.search, pair)):
            everywhere = symptom
    return everywhere if report.says_that_paths_differ else None


def _unquoted_failure(report: Report, samples: Samples, describes_more: bool) -> Choice:
    """With nothing quoted, a failure may be the script's own mistake, or a newer API."""
    lines, tried = samples.lines, samples.tried
    quotes = ((e, *report.quote_of(e)) for sample in samples.all for e in errors_of(sample.run))
    wanted = frozenset(
        error.step
        for error, like, passage in quotes
        if like > Likeness.CLASS and passage and passage.side in GOOD_SIDES
    )
    choice = likeliest_failure(lines, tried, wanted)
    if not isinstance(bug := choice.symptom, Failure):
        return Choice()
    judge = Judge(bug, {one.cell: one.observed for one in tried})
    shown = [one for one in samples.all if judge.check(one.cell, one.run) is BUG]
    passing = [one for one in samples.all if judge.check(one.cell, one.run) is PASS]
    error = judge.error_in(shown[0].run)
    assert error
    is_elsewhere = samples.has_reporters and not any(one.is_reporters for one in shown)
    if is_elsewhere or report.quote_of(error)[0] is Likeness.LOOK_ALIKE:
        return Choice()
    if error.is_finding and samples.runs_the_package(error.step):
        is_theirs = bool(passing) and samples.has_reporters
    elif bug.name == "AssertionError" and not error.function:  # the reporter's own check
        is_theirs = True
    elif describes_more or report.wished_error is not None or not passing:
        is_theirs = False
    elif choice.needs_today and (error.lacks_something or not report.says_that_it_fails):
        is_theirs = False  # old releases break with today's dependencies, whatever was reported
    elif choice.needs_today or report.gotten:
        is_theirs = samples.has_reporters  # code that ran for them may break for other reasons
    elif error.lacks_something:
        is_theirs = lines.bad is not None and passing[0].position < shown[0].position
    else:
        is_theirs = True
    return choice if is_theirs else Choice()


def _unquoted_change(lines: Lines, tried: list[TriedCell]) -> Choice:
    """Only the releases that the report names can say which output is the wrong one."""
    comparison = compare_outputs(lines, tried)
    change = comparison.change
    if not change or lines.bad is None:
        return Choice(comparison=comparison)
    found = judge_releases(change, tried)
    is_fixed = any(one is PASS for at, one in found.items() if at and at > lines.bad)
    # How an object prints itself, as in <Axes: >, changes for reasons of its own.
    is_form = has_same_words(change.good.text, change.bad.text) or "<" in change.bad.text
    is_clear = found.get(lines.good) is PASS or (comparison.kinds == 2 and is_fixed and not is_form)
    if found.get(lines.bad) is BUG and is_clear:
        return Choice(change, Certainty.WEAK, comparison)
    return Choice(comparison=comparison)
