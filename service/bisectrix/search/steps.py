"""The order of a search's stages. To add a stage, call it in `_investigate`.

A stage is a function of the `SearchState` and the `Claims`: `stages/nightlies.py` is a short one.
It gets runs with `ask`, `ensure` or `settle`, and returns an `Addition` to the finding, for
`Claims.additions`. A note or a workaround shows in every view, but a new field of the finding also
needs `cli/result.py`, `report/markdown.py` and `web/templates/job/`.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence, Judgement
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.lines import TODAY, Variation
from bisectrix.model.notes import ForOperator
from bisectrix.model.space import Space
from bisectrix.model.step import Conclusion, GridFilled, Probe, Step
from bisectrix.search.bisect.state import Need, SearchState, adjusted_state
from bisectrix.search.finding.build import completed, finding_of, no_answer
from bisectrix.search.finding.unreproduced import unreproduced
from bisectrix.search.rounds import with_idle_slots_filled
from bisectrix.search.stages.adjust import notes_on, reproduce_with_adjustments
from bisectrix.search.stages.bug_range import find_bug_range
from bisectrix.search.stages.claims import Claims, claims_on_releases, claims_on_the_fix_alone
from bisectrix.search.stages.conditions import compare_devices, devices_tried, find_conditions
from bisectrix.search.stages.cpu_wheels import cpu_wheels_first, judge_each_build
from bisectrix.search.stages.culprit import find_culprit
from bisectrix.search.stages.follow_up import follow_up
from bisectrix.search.stages.main_branch import OnlyOnMain, bug_on_main
from bisectrix.search.stages.timeline import place_changes_of_error
from bisectrix.search.stages.verify import verify
from bisectrix.search.stages.yanked import replacements_on_line


def step(space: Space, evidence: Evidence) -> Step:
    """What to do next, from all that is known so far."""
    return with_idle_slots_filled(partial(cpu_wheels_first, _step), space, evidence)


def judge(space: Space, evidence: Evidence) -> dict[Cell, Judgement]:
    """A verdict for each cell, but those of adjustments that were tried and dropped."""
    return judge_each_build(_judge, space, evidence)


def _step(space: Space, evidence: Evidence) -> Step:
    try:
        if space.verify and space.reproduction:
            state = adjusted_state(space, evidence, space.reproduction.adjustments)
            return Conclusion(verify(state.with_follow_ups(), space.verify))
        state, variation, readings = reproduce_with_adjustments(space, evidence)
        if space.is_grid:
            return GridFilled(notes_on(state) + _unfilled(state), state.reproduction)
        if space.obstacle:
            why = "The script cannot be run here."
            return Conclusion(no_answer(space.package, why, space.obstacle))
        if variation:
            return _with_the_bug(state, variation)
        if isinstance(on_main := bug_on_main(state), OnlyOnMain):
            finding = completed(on_main.finding, on_main.state, None)
        else:
            finding = unreproduced(state, readings)
            finding = completed(finding, state, None, devices_tried(state), on_main)
        return Conclusion(finding, None, notes_on(state))
    except Need as need:
        return need.step


def _with_the_bug(state: SearchState, variation: Variation) -> Step:
    kept, so_far = state.reproduction if state.is_symptom_confirmed else None, None
    try:
        claims = _investigate(state, variation)
        device = devices_tried(state) if claims.is_withheld else compare_devices(state, claims)
        if not claims.is_withheld:
            kept, so_far = state.reproduction, finding_of(state, claims, device)
        if _rests_on_runs(state, claims):
            claims.additions += follow_up(state, claims)
        finding = finding_of(state, claims, device)
    except Need as need:
        if not isinstance(need.step, Probe):
            return need.step
        return replace(need.step, reproduction=kept, so_far=so_far or _first_bad(state, variation))
    return Conclusion(finding, state.reproduction if claims.doubts else kept, notes_on(state))


def _first_bad(state: SearchState, variation: Variation) -> Finding | None:
    """What a search for the first bad release alone would answer by now."""
    if not state.space.stop_at_first_bad:
        short = state.with_options(replace(state.space, stop_at_first_bad=True))
        with suppress(Need):
            # Any other kind may yet turn out to be the environment's or a dependency's doing.
            if (claims := _investigate(short, variation)).kind is Kind.REGRESSION:
                return finding_of(short, claims)
    return None


def _investigate(state: SearchState, variation: Variation) -> Claims:
    """The stages that follow once a line shows the bug."""
    space = state.space
    may_be_short = space.stop_at_fix and not (variation == TODAY or variation.axes)
    if may_be_short and not space.stop_at_first_bad and (short := claims_on_the_fix_alone(state)):
        return short
    bug_range = find_bug_range(state, state.lines.line(variation), with_start=variation != TODAY)
    claims = claims_on_releases(state, bug_range)
    if not _rests_on_runs(state, claims):
        return claims
    is_of_package = space.over == space.package or variation == TODAY
    with state.side_by_side() as stage:
        with stage:
            place_changes_of_error(state, bug_range)
        with stage:
            find_conditions(state, claims)
        with stage:
            claims.instead = replacements_on_line(state, bug_range)
        with stage:
            if claims.good and is_of_package and not space.stop_at_first_bad:
                find_culprit(state, claims, claims.good)
    return claims


def _rests_on_runs(state: SearchState, claims: Claims) -> bool:
    return not (claims.is_withheld or any(map(state.is_overruled, (claims.good, claims.bad))))


def _judge(space: Space, evidence: Evidence) -> dict[Cell, Judgement]:
    state = reproduce_with_adjustments(replace(space, out_of_time=True), evidence).state
    judges = dict.fromkeys(state.evidence, state.judge)
    if later := [cell for cell in evidence if cell.is_follow_up]:
        judges |= dict.fromkeys(later, state.with_follow_ups().judge)
    return {cell: found for cell, one in judges.items() if (found := one.judgement(cell))}


def _unfilled(state: SearchState) -> tuple[str, ...]:
    missing = sum(not state.is_tried(cell) for cell in state.space.line)
    note = f"The job's time ran out with {missing} tests not run. Raise max_seconds."
    return (ForOperator(note),) if missing else ()
