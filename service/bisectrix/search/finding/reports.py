"""What a finding says about the bug report behind it, and when it must withhold an answer."""

import re

from bisectrix.detect.detector import Detection
from bisectrix.judge.quoted_output import Match, match_of
from bisectrix.judge.setup_failures import BROKEN_SCRIPT
from bisectrix.judge.signatures import signature_of
from bisectrix.judge.text import output_tail
from bisectrix.model.cell import Cell
from bisectrix.model.finding import Kind, TriedReading
from bisectrix.model.reading import GUESS, Quote, QuoteKind
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.finding.doubts import ASK_FOR_SCRIPT, ASK_WHAT_HAPPENS, doubt_about
from bisectrix.search.finding.unreproduced import Fields
from bisectrix.search.wording import counted
from bisectrix_runner.contract import Run

# What is left of the confidence when there is no quoted symptom to check the runs against.
_WITHOUT_QUOTE = 0.85
_NO_QUOTE = "The report quotes no error or output, so the bug could not be checked against it."


def as_answer_to_report(state: SearchState, tried: list[SearchState], fields: Fields) -> Fields:
    """The fields, less any claim that the report does not support."""
    reading, adjustments = state.reading, state.adjustments
    if not reading:
        return fields
    repairs = [*reading.repairs, *(f"Added `{line}`." for line in adjustments.imports)]
    repairs += [
        f"Installed {name}, which the script asked for." for name in adjustments.requirements
    ]
    fields = fields | {"repairs": repairs}
    quoted = bool(reading.quote or state.space.criteria.is_given)
    fields["confidence"] = fields.get("confidence", 0) * reading.certainty
    fields["confidence"] *= 1 if quoted else _WITHOUT_QUOTE
    if any(state.tally(cell).failures for cell in state.evidence):
        doubt = fields["kind"] is not Kind.INCONCLUSIVE and doubt_about(state, fields)
        if not doubt:
            return fields | ({} if quoted else {"notes": [*fields.get("notes", ()), _NO_QUOTE]})
        kept = {name: fields.get(name) for name in ("signature", "output", "outputs", "repairs")}
        return kept | {"kind": Kind.INCONCLUSIVE, "summary": doubt.why, "question": doubt.question}
    shown = [entry for one in tried or [state] if (entry := _tried(state, one))]
    if not shown or (fields["kind"] is Kind.NOT_REPRODUCED and _speaks_against_the_bug(state)):
        return fields | {"readings": shown}
    return {
        "kind": Kind.INCONCLUSIVE,
        "summary": _why_not_shown(state, len(shown), quoted),
        "advice": fields.get("advice"),
        "question": _question(state, quoted),
        "readings": shown,
        **{name: fields[name] for name in ("signature", "output", "repairs") if name in fields},
    }


def _speaks_against_the_bug(state: SearchState) -> bool:
    """The reported code ran to its end, and gave the expected result or plainly another one."""
    reading, cell = state.reading, state.reporters_cell
    cells = [cell] if state.lines.bad is not None else state.space.line
    runs = [run for one in cells for run in state.runs(one, Detection.PASS)]
    if not reading or not reading.is_complete or reading.certainty < GUESS or not runs:
        return False
    quote = reading.quote
    if state.space.criteria.expect:
        return True
    if not quote:
        return state.space.criteria.is_given or "assert" in "".join(
            [reading.script, *reading.files.values()]
        )
    if quote.kind is QuoteKind.OUTPUT:
        return any(_gives_another_result(run, quote) for run in runs)
    # A ratio that is not reached may only need the reporter's machine or data.
    return quote.kind in (QuoteKind.ERROR, QuoteKind.MISSING_ERROR)


def _gives_another_result(run: Run, quote: Quote) -> bool:
    """Any other output may be the same result in another format. The other truth value is not."""
    head, _, last = quote.actual.strip().rpartition("\n")
    opposite = {"True": "False", "False": "True"}.get(last)
    expected = quote.expected or (f"{head}\n{opposite}" if opposite else "")
    return match_of(run, expected) >= Match.SPACING


def _why_not_shown(state: SearchState, readings: int, quoted: bool) -> str:
    releases = sum(bool(state.observed(cell).runs) for cell in state.space.line)
    tried = f"{counted(readings, 'reading')} of it, on {counted(releases, 'release')}"
    if not quoted:
        return f"The report quotes no error or output, and its code showed no bug ({tried})."
    return f"The runs did not show what the report describes ({tried})."


def _question(state: SearchState, quoted: bool) -> str:
    cell = _telling_cell(state)
    signature = cell and signature_of(state.observed(cell).runs[0])
    if signature and (undefined := re.match(r"name '(\w+)' is not defined", signature.message)):
        return f"What is `{undefined[1]}`? Could you post the whole script, with its definitions?"
    if signature and signature.setup == BROKEN_SCRIPT:
        return "Could you post the whole script, with its imports and definitions?"
    if signature and signature.setup:
        return f"The script lacks {signature.setup.lack} here. Could you post one that needs none?"
    return ASK_FOR_SCRIPT if quoted else ASK_WHAT_HAPPENS


def _tried(chosen: SearchState, state: SearchState) -> TriedReading | None:
    if state.adjustments.reading == chosen.adjustments.reading:
        state = chosen
    cell, reading = _telling_cell(state), state.reading
    if not cell or not reading:
        return None
    quote, run = reading.quote, state.observed(cell).runs[0]
    quoted = quote.actual or quote.expected if quote else ""
    return TriedReading(
        release=state.value(cell),
        repairs=reading.repairs,
        quoted=quoted.removeprefix("...").removesuffix("...") or None,
        got=output_tail(run) or str(signature_of(run) or ""),
    )


def _telling_cell(state: SearchState) -> Cell | None:
    """The reporter's release, else the newest that was run."""
    cells = [state.reporters_cell, *state.space.line[::-1]]
    return next((cell for cell in cells if state.observed(cell).runs), None)
