"""Decides which of the things that the runs did is the bug.

The user's options come first, then the report. For a script alone it is the likeliest failure, and
else a change of output.
"""

from collections.abc import Sequence
from dataclasses import replace

from bisectrix.judge.choose.by_report import choose_by_report
from bisectrix.judge.choose.choice import Certainty, Choice
from bisectrix.judge.choose.costs import find_costlier
from bisectrix.judge.choose.failures import choose_grid_failure, likeliest_failure
from bisectrix.judge.choose.outputs import clean_runs, compare_outputs, judge_releases
from bisectrix.judge.report import Report
from bisectrix.judge.verdicts import BUG, PASS, Judge
from bisectrix.model.evidence import Evidence
from bisectrix.model.lines import MAIN, TODAY, Lines, Place, TriedCell
from bisectrix.model.symptom import ChangedOutput, Pattern, Symptom


def choose_symptom(lines: Lines, report: Report | None, evidence: Evidence) -> Choice:
    space, criteria = lines.space, lines.space.criteria
    if space.reproduction:
        return Choice(space.reproduction.symptom, Certainty.SURE)
    if criteria.expect:
        return Choice(Pattern(regex=criteria.expect), Certainty.SURE)
    if space.is_grid:
        cells = [TriedCell(Place(MAIN, 0), cell, evidence[cell]) for cell in sorted(evidence)]
        quoted = choose_by_report(report, lines, cells).symptom if report else None
        own = Choice(quoted or choose_grid_failure(evidence))
        return _with_known_bugs(own, space.known, evidence)
    tried = lines.tried_cells(evidence)
    if criteria.slower_than or criteria.more_memory_than:
        return find_costlier(lines, tried)
    if report:
        return choose_by_report(report, lines, tried)
    is_told = lines.good is not None or lines.bad is not None
    own = _of_a_script(lines, tried)
    return own if is_told and own.symptom else _with_known_bugs(own, space.known, evidence)


def _of_a_script(lines: Lines, tried: list[TriedCell]) -> Choice:
    failure = likeliest_failure(lines, tried)
    is_sure = failure.certainty is Certainty.SURE and not failure.needs_today
    if is_sure and not _both_claims_exit_cleanly(lines, tried):
        return failure
    comparison = compare_outputs(lines, tried)
    change = comparison.change
    if is_sure:
        # A change between those two is what was reported, whatever fails in other releases.
        found = judge_releases(change, tried) if change else {}
        if found.get(lines.good) is not PASS or found.get(lines.bad) is not BUG:
            return failure
    failure_wins = (failure.certainty is Certainty.NO_EARLIER_PASS and lines.bad is None) or (
        failure.needs_today and comparison.variation == TODAY
    )
    if change and not failure_wins:
        return Choice(change, Certainty.WEAK, comparison)
    return replace(failure, comparison=comparison)


def _both_claims_exit_cleanly(lines: Lines, tried: list[TriedCell]) -> bool:
    """And no failure is flaky, which could yet show on the reporter's good or bad release."""
    claimed = [one for one in tried if one.place in ((MAIN, lines.good), (MAIN, lines.bad))]
    return (
        len(claimed) == 2
        and all(map(clean_runs, claimed))
        and all(len(clean_runs(one)) in (0, len(one.observed.runs)) for one in tried)
    )


def _with_known_bugs(own: Choice, known: Sequence[Symptom], evidence: Evidence) -> Choice:
    """A range that begins inside a known bug of the output shows no change, or only the fix."""
    if own.symptom and not isinstance(own.symptom, ChangedOutput):
        return own
    ours = Judge(own.symptom, evidence)
    runs = [(cell, run) for cell, observed in evidence.items() for run in observed.runs]
    for symptom in known:
        theirs = Judge(symptom, evidence)
        taken_for = {ours.check(*pair) for pair in runs if theirs.check(*pair) is BUG}
        if PASS in taken_for and BUG not in taken_for:
            return replace(own, symptom=symptom, certainty=Certainty.WEAK)
    return own
