"""Reads where a failing run has been: its traceback, and what `changes/tracer.py` reported."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from bisectrix.judge.outcomes import errors_of, whole_run
from bisectrix.judge.signatures import Signature
from bisectrix.judge.text import plain
from bisectrix.judge.tracebacks import FRAME
from bisectrix.model.facts import ChangedFunction
from bisectrix_runner.contract import Frame, Raised, Run

_CALL = re.compile(r"bisectrix-(call|import) (\d{1,7}) (\d{1,7})\n")
_NATIVE_FRAME = re.compile(r"bisectrix-frame (\S{1,300}) (\S{1,2000})\n")
# PyTorch's C++ stack: "#5 at::f(int) from a.so:9", or "frame #5: at::f(int) + 0x5 (0x9 in a.so)".
# The frames of c10 only raise the error, and say nothing of where it is.
_CPP_FRAME = re.compile(
    r"^(?:frame )?#\d+:? (?:(?:[\w:]{1,200}::)?(\w{4,200})[(<])?"
    r".{0,2000}?site-packages/(?!\S*libc10\.so)(\S{1,200}\.so)",
    re.MULTILINE,
)
_SOURCE_FILE = re.compile(r"\b(\w{1,100})\.(?:cpp|cc|cu|c|h|pyx|pxi|rs)[\":]")
_QUOTED_MODULE = re.compile(r"(?:from|module|named) '([\w.]{1,200})'")
_MOST_NAMES = 30


@dataclass(frozen=True)
class Trace:
    # The changed files and the first lines of their functions that ran, the latest first.
    calls: list[tuple[str, int]] = field(default_factory=list)
    at_import: list[tuple[str, int]] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)  # on the native stack, innermost first
    native_frame: str | None = None  # the innermost function there that has a name

    @classmethod
    def read(cls, run: Run, paths: Sequence[str]) -> "Trace":
        places: dict[str, list[tuple[str, int]]] = {"call": [], "import": []}
        for when, file, line in reversed(_CALL.findall(run.stderr)):
            places[when] += [(path, int(line)) for path in paths[int(file) : int(file) + 1]]
        frames = [(_bare_name(name), file) for file, name in _NATIVE_FRAME.findall(run.stderr)]
        frames += _CPP_FRAME.findall(run.stderr)
        libraries = list(dict.fromkeys(library for _, library in frames))
        named = (name for name, library in frames if name.strip("?") and library == libraries[0])
        return cls(places["call"], places["import"], libraries, next(named, None))


def frames_of(run: Run, error: Signature | None) -> list[tuple[str, int]]:
    """The packages' files and lines on the traceback, or on a crash's. The innermost is first."""
    text = plain(run.stderr)
    if raised := (error and error.raised) or _raised_in(run):
        frames = list(reversed(raised.frames))
    else:
        matches = filter(None, map(FRAME.match, text.split("\n")))
        frames = [Frame(match[1], int(match[2]), "") for match in matches]
    return [(frame.module, frame.line) for frame in frames if frame.module]


def part_that_raised(run: Run, parts: Sequence[str]) -> str | None:
    """The one of these that refused its arguments, or else the innermost on the traceback.

    By name, since a swap moves the lines.
    """
    raised = _raised_in(run)
    if not raised:
        return None
    named = [(part, part.partition(":")[0], re.split("[:.]", part)[-1]) for part in parts]
    called = raised.message.partition("() ")[0] if raised.name == "TypeError" else None
    refused = [part for part, _, name in named if called in (name, part.partition(":")[2])]
    frames = [(frame.module, frame.function) for frame in reversed(raised.frames)]
    on_traceback = (part for frame in frames for part, *place in named if tuple(place) == frame)
    return refused[0] if refused else next(on_traceback, None)


def function_named_in(error: Signature) -> str | None:
    """One that never ran: it refused its arguments, or it is gone."""
    refused = re.match(r"([\w.]{1,200})\(\) ", error.message) if error.name == "TypeError" else None
    return refused[1] if refused else error.missing_name


def files_named_in(message: str) -> list[str]:
    """Of the modules that an error quotes, as in "cannot import name 'x' from 'a.b'"."""
    stems = (name.replace(".", "/") for name in _QUOTED_MODULE.findall(message))
    return [path for stem in stems for path in (f"{stem}.py", f"{stem}/__init__.py")]


def functions_at(
    places: Sequence[tuple[str, int]], functions: Sequence[ChangedFunction], *, in_new: bool
) -> list[str]:
    """In the order of the places. `in_new` says which wheel the lines were counted in."""
    by_path: dict[str, list[tuple[range, str]]] = {}
    for one in functions:
        if one.old_lines and one.new_lines:
            lines = one.new_lines if in_new else one.old_lines
            by_path.setdefault(one.path, []).append((lines, one.part))
    found = (part for path, at in places for lines, part in by_path.get(path, ()) if at in lines)
    return list(dict.fromkeys(found))


def native_names(runs: Sequence[Run]) -> tuple[str, ...]:
    """The compiled functions and source files that these runs name, the innermost first."""
    names: list[str] = []
    for text in (plain(run.stderr) for run in runs):
        names += [_bare_name(symbol) for _, symbol in _NATIVE_FRAME.findall(text)]
        names += [*_SOURCE_FILE.findall(text), *(name for name, _ in _CPP_FRAME.findall(text))]
    return tuple(dict.fromkeys(name for name in names if len(name) > 3))[:_MOST_NAMES]


def _bare_name(symbol: str) -> str:
    """As the source has it: without a compiler's `.isra.0`, or C++'s and Cython's qualifiers."""
    name = rest = symbol.partition(".")[0]
    if symbol.startswith(("_Z", "__pyx_")):
        # Each qualifier comes after its length, as in _ZN2at6native3addEv.
        rest = re.sub(r"^\D+", "", rest)
        while length := re.match(r"_?(\d{1,3})", rest):
            end = length.end() + int(length[1])
            name, rest = rest[length.end() : end], rest[end:]
        if symbol.startswith("__pyx_"):
            name = (name + rest if not rest.startswith("_") else rest).lstrip("_0123456789")
    return name


def _raised_in(run: Run) -> Raised | None:
    errors = (*errors_of(run), *whole_run(run).survived)
    return next((error.raised for error in errors if error.raised), None)
