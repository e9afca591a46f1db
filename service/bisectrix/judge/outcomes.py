"""Reads what each step of a run did: what it printed, and how it failed."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile, zip_longest

from bisectrix.judge import setup_failures
from bisectrix.judge.setup_failures import SetupFailure, missing_input, setup_failure
from bisectrix.judge.text import one_line, per_run, plain, without_echoes
from bisectrix.judge.tracebacks import TRACEBACK_HEADING, final_exception, telling_part
from bisectrix.model.symptom import Failure
from bisectrix_runner.contract import Ending, Raised, Run, StepKind, StepRecord

TIMED_OUT = "Timed out"
_LIMITS = {
    Ending.TIMED_OUT: (TIMED_OUT, setup_failures.NO_TIME),
    Ending.OUT_OF_MEMORY: ("Ran out of memory", setup_failures.NO_MEMORY),
    Ending.OUT_OF_DISK: ("Ran out of disk space", setup_failures.NO_DISK),
    Ending.TOO_MANY_PROCESSES: ("Started too many processes", setup_failures.NO_PROCESSES),
    Ending.TOO_MUCH_OUTPUT: ("Printed too much output", setup_failures.NO_ROOM_FOR_OUTPUT),
}
# A shell reports its child's signal as 128 plus the number.
_SHELL_SIGNALS = {
    132: "SIGILL", 134: "SIGABRT", 135: "SIGBUS", 136: "SIGFPE", 137: "SIGKILL", 139: "SIGSEGV"
}  # fmt: skip
_FIRST_SHELL_CODE = 126  # from here on, an exit code is the shell's and not the command's
_SHELL_SAYS_CRASH = re.compile(
    "Illegal instruction|Aborted|Bus error|Floating point exception|Segmentation fault"
)
_COMPILER_ERROR = re.compile(
    r"^(\S+?)(?:\(\d+\)|:\d+(?::\d+)?): (?:fatal |catastrophic )?error\b[^:\n]*: (.*)", re.M
)
_COMPILER_QUOTE = re.compile(r"\n +(?:\d+ \|)?(.*)")
_NOTHING_COLLECTED = 5  # an exit code of pytest and of unittest
# The last lines of pytest, and those of unittest.
_NO_TEST_RAN = re.compile(
    r"(?:^|\n)=*+ ?(?:no tests ran|(?:\d++ (?:skipped|deselected|xfailed|warnings?)(?:, )?)++) in "
    r"[\d.]++ ?s.*$|\bRan (?:0 tests.*\s++[A-Z ]++|(\d++) test.*\s++[A-Z ]++\(skipped=\1\))$"
)
_MISSING_FIXTURE = re.compile(r"(?m)^E ++fixture '(\w{1,80})' not found")
_ERROR_WORD = re.compile(r"(?i)error|fatal|fail|assert|what\(\)|not found|no such|panic")
_MISSING_NAME = re.compile(
    r"(?:(?<!'NoneType' object )has no attribute|cannot import name|No module named"
    r"|unexpected keyword argument|unrecognized arguments:|[Nn]o such (?:option|command):?"
    r"|invalid choice:) ['\"]?([\w.-]+)"
)
_WARNING = re.compile(r"(?m)\b([A-Z]\w{0,40}Warning): (.*)")
# A checker or a test runner that has done its work names a place in one of its inputs.
_NAMES_AN_INPUT = re.compile(
    r"\w\.(?!toml|cfg|ini|json|ya?ml|conf)[a-z]{2,5}(?::\d|::|\]| [.FEsx]+\s)|\w\.pyi?\b|"
    r"[\[<]stdin[\]>]"
)
# What a thread or a process of multiprocessing prints as it ends, with the errors that led to it.
_IN_THE_BACKGROUND = re.compile(
    r"(?m)^(?:Exception in thread .*|Process [\w:-]+):\n"
    r"(?:Traceback .*\n(?: .*\n)++.*\n(?:\n(?:During|The above) .*\n\n)?)++"
)
_MOST_TEXT = 50_000  # of a step's output, from each end, is compared with a report


@dataclass(frozen=True)
class Signature:
    """An error, as far as it can be compared between releases."""

    name: str  # the exception's type, the signal, the limit or the exit code
    message: str = ""
    # The script's statements on the traceback, outermost first. Their text and not their line
    # numbers, so that a repaired or shrunk script still fails in the same way.
    statements: tuple[str, ...] = ()
    function: str | None = None  # of a package, that raised it
    modules: tuple[str, ...] = ()  # top-level names on the traceback, innermost first
    missing_name: str | None = None  # what the script asked for and this release lacks
    setup: SetupFailure | None = None
    is_raised_in_c: bool = False  # its last frame is not a `raise` or an `assert`
    raised: Raised | None = field(default=None, compare=False)
    step: str = ""
    is_finding: bool = False  # a checker or a test runner did its work, and found this

    def __str__(self) -> str:
        return f"{self.name}: {self.message}" if self.message else self.name

    @property
    def is_at_import(self) -> bool:
        return bool(self.statements) and self.statements[-1].startswith(("import ", "from "))

    @property
    def lacks_something(self) -> bool:
        """Such an error says that the script does not fit here, and nothing about the bug."""
        return bool(self.setup or self.missing_name or self.is_at_import)

    @property
    def ends_the_process(self) -> bool:
        """A crash or a limit, which need not strike at the same step each time."""
        return self.name.startswith("SIG") or any(self.name == n for n, _ in _LIMITS.values())

    def as_symptom(self, **more: object) -> Failure:
        step = "" if self.ends_the_process else self.step
        return self.failure.model_copy(update={"step": step, **more})

    @cached_property
    def failure(self) -> Failure:
        """The parts that are compared between releases."""
        if self.missing_name or self.is_raised_in_c:
            # One line of Python can fail in C in many ways, so only the message tells them apart.
            origin = self.missing_name or ""
        else:
            # An exit code alone must not make one bug of a missing tool and a wrong result.
            lack = self.setup.lack if self.setup and not self.statements else None
            origin = self.function or lack or "the script"
        own = {"name": self.name, "message": self.message, "statements": self.statements}
        return Failure.model_validate(own | {"origin": origin, "is_finding": self.is_finding})


@dataclass(frozen=True)
class Outcome:
    """What one step did."""

    step: str
    kind: StepKind
    text: str  # what it printed, and the values that a session would show
    error: Signature | None = None  # that it ended with
    printed_error: Signature | None = None  # whose traceback it printed before it went on
    survived: tuple[Signature, ...] = ()  # warnings, and all exceptions that did not end it
    exit_code: int = 0
    # `text` has a value both as `repr` and as `print` give it, since a report may quote either.
    # People are shown this, which has only the first.
    readable: str = field(default="", compare=False)

    @property
    def is_findings(self) -> bool:
        return bool(self.error and self.error.is_finding)

    @property
    def errors(self) -> tuple[Signature, ...]:
        return (*filter(None, [self.error]), *self.survived)

    def has_result(self, usual_exit_code: int) -> bool:
        """Whether it ran to its end. A test runner's report of a failed test is a result too."""
        if not self.error:
            return not self.printed_error
        return self.is_findings and (not self.error.raised or self.exit_code == usual_exit_code)

    @property
    def prints_an_error(self) -> bool:
        is_statement = self.kind is StepKind.STATEMENT
        return is_statement and bool(re.search(r"\w(?:Error|Exception)\b", self.text))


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
        background = _IN_THE_BACKGROUND.findall(stderr)[:16]
        stderr = _IN_THE_BACKGROUND.sub(lambda found: "\0" * len(found[0]), stderr)
    found, out, err = {}, 0, 0
    for step, following in zip_longest(steps, steps[1:]):
        own_stderr = stderr[err : step.stderr_end].replace("\0", "")
        streams = plain(run.stdout[out : step.stdout_end]), plain(own_stderr)
        out, err = step.stdout_end, step.stderr_end
        ending = None if following else _ending(run, streams[1])
        # The exit code of a silent command is a result, if the script goes on to use it.
        is_used = following and "$?" in following.name and step.exit_code < _FIRST_SHELL_CODE
        if is_used and not any(streams):
            step = replace(step, exit_code=0)
        found[step.name] = _outcome(step, *streams, ending, [] if following else background)
    return found


