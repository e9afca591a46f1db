"""Tells whether two errors are the same: between releases, and between a run and a report."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

from bisectrix.judge.setup_failures import TIMED_OUT
from bisectrix.judge.signatures import Signature, missing_name
from bisectrix.judge.text import SIGNAL_WORDS
from bisectrix.model.reading import Passage
from bisectrix.model.symptom import Failure

Family = frozenset[Failure]  # the forms that one bug takes

# As in "ValueError: …", "pkg.errors.InvalidThing: …", or a bare "StopIteration".
_TYPE = re.compile(
    r"^(?:\w+\.)*([A-Z][a-z]\w*[A-Z]\w*)(?::|$)|\b([A-Z]\w*(?:Error|Exception|Warning)|Exception)\b:?"
)
# Words that unrelated errors share.
_FILLER = frozenset(
    """a an and are argument attribute be but can cannot could do does error for from got has in is
    it keyword must no not object of on or s t the to type unexpected was with""".split()  # noqa: SIM905
)
_INCIDENTAL = re.compile(r"0x[0-9a-f]+|(?<![\w.])/[\w./+-]+|\d+|did you mean.*")
_PATH_OR_ADDRESS = re.compile(r"(?<![\w.])(?:[A-Z]:\\|/)[\w./\\+-]+|0x[0-9a-fA-F]+")
# What a message is about: a word in quotes, or one that is spelt like code.
_NAME = re.compile(r"['\"`]([^\W\d][\w.:-]*)['\"`]|\b([^\W\d]\w*_\w+|[A-Za-z]*[a-z][A-Z]\w*)")
_ADVICE = re.compile(r"(?i)\.? did you mean.*")
_LEAST_WORDS = 3  # of a message that counts without its class


class Likeness(IntEnum):
    """Of an error that a run raised to one that a report quotes."""

    LOOK_ALIKE = -1  # the report has the same message about something else
    NONE = 0
    CLASS = 1  # the report names no more than that
    REWORDED = 2
    SAME = 3  # the quote may be cut short, and may give another class


def likeness(quoted: str, error: Signature) -> Likeness:
    typed = _TYPE.search(quoted)
    if not typed and (endings := _endings_named(quoted)):
        return Likeness.SAME if error.name in endings else Likeness.NONE
    name, message = (typed[1] or typed[2], quoted[typed.end() :]) if typed else ("", quoted)
    raised = error.raised
    whole = f"{error.name} {raised.message} {raised.causes}" if raised else str(error)
    if not words_of(message):
        is_whole = not error.message and quoted.endswith(":")  # a traceback's last line
        found = Likeness.SAME if is_whole else Likeness.CLASS
        return found if name == error.name else Likeness.NONE
    if _is_within(message, whole, name == error.name) or _is_within(error.message, message):
        return Likeness.SAME
    is_reworded = name in ("", error.name) and _is_reworded(message, error.message)
    return Likeness.REWORDED if is_reworded else Likeness.NONE


def is_message_in(text: str, error: Signature) -> bool:
    return _is_within(error.message, text, error.name in text)


def is_look_alike_in(passage: Passage, error: Signature) -> bool:
    """The passage quotes its message with a word or two exchanged, as "matmul" for "norm".

    A sentence may be giving the message in its own words, so there only another name counts.
    """
    theirs = _letters(passage.text)
    for message in {error.message, error.message.partition(". ")[0]}:
        words = _letters(message).split()
        absent = {word for word in words if f" {word} " not in theirs}
        if absent <= _FILLER or len(absent) > 2 or len(words) - len(absent) < _LEAST_WORDS:
            continue
        names = {_letters("".join(groups)).strip() for groups in _NAME.findall(passage.text)}
        other = r"\w+(?: \w+)?" if passage.kind == "error" else "|".join(names)
        start, *rest = re.split(r"@(?: @)?", " ".join("@" if w in absent else w for w in words))
        if len(rest) == 1 and re.search(f" {start}(?:{other}){rest[0]} ", theirs):
            return True
    return False


@lru_cache(1024)
def _letters(text: str) -> str:
    """Its words without their digits, since buf0 and buf3 are one name with a running number."""
    return _spelt(re.sub(r"\d", "", _spelt(text))).lower()


def _is_within(message: str, text: str, has_same_class: bool = False) -> bool:
    """Word for word. A quote that ends in an ellipsis may have been cut inside a word."""
    words = _spelt(re.sub(r"\w*(?:\.\.\.|\u2026)\W*$", "", _ADVICE.sub("", message)))
    is_telling = words.count(" ") > (1 if has_same_class else _LEAST_WORDS)
    return is_telling and words in _spelt(text)


@lru_cache(1024)
def _spelt(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", _PATH_OR_ADDRESS.sub(" ", text)), ""])


def is_exception_or_crash(quoted: str) -> bool:
    """With its words, as opposed to a class alone or a line that merely says "failed"."""
    name = error_type(quoted)
    return bool(" " in quoted and name and "Warning" not in name) or bool(_endings_named(quoted))


def error_type(error: str) -> str | None:
    typed = _TYPE.search(error.strip())
    return typed and (typed[1] or typed[2])


def is_similar(message: str, other: str) -> bool:
    """Whether two messages could be two wordings of one complaint."""
    return _is_reworded(message, other) or (bool(other) and _is_reworded(other, message))


def words_of(text: str) -> set[str]:
    text = re.sub(r"(?<![\w.])/[\w./+-]+|0x[0-9a-f]+|\w+n['\u2019]t\b", " ", text.lower())
    in_quotes = re.findall(r"['\"`]([^\W\d]\w*)['\"`]", text)
    return (set(re.findall(r"[^\W\d]\w*", text)) - _FILLER).union(in_quotes)


def _is_reworded(one: str, other: str) -> bool:
    """More than half of the words are there, and neither has a name where the other has another."""
    ours, theirs = (_ADVICE.sub("", _PATH_OR_ADDRESS.sub(" ", text)) for text in (one, other))
    if missing_name(ours) and missing_name(theirs):
        return missing_name(ours) == missing_name(theirs)
    if _names_beyond(ours, theirs) and _names_beyond(theirs, ours):
        return False
    words = words_of(ours)
    return not words or 2 * len(words & words_of(theirs)) > len(words)


def _names_beyond(text: str, other: str) -> bool:
    names = (quoted or bare for quoted, bare in _NAME.findall(text))
    return any(_spelt(name.rpartition(".")[2]) not in _spelt(other) for name in names)


def _endings_named(error: str) -> set[str]:
    lowered = error.lower()
    named = {
        signal
        for signal, words in SIGNAL_WORDS.items()
        if signal.lower() in lowered or re.search(rf"(?:^|: |\d +){words.lower()}\b", lowered)
    }
    if re.search(r"segfault|segmentation fault", lowered):
        named.add("SIGSEGV")
    if re.search(r"\b(?:hangs?|deadlocks?|never (?:returns|finishes))\b", lowered):
        named.add(TIMED_OUT)
    return named


def families(failures: Iterable[Failure]) -> dict[Failure, Family]:
    """For each failure, all that are the same bug, directly or through one another."""
    groups: list[set[Failure]] = []
    for failure in set(failures):
        joined = [one for one in groups if any(_is_same_bug(failure, other) for other in one)]
        groups = [one for one in groups if one not in joined] + [{failure}.union(*joined)]
    return {failure: family for family in map(frozenset, groups) for failure in family}


def _is_same_bug(one: Failure, other: Failure) -> bool:
    """A release may reword an error or move it, but not both."""
    if (one.name, one.statements) != (other.name, other.statements):
        return False
    if one.origin and one.origin == other.origin:
        return True
    if not (one.origin and other.origin) and one.message and other.message:
        return is_similar(one.message, other.message)
    return wording(one) == wording(other)


def is_form_of_quoted(bug: Failure, other: Failure) -> bool:
    """A report's error may be reworded, or come under another class or wrapper, but no more."""
    if bug.is_about_the_message:
        return bug.name == other.name and wording(bug) == wording(other)
    if bug.statements != other.statements or (other.is_finding and not bug.is_finding and bug.step):
        return False
    if not bug.message:  # only its place tells it from other errors of its class
        return _is_same_bug(bug, other)
    if bug.name == other.name and is_similar(bug.message, other.message):
        return True
    return _is_within(bug.message, other.message) or _is_within(other.message, bug.message)


def wording(failure: Failure) -> str:
    return _INCIDENTAL.sub("#", failure.message.lower()).rstrip(". #")
