"""What a finding says beside its answer: other bugs, overrules and claims that proved wrong."""

import re

from bisectrix.detect.detector import Detection
from bisectrix.detect.failure import Family, failures_in, families
from bisectrix.judge.signatures import signature_of
from bisectrix.model.cell import GPU, OS, PYTHON, Cell, Dependencies, Verdict
from bisectrix.model.finding import OtherBug
from bisectrix.model.symptom import ChangedOutput
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.lines import TODAY, Line
from bisectrix.search.symptom.outputs import compare_outputs
from bisectrix.search.wording import sentence, setting, settings

_MOST_OTHER_BUGS, _MOST_DIFFERENCES = 10, 12


def other_bugs(state: SearchState, line: Line) -> list[OtherBug]:
    family_of = families(failures_in(state.evidence))
    found: dict[Family, OtherBug] = {}
    for cell in line:
        for signature in filter(None, map(signature_of, state.runs(cell, Detection.OTHER))):
            new = OtherBug(signature=str(signature), releases=[])
            releases = found.setdefault(family_of[signature.failure], new).releases
            if releases[-1:] != [state.value(cell)]:
                releases.append(state.value(cell))
    return list(found.values())[-_MOST_OTHER_BUGS:]


def general_notes(state: SearchState) -> list[str]:
    # Which release a report calls good is only our reading of it, so that is never quoted back.
    found = [*([] if state.reading else _on_claims(state)), *_on_output(state)]
    for cell in sorted(c for c, observed in state.evidence.items() if observed.overrule):
        if overrule := state.evidence[cell].overrule:
            reason = f": {overrule.reason}" if overrule.reason else ""
            found.append(
                sentence(f"{overrule.by} overruled {_name(cell)} to {overrule.verdict}{reason}")
            )
    return found


def differences_from_reporter(state: SearchState) -> list[str]:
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


def _name(cell: Cell) -> str:
    name = settings({axis: [value] for axis, value in (*cell.values, *cell.pins)}, "with")
    return f"{name} (today's dependencies)" if cell.dependencies is Dependencies.TODAY else name


def _on_claims(state: SearchState) -> list[str]:
    lines, found = state.lines, []
    for position, claim in ((lines.good, Verdict.PASS), (lines.bad, Verdict.FAIL)):
        if position is None:
            continue
        cell = state.space.line[position]
        release = setting(state.space.over, [state.value(cell)])
        tally = state.tally(cell)
        elsewhere = (state.tally(v.of(cell)).failures for v in [*lines.alternatives, TODAY])
        if claim is Verdict.PASS and tally.failures > tally.passes:
            found.append(f"{release} was reported as good, but it shows the bug.")
        elif claim is Verdict.FAIL and tally.passes and not tally.failures and not any(elsewhere):
            found.append(f"{release} was reported as bad, but it did not show the bug.")
    return found


def _on_output(state: SearchState) -> list[str]:
    found = []
    if isinstance(state.choice.symptom, ChangedOutput):
        comparison = compare_outputs(state.lines, state.lines.tried_cells(state.evidence))
        found.append("The script only prints, so a change of its output is taken for the bug.")
        if comparison.kinds > 2:
            found.append("The output changes between other releases too.")
        if comparison.unstable_cell:
            found.append("Some values differ between runs of one release, and were left out.")
    return found