@per_run
def whole_run(run: Run) -> Outcome:
    """All steps as one."""
    steps = outcomes_of(run).values()
    *_, last = steps
    printed = next(filter(None, (one.printed_error for one in steps)), None)
    survived = tuple(error for one in steps for error in one.survived)
    text = _bounded("\n".join(one.text for one in steps if one.text))
    readable = _bounded("\n".join(one.readable for one in steps if one.readable))
    changes = {"error": signature_of(run), "printed_error": printed, "survived": survived}
    return replace(last, step="", text=text, readable=readable, **changes)  # type: ignore[arg-type]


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


def reached(run: Run, step: str, tolerated: Collection[str]) -> Outcome | None:
    """A step's outcome. None if it was not reached, or only by going on after another error."""
    if not step:
        return whole_run(run)
    found = outcomes_of(run).get(step)
    return found if found and all(one in tolerated for one in _failed_before(run)[step]) else None


@per_run
def _failed_before(run: Run) -> dict[str, tuple[str, ...]]:
    found, failed = {}, tuple[str, ...]()
    for step in outcomes_of(run).values():
        found[step.step] = failed
        if step.error and step.kind is not StepKind.TEST and not step.is_findings:
            failed += (step.step,)
    return found


def _ending(run: Run, stderr: str) -> Signature | None:
    """What stopped the run from outside, or made it worthless."""
    if run.ending in _LIMITS:
        name, lack = _LIMITS[run.ending]
        return Signature(name, setup=lack)
    return _of_signal(run.signal, stderr) if run.signal else _without_a_test(run)


