"""A build is called fixed only if it does what a good release does."""

from dataclasses import replace

import pytest

from bisectrix.model.verification import Verification

PRINTS = {
    "code": {"g": "def work(): return 3", "b": "def work(): return 4"},
    "report": "# Wrong\n```python\n>>> import demo\n>>> demo.work()\n4\n```\nIt should be 3.",
}
MATCHES = {
    "code": PRINTS["code"],
    "request": {"script": "import demo\nprint('total', demo.work())", "expect": "total 4"},
}
CATCHES = {
    "code": {"g": "def work(): pass", "b": "def work(): raise ValueError('the rows differ')"},
    "request": {
        "script": (
            "import demo\ntry:\n    demo.work()\nexcept Exception as error:\n    print(error)"
        ),
        "expect": "the rows differ",
    },
}
REFUSES = {
    "code": {"g": "def work(): raise ValueError('too small')", "b": "def work(): pass"},
    "report": "# Accepted\n```python\nimport demo\ndemo.work()\n```\nIt should raise ValueError.",
}


@pytest.mark.parametrize(
    ("case", "build", "verdict"),
    [
        (PRINTS, "def work(): return 3", "pass"),
        (PRINTS, "def work(): return 4", "fail"),
        (PRINTS, "def work(): return 5", "other"),
        (MATCHES, "def work(): return 5", "other"),
        (CATCHES, "def work(): pass", "pass"),
        (CATCHES, "def work(): raise KeyError('axis')", "other"),
        (REFUSES, REFUSES["code"]["g"], "pass"),
        (REFUSES, "raise ValueError('too small')", "other"),
    ],
)
def test_a_build_gets_its_verdict(made_up, case, build, verdict):
    world = made_up.world(case | {"history": "ggbb", "code": case["code"] | {"own": build}})
    assert world.search().first_bad == "1.2"
    good, bad = world.space.line[1:3]
    runs = {"bad_runs": (4, 0), "good_runs": (0, 4)}
    check = Verification(
        job="job", package="demo", wheel="a.whl", failing=bad, passing=good, **runs
    )
    world.space = replace(world.space, verify=check, reproduction=world.reproduction)
    assert world.search().verdict == verdict
