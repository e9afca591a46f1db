"""How a run becomes a verdict.

1. The runner records what each step of the script did. A step is a top-level statement, a line of a
   shell script or a test. `outcomes.py` makes an `Outcome` of each step: its output and its errors.
2. `choose/order.py` compares the outcomes of the releases, and picks one difference as the bug: by
   the user's options, by what the report quotes, or else by what fails. That is the `Symptom`.
3. `Judge.check`, below, holds one run against that symptom, with one rule for each kind of symptom.
   The run shows the BUG, is a PASS, or did something OTHER. It passes only if it got through the
   step in question. A run that failed before it, was killed, or failed there in another way says
   nothing about the bug.
4. `Judge.judgement` sums up the runs of one cell: `fail` if some show the bug and none passes,
   `flaky` if there are both, `pass` if some pass and none shows the bug, and else `other`.

Say that the script is `import demo` and then `demo.load()`, and that the report quotes
"KeyError: 'axis'". The symptom is then a `Failure` of the second step:

    1.0  the import raises ImportError         OTHER  it never got to the step
    1.1  both steps end well                   PASS
    1.2  the call raises KeyError: 'axis'      BUG    `errors.py` says which errors are the same
    1.3  the call raises NotImplementedError   OTHER  the bug may or may not be behind it

The search bisects on these alone. Before it claims a start or a fix, `doubts.py` looks once more at
the releases on either side. Nothing here is stored, so another symptom needs no new runs.
"""

import math
import re
from enum import Enum, auto
from functools import cached_property

from bisectrix.judge import descriptions
from bisectrix.judge.costs import costs_of
from bisectrix.judge.errors import Family, families, is_form_of_quoted
from bisectrix.judge.masks import differences, overlap, printout
from bisectrix.judge.outcomes import (
    Outcome,
    all_errors_of,
    errors_of,
    outcomes_of,
    reached,
    signature_of,
    skipped_in,
    whole_run,
)
from bisectrix.judge.quotes import has_same_words, holds, numbers_in
from bisectrix.judge.signatures import Signature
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


class Detection(Enum):
    PASS = auto()
    BUG = auto()
    OTHER = auto()  # neither good nor bad


PASS, BUG, OTHER = Detection


