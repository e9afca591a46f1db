"""Reads how a step failed: from the observer's record if there is one, else from its output."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile

from bisectrix.judge import setup_failures
from bisectrix.judge.setup_failures import LIMITS, SetupFailure, setup_failure
from bisectrix.judge.text import SIGNAL_WORDS, one_line, plain, without_echoes
from bisectrix.judge.tracebacks import TRACEBACK_HEADING, final_exception, telling_part
from bisectrix.model.symptom import Failure
from bisectrix_runner.contract import Frame, Raised, Run, StepKind, StepRecord

FIRST_SHELL_CODE = 126  # from here on, an exit code is the shell's and not the command's
# A shell reports its child's signal as 128 plus the number.
_SHELL_SIGNALS = {
    132: "SIGILL", 134: "SIGABRT", 135: "SIGBUS", 136: "SIGFPE", 137: "SIGKILL", 139: "SIGSEGV"
}  # fmt: skip
_CRASH_WORDS = [words for signal, words in SIGNAL_WORDS.items() if signal != "SIGKILL"]
_COMPILER_ERROR = re.compile(
    r"^(\S+?)(?:\(\d+\)|:\d+(?::\d+)?): (?:fatal |catastrophic )?error\b[^:\n]*: (.*)"
    r"(?:\n +(?:\d+ \|)?(.*))?",  # the line of source that it quotes
    re.MULTILINE,
)
_NOTHING_COLLECTED = 5  # an exit code of pytest and of unittest
# The last lines of pytest, and those of unittest.
_NO_TEST_RAN = re.compile(
    r"(?:^|\n)=*+ ?(?:no tests ran|(?>\d++ (?:skipped|deselected|xfailed|warnings?)(?:, )?)++) in "
    r"[\d.]++ ?s.*$|\bRan (?:0 tests.*\s++[A-Z ]++|(\d++) test.*\s++[A-Z ]++\(skipped=\1\))$"
)
_MISSING_FIXTURE = re.compile(r"(?m)^E ++(fixture '(\w{1,80})' not found)")
_ERROR_WORD = re.compile(r"(?i)error|fatal|fail|assert|what\(\)|not found|no such|panic")
_MISSING_NAME = re.compile(
    r"(?:(?<!'NoneType' object )has no attribute|cannot import name|No module named"
    r"|unexpected keyword argument|unrecognized arguments:|[Nn]o such (?:option|command):?"
    r"|invalid choice:) ['\"]?([\w.-]+)"
)
# A checker or a test runner that has done its work names a place in one of its inputs.
_NAMES_AN_INPUT = re.compile(
    r"\w\.(?!toml|cfg|ini|json|ya?ml|conf)[a-z]{2,5}(?::\d|::|\]| [.FEsx]+\s)|\w\.pyi?\b|"
    r"[\[<]stdin[\]>]"
)
# One that refuses to start may name a file too, such as its own or conf.py.
_REFUSES_TO_START = re.compile(
    r"(?im)^(?:error: )?usage: |\bconfig\w* error\b|\b(?:bad|invalid|error in \w+) config"
)
# As in "repro.sh: line 2:  31 Killed  python a.py".
_SHELL_REPORTS = re.compile(rf": line \d+: +\d+ ({'|'.join(SIGNAL_WORDS.values())})(.*)")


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
    def frames(self) -> tuple[Frame, ...]:
        return self.raised.frames if self.raised else ()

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
        return self.name.startswith("SIG") or any(self.name == n for n, _ in LIMITS.values())

    @property
    def missing_package(self) -> str | None:
        if not self.setup or not self.setup.lack.startswith(("the module", "an optional")):
            return None
        # The message may go on below its first line.
        return setup_failures.package_named_in((self.raised or self).message)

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


def of_ending(run: Run, stderr: str) -> Signature | None:
    """What stopped the run from outside, or made it worthless."""
    if run.ending in LIMITS:
        name, lack = LIMITS[run.ending]
        return Signature(name, setup=lack)
    if run.signal:
        return _of_signal(run.signal, stderr)
    if "shell" in run.facts:  # the test runner may itself be the subject, and no tests its bug
        return None
    if run.exit_code == 1 and (fixture := _MISSING_FIXTURE.search(run.stdout)):
        lack = SetupFailure(f"the fixture {fixture[2]}", "Add its conftest.py, or its plugin.")
        return Signature("No test ran", fixture[1], setup=lack)
    ends = (plain(text[-500:]).rstrip() for text in (run.stdout, run.stderr))
    if run.exit_code in (0, _NOTHING_COLLECTED) and any(map(_NO_TEST_RAN.search, ends)):
        return Signature("No test ran", setup=setup_failures.NO_TESTS)
    return None


def of_step(step: StepRecord, stdout: str, stderr: str) -> Signature | None:
    """The error that a step ends with. A tool's exit code may only say that it found something."""
    error, output = _error_of(step, stdout, stderr), stdout + stderr
    is_tool = step.kind is StepKind.COMMAND and 0 < step.exit_code < FIRST_SHELL_CODE
    if not error or not is_tool or error.lacks_something:
        return error
    if TRACEBACK_HEADING in output or not _NAMES_AN_INPUT.search(output):
        return error
    if _REFUSES_TO_START.search(output) and not re.search(r"(?m)^\S+:\d+:", output):
        return error
    if not (child := step.in_child):
        return replace(error, is_finding=True)
    # pytest keeps a failed test's exception where Python keeps a fatal one.
    if any(frame.function == "runtest" for frame in child.frames):
        of_the_test = tuple(dropwhile(lambda frame: frame.module, child.frames))
        return replace(of_exception(replace(child, frames=of_the_test)), is_finding=True)
    return error


