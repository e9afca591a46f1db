"""Finds the errors that a report quotes: tracebacks, crashes, and errors named in sentences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from bisectrix.inputs.script.typography import PLAIN
from bisectrix.judge.cues import cues_in
from bisectrix.judge.sides import side_of, side_of_heading
from bisectrix.judge.tracebacks import EXCEPTION_NAME, FRAME, quoted_exceptions
from bisectrix.model.reading import Side
from bisectrix.propose.code.roles import is_workaround
from bisectrix.propose.code.transcripts import without_typos
from bisectrix.propose.split import lines as looks
from bisectrix.propose.split.blocks import Block
from bisectrix_runner.contract import Raised

_MAX_ERRORS = 200
_IN_A_SENTENCE = re.compile(rf"([\"`']?)(?<![\w.])({EXCEPTION_NAME})(?!\w)(: .*)?")
_CRASH = re.compile(
    r"(?i)(?:segmentation fault|segfault|aborted \(core dumped\)|illegal instruction|bus error|"
    r"floating point exception|fatal python error|terminate called|double free|"
    r"\bSIG(?:SEGV|ABRT|ILL|BUS|FPE))"
)
_COMPLAINT = re.compile(
    r"(?i)error\b|\bcudaError|\bfail|\bdiffer\b|\bmismatch|\bfatal\b|\bpanic|^killed$"
)
_NO_COMPLAINT = re.compile(r"(?i)\b(?:no|0|max|abs|rel|mean|relative|absolute)[ _](?:error|fail)")
_INPUT = re.compile(r">>>|In \[|\.\.\.|\$ |#")
# Output that can be told from a sentence where no fence marks it.
_PASTED = re.compile(r"^(?:\S++ )?(?:fatal )?error: (?!\w*(?:Error|Exception))|: cudaError\w++$")
_WARNING = re.compile(r"\b[A-Z]\w{0,40}Warning: .*")
_ANOTHER_MATTER = re.compile(r"(?i)\bunrelated\b|\b(?:different|another) error")
_RIGHTLY = re.compile(r"(?i)\b(?:correctly|rightly|properly|as (?:expected|it should))\b")
_SO_IT_SHOULD = re.compile(
    r"(?i)\W*(?:as expected|(?:which|this|that) is (?:expected|right|correct|fine))"
)
_SPEAKS_OF_WARNING = re.compile(r"(?i)warn(?:ing)?s?\b(?!:)")
_WANTED = re.compile(r"(?i)should|expect|used to|instead of|catch|except")


class Sureness(IntEnum):
    """How likely a quote is to be the bug's own words; the surest first."""

    TRACEBACK = auto()
    MESSAGE = auto()  # a crash in the output, or an exception with its message in a sentence
    NAME = auto()  # an exception or a crash that a sentence only names
    COMPLAINT = auto()  # a line of output with a word such as "failed"
    WARNING = auto()


@dataclass(frozen=True)
class QuotedError:
    text: str
    position: int  # of its block
    sureness: Sureness
    raised: Raised | None  # with its frames, if it ends a traceback
    line: str = ""  # as the report has it, with any prefix
    is_wanted: bool = False  # it is what should happen, or what rightly happens in another case


def errors_in(blocks: list[Block]) -> list[QuotedError]:
    lines = list(_lines(blocks))
    exceptions = quoted_exceptions([line for _, line in lines])
    # Most quoted warnings are noise around the bug. They count if the prose speaks of one.
    warns = any(b.label is None and _SPEAKS_OF_WARNING.search(b.text) for b in blocks)
    found: list[QuotedError] = []
    typed = ""  # the comment on a session's last input
    for number, (block, line) in enumerate(lines):
        position = block.position
        if looks.PROMPT.match(line) or (number and lines[number - 1][0].position != position):
            typed = line.partition("# ")[2] if looks.PROMPT.match(line) else ""
        raised = exceptions.get(number)
        error = (_headline(raised), Sureness.TRACEBACK) if raised else _other_error(line, block)
        if found and error and error[0] in found[-1].text and position == found[-1].position:
            continue
        if error and (warns or error[1] is not Sureness.WARNING) and len(found) < _MAX_ERRORS:
            text, is_wanted = (
                error[0][:500].strip(),
                side_of(typed) is Side.RIGHT or _is_wanted(block),
            )
            found.append(QuotedError(text, position, error[1], raised, line[:500], is_wanted))
    return found


