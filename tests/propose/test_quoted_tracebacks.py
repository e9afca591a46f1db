"""Tracebacks as reports quote them: the exception, and the frames that led to it."""

import pytest

from bisectrix.propose import extract
from bisectrix.propose.facts.errors import errors_in
from bisectrix.propose.split.blocks import blocks_of

PLAIN = """\
Traceback (most recent call last):
  File "bug.py", line 3, in <module>
    toy.add(1)
  File "/env/site-packages/toy/core.py", line 9, in add
    raise BadSum("too big")
toy.BadSum: too big
"""
IPYTHON = """\
---------------------------------------------------------------------------
BadSum                                    Traceback (most recent call last)
Cell In[2], line 3
      2 import toy
----> 3 toy.add(1)

File ~/env/site-packages/toy/core.py:9, in add(x)
      8 def add(x):
----> 9     raise BadSum("too big")

toy.BadSum: too big
"""
PYTEST = """\
    def test_add():
>       toy.add(1)

test_bug.py:3:
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _

    def add(x):
>       raise BadSum("too big")
E       toy.BadSum: too big

/env/site-packages/toy/core.py:9: BadSum
"""
PYTEST_SHORT = """\
___________________ test_add ___________________
test_bug.py:3: in test_add
    toy.add(1)
/env/site-packages/toy/core.py:9: in add
    raise BadSum("too big")
E   toy.BadSum: too big
"""
CAUSE = "KeyError: 1\n\nDuring handling of the above exception, another exception occurred:\n\n"


def prefixed(prefix):
    return "".join(prefix + line for line in PLAIN.splitlines(keepends=True))


QUOTES = {
    "plain": PLAIN,
    "no heading": PLAIN.partition("\n")[2],
    "no indentation": "\n".join(map(str.strip, PLAIN.split("\n"))),
    "rank": prefixed("[rank0]: "),
    "comment": prefixed("# "),
    "chained": CAUSE + PLAIN,
    "ipython": IPYTHON,
    "old ipython": IPYTHON.replace("Cell In[2], line 3", "<ipython-input-2-ab12> in <module>")
    .replace("File ~", "~")
    .replace(".py:9, in", ".py in"),
    "pytest": PYTEST,
    "short pytest": PYTEST_SHORT,
}


@pytest.mark.parametrize("form", QUOTES)
def test_the_frames_of_a_quoted_traceback_are_read(form):
    errors = errors_in(blocks_of(f"It fails:\n```\n{QUOTES[form]}```\n"))
    error = min(errors, key=lambda error: error.sureness)
    assert (error.text, error.raised.name) == ("toy.BadSum: too big", "BadSum")
    assert [(frame.module, frame.line, frame.source) for frame in error.raised.frames] == [
        (None, 3, "toy.add(1)"),
        ("toy/core.py", 9, 'raise BadSum("too big")'),
    ]


@pytest.mark.parametrize(
    ("quote", "error"),
    [
        ("ValueError: cut short", "ValueError: cut short"),
        ("> **ValueError: in bold**", "ValueError: in bold"),
        ("```\nE       assert 1 == 2\n```", "AssertionError: assert 1 == 2"),
        (PLAIN.replace("toy.BadSum: too big", "StopIteration"), "StopIteration"),
        (PLAIN.replace("toy.BadSum: too big", "Note: it is cut here"), None),
        ("GitHub: see the other thread", None),
    ],
)
def test_what_counts_as_an_exception(quote, error):
    assert extract(f"Look:\n\n{quote}\n").error == error
