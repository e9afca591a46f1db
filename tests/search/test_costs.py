"""How few releases the search builds, and what it still finds."""

import random
from dataclasses import replace

import pytest

from benchmarks.search_world import History, answer_of
from bisectrix.model.finding import Kind


def searched(history, seed=0, **options):
    world = history.world(random.Random(seed), **options)
    return world, world.search()


def window(start, end, length=30, **more):
    return History("." * start + "X" * (end - start) + "." * (length - end), **more)


def built(world):
    return [n for n, cell in enumerate(world.space.line) if cell in world.evidence]


@pytest.mark.parametrize(("start", "end"), [(1, 30), (13, 30), (29, 30), (6, 23), (14, 16)])
def test_a_steady_bug_is_not_swept(start, end):
    history = window(start, end, bad=start)
    world, finding = searched(history)
    assert answer_of(finding) == history.answer
    assert world.environments <= 14 and world.runs <= 30


@pytest.mark.parametrize("bad", [None, 0, 11])
def test_not_reproduced_takes_few_runs_and_says_what_it_covered(bad):
    world, finding = searched(History("." * 30, bad=bad))
    assert finding.kind is Kind.NOT_REPRODUCED and world.runs <= 70
    assert f"in {world.runs} runs on 30 of 30 releases" in finding.summary


@pytest.mark.parametrize("bad", [55, 57, 59])
def test_a_bug_in_one_release_is_found_near_the_reported_one(bad):
    history = window(57, 58, 100, bad=bad)
    assert answer_of(searched(history)[1]) == history.answer


def test_a_rare_bug_is_found_next_to_the_reported_release():
    found = [searched(window(9, 10, 12, rate=0.2, bad=10), seed)[1] for seed in range(3)]
    assert [finding.first_bad for finding in found] == ["1.2.1"] * 3


def test_the_exhaustive_search_finds_what_the_sample_misses():
    history = window(57, 58, 100)
    assert answer_of(searched(history)[1]) == history.answer
    costly = history.world(random.Random(0), cold_build_seconds=60.0)
    assert " of 100 releases" in costly.search().summary
    costly = history.world(random.Random(0), cold_build_seconds=60.0, exhaustive=True)
    assert answer_of(costly.search()) == history.answer

    returns = History("..X" + "." * 20 + "X" * 7)
    assert len(searched(returns)[1].windows) == 1
    assert len(searched(returns, exhaustive=True)[1].windows) == 2


def test_the_good_release_is_built_only_after_the_boundary():
    history = window(20, 30, good=3, bad=29)
    assert 3 not in built(searched(history, stop_at_first_bad=True)[0])
    assert 3 in built(searched(history)[0])


def test_a_good_release_with_the_bug_is_run_before_it_is_contradicted():
    world, finding = searched(window(2, 30, good=27, bad=29), stop_at_first_bad=True)
    assert 27 in built(world)
    assert any("was reported as good" in note for note in finding.notes)


def test_a_right_guess_saves_builds_and_a_wrong_one_costs_no_accuracy():
    plain = window(13, 30, bad=29)
    results = [
        searched(replace(plain, message_at=guess), stop_at_first_bad=True)
        for guess in (13, None, 22)
    ]
    assert [answer_of(finding) for _, finding in results] == [plain.answer] * 3
    assert all(finding.confidence >= 0.998 for _, finding in results)
    assert results[0][0].environments <= 4 < results[1][0].environments


def test_the_boundary_is_told_before_the_fix_is_found():
    history = window(8, 21, bad=12)
    world, finding = searched(history)
    told = [(probe.doing, probe.so_far and answer_of(probe.so_far)) for probe in world.probes]
    assert {answer for doing, answer in told if doing == "Bisecting"} == {None}
    first_bad_only = (*answer_of(finding)[:3], None)
    meanwhile = [answer for doing, answer in told if doing == "Looking for the fix"]
    assert meanwhile[-1] == first_bad_only and set(meanwhile) <= {None, first_bad_only}


def test_a_pass_after_the_bug_is_repeated_even_if_the_fix_is_not_wanted():
    world, _ = searched(window(8, 21), stop_at_first_bad=True)
    assert (
        sum(len(world.evidence[c].runs) for c in world.space.line[21:] if c in world.evidence) >= 3
    )
