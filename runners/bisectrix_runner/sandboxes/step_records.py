"""Takes the observers' records out of a run's output, and makes the run's steps of them.

A script can write such records too, so none is trusted to be well formed.
"""

import ast
import functools
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any

from bisectrix_runner.contract import LEFT_OUT, Frame, Raised, StepKind, StepRecord, statement_name

KEPT_AT_EACH_END = 128 << 10
_RECORD = re.compile("\0\x1ebisectrix:([a-z_]{1,20}):([^\0]{0,100000})\0")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MOST_STEPS, _MOST_RECORDS, _MOST_SKIPPED = 5000, 20_000, 200
_MOST_MATCHES, _AROUND_A_MATCH, _SEARCH_SECONDS = 20, 1000, 10


def read_steps(
    stdout: str, stderr: str, script: str, search_for: str | None
) -> tuple[str, str, tuple[StepRecord, ...]]:
    """Both streams as the script wrote them, shortened if they are long, and the steps."""
    steps: list[StepRecord] = []
    out, names = [""], Counter[str]()
    parts = _RECORD.split(stdout, _MOST_RECORDS)
    out[0] = parts[0]
    for kind, payload, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        with suppress(Exception):  # a forged record can be wrong in any way
            if kind in tuple(StepKind) and len(steps) < _MOST_STEPS:
                name = _name(StepKind(kind), payload, script)
                names[name] += 1
                number = f"  # {names[name]}" if names[name] > 1 else ""
                out += [""] * bool(steps)
                steps.append(StepRecord(name + number, StepKind(kind)))
            else:
                steps[-1] = _with_record(steps[-1], kind, ast.literal_eval(payload))
        out[-1] += text
    statements = sum(step.kind is StepKind.STATEMENT for step in steps)
    if statements and not steps[-1].raised:
        skipped = (*steps[-1].skipped, *_statement_names(script)[statements:][:_MOST_SKIPPED])
        steps[-1] = replace(steps[-1], skipped=skipped)
    # What comes before the first step belongs to it.
    first, *rest = _RECORD.split(stderr, _MOST_RECORDS)[::3]
    err = ["".join([first, *rest[:1]]), *rest[1:], *[""] * len(steps)]
    err[max(len(steps), 1) - 1 :] = ["".join(err[max(len(steps), 1) - 1 :])]
    (stdout, out_ends), (stderr, err_ends) = (_shortened(s, search_for) for s in (out, err))
    ends = zip(map(_finished, steps), out_ends, err_ends, strict=False)
    return stdout, stderr, tuple(replace(s, stdout_end=a, stderr_end=b) for s, a, b in ends)


@functools.lru_cache(16)
def _statement_names(script: str) -> list[str]:
    try:
        return [statement_name(node) for node in ast.parse(script).body]
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # it needs a newer Python
        return []


def _name(kind: StepKind, payload: str, script: str) -> str:
    if kind is StepKind.COMMAND:
        return " ".join(payload.split())[:200]
    if kind is StepKind.TEST:
        return _text(ast.literal_eval(payload))[:200]
    names = _statement_names(script)
    return names[int(payload)] if names else f"statement {int(payload) + 1}"


def _with_record(step: StepRecord, kind: str, data: Any) -> StepRecord:
    match kind:
        case "value":
            return replace(step, values=(*step.values, _text(data))[:16])
        case "warning":
            return replace(step, warnings=(*step.warnings, _text(data))[:16])
        case "exit_code":
            return replace(step, exit_code=int(data))
        case "raised":
            return replace(step, raised=step.raised or _raised(data))
        case "seen":
            return replace(step, caught=(*step.caught, _raised(data))[:16])
        case "thread":
            return replace(step, in_threads=(*step.in_threads, _raised(data))[:16])
        case "skipped":
            return replace(step, skipped=(*step.skipped, _text(data)[:200])[:16])
        case "child":
            return replace(step, in_child=step.in_child or _raised(data))
    return step


def _raised(data: Any) -> Raised:
    frames = (Frame(_text(p), int(n), _text(f), _text(s)) for p, n, f, s in data["frames"])
    return Raised(_text(data["name"]), _text(data["message"]), tuple(frames), _text(data["causes"]))


def _text(data: object) -> str:
    return str(data).encode(errors="replace").decode()


def _finished(step: StepRecord) -> StepRecord:
    """The exception that ended a step was also seen on its way in, and was not caught."""
    ended = step.raised and (step.raised.name, step.raised.message)
    caught = (one for one in step.caught if (one.name, one.message) != ended)
    return replace(step, caught=tuple(dict.fromkeys(caught)))


def _shortened(pieces: list[str], search_for: str | None) -> tuple[str, list[int]]:
    """The stream, and where each piece ends in it. Of a long one, the start and the end are kept,
    and the lines between them that match.
    """
    text, ends = "".join(pieces), list(accumulate(map(len, pieces)))
    low, high = KEPT_AT_EACH_END, len(text) - KEPT_AT_EACH_END
    if high <= low:
        return text, ends
    gap = f"\n[... {high - low} characters{LEFT_OUT}\n"
    gap += "".join(f"{lines}\n" for lines in _matches(text, search_for)) if search_for else ""
    moved = (min(end, low) if end < high else end - high + low + len(gap) for end in ends)
    return text[:low] + gap + text[high:], list(moved)


def _matches(text: str, pattern: str) -> list[str]:
    import regex  # few runs need it

    text, found = _COLOUR.sub("", text), []
    # The service reports a pattern that is wrong or too slow, when it judges the run.
    with suppress(TimeoutError, MemoryError, regex.error):
        matches = regex.finditer(pattern, text, regex.MULTILINE, timeout=_SEARCH_SECONDS)
        for _, match in zip(range(_MOST_MATCHES), matches, strict=False):
            start, end = max(0, match.start() - _AROUND_A_MATCH), match.end() + _AROUND_A_MATCH
            # From the start of a line to the end of one, where those are near.
            start = text.find("\n", start, match.start()) + 1 or start
            end = max(text.rfind("\n", match.end(), end), match.end())
            found.append(text[start:end][:KEPT_AT_EACH_END])
    return found
