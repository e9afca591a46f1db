"""Cuts a report into the passages in which the judge looks for what the runs did."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from bisectrix.inputs.script.shell import SHELL_PROMPT
from bisectrix.inputs.script.statements import statements_of
from bisectrix.judge.sides import sentences_in, side_of, side_of_heading
from bisectrix.judge.tracebacks import FRAME
from bisectrix.model.reading import (
    ANY_STATEMENT,
    MAX_PASSAGE,
    MAX_PASSAGES,
    Passage,
    Quote,
    QuoteKind,
    Side,
)
from bisectrix.propose.code.roles import Role, is_called_output, is_workaround
from bisectrix.propose.code.snippets import ReportCode, Snippet
from bisectrix.propose.facts.errors import QuotedError, Sureness
from bisectrix.propose.split import lines as looks
from bisectrix.propose.split.blocks import Block

_MOST_BLOCKS, _MOST_ERRORS, _MOST_TEXT = 2000, 20, 60_000
_ABOUT_THE_MACHINE = re.compile(r"(?i)versions?\b|environment|system|pip (?:list|freeze)")
_POINTS_BACK = re.compile(
    r"(?i)\W*(?:which|this|that|these|it|the (?:\w+ )?(?:output|result|answer|value)s?|clearly)\b"
)
_WISH_FOLLOWS = re.compile(r"(?i)\b(?:expect\w*|should|desired|used to)\b(?:\W+\w+){0,5}\W*$")
_TRAILING_REMARK = re.compile(r"(?m)(?:[ \t]#|<-+|<=+) (?=.{0,20}[a-zA-Z]{2})(.*)$")
_VERSION = re.compile(r"(?<![\d.])\d+(?:\.\d+)+")


def passages_of(
    blocks: list[Block],
    code: ReportCode,
    errors: list[QuotedError],
    good: str | None,
    bad: str | None,
) -> list[Passage]:
    """The errors come first, the likeliest at their head, and the rest in the report's order."""
    reader = _Reader(blocks[:_MOST_BLOCKS], code, errors, good, bad)
    kept: list[Passage] = []
    room = _MOST_TEXT
    for passage in dict.fromkeys(reader.passages()):
        if (
            passage.text.strip()
            and len(kept) < MAX_PASSAGES
            and (room := room - len(passage.text)) > 0
        ):
            kept.append(passage)
    return kept


