"""Decides which of the things that went wrong is the bug.

In order: the user's options, what the report quotes, the likeliest failure, and a change of output.
"""

from dataclasses import dataclass, field

from bisectrix.detect import detector_for
from bisectrix.detect.detector import Detection
from bisectrix.judge.quoted_output import Match, match_of
from bisectrix.judge.reported_error import line_with_error
from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence
from bisectrix.model.reading import Quote, QuoteKind
from bisectrix.model.space import Space
from bisectrix.model.symptom import Message, MissingError, Pattern, Symptom, WrongOutput
from bisectrix.search.lines import MAIN, TODAY, Lines, TriedCell
from bisectrix.search.symptom.costs import find_costlier
from bisectrix.search.symptom.failures import Certainty, choose_grid_failure, likeliest_failure
from bisectrix.search.symptom.outputs import Comparison, compare_outputs


@dataclass(frozen=True)
class Choice:
    symptom: Symptom | None = None
    certainty: Certainty = Certainty.NONE
    comparison: Comparison = field(default_factory=Comparison)  # if outputs were compared
    timed_pair: tuple[Cell, ...] = ()  # for a slowdown: the fast cell and the slow one


def choose_symptom(space: Space, quote: Quote | None, lines: Lines, evidence: Evidence) -> Choice:
    criteria = space.criteria
    if space.reproduction:
        return Choice(space.reproduction.symptom, Certainty.SURE)
    if criteria.expect:
        return Choice(Pattern(regex=criteria.expect), Certainty.SURE)
    tried = lines.tried_cells(evidence)
    if (criteria.slower_than or criteria.more_memory_than) and not space.is_grid:
        found = find_costlier(criteria, lines, tried)
        return Choice(found[0], Certainty.SURE, timed_pair=found[1]) if found else Choice()
    if quote and quote.kind is QuoteKind.OUTPUT:
        return Choice(_wrong_output(quote, lines, tried), Certainty.SURE)
    if quote and quote.kind is QuoteKind.MISSING_ERROR:
        return Choice(MissingError(expected=quote.expected, actual=quote.actual), Certainty.SURE)
    if space.is_grid:
        return Choice(choose_grid_failure(criteria, evidence))
    failure, certainty, needs_today = likeliest_failure(criteria.reported_error, lines, tried)
    if error := criteria.reported_error:
        return Choice(failure, certainty) if failure else _printed_error(error, lines, tried)
    is_sure = certainty is Certainty.SURE and not needs_today
    if is_sure and not _both_claims_exit_cleanly(lines, tried):
        return Choice(failure, certainty)
    comparison = compare_outputs(lines, tried)
    change = comparison.change
    if is_sure and not (change and _agrees_with_claims(change, lines, tried, evidence)):
        return Choice(failure, certainty)
    failure_wins = (certainty is Certainty.NO_EARLIER_PASS and lines.bad is None) or (
        needs_today and comparison.variation == TODAY
    )
    if change and not failure_wins:
        return Choice(change, Certainty.OUTPUT_CHANGED, comparison)
    return Choice(failure, certainty, comparison)


def _wrong_output(quote: Quote, lines: Lines, tried: list[TriedCell]) -> WrongOutput:
    matches = [
        (max(match_of(run, quote.actual) for run in one.observed.runs), -one.place.position)
        for one in tried
    ]
    closest, oldest = max(matches, default=(Match.NONE, 0))
    before = lines.values_before(-oldest if closest else 0)
    return WrongOutput(
        actual=quote.actual, expected=quote.expected, over=lines.space.over, before=before
    )


def _printed_error(error: str, lines: Lines, tried: list[TriedCell]) -> Choice:
    shown = [line_with_error(run, error) for one in tried for run in one.observed.runs]
    if not any(shown):
        return Choice()
    # Words that every release prints, as in "mismatches: 0", cannot tell the releases apart.
    if all(shown) and (comparison := compare_outputs(lines, tried)).change:
        return Choice(comparison.change, Certainty.OUTPUT_CHANGED, comparison)
    return Choice(Message(text=error), Certainty.SURE)


def _claimed(lines: Lines, tried: list[TriedCell]) -> list[TriedCell]:
    """The reporter's good and bad release, as far as they were run, oldest first."""
    return [one for one in tried if one.place in ((MAIN, lines.good), (MAIN, lines.bad))]


def _both_claims_exit_cleanly(lines: Lines, tried: list[TriedCell]) -> bool:
    """And no failure is flaky, which could yet show in one of them."""
    claimed = _claimed(lines, tried)
    return (
        len(claimed) == 2
        and all(one.clean_runs for one in claimed)
        and all(len(one.clean_runs) in (0, len(one.observed.runs)) for one in tried)
    )


def _agrees_with_claims(
    change: Symptom, lines: Lines, tried: list[TriedCell], evidence: Evidence
) -> bool:
    """Then it is what was reported, whatever fails in other releases."""
    check = detector_for(change, evidence).check
    found = {o.place.position: check(o.cell, o.clean_runs[0]) for o in _claimed(lines, tried)}
    return found == {lines.good: Detection.PASS, lines.bad: Detection.BUG}
