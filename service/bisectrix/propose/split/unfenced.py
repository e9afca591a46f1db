"""Finds the code in text that has no fences: indented blocks, and pages copied from the web."""

import re
from collections.abc import Iterator

from bisectrix.inputs.script.shell import past_heredoc
from bisectrix.inputs.script.typography import PLAIN
from bisectrix.propose.split import lines as looks

# Copying a page can join a block's last line to the next paragraph, and its first to the last one.
# Neither seam can be Python: a capital right after a bracket, and an import right after a word.
_SEAM = re.compile(
    r"(?<=[)\]])(?=[A-Z][a-z])|(?<=[a-z]:)(?=import [\w.]++(?: as \w++)?$|from [\w.]++ import \w)"
)
_PRECEDES_CODE = re.compile(r"#(?!#+ |- )|//|@\w++$")


def segments(text: str) -> Iterator[tuple[list[str], str | None]]:
    """The lines of prose and of code, in order. Code has a label, as a fence would."""
    lines = [part for line in text.split("\n") for part in _unglued(line)]
    plain = [line[: looks.MAX_LINE].translate(PLAIN).strip() for line in lines]
    done = at = 0
    while at < len(lines):
        label, end = _code_at(plain, at)
        if label and lines[at].startswith("    "):  # Markdown's indented block ends at a paragraph
            margin = next((n for n in range(at, end) if lines[n][:1].strip()), end)
            end = end if plain[margin - 1] else margin
        if label:
            start = at
            while label != "console" and start > done and _PRECEDES_CODE.match(plain[start - 1]):
                start -= 1
            yield lines[done:start], None
            yield lines[start:end], label
            done = end
        at = end
    yield lines[done:], None


def _unglued(line: str) -> list[str]:
    seam = len(line) <= looks.MAX_LINE and _SEAM.search(line)
    if not seam:
        return [line]
    parts = [line[: seam.start()], line[seam.start() :]]
    first, whole = (looks.bare(text.translate(PLAIN)) for text in (parts[0], line))
    # The seam must not lie in a string, which `bare` would have emptied.
    in_code = "#" in parts[0] or parts[1][:2] in whole
    ends_code = in_code and looks.continues_python(first)
    return parts if ends_code or parts[0].endswith(":") else [line]


def _code_at(lines: list[str], at: int) -> tuple[str | None, int]:
    """The kind of code that starts at this line, if any, and the next line to look at."""
    line = lines[at]
    if not line:
        return None, at + 1
    if looks.LOCATION.match(line):
        following = "".join(lines[at + 1 : at + 2])
        return None, at + (1 if looks.LOCATION.match(following) else 2)
    if re.match(r"_{3,}+ \S++ _{3}", line):  # pytest echoes the test down to its E lines
        return None, looks.line_after(lines, at + 1, r"^E\b|^=")
    if looks.PROMPT.match(line):
        return "pycon", _end_of_transcript(lines, at)
    if looks.C_START.match(line):
        return "cuda", _end_of_c(lines, at)
    if looks.is_command(line) or re.fullmatch(r"set -[euxo]++(?: pipefail)?", line):
        return "console", _end_of_commands(lines, at)
    if re.match(r"[!%]pip |%%\w|%env ", line) or looks.starts_python(looks.bare(line)):
        return "python", _end_of_python(lines, at)
    return None, at + 1


def _end_of_transcript(lines: list[str], start: int) -> int:
    end = start + 1
    for at in range(end, len(lines)):
        line = lines[at]
        is_input = looks.PROMPT.match(line) or line.startswith(("...", "Out["))
        if line and not is_input and (end < at or looks.is_sentence(line) or line.startswith("#")):
            break
        end = at + 1 if line else end
    return end


def _end_of_c(lines: list[str], start: int) -> int:
    end, depth = start + 1, 0
    for at in range(start, len(lines)):
        line = lines[at]
        is_signature = "(" in line and not looks.is_sentence(line) and line[-1] in "),"
        is_c = looks.C_LINE.match(line[-200:]) or looks.C_LINE.match(line[:200])
        if line and depth <= 0 and at > start and not (is_signature or is_c):
            break
        depth += looks.bracket_balance(line.partition("//")[0])
        end = at + 1 if line else end
    return end


def _end_of_commands(lines: list[str], start: int) -> int:
    is_script = lines[start].startswith(("#!", "set -"))
    at = start
    while at < len(lines) and lines[at]:
        line = lines[at]
        goes_on = lines[at - 1].endswith("\\") or (is_script and not _is_prose(line))
        if at > start and not goes_on and not looks.is_command(line):
            break
        at = past_heredoc(line, lines, at + 1, looks.MAX_STATEMENT_LINES)
        if (quote := re.search(r" -c ([\"'])", line)) and line.count(quote[1]) % 2:
            at = looks.line_after(lines, at, rf"{quote[1]}$")
    return at


def _is_prose(line: str) -> bool:
    return (looks.is_sentence(line) or line.endswith(":")) and not re.search(r"[;$|#]| -\w", line)


def _end_of_python(lines: list[str], start: int) -> int:
    at = end = looks.end_of_statement(lines, start)
    while at < len(lines):
        line = lines[at]
        if re.match(r"#{2,4} [A-Z\W]", line) and not lines[at - 1]:
            break
        if not line or line.startswith("#"):
            at += 1
        elif looks.MAGIC.match(line):
            at = end = at + 1
        elif looks.continues_python(looks.bare(line)) and not looks.is_command(line):
            at = end = looks.end_of_statement(lines, at)
        else:
            break
    return end
