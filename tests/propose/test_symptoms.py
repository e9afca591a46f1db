"""What the reader proposes that a report's bug looks like."""

import json
from pathlib import Path

import pytest

from bisectrix.model.reading import GUESS
from bisectrix.propose import extract, to_request

REPORTS = Path(__file__).parents[2] / "benchmarks/bug_reports"
CODE = "```python\nimport demo\nprint(demo.f())\n```\n"
SESSION = "```\n>>> import demo\n>>> demo.f(1)\n{}\n>>> demo.f(2)\n{}\n```\n"


def readings_of(report, package="demo"):
    return to_request(extract(report), {"package": package}).reported.readings


def first_quote(readings):
    quote = readings[0].quote
    return quote and (quote.kind, quote.actual, quote.expected)


def output(actual, expected=""):
    return "output", actual, expected


QUOTES = {
    "a block after the code": (f"{CODE}Ausgabe:\n```\n[1 2]\n```", output("[1 2]")),
    "two blocks": (f"{CODE}Expected:\n```\n3\n```\nbut I get:\n```\n4\n```", output("4", "3")),
    "a template's sections": (
        f"{CODE}### Expected Results\n```\n3\n```\n### Actual Results\n```\n4\n```",
        output("4", "3"),
    ),
    "a sentence": (f"{CODE}It returns 4 instead of 3.", output("4", "3")),
    "the wish first": (f"{CODE}It should return `3`, not `4`.", output("4", "3")),
    "a part of a line": (f"{CODE}I get `'a, b, c'`.", output("...a, b, c...")),
    "a comment": (
        "```python\nimport demo\ndemo.f()  # expected 3, got 4\n```",
        output("In: demo.f()\n4", "In: demo.f()\n3"),
    ),
    "a comment of several lines": (
        "```python\nimport demo\nprint(demo.f())\n# [[1, 2],\n#  [3, 4]]\n```",
        output("In: print(demo.f())\n[[1, 2],\n[3, 4]]"),
    ),
    "a session with no word": (
        SESSION.format(1, 5),
        output("In: demo.f(1)\n1\n...\nIn: demo.f(2)\n5"),
    ),
    "a session's wrong line": (SESSION.format("5  # wrong", 2), output("In: demo.f(1)\n5")),
    "a session's right line": (SESSION.format(5, "2  # ok"), output("In: demo.f(1)\n5")),
    "one session on two releases": (
        f"In demo 1.5.0:\n{SESSION.format(1, 5)}In demo 1.4.0:\n{SESSION.format(1, 2)}",
        output("In: demo.f(2)\n5", "In: demo.f(2)\n2"),
    ),
    "the reporter's paths and times": (
        f"{CODE}Output:\n```\ndemo version: 1.2.3\n/home/me/a.txt: 4\ndone in 0.12s\n```",
        output("...: 4\ndone in ..."),
    ),
    "an error that is wished for": (
        f"{CODE}This should raise a KeyError.",
        ("missing_error", "", "KeyError"),
    ),
    "an error under 'should work'": (
        f"{CODE}This should work:\n```\nKeyError: 'a'\n```",
        ("error", "KeyError: 'a'", ""),
    ),
    "a wrapped error": (
        f"{CODE}```\ndemo.CompilerFailed: backend raised:\nKeyError: 'a'\n```",
        ("error", "demo.CompilerFailed: backend raised: KeyError: 'a'", ""),
    ),
    "a hang": (f"This never returns.\n{CODE}", ("error", "It hangs", "")),
    "no error is wished for": (f"{CODE}### Expected\nNo error is thrown.", None),
    "a name is no value": (f"{CODE}The trouble is `demo.f`.", None),
}


@pytest.mark.parametrize("name", QUOTES)
def test_the_first_quote(name):
    report, quote = QUOTES[name]
    assert first_quote(readings_of(report)) == quote


@pytest.mark.parametrize(
    ("report", "is_sure"),
    [
        (f"{CODE}```\nKeyError: 'a'\n```", True),
        (f"{CODE}It prints 4, and should print 3.", True),
        (f"{CODE}It prints 4.", False),
        (SESSION.format("KeyError: 'a'", "TypeError: no list"), False),
        (f"A misleading error message\n{CODE}```\nKeyError: 'a'\n```", False),
    ],
)
def test_a_reading_is_a_guess_unless_the_report_is_plain(report, is_sure):
    assert (readings_of(report)[0].certainty >= GUESS) == is_sure


def test_a_verdict_among_random_numbers_is_offered_alone():
    report = f"{CODE}```\neager: [0.31, 0.72]\ncompiled: [0.31, 0.11]\nclose: False\n```"
    assert "close: False" in [reading.quote.actual for reading in readings_of(report)]


KINDS = {
    "answered/code-inside-a-sentence": ("error", "could not convert", 'tabulate([["4,200"]'),
    "answered/command-flags-dropped": ("output", "keyword 'lambda'", '-k "lambda or queue"'),
    "answered/data-block-not-attached": ("error", "Expected end", "widget>=1.0-alpha1\\n'"),
    "answered/error-is-the-good-side": ("missing_error", "ValueError", "print(settings)"),
    "answered/failing-block-dropped": ("output", '"3!4")\nFalse', 'contains("3!4")'),
    "answered/fix-taken-for-regression": ("output", "False True", "Left_Pad"),
    "answered/pytest-file": (None, "", "pytest test_bound.py"),
    "answered/quoted-error-needs-one-more-step": ("error", "expected string", "display(Badge("),
    "answered/session-without-imports": ("error", "'multiple'", "print_imports({'Option'"),
    "answered/tool-input-and-command": ("output", "E275", "pycodestyle pump.py --select=E275"),
    "answered/unrelated-dependency-blamed": ("output", "status_code\n404", "print(repr(app."),
    "answered/warning-line-swallowed": ("error", "DeprecationWarning: Text", "tomli.load("),
    "answered/whitespace-only-difference": ("output", "'gadget@ file", "print(repr(str("),
    "commands/cuda-literal-shows-on-cpu/report": ("error", "Weights only", 'device="cpu"'),
    "commands/memory-growth/report": ("memory", "", "np.eye(3)"),
    "commands/pytest-in-report/report": ("error", "InvalidVersion", '__name__ == "__main__"'),
    "commands/slowdown-in-report/report": ("slowdown", "", "np.unique(ids)"),
    "commands/two-commands-with-config/report": ("error", "nightly", "json\npython main.py resume"),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_report_has_its_reading(name):
    kind, quoted, code = KINDS[name]
    answer = REPORTS / f"{name}.json"
    package = json.loads(answer.read_text())["package"] if answer.exists() else None
    readings = readings_of((REPORTS / f"{name}.md").read_text(), package)
    quote = first_quote(readings) or (None, "", "")
    assert quote[0] == kind and quoted in f"{quote[1]} {quote[2]}"
    same = [one for one in readings if one.quote == readings[0].quote]
    assert any(code in f"{one.script}{one.files}{one.import_finder}" for one in same)


def test_the_package_is_the_one_that_the_traceback_ends_in():
    report = (REPORTS / "answered/dependency-taken-for-package.md").read_text()
    assert extract(report).package == "tabulate"


def test_the_run_with_the_traceback_is_of_the_bad_release():
    found = extract((REPORTS / "commands/good-run-read-as-bad/report.md").read_text())
    assert (found.good, found.bad) == ("2.6.0", "2.7")