class Judge:
    """Some verdicts depend on what other releases did, so it is given all the evidence."""

    def __init__(self, symptom: Symptom | None, evidence: Evidence) -> None:
        self.symptom, self._evidence = symptom, evidence
        self._runs = [run for observed in evidence.values() for run in observed.runs]
        self._known: dict[tuple[Cell, int], Detection] = {}
        is_survived = isinstance(symptom, Failure) and symptom.is_survived
        self._errors_of = all_errors_of if is_survived else errors_of

    def check(self, cell: Cell, run: Run) -> Detection:
        if (key := (cell, id(run))) not in self._known:
            self._known[key] = self._by_symptom(cell, run)
        found = self._known[key]
        if found is BUG and GPU_CONTROL in run.facts:
            return OTHER  # a snippet that is known to work fails in this cell too
        # A bug in counting the GPUs, for one, needs no GPU to show or to pass.
        if found is PASS and run.used_gpu is False and self._bug_uses_gpu:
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
                detail = descriptions.GPU_UNUSED
            elif others:
                detail = f"{len(others)} of its runs failed otherwise: {self.other(others[0])}"
            elif not self.symptom and (lines := self._differing_lines):
                detail = descriptions.describe_lines(passes[0], lines)
        elif others:
            verdict, detail = Verdict.OTHER, self.other(others[0])
        elif observed.hole:
            verdict, detail = observed.hole.verdict, observed.hole.reason
        verdict = observed.overrule.verdict if observed.overrule else verdict
        return Judgement(verdict, len(observed.runs), len(failures), detail) if verdict else None

    def error_in(self, run: Run) -> Signature | None:
        """The error that is the bug, if the run has it, else the one that the run ends with."""
        return self._bug_in(run) or signature_of(run)

    def reason(self, run: Run) -> str:
        """One line on a run that shows the bug, or passes."""
        return descriptions.describe_outcome(self.symptom, run, self.error_in(run))

    def other(self, run: Run) -> str:
        """One line on a run that does neither."""
        return descriptions.describe_failure(run) or self.reason(run)

    def _by_symptom(self, cell: Cell, run: Run) -> Detection:
        match bug := self.symptom:
            case None:
                return OTHER if signature_of(run) else PASS
            case Failure():
                return BUG if self._bug_in(run) else self._without_failure(bug, run)
            case Pattern():
                return (
                    BUG if matching_line(run, bug.regex) is not None else self._no_match(bug, run)
                )
            case WrongOutput():
                return self._wrong_output(bug, run)
            case ChangedOutput():
                return self._changed_output(bug, cell, run)
            case Mismatch():
                return mismatch_in(run, bug)
            case MissingError():
                return _missing_error(bug, run)
            case Costlier():
                # The cell's cheapest run decides: a busy machine only ever adds time.
                if not costs_of([run], bug.measure):
                    return OTHER
                cheapest = min(costs_of(self._evidence[cell].runs, bug.measure))
                return BUG if cheapest >= bug.threshold else PASS

    def _bug_in(self, run: Run) -> Signature | None:
        return next((e for e in self._errors_of(run) if e.failure in self._family), None)

    @cached_property
    def _family(self) -> Family:
        """The forms of the error that count as the bug, as releases reword or move it."""
        if not isinstance(bug := self.symptom, Failure):
            return frozenset()
        seen = {error.failure for run in self._runs for error in self._errors_of(run)}
        # A symptom of the whole run, with no statement, is at any command of a shell script.
        anywhere = {} if bug.step or bug.statements else {"statements": ()}
        compared = {one: one.model_copy(update=anywhere) for one in seen}
        if not bug.is_quoted:
            family = families([bug, *compared.values()])[bug]
            return frozenset(one for one in seen if compared[one] in family)
        forms = (bug, *bug.earlier_forms)
        return frozenset(o for o in seen if any(is_form_of_quoted(f, compared[o]) for f in forms))

    def _without_failure(self, bug: Failure, run: Run) -> Detection:
        """A run that lacks the bug's error passes, unless another error may hide it."""
        others = [one for one in errors_of(run) if one.step not in bug.tolerated]
        # A crash may strike anywhere, and a shrunk script has other steps.
        if bug.step not in outcomes_of(run) and bug.step not in skipped_in(run):
            is_fixed = len(others) == 1 and _is_answer_to(bug, whole_run(run))
            return PASS if not others or is_fixed else OTHER
        step = reached(run, bug.step, bug.tolerated)
        if not step or ((step.error or step.printed_error) and not _is_answer_to(bug, step)):
            return OTHER
        if bug.is_survived and "Warning" not in bug.name and self._catches_something_new(step):
            return OTHER
        # A later error may be the same bug in another form. But other tests stand alone, and what a
        # reporter types after the error may work only where the bug is.
        later = [one for one in others if one.step != bug.step]
        counts = (not bug.is_quoted or one.name == "AssertionError" for one in later)
        return OTHER if step.kind is not StepKind.TEST and any(counts) else PASS

    def _catches_something_new(self, step: Outcome) -> bool:
        """An exception that no release with the bug has: it may stand in the place of the bug's."""
        beside = (e for run in self._runs if self._bug_in(run) for e in all_errors_of(run))
        usual = {error.name for error in beside if error.failure not in self._family}
        return any(error.raised and error.name not in usual for error in step.survived)

    def _no_match(self, bug: Pattern, run: Run) -> Detection:
        """A run whose output lacks the pattern passes, unless an error may have kept it from it."""
        with_bug = [outcomes_of(one) for one in self._runs if matching_line(one, bug.regex)]
        *_, last = steps = outcomes_of(run).values()
        for step in steps:
            there = [one[step.step] for one in with_bug if step.step in one]
            own = {error.failure for error in step.failures}
            usual = {error.failure for one in there for error in one.errors}
            catches = any(error.raised for one in there for error in one.survived)
            if step.error:
                # A test or a command that fails alike with the bug is of another matter.
                goes_on = step.kind is StepKind.TEST or step is not last
                if not (goes_on and (own <= usual or not (with_bug or signature_of(run)))):
                    return OTHER
            elif own - usual and there and (step.printed_error or catches):
                return OTHER  # the script went on from another error in place of the bug's
        return PASS

    def _wrong_output(self, bug: WrongOutput, run: Run) -> Detection:
        found = {_quoted_step(bug, step, run) for step in bug.steps}
        if OTHER in found:
            return OTHER
        if found <= {BUG}:
            return BUG
        # Once a release has printed what the reporter expects, any other output is not the fix.
        return PASS if PASS in found or not self._has_expected_output else OTHER

    @cached_property
    def _has_expected_output(self) -> bool:
        bug = self.symptom
        return isinstance(bug, WrongOutput) and any(prints_expected(bug, r) for r in self._runs)

    def _changed_output(self, bug: ChangedOutput, cell: Cell, run: Run) -> Detection:
        """Looks only at the tokens in which the bad output differs from the good one."""
        if signature_of(run):
            return OTHER
        output = printout(cell, self._evidence[cell], run)
        for side, found in ((bug.bad, BUG), (bug.good, PASS)):
            if not overlap(bug.positions, differences(side, output)):
                return found
        # A third output is no fix; but before the bug, it is still a release without it.
        return PASS if cell.axes.get(bug.over) in bug.before and not cell.is_experiment else OTHER

    @cached_property
    def _differing_lines(self) -> list[int]:
        """Where no bug is known, which output is right is left to the reader."""
        outputs = [
            printout(cell, seen, seen.runs[0])
            for cell, seen in self._evidence.items()
            if seen.runs and not signature_of(seen.runs[0])
        ]
        return sorted({line for one in outputs[1:] for line, _ in differences(outputs[0], one)})

    @cached_property
    def _bug_uses_gpu(self) -> bool:
        runs = ((cell, run) for cell, seen in self._evidence.items() for run in seen.runs)
        return any(run.used_gpu and self.check(cell, run) is BUG for cell, run in runs)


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
    return is_crash and error.is_finding and is_of_the_input


def prints_expected(bug: WrongOutput, run: Run) -> bool:
    return any(_quoted_step(bug, step, run) is PASS for step in bug.steps)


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
    prints_an_error = re.search(r"\w(?:Error|Exception)\b", step.text)
    return OTHER if step.kind is StepKind.STATEMENT and prints_an_error else None


def mismatch_in(run: Run, bug: Mismatch) -> Detection:
    steps = [reached(run, name, bug.tolerated) for name in dict.fromkeys(bug.steps)]
    results = [numbers_in(step.text) if step and not step.error else [] for step in steps]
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
    if not (step := reached(run, bug.step, bug.tolerated)):
        return OTHER
    if not step.failures:
        return BUG
    error = step.failures[0]
    # The reporter can only guess at the message, so the class alone counts.
    is_wanted = bug.expected in ("", error.name)
    return PASS if is_wanted and not (error.lacks_something or error.ends_the_process) else OTHER
