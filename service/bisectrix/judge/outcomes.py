"""Divides a run into what each of its steps did: what it printed, and which errors it had."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import zip_longest

from bisectrix.judge import signatures
from bisectrix.judge.signatures import FIRST_SHELL_CODE, Signature
from bisectrix.judge.text import one_line, per_run, plain, without_echoes
from bisectrix.judge.tracebacks import final_exception
from bisectrix_runner.contract import Raised, Run, StepKind, StepRecord

_WARNING = re.compile(r"(?m)\b([A-Z]\w{0,40}Warning): (.*)")
# What a thread or a process of multiprocessing prints as it ends, with the errors that led to it.
_IN_THE_BACKGROUND = re.compile(
    r"(?m)^(?:Exception in thread .*|Process [\w:-]+):\n"
    r"(?>Traceback .*\n(?> .*\n)++.*\n(?:\n(?:During|The above) .*\n\n)?)++"
)
# All that a script skips by `if is_right: sys.exit(0)`.
_ONLY_REPORTS = re.compile(r"(?:print|(?:sys\.|os\._)?exit)\([^()]*\)$|raise\b|assert False")
_MOST_TEXT = 50_000  # of a step's output, from each end, is compared with a report


@dataclass(frozen=True)
class Outcome:
    """What one step did."""

    step: str
    kind: StepKind
    text: str  # what it printed, and the values that a session would show
    # `text` has a value both as `repr` and as `print` give it, since a report may quote either.
    # People are shown this, which has only the first.
    readable: str
    error: Signature | None  # that it ended with
    printed_error: Signature | None  # that it went on from, such as a printed traceback
    survived: tuple[Signature, ...]  # warnings, and all exceptions that did not end it
    exit_code: int
    failed_before: tuple[str, ...] = ()  # the steps whose errors may have spoilt this one

    @property
    def is_findings(self) -> bool:
        return bool(self.error and self.error.is_finding)

    @property
    def errors(self) -> tuple[Signature, ...]:
        return (*filter(None, [self.error]), *self.survived)

    @property
    def failures(self) -> list[Signature]:
        """Its errors without its warnings."""
        return [
            error
            for error in self.errors
            if error.raised or error in (self.error, self.printed_error)
        ]

    def has_result(self, usual_exit_code: int) -> bool:
        """Whether it ran to its end. A test runner's report of a failed test is a result too."""
        if not self.error:
            return not self.printed_error
        return self.is_findings and (not self.error.raised or self.exit_code == usual_exit_code)


@per_run
def outcomes_of(run: Run) -> dict[str, Outcome]:
    """By the step's name, in order. A run whose steps were not observed is one step."""
    kind = StepKind.COMMAND if "shell" in run.facts else StepKind.STATEMENT
    steps = list(run.steps or [StepRecord("", kind, len(run.stdout), len(run.stderr))])
    has_tests = any(step.kind is StepKind.TEST for step in steps)
    # An exit code that no step explains is the last step's own.
    if run.exit_code and not any(step.raised for step in steps) and not has_tests:
        steps[-1] = replace(steps[-1], exit_code=run.exit_code)
    # Which statement runs while a thread fails is chance, so its error counts for the last step.
    stderr, background = run.stderr, []
    if kind is StepKind.STATEMENT and not has_tests:
        background = [raised for step in steps for raised in step.in_threads]
        # A process, an old run and a thread of Python before 3.8 leave only this text.
        background += filter(None, map(final_exception, _IN_THE_BACKGROUND.findall(stderr)[:16]))
        stderr = _IN_THE_BACKGROUND.sub(lambda found: "\0" * len(found[0]), stderr)
    found, failed, out, err = {}, tuple[str, ...](), 0, 0
    for step, following in zip_longest(steps, steps[1:]):
        own_stderr = stderr[err : step.stderr_end].replace("\0", "")
        streams = plain(run.stdout[out : step.stdout_end]), plain(own_stderr)
        out, err = step.stdout_end, step.stderr_end
        ending = None if following else signatures.of_ending(run, streams[1])
        # The exit code of a silent command is a result, if the script goes on to use it.
        is_used = following and "$?" in following.name and step.exit_code < FIRST_SHELL_CODE
        if is_used and not any(streams):
            step = replace(step, exit_code=0)
        outcome = _outcome(step, *streams, ending, [] if following else background)
        found[step.name] = replace(outcome, failed_before=failed) if failed else outcome
        if outcome.error and step.kind is not StepKind.TEST and not outcome.is_findings:
            failed += (step.name,)
    return found