def _outcome(
    step: StepRecord, stdout: str, stderr: str, ending: Signature | None, background: list[str]
) -> Outcome:
    error, printed = ending or _error_of(step, stdout, stderr), None
    has_traceback = TRACEBACK_HEADING in stdout or TRACEBACK_HEADING in stderr
    if not error and has_traceback and step.kind is not StepKind.TEST:
        raised = step.in_child or final_exception(stderr) or final_exception(stdout)
        printed = _of_exception(raised, stderr) if raised else None
    of_threads = [_of_exception(one, "") for one in map(final_exception, background) if one]
    if of_threads and not (error or printed):
        printed = of_threads.pop(0)
    warned = [text.partition(": ")[::2] for text in step.warnings] or _WARNING.findall(stderr)[:16]
    survived = [printed, *of_threads, *(_of_exception(one, "") for one in step.caught)]
    survived += [Signature(name, one_line(message)) for name, message in warned]
    is_command = step.kind is StepKind.COMMAND
    shown = without_echoes(stderr) if is_command or not (warned or error) else ""
    failed_test = _of_a_failed_test(step.in_child)
    has_crashed = has_traceback or (step.in_child and not failed_test)
    is_findings = (
        is_command
        and 0 < step.exit_code < _FIRST_SHELL_CODE
        and not (has_crashed or ending or (error and error.lacks_something))
        and bool(_NAMES_AN_INPUT.search(stdout + stderr))
    )
    if error and is_findings:
        error = replace(_of_exception(failed_test, "") if failed_test else error, is_finding=True)

    def own(error: Signature | None) -> Signature | None:
        # Two commands that fail with the same exit code are two errors.
        is_placed = not error or error.statements or not (is_command and step.name) or ending
        place = () if is_placed else (step.name,)
        return error and replace(error, step=step.name, statements=error.statements or place)

    def text_with(values: tuple[str, ...]) -> str:
        return _bounded("\n".join(filter(None, [stdout.rstrip(), *values, shown.rstrip()])))

    text = text_with(step.values)
    return Outcome(
        step.name,
        step.kind,
        text,
        own(error),
        own(printed),
        tuple(filter(None, map(own, survived))),
        step.exit_code,
        text_with(step.values[:1]) if step.values[1:] else text,
    )


def _of_a_failed_test(raised: Raised | None) -> Raised | None:
    """pytest keeps such an exception where Python keeps a fatal one. Its own frames are left
    out.
    """
    frames = raised.frames if raised else ()
    if not raised or not any(frame.function == "runtest" for frame in frames):
        return None
    return replace(raised, frames=tuple(dropwhile(lambda frame: bool(frame.module), frames)))


def _bounded(text: str) -> str:
    return text if len(text) <= 2 * _MOST_TEXT else f"{text[:_MOST_TEXT]}\n{text[-_MOST_TEXT:]}"


