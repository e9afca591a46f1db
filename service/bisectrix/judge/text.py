"""A run's output without what a terminal or a traceback adds to it."""

import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import regex

from bisectrix.model.errors import BadInput
from bisectrix_runner.contract import Run

# What a shell prints for each, and so what people paste and expect.
SIGNAL_WORDS = {
    "SIGSEGV": "Segmentation fault",
    "SIGABRT": "Aborted",
    "SIGBUS": "Bus error",
    "SIGFPE": "Floating point exception",
    "SIGILL": "Illegal instruction",
    "SIGKILL": "Killed",
}
_Reader = TypeVar("_Reader", bound=Callable[..., Any])
_MATCH_SECONDS = 2.0
_EXCERPT_LINES, _EXCERPT_WIDTH = 30, 400

_ESCAPE = re.compile(r"\x1b(?:\[[0-9;:?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([0-9A-B])")
_FRAME = re.compile(r'([ |]*)File ".*", line \d+')
_QUOTES_NEXT_LINE = re.compile(r"\S+:\d+: \w*Warning: |\S+\(\d+\): (?:error|warning)")
_COMPILER_ECHO = re.compile(r" +\d+ \| | +\| +[~^]| +\^[~^ ]*$")
PYTEST_HEADING = re.compile(r"_{3,} .+ _{3,}$")
_PYTEST_SECTION_END = re.compile(r"(?:={3,}|-{3,}) .+ (?:={3,}|-{3,})$")


def per_run(function: _Reader) -> _Reader:
    """Keeps the result with the run, since each step of a search looks at every run again."""

    @wraps(function)
    def remembering(run: Run, *arguments: Hashable) -> Any:
        known, key = vars(run).setdefault("_read", {}), (function, arguments)
        if key not in known:
            known[key] = function(run, *arguments)
        return known[key]

    return cast(_Reader, remembering)


def as_if_made_again(run: Run, job_id: str | None, finished_at: float) -> Run:
    """A copy that need not be read anew."""
    again = replace(run, job_id=job_id, finished_at=finished_at)
    vars(again)["_read"] = vars(run).setdefault("_read", {})
    return again


def plain(text: str) -> str:
    return _ESCAPE.sub("", text).replace("\r\n", "\n")


def without_echoes(text: str) -> str:
    """Drops quoted source: `assert ok, "wrong"` is echoed by any failure on that line."""
    kept = []
    echo_indent: int | None = None
    in_pytest_report = after_diagnostic = False
    for line in text.split("\n"):
        indent = len(line) - len(line.lstrip(" |"))
        if frame := _FRAME.match(line):
            echo_indent = len(frame[1]) + 2
        elif echo_indent is not None and indent >= echo_indent:
            continue
        else:
            echo_indent = None
        if PYTEST_HEADING.match(line):
            in_pytest_report = True
        elif _PYTEST_SECTION_END.match(line):
            in_pytest_report = False
        is_echo = (
            (in_pytest_report and line.startswith(("    ", ">")))
            or (after_diagnostic and line.startswith("  "))
            or _COMPILER_ECHO.match(line)
        )
        after_diagnostic = bool(_QUOTES_NEXT_LINE.match(line))
        if not is_echo:
            kept.append(line)
    return "\n".join(kept)


@per_run
def matching_line(run: Run, pattern: str) -> str | None:
    """The line on which `pattern` first matches the output, or what a shell says of a signal."""
    parts = [without_echoes(plain(stream)) for stream in (run.stdout, run.stderr)]
    if run.signal:
        parts.append(f"{SIGNAL_WORDS.get(run.signal, 'Signal')} ({run.signal})")
    text = "\n".join(part.removesuffix("\n") for part in parts if part)
    try:
        match = regex.search(pattern, text, regex.MULTILINE, timeout=_MATCH_SECONDS)
    except (TimeoutError, MemoryError):
        raise BadInput(
            f"{pattern!r} takes too long to match. Remove its nested repeats, such as (a+)+.",
            field="expect",
        ) from None
    except regex.error as error:
        raise BadInput(f"{pattern!r} is not a regular expression: {error}.", "expect") from None
    if not match:
        return None
    start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - 80)
    return one_line(text[start : start + 1000].lstrip().partition("\n")[0])


def one_line(text: str, width: int = 200) -> str:
    words = " ".join(text[: width * 10].split())
    return words if len(words) <= width else words[: width - 1] + "…"


def excerpt(text: str, start: int = -_EXCERPT_LINES) -> str:
    """A screenful from line `start`; by default, the end."""
    lines = plain(text).rstrip().split("\n")[start:][:_EXCERPT_LINES]
    return "\n".join(line[:_EXCERPT_WIDTH] for line in lines)


def output_tail(run: Run) -> str:
    streams = (stream.rstrip() for stream in (run.stdout, run.stderr))
    return excerpt("\n".join(stream for stream in streams if stream))
