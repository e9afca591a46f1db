"""What a bug report says about its bug, in the form in which runs are compared with it."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import islice
from typing import Literal

from bisectrix.judge.errors import Likeness, error_type, is_look_alike_in, is_message_in, likeness
from bisectrix.judge.quotes import PART, word_count
from bisectrix.judge.setup_failures import TIMED_OUT
from bisectrix.judge.sides import clauses_of, sentences_in
from bisectrix.judge.signatures import Signature
from bisectrix.judge.tracebacks import EXCEPTION_NAME
from bisectrix.model.reading import Passage, Quote, QuoteKind, Side
from bisectrix_runner.contract import Raised

GOOD_SIDES = [side for side in Side if side.is_good]
_MOST_PIECES, _MOST_LINES = 3000, 80
_LOCATION = re.compile(r"^\S+:\d+:(?:\d+:?)? ")  # before a checker's message
_LEAD_IN = re.compile(r"^(?:[>=-]*>|Out ?\[\d*\]:|#) *")
# What stands for text that was left out, and a path on the reporter's machine.
_GAP = re.compile(r"(?<!0x)\.\.\.|\u2026|(?<![\w.:/])(?:[A-Z]:\\|~?/)[\w.@+-]++[/\\]\S*+")
_IN_BRACKETS = re.compile(r"[\w.]*+[(\[{<].*[)\]}>]")
_IN_QUOTES = re.compile(r"`++([^`]++)`++|(?<!\w)\"([^\"`]++)\"|(?<!\w)('[^'`]++')")
_LITERAL = re.compile(
    r"(?<![\w.#-])(?:True|False|None|-?(?:nan|NaN|inf|\d++(?:\.\d++)?(?:e[-+]?\d++)?))(?![\w%]|\.\d)"
)
_AFTER_A_VERB = re.compile(
    r"(?i)(?:\b(?:returns?|gives?|prints?|yields?|shows?|outputs?|results?|expected|actual|"
    r"got|gets?|be|is|of|than)\b:?|[=-]>) *+(?!(?:is|be|of)\b)(.+?)[ ,.;]*+$"
)
_NAME_OF_A_MESSAGE = re.compile(r"\b[A-Z]{1,4}\d{3,4}\b|(?<![\w-])[a-z]++(?>-[a-z]++)++")

_REFUSES = r"(?:rais|throw|fail|error|reject|complain|refus|(?:give|get|see) an? \w*(?:rror|ption))"
_SHOULD_RAISE = re.compile(
    rf"(?i)\b(?:should|ought to|must|expect\w*|used to|supposed to)(?: (?!not|no\b|never|but|"
    rf"without|instead)[\w`]+){{0,4}}? `?(?:{_REFUSES}|\w+Error|exception)|"
    r"\bsilently (?:accept|ignor|pass|succeed)|\bwithout complain|\bno longer (?:rais|throw)"
)
_RAISES_NOTHING = re.compile(
    r"(?i)(?:\bnot|n't|\bfails to) (?:rais|throw)|\bno (?:\w*error|exception) (?:is|was) "
)
_ABOUT_THE_MESSAGE = re.compile(
    r"(?i)\b(?:misleading|unhelpful|confusing|unclear|cryptic|uninformative|obscure|better|clearer|"
    r"(?:more )?(?:helpful|informative|meaningful|descriptive)|wrong|incorrect) (?:\w+ )?"
    r"(?:error|message|exception)|\bmessage (?:\w+ ){0,2}(?:wrong|misleading|confusing|should)"
)
_ABOUT_THE_FORM = re.compile(
    r"(?i)\b(?:(?:white)?spaces?|spacing|brackets?|parenthes\w+|parens|braces|commas?|quotes?|"
    r"quoting|format\w*|repr|pretty|latex|printer|printing|indent\w*|newlines?|order\w*|sort\w*|"
    r"tuples?|d?type|shape|nested|syntax)\b"
)
# A complaint of one, or a title that speaks of one. A report may also merely show a warning.
_ABOUT_A_WARNING = re.compile(
    r"(?i)\A.*warn|\b(?:no|spurious|unexpected|unnecessary|false|without an?y?) (?:\w+ )?warn"
)
_STARTS_A_PROGRAM = re.compile(r"subprocess|os\.system|importlib")
_SAYS_IT_FAILS = re.compile(
    r"(?i)error|exception|traceback|segfault|\b(?:fail|crash|rais|throw|br[eo]a?k|no longer|stop)"
)
_HANGS = re.compile(
    r"(?i)\b(?:hangs?|deadlocks?|infinite loop|never (?:returns|finishes|terminates)|forever)\b"
)
_PATHS_DIFFER = re.compile(
    r"(?i)\b(?:disagree|mismatch|inconsisten|diverge|discrepan|differ(?:s|ent|ence)?\b|"
    r"(?:not|n't) (?:match|agree|the same))"
)


class Precision(IntEnum):
    """How much it means that a run's output holds a piece of the report."""

    WORD = 0  # a lone word or small number in a sentence
    FRAGMENT = 1  # a part of a line
    WHOLE = 2  # a line, a block, or all that stands between backticks


