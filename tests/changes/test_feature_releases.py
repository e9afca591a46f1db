"""Releases whose code does not fit each other's, and searches that run side by side."""

import pytest

from bisectrix.jobs.loop.under_way import UnderWay
from tests.support.history import core

pytestmark = pytest.mark.bubblewrap

STEPS = 12


def rework(era, add="sum(numbers)"):
    """Every function needs the compiled code of its own release, which the era stands for."""
    check = f"assert ERA == {era}"
    steps = "".join(f"def step{n}():\n    {check}\n" for n in range(STEPS))
    calls = ", ".join(f"step{n}()" for n in range(STEPS))
    top = f"ERA = int(open(__file__.replace('core.py', 'era.so')).read())\n{check}\n{steps}"
    return core(f"({calls}) and add(numbers)", f"ERA == {era} and {add} or 1 / 0", top=top)


def test_swaps_that_tell_nothing_are_given_up_and_single_commits_are_reverted(history, bisect):
    history.commit("The first era", core=rework(1))
    history.release("1.0", {"gadget/era.so": "1"})
    history.commit("The second era", core=rework(2), __init__="import missing_module")
    history.noise(14)
    guilty = history.commit("Speed up add", core=rework(2, add="numbers[9]"))
    history.noise(7)
    history.commit("Edit the same line", core=rework(2, add="numbers[8]"))
    history.noise(7)
    history.commit("Finish it", __init__="")
    history.release("1.1", {"gadget/era.so": "2"})

    job = bisect(own_repo=None, settings={"slots": 1})
    change = job.finding.change
    assert (change.functions, change.suspect_functions) == ([], ["gadget/core.py:add"])
    assert "compiled" not in job.finding.model_dump_json(exclude_defaults=True)
    assert sum(cell.runs for cell in job.experiments if cell.cell.is_follow_up) <= 13

    change = bisect().finding.change
    assert (change.commit.sha, change.functions) == (guilty, ["gadget/core.py:add"])
    assert change.proof[0] == "With the commit reverted, 1.1 passes."


def test_a_function_that_refuses_its_arguments_or_is_gone_is_found_by_its_name(history, bisect):
    def text(parameters, number):
        noise = "".join(f"def step{n}():\n    return {number}\n" for n in range(5))
        return f"{noise}class Plan:\n    def __init__(self{parameters}):\n        pass\n"

    history.commit("Plans", plans=text(", verbose=False", 0))
    history.release("1.0")
    history.commit("Quiet plans", plans=text("", 1))
    history.release("1.1")
    job = bisect("from gadget.plans import Plan\nPlan(verbose=True)\n", own_repo=None)
    assert job.finding.change.functions == ["gadget/plans.py:Plan.__init__"]


def test_the_fix_in_a_patch_release_comes_first_and_slots_change_only_the_rounds(
    history, bisect, monkeypatch
):
    history.release("1.0")
    history.noise(8)
    history.commit("Speed up add", core=core(add="sum(numbers) + 1"))
    history.noise(8)
    history.release("1.1")
    history.commit("Correct add", core=core())
    history.release("1.1.1")
    probes, start = [], UnderWay.start

    def noting(self, probe, *more):
        if probe.cells[0].is_follow_up:
            probes.append(probe)
        return start(self, probe, *more)

    monkeypatch.setattr(UnderWay, "start", noting)
    narrow = bisect(settings={"slots": 1}).finding
    assert probes[0].doing == "Looking for the function that fixed it"
    one_by_one = len(probes)
    probes.clear()
    wide = bisect(settings={"slots": 8}, fresh=True).finding
    assert (wide.change, wide.fix) == (narrow.change, narrow.fix)
    assert len(probes) <= 0.7 * one_by_one, (len(probes), one_by_one)
