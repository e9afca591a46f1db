"""Splits a report into the sentences that may name a version. Lists and tables give some too."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise

from bisectrix.judge.cues import cues_in
from bisectrix.propose.facts.environment import is_the_working_one
from bisectrix.propose.split import lines as looks
from bisectrix.propose.split.blocks import Block

_MAX_SENTENCE = 600
_NOISE = re.compile(
    r"https?://\S++|<[a-z/][^<>]{0,300}>|\((?:e\.?g|for example|such as)[^()]*+\)|\be\.g\.,? \S++|"
    r"^[-*] \[ \].*|~~[^~]++~~|"
    # The CUDA that nvidia-smi shows is the driver's.
    r"(?i:nvidia-smi[^,;]{0,80}?CUDA[a-z :]{0,12}[\d.]++)"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bvs\.)(?<!i\.e\.)[\"')*]*+ +(?=\S)")
_BARE_VALUE = re.compile(r"(?:[-*] )?`?(?:[\w-]{1,30}[ =]{1,3})?v?\d++\.\d[\w.+]*+`?")
_LISTED = re.compile(r"(?m)^[\w-]{1,30}(?: version)?[ =:]{1,40}+\d++\.\d[\w.+]*+$")
_RESULT = re.compile(r"(?m)^[\w-]{0,30}[ =]{0,3}v?\d++\.\d[\w.+]*+[ :>=-]{1,30}+\S.{0,60}$")


def sentences_of(blocks: list[Block], listings: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each sentence, after the heading that it stands under."""
    for heading, lines in _paragraphs(blocks, listings):
        text = " ".join(lines)
        if re.search(r"\d\.\d", text):
            for sentence in _SENTENCE_END.split(_NOISE.sub(" ", text)):
                yield heading, sentence[:_MAX_SENTENCE]


def _paragraphs(blocks: list[Block], listings: Collection[str]) -> list[tuple[str, list[str]]]:
    """Each one's heading, and its lines."""
    paragraphs = [("", [""])]
    columns: list[str] = []
    label = ""  # the line that a list of versions stands under
    for before, block in pairwise([Block("", None), *blocks]):
        line, last = block.text, paragraphs[-1][1]
        if block.label is not None:
            paragraphs += [("", [remark]) for remark in _remarks(block)]
        elif line in listings or looks.EXCEPTION.match(line) or looks.LOCATION.match(line):
            paragraphs.append(("", [""]))
        elif line.startswith("|") and len(line) < _MAX_SENTENCE:
            cells = [cell.strip() for cell in line.strip("|").split("|")]
            columns = columns if before.text.startswith("|") else cells
            paragraphs += [(block.heading, [row]) for row in _rows(columns, cells)]
        elif label and _BARE_VALUE.fullmatch(line):
            paragraphs.append((block.heading, [label, line]))
        elif _is_wrapped(last[-1], line):
            last.append(line)
        else:
            label = line if line.rstrip("*").endswith(":") and len(line) < 80 else ""
            paragraphs.append((block.heading, [line]))
    return paragraphs


def _remarks(block: Block) -> list[str]:
    """Comments in code, install commands, and lines such as `2.3.1: ok`."""
    comments = re.findall(r"(?m)(?:^|(?<=\s))(?:#|//)(?!-)(.*)", block.text)
    lines = comments + _RESULT.findall(block.text)
    if is_the_working_one(block):
        lines += [f"{line} works" for line in _LISTED.findall(block.text)[:100]]
    with_numbers = (line for line in lines if re.search(r"\d\.\d", line))
    judged = [x for x in with_numbers if re.search(r"\d\.\d+\.\d", x[:300]) or cues_in(x[:300])]
    return judged + re.findall(r"(?<=pip install )[^#\n]*+", block.text)


def _rows(columns: list[str], cells: list[str]) -> list[str]:
    """Versions may run down a table or across it."""
    is_across = sum(bool(re.search(r"\d\.\d", column)) for column in columns) > 1
    pairs = list(zip(columns, cells, strict=False))
    if is_across and cells is not columns:
        return [f"{column}: {cell}" for column, cell in pairs if cues_in(cell)]
    named = (f"{c} {x}" if _BARE_VALUE.fullmatch(x) and not cues_in(c) else x for c, x in pairs)
    return [" | ".join(cells if cells is columns else named)]


def _is_wrapped(before: str, line: str) -> bool:
    """Whether `line` goes on with a sentence that was wrapped at the margin."""
    is_open = len(before) > 50 and before[-1] not in ".!?:|"
    return is_open and line[0].isalnum() and not line[0].isupper()
