"""Ranks all that a report may mean by its bug: errors, outputs, a missing error, time or memory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from bisectrix.judge.reported_error import is_similar
from bisectrix.judge.timings import has_time
from bisectrix.judge.tracebacks import EXCEPTION_NAME
from bisectrix.model.reading import Quote, QuoteKind
from bisectrix.propose.facts.errors import QuotedError, Sureness
from bisectrix.propose.split.blocks import Block, sentences_in
from bisectrix.propose.split.sides import Side, side_of_heading
from bisectrix.propose.symptoms.outputs import ShownOutput
from bisectrix.propose.symptoms.volatile import without_volatile
from bisectrix.propose.symptoms.wrong_output import output_pairs

# Judged, not fitted. Words are misread more often than tracebacks, and a guess is one of several.
CERTAIN, PLAIN, GUESSED = 1.0, 0.95, 0.8
_MOST_ERRORS, _MOST_OUTPUTS, _MOST_PROSE = 3, 8, 20_000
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
    r"tuples?|shape|nested|syntax)\b"
)
_SLOWER = re.compile(r"(?i)\bslow(?:er|down|ed)\b|\bperformance regression|\btakes \w+ longer")
_LEAKS = re.compile(
    r"(?i)\bmemory leak|\bleak\w* (?:\w+ )?memory|\bmore (?:memory|RAM)\b|"
    r"\b(?:memory|RSS|RAM)(?: \w+){0,2} (?:grow|climb|increas|keeps|doubl|explod)"
)
_FAILS = re.compile(
    r"(?i)\b(?:fail(?:s|ed|ing)|crash|rais(?:es|ed)|throws|exception|error|br(?:eaks|oke)|stops)"
)
_HANGS = re.compile(
    r"(?i)\b(?:hangs?|deadlocks?|infinite loop|never (?:returns|finishes|terminates)|forever)\b"
)


@dataclass(frozen=True)
class Proposal:
    quote: Quote | None
    certainty: float
    statements: frozenset[str] = frozenset()  # the script must have these, and echo them
    error: QuotedError | None = None


def proposals_of(
    blocks: list[Block],
    errors: list[QuotedError],
    outputs: list[ShownOutput],
    tool: str | None,
    asserts: bool,
) -> list[Proposal]:
    """`errors` come with the likeliest first. `tool` is the package, if it is run as a command."""
    prose = "\n".join(block.text for block in blocks if block.label is None)[:_MOST_PROSE]
    unwanted = [error for error in errors if not error.is_wanted]
    raised = _distinct([error for error in unwanted if error.sureness <= Sureness.NAME])
    # A failing test is no bug in the tool that runs it, so there the whole output may be the point.
    runs_tests = tool == "pytest"
    in_errors = set() if runs_tests else {e.position for e in unwanted if e.raised}
    shown = [one for one in outputs if one.statement or one.position not in in_errors]
    printed = list(islice(_of_outputs(shown, prose), _MOST_OUTPUTS))
    # "This is refused, but that is not": people tend to end on the bug.
    last = max((error.position for error in raised), default=len(blocks))
    goes_on = any(o.statement and o.position > last and not _is_good(o) for o in shown)
    missing = list(_of_missing_error(blocks, errors, printed, is_implied=goes_on))
    if raised:
        has_rival = missing or any(one.side is Side.WRONG and one.statement for one in shown)
        found = _of_exceptions(raised, prose, is_doubted=bool(has_rival or runs_tests))
        if found[0].certainty == CERTAIN:
            # Kept in case the traceback is of another matter.
            printed = [one for one in printed if one.certainty > GUESSED or one.statements][:1]
        compared = printed[:1] if runs_tests and any(map(_is_good, shown)) else []
        others = [replace(one, certainty=GUESSED) for one in (*missing, *printed)]
        return list(
            dict.fromkeys([*(replace(o, certainty=GUESSED) for o in compared), *found, *others])
        )
    is_timing = [bool(one.quote and has_time(one.quote.actual)) for one in printed]
    if (costs := list(_of_costs(prose))) and all(
        timed or one.certainty == GUESSED for one, timed in zip(printed, is_timing, strict=True)
    ):
        return costs
    printed = [replace(one, certainty=GUESSED) for one in printed] if missing else printed
    weak = [_of_error(error, _is_about(error, prose)) for error in _distinct(unwanted)[:2]]
    weak += [Proposal(Quote(kind=QuoteKind.ERROR, actual="It hangs"), GUESSED)] * bool(
        _HANGS.search(prose)
    )
    named = list(_of_message_name(prose)) if tool and not runs_tests else []
    ranked = sorted([*missing, *printed, *named, *weak], key=lambda one: -one.certainty)
    # Whatever fails may be the bug only if the report does not say that something else is.
    is_described = missing or any(one.quote and one.quote.actual for one in [*printed, *named])
    is_plain = asserts or _FAILS.search(prose)
    if asserts or not (is_described or any(one.certainty > GUESSED for one in ranked)):
        ranked.append(Proposal(None, CERTAIN if is_plain and not (ranked or tool) else GUESSED))
    return ranked


def _is_good(output: ShownOutput) -> bool:
    return bool(output.side and output.side.is_good)


def _of_exceptions(raised: list[QuotedError], prose: str, *, is_doubted: bool) -> list[Proposal]:
    first = raised[0]
    is_only = all(other.sureness > first.sureness for other in raised[1:])
    is_doubted = is_doubted or bool(_ABOUT_THE_MESSAGE.search(prose))
    is_sure = is_only and first.sureness < Sureness.NAME and not is_doubted
    found = [_of_error(error, is_sure and error is first) for error in raised]
    if is_doubted:
        # The error may stay, and the fix be in its words or in where it is shown.
        line = Quote(kind=QuoteKind.OUTPUT, actual=f"...{without_volatile(first.line)}")
        found.append(Proposal(line, GUESSED, error=first))
    return found


def _of_message_name(prose: str) -> Iterator[Proposal]:
    """A checker's report may only name the message: "False positive unused-import"."""
    title = prose.partition("\n")[0][:300]
    name = re.search(r"\b[A-Z]{1,3}\d{3,4}\b|(?<![\w-])(?!false-)[a-z]++(?:-[a-z]++)++", title)
    if name and re.search(r"(?i)false.positive|wrongly|spurious|incorrectly", prose):
        yield Proposal(Quote(kind=QuoteKind.OUTPUT, actual=f"...{name[0]}..."), GUESSED)
    elif name and re.search(r"(?i)false.negative|not (?:report|rais|emit|detect)", prose):
        yield Proposal(Quote(kind=QuoteKind.OUTPUT, expected=f"...{name[0]}..."), GUESSED)


