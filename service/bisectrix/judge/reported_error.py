"""Compares a run with the error that a report quotes, which may be cut, reworded or retyped."""

import re
from collections.abc import Iterator

from bisectrix.judge.cache import per_run
from bisectrix.judge.signatures import TIMED_OUT, missing_name, signature_of
from bisectrix.judge.text import SIGNAL_WORDS, everything_printed, one_line, plain
from bisectrix.model.space import Criteria
from bisectrix_runner.contract import Run

# As in "ValueError: …", "pkg.errors.InvalidThing: …", or a bare "StopIteration".
_TYPE = re.compile(
    r"^(?:\w+\.)*([A-Z][a-z]\w*[A-Z]\w*)(?::|$)|\b([A-Z]\w*(?:Error|Exception|Warning)|Exception)\b:?"
)
_UNDEFINED = re.compile(r"name '(\w+)' is not defined")
# Words that unrelated errors share.
_FILLER = frozenset(
    """a an and are argument attribute be but can cannot could do does error for from got has in is
    it keyword must no not object of on or s t the to type unexpected was with""".split()  # noqa: SIM905
)
# More than this share of the quoted words must be printed: with the same type, and without one.
_SAME_TYPE_SHARE, _UNTYPED_SHARE = 0.5, 0.79
_MESSAGE_LINES = 6


def shows_reported_error(criteria: Criteria, run: Run) -> bool:
    return bool(criteria.reported_error and line_with_error(run, criteria.reported_error))


@per_run
def line_with_error(run: Run, error: str) -> str | None:
    """Where the run shows it: raised, caught and printed, raised in a thread, or as a warning."""
    error, signature = plain(error).strip(), signature_of(run)
    typed = _TYPE.search(error)
    if not typed and (endings := _endings_named(error)):
        return str(signature) if signature and signature.name in endings else None
    name, message = (typed[1] or typed[2], error[typed.end() :]) if typed else ("", error)
    is_its_ending = signature is not None and signature.name == name
    if signature and is_its_ending and _is_reworded(message, signature.message):
        return str(signature)
    # `print(error)` leaves the type out, so enough words of the message count without it.
    may_be_untyped = len(words_of(message)) >= (3 if name else 1)
    for line, following in _lines(everything_printed(run)):
        if name and (found := re.search(rf"\b{name}\b", line)):
            is_same = _is_reworded(message, line[found.end() :] + following)
        else:
            is_untyped = may_be_untyped and not (name and _TYPE.search(line))
            is_same = is_untyped and _share(message, line) > _UNTYPED_SHARE
        if is_same:
            return one_line(line)
    return None


def is_its_failure(run: Run, error: str) -> bool:
    """Whether the run ended with the error, rather than printing it on the way to another end."""
    signature, line = signature_of(run), line_with_error(run, error)
    if not signature or not line:
        return False
    ending = signature.message or signature.name
    return line == str(signature) or signature.name.startswith("SIG") or ending[:60] in line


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


def _is_reworded(quoted: str, printed: str) -> bool:
    names = [missing_name(text) or _UNDEFINED.findall(text)[:1] for text in (quoted, printed)]
    if names[0] != names[1] and all(names):
        return False
    return not words_of(quoted) or _share(quoted, printed) > _SAME_TYPE_SHARE


def _share(quoted: str, printed: str) -> float:
    words = words_of(quoted)
    return len(words & words_of(printed)) / len(words)


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """Each line but a traceback's frames, with the lines that may continue its message."""
    lines = [line[:2000] for line in text.split("\n")]
    for number, line in enumerate(lines):
        if not line.lstrip().startswith('File "'):
            after = "\n".join(["", *lines[number + 1 : number + _MESSAGE_LINES]])
            yield line, re.split(r"Traceback \(most|above exception", after)[0]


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
