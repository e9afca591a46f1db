"""Decides which of the things that the runs did is the bug.

The user's options come first, then the report. For a script alone it is the likeliest failure, and
else a change of output.
"""

from dataclasses import replace

from bisectrix.judge.choose.by_report import choose_by_report
from bisectrix.judge.choose.choice import Certainty, Choice
from bisectrix.judge.choose.costs import find_costlier
from bisectrix.judge.choose.failures import choose_grid_failure, likeliest_failure
from bisectrix.judge.choose.known import with_known_bugs
from bisectrix.judge.choose.outputs import clean_runs, compare_outputs
from bisectrix.judge.report import Report
from bisectrix.judge.verdicts import BUG, PASS, Judge
from bisectrix.model.evidence import Evidence
from bisectrix.model.lines import MAIN, TODAY, Lines, Place, TriedCell
from bisectrix.model.symptom import Pattern, Symptom


def choose_symptom(lines: Lines, report: Report | None, evidence: Evidence) -> Choice:
    space, criteria = lines.space, lines.space.criteria
    if space.reproduction:
        return Choice(space.reproduction.symptom, Certainty.SURE)
    if criteria.expect:
        return Choice(Pattern(regex=criteria.expect), Certainty.SURE)
    if space.is_grid:
        cells = [TriedCell(Place(MAIN, 0), cell, evidence[cell]) for cell in sorted(evidence)]
        quoted = choose_by_report(report, lines, cells).symptom if report else None
        return with_known_bugs(
            Choice(quoted or choose_grid_failure(evidence)), space.known, evidence
        )
    tried = lines.tried_cells(evidence)
    if criteria.slower_than or criteria.more_memory_than:
        found = find_costlier(criteria, lines, tried)
        return Choice(found[0], Certainty.SURE, timed_pair=found[1]) if found else Choice()
    if report:
        return choose_by_report(report, lines, tried)
    is_told = lines.good is not None or lines.bad is not None
    own = _of_a_script(lines, tried, evidence)
    return own if is_told and own.symptom else with_known_bugs(own, space.known, evidence)


def _of_a_script(lines: Lines, tried: list[TriedCell], evidence: Evidence) -> Choice:
    failure, needs_today = likeliest_failure(lines, tried)
    is_sure = failure.certainty is Certainty.SURE and not needs_today
    if is_sure and not _both_claims_exit_cleanly(lines, tried):
        return failure
    comparison = compare_outputs(lines, tried)
    change = comparison.change
    if is_sure and not (change and _agrees_with_claims(change, lines, tried, evidence)):
        return failure
    failure_wins = (failure.certainty is Certainty.NO_EARLIER_PASS and lines.bad is None) or (
        needs_today and comparison.variation == TODAY
    )
    if change and not failure_wins:
        return Choice(change, Certainty.WEAK, comparison)
    return replace(failure, comparison=comparison)


def _claimed(lines: Lines, tried: list[TriedCell]) -> list[TriedCell]:
    """The reporter's good and bad release, as far as they were run, oldest first."""
    return [one for one in tried if one.place in ((MAIN, lines.good), (MAIN, lines.bad))]


def _both_claims_exit_cleanly(lines: Lines, tried: list[TriedCell]) -> bool:
    """And no failure is flaky, which could yet show in one of them."""
    claimed = _claimed(lines, tried)
    return (
        len(claimed) == 2
        and all(clean_runs(one) for one in claimed)
        and all(len(clean_runs(one)) in (0, len(one.observed.runs)) for one in tried)
    )


def _agrees_with_claims(
    change: Symptom, lines: Lines, tried: list[TriedCell], evidence: Evidence
) -> bool:
    """Then it is what was reported, whatever fails in other releases."""
    check = Judge(change, evidence).check
    found = {o.place.position: check(o.cell, clean_runs(o)[0]) for o in _claimed(lines, tried)}
    return found == {lines.good: PASS, lines.bad: BUG}
