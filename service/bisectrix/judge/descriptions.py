"""Puts a symptom, and what one run did, into words."""

from bisectrix.judge.costs import costs_of
from bisectrix.judge.masks import masked_lines, printed, tokens_of
from bisectrix.judge.outcomes import errors_of, outcome_of, outcomes_of, signature_of
from bisectrix.judge.quotes import PART, holds
from bisectrix.judge.signatures import Signature
from bisectrix.judge.text import excerpt, matching_line, one_line, plain
from bisectrix.model.finding import Outputs
from bisectrix.model.sizes import format_size
from bisectrix.model.symptom import (
    ChangedOutput,
    Costlier,
    Failure,
    Mismatch,
    MissingError,
    Pattern,
    QuotedStep,
    Symptom,
    WrongOutput,
)
from bisectrix.model.wording import PRINTS
from bisectrix_runner.contract import GPU_CONTROL, Ending, Run


class Worded(str):
    """What a run did, in our own words and then its `output`. An error is a plain string."""

    output: str

    def __new__(cls, words: str, output: str = "") -> "Worded":
        line = super().__new__(cls, words + output)
        line.output = output
        return line


GPU_UNUSED = "The script never used its GPU, so this says nothing about CUDA."
PASSES = Worded("Passes")
_LINES_OF_CONTEXT = 10


def describe_symptom(symptom: Symptom) -> str:
    """What counts as the bug, as a sentence for the finding."""
    match symptom:
        case Failure(name=name, message=message):
            verb = "ends with" if not symptom.is_survived else "gives"
            return f"The script {verb} " + ": ".join(filter(None, [name, message]))
        case Pattern(regex=regex):
            return f"The output matches the pattern {regex}"
        case WrongOutput():
            wrong, expected = quoted_outputs(symptom)
            if not wrong:
                return f"The script does not print {expected}"
            return f"The script prints {wrong}" + (f" in place of {expected}" if expected else "")
        case ChangedOutput():
            line = _changed_line(symptom, symptom.bad.text)
            return f"The script's output changes: it prints {line or 'less'}"
        case Mismatch(steps=(first, second)) if first != second:
            return f"{one_line(first, 80)} and {one_line(second, 80)} give different numbers"
        case Mismatch():
            return "The two results that the script prints differ"
        case MissingError(expected=expected):
            return f"The script ends without {expected or 'an error'}"
        case Costlier(threshold=threshold, measure=measure):
            is_printed = measure in ("printed", "bare_number")
            what = "The printed time is" if is_printed else "The script takes"
            return f"{what} {_amount(threshold, measure)} or more in every run"


def quoted_outputs(symptom: WrongOutput) -> tuple[str, str]:
    """The wrong one and the expected one, each in one line. Either may be empty."""
    steps = symptom.steps
    return _brief([step.wrong for step in steps]), _brief([step.expected for step in steps])


def describe_outcome(symptom: Symptom | None, run: Run, error: Signature | None) -> str:
    """The part of a run that the symptom is about. `error` is the run's, or the bug."""
    match symptom:
        case Pattern(regex=regex):
            return matching_line(run, regex) or PASSES
        case WrongOutput(steps=steps):
            lines = (_telling_text(step, run) for step in steps)
            return _prints(one_line("; ".join(filter(None, lines))))
        case ChangedOutput():
            return _prints(_changed_line(symptom, printed(run)), "less")
        case Mismatch(steps=names):
            steps_run = outcomes_of(run)
            texts = (steps_run[n].readable for n in dict.fromkeys(names) if n in steps_run)
            return _prints(" and ".join(one_line(text, 90) for text in texts))
        case MissingError(expected=expected, step=name):
            refusals = [e for e in outcome_of(run, name).errors if e.raised or e.is_finding]
            return str(refusals[0]) if refusals else Worded(f"Raises no {expected or 'error'}")
        case Costlier(measure=measure) if not error and (costs := costs_of([run], measure)):
            return Worded(f"Takes {_amount(costs[0], measure)}")
        case None if not error and (text := printed(run).strip()):
            return _prints(one_line(text[-400:], 400)[-120:])
    return _with_time(error, run) if error else PASSES


def describe_lines(run: Run, numbers: list[int]) -> str:
    """The first few of these lines of its output, as `masked_lines` numbers them."""
    lines = masked_lines(printed(run))
    said = "; ".join("".join(lines[number]) for number in numbers[:3] if number < len(lines))
    return _prints(one_line(said), "less")


def describe_failure(run: Run) -> str:
    """Why a run is neither good nor bad; empty if it only printed something else."""
    if GPU_CONTROL in run.facts:
        return run.facts[GPU_CONTROL]
    if error := signature_of(run) or next(iter(errors_of(run)), None):
        return _with_time(error, run)
    return GPU_UNUSED if run.used_gpu is False else ""


def side_by_side(good: Run, bad: Run) -> Outputs:
    """A screenful of each, from just above the first line that differs."""
    before, after = plain(printed(good)), plain(printed(bad))
    pairs = zip(before.split("\n"), after.split("\n"), strict=False)
    first = next((number for number, (a, b) in enumerate(pairs) if a != b), 0)
    start = max(0, first - _LINES_OF_CONTEXT)
    return Outputs(good=excerpt(before, start), bad=excerpt(after, start))


def _prints(output: str, if_empty: str = "nothing") -> Worded:
    return Worded(PRINTS, output) if output else Worded(PRINTS + if_empty)


def _with_time(error: Signature, run: Run) -> str:
    is_hang = run.ending is Ending.TIMED_OUT and error.ends_the_process
    return f"{error} after {run.seconds:.0f} s" if is_hang else str(error)


def _amount(cost: float, measure: str) -> str:
    return f"{format_size(cost)} of memory" if measure == "memory" else f"{cost:.3g} s"


def _brief(quotes: list[tuple[str, ...]]) -> str:
    """The first quote of each step, which is its most precise."""
    firsts = (own[0].removeprefix(PART).removesuffix(PART) for own in quotes if own)
    return one_line("; ".join(firsts))


def _telling_text(quoted: QuotedStep, run: Run) -> str:
    """The quote that the step prints, else its lines that the bug does not have."""
    step = outcome_of(run, quoted.step)
    if held := [q for q in (*quoted.expected, *quoted.wrong[:1]) if holds(step.text, q, True)]:
        return _brief([tuple(held)])
    usual = set(quoted.printed.split("\n"))
    for text in (step.readable, step.text):  # perhaps only what `print` gives has changed
        if new := [line for line in text.split("\n") if line not in usual]:
            return " ".join(new[:3])
    return " ".join(step.readable.split("\n")[-3:])


def _changed_line(symptom: ChangedOutput, text: str) -> str:
    """The first line in which the two outputs differ, as the script wrote it."""
    masked = masked_lines(text)
    first = min((n for n, _ in symptom.positions if n < len(masked)), default=None)
    if first is None:
        return ""
    words = [token for token in masked[first] if token.isalnum()][:3]
    lines = (line for line in plain(text).split("\n") if all(word in line for word in words))
    return one_line(
        next((x for x in lines if tokens_of(x) == masked[first]), "".join(masked[first]))
    )
