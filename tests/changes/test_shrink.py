"""The shortest script shows the same bug, and its pytest form tells the two releases apart."""

import ast
import subprocess
import sys

import pytest

from bisectrix.search.stages.shrink.statements import (
    Names,
    ShrinkableScript,
    within,
    without_unused_imports,
)
from tests.support.history import core

LONG = '''\
"""What I was doing."""
import json, os
import sys
from gadget.core import offset, total

# Some data.
numbers = [1]
unrelated = json.dumps({"a": os.sep})


def helper(values):
    print("adding", values)
    if not values:
        raise ValueError
    return total(values)


for name in ("a", "b"):
    print(name, file=sys.stderr)
numbers.append(2)
print(offset())
assert helper(numbers) == 3, "wrong total"
print("done")
'''
SHORT = """\
from gadget.core import total
numbers = [1]
def helper(values):
    return total(values)
numbers.append(2)
assert helper(numbers) == 3, "wrong total"
"""
PRINTING = """\
from importlib.metadata import version
from gadget.core import total
print(version("gadget"))
print(total([1, 2]))
print('last')
"""
PRINTED = "from gadget.core import total\nprint(total([1, 2]))\n"
TESTS = """\
import unittest
from gadget.core import offset, total


class Totals(unittest.TestCase):
    def test_offset(self):
        self.assertEqual(offset(), 0)

    @unittest.expectedFailure
    def test_total(self):
        print("adding")
        self.assertEqual(total([1, 2]), 3)
"""
SESSION = """\
gadget 1.1 adds wrongly:

```python
>>> from gadget.core import total
>>> numbers = [1000]
>>> numbers.append(234) + 1
Traceback (most recent call last):
TypeError: unsupported operand type(s) for +: 'NoneType' and 'int'
>>> len(numbers)
2
>>> total(numbers)
1235
```

I expected 1234.
"""


def outcomes(history, text, *command):
    """Without the bug and with it, and with none of our own code."""
    (history.folder / "test_it.py").write_text(text)
    for source in (core(), core(add="sum(numbers) + 1")):
        (history.folder / "gadget/core.py").write_text(source)
        run = [sys.executable, "-B", *command, "test_it.py"]
        yield subprocess.run(run, cwd=history.folder, capture_output=True, text=True).stdout


def assert_tells_them_apart(history, test):
    good, bad = outcomes(history, test, "-m", "pytest", "-q", "--disable-plugin-autoload")
    assert "1 passed in" in good and "1 failed in" in bad


@pytest.mark.bubblewrap
@pytest.mark.parametrize(
    ("script", "options", "shortest"),
    [(LONG, {}, SHORT), (PRINTING, {}, PRINTED), (PRINTING, {"expect": "^4$"}, PRINTED)],
    ids=["an error", "an output", "a pattern"],
)
def test_the_shortest_script_and_its_test(history, guilty, bisect, script, options, shortest):
    finding = bisect(script, shrink=True, stop_at="release", **options).finding
    assert finding.shrunk_script == shortest
    assert_tells_them_apart(history, finding.shrunk_test)


@pytest.mark.bubblewrap
def test_a_file_of_tests_shrinks_to_a_test(history, guilty, bisect):
    test = bisect(TESTS, shrink=True, stop_at="release").finding.shrunk_test
    assert "def test_total(self):\n        self.assertEqual(total([1, 2]), 3)\n" in test
    assert_tells_them_apart(history, test)


@pytest.mark.bubblewrap
def test_a_session_shrinks_to_a_script_for_plain_python(history, guilty, bisect):
    finding = bisect(report=SESSION, shrink=True, stop_at="release").finding
    assert list(outcomes(history, finding.shrunk_script)) == ["1234\n", "1235\n"]
    assert_tells_them_apart(history, finding.shrunk_test)


@pytest.mark.bubblewrap
def test_what_the_fix_or_the_traceback_needs_stays(history, bisect):
    def release(version, first, second):
        checks = (
            f"    if {test}:\n        raise ValueError('no fit')\n" for test in (first, second)
        )
        history.commit(version, core=f"def fit(data, options):\n{''.join(checks)}")
        history.release(version)

    release("1.0", "False", "False")
    release("1.1", "len(data) > 2", "True")
    release("1.2", "False", "not options")
    script = """\
from gadget.core import fit
data = [1, 2, 3]
data = data[:2]
options = {}
options["exact"] = True
fit(data, options)
"""
    assert (
        bisect(script + "print(1)\n", shrink=True, stop_at="release").finding.shrunk_script
        == script
    )


@pytest.mark.bubblewrap
def test_without_a_passing_release_nothing_is_shrunk(history, guilty, bisect):
    finding = bisect(LONG, shrink=True, range="==1.1").finding
    assert finding.shrunk_script is None
    assert any("no passing release" in note for note in finding.notes)


AWKWARD = '''\
# /// script
# dependencies = ["a"]
# ///
a = 1; b = 2
text = """

# not a comment
"""
@decorated
class Thing:
    x = 1
    def method(self): return 1
if a:
    # a comment
    b = 1
elif b:
    b = 2
else:
    b = 3
try:
    with a as c:
        del c
except (
    KeyError
):
    raise
finally:
    match a:
        case 1:
            a = 2
'''


def test_any_statement_can_be_left_out_and_the_rest_is_python():
    script = ShrinkableScript(AWKWARD, ast.parse(AWKWARD))
    assert script.text(frozenset()) == AWKWARD.replace("    # a comment\n", "")
    statements = within(script.top, set())
    assert len(statements) == 16
    for statement in statements:
        text = script.text(frozenset([statement]))
        assert ast.dump(ast.parse(text)) != ast.dump(ast.parse(AWKWARD))
        assert text.startswith("# /// script\n")
    assert not Names(statements).would_lack_one(Names(script.top[:1])), "others assign them too"


def test_names_that_are_imported_beside_a_needed_one_go():
    text = "import os.path, sys as system, re\nfrom a import (\n  b,\n  c,\n)\nos, system, c\n"
    assert (
        without_unused_imports(text)
        == "import os.path, sys as system\nfrom a import c\nos, system, c\n"
    )
