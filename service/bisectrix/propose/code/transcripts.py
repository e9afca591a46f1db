"""Takes the Python out of a pasted `>>>` or IPython session, or out of notebook cells."""

import re
import textwrap
from dataclasses import dataclass, field

from bisectrix.inputs.magics import Cells
from bisectrix.inputs.script.statements import key_of
from bisectrix.inputs.script.syntax import tree_of
from bisectrix.judge.tracebacks import quoted_exceptions
from bisectrix.propose.code.snippet import SessionEntry, Snippet
from bisectrix.propose.split import lines as looks

_CONTINUATION = re.compile(r"\s*+(?:\.{3,}+:|\.\.\.|\u2026:?)(?: |$)")
_TYPO = re.compile(r"(?m)^[ \t]*+(?:Name|Syntax|Indentation)Error: .*")
_EXIT_OR_HELP = re.compile(r"(?:exit|quit)(?:\(\))?|help\(.*|.*\?")
_OUT = re.compile(r"\s*+Out ?\[\d*+\]: ?")
_OF_A_NOTEBOOK = re.compile(rf"(?m)^{looks.MAGIC.pattern}|\b(?:await|async) ")
_PRINTS_NOTHING = re.compile(r"import |from |[\w, ]++=(?!=)")


@dataclass
class _Entry:
    code: list[str]
    output: list[str] = field(default_factory=list)


def is_transcript(text: str) -> bool:
    """A docstring's examples do not make a script a transcript."""
    prompts = [match[0] for line in text.split("\n") if (match := looks.PROMPT.match(line))]
    # To the parser, `In [1]: x` is an annotation.
    return bool(prompts) and ("In" in prompts[0] or not tree_of(textwrap.dedent(text)))


def remove_prompts(session: Snippet) -> None:
    entries, inputs = _entries(session.source), []
    session.repairs.append("Removed the session's prompts and output.")
    last = next((entry for entry in reversed(entries) if entry.code[0].strip()), None)
    above = ""
    for entry in entries:
        code = "\n".join(entry.code).rstrip()
        output, below = _output_and_remarks(entry.output)
        if entry is not last and _TYPO.search(output[-300:]):
            session.repairs.append(f"Left out `{code[:60]}`, a typing mistake in the session.")
        elif code.startswith("#") and "\n" not in code:
            inputs.append(code)
            below = code
        elif code and not _EXIT_OR_HELP.fullmatch(code):
            inputs.append(code)
            raised = quoted_exceptions(output.split("\n")[-300:])
            error = raised[max(raised)].headline if raised else ""
            comment = f"{above}; {code[-500:].rpartition(chr(10))[2].partition(' #')[2]}"
            session.entries.append(SessionEntry(key_of(code), output, error, comment))
        above = below
    session.source = "\n".join(inputs)


def _output_and_remarks(lines: list[str]) -> tuple[str, str]:
    """People write comments and sentences between a session's entries."""
    end = len(lines)
    while end and (lines[end - 1].startswith("#") or not lines[end - 1].strip()):
        end -= 1
    if end > 1 and not lines[end - 2].strip() and looks.is_sentence(lines[end - 1]):
        end -= 1
    starts = [number for number, line in enumerate(lines[:end]) if _OUT.match(line)]
    # Warnings come before the value, each with the line of the library that raised it.
    warned = {number for number, line in enumerate(lines[:end]) if "Warning: " in line[:500]}
    kept = [
        _OUT.sub("", line, 1) if number in starts[-1:] else line
        for number, line in enumerate(lines[:end])
        if number not in warned and not (number - 1 in warned and line.startswith("  "))
    ]
    return "\n".join(kept).strip("\n").rstrip(), " ".join(lines[end:])[-400:]


def without_typos(text: str) -> str:
    """Without the errors of typing mistakes, which show by the session going on after them."""
    end = max((prompt.start() for prompt in re.finditer(r"(?:>>>|\]:) \w", text)), default=0)
    return _TYPO.sub("", text[:end]) + text[end:]


def _entries(text: str) -> list[_Entry]:
    entries: list[_Entry] = []
    before: list[str] = []
    depth = 0
    for line in text.split("\n"):
        if prompt := looks.PROMPT.match(line):
            code = line[prompt.end() :]
            entries.append(_Entry([code]))
            depth = looks.bracket_balance(looks.bare(code))
        elif not entries:
            before.append(line)
        elif entries[-1].output:
            entries[-1].output.append(line)
        elif (more := _CONTINUATION.match(line)) or _is_unprompted(entries[-1], line, depth):
            entries[-1].code.append(line[more.end() :] if more else line)
            depth += looks.bracket_balance(looks.bare(entries[-1].code[-1]))
        elif line.strip():
            entries[-1].output.append(line)
    # People paste the set-up without prompts, and then the lines whose output matters.
    if looks.is_mostly_python(textwrap.dedent("\n".join(before))):
        entries.insert(0, _Entry(before))
    return entries


def _is_unprompted(entry: _Entry, line: str, depth: int) -> bool:
    """A notebook's cell, and text pasted into some shells, has a prompt on its first line only."""
    if looks.TRACEBACK.search(line[:200]) or looks.LOCATION.match(line):
        return False
    if depth > 0 or not entry.code[0].strip() or looks.bare(entry.code[-1]).endswith(":"):
        return bool(looks.continues_python(looks.bare(line))) or depth > 0
    if looks.starts_python(looks.bare(line)) and _PRINTS_NOTHING.match(entry.code[-1]):
        return True
    prints = any("print" in code for code in entry.code[-3:])
    return line.startswith("  ") and not prints and looks.starts_python(looks.bare(line))


def translate_magics(code: Snippet) -> list[str]:
    """Also runs an `await` outside a function. Gives what `!` and `%env` lines ask of a shell."""
    source, cells = textwrap.dedent(code.source), Cells(is_pasted=True)
    if not tree_of(source) and _OF_A_NOTEBOOK.search(source):
        plain = "\n".join(map(cells.python, re.split(r"(?m)^(?=%%\w)", source)))
        if plain.split() != source.split():
            code.repair(plain, "Wrote what only a notebook can run as plain Python.")
    return cells.commands
