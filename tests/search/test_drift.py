"""No release is blamed for an old run, a changing machine or a busy one."""

import random
from dataclasses import replace
from itertools import count, groupby

import pytest

from benchmarks.search_world import BUG, PASS, History, World, answer_of, space_of
from bisectrix.model.finding import Kind
from bisectrix.model.space import Criteria
from bisectrix_runner.contract import Ending, Run

RELEASES = [f"{n}.0" for n in range(1, 9)]
HANG = Run(Ending.TIMED_OUT, seconds=5.0)


def blames(finding):
    return bool(finding.last_good or finding.fixed_in)


def after(earlier, behave, **options):
    """A new job over all releases, with the stored runs of an earlier one."""
    space = space_of(RELEASES, job_id="later", **options)
    return World(space, behave, evidence=dict(earlier.evidence), clock=earlier.clock + 86400)


@pytest.mark.parametrize(("before", "now"), [(PASS, BUG), (BUG, PASS), (HANG, PASS), (PASS, HANG)])
def test_a_change_between_two_jobs_is_not_put_down_to_a_release(before, now):
    narrow = World(space_of(RELEASES[:4] if before is PASS else RELEASES[4:]), lambda _: before)
    narrow.search()
    finding = after(narrow, lambda _: now).search()
    assert not blames(finding)
    assert any("no stored run was used" in note for note in finding.notes)


def test_a_repeated_job_runs_both_sides_in_turn_and_no_more():
    def behave(cell):
        return BUG if cell.axes["demo"] >= "5.0" else PASS

    first = World(space_of(RELEASES, stop_at_first_bad=True), behave)
    answer = answer_of(first.search())
    again = after(first, behave, stop_at_first_bad=True)
    assert answer_of(again.search()) == answer == (Kind.REGRESSION, "4.0", "5.0", None)
    assert [cell.axes["demo"] for p in again.probes for cell in p.cells] == ["4.0", "5.0"]


@pytest.mark.parametrize("start", range(8))
@pytest.mark.parametrize("lasts", [True, False])
def test_a_machine_that_changes_once_during_the_job(start, lasts):
    broken = range(start, 10**9) if lasts else range(start)
    world = History("." * 8, broken_rounds=broken).world(random.Random(0), max_runs=150)
    assert not blames(world.search())


@pytest.mark.parametrize("start", range(12))
@pytest.mark.parametrize("letters", ["." * 12, "." * 7 + "X" * 5])
def test_a_machine_that_breaks_for_a_while_gets_no_release_blamed(letters, start):
    history = History(letters, broken_rounds=range(start, start + 6))
    finding = history.world(random.Random(0), max_runs=150, stop_at_first_bad=True).search()
    assert not blames(finding) or ("X" in letters and answer_of(finding) == history.answer)


@pytest.mark.parametrize("start", range(1, 12))
def test_a_flaky_bug_is_told_from_a_flaky_background(start):
    history = History("." * start + "X" * (12 - start), rate=0.7, background=0.05)
    finding = history.world(random.Random(start), stop_at_first_bad=True).search()
    assert answer_of(finding) == history.answer


def test_one_sick_runner_is_not_a_bad_release():
    world = World(space_of(RELEASES, max_runs=150), lambda _: PASS)

    def behave(cell):
        runner = world.probes[-1].runner or ("sick" if cell.axes["demo"] >= "5.0" else "well")
        return replace(BUG if runner == "sick" else PASS, runner=runner)

    world.behave = behave
    assert not blames(world.search())


def test_a_time_out_needs_a_pass_from_the_same_minute():
    world = World(space_of(RELEASES), lambda cell: HANG if cell.axes["demo"] >= "5.0" else PASS)
    world.search()
    for cell, observed in world.evidence.items():
        slow = tuple(replace(run, finished_at=run.finished_at * 1000) for run in observed.runs)
        world.evidence[cell] = replace(observed, runs=slow)
    world.clock, world.probes = world.clock * 1000 + 1000, []
    assert world.search().first_bad == "5.0"
    ran = [cell.axes["demo"] for probe in world.probes for cell in probe.cells]
    assert len(list(groupby(ran))) >= 3
    assert set(ran) == {"4.0", "5.0"}


@pytest.mark.parametrize("quiet_runs", range(1, 8))
def test_a_time_from_a_quiet_moment_is_no_faster_release(quiet_runs):
    numbers = count()
    space = space_of(RELEASES, criteria=Criteria(slower_than=1.5), good="1.0")
    world = World(space, lambda _: replace(PASS, seconds=1 if next(numbers) < quiet_runs else 2))
    assert world.search().kind is Kind.NOT_REPRODUCED


def test_a_look_alike_is_not_the_quoted_error():
    history = History("..llXXX")
    finding = history.world(random.Random(0)).search()
    assert (answer_of(finding), finding.untested) == (history.answer, history.releases[2:4])


def test_with_nothing_quoted_a_look_alike_at_the_boundary_is_pointed_out():
    history = History("..lllllXXXXXXXXX", is_quoted=False)
    finding = history.world(random.Random(0), stop_at_first_bad=True).search()
    assert finding.confidence < 0.9
    assert f"on {history.releases[7]} to 1.3.3: ValueError: the shapes" in finding.summary


@pytest.mark.parametrize("start", range(1, 12))
def test_with_nothing_quoted_a_pass_separates_a_look_alike_from_the_bug(start):
    history = History("." * start + "l" * (20 - start) + ".XXXX", is_quoted=False)
    finding = history.world(random.Random(0), stop_at_first_bad=True).search()
    assert answer_of(finding) == history.answer


@pytest.mark.parametrize("seed", range(10))
def test_a_repeated_flaky_job_keeps_its_stored_runs(seed):
    chance = random.Random(seed)

    def behave(cell):
        return BUG if cell.axes["demo"] >= "5.0" and chance.random() < 0.5 else PASS

    first = World(space_of(RELEASES), behave)
    answer = answer_of(first.search())
    finding = after(first, behave).search()
    assert answer_of(finding) == answer
    assert not any("no stored run was used" in note for note in finding.notes)
