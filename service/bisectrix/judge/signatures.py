"""Reads how a run failed: its exception, signal, limit or exit code, and where."""

import re
from dataclasses import dataclass
from functools import cached_property

from bisectrix.judge import setup_failures
from bisectrix.judge.cache import per_run
from bisectrix.judge.setup_failures import SetupFailure, missing_input, setup_failure
from bisectrix.judge.text import one_line, plain, without_echoes
from bisectrix.judge.tracebacks import Raised, final_exception, telling_part
from bisectrix.model.symptom import Failure
from bisectrix_runner.contract import Ending, Run

TIMED_OUT = "Timed out"
_LIMITS = {
    Ending.TIMED_OUT: (TIMED_OUT, setup_failures.NO_TIME),
    Ending.OUT_OF_MEMORY: ("Ran out of memory", setup_failures.NO_MEMORY),
    Ending.OUT_OF_DISK: ("Ran out of disk space", setup_failures.NO_DISK),
    Ending.TOO_MANY_PROCESSES: ("Started too many processes", setup_failures.NO_PROCESSES),
    Ending.TOO_MUCH_OUTPUT: ("Printed too much output", setup_failures.NO_ROOM_FOR_OUTPUT),
}
# A shell reports its child's signal as 128 plus the number.
_SHELL_SIGNALS = {132: "SIGILL", 134: "SIGABRT", 135: "SIGBUS", 136: "SIGFPE", 139: "SIGSEGV"}
_SHELL_SAYS_CRASH = re.compile(
    "Illegal instruction|Aborted|Bus error|Floating point exception|Segmentation fault"
)
_COMPILER_ERROR = re.compile(
    r"^(\S+?)(?:\(\d+\)|:\d+(?::\d+)?): (?:fatal |catastrophic )?error\b[^:\n]*: (.*)", re.M
)
_COMPILER_QUOTE = re.compile(r"\n +(?:\d+ \|)?(.*)")
_TOOL_CRASH = re.compile(
    r"(?m)^Traceback \(most|^INTERNALERROR|during collection|no tests ran|: F\d{4}: |^usage: "
)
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


@dataclass(frozen=True)
class Signature:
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

    def __str__(self) -> str:
        return f"{self.name}: {self.message}" if self.message else self.name

    @property
    def is_at_import(self) -> bool:
        return bool(self.statements) and self.statements[-1].startswith(("import ", "from "))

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
        return Failure(
            name=self.name, message=self.message, statements=self.statements, origin=origin
        )


@per_run
def signature_of(run: Run) -> Signature | None:
    """None for a run that exited with 0, unless it was to run tests and ran none."""
    if run.ending in _LIMITS:
        name, lack = _LIMITS[run.ending]
        return Signature(name, setup=lack)
    if untested := _without_a_test(run):
        return untested
    if run.ending is Ending.EXITED and not run.exit_code:
        return None
    stderr, stdout = plain(run.stderr), plain(run.stdout)
    if run.ending is Ending.SIGNALLED or _passes_on_a_crash(run):
        name = run.signal or _SHELL_SIGNALS.get(run.exit_code or 0, "Signal")
        message = "" if name == "SIGSEGV" else _error_line(stderr)
        return Signature(name, message, setup=setup_failure(message))
    if raised := final_exception(stderr) or final_exception(stdout):
        return _of_exception(raised, stderr)
    if error := _COMPILER_ERROR.search(stderr):
        path, message = error[1].rpartition("/")[2], one_line(error[2])
        source = _COMPILER_QUOTE.match(stderr, error.end())
        statements = (source[1].strip() if source else "",)
        return Signature("Compile error", message, statements, path, setup=setup_failure(message))
    message = _error_line(stderr) or _last_line(stderr) or _last_line(stdout)
    return Signature(
        f"Exit code {run.exit_code}",
        message,
        missing_name=missing_name(message),
        setup=setup_failure(message),
    )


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


def _passes_on_a_crash(run: Run) -> bool:
    """Python's own exit(139) is only an exit code, unless a shell that it started saw a crash."""
    return run.exit_code in _SHELL_SIGNALS and (
        "shell" in run.facts or bool(_SHELL_SAYS_CRASH.search(run.stderr))
    )


def is_tool_report(run: Run) -> bool:
    """A checker or a test runner did its work, and its exit code only says what it found."""
    signature = signature_of(run)
    if not signature or "shell" not in run.facts or run.ending is not Ending.EXITED:
        return False
    is_broken = signature.setup or signature.missing_name or signature.name.startswith("SIG")
    return bool(run.stdout.strip()) and not (
        is_broken or _TOOL_CRASH.search(run.stdout + run.stderr)
    )


def _of_exception(raised: Raised, stderr: str) -> Signature:
    in_packages = [(frame.module, frame.function) for frame in raised.frames if frame.module]
    function = None
    # Where the stack runs out is chance.
    if in_packages and raised.name != "RecursionError":
        module, name = in_packages[-1]
        function = f"{module}:{name}"
    message = one_line(telling_part(raised.message))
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
