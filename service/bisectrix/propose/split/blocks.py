"""Cuts a report into prose and blocks of code or output, each with the words that introduce it."""

import html
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt, rules_block

from bisectrix.inputs.files import Script
from bisectrix.inputs.script.typography import PLAIN
from bisectrix.judge.sides import side_of
from bisectrix.model.reading import Side
from bisectrix.propose.split.unfenced import segments

STORED_OUTPUT = "stored output"  # as a label
_MAX_PROSE = 50_000
_NOT_TEXT = re.compile(r"\x1b\[[\d;]{0,30}[a-zA-Z]|[\0-\x08\x0b-\x1f\ufeff\ud800-\udfff]")
_FENCE_OR_HTML = re.compile(
    r"(?P<fence>(?<!`)```++(?>[^`]|`(?!``))*+`*+)|<!--(?s:.)*?(?P<closed>-->|\Z)|"
    r"<pre\b[^<>]{0,200}>(?P<pre>(?s:.)*?)(?:</pre>|\Z)"
)
# Fences as people mistype them, and the Markdown that they meant.
_MISTYPED = (
    (r"(?m)^`{1,2}((?:import|from) [^`\n]*+\n[^`]*+)`{1,2}$", r"```\n\1\n```"),
    (r"(?m)^( *+)(?:[-*]|\d\d?\.) ++(?=```\w*+$)", r"\1   "),
    (r"(?m)^(?![ \t>]*+```)([^`\n]++)(```\w*+) *+$", r"\1\n\2"),
    (r"(?m)^( *+```)(?:(python|py) )?((?:import|from) [\w.][^`\n]*+)$", r"\1\2\n\3"),
    (r"(?m)^( *+```)([^`\n]++)``` *+$", r"\1\n\2\n\1"),
)
_FILE_HEADER = re.compile(r"(?m)^(?=# *+(?:[Ff]ile: *+)?[\w/-]{1,80}+\.py:? *+$)")
# A heading in Markdown or HTML, or a usual one of issue templates that copying has left bare.
_HEADING = re.compile(
    r"#{1,6} +(.+)|\*\*([^*]+)\*\*:?|.*<summary>(.+)</summary>.*|"
    r"\W{0,4}((?i:(?:bug )?description|describe the \w+|(?:how |steps |"
    r"code )?to reproduce(?: the bug)?|reproduc\w+(?: example)?|versions?|environment|"
    r"system info\w*|(?:expected|actual) (?:behaviou?r|results?|output)|"
    r"error (?:logs?|messages?)(?: and logs)?|(?:more|important|additional) (?:info\w*|context)|"
    r"work-?arounds?|(?:[a-z/]+ ){1,3}versions?)):?"
)


@dataclass
class Block:
    text: str
    label: str | None  # a fence's info string, in lower case; None for a line of prose
    heading: str = ""  # the last one above it
    lead: str = ""  # the last sentence before it
    after: str = ""  # the line of prose that follows it
    position: int = 0
    is_code: bool = False  # set by the step that finds the code, if it holds no output


def blocks_of(report: str, script: Script | None = None) -> list[Block]:
    """After the report's, what an attached notebook says and shows, and a block for the script."""
    blocks = _blocks_in(report)
    for text, is_output in script.parts if script else ():
        # "This should give 3:" stands above what the cell really gave.
        lead = blocks[-1].text[-400:] if blocks and blocks[-1].label is None else ""
        lead = lead if side_of(lead) in (Side.WRONG, Side.RIGHT) else "Output:"
        blocks += [Block(text, STORED_OUTPUT, lead=lead)] if is_output else _blocks_in(text)
    blocks += [Block("", "")] if script else []
    for before, block in pairwise(blocks):
        block.position = before.position + 1
        before.after = block.text if block.label is None else ""
    return blocks


def prose_of(blocks: Iterable[Block]) -> str:
    return "\n".join(block.text for block in blocks if block.label is None)[:_MAX_PROSE]


def _blocks_in(text: str) -> list[Block]:
    blocks: list[Block] = []
    heading = lead = ""
    for body, label in _parts(_tidied(text)):
        if label is not None:
            # One block may list several files, each under a comment with its name.
            files = [part for part in _FILE_HEADER.split(body, 20) if part.strip()]
            files = files if len(files) > 1 and _FILE_HEADER.match(files[0]) else [body]
            blocks += [Block(part, label, heading, lead) for part in files]
            lead = ""
            continue
        for line in filter(None, map(str.strip, body.translate(PLAIN).split("\n"))):
            if len(line) < 200 and (title := _HEADING.fullmatch(line)):
                heading = "".join(filter(None, title.groups()))
            if not re.fullmatch(r"</?\w++>|[-=_*|]++", line):
                lead = re.split(r"(?<=[\w)`][.!?]) +(?=[A-Z*`])", line[-400:])[-1]
            blocks.append(Block(line, None, heading))
    return blocks


def _tidied(text: str) -> str:
    text = _NOT_TEXT.sub("", re.sub(r"\r++\n?|[\x85\u2028\u2029]", "\n", text))
    text = _FENCE_OR_HTML.sub(_without_html, text)
    for mistyped, meant in _MISTYPED:
        text = re.sub(mistyped, meant, text)
    return text


def _without_html(match: re.Match[str]) -> str:
    if match["pre"] is not None:
        code = html.unescape(re.sub(r"</?(?:code|span|b)\b[^<>]*+>", "", match["pre"]))
        return f"\n```\n{code.strip(chr(10))}\n```\n"
    return "" if match["closed"] else match[0]


def _parts(text: str) -> Iterator[tuple[str, str | None]]:
    lines, done = text.split("\n"), 0
    fences = _parser().parse(text) if "```" in text or "~~~" in text else []
    for token in fences:
        if token.type == "fence" and token.map:
            yield from _unfenced(lines[done : token.map[0]])
            yield token.content, token.info.strip().lower()[:200]
            done = token.map[1]
    yield from _unfenced(lines[done:])


def _unfenced(lines: list[str]) -> Iterator[tuple[str, str | None]]:
    for part, label in segments("\n".join(lines)):
        yield textwrap.dedent("\n".join(part)), label


def _parser() -> MarkdownIt:
    """Without rules for lists, indented code and HTML, a fence counts however it is indented."""
    parser = MarkdownIt("zero", {"maxNesting": 4}).enable(["fence", "blockquote"])
    parser.disable(["inline", "text_join"])
    parser.block.ruler.at("blockquote", _marked_quote, {"alt": ["paragraph"]})
    return parser


def _marked_quote(state: rules_block.StateBlock, start: int, end: int, silent: bool) -> bool:
    """A quote ends with its last `>`: the library's search for lazy lines is quadratic."""

    def is_marked(line: int) -> bool:
        return state.src.startswith(">", state.bMarks[line] + state.tShift[line])

    if silent or not is_marked(start):
        return is_marked(start)
    last = next((line for line in range(start, end) if not is_marked(line)), end)
    return rules_block.blockquote(state, start, last, silent)
