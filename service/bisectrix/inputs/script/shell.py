"""Finds the Python that a shell script runs, and the files that it writes."""

import re
import sys
import textwrap
from collections.abc import Iterator

_PYTHON = r"(?<![\w.-])(?:i?python[\d.]*+|pypy3?)"
_INLINE = re.compile(
    _PYTHON + r"""(?: +-[a-bd-zA-Z]\w*+){0,5} +-[a-zA-Z]{0,3}c(?>\s|\\\n)*+"""
    r"""(?:"((?>[^"\\]|\\[\s\S])*+)|'([^']*+))"""
)
SHELL_PROMPT = re.compile(
    r"\s*+(?:\([\w.-]++\) )?(?:(?:[\w.-]++@[\w.-]++[: ][^$#%\n]{0,100}|\[[^\]\n]{1,100}\])[$#%] ?|"
    r"(?:PS )?[A-Z]:\\[^>\n]{0,200}> ?|[~/\w-]{0,60} ?\$ |[\u276f\u279c] ++|"
    r"[>%] (?=(?:\w++=\S*+ ++){0,9}(?:\./|(?:python[\d.]*|pip3?|nvcc|pytest|torchrun|export)\b)))"
)
_HEREDOC = re.compile(r"(?<!<)<<-? *[\"'\\]?([A-Za-z_]\w*+)")
_MODULE = re.compile(_PYTHON + r" +-m +([A-Za-z_][\w.]*+)|(?m:^)[ \t]*+(pytest|torchrun)\b")
_WRITTEN = re.compile(r"(?:>>? *|\btee +)[\"']?([\w./-]++)")


def without_comments(script: str) -> str:
    return re.sub(r"(?m)(?<!\S)#.*", "", script)


def python_sources(script: str) -> Iterator[str]:
    """The Python in `python -c`, in here-documents, and the imports that `python -m` implies."""
    for double, single in _INLINE.findall(script):
        yield textwrap.dedent(single or re.sub(r'\\(["\\$`])', r"\1", double))
    lines, at = script.split("\n"), 0
    while at < len(lines):
        line, start = lines[at], at + 1
        at = past_heredoc(line, lines, start)
        if at > start and re.search(_PYTHON + r"|\.py\b", line):
            yield textwrap.dedent("\n".join(lines[start : at - 1]))
    for module, program in _MODULE.findall(without_comments(script)):
        if module != "pip":
            yield f"import {module or program.removesuffix('run')}"


def past_heredoc(command: str, lines: list[str], at: int, most: int = sys.maxsize) -> int:
    """The line after the here-document that starts `at` this one, if the command has any."""
    if not (mark := _HEREDOC.search(command)):
        return at
    last = min(len(lines), at + most)
    return next((n + 1 for n in range(at, last) if lines[n].strip("> \t") == mark[1]), last)


def files_written(script: str) -> list[str]:
    return _WRITTEN.findall(script)