def of_output(step: StepRecord, stdout: str, stderr: str) -> Signature | None:
    """An error that a step went on from, as after `|| true`, and that only its output shows."""
    if TRACEBACK_HEADING in stdout + stderr:
        return _of_traceback(step, stdout, stderr)
    # The shell also reports a server that the script started earlier and has now killed.
    said = [words for words, rest in _SHELL_REPORTS.findall(stderr) if step.name[:40] in rest]
    return next((_of_signal(n, stderr) for n, words in SIGNAL_WORDS.items() if words in said), None)


def _of_traceback(step: StepRecord, stdout: str, stderr: str) -> Signature | None:
    """The exception that ended a Python which the step started, or that the step printed."""
    raised = step.in_child or final_exception(stderr) or final_exception(stdout)
    return of_exception(raised, stderr) if raised else None


def of_exception(raised: Raised, stderr: str = "") -> Signature:
    # Pools and data loaders raise a worker's error again, with its traceback as text.
    for text in (raised.message, raised.causes):
        if TRACEBACK_HEADING in text and (inner := final_exception(text)):
            raised = replace(inner, frames=raised.frames + inner.frames, causes=raised.causes)
            break
    inside = [f"{f.module}:{f.function}" for f in reversed(raised.frames) if f.module]
    # Where the stack runs out is chance.
    function = inside[0] if inside and raised.name != "RecursionError" else None
    message = one_line(telling_part(plain(raised.message).strip()))
    return Signature(
        raised.name,
        message,
        statements=tuple(dict.fromkeys(f.source for f in raised.frames if f.in_script)),
        function=function,
        modules=tuple(dict.fromkeys(re.split(r"[/.:]", place)[0] for place in inside)),
        missing_name=missing_name(message),
        setup=setup_failures.behind_exception(raised, function or "", stderr),
        raised=raised,
        is_raised_in_c=raised.name not in ("AssertionError", "RecursionError")
        and not any(re.search(r"\braise\b", frame.source) for frame in raised.frames[-1:]),
    )


def missing_name(message: str) -> str | None:
    match = _MISSING_NAME.search(message)
    return match[1] if match else None


def _error_of(step: StepRecord, stdout: str, stderr: str) -> Signature | None:
    code, raised = step.exit_code, step.raised
    if raised and raised.name == "CalledProcessError":  # the failure of the child is the news
        number = re.search(r"(?:status |Signals\.\w+: )(\d+)\W*$", raised.message)
        code = int(number[1]) + 128 * ("Signals." in raised.message) if number else 1
        stderr = stderr.rpartition(TRACEBACK_HEADING)[0]
    elif raised:
        return of_exception(raised, stderr)
    if not code:
        return None
    # Python's own exit(139) is only an exit code, unless a shell that it started saw a crash.
    is_of_child = raised or step.kind is StepKind.COMMAND or any(w in stderr for w in _CRASH_WORDS)
    if code in _SHELL_SIGNALS and is_of_child:
        return _of_signal(_SHELL_SIGNALS[code], stderr)
    if exception := _of_traceback(step, stdout, stderr):
        return exception
    if error := _COMPILER_ERROR.search(stderr):
        path, message, source = error[1].rpartition("/")[2], one_line(error[2]), error[3] or ""
        setup = setup_failure(message)
        return Signature("Compile error", message, (source.strip(),), path, setup=setup)
    message = _error_line(stderr) or _last_line(stderr) or _last_line(stdout)
    missing, setup = missing_name(message), setup_failure(message)
    return Signature(f"Exit code {code}", message, missing_name=missing, setup=setup)


def _of_signal(name: str, stderr: str) -> Signature:
    message = "" if name in ("SIGSEGV", "SIGKILL") else _error_line(stderr)
    return Signature(name, message, setup=setup_failure(message))


def _error_line(text: str) -> str:
    errors = filter(_ERROR_WORD.search, reversed(without_echoes(text).split("\n")))
    return one_line(next((line for line in errors if "Warning: " not in line), ""))


def _last_line(text: str) -> str:
    line = without_echoes(text).rstrip().rpartition("\n")[2]
    return "" if "Warning: " in line else one_line(line)
