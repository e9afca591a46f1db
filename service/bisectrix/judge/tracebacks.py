"""Parses tracebacks, as Python, pytest and IPython print them and as bug reports quote them.

`final_exception` is for one that a run printed and that no observer recorded, and
`quoted_exceptions` for text that a person pasted.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bisectrix.judge.text import PYTEST_HEADING
from bisectrix_runner.contract import Frame, Raised

# A name that is plainly an exception's, even with no traceback above it.
EXCEPTION_NAME = (
    r"(?:[A-Za-z_]\w{0,60}\.){0,8}(?:(?:[A-Z_]\w{0,60})?(?:[a-zA-Z]Error|Exception(?:Group)?)|"
    r"[A-Z]\w{0,60}(?:Failed|Failure|Interrupt))"
)
TRACEBACK_HEADING = "Traceback (most recent call last)"
FRAME = re.compile(r'\s*+(?:\[rank\d+\]: *)?File "([^"]++)", line (\d{1,9}+)(?:, in (.+))?')

_EXCEPTION = re.compile(r"([A-Za-z_][\w.<>]*)(?::\s?(.*))?$")
_CHAINED = ("The above exception was", "During handling of the above")
_RANK_PREFIX = re.compile(r"^\[rank\d+\]: ?")
_GROUP_MARGIN = re.compile(r"^ +[|+](?: |$)")
_GROUP_MEMBER = re.compile(r" +(?:\+-)?\+-+ \d+ -+$")
_PYTEST_FRAME = re.compile(r"(\S+\.pyx?):(\d{1,9}):(?: in (\S+)| (\w+))? ?$")
# "File a.py:3, in f(x)" and "Cell In[1], line 3"; before IPython 8, "/a.py in f(x)".
_IPYTHON_FRAME = re.compile(
    r"(?:File |Cell |Input |(?=[~/]|[A-Z]:|<[^<>]{1,99}> in ))(In ?\[\d++\]|\S+?(?:\.py|\.pyx|>))"
    r"(?:(?::|, line )(\d{1,9}+))?(?:,? in ([\w.<>]++).*)?$"
)
_IPYTHON_SOURCE = re.compile(r"-++> ++(\d{1,9}+) (.*)")
# What Markdown, a comment, pytest or a logger puts before a quoted line.
_QUOTE_PREFIX = re.compile(
    r"^\s*+(?:(?:[>#*`\"|]++|-++(?!>)) *+|E {2,}+|INTERNALERROR> *+|\[[\w: -]{1,30}\]:? *+){0,3}"
)
_WRAPPED_ERROR = re.compile(r"\s*+(?:[\w.]{0,80}(?:Error|Exception)|\w++ error): \S")
_MAX_LINE, _MESSAGE_LINES = 2000, 12


@dataclass(frozen=True)
class _Traceback:
    raised: Raised
    line: int  # the index of its headline
    chained: bool  # to the traceback before it
    member: bool  # of an exception group
    ignored: bool  # printed by a destructor or an exit handler


def final_exception(text: str) -> Raised | None:
    """The exception that ended a run; of a pytest run, the first failure."""
    lines = [_RANK_PREFIX.sub("", line[:_MAX_LINE]) for line in text.split("\n")]
    headings = [number for number, line in enumerate(lines) if PYTEST_HEADING.match(line)]
    failure = headings and _pytest_failure(lines, headings[0], [*headings, len(lines)][1])
    return failure[1] if failure else _final(_tracebacks(lines, quoted=False))


def quoted_exceptions(lines: Sequence[str]) -> dict[int, Raised]:
    """Each exception in pasted text, by the index of its headline; of a chain, only the last.

    People cut tracebacks short, so there may be no frames, and they lose the indentation.
    """
    lines = [line[:_MAX_LINE].strip() for line in lines]
    found = _tracebacks([_unquoted(line) for line in lines], quoted=True)
    causes = {one.line for one, following in pairwise(found) if following.chained}
    exceptions = {one.line: one.raised for one in found if one.line not in causes}
    headings = [number for number, line in enumerate(lines) if PYTEST_HEADING.match(line)]
    failures = (_pytest_failure(lines, *ends) for ends in pairwise([0, *headings, len(lines)]))
    return exceptions | dict(filter(None, failures))


def telling_part(message: str) -> str:
    """The first line, and the error that it wraps: compilers and loaders put that further down."""
    first, *rest = message.split("\n")
    wrapped = [line for line in rest if _WRAPPED_ERROR.match(line)][:1]
    following = [line for line in rest if line.strip()][: first.rstrip().endswith(":")]
    return " ".join([first[:100], *(wrapped or following)]) if wrapped or following else first


def _unquoted(line: str) -> str:
    return _QUOTE_PREFIX.sub("", line).rstrip("`*" if line.startswith(("`", "*", ">")) else "")


def _tracebacks(lines: list[str], *, quoted: bool) -> list[_Traceback]:
    found: list[_Traceback] = []
    frames: list[Frame] = []
    chained = member = ignored = False
    bare = [_GROUP_MARGIN.sub("", line) for line in lines]
    for number, line in enumerate(bare):
        if frame := FRAME.match(line):
            frames.append(_frame(frame, _source_below(bare, number)))
        elif quoted and (frame := _IPYTHON_FRAME.match(line[:300])):
            frames.append(_frame(frame, ""))
        elif quoted and frames and (arrow := _IPYTHON_SOURCE.match(line)):
            frames[-1] = replace(frames[-1], line=int(arrow[1]), source=arrow[2].strip())
        elif _GROUP_MEMBER.match(lines[number]):
            member = True
        elif line.startswith(_CHAINED):
            chained = True
        elif line.startswith(("Exception ignored", "Error in atexit")):
            ignored = True
        elif TRACEBACK_HEADING in line and line.endswith((":", ")")):
            frames = []
        elif (head := _EXCEPTION.match(line)) and (
            _is_quoted_exception(head, bool(frames)) if quoted else frames or member
        ):
            message = _message(head[2] or "", bare[number + 1 : number + _MESSAGE_LINES])
            raised = Raised(head[1].rpartition(".")[2], message, tuple(frames), headline=line)
            found.append(_Traceback(raised, number, chained, member, ignored))
            frames, chained, member, ignored = [], False, False, False
    return found


def _is_quoted_exception(head: re.Match[str], has_frames: bool) -> bool:
    """Sentences and unindented source can look like `Name: text` too, so the name must fit."""
    name, message = head.groups()
    is_class = re.search(r"[a-z.][A-Z][a-z]\w*+$", name[-100:]) and not name.endswith("Warning")
    is_placed = has_frames or ("." in name and message)
    return bool(re.fullmatch(EXCEPTION_NAME, name) or (is_class and is_placed))


def _frame(match: re.Match[str], source: str) -> Frame:
    return Frame(match[1], int(match[2] or 0), match[3] or "", source)


def _source_below(lines: list[str], number: int) -> str:
    """The statement that is printed under the frame on line `number`, if there is one."""
    below = "".join(lines[number + 1 : number + 2])
    is_flat = not lines[number].startswith(" ")  # as in a paste that lost its indentation
    is_source = below.startswith("    ") or (is_flat and not _EXCEPTION.match(below))
    return below.strip() if is_source and not FRAME.match(below) and below[:4] != "E   " else ""


def _message(first: str, following: list[str]) -> str:
    lines = [first]
    for line in following:
        if re.search(r'Traceback \(most|above exception|Exception ignored|^[ +]*-{9}|^"""', line):
            break
        lines.append(line)
    return "\n".join(lines).strip()


