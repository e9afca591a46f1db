"""What to say when no cell showed the bug: what was covered, or what was missing."""

import re
from collections import Counter
from collections.abc import Sequence

from bisectrix.judge.doubts import doubt_about_passes, speaks_against_the_bug
from bisectrix.judge.masks import printed
from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.setup_failures import BROKEN_SCRIPT, NO_GPU, NO_TIME
from bisectrix.judge.signatures import Signature
from bisectrix.judge.text import excerpt, output_tail
from bisectrix.judge.verdicts import BUG, OTHER, PASS
from bisectrix.model.cell import GPU, Cell
from bisectrix.model.finding import Finding, Kind, TriedReading
from bisectrix.model.lines import TODAY
from bisectrix.model.wording import counted, sentence, setting, settings, span
from bisectrix.search.bisect.posterior import FAILURE_RATES
from bisectrix.search.bisect.state import SearchState

_WINDOW_GOES_ON = 0.8  # from one release to the next, for a bug that gets fixed
_MOST_READINGS_SHOWN = 6
_FEW_VERSIONS = 3  # such as the system, Python and the package


def unreproduced(state: SearchState, readings: Sequence[SearchState]) -> Finding:
    """That the bug did not show is a claim too. It needs the whole script, run to its end."""
    placed = [cell for cell in state.evidence if state.lines.place(cell)]
    has_pass = any(state.tally(cell).passes for cell in placed)
    overruled = [cell for cell in placed if state.is_overruled(cell)]
    if hidden := [cell for cell in overruled if state.runs(cell, BUG)]:
        return _no_answer(
            f"The runs showed the bug on {_releases(state, hidden)}, but a person has overruled "
            "that, so no release counts as having it."
        )
    finding = (
        _obstacle(state, placed) or _did_not_show(state) if has_pass else _nothing_passed(state)
    )
    finding.untested = [state.value(c) for c in state.space.line if state.is_unjudgeable(c)]
    if overruled and finding.kind is Kind.NOT_REPRODUCED:
        finding.summary += f" That rests on an overrule of {_releases(state, overruled)}."
    if not state.reading:
        return finding
    shown = (_tried(state if one.reading is state.reading else one) for one in readings or [state])
    finding.readings = list(filter(None, shown))[:_MOST_READINGS_SHOWN]
    if finding.readings and not (
        finding.kind is Kind.NOT_REPRODUCED and _is_the_whole_story(state)
    ):
        finding.kind, finding.confidence, finding.question = Kind.INCONCLUSIVE, 0, _question(state)
        releases = counted(sum(bool(state.observed(c).runs) for c in state.space.line), "release")
        finding.summary = f"The runs on {releases} did not show what the report describes."
        if (error := _first_error(state)) and not has_pass:
            finding.summary = sentence(
                f"The report's code fails on all {releases} tried, but not as described: {error}"
            )
        # The question takes the place of advice on the script, but not of that on a limit or a GPU.
        if not (error and error.setup and error.setup != BROKEN_SCRIPT):
            finding.advice = None
        if state.space.forecast and not has_pass:
            finding.summary += f" {state.space.forecast}"
            finding.question = state.space.question
    return finding


def _releases(state: SearchState, cells: list[Cell]) -> str:
    values = set(map(state.value, cells))
    in_order = [one for one in map(state.value, state.space.line) if one in values]
    return setting(state.space.over, in_order)


def _no_answer(summary: str, advice: str | None = None) -> Finding:
    return Finding(kind=Kind.INCONCLUSIVE, summary=summary, advice=advice)


