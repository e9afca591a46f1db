"""Collects the outputs that a report shows: in sessions, comments, blocks and sentences."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, takewhile

from bisectrix.inputs.script.shell import SHELL_PROMPT
from bisectrix.judge.tracebacks import FRAME
from bisectrix.propose.code.classify import is_other_format
from bisectrix.propose.code.roles import Role, is_called_output, is_workaround
from bisectrix.propose.code.snippets import ReportCode, Snippet
from bisectrix.propose.code.statements import key_of, statements_of
from bisectrix.propose.split import lines as looks
from bisectrix.propose.split.blocks import Block, sentences_in
from bisectrix.propose.split.sides import Side, side_of, side_of_heading
from bisectrix.propose.symptoms import remarks
from bisectrix.propose.symptoms.volatile import without_volatile

_MOST_OUTPUTS, _MOST_BLOCKS = 100, 2000
_ABOUT_THE_MACHINE = re.compile(r"(?i)versions?\b|environment|system|pip (?:list|freeze)|config")
_POINTS_BACK = re.compile(
    r"(?i)\W*(?:which|this|that|these|it|the (?:\w+ )?(?:output|result|answer|value)s?|clearly)\b"
)
_WISH_FOLLOWS = re.compile(r"(?i)\b(?:expect\w*|should|desired|used to)\b(?:\W+\w+){0,5}\W*$")
_TRAILING_REMARK = re.compile(r"(?m)(?:[ \t]#|<-+|<=+) (?=.{0,20}[a-zA-Z]{2})(.*)$")
_VERSION = re.compile(r"(?<![\d.])\d+(?:\.\d+)+")


@dataclass(frozen=True)
class ShownOutput:
    text: str
    side: Side | None
    position: int  # of its block
    statement: str = ""  # the key of the statement that gave it, if the report tells
    is_fragment: bool = False  # a sentence may quote a part of a line


def outputs_in(
    blocks: list[Block], code: ReportCode, good: str | None, bad: str | None
) -> list[ShownOutput]:
    return list(islice(_OutputFinder(blocks, code, good, bad).outputs(), _MOST_OUTPUTS))


@dataclass(frozen=True)
class _OutputFinder:
    blocks: list[Block]
    code: ReportCode
    good: str | None
    bad: str | None

    @cached_property
    def _names(self) -> set[str]:
        sources = "\n".join(snippet.source for snippet in self.code.snippets)
        return set(re.findall(r"[\w.]{3,}+", sources)) - {"True", "False", "None", "nan", "inf"}

    def outputs(self) -> Iterator[ShownOutput]:
        keys: set[str] = set()
        for snippet in self.code.snippets:
            if snippet.role is not Role.ASIDE and snippet.tree:
                keys.update(statement.key for statement in statements_of(snippet.source))
                yield from self._in_session(snippet)
                yield from self._in_comments(snippet)
        snippets = {snippet.position: snippet for snippet in self.code.snippets}
        for position, block in enumerate(self.blocks[:_MOST_BLOCKS]):
            if is_workaround(block.heading) or _ABOUT_THE_MACHINE.search(block.heading):
                continue
            if block.label is None:
                yield from self._in_prose(position, keys)
            elif text := without_volatile(self._output_in(block, snippets.get(position))):
                yield ShownOutput(text, self._side_of_block(position), position)

    def _by_version(self, words: str) -> Side | None:
        """Output under the release that works is the expected one."""
        named = {_padded(version) for version in _VERSION.findall(words)}
        if not (self.good and self.bad) or words.rstrip().endswith("."):
            return None
        good, bad = _padded(self.good) in named, _padded(self.bad) in named
        return None if good == bad else Side.EXPECTED if good else Side.ACTUAL

    def _side_of_block(self, position: int) -> Side | None:
        block = self.blocks[position]
        lead = "" if block.heading and block.lead.strip("#*: ") == block.heading else block.lead
        side = side_of(lead)
        is_session = looks.PROMPT.search(block.text[:2000])
        if side is Side.EXPECTED and is_session and not _WISH_FOLLOWS.search(lead):
            side = None  # "This should be simple:" stands above what really happens
        if side is not Side.WRONG:
            side = self._by_version(lead) or self._by_version(_first_comment(block)) or side
        side = side or side_of_heading(block.heading) or self._by_version(block.heading)
        after = "".join(b.text for b in self.blocks[position + 1 : position + 2] if b.label is None)
        if _POINTS_BACK.match(after) and not after.endswith(":") and not (side and side.is_good):
            verdict = side_of(next(sentences_in(after), ""))
            if verdict in (Side.WRONG, Side.EXPECTED):
                return Side.WRONG
            return side or verdict
        return side

    def _in_session(self, snippet: Snippet) -> Iterator[ShownOutput]:
        entries = [entry for entry in snippet.entries if entry.output and not entry.error]
        common = self._side_of_block(snippet.position)
        others = [s for s in self.code.snippets if s is not snippet and s.entries]
        if common is Side.RIGHT and len(entries) > 1 and not others:
            common = None  # the only session holds the bug, whichever part the words are about
        for entry in entries:
            notes = [entry.comment, *_TRAILING_REMARK.findall(entry.output[:4000])]
            text = without_volatile(_TRAILING_REMARK.sub("", entry.output[:4000]))
            words, key = "; ".join(notes), entry.key
            own = self._by_version(words) or side_of(words)
            wished = [r for r in remarks.in_comments(notes) if r.side is Side.EXPECTED]
            if own is Side.EXPECTED and not self._by_version(words):
                own = Side.WRONG  # "# should be 3" stands beside what it is instead
            if text and key and "__version__" not in key:
                yield ShownOutput(text, own or common, snippet.position, key)
                yield from (ShownOutput(r.value, r.side, snippet.position, key) for r in wished)

    def _in_comments(self, snippet: Snippet) -> Iterator[ShownOutput]:
        shown = {entry.key for entry in snippet.entries if entry.output}
        for statement in statements_of(snippet.source):
            is_value = isinstance(statement.node, ast.Expr | ast.Assign)
            key = statement.key if is_value else ""
            inside = re.findall(r"(?m)^\s*+print\([^#\n]*+#(.*)", statement.text)
            groups = [statement.comments] if is_value else [[comment] for comment in inside]
            for remark in (r for group in groups for r in remarks.in_comments(group)):
                if key in shown or not (remark.side or not isinstance(statement.node, ast.Assign)):
                    continue
                side = self._by_version(remark.words) or remark.side
                if side in (None, Side.ACTUAL):
                    above = side_of(statement.above)
                    side = above if above in (Side.WRONG, Side.RIGHT) else side
                yield ShownOutput(without_volatile(remark.value), side, snippet.position, key)

    def _output_in(self, block: Block, snippet: Snippet | None) -> str:
        """What is left of a block without its code and its commands."""
        lines = block.text[:20_000].split("\n")
        is_typed = [bool(SHELL_PROMPT.match(line) or looks.PROMPT.match(line)) for line in lines]
        is_traceback = any(map(FRAME.search, lines[:50]))
        if any(map(looks.PROMPT.match, lines)) or is_traceback or is_workaround(block.lead):
            return ""
        if any(is_typed):
            return "\n".join(lines[len(lines) - is_typed[::-1].index(True) :])
        if snippet and not (is_called_output(block) and _could_be_values(snippet)):
            code = {"".join(line.split()) for line in snippet.source.split("\n")}
            is_whole = not snippet.tree or not any("output" in one for one in snippet.repairs)
            return "" if is_whole else "\n".join(x for x in lines if "".join(x.split()) not in code)
        is_file = block.text.strip("\n") + "\n" in self.code.files.values()
        is_input = is_file or is_other_format(block.label or "", lines[0])
        is_input = is_input or looks.is_command(lines[0]) or lines[0].startswith("import ")
        is_input = is_input or bool(re.search(r"(?i)command", f"{block.heading} {block.lead}"))
        return "" if is_input and not is_called_output(block) else block.text[:20_000]

    def _in_prose(self, position: int, keys: set[str]) -> Iterator[ShownOutput]:
        block = self.blocks[position]
        section = side_of_heading(block.heading)
        for sentence in sentences_in(block.text):
            for remark in remarks.in_sentence(sentence, section):
                if remark.value.replace(".", "").isidentifier() and remark.value in self._names:
                    continue  # a function or a variable, and not a value
                key = key_of(remark.subject)
                side = self._by_version(remark.words) or remark.side
                output = ShownOutput(remark.value, side, position, key if key in keys else "", True)
                yield replace(output, text=without_volatile(output.text))
        is_heading = bool(block.heading) and block.heading in block.text
        if block.text.endswith(":") or (is_heading and section):
            # Output that was pasted with no fence.
            below = takewhile(_is_pasted, self.blocks[position + 1 : position + 40])
            if text := without_volatile("\n".join(line.text for line in below)):
                side = (
                    section if is_heading else self._by_version(block.text) or side_of(block.text)
                )
                yield ShownOutput(text, side or section, position)


def _is_pasted(line: Block) -> bool:
    text = line.text
    is_markup = text.endswith(":") or text.startswith(("#", "**", "`", "- ", "* ", "_", "!", "<"))
    is_prose = is_markup or text == line.heading or "`" in text or FRAME.search(text)
    return line.label is None and not is_prose and remarks.is_value(text, is_announced=False)


def _first_comment(block: Block) -> str:
    return block.text[:200].partition("\n")[0] if block.text.startswith("#") else ""


def _could_be_values(snippet: Snippet) -> bool:
    statements = statements_of(snippet.source)
    return all(isinstance(one.node, ast.Expr) and not one.prints for one in statements)


def _padded(version: str) -> str:
    return re.sub(r"(?:\.0)+$", "", version[:50])