def _headline(raised: Raised) -> str:
    """After a colon, the message goes on in the line below: "backend='inductor' raised:"."""
    has_begun = bool(raised.headline.partition(": ")[2])
    below = raised.message.split("\n")[: 1 + has_begun][-1]
    goes_on = raised.headline.endswith(":") and not raised.headline.endswith(below)
    is_detail = has_begun and ": " in below  # as in 'Missing key(s): "weight"'
    is_message = is_detail or looks.is_sentence(below) or looks.EXCEPTION.match(below)
    return f"{raised.headline} {below}" if goes_on and is_message else raised.headline


def _is_wanted(block: Block) -> bool:
    if block.label is None:
        return side_of_heading(block.heading) is Side.EXPECTED and not side_of(block.text)
    side = side_of(block.lead) or side_of_heading(block.heading)
    if side is Side.EXPECTED:  # "This should work:" stands above the bug
        return not re.search(r"(?i)\bwork|\bpass|\bsucce", block.lead)
    last_clause = re.split(r"(?i)\bbut\b|;", block.lead)[-1]
    is_rightly = _RIGHTLY.search(last_clause) and not re.search(r"\bnot\b|n't", last_clause)
    return bool(is_rightly or _SO_IT_SHOULD.match(block.after))


def _lines(blocks: list[Block]) -> Iterator[tuple[Block, str]]:
    """In a block of code, only a comment can quote an error. It is read as a line of prose."""
    for block in blocks:
        is_aside = is_workaround(block.lead) or _ANOTHER_MATTER.search(block.lead)
        if block.label is not None and is_aside:
            continue
        for line in without_typos(block.text).split("\n"):
            line = line[: looks.MAX_LINE].translate(PLAIN).strip()
            if block.is_code:
                comment = line.partition("# ")[2]
                if re.search(r"Error|Exception|(?i:segfault|segmentation)", comment):
                    yield replace(block, text=comment, label=None), comment
            elif line:
                yield block, line


def _other_error(line: str, block: Block) -> tuple[str, Sureness] | None:
    """An error on a line that does not end a traceback."""
    if warning := _WARNING.search(line):
        return warning[0], Sureness.WARNING
    if looks.TRACEBACK.search(line) or FRAME.search(line):
        return None
    if line.startswith("what(): "):  # an uncaught C++ exception
        return line.removeprefix("what(): "), Sureness.MESSAGE
    if block.label is None:
        return (line, Sureness.COMPLAINT) if _PASTED.search(line[:200]) else _in_prose(line, block)
    if _INPUT.match(line) or looks.continues_python(looks.bare(line)):
        return None
    if _CRASH.search(line):
        return line, Sureness.MESSAGE
    is_environment = re.search(r"(?i)version|environment|system", block.heading)
    complains = _COMPLAINT.search(line) and not _NO_COMPLAINT.search(line) and not is_environment
    return (line, Sureness.COMPLAINT) if complains else None


def _in_prose(line: str, block: Block) -> tuple[str, Sureness] | None:
    named = _IN_A_SENTENCE.search(line)
    match = named or _CRASH.search(line)
    if not match or side_of_heading(block.heading) is Side.EXPECTED:
        return None
    before = re.split(r"[.;!?] |, but ", line[: match.start()])[-1][-80:]
    after = line[match.start() :].split(". ")[0]
    cues = cues_in(before + "error")  # "no longer raises" and "without" make it a good one
    is_denied = (cues and cues[-1].is_good) or _WANTED.search(before)
    if is_denied or re.search(r"(?i)\bas (?:it should|expected|intended)\b", after):
        return None
    if not named:
        return ("Segmentation fault" if "seg" in match[0].lower() else match[0]), Sureness.NAME
    quote, name, message = named.groups("")
    message = message.partition(quote)[0] if quote else message
    return name + message, Sureness.MESSAGE if message else Sureness.NAME