@dataclass(frozen=True)
class Piece:
    quote: str  # as `quotes.holds` takes it
    precision: Precision
    side: Side | None
    statement: str
    # Also a value in a sentence, or words that may be output that was pasted without a fence.
    source: Literal["output", "error", "value", "words"]


class Report:
    def __init__(
        self, passages: tuple[Passage, ...], code: str = "", is_guess: bool = False
    ) -> None:
        self.passages = passages
        self.code = code  # that is run; what the report has of it is no sign of the bug
        self.is_guess = is_guess  # that code may not be what the report is about
        # Those that it complains of.
        self.errors = [p for p in passages if p.kind == "error" and p.side not in GOOD_SIDES]
        prose = "\n".join(one.text for one in passages if one.kind == "prose")
        self.is_about_form = bool(_ABOUT_THE_FORM.search(prose))
        self.is_about_the_message = bool(_ABOUT_THE_MESSAGE.search(prose))
        self.is_about_a_warning = bool(_ABOUT_A_WARNING.search(prose))
        self.says_that_it_fails = bool(_SAYS_IT_FAILS.search(prose))
        self.says_that_paths_differ = bool(_PATHS_DIFFER.search(prose))

    @cached_property
    def pieces(self) -> list[Piece]:
        """All that might be something that a run prints."""
        code = {line.strip() for line in self.code.split("\n")}
        found = (piece for one in self.passages for piece in _pieces(one, code))
        return list(islice(dict.fromkeys(found), _MOST_PIECES))

    @cached_property
    def gotten(self) -> list[Piece]:
        """The output that it shows as what happens."""
        outputs = (piece for piece in self.pieces if piece.source == "output")
        return [p for p in outputs if p.side not in GOOD_SIDES and (p.side or p.statement)]

    @cached_property
    def wished_error(self) -> str | None:
        """The class of an error that should be raised; empty if any will do."""
        wanted = [p.text for p in self.passages if p.kind == "error" and p.side is Side.EXPECTED]
        wishes = [
            sentence
            for passage in self.passages
            for sentence in (sentences_in(passage.text) if passage.kind == "prose" else ())
            if _SHOULD_RAISE.search(sentence) or self._misses_an_error(passage, sentence)
        ]
        if not wishes and (self.errors or not wanted):
            return None
        names = re.findall(rf"(?<![\w.]){EXCEPTION_NAME}\b", " ".join([*wishes, *wanted])[:4000])
        return (error_type(names[0]) or "") if names else ""

    @cached_property
    def uses_no_package(self) -> bool:
        """The code is plain Python, such as the input of a checker, and starts no other program."""
        imported = {*re.findall(r"(?m)^\s*(?:import|from) (\w+)", self.code)} - {"pytest"}
        is_plain = imported <= sys.stdlib_module_names and not _STARTS_A_PROGRAM.search(self.code)
        return bool(self.code) and is_plain

    def shows_output_of(self, statement: str) -> bool:
        return any(piece.statement == statement for piece in self.gotten)

    def quote_of(self, error: Signature) -> tuple[Likeness, Passage | None]:
        """The passage that is most like an error."""
        return _quote_of(self, error, error.raised)

    def _misses_an_error(self, passage: Passage, sentence: str) -> bool:
        """That no error is raised may also be the wish, or what a good release does."""
        is_wish = passage.side is Side.EXPECTED or re.search(r"(?i)should|expect|\d\.\d", sentence)
        has_traceback = any(" " in error.text for error in self.errors)
        return bool(_RAISES_NOTHING.search(sentence)) and not is_wish and not has_traceback


report_of = lru_cache(64)(Report)  # each step of a search asks for it again


def passages_of(quote: Quote) -> tuple[Passage, ...]:
    """A report that says no more than what a person has stated."""
    passages = [Passage(kind="prose", text="It is about the format.")] * quote.is_about_form
    if quote.kind is QuoteKind.ERROR:
        return (Passage(kind="error", text=quote.actual, side=Side.WRONG),)
    if quote.kind is QuoteKind.MISSING_ERROR:
        passages = [Passage(kind="prose", text=f"It should raise {quote.expected or 'an error'}.")]
    elif quote.expected:
        passages.append(Passage(kind="output", text=quote.expected, side=Side.EXPECTED))
    return (*passages, Passage(kind="output", text=quote.actual, side=Side.WRONG))


