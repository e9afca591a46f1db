"""The order of a search's stages. To add a stage, call it in `_investigate`.

A stage is a function that takes the `SearchState` and returns its result: `stages/nightlies.py` is
a short one. It gets runs with `ask`, `ensure` or `settle`. Keep its result in `Claims`, and put
that into the finding in `finding/build.py`. A note or a workaround shows in every view, but a new
field also needs `cli/result.py`, `report/markdown.py` and `web/templates/job/`.
"""

from dataclasses import replace
from functools import partial

from bisectrix.judge.verdicts import Judge
from bisectrix.model.cell import Cell
from bisectrix.model.evidence import Evidence, Judgement
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.lines import TODAY, Variation
from bisectrix.model.notes import ForOperator
from bisectrix.model.space import Space
from bisectrix.model.step import Conclusion, GridFilled, Probe, Step
from bisectrix.model.symptom import Reproduction
from bisectrix.search.bisect.state import Need, SearchState, adjusted_state
from bisectrix.search.finding.build import build_finding, no_answer, verification_finding
from bisectrix.search.finding.claims import Claims, claims_on_releases
from bisectrix.search.finding.main_branch import with_main
from bisectrix.search.rounds import with_idle_slots_filled
from bisectrix.search.stages.adjust import Reproduced, notes_on, reproduce_with_adjustments
from bisectrix.search.stages.bug_range import find_bug_range
from bisectrix.search.stages.conditions import find_conditions
from bisectrix.search.stages.cpu_wheels import cpu_wheels_first, judge_each_build
from bisectrix.search.stages.culprit import find_culprit
from bisectrix.search.stages.device import DeviceResult, compare_devices, devices_tried
from bisectrix.search.stages.fix_only import find_only_the_fix
from bisectrix.search.stages.follow_up import follow_up
from bisectrix.search.stages.main_branch import bug_on_main
from bisectrix.search.stages.nightlies import narrow_by_nightlies
from bisectrix.search.stages.sides import Sides, find_sides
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
            state = state.with_follow_ups(evidence)
            return Conclusion(verification_finding(state, verify(state, space.verify)))
        found = reproduce_with_adjustments(space, evidence)
    except Need as need:
        return need.step
    state = found.state
    if space.is_grid:
        return GridFilled(notes_on(state) + _unfilled(state), _reproduction(state))
    if space.obstacle:
        return Conclusion(
            no_answer(space.package, "The script cannot be run here.", space.obstacle)
        )
    if found.variation:
        return _with_the_bug(found, found.variation, evidence)
    try:
        chosen, main = bug_on_main(state, evidence)
    except Need as need:
        return need.step
    finding = build_finding(state, None, found.readings, devices_tried(state, evidence))
    return Conclusion(with_main(chosen, finding, main), None, notes_on(state))


def _reproduction(state: SearchState) -> Reproduction | None:
    symptom = state.choice.symptom
    return Reproduction(symptom=symptom, adjustments=state.adjustments) if symptom else None


def _with_the_bug(found: Reproduced, variation: Variation, evidence: Evidence) -> Step:
    state, reproduction = found.state, _reproduction(found.state)
    kept, so_far = reproduction if state.is_symptom_confirmed else None, None
    try:
        claims, device = _investigate(state, variation), devices_tried(state, evidence)
        if sides := claims.sides:
            device = compare_devices(state, evidence, sides.bad, claims.bug_range.known_runs)
            kept, so_far = reproduction, build_finding(state, claims, [], device)
            claims = _after_the_releases(state, evidence, claims, variation)
        finding = build_finding(state, claims, found.readings, device)
    except Need as need:
        if not isinstance(need.step, Probe):
            return need.step
        return replace(need.step, reproduction=kept, so_far=so_far or _first_bad(state, variation))
    return Conclusion(finding, kept or (reproduction if claims.doubts else None), notes_on(state))


def _first_bad(state: SearchState, variation: Variation) -> Finding | None:
    """What a search for the first bad release alone would answer by now."""
    short = state.with_options(replace(state.space, stop_at_first_bad=True))
    try:
        claims = None if state.space.stop_at_first_bad else _investigate(short, variation)
        # Any other kind may yet turn out to be the environment's or a dependency's doing.
        is_sure = claims and claims.kind is Kind.REGRESSION
        return build_finding(short, claims, [], DeviceResult()) if is_sure else None
    except Need:
        return None


def _investigate(state: SearchState, variation: Variation) -> Claims:
    """The stages that follow once a line shows the bug."""
    space = state.space
    may_be_short = space.stop_at_fix and not (variation == TODAY or variation.axes)
    if may_be_short and not space.stop_at_first_bad and (short := find_only_the_fix(state)):
        fixed = short.main.end.good if short.main.end else None
        claims = claims_on_releases(state, short, Sides(short.failing[0], None, fixed))
        if not claims.doubts:  # which the releases before the bug may dispel
            return replace(claims, skips_start=True)
    bug_range = find_bug_range(state, state.lines.line(variation), with_start=variation != TODAY)
    claims = claims_on_releases(state, bug_range, find_sides(state, bug_range))
    sides, known_runs = claims.sides, bug_range.known_runs
    if not sides or state.is_overruled(sides.good) or state.is_overruled(sides.bad):
        return claims
    is_of_package = space.over == space.package or variation == TODAY
    with state.side_by_side() as stage:
        with stage:
            place_changes_of_error(state, bug_range)
        with stage:
            conditions = find_conditions(state, bug_range, sides.bad, never_worked=not sides.good)
            claims = replace(claims, conditions=conditions)
        with stage:
            claims = replace(claims, instead=replacements_on_line(state, bug_range))
        with stage:
            if sides.good and is_of_package and not space.stop_at_first_bad:
                culprit = find_culprit(state, sides.good, sides.bad, known_runs)
                claims = replace(claims, culprit=culprit)
    return claims


def _after_the_releases(
    state: SearchState, evidence: Evidence, claims: Claims, variation: Variation
) -> Claims:
    """The nightly, the function, the commit and the shortest script, if they are asked for."""
    space, sides, bug_range = state.space, claims.sides, claims.bug_range
    if not sides or state.is_overruled(sides.good) or state.is_overruled(sides.bad):
        return claims
    if space.nightlies and sides.good and variation != TODAY and space.over == space.package:
        nightly, note = narrow_by_nightlies(state, sides.good, sides.bad, bug_range.known_runs)
        claims = replace(claims, nightly=nightly, notes=(note,) if note else ())
    if (space.stop_at_first_bad or claims.skips_start) and not space.shrinks:
        return claims
    later = state.with_follow_ups(evidence)
    found = follow_up(later, bug_range, sides, claims.fixed, claims.culprit, claims.nightly)
    return replace(claims, follow_up=found)


def _judge(space: Space, evidence: Evidence) -> dict[Cell, Judgement]:
    state = reproduce_with_adjustments(replace(space, out_of_time=True), evidence).state
    later = {cell: seen for cell, seen in evidence.items() if cell.is_follow_up}
    judges: dict[Cell, Judge] = dict.fromkeys(state.evidence, state.judge)
    if later:
        judges |= dict.fromkeys(later, state.with_follow_ups(later).judge)
    return {cell: found for cell, one in judges.items() if (found := one.judgement(cell))}


def _unfilled(state: SearchState) -> tuple[str, ...]:
    missing = sum(not state.is_tried(cell) for cell in state.space.line)
    note = f"The job's time ran out with {missing} tests not run. Raise max_seconds."
    return (ForOperator(note),) if missing else ()
