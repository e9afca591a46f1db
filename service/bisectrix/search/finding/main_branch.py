"""Adds what the main branch did to the finding of a bug that no release showed."""

from bisectrix.judge.descriptions import describe_symptom
from bisectrix.judge.text import output_tail
from bisectrix.model.finding import Finding, Kind
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.follow_up import FollowUp
from bisectrix.search.stages.main_branch import MainResult

_CONFIDENCE = 0.99  # the doubt that Trials.contrast leaves


def with_main(state: SearchState, finding: Finding, result: MainResult) -> Finding:
    """`state` has the symptom that main showed, if it showed one."""
    symptom, run = state.choice.symptom, result.failing_run
    notes = FollowUp(change=result.found, main=MainResult(notes=result.notes)).notes
    if not (symptom and run):
        answer = finding.summary.removesuffix(finding.advice or "").strip()
        summary = " ".join(filter(None, (answer, result.summary, finding.advice)))
        changes = {"summary": summary, "main": result.main, "notes": [*finding.notes, *notes]}
        return Finding(**dict(finding) | changes)
    return Finding(
        **{name: getattr(finding, name) for name in ("package", "over", "repairs", "timeline")},
        kind=Kind.REGRESSION,
        summary=result.summary,
        last_good=state.value(state.space.line[-1]),
        confidence=_CONFIDENCE * (state.reading.certainty if state.reading else 1),
        main=result.main,
        change=result.found.change,
        symptom=describe_symptom(symptom),
        signature=state.judge.reason(run),
        output=output_tail(run),
        notes=notes,
    )
