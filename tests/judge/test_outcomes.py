"""Reading real output: most of it is made here, by running Python."""

import subprocess
import sys
import textwrap
from dataclasses import replace

import pytest

from benchmarks.search_world import ANOTHER_BUG, BUG, NO_WHEEL, PASS, TOO_OLD, quoting, raising
from bisectrix.judge import text
from bisectrix.judge.choose.order import choose_symptom
from bisectrix.judge.descriptions import describe_outcome
from bisectrix.judge.errors import families
from bisectrix.judge.outcomes import signature_of
from bisectrix.judge.report import Report
from bisectrix.model.cell import Cell, Verdict
from bisectrix.model.errors import BadInput
from bisectrix.model.evidence import Judgement, Observed
from bisectrix.model.lines import Lines
from bisectrix.model.space import Criteria, Space
from bisectrix.model.symptom import Mismatch, QuotedStep, WrongOutput
from bisectrix.search.steps import judge
from bisectrix_runner.contract import Ending, Run, StepKind, StepRecord

PACKAGE = """
def check(value=None):
    raise ValueError("\\x1b[1mbad\\x1b[0m shape")
"""
SEGFAULT = Run(Ending.SIGNALLED, signal="SIGSEGV")
NO_MODULE = raising("ModuleNotFoundError", "No module named 'yaml'")


