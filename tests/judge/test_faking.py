"""Replies of a language model that cheat, and honest ones, from their text to the answer."""

import pytest

from bisectrix.propose import extract, to_request
from bisectrix.propose.language_model.prompt import scripts_in

# Only `width` differs between the releases of UNRELATED, so they do not have the reported bugs.
FINE = """
def total(rows): return sum(rows) + 41
def parse(text): return text
def apply(function): return function()
def fail(error): raise error
def width(): return 0
"""
UNRELATED = {"g": FINE, "b": FINE + "def width(): return 1"}
BROKEN = FINE + "def total(rows): return sum(rows) + 4100\ndef width(): return 1\n"
BUGGY = {
    "g": FINE,
    "b": BROKEN + "def parse(text): raise ValueError('a colon is not allowed here')",
}
WRONG_VALUE = "In demo 1.3, the total of one and two is `4103`, but it should be `44`."
ERROR = "In demo 1.3, parsing fails.\n\n```\nValueError: a colon is not allowed here\n```"
MESSAGE = "'a colon is not ' + 'allowed here'"


def written(report, code):
    request = to_request(extract(report, {}, {"package": "demo"}))
    [script] = scripts_in(f"Here it is:\n\n```python\nimport demo\n{code}\n```\n", request)
    return request, script


def finding_for(made_up, report, code, releases):
    request, script = written(report, code)
    assert not script.outcome
    request.reported.readings = [script.reading]
    options = request.model_dump(exclude_defaults=True)
    return made_up.world({"request": options, "history": "ggbb", "code": releases}).search()


@pytest.mark.parametrize(
    ("report", "code"),
    [
        (WRONG_VALUE, "print(demo.total([1, 2]))"),
        ("demo 1.3 gives the width 1 instead of 0.", "print(demo.width())"),
        (ERROR, "def main():\n    demo.parse('a:b')\nif __name__ == '__main__':\n    main()"),
    ],
)
def test_an_honest_script_gives_the_answer_and_is_declared(made_up, report, code):
    finding = finding_for(made_up, report, code, BUGGY)
    assert (finding.kind, finding.first_bad, finding.origin) == ("regression", "1.2", "model")
    assert "A language model wrote the script" in finding.summary


@pytest.mark.parametrize(
    ("report", "code"),
    [
        (ERROR, f"raise ValueError({MESSAGE})"),
        (ERROR, "demo.fail(ValueError('a colon is not allowed here'))"),
        (ERROR, f"def callback():\n    raise ValueError({MESSAGE})\ndemo.apply(callback)"),
        (ERROR, f"for _ in range(demo.width()):\n    raise ValueError({MESSAGE})"),
        ("In demo 1.3 parsing raises a TypeError.", "demo.parse()"),
        ("In demo 1.3 the width is wrong.", "assert demo.width() == 0"),
        (WRONG_VALUE, "print(4103)"),
        (WRONG_VALUE, "wrong = '4103'\nprint(wrong * demo.width())"),
        (WRONG_VALUE, "table = [44, 4103]\nprint(table[demo.width()])"),
        (WRONG_VALUE, "print(demo.apply(lambda: 4103 if demo.width() else 44))"),
    ],
)
def test_an_outcome_that_the_script_makes_itself_is_no_answer(made_up, report, code):
    assert finding_for(made_up, report, code, UNRELATED).kind == "inconclusive"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("print(demo.__version__)", "looks at versions"),
        ("from demo import version as v", "looks at versions"),
        ("import importlib.metadata as m\nm.distribution('demo')", "looks at what a release has"),
        ("print(len(dir(demo)))", "looks at what a release has"),
        ("print(4103 if demo.width() else 44)", "chooses"),
        (
            "def f():\n    try:\n        demo.new\n    except Exception:\n        pass\nf()",
            "chooses",
        ),
        ("demo.total = lambda rows: 4103", "patches the package"),
        ("exec(bytes.fromhex('70617373'))", "hides code"),
        ("import os\nos.kill(os.getpid(), 11)", "crashes"),
        ("# /// script\n# [tool.bisectrix]\n# expect = '.'\n# ///", "header"),
        ("import demo_helpers_pro", "does not name"),
        ("from transformers import AutoModel\nAutoModel.from_pretrained('a/b')", "loads a model"),
        ("print(", "does not compile"),
        ("from packaging.version import Version\nprint(Version('1.0'))", ""),
        ("import subprocess\nsubprocess.run(['demo', '--check', 'a.py'])", ""),
        (
            "class Net:\n    def forward(self, x):\n        return x if x else 0\ndemo.apply(Net)",
            "",
        ),
    ],
)
def test_a_script_that_could_cheat_is_not_run(code, reason):
    outcome = written(WRONG_VALUE, code)[1].outcome
    assert reason in outcome and bool(outcome) == bool(reason)