def _error_of(step: StepRecord, stdout: str, stderr: str) -> Signature | None:
    code, raised = step.exit_code, step.raised
    if raised and raised.name == "CalledProcessError":  # the failure of the child is the news
        number = re.search(r"(?:status |Signals\.\w+: )(\d+)\W*$", raised.message)
        code = int(number[1]) + 128 * ("Signals." in raised.message) if number else 1
        stderr = stderr.rpartition(TRACEBACK_HEADING)[0]
    elif raised:
        return _of_exception(raised, stderr)
    if not code:
        return None
    # Python's own exit(139) is only an exit code, unless a shell that it started saw a crash.
    is_of_child = raised or step.kind is StepKind.COMMAND or _SHELL_SAYS_CRASH.search(stderr)
    if code in _SHELL_SIGNALS and is_of_child:
        return _of_signal(_SHELL_SIGNALS[code], stderr)
    if raised := step.in_child or final_exception(stderr) or final_exception(stdout):
        return _of_exception(raised, stderr)
    if error := _COMPILER_ERROR.search(stderr):
        path, message = error[1].rpartition("/")[2], one_line(error[2])
        source = _COMPILER_QUOTE.match(stderr, error.end())
        statements = (source[1].strip() if source else "",)
        return Signature("Compile error", message, statements, path, setup=setup_failure(message))
    message = _error_line(stderr) or _last_line(stderr) or _last_line(stdout)
    missing, setup = missing_name(message), setup_failure(message)
    return Signature(f"Exit code {code}", message, missing_name=missing, setup=setup)


def _of_signal(name: str, stderr: str) -> Signature:
    message = "" if name in ("SIGSEGV", "SIGKILL") else _error_line(stderr)
    return Signature(name, message, setup=setup_failure(message))


def _without_a_test(run: Run) -> Signature | None:
    """In a shell script the test runner may itself be the subject, and this its bug."""
    if run.ending is not Ending.EXITED or "shell" in run.facts:
        return None
    if run.exit_code == 1 and (fixture := _MISSING_FIXTURE.search(run.stdout)):
        lack = SetupFailure(f"the fixture {fixture[1]}", "Add its conftest.py, or its plugin.")
        return Signature("No test ran", fixture[0].lstrip("E "), setup=lack)
    ends = (plain(text[-500:]).rstrip() for text in (run.stdout, run.stderr))
    if run.exit_code in (0, _NOTHING_COLLECTED) and any(map(_NO_TEST_RAN.search, ends)):
        return Signature("No test ran", setup=setup_failures.NO_TESTS)
    return None


def _of_exception(raised: Raised, stderr: str) -> Signature:
    # Pools and data loaders raise a worker's error again, with its traceback as text.
    for text in (raised.message, raised.causes):
        if TRACEBACK_HEADING in text and (inner := final_exception(text)):
            raised = replace(inner, frames=raised.frames + inner.frames, causes=raised.causes)
            break
    in_packages = [(frame.module, frame.function) for frame in raised.frames if frame.module]
    function = None
    # Where the stack runs out is chance.
    if in_packages and raised.name != "RecursionError":
        module, name = in_packages[-1]
        function = f"{module}:{name}"
    message = one_line(telling_part(plain(raised.message).strip()))
    setup = setup_failures.hub_name_as_folder(function, message)
    setup = setup or setup_failure(f"{raised.name}: {raised.message}") or missing_input(stderr)
    if not setup and raised.name != "AssertionError":
        # Libraries wrap a failed download or a missing driver in errors of their own.
        cause = setup_failure(raised.causes)
        setup = cause if cause and cause.lack in ("a GPU", "the network") else None
    is_script_mistake = raised.name in ("NameError", "SyntaxError", "IndentationError", "TabError")
    if is_script_mistake and raised.frames and raised.frames[-1].in_script:
        setup = setup_failures.BROKEN_SCRIPT
    return Signature(
        raised.name,
        message,
        statements=tuple(dict.fromkeys(f.source for f in raised.frames if f.in_script)),
        function=function,
        modules=tuple(dict.fromkeys(re.split(r"[/.]", m)[0] for m, _ in reversed(in_packages))),
        missing_name=missing_name(message),
        setup=setup,
        raised=raised,
        is_raised_in_c=raised.name not in ("AssertionError", "RecursionError")
        and not any(re.search(r"\braise\b", frame.source) for frame in raised.frames[-1:]),
    )


def missing_name(message: str) -> str | None:
    match = _MISSING_NAME.search(message)
    return match[1] if match else None


def _error_line(text: str) -> str:
    lines = without_echoes(text).split("\n")
    errors = (line for line in reversed(lines) if _ERROR_WORD.search(line))
    return one_line(next((line for line in errors if "Warning: " not in line), ""))


def _last_line(text: str) -> str:
    line = without_echoes(text).rstrip().rpartition("\n")[2]
    return "" if "Warning: " in line else one_line(line)