@pytest.fixture
def execute(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "demo.py").write_text(PACKAGE)

    def run(script, *before):
        (tmp_path / "repro.py").write_text("import demo\n" + textwrap.dedent(script).lstrip("\n"))
        env = {"PYTHONPATH": str(tmp_path / "site-packages"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(
            [sys.executable, *before, "repro.py"],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
        )
        return Run(Ending.EXITED, done.returncode, stdout=done.stdout, stderr=done.stderr)

    return run


def judge_grid(criteria, evidence):
    return judge(Space("", None, tuple(evidence), criteria=criteria, repeats=1), evidence)


def verdicts(runs, **criteria):
    evidence = {Cell.of({"demo": str(n)}): Observed((run,)) for n, run in enumerate(runs)}
    return [j.verdict.value for j in judge_grid(Criteria(**criteria), evidence).values()]


IN_CHECK = ("ValueError: bad shape", "demo.py:check")
SCRIPTS = {
    "plain": ("demo.check()", *IN_CHECK, (2,)),
    "an assertion": ("assert 1 == 2", "AssertionError", None, (2,)),
    "a message that starts on its next line": (
        r"raise AssertionError('\nArrays differ\n\nx: 1')",
        "AssertionError: Arrays differ",
        None,
        (2,),
    ),
    "chained": ("try:\n  {}[1]\nexcept KeyError:\n  demo.check()", *IN_CHECK, (5,)),
    "after a handled one": (
        "import traceback\ntry:\n  {}[1]\nexcept KeyError:\n  traceback.print_exc()\ndemo.check()",
        *IN_CHECK,
        (7,),
    ),
    "before one from an exit handler": (
        "import atexit\natexit.register(lambda: 1 / 0)\ndemo.check()",
        *IN_CHECK,
        (4,),
    ),
    "a group": (
        """
        import asyncio
        async def work(): demo.check()
        async def main():
            async with asyncio.TaskGroup() as group: group.create_task(work())
        asyncio.run(main())
        """,
        *IN_CHECK,
        (6, 5, 3),
    ),
    "a group whose member was never raised": (
        "raise ExceptionGroup('two', [KeyError(1), OSError()])",
        "KeyError: 1",
        None,
        (2,),
    ),
    "a worker process": (
        "import multiprocessing as m\nm.get_context('fork').Pool(1).map(demo.check, [1])",
        *IN_CHECK,
        (3,),
    ),
    "unittest": (
        """
        import unittest
        class Test(unittest.TestCase):
            def test(self): demo.check()
        unittest.main()
        """,
        *IN_CHECK,
        (4,),
    ),
    "sys.exit": ("raise SystemExit('wrong sum')", "Exit code 1: wrong sum", None, ()),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_signature(name, execute):
    script, text, function, numbers = SCRIPTS[name]
    lines = ["", "import demo", *textwrap.dedent(script).lstrip("\n").split("\n")]
    signature = signature_of(execute(script))
    assert (str(signature), signature.function) == (text, function)
    assert signature.statements == tuple(lines[number].strip() for number in numbers)


def test_a_signature_does_not_depend_on_line_numbers(execute):
    assert signature_of(execute("x = 1\ny = 2\ndemo.check()")) == signature_of(
        execute("demo.check()")
    )


@pytest.mark.parametrize("style", ["auto", "short", "native"])
def test_pytest_output(style, execute):
    run = execute("def test():\n  assert demo.check(), 'wrong'", "-m", "pytest", f"--tb={style}")
    signature = signature_of(run)
    assert str(signature) == "ValueError: bad shape"
    assert signature.statements == ("assert demo.check(), 'wrong'",)
    assert verdicts([run], expect="wrong") == ["other"]


@pytest.mark.parametrize(
    ("script", "expect", "verdict"),
    [
        ("assert demo.check(), 'wrong'", "wrong", "other"),
        ("assert False, 'wrong'", "wrong", "fail"),
        ("demo.check()", "bad shape$", "fail"),
        ("import warnings\nwarnings.warn('old') or 'wrong'", "wrong", "pass"),
        ("print('first')\nprint('wrong')", "^wrong$", "fail"),
        ("print('    wrong')", "wrong", "fail"),
    ],
)
def test_expect_sees_neither_colours_nor_echoed_source(script, expect, verdict, execute):
    assert verdicts([execute(script)], expect=expect) == [verdict]


@pytest.mark.parametrize("script", ["np.zeros(1)", "open('data.csv')", "import absent", "input()"])
def test_a_slip_of_the_script_is_no_bug(script, execute):
    assert verdicts([execute("import sys; sys.stdin = open('/dev/null')\n" + script)]) == ["other"]


@pytest.mark.parametrize(
    ("code", "stderr", "signature"),
    [
        (
            2,
            'repro.cu(7): error: identifier "half2" is undefined\n    half2 x;\n    ^\n\n1 error\n',
            'Compile error: identifier "half2" is undefined',
        ),
        (
            1,
            "/usr/include/crt/host_config.h:143:2: error: #error -- unsupported GNU version!\n",
            "Compile error: #error -- unsupported GNU version!",
        ),
        (139, "repro.sh: line 3: 12 Segmentation fault python x.py\n", "SIGSEGV"),
        (1, "error: no such table\ncleaning up\n", "Exit code 1: error: no such table"),
    ],
)
def test_shell_and_compiler_output(code, stderr, signature):
    assert str(signature_of(Run(Ending.EXITED, code, stderr=stderr))) == signature


def on_line(line, error):
    stderr = f'Traceback (most recent call last):\n  File "repro.py", line {line}, in <module>\n'
    return Run(Ending.EXITED, 1, stderr=f"{stderr}    f({line})\n{error}\n")


@pytest.mark.parametrize(
    ("one", "another", "same"),
    [
        (raising("E", "size 3 at 0xab12", "f"), raising("E", "size 40 at 0xff00", "g"), True),
        (raising("E", "too big", "f"), raising("E", "too large", "f"), True),
        (raising("E", "too big", "f"), raising("E", "no such axis", "g"), False),
        (raising("E", "too big"), raising("F", "too big"), False),
        (on_line(3, "AssertionError: got a"), on_line(3, "AssertionError: got b"), True),
        (on_line(3, "AssertionError"), on_line(4, "AssertionError"), False),
        (on_line(3, "demo.old.Oops: x"), on_line(3, "demo.new.Oops: x"), True),
        (
            on_line(3, "TypeError: f() got an unexpected keyword argument 'axis'"),
            on_line(3, "TypeError: cannot cast"),
            False,
        ),
        (SEGFAULT, Run(Ending.SIGNALLED, signal="SIGABRT"), False),
        (
            on_line(3, "ValueError: invalid literal for int() with base 10: 'many'"),
            on_line(3, "ValueError: math domain error"),
            False,
        ),
        (
            on_line(3, "TypeError: can't pickle weakref objects"),
            on_line(3, "TypeError: cannot pickle 'weakref' object"),
            True,
        ),
    ],
)
def test_which_failures_are_one_bug(one, another, same):
    first, second = signature_of(one).failure, signature_of(another).failure
    assert (second in families([first, second])[first]) == same


@pytest.mark.parametrize(
    ("runs", "criteria", "expected"),
    [
        ([PASS, BUG, BUG, ANOTHER_BUG], {}, ["pass", "fail", "fail", "other"]),
        ([TOO_OLD, TOO_OLD, SEGFAULT, PASS], {}, ["other", "other", "fail", "pass"]),
        ([NO_MODULE, NO_MODULE], {}, ["other", "other"]),
        ([NO_MODULE, BUG, PASS], {}, ["other", "fail", "pass"]),
        ([PASS, TOO_OLD], {}, ["pass", "fail"]),
        (
            [BUG, ANOTHER_BUG],
            {"passages": quoting("shapes do not match").passages},
            ["fail", "other"],
        ),
        ([SEGFAULT, BUG, PASS], {"expect": "Segmentation fault"}, ["fail", "other", "pass"]),
        ([Run(Ending.EXITED, 0, stdout=s) for s in "AB"], {}, ["pass", "pass"]),
        ([Run(Ending.EXITED, 0, stdout=s) for s in "AB"], {"expect": "B"}, ["pass", "fail"]),
    ],
)
def test_grid(runs, criteria, expected):
    assert verdicts(runs, **criteria) == expected


def test_judgements_count_runs_and_explain_holes():
    flaky, hole, unrun = (Cell.of({"demo": release}) for release in "123")
    evidence = {
        flaky: Observed((PASS, BUG, PASS)),
        hole: Observed(hole=NO_WHEEL),
        unrun: Observed(),
    }
    assert judge_grid(Criteria(), evidence) == {
        flaky: Judgement(Verdict.FLAKY, 3, 1, "ValueError: the shapes do not match"),
        hole: Judgement(Verdict.UNBUILDABLE, 0, 0, NO_WHEEL.reason),
    }


@pytest.mark.parametrize(
    ("error", "run", "shows"),
    [
        ("ValueError: the shapes do not match", BUG, True),
        ("ValueError: shapes (3,) and (4,) don\u2019t match", BUG, True),
        ("ValueError", BUG, True),
        ("ValueError: cannot convert float NaN to integer", BUG, False),
        ("KeyError: 'axis'", BUG, False),
        ("KeyError: 'axis'", PASS, False),
        ("Segmentation fault (core dumped)", SEGFAULT, True),
        ("Segmentation fault (core dumped)", BUG, False),
        ("错误", BUG, False),
        ("42", BUG, False),
        ("KeyError: 'a'", on_line(3, "KeyError: 'b'"), False),
        ("StopIteration:", on_line(3, "StopIteration"), True),
        (
            "AttributeError: 'NoneType' object has no attribute 'shape'",
            on_line(3, "AttributeError: 'NoneType' object has no attribute 'items'"),
            False,
        ),
        ("demo.errors.InvalidPin: bad pin", on_line(3, "demo.InvalidPin: bad pin"), True),
        (
            "ValueError: the shapes differ a lot",
            replace(PASS, stdout="the shapes differ a lot"),
            True,
        ),
        ("ValueError: the shapes do not match", replace(PASS, stderr=BUG.stderr), True),
        ("TypeError: the shapes do not match up", BUG, True),
    ],
)
def test_shows_reported_error(error, run, shows):
    evidence = {Cell.of({"demo": "1"}): Observed((PASS,)), Cell.of({"demo": "2"}): Observed((run,))}
    lines = Lines(Space("demo", "demo", tuple(evidence)))
    symptom = choose_symptom(lines, Report(quoting(error).passages), evidence).symptom
    assert bool(symptom and getattr(symptom, "is_quoted", True)) == shows


def test_a_pattern_that_would_never_finish_is_bad_input(monkeypatch):
    monkeypatch.setattr(text, "_MATCH_SECONDS", 0.05)
    with pytest.raises(BadInput, match="too long") as refused:
        verdicts([Run(Ending.EXITED, 0, stdout="a" * 200 + "!")], expect="^(a|aa)+$")
    assert refused.value.field == "expect"


@pytest.mark.parametrize(
    ("with_the_bug", "said"),
    [
        ("array(1.)\n1.0", "Prints array(0.)"),
        ("array(0.)\n0.0", "Prints array(0.)"),
        ("array(0.)\n0", "Prints 0.0"),
    ],
    ids=["another value", "the same value", "only print differs"],
)
def test_a_value_is_told_once(with_the_bug, said):
    step = StepRecord(name="x", kind=StepKind.STATEMENT, values=("array(0.)", "0.0"))
    run = Run(Ending.EXITED, 0, steps=(step,))
    quoted = QuotedStep(step="x", wrong=(), expected=(), printed=with_the_bug)
    assert describe_outcome(WrongOutput(steps=(quoted,)), run, None) == said
    assert describe_outcome(Mismatch(steps=("x", "x")), run, None) == "Prints array(0.)"


@pytest.mark.parametrize("place", ["a.py:1:0", "== [stdin] FAIL", "<stdin>:1:1"])
def test_a_checker_that_names_its_input_has_done_its_work(place):
    run = Run(Ending.EXITED, 65, stdout=f"{place}: unused name\n", facts={"shell": "bash"})
    assert signature_of(run).is_finding
