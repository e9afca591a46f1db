"""What a run records of each step of its script."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectrix_runner.contract import SEARCHED_FOR, Language, Observe
from bisectrix_runner.sandboxes.step_records import KEPT_AT_EACH_END, read_steps

pytestmark = pytest.mark.bubblewrap


@pytest.fixture
def run(make_bench):
    bench = make_bench("bubblewrap")
    return lambda script, observe=Observe.STEPS, **more: bench.run(script, observe=observe, **more)


AS_A_SCRIPT = '''\
"""The docstring."""
from __future__ import annotations
import inspect, multiprocessing, sys

"Not the docstring."
x: undefined = 1
def work(queue):
    queue.put(__name__)

if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    queue = context.Queue()
    context.Process(target=work, args=(queue,)).start()
    print(queue.get(), __doc__, __file__, __spec__, sys.argv, sys.path, __annotations__)
    print(inspect.getsource(work), sorted(globals()), file=sys.stderr)
    1 / 0
'''


def test_an_observed_script_prints_what_it_prints_unobserved(bench):
    plain, observed = (bench.run(AS_A_SCRIPT, observe=how) for how in ("", Observe.STEPS))
    assert "__mp_main__ The docstring." in plain.stdout
    assert (observed.stdout, observed.stderr) == (plain.stdout, plain.stderr)
    assert (observed.exit_code, observed.steps[-1].raised.name) == (1, "ZeroDivisionError")


def test_a_session_shows_values_and_goes_on(run):
    script = "import warnings\n'a'\nprint(1)\nint('x')\nwarnings.warn('old')\nprint(1)\ny = _ * 2"
    found = run(script, Observe.SESSION)
    _, value, printed, failed, warned, again, last = found.steps
    assert (value.values, last.values) == (("'a'", "a"), ("'aa'", "aa"))
    assert (printed.name, again.name) == ("print(1)", "print(1)  # 2")
    assert (printed.stdout_end, again.stdout_end, found.stdout) == (2, 4, "1\n1\n")
    assert failed.raised.frames[0].source == "int('x')"
    assert found.stderr[: failed.stderr_end].endswith("base 10: 'x'\n")
    assert (warned.warnings, found.exit_code) == (("UserWarning: old",), 1)
    assert len(run(script).steps) == 4


def test_an_exception_is_recorded_however_it_is_printed_or_caught(run):
    script = (
        "import sys\nsys.excepthook = lambda *_: None\ntry: {}['a']\nexcept KeyError: pass\n[][1]"
    )
    *_, caught, raised = run(script).steps
    assert [(one.name, one.message) for one in caught.caught] == [("KeyError", "'a'")]
    assert (caught.raised, raised.raised.name, raised.caught) == (None, "IndexError", ())


def test_each_test_is_a_step_and_an_expected_failure_is_a_failure(run):
    script = (
        "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n"
        "    @unittest.expectedFailure\n    def test_b(self): 1 / 0\nunittest.main()"
    )
    tests = {step.name: step.raised and step.raised.name for step in run(script).steps[-2:]}
    assert tests == {"T.test_a": None, "T.test_b": "ZeroDivisionError"}


def test_each_line_of_a_shell_script_is_a_step(run):
    script = "set -u\necho a | cat\nfalse || true\npython -c 'int(\"x\")' 2>/dev/null\necho $? $-"
    found = run(script, language=Language.SHELL)
    assert [step.exit_code for step in found.steps] == [0, 0, 0, 1, 0]
    assert (found.steps[1].stdout_end, found.steps[3].in_child.name) == (2, "ValueError")
    assert (found.stdout, found.stderr) == ("a\n1 huB\n", "")


def test_a_long_output_keeps_its_ends_and_the_lines_that_match(run):
    script = "for n in range(90_000): print('loss', n, 'nan' * (n == 45_000))\nprint('end')"
    found = run(script, search_for="nan$")
    assert len(found.stdout) < 2 * KEPT_AT_EACH_END + 3000
    assert found.stdout.startswith("loss 0") and "\nloss 45000 nan\n" in found.stdout
    assert found.stdout[found.steps[0].stdout_end :] == "end\n"
    assert found.is_excerpt and found.facts[SEARCHED_FOR] == "nan$"


KINDS = st.sampled_from(["statement", "test", "command", "raised", "seen", "exit_code", "value"])
PAYLOADS = st.sampled_from(["0", "7", "1e999", "{}", "{'frames': [1]}", "((((", "'\\ud800'", ""])


@given(st.lists(st.tuples(KINDS, PAYLOADS)))
def test_forged_records_cost_no_output(records):
    stdout = "".join(f"\0\x1ebisectrix:{kind}:{payload}\0x" for kind, payload in records)
    assert read_steps(stdout, "y", "pass", None)[:2] == ("x" * len(records), "y")