def _obstacle(state: SearchState, placed: list[Cell]) -> Finding | None:
    """Why the passes do not speak against the bug, if they do not."""
    line, over = state.space.line, state.space.over
    if once := [cell for cell in placed if state.tally(cell).failures]:
        [run] = state.runs(once[0], BUG)
        finding = _no_answer(
            f"One run in {state.tally(once[0]).runs} failed on "
            f"{setting(over, [state.value(once[0])])}"
            ", which is too rare to bisect. Have the script try many times in one run."
        )
        finding.signature, finding.output = state.judge.reason(run), output_tail(run)
        return finding
    if state.space.only_defines:
        return _no_answer(
            "No run fails, but the script only defines things and calls none of them.",
            "Add the call that shows the bug, or name the function test_something.",
        )
    if doubt := _doubt_about_output(state):
        return _no_answer(doubt, "Assert what is right, or give --expect.")
    passing = [cell for cell in line if state.tally(cell).passes]
    covered = f"The bug did not show on {len(passing)} of {counted(len(line), 'release')}"
    claimed = [] if state.lines.bad is None else [line[state.lines.bad]]
    if claimed and (unrun := unrun_claim(state, claimed[0], "bad")):
        return _no_answer(f"{covered}, but {unrun[0]}", unrun[1])
    # That the oldest releases lack something which the script uses hides no bug.
    oldest = line[: line.index(passing[0])] if passing else ()
    failing = {}
    for cell in filter(state.is_unjudgeable, line):
        for run in state.runs(cell, OTHER)[:1]:
            lacks_something = (failure := signature_of(run)) and failure.lacks_something
            if cell in claimed or not (cell in oldest and lacks_something):
                failing[state.value(cell)] = run
    if failing:
        where, error = span([*failing]), state.judge.other([*failing.values()][-1])
        return _no_answer(
            sentence(f"{covered}, but on {where} the script fails in another way: {error}")
        )
    runs = [run for cell in (*passing, *claimed) for run in state.runs(cell, PASS)]
    if runs and (why := doubt_about_passes(runs, state.space.criteria.is_given)):
        return _no_answer(*why)
    if state.space.left_out:
        return _no_answer(
            f"{covered}, but the script was not run as it was sent. {state.space.left_out}"
        )
    if state.ran_out_of_budget and not all(map(state.is_tried, line)):
        return _no_answer(
            f"The search was not finished. {covered}.",
            "The budget ran out: raise it, or narrow --range.",
        )
    return None


def _did_not_show(state: SearchState) -> Finding:
    line, criteria = state.space.line, state.space.criteria
    passing = [cell for cell in line if state.tally(cell).passes]
    places = [(state.lines.place(c), state.runs(c, PASS)) for c in state.evidence]
    runs = [run for place, own in places if place and place.variation != TODAY for run in own]
    today = sum(bool(own) for place, own in places if place and place.variation == TODAY)
    ends = dict.fromkeys(map(state.value, passing[:1] + passing[-1:]))
    summary = "The bug did not show"
    if criteria.slower_than:
        summary = f"No release is {criteria.slower_than:g} times slower"
    elif criteria.more_memory_than:
        summary = f"No release needs {criteria.more_memory_than:g} times more memory"
    gpus = sorted(
        {run.facts[GPU] for run in runs if GPU in run.facts and run.used_gpu is not False}
    )
    summary += f" on Linux, on {' or '.join(gpus) or 'the CPU'}, in {counted(len(runs), 'run')} on "
    summary += f"{len(passing)} of {counted(len(line), 'release')} "
    summary += f"({setting(state.space.over, [' to '.join(ends)])})"
    summary += f", nor on {today} with today's dependencies." if today else "."
    if untested := sum(map(state.is_unjudgeable, line)):
        summary += f" {counted(untested, 'release')} could not be judged."
    # From even odds that there is a bug.
    return Finding(
        kind=Kind.NOT_REPRODUCED, summary=summary, confidence=1 / (1 + _chance_of_a_miss(state))
    )


def unrun_claim(state: SearchState, cell: Cell, word: str) -> tuple[str, str] | None:
    """A reporter is not contradicted about a release that could not be run."""
    hole = state.observed(cell).hole
    if not hole or state.tally(cell).runs:
        return None
    # Which side a report means is only our reading of it.
    role = "which the reporter seems to have" if state.reading else f"reported as {word}"
    return f"{state.value(cell)}, {role}, could not be run.", sentence(hole.reason)


def _chance_of_a_miss(state: SearchState) -> float:
    """That a bug somewhere in the range would have passed every run that was made.

    Summed over its failure rate and its first release. Half of the bugs are never fixed; the others
    go on to each next release with the chance _WINDOW_GOES_ON.
    """
    passes = [state.tally(cell).passes for cell in state.space.line]
    chance = 0.0
    for rate, prior in FAILURE_RATES.items():
        unfixed = fixed = 1.0
        for count in reversed(passes):
            hides = (1 - rate) ** count
            unfixed *= hides
            fixed = hides * (1 - _WINDOW_GOES_ON + _WINDOW_GOES_ON * fixed)
            chance += prior * (unfixed + fixed) / (2 * len(passes))
    return chance


def _doubt_about_output(state: SearchState) -> str | None:
    comparison = state.choice.comparison
    if cell := comparison.unstable_cell:
        release = setting(state.space.over, [state.value(cell)])
        return f"No run fails, and the output differs between runs of {release}."
    if comparison.scattered:
        return "No run fails, and the output differs on most releases."
    if variation := comparison.variation:
        changed = settings({axis: [value] for axis, value in variation.axes})
        return f"No run fails, and the output differs with {changed}."
    return None