@dataclass
class _Reader:
    blocks: list[Block]
    code: ReportCode
    errors: list[QuotedError]
    good: str | None
    bad: str | None
    _seen: Counter[str] = field(default_factory=Counter)  # statements so far, by their names

    def passages(self) -> Iterator[Passage]:
        entries = [entry for snippet in self.code.snippets for entry in snippet.entries]
        # Beside a traceback, a line that only has the word "error" is a part of it.
        surer = [one for one in self.errors if one.sureness is not Sureness.COMPLAINT]
        for error in (surer if any(one.raised for one in surer) else self.errors)[:_MOST_ERRORS]:
            side = self._side_of_block(error.position) if error.raised else None
            if error.is_wanted or (side is Side.EXPECTED and self._side_by_version(error.position)):
                side = side if side is Side.EXPECTED else Side.RIGHT
            elif side and side.is_good:
                side = None
            own = (entry.key for entry in entries if entry.error and entry.error in error.line)
            yield Passage(kind="error", text=error.text, side=side, statement=next(own, ""))
        with_errors = {error.position for error in self.errors if error.raised}
        for position, block in enumerate(self.blocks):
            snippets = [one for one in self.code.snippets if one.position == position]
            if is_workaround(block.heading) or (
                block.label is not None and is_workaround(block.lead) and not snippets
            ):
                continue
            is_title = self.blocks[0].text == f"# {block.heading}"  # it may well say "version"
            is_listing = not is_title and _ABOUT_THE_MACHINE.search(block.heading)
            if block.label is None:
                if not is_listing or not re.search(r"\d\.\d", block.text):
                    side = self._by_version(block.text) or side_of_heading(block.heading)
                    is_pasted = not looks.is_sentence(block.text) and self._follows_a_colon(
                        position
                    )
                    yield _passage("prose", block.text, side)
                    if is_pasted:
                        yield _passage("output", block.text, self._side_of_pasted(position))
                continue
            for snippet in snippets:
                yield from self._beside_code(snippet) if snippet.role is not Role.ASIDE else ()
            is_code = bool(snippets) and not is_called_output(block)
            if not is_listing and not any(one.entries for one in snippets):
                text = _without_input(block, snippets if is_code else [], position in with_errors)
                side = self._side_of_block(position)
                yield _passage("output", text, side, _command_of(block) if side else "")

    def _beside_code(self, snippet: Snippet) -> Iterator[Passage]:
        """A session's outputs, and comments."""
        entries = [entry for entry in snippet.entries if entry.key]
        common = self._side_of_block(snippet.position) if entries else None
        is_only = not any(one.entries for one in self.code.snippets if one is not snippet)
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
                comments, name = (
                    re.findall(r"(?m)(?:^|\s)# ?(.*)", statement.text)[:20],
                    ANY_STATEMENT,
                )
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

    def _side_by_version(self, position: int) -> Side | None:
        block = self.blocks[min(position, len(self.blocks) - 1)]
        comment = block.text[:200].partition("\n")[0] if block.text.startswith("#") else ""
        return self._by_version(block.lead) or self._by_version(comment)

    def _side_of_block(self, position: int) -> Side | None:
        block = self.blocks[min(position, len(self.blocks) - 1)]
        lead = "" if block.heading and block.lead.strip("#*: ") == block.heading else block.lead
        side = side_of(lead)
        is_session = looks.PROMPT.search(block.text[:2000])
        if side is Side.EXPECTED and is_session and not _WISH_FOLLOWS.search(lead):
            side = None  # "This should be simple:" stands above what really happens
        if side is not Side.WRONG:
            side = self._side_by_version(position) or side
        side = side or side_of_heading(block.heading) or self._by_version(block.heading)
        after = "".join(b.text for b in self.blocks[position + 1 : position + 2] if b.label is None)
        if _POINTS_BACK.match(after) and not after.endswith(":") and not (side and side.is_good):
            verdict = side_of(next(sentences_in(after), ""))
            return Side.WRONG if verdict in (Side.WRONG, Side.EXPECTED) else side or verdict
        return side

    def _follows_a_colon(self, position: int) -> Block | None:
        """The words that introduce output which was pasted with no fence."""
        for block in reversed(self.blocks[max(0, position - 40) : position]):
            if block.text.endswith(":") and block.label is None:
                return block
            if (
                block.label is not None
                or block.text.startswith("#")
                or looks.is_sentence(block.text)
            ):
                break
        return None

    def _side_of_pasted(self, position: int) -> Side | None:
        lead = self._follows_a_colon(position)
        if not lead:
            return None
        return self._by_version(lead.text) or side_of(lead.text) or side_of_heading(lead.heading)


def _passage(kind: str, text: str, side: Side | None, statement: str = "") -> Passage:
    fields = {
        "kind": kind,
        "text": text[:MAX_PASSAGE].rstrip(),
        "side": side,
        "statement": statement,
    }
    return Passage.model_validate(fields)


def _command_of(block: Block) -> str:
    """The command whose output a block shows, if it has only one."""
    lines = block.text[: 4 * MAX_PASSAGE].split("\n")
    typed = [line[prompt.end() :] for line in lines if (prompt := SHELL_PROMPT.match(line))]
    return " ".join(typed[0].split())[:200] if len(typed) == 1 else ""


def _without_input(block: Block, snippets: list[Snippet], has_error: bool) -> str:
    """What is left of a block without its code, its commands and the frames of a traceback."""
    lines = block.text[: 4 * MAX_PASSAGE].split("\n")
    if has_error and any(map(FRAME.search, lines[:50])):
        lines = lines[
            : next(n for n, line in enumerate(lines) if FRAME.search(line) or "Traceback" in line)
        ]
    code = {"".join(line.split()) for snippet in snippets for line in snippet.source.split("\n")}
    is_typed = (
        SHELL_PROMPT.match(x) or looks.PROMPT.match(x) or "".join(x.split()) in code for x in lines
    )
    return "\n".join(line for line, typed in zip(lines, is_typed, strict=True) if not typed)


def _padded(version: str) -> str:
    return re.sub(r"(?:\.0)+$", "", version[:50])


def likeliest_quote(passages: list[Passage]) -> Quote | None:
    """A forecast of the symptom, for a person to check. The judge reads the passages themselves."""
    bad = [one for one in passages if not (one.side and one.side.is_good) and one.kind != "prose"]
    if bad and bad[0].kind == "error":
        return Quote(kind=QuoteKind.ERROR, actual=bad[0].text)
    shown = [one for one in bad if one.side is Side.WRONG] or [
        p for p in bad if p.side or p.statement
    ]
    shown = shown or bad[:1]
    wished = (p.text for p in passages if p.kind == "output" and p.side is Side.EXPECTED)
    if not shown:
        return None
    return Quote(
        kind=QuoteKind.OUTPUT, actual=shown[-1].text[:4000], expected=next(wished, "")[:4000]
    )
