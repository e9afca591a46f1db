"""How a run becomes a verdict.

1. The runner records what each step of the script did. A step is a top-level statement, a line of a
   shell script or a test. `outcomes.py` reads from the record its output and its error.
2. `choose/` groups the releases by those outcomes, and picks one group as the bug: by the user's
   options, by what the report holds, or else by what fails. The result is a `Symptom`.
3. `Judge.check`, below, holds one run against that symptom. The run shows the BUG, or is a PASS, or
   did something OTHER. A run passes only if it got through the step in question. One that failed
   before it, was killed, or failed there in another way says nothing about the bug.
4. `Judge.judgement` sums up the runs of one cell in its verdict.

The search sees only those verdicts. Before it claims a start or a fix, `doubts.py` looks once more
at the releases on either side.
"""

import math
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property

from bisectrix.judge.costs import costs_of
from bisectrix.judge.descriptions import (
    GPU_UNUSED,
    describe_failure,
    describe_lines,
    describe_outcome,
)
from bisectrix.judge.errors import Family, families, is_form_of_quoted
from bisectrix.judge.masks import Output, masked_lines, overlap, printed
from bisectrix.judge.outcomes import (
    Outcome,
    Signature,
    errors_of,
    outcomes_of,
    reached,
    signature_of,
    whole_run,
)
from bisectrix.judge.quotes import has_same_words, holds, numbers_in
from bisectrix.judge.text import matching_line
from bisectrix.model.cell import Cell, Verdict
from bisectrix.model.evidence import Evidence, Judgement
from bisectrix.model.symptom import (
    ChangedOutput,
    Costlier,
    Failure,
    Mismatch,
    MissingError,
    Pattern,
    QuotedStep,
    Symptom,
    WrongOutput,
)
from bisectrix_runner.contract import GPU_CONTROL, Run, StepKind

_TEST_FAILURES = ("AssertionError", "Failed")  # as in "TypeError not raised"
_RUNNING_NUMBER = re.compile(r"(?<=[A-Za-z])(?:\[\d+\]|[-#]\d+\b)")  # sys[0], Thread-1, Node#2


class Detection(Enum):
    PASS = auto()
    BUG = auto()
    OTHER = auto()  # neither good nor bad


PASS, BUG, OTHER = Detection


