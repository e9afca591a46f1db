"""Finds the Python that a shell script runs, and the files that it writes."""

import re
import textwrap
from collections.abc import Iterator

PYTHON = r"(?<![\w.-])(?:i?python[\d.]*+|pypy3?)"
_INLINE = re.compile(
    PYTHON + r"""(?: +-[a-bd-zA-Z]\w*+){0,5} +-[a-zA-Z]{0,3}c(?:\s|\\\n)*+"""
    r"""(?:"((?:[^"\\]|\\[\s\S])*+)|'([^']*+))"""
)
SHELL_PROMPT = re.compile(
    r"\s*+(?:\([\w.-]++\) )?(?:(?:[\w.-]++@[\w.-]++[: ][^$#%\n]{0,100}|\[[^\]\n]{1,100}\])[$#%] ?|"
    r"(?:PS )?[A-Z]:\\[^>\n]{0,200}> ?|[~/\w-]{0,60} ?\$ |[\u276f\u279c] ++|"
    r"[>%] (?=(?:\w++=\S*+ ++){0,9}(?:\./|(?:python[\d.]*|pip3?|nvcc|pytest|torchrun|export)\b)))"
)
HEREDOC = re.compile(r"(?<!<)<<-? *[\"'\\]?([A-Za-z_]\w*+)")
_MODULE = re.compile(PYTHON + r" +-m +([A-Za-z_][\w.]*+)|(?m:^)[ \t]*+(pytest|torchrun)\b")
_WRITTEN = re.compile(r"(?:>>? *|\btee +)[\"']?([\w./-]++)")


def without_comments(script: str) -> str:
    return re.sub(r"(?m)(?<!\S)#.*", "", script)


def python_sources(script: str) -> Iterator[str]:
    """The Python in `python -c`, in here-documents, and the imports that `python -m` implies."""
    for double, single in _INLINE.findall(script):
        yield textwrap.dedent(single or re.sub(r'\\(["\\$`])', r"\1", double))
    lines = iter(script.split("\n"))
    for line in lines:
        if start := HEREDOC.search(line):
            body = []
            for inner in lines:
                if inner.strip() == start[1]:
                    break
                body.append(inner)
            if re.search(PYTHON + r"|\.py\b", line):
                yield textwrap.dedent("\n".join(body))
    for module, program in _MODULE.findall(without_comments(script)):
        if module != "pip":
            yield f"import {module or program.removesuffix('run')}"


def files_written(script: str) -> list[str]:
    return _WRITTEN.findall(script)
