"""Reports and scripts on a made-up package, from their text to the answer."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FILES = (HERE / "cases.toml", HERE.parents[1] / "benchmarks/bug_reports/made-up.toml")
CASES = {name: case for path in FILES for name, case in tomllib.loads(path.read_text()).items()}


@pytest.mark.parametrize("name", CASES)
def test_a_case_gets_its_answer(name, made_up):
    finding = made_up.world(CASES[name]).search()
    found = finding.model_dump(mode="json")
    found["doubts"] = " ".join(doubt.claim for doubt in finding.doubts)
    found["timeline"] = "; ".join(f"{s.first}-{s.last} {s.verdict}" for s in finding.timeline)
    answer = {"fixed_in": None, **CASES[name]["answer"]}
    assert answer.pop("says", "") in finding.summary
    for field, wanted in answer.items():
        choices = wanted if wanted and isinstance(wanted, list) else [wanted]
        assert found[field] in choices, finding.summary


def test_a_test_that_fails_everywhere_is_no_bug_of_the_runner_that_runs_it(made_up):
    """A report about pytest shows a failing test for the sake of what pytest prints."""
    code = "import demo, pytest\ndef test_one(tmp_path):\n    assert 1 == 2, 'one is not two'"
    report = f"```python\n{code}\n```\n```\nE   AssertionError: one is not two\n```"
    case = {"history": "gg", "code": {"g": ""}, "report": report}
    assert made_up.world(case).search().kind == "never_worked"
    world = made_up.world(case)
    world.space = replace(world.space, package="pytest")
    assert world.search().kind == "inconclusive"