class Judge:
    """Some verdicts depend on what other releases did, so it is given all the evidence."""

    def __init__(self, symptom: Symptom | None, evidence: Evidence) -> None:
        self.symptom, self._evidence = symptom, evidence
        self._known: dict[tuple[Cell, int], Detection] = {}

    def check(self, cell: Cell, run: Run) -> Detection:
        found = self._detect(cell, run)
        if found is BUG and GPU_CONTROL in run.facts:
            return OTHER  # a snippet that is known to work fails in this cell too
        # A bug in counting the GPUs, for one, needs no GPU to show or to pass.
        if found is PASS and run.used_gpu is False and any(r.used_gpu for r in self._bug_runs):
            return OTHER
        return found

    def judgement(self, cell: Cell) -> Judgement | None:
        """None for a cell about which nothing is known yet."""
        observed = self._evidence[cell]
        failures, passes, others = (
            [run for run in observed.runs if self.check(cell, run) is found]
            for found in (BUG, PASS, OTHER)
        )
        verdict, detail = None, ""
        if failures:
            verdict, detail = Verdict.FLAKY if passes else Verdict.FAIL, self.reason(failures[0])
        elif passes:
            verdict = Verdict.PASS
            if all(run.used_gpu is False for run in passes):
                detail = GPU_UNUSED
            elif others:
                detail = f"{len(others)} of its runs failed otherwise: {self.other(others[0])}"
            elif not self.symptom and (lines := self._differing_lines):
                detail = describe_lines(passes[0], lines)
        elif others:
            verdict, detail = Verdict.OTHER, self.other(others[0])
        elif observed.hole:
            verdict, detail = observed.hole.verdict, observed.hole.reason
        verdict = observed.overrule.verdict if observed.overrule else verdict
        return Judgement(verdict, len(observed.runs), len(failures), detail) if verdict else None

    def error_in(self, run: Run) -> Signature | None:
        """The error that is the bug, if the run has it, else the one that the run ends with."""
        is_failure = isinstance(self.symptom, Failure)
        own = (e for e in self._errors(run) if is_failure and e.failure in self._family)
        return next(own, signature_of(run))

    def reason(self, run: Run) -> str:
        """One line on a run that shows the bug, or passes."""
        return describe_outcome(self.symptom, run, self.error_in(run))

    def other(self, run: Run) -> str:
        """One line on a run that does neither."""
        return describe_failure(run) or self.reason(run)

    def _detect(self, cell: Cell, run: Run) -> Detection:
        if (key := (cell, id(run))) not in self._known:
            self._known[key] = self._by_symptom(cell, run)
        return self._known[key]

    def _by_symptom(self, cell: Cell, run: Run) -> Detection:
        match self.symptom:
            case None:
                return OTHER if signature_of(run) else PASS
            case Failure():
                return self._failure(self.symptom, run)
            case Pattern():
                return self._pattern(self.symptom, run)
            case WrongOutput():
                return self._wrong_output(self.symptom, run)
            case ChangedOutput():
                return self._changed_output(self.symptom, cell, run)
            case Mismatch():
                return mismatch_in(run, self.symptom)
            case MissingError():
                return _missing_error(self.symptom, run)
            case Costlier(threshold=threshold, measure=measure):
                # The cell's cheapest run decides: a busy machine only ever adds time.
                if not costs_of([run], measure):
                    return OTHER
                cheapest = min(costs_of(self._evidence[cell].runs, measure))
                return BUG if cheapest >= threshold else PASS

    def _failure(self, bug: Failure, run: Run) -> Detection:
        if any(error.failure in self._family for error in self._errors(run)):
            return BUG
        steps = outcomes_of(run)
        if (
            bug.step not in steps
        ):  # a crash may strike anywhere, and a shrunk script has other steps
            others = [one for one in errors_of(run) if one.step not in bug.tolerated]
            is_fixed = len(others) == 1 and _is_answer_to(bug, whole_run(run))
            return PASS if not others or is_fixed else OTHER
        step = reached(run, bug.step, bug.tolerated)
        if not step or ((step.error or step.printed_error) and not _is_answer_to(bug, step)):
            return OTHER
        if bug.is_survived and "Warning" not in bug.name and self._catches_something_new(step):
            return OTHER
        # A later error may be the same bug in another form. But other tests stand alone, and what a
        # reporter types after the error may work only where the bug is.
        later = [one for one in errors_of(run) if one.step not in (bug.step, *bug.tolerated)]
        counts = (not bug.is_quoted or one.name == "AssertionError" for one in later)
        return OTHER if step.kind is not StepKind.TEST and any(counts) else PASS

    def _errors(self, run: Run) -> Iterator[Signature]:
        is_survived = isinstance(self.symptom, Failure) and self.symptom.is_survived
        steps = outcomes_of(run).values()
        return (e for one in steps for e in one.errors) if is_survived else iter(errors_of(run))

    @cached_property
    def _family(self) -> Family:
        """The forms of the error that count as the bug, as releases reword or move it."""
        bug = self.symptom
        assert isinstance(bug, Failure)
        seen = {error.failure for run in self._runs for error in self._errors(run)}
        # A symptom of the whole run, with no statement, is at any command of a shell script.
        anywhere = {} if bug.step or bug.statements else {"statements": ()}
        compared = {one: one.model_copy(update=anywhere) for one in seen}
        if not bug.is_quoted:
            family = families([bug, *compared.values()])[bug]
            return frozenset(one for one in seen if compared[one] in family)
        forms = (bug, *bug.earlier_forms)
        return frozenset(o for o in seen if any(is_form_of_quoted(f, compared[o]) for f in forms))

    def _catches_something_new(self, step: Outcome) -> bool:
        """An exception that no release with the bug has: it may stand in the place of the bug's."""
        runs = (
            run for run in self._runs if any(e.failure in self._family for e in self._errors(run))
        )
        usual = {
            error.name
            for run in runs
            for error in self._errors(run)
            if error.failure not in self._family
        }
        return any(error.raised and error.name not in usual for error in step.survived)

    def _pattern(self, bug: Pattern, run: Run) -> Detection:
        if matching_line(run, bug.regex) is not None:
            return BUG
        with_bug = [outcomes_of(one) for one in self._runs if matching_line(one, bug.regex)]
        *_, last = steps = outcomes_of(run).values()
        for step in steps:
            there = [one[step.step] for one in with_bug if step.step in one]
            own = {error.failure for error in step.errors if error.raised or error is step.error}
            usual = {error.failure for one in there for error in one.errors}
            if step.error:
                # A test or a command that fails alike with the bug is of another matter.
                goes_on = step.kind is StepKind.TEST or step is not last
                if not (goes_on and (own <= usual or not (with_bug or signature_of(run)))):
                    return OTHER
            elif own - usual and any(error.raised for one in there for error in one.survived):
                return OTHER  # the script caught another error in place of the bug's
        return PASS

    def _wrong_output(self, bug: WrongOutput, run: Run) -> Detection:
        found = [_quoted_step(bug, step, run) for step in bug.steps]
        if OTHER in found:
            return OTHER
        if all(one is BUG for one in found):
            return BUG
        # Once a release has printed what the reporter expects, any other output is not the fix.
        if PASS in found or not self._has_expected_output:
            return PASS
        return OTHER

    @cached_property
    def _has_expected_output(self) -> bool:
        bug = self.symptom
        assert isinstance(bug, WrongOutput)
        return any(_quoted_step(bug, step, run) is PASS for run in self._runs for step in bug.steps)

    def prints_expected(self, run: Run) -> bool:
        bug = self.symptom
        assert isinstance(bug, WrongOutput)
        return any(_quoted_step(bug, step, run) is PASS for step in bug.steps)

    def _changed_output(self, bug: ChangedOutput, cell: Cell, run: Run) -> Detection:
        """Looks only at the tokens in which the bad output differs from the good one."""
        if signature_of(run):
            return OTHER
        output = Output(masked_lines(printed(run)), {**cell.axes, **self._evidence[cell].versions})
        for side, found in ((bug.bad, BUG), (bug.good, PASS)):
            known = Output(masked_lines(side.text), side.versions)
            if not overlap(bug.positions, known.differences(output)):
                return found
        # A third output is no fix; but before the bug, it is still a release without it.
        return PASS if cell.axes.get(bug.over) in bug.before and not cell.is_experiment else OTHER

    @cached_property
    def _differing_lines(self) -> list[int]:
        """Where no bug is known, which output is right is left to the reader."""
        outputs = [
            Output(masked_lines(printed(run)), {**cell.axes, **seen.versions})
            for cell, seen in self._evidence.items()
            for run in seen.runs[:1]
            if not signature_of(run)
        ]
        return sorted({line for one in outputs[1:] for line, _ in outputs[0].differences(one)})

    @cached_property
    def _runs(self) -> list[Run]:
        return [run for observed in self._evidence.values() for run in observed.runs]

    @cached_property
    def _bug_runs(self) -> list[Run]:
        runs = ((cell, run) for cell, seen in self._evidence.items() for run in seen.runs)
        return [
            r for cell, r in runs if self._detect(cell, r) is BUG and GPU_CONTROL not in r.facts
        ]