@lru_cache(4096)
def _quote_of(
    report: Report, error: Signature, _: Raised | None
) -> tuple[Likeness, Passage | None]:
    def like(passage: Passage) -> Likeness:
        if passage.kind == "error":
            return likeness(passage.text, error)
        if error.name == TIMED_OUT and passage.kind == "prose" and _HANGS.search(passage.text):
            return Likeness.CLASS
        is_held = is_message_in(passage.text, error) and not is_message_in(report.code, error)
        return Likeness.SAME if is_held else Likeness.NONE

    def rank(passage: Passage) -> tuple[Likeness, bool, bool]:
        is_beside = not error.step or passage.statement in ("", statement_of(error.step))
        return like(passage), passage.kind == "error", is_beside

    best = max(filter(like, report.passages), key=rank, default=None)
    found = like(best) if best else Likeness.NONE
    functions = {frame.function.rpartition(".")[2] for frame in error.frames}
    if best and best.raised_in and functions and best.raised_in not in functions:
        return Likeness.LOOK_ALIKE, None
    if found < Likeness.SAME and any(is_look_alike_in(one, error) for one in report.passages):
        return Likeness.LOOK_ALIKE, None
    return found, best


def statement_of(step: str) -> str:
    """A step's code, without the number that tells a repeated statement from the first."""
    return step.partition("  # ")[0]


def _pieces(passage: Passage, code: set[str]) -> Iterator[Piece]:
    if passage.kind == "prose":
        for clause, side in clauses_of(passage.text, passage.side):
            yield from _in_prose(clause, side, passage.statement)
        return
    lines = [line.strip() for line in passage.text.split("\n") if line.strip()]
    own = lines if passage.statement or not code.issuperset(lines) else []
    if passage.kind == "error":  # a script may catch it, and print the message alone
        own = [passage.text, passage.text.partition(": ")[2]] if " " in passage.text else []
    quotes = [(passage.text, Precision.WHOLE)] * (len(lines) > 1 and bool(own))
    quotes += [quote for line in own[:_MOST_LINES] for quote in _in_line(line)]
    for quote, precision in quotes:
        yield Piece(quote, precision, passage.side, passage.statement, passage.kind)


def _in_line(line: str) -> Iterator[tuple[str, Precision]]:
    if line.startswith(PART) and line.endswith(PART) and line.count(PART) == 2:
        yield line, Precision.WHOLE
    elif line and line != PART:
        yield from ((whole, Precision.WHOLE) for whole in (line, _LEAD_IN.sub("", line)))
    for part in _GAP.split(_LOCATION.sub("", line)):
        if word_count(part) > 2:
            yield f"{PART}{part.strip()}{PART}", Precision.FRAGMENT
    if (value := _IN_BRACKETS.search(line[:1000])) and word_count(value[0]) > 1:
        yield f"{PART}{value[0]}{PART}", Precision.FRAGMENT


def _in_prose(clause: str, side: Side | None, statement: str) -> Iterator[Piece]:
    """A comment stands beside its statement, so even a lone word in it says much."""
    values = [next(filter(None, groups)) for groups in _IN_QUOTES.findall(clause)]
    values += _LITERAL.findall(_IN_QUOTES.sub(" ", clause))
    words = [clause.strip(" ,.;"), *_AFTER_A_VERB.findall(clause[:500])]
    for span in filter(None, [*values, *words]):
        if word_count(span) <= 1 and not re.search(r"[(\[{]|[1-9][\d.]{3}", span):
            quotes = [(span, Precision.WHOLE if statement else Precision.WORD)]
        else:
            quotes = list(_in_line(span))
        for quote, precision in quotes:
            yield Piece(quote, precision, side, statement, "value" if span in values else "words")
    is_missed = re.search(r"(?i)(?:not|n't) (?:be )?(?:emit|report|detect|flag|trigger)", clause)
    if is_missed:
        side = Side.WRONG if re.search(r"(?i)\bshould", clause) else Side.EXPECTED
    if is_missed or re.search(r"(?i)false.(?:positive|negative)", clause):
        for name in _NAME_OF_A_MESSAGE.findall(clause.replace("false-", "")):
            yield Piece(f"{PART}{name}{PART}", Precision.FRAGMENT, side, "", "value")