def _final(found: list[_Traceback]) -> Raised | None:
    """Of all the tracebacks that a run printed, the exception that ended it."""
    found = [one for one in found if not one.ignored]
    own = [index for index, one in enumerate(found) if not one.member]
    if not own:
        return None
    # Threads and workers may print after the script's own traceback.
    starts = ((index, frame) for index in own for frame in found[index].raised.frames[:1])
    at_top_level = [index for index, f in starts if f.in_script and f.function == "<module>"]
    index = (at_top_level or own)[-1]
    while index + 1 < len(found) and found[index + 1].chained and not found[index + 1].member:
        index += 1
    raised = found[index].raised
    for one in found[index + 1 :]:
        # A group stands for its first member, and a worker's wrapper for what the worker raised.
        is_wrapper = raised.name.endswith("ExceptionGroup") or re.search(
            r"in \w+ worker process|in replica \d|terminated with the following", raised.message
        )
        if not is_wrapper:
            break
        raised = replace(one.raised, frames=raised.frames + one.raised.frames)
    causes: list[Raised] = []
    while index and found[index].chained:
        index -= 1
        causes.append(found[index].raised)
    if causes and causes[0].name == raised.name and not any(f.module for f in raised.frames):
        # A process pool raises again what its worker raised, without the worker's frames.
        raised = replace(raised, frames=raised.frames + causes[0].frames)
    return replace(raised, causes="\n".join(f"{c.name}: {c.message}" for c in causes))


def _pytest_failure(lines: list[str], start: int, end: int) -> tuple[int, Raised] | None:
    """The failure that pytest reports in these lines, and the index of its headline."""
    marked_e: dict[int, str] = {}
    frames: list[Frame] = []
    name, source = "AssertionError", ""
    for number, line in enumerate(lines[start:end], start):
        if line.startswith("E   "):
            marked_e[number] = line[1:].strip()
        elif line.startswith(">"):
            source = line[1:].strip()
        elif line.startswith(_CHAINED):
            marked_e, frames = {}, []
        elif frame := _PYTEST_FRAME.match(line):
            # The short style quotes the code below the frame; the long one marks it above.
            frames.append(_frame(frame, _source_below(lines, number) if frame[3] else source))
            name = frame[4] or name
    if not marked_e:
        return None
    first, *rest = marked_e.values()
    head = _EXCEPTION.match(first)
    headline = first if head else f"{name}: {first}"
    if head:
        name, first = head[1].rpartition(".")[2], head[2] or ""
    message = "\n".join([first, *rest][:_MESSAGE_LINES]).strip()
    return min(marked_e), Raised(name, message, tuple(frames), headline=headline)