def _is_answer_to(bug: Failure, step: Outcome) -> bool:
    """Whether the step's error is what it gives once the bug is gone."""
    error = step.error
    if not error or error.lacks_something or error.ends_the_process:
        return False
    if bug.is_about_the_message:
        return True
    if bug.is_survived and error.name in _TEST_FAILURES:
        return True  # a test that asserts the bug
    # Once its crash is fixed, a checker still exits with an error for what it finds.
    is_crash = bug.is_quoted and not (bug.is_finding and bug.name.startswith("Exit code"))
    is_of_the_input = not error.raised or not (bug.is_finding or error.function)
    return is_crash and step.is_findings and is_of_the_input


def _quoted_step(bug: WrongOutput, quoted: QuotedStep, run: Run) -> Detection | None:
    """None for an output that is neither the wrong one nor the expected one."""
    step = reached(run, quoted.step, bug.tolerated)
    if not step or not step.has_result(quoted.exit_code):
        return OTHER
    if any(holds(step.text, quote, bug.is_exact) for quote in quoted.expected):
        return PASS
    if all(holds(step.text, quote, bug.is_exact) for quote in quoted.wrong):
        return BUG
    if not bug.is_about_form and has_same_words(step.text, quoted.printed):
        return BUG
    # A script that catches errors may be printing another one.
    return OTHER if step.prints_an_error else None


def mismatch_in(run: Run, bug: Mismatch) -> Detection:
    steps = [reached(run, name, bug.tolerated) for name in dict.fromkeys(bug.steps)]
    texts = (step.text if step and not step.error else "" for step in steps)
    results = [numbers_in(_RUNNING_NUMBER.sub("", text)) for text in texts]
    middle = len(results[0]) // 2
    first, second = results if len(results) == 2 else (results[0][:middle], results[0][middle:])
    if not first or len(first) != len(second):
        return OTHER
    # Wide enough for rounded printing, and for another order of summation in half precision.
    pairs = zip(first, second, strict=True)
    agree = (
        math.isclose(a, b, rel_tol=1e-2, abs_tol=1e-3) or (a != a and b != b) for a, b in pairs
    )
    return PASS if all(agree) else BUG


def _missing_error(bug: MissingError, run: Run) -> Detection:
    step = reached(run, bug.step, bug.tolerated)
    if not step:
        return OTHER
    refusals = [error for error in step.errors if error.raised or error is step.error]
    if not refusals:
        return BUG
    error = refusals[0]
    # The reporter can only guess at the message, so the class alone counts.
    is_wanted = bug.expected in ("", error.name)
    return PASS if is_wanted and not (error.lacks_something or error.ends_the_process) else OTHER