def _distinct(errors: list[QuotedError]) -> list[QuotedError]:
    """Without those that repeat an earlier one, as a title does."""
    kept: list[QuotedError] = []
    for error in errors:
        if len(kept) < _MOST_ERRORS and not any(
            is_same_error(one.text, error.text) for one in kept
        ):
            kept.append(error)
    return kept


def is_same_error(one: str, other: str) -> bool:
    (name, _, message), (other_name, _, other_message) = one.partition(":"), other.partition(":")
    same_type = name.rpartition(".")[2] == other_name.rpartition(".")[2]
    return same_type and is_similar(other_message, message)


def _of_error(error: QuotedError, is_sure: bool) -> Proposal:
    quote = Quote(kind=QuoteKind.ERROR, actual=error.text)
    return Proposal(quote, CERTAIN if is_sure else GUESSED, error=error)


def _is_about(error: QuotedError, prose: str) -> bool:
    """Whether the report complains of a warning, and does not merely show one."""
    complaint = r"(?i)\b(?:no|spurious|unexpected|unnecessary|false|without an?y?) (?:\w+ )?warning"
    is_named = re.search(complaint, prose) or "warn" in prose.partition("\n")[0].lower()
    return error.sureness is Sureness.WARNING and bool(is_named)


def _of_outputs(outputs: list[ShownOutput], prose: str) -> Iterator[Proposal]:
    seen = set()
    for pair in output_pairs(outputs, prose[:500]):
        if (pair.actual or pair.expected) not in seen and len(pair.actual + pair.expected) < 8000:
            seen.add(pair.actual or pair.expected)
            words = [sorted(re.findall(r"\w+", text)) for text in (pair.actual, pair.expected)]
            quote = Quote(
                kind=QuoteKind.OUTPUT,
                actual=pair.actual,
                expected=pair.expected,
                is_about_form=bool(_ABOUT_THE_FORM.search(prose)) or words[0] == words[1],
            )
            yield Proposal(quote, PLAIN if pair.is_sure else GUESSED, pair.statements)


def _of_missing_error(
    blocks: list[Block], errors: list[QuotedError], printed: list[Proposal], *, is_implied: bool
) -> Iterator[Proposal]:
    wishes = [
        sentence
        for block in blocks[:2000]
        for text in ([block.text] if block.label is None else re.findall("# (.*)", block.text))
        for sentence in sentences_in(text)
        if _SHOULD_RAISE.search(sentence)
        or (_RAISES_NOTHING.search(sentence) and _is_complaint(sentence, block, errors))
    ]
    wanted = [error.text for error in errors if error.is_wanted]
    in_section = any(side_of_heading(blocks[e.position].heading) for e in errors if e.is_wanted)
    if not wishes and not is_implied and not (in_section and len(wanted) == len(errors)):
        return
    names = re.findall(rf"(?<![\w.]){EXCEPTION_NAME}\b", " ".join([*wishes[:20], *wanted])[:4000])
    first = next((one for one in printed if one.quote and one.quote.actual), Proposal(None, 0))
    actual = first.quote.actual if first.quote else ""
    is_plain = names and all(error.is_wanted for error in errors) and len(printed) < 3
    for expected, shown in dict.fromkeys([("".join(names[:1]), actual), ("", actual), ("", "")]):
        quote = Quote(kind=QuoteKind.MISSING_ERROR, expected=expected, actual=shown)
        certainty = PLAIN if is_plain and expected else GUESSED
        yield Proposal(quote, certainty, first.statements if shown else frozenset())


def _is_complaint(sentence: str, block: Block, errors: list[QuotedError]) -> bool:
    """ "No error is raised" is as often what the reporter wishes for, or saw on a good release."""
    is_wish = side_of_heading(block.heading) is Side.EXPECTED or re.search(
        r"(?i)should|expect|\d\.\d", sentence
    )
    return not is_wish and all(e.is_wanted or e.sureness is Sureness.NAME for e in errors)


def _of_costs(prose: str) -> Iterator[Proposal]:
    """One word deep in a report about something else is not enough."""

    def is_stressed(words: re.Pattern[str]) -> bool:
        return bool(words.search(prose[:400])) or len(words.findall(prose)) > 1

    if is_stressed(_SLOWER):
        stated = re.search(r"(?i)\b(1\.[3-9]\d?|[23](?:\.\d)?) ?(?:x|times) slower", prose)
        # Halfway to the stated ratio, on a logarithmic scale: this is another machine.
        ratio = max(1.3, round(float(stated[1]) ** 0.5, 1)) if stated else 2.0
        yield Proposal(Quote(kind=QuoteKind.SLOWDOWN, ratio=ratio), PLAIN)
    if is_stressed(_LEAKS):
        yield Proposal(Quote(kind=QuoteKind.MEMORY, ratio=1.5), PLAIN)
