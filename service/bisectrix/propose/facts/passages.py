"""Cuts a report into the passages in which the judge looks for what the runs did."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, takewhile
from typing import Literal

from bisectrix.inputs.script.shell import SHELL_PROMPT
from bisectrix.inputs.script.statements import statements_of
from bisectrix.judge.sides import PROMISED, sentences_in, side_of, side_of_heading
from bisectrix.judge.tracebacks import FRAME
from bisectrix.model.extraction import Extraction
from bisectrix.model.reading import ANY_STATEMENT, MAX_PASSAGE, MAX_PASSAGES, Passage, Side
from bisectrix.propose.code.roles import Role, is_called_output, is_workaround
from bisectrix.propose.code.snippet import Snippet
from bisectrix.propose.facts.errors import QuotedError, Sureness
from bisectrix.propose.split import lines as looks
from bisectrix.propose.split.blocks import Block

_Kind = Literal["output", "prose"]
_MOST_BLOCKS, _MOST_ERRORS, _MOST_TEXT = 2000, 20, 60_000
_ABOUT_THE_MACHINE = re.compile(r"(?i)versions?\b|environment|system|pip (?:list|freeze)")
_POINTS_BACK = re.compile(
    r"(?i)\W*(?:which|this|that|these|it|the (?:\w+ )?(?:output|result|answer|value)s?|clearly)\b"
)
_WISH_FOLLOWS = re.compile(
    rf"(?i)\b(?:expect\w*|should|desired|used to|{PROMISED})\b(?:\W+\w+){{0,5}}\W*$"
)
_TRAILING_REMARK = re.compile(r"(?m)(?:[ \t]#|<-+|<=+) (?=.{0,20}[a-zA-Z]{2})(.*)$")
_VERSION = re.compile(r"(?<![\d.])\d+(?:\.\d+)+")


def passages_of(
    blocks: list[Block], snippets: list[Snippet], errors: list[QuotedError], found: Extraction
) -> list[Passage]:
    """The errors come first, the likeliest at their head, and the rest in the report's order."""
    reader, kept, room = _Reader(blocks, snippets, found.good, found.bad), [], _MOST_TEXT
    for passage in dict.fromkeys(chain(reader.of_errors(errors), reader.of_blocks(errors))):
        if passage.text.strip() and (room := room - len(passage.text)) > 0:
            kept.append(passage)
    return kept[:MAX_PASSAGES]


