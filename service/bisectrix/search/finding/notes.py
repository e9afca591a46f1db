"""What a finding says beside its answer: other bugs, overrules and claims that proved wrong."""

import re
from collections.abc import Iterator

from packaging.requirements import Requirement

from bisectrix.judge.choose.outputs import compare_outputs
from bisectrix.judge.errors import Family, families
from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.verdicts import BUG, OTHER, PASS
from bisectrix.model.cell import GPU, OS, PYTHON, Dependencies
from bisectrix.model.finding import Finding, Kind, OtherBug
from bisectrix.model.lines import TODAY, Line
from bisectrix.model.symptom import ChangedOutput
from bisectrix.model.wording import sentence, setting, settings, span
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.claims import Claims
from bisectrix_runner.contract import Ending

_MOST_OTHER_BUGS, _MOST_DIFFERENCES = 10, 12


def other_bugs(state: SearchState, line: Line) -> list[OtherBug]:
    runs = [(cell, run) for cell in line for run in state.runs(cell, OTHER)]
    errors = [(cell, error) for cell, run in runs if (error := signature_of(run))]
    family_of = families(error.failure for _, error in errors)
    found: dict[Family, OtherBug] = {}
    for cell, error in errors:
        new = OtherBug(signature=str(error), releases=[])
        releases = found.setdefault(family_of[error.failure], new).releases
        if releases[-1:] != [state.value(cell)]:
            releases.append(state.value(cell))
    return list(found.values())[-_MOST_OTHER_BUGS:]


def repairs_of(state: SearchState) -> list[str]:
    pins = {str(Requirement(pin)) for pin in state.space.pins}
    imports, packages = state.adjustments.imports, state.adjustments.requirements
    lacked = (name for name in packages if name not in pins)
    return [
        *(state.reading.repairs if state.reading else ()),
        *(f"Added `{line}`." for line in imports),
        *(f"Installed {name}, as the reporter has it." for name in packages if name in pins),
        *(f"Installed {name}, which the script asked for." for name in lacked),
    ]


def is_unquoted(state: SearchState) -> bool:
    """The job is of a report, and no text of that report says that this is its bug."""
    is_guess = state.choice.is_unquoted_failure or isinstance(state.choice.symptom, ChangedOutput)
    return bool(state.reading) and is_guess


def notes_for(state: SearchState, claims: Claims | None, finding: Finding) -> list[str]:
    notes = _on_the_search(state, claims) if claims else []
    if claims and is_unquoted(state):
        notes.append(
            "The report quotes no error or output, so the bug could not be checked against it."
        )
    # Which release a report calls good is only our reading of it, so that is never quoted back.
    notes += [
        *([] if state.reading else _on_claims(state)),
        *_on_output(state),
        *_on_overrules(state),
    ]
    if finding.kind is Kind.NOT_REPRODUCED or finding.readings:
        notes += _differences_from_reporter(state)
    return notes


def _on_the_search(state: SearchState, claims: Claims) -> list[str]:
    bug_range, good = claims.bug_range, claims.bug_range.known_runs.good
    start, end = bug_range.main.start, bug_range.main.end
    notes = []
    if good.failures:
        counts = f"{good.failures} of {good.runs} runs"
        notes.append(f"The script also fails now and then on good releases: {counts}.")
    if claims.is_withheld:
        return notes
    if claims.passing and not state.space.criteria.slower_than:
        passes = state.runs(claims.passing, PASS)[:1]
        hangs = [r for r in state.runs(claims.bad, BUG) if r.ending is Ending.TIMED_OUT]
        if passes and hangs and passes[0].seconds > hangs[0].seconds / 2:
            notes.append("Passing runs come close to the time-out, so this may be a slowdown.")
    if end and end.untested and not (end.good or claims.doubt("fix")):
        unknown = span([*map(state.value, end.untested)])
        notes.append(f"Whether the bug is still in {unknown} could not be judged.")
    if skipped := start and sum(not state.is_tried(cell) for cell in start.untested):
        notes.append(
            f"{skipped} of the untested releases were not run: those around them cannot be judged."
        )
    if state.ran_out_of_budget:
        notes.append("The budget ran out before every check was made.")
    return notes


def _on_overrules(state: SearchState) -> Iterator[str]:
    overrules = {cell: seen.overrule for cell, seen in state.evidence.items() if seen.overrule}
    for cell, overrule in sorted(overrules.items()):
        name = settings({axis: [value] for axis, value in (*cell.values, *cell.pins)}, "with")
        today = " (today's dependencies)" if cell.dependencies is Dependencies.TODAY else ""
        reason = f": {overrule.reason}" if overrule.reason else ""
        yield sentence(f"{overrule.by} overruled {name}{today} to {overrule.verdict}{reason}")


def _differences_from_reporter(state: SearchState) -> list[str]:
    """For a bug that did not show: what the reporter had and we did not."""
    ran = [cell for cell in (state.reporters_cell, *state.evidence) if state.observed(cell).runs]
    if not ran:
        return []
    observed = state.observed(ran[0])
    ours = {**observed.versions, **ran[0].axes, **observed.runs[0].facts}
    found = [
        f"{name} {value} (here: {ours.get(name, 'none')})"
        for name, value in state.space.reporter_environment.items()
        if name in (*ours, OS, PYTHON, GPU, "driver") and not _agree(value, ours.get(name, ""))
    ]
    listed = "; ".join(found[:_MOST_DIFFERENCES])
    return [f"The reporter's environment differs from ours: {listed}."] if found else []


def _agree(theirs: str, ours: str) -> bool:
    """As far as the less exact of the two goes: 3.10 agrees with 3.10.12."""
    words = [re.findall(r"[a-z]+|\d+", text.lower().partition("+")[0]) for text in (theirs, ours)]
    return all(words) and all(one == other for one, other in zip(*words, strict=False))


def _on_claims(state: SearchState) -> Iterator[str]:
    lines, space = state.lines, state.space
    if lines.good is not None:
        tally = state.tally(space.line[lines.good])
        if tally.failures > tally.passes:
            release = setting(space.over, [space.good or ""])
            yield f"{release} was reported as good, but it shows the bug."
    if lines.bad is not None and state.tally(cell := space.line[lines.bad]).passes:
        forms = [cell, *(variation.of(cell) for variation in [*lines.alternatives, TODAY])]
        if not any(state.tally(form).failures for form in forms):
            release = setting(space.over, [space.bad or ""])
            yield f"{release} was reported as bad, but it did not show the bug."


def _on_output(state: SearchState) -> Iterator[str]:
    if isinstance(state.choice.symptom, ChangedOutput):
        comparison = compare_outputs(state.lines, state.lines.tried_cells(state.evidence))
        yield "The script only prints, so a change of its output is taken for the bug."
        if comparison.kinds > 2:
            yield "The output changes between other releases too."
        if comparison.unstable_cell:
            yield "Some values differ between runs of one release, and were left out."