@per_run
def whole_run(run: Run) -> Outcome:
    """All steps as one."""
    *_, last = steps = outcomes_of(run).values()
    text = _bounded("\n".join(one.text for one in steps if one.text))
    readable = _bounded("\n".join(one.readable for one in steps if one.readable))
    printed = next(filter(None, (one.printed_error for one in steps)), None)
    survived = tuple(error for one in steps for error in one.survived)
    error = signature_of(run)
    return Outcome("", last.kind, text, readable, error, printed, survived, last.exit_code)


def outcome_of(run: Run, step: str) -> Outcome:
    """That of the whole run if it has no such step, as when the script was shortened."""
    return outcomes_of(run).get(step) or whole_run(run)


def reached(run: Run, step: str, tolerated: Collection[str]) -> Outcome | None:
    """A step's outcome. None if it was not reached, or only by going on after another error."""
    found = outcomes_of(run).get(step) if step else whole_run(run)
    if not found or step in skipped_in(run):
        return None
    return found if all(one in tolerated for one in found.failed_before) else None


@per_run
def skipped_in(run: Run) -> list[str]:
    """The tests that were skipped, and the statements that an early exit left out."""
    return [name for step in run.steps for name in step.skipped if not _ONLY_REPORTS.match(name)]


@per_run
def signature_of(run: Run) -> Signature | None:
    """The error that a run ends with; None if it ends well. A shell script's is its last line's."""
    *others, last = outcomes_of(run).values()
    failed = (one.error for one in others if one.kind is not StepKind.COMMAND)
    return next(filter(None, failed), last.error)


@per_run
def errors_of(run: Run) -> tuple[Signature, ...]:
    """Also those that it went on from: a failed command or test, or a printed traceback."""
    steps = outcomes_of(run).values()
    return tuple(filter(None, (one.error or one.printed_error for one in steps)))


@per_run
def all_errors_of(run: Run) -> tuple[Signature, ...]:
    """Also its warnings, and the exceptions that it caught."""
    return tuple(error for step in outcomes_of(run).values() for error in step.errors)


def _outcome(
    step: StepRecord, stdout: str, stderr: str, ending: Signature | None, background: list[Raised]
) -> Outcome:
    is_command = step.kind is StepKind.COMMAND
    # Two commands that fail with the same exit code are two errors.
    place = (step.name,) if is_command and step.name and not ending else ()

    def own(error: Signature) -> Signature:
        return replace(error, step=step.name, statements=error.statements or place)

    error = ending or signatures.of_step(step, stdout, stderr)
    printed = list(map(signatures.of_exception, background))
    if not error and step.kind is not StepKind.TEST:
        printed[:0] = filter(None, [signatures.of_output(step, stdout, stderr)])
    warned = [text.partition(": ")[::2] for text in step.warnings] or _WARNING.findall(stderr)[:16]
    survived = [*printed, *map(signatures.of_exception, step.caught)]
    survived += [Signature(name, one_line(message)) for name, message in warned]
    shown = without_echoes(stderr) if is_command or not (warned or error) else ""

    def text_with(values: tuple[str, ...]) -> str:
        return _bounded("\n".join(filter(None, [stdout.rstrip(), *values, shown.rstrip()])))

    text = text_with(step.values)
    return Outcome(
        step.name,
        step.kind,
        text,
        text_with(step.values[:1]) if step.values[1:] else text,
        error and own(error),
        own(printed[0]) if printed and not error else None,
        tuple(map(own, survived)),
        step.exit_code,
    )


def _bounded(text: str) -> str:
    return text if len(text) <= 2 * _MOST_TEXT else f"{text[:_MOST_TEXT]}\n{text[-_MOST_TEXT:]}"