@dataclass
class _Reader:
    blocks: list[Block]
    snippets: list[Snippet]
    good: str | None
    bad: str | None
    _seen: Counter[str] = field(default_factory=Counter)  # statements so far, by their names

    def of_errors(self, errors: list[QuotedError]) -> Iterator[Passage]:
        entries = [entry for snippet in self.snippets for entry in snippet.entries]
        # Beside a traceback, a line that only has the word "error" is a part of it.
        surer = [one for one in errors if one.sureness is not Sureness.COMPLAINT]
        for error in (surer if any(one.raised for one in surer) else errors)[:_MOST_ERRORS]:
            block = self.blocks[error.position]
            side = self._side_of_block(block) if error.raised else None
            if error.is_wanted or (side is Side.EXPECTED and self._side_by_version(block)):
                side = side if side is Side.EXPECTED else Side.RIGHT
            elif side and side.is_good:
                side = None
            own = (entry.key for entry in entries if entry.error and entry.error in error.line)
            places = {"statement": next(own, ""), "raised_in": _function_behind(error)}
            yield Passage(kind="error", text=error.text, side=side, **places)

    def of_blocks(self, errors: list[QuotedError]) -> Iterator[Passage]:
        with_errors = {error.position for error in errors if error.raised}
        for block in self.blocks[:_MOST_BLOCKS]:
            if is_workaround(block.heading):
                continue
            snippets = [one for one in self.snippets if one.block.position == block.position]
            is_title = self.blocks[0].text == f"# {block.heading}"  # it may well say "version"
            is_listing = not is_title and _ABOUT_THE_MACHINE.search(block.heading)
            if block.label is None:
                if not is_listing or not re.search(r"\d\.\d", block.text):
                    yield from self._of_prose(block)
            elif snippets or not is_workaround(block.lead):
                for snippet in snippets:
                    yield from self._beside_code(snippet) if snippet.role is not Role.ASIDE else ()
                if not is_listing and not any(one.entries for one in snippets):
                    code = [] if is_called_output(block) else snippets
                    has_error = block.position in with_errors
                    yield _output_in(block, code, has_error, self._side_of_block(block))

    def _of_prose(self, block: Block) -> Iterator[Passage]:
        """A line that is no sentence and follows a colon may be output, pasted with no fence."""
        side = self._by_version(block.text) or side_of_heading(block.heading)
        yield _passage("prose", block.text, side)
        above = self.blocks[max(0, block.position - 40) : block.position]
        for lead in () if looks.is_sentence(block.text) else reversed(above):
            is_lead = lead.label is None and lead.text.endswith(":")
            if is_lead:
                side = self._by_version(lead.text) or side_of(lead.text)
                yield _passage("output", block.text, side or side_of_heading(lead.heading))
            if (
                is_lead
                or lead.label is not None
                or lead.text[0] == "#"
                or looks.is_sentence(lead.text)
            ):
                return

    def _beside_code(self, snippet: Snippet) -> Iterator[Passage]:
        """A session's outputs, and comments."""
        entries = [entry for entry in snippet.entries if entry.key]
        common = self._side_of_block(snippet.block) if entries else None
        is_only = not any(one.entries for one in self.snippets if one is not snippet)
        if common is Side.RIGHT and is_only and sum(bool(entry.output) for entry in entries) > 1:
            common = None  # the only session holds the bug, whichever part the words are about
        for statement in statements_of(snippet.source):
            self._seen[key := statement.key] += 1
            name = key if self._seen[key] == 1 else f"{key}  # {self._seen[key]}"
            entry = next((one for one in entries if one.key == key), None)
            comments = [text.strip() for text in statement.comments if text.strip()]
            if entry:
                entries.remove(entry)
            if entry and entry.output and not entry.error:
                comments += _TRAILING_REMARK.findall(entry.output[:MAX_PASSAGE])
                words = "; ".join([entry.comment, *comments])
                side = side_of(words)
                # "# should be 3" stands beside what it is instead.
                side = self._by_version(words) or (Side.WRONG if side is Side.EXPECTED else side)
                output = _TRAILING_REMARK.sub("", entry.output[:MAX_PASSAGE])
                yield _passage("output", output, side or common, name)
            if hasattr(statement.node, "body"):
                comments = re.findall(r"(?m)(?:^|\s)# ?(.*)", statement.text)[:20]
                name = ANY_STATEMENT
            above = side_of(statement.above)
            side = above if above in (Side.WRONG, Side.RIGHT) else None
            yield from (_passage("prose", c, self._by_version(c) or side, name) for c in comments)
            if len(comments) > 1 and name != ANY_STATEMENT:
                yield _passage("output", "\n".join(comments), side or side_of(comments[0]), name)
        beside = {text.strip() for one in statements_of(snippet.source) for text in one.comments}
        side = None
        for comment in (line[1:].strip() for line in snippet.source.split("\n") if line[:1] == "#"):
            if comment not in beside:
                yield _passage("prose", comment, side, ANY_STATEMENT)
            side = side_of(comment) if " " not in comment or comment.endswith(":") else None

    def _by_version(self, words: str) -> Side | None:
        """Output under the release that works is the expected one."""
        named = {_padded(version) for version in _VERSION.findall(words[:2000])}
        if not (self.good and self.bad) or words.rstrip().endswith("."):
            return None
        good, bad = _padded(self.good) in named, _padded(self.bad) in named
        return None if good == bad else Side.EXPECTED if good else Side.ACTUAL

    def _side_by_version(self, block: Block) -> Side | None:
        comment = block.text[:200].partition("\n")[0] if block.text.startswith("#") else ""
        return self._by_version(block.lead) or self._by_version(comment)

    def _side_of_block(self, block: Block) -> Side | None:
        lead = "" if block.heading and block.lead.strip("#*: ") == block.heading else block.lead
        side = side_of(lead)
        is_session = looks.PROMPT.search(block.text[:2000])
        if side is Side.EXPECTED and is_session and not _WISH_FOLLOWS.search(lead):
            side = None  # "This should be simple:" stands above what really happens
        if side is not Side.WRONG:
            side = self._side_by_version(block) or side
        side = side or side_of_heading(block.heading) or self._by_version(block.heading)
        points_back = _POINTS_BACK.match(block.after) and not block.after.endswith(":")
        if points_back and not (side and side.is_good):
            verdict = side_of(next(sentences_in(block.after), ""))
            return Side.WRONG if verdict in (Side.WRONG, Side.EXPECTED) else side or verdict
        return side


def _function_behind(error: QuotedError) -> str:
    """Only that tells an exception with no message from others of its class."""
    frames = error.raised.frames if error.raised and " " not in error.text else ()
    name = frames[-1].function.rpartition(".")[2][:200] if frames and frames[-1].module else ""
    return name if name.isidentifier() else ""


def _passage(kind: _Kind, text: str, side: Side | None, statement: str = "") -> Passage:
    return Passage(kind=kind, text=text[:MAX_PASSAGE].rstrip(), side=side, statement=statement)


def _output_in(
    block: Block, snippets: list[Snippet], has_error: bool, side: Side | None
) -> Passage:
    """What is left of a block without its code, its commands and the frames of a traceback."""
    lines = block.text[: 4 * MAX_PASSAGE].split("\n")
    typed = [line[prompt.end() :] for line in lines if (prompt := SHELL_PROMPT.match(line))]
    command = " ".join(typed[0].split())[:200] if side and len(typed) == 1 else ""
    if has_error and any(map(FRAME.search, lines[:50])):
        lines = list(takewhile(lambda x: not FRAME.search(x) and "Traceback" not in x, lines))
    code = {"".join(line.split()) for snippet in snippets for line in snippet.source.split("\n")}
    lines = [x for x in lines if not SHELL_PROMPT.match(x) and not looks.PROMPT.match(x)]
    output = "\n".join(line for line in lines if "".join(line.split()) not in code)
    return _passage("output", output, side, command)


def _padded(version: str) -> str:
    return re.sub(r"(?:\.0)+$", "", version[:50])