def _nothing_passed(state: SearchState) -> Finding:
    line = state.space.line
    runs = [run for cell in [state.reporters_cell, *line[::-1]] for run in state.runs(cell, OTHER)]
    failures = [(error, run) for run in runs if (error := signature_of(run))]
    holes = Counter(hole.reason for cell in line[::-1] if (hole := state.observed(cell).hole))
    if not failures and state.ran_out_of_budget:
        return _no_answer("No release was judged.", "The budget ran out: raise it.")
    if not failures and holes:
        return _no_answer("No release could be run.", sentence(holes.most_common(1)[0][0]))
    if not failures:
        return _no_answer("No release can be judged.", "Widen --range.")
    error, run = next((pair for pair in failures if pair[0].setup), failures[0])
    if setup := error.setup:
        lack = "" if setup == BROKEN_SCRIPT else f" because it lacks {setup.lack}"
        finding = _no_answer(
            f"The script fails on every release tried{lack} ({error}).", setup.cure
        )
    else:
        finding = _no_answer(
            sentence(f"No release tried passes, and none shows the bug: they fail with {error}"),
            "Fix the script, or say what the bug prints with --expect.",
        )
    finding.signature, finding.output = str(error), output_tail(run)
    return finding


def _is_the_whole_story(state: SearchState) -> bool:
    """The reported code ran to its end, and plainly did not do what the report says."""
    reading, report, criteria = state.reading, state.report, state.space.criteria
    cells = state.space.line if state.lines.bad is None else [state.reporters_cell]
    runs = [run for cell in cells for run in state.runs(cell, PASS)]
    if not (reading and report and reading.is_complete and runs):
        return False
    if criteria.is_given:  # a ratio that is not reached may only need the reporter's machine
        return bool(criteria.expect) or not reading.quote or not reading.quote.is_a_cost
    return speaks_against_the_bug(report, runs[-1])


def _question(state: SearchState) -> str | None:
    error = _first_error(state)
    if error and (undefined := re.match(r"name '(\w+)' is not defined", error.message)):
        return f"What is `{undefined[1]}`? Could you post the whole script, with its definitions?"
    if error and error.setup == BROKEN_SCRIPT:
        return "Could you post the whole script, with its imports and definitions?"
    if error and error.setup == NO_TIME:
        return "The script did not finish within its time limit. Does it wait for another process?"
    if error and error.setup and (error.setup == NO_GPU or "--with" in error.setup.cure):
        return None  # the operator can supply that
    if error and error.setup:
        return (
            f"The script needs {error.setup.lack}, which our runs lack. Could you post one that "
            "does without?"
        )
    # None of these asks for what the report has said already.
    if not _quoted(state):
        return "Is this what you get too? If so, which part of it is wrong?"
    if not (state.lines.named or all(map(state.is_tried, state.space.line))):
        return f"On which release of {state.space.package} do you see it?"
    if state.space.pins or len(state.space.reporter_environment) > _FEW_VERSIONS:
        return "Does this code alone show it, in a new virtual environment?"
    return "Is this all the code that you ran? If so, could you post the output of `pip freeze`?"


def _first_error(state: SearchState) -> Signature | None:
    cell = _telling_cell(state)
    return signature_of(state.observed(cell).runs[0]) if cell else None


def _quoted(state: SearchState) -> str | None:
    """What the report most plainly says that it gets."""
    passages = state.report.passages if state.report else ()
    shown = [
        p.text
        for p in passages
        if p.kind == "output" and (p.statement or p.side) and not (p.side and p.side.is_good)
    ]
    errors = [error.text for error in state.report.errors] if state.report else []
    return next(iter(errors or shown[-1:]), None)


def _tried(state: SearchState) -> TriedReading | None:
    if not (cell := _telling_cell(state)) or not state.reading:
        return None
    run = state.observed(cell).runs[0]
    got = output_tail(run) if signature_of(run) else excerpt(printed(run))
    return TriedReading(
        number=state.adjustments.reading,
        release=state.value(cell),
        repairs=state.reading.repairs,
        quoted=_quoted(state),
        got=got or str(signature_of(run) or ""),
    )


def _telling_cell(state: SearchState) -> Cell | None:
    """The reporter's release, else the newest that was run."""
    cells = [state.reporters_cell, *state.space.line[::-1]]
    return next((cell for cell in cells if state.observed(cell).runs), None)
