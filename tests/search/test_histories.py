"""Each row is a history and its answer. Letters are as in `History`; numbers are positions."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.search_world import (
    PASS,
    History,
    World,
    answer_of,
    raising,
    random_history,
    space_of,
)
from bisectrix.model.cell import Verdict
from bisectrix.model.evidence import Observed, Overrule
from bisectrix.model.finding import Kind
from bisectrix.model.space import Criteria
from bisectrix.model.step import Conclusion
from bisectrix.search.steps import judge, step

REGRESSION, NEVER_WORKED = Kind.REGRESSION, Kind.NEVER_WORKED


def searched(history, seed=0, **options):
    world = history.world(random.Random(seed), **{"criteria": Criteria(), **options})
    return world, world.search()


def positions(history, *releases):
    return tuple(None if r is None else history.releases.index(r) for r in releases)


ROWS = {
    "still open": (History(".....XXX"), REGRESSION, 4, 5, None, []),
    "only the newest": (History(".......X"), REGRESSION, 6, 7, None, []),
    "fixed": (History("..XXX..."), REGRESSION, 1, 2, 5, []),
    "one patch release": (History("." * 17 + "X" + "." * 12), REGRESSION, 16, 17, 18, []),
    "holes at the boundary": (History("..??XX"), REGRESSION, 1, 4, None, [2, 3]),
    "holes elsewhere": (History("??.?..XX?X??"), REGRESSION, 5, 6, None, []),
    "another bug at the boundary": (History("..ooXXX"), REGRESSION, 1, 4, None, [2, 3]),
    "a pass among old failures": (History("aaaa.aaaXX"), REGRESSION, 4, 8, None, [5, 6, 7]),
    "a bug among holes": (History("..???X???.."), REGRESSION, 1, 5, 9, [2, 3, 4]),
    "old releases lack the API": (History("aaaa...X...."), REGRESSION, 6, 7, 8, []),
    "born broken": (History("aaaXXX..."), NEVER_WORKED, None, 3, 6, [0, 1, 2]),
    "broken throughout": (History("XXXXX"), NEVER_WORKED, None, 0, None, []),
    "one release": (History("X"), NEVER_WORKED, None, 0, None, []),
    "true claims": (History("...XXX..", good=0, bad=4), REGRESSION, 2, 3, 6, []),
    "the good claim is bad": (History("..XXXX", good=3, bad=5), REGRESSION, 1, 2, None, []),
    "the bad claim is good": (History("....XX", good=0, bad=2), REGRESSION, 3, 4, None, []),
    "swapped claims": (History("...XXX", good=4, bad=1), REGRESSION, 2, 3, None, []),
    "the bad claim is a hole": (History("..XX?X", bad=4), REGRESSION, 1, 2, None, []),
    "the claim picks the bug": (History("..XX..oo", bad=3), REGRESSION, 1, 2, 4, []),
    "the claim picks the window": (History(".XX...XX", bad=1), REGRESSION, 0, 1, 3, []),
    "flaky": (History("......XXXXXX", rate=0.5), REGRESSION, 5, 6, None, []),
    "rare and fixed": (History("....XXX...", rate=0.2), REGRESSION, 3, 4, 7, []),
    "flaky beside another": (History(".XX..oo.", 0.5, bad=2), REGRESSION, 0, 1, 3, []),
    "good ones fail too": (History("." * 9 + "X" * 6, background=0.15), REGRESSION, 8, 9, None, []),
}


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize("name", ROWS)
def test_history(name, slots):
    history, *expected, untested = ROWS[name]
    world, finding = searched(history, slots=slots)
    kind, *releases = answer_of(finding)
    assert [kind, *positions(history, *releases)] == expected
    assert list(positions(history, *finding.untested)) == untested
    assert finding.confidence > 0.99
    assert step(world.space, world.evidence) == Conclusion(finding)


def test_a_bug_that_returns_has_both_windows():
    history = History("..XX.....XXX....X")
    _, finding = searched(history)
    windows = [positions(history, w.last_good, w.first_bad, w.fixed_in) for w in finding.windows]
    assert windows == [(1, 2, 4), (8, 9, 12), (15, 16, None)]
    assert positions(history, finding.first_bad) == (16,)
    assert "also shows from 1.0.2 until 1.1.0, and from 1.2.1 until 1.3.0." in finding.summary


def test_a_window_after_the_reported_one_is_said_to_come_back():
    _, finding = searched(History(".XX..X.", bad=1))
    assert finding.summary.endswith(" It came back in 1.1.1, and was fixed again in 1.1.2.")


def test_without_a_claim_the_newest_failure_is_the_bug_and_the_other_is_listed():
    history = History("..XX..oo")
    _, finding = searched(history)
    assert finding.signature == "KeyError: 'axis'"
    [other] = finding.other_bugs
    assert other.signature == "ValueError: the shapes do not match"
    assert positions(history, *other.releases) == (2, 3)


def test_false_claims_are_pointed_out():
    _, finding = searched(History("...XXX", good=4, bad=1))
    assert finding.notes == [
        "demo 1.1.0 was reported as good, but it shows the bug.",
        "demo 1.0.1 was reported as bad, but it did not show the bug.",
    ]


def test_summary():
    _, finding = searched(History("..XXX..."))
    assert finding.summary == "Passes on demo 1.0.1, fails from 1.0.2, fixed in 1.1.1."
    assert finding.workarounds == ["Upgrade to demo 1.1.1.", "Use demo 1.0.1."]


def test_the_failure_rate_is_measured():
    world, finding = searched(History("....XXXX", rate=0.5))
    bad = [judge(world.space, world.evidence)[cell] for cell in world.space.line[4:]]
    assert finding.failure_rate == pytest.approx(
        sum(j.failures for j in bad) / sum(j.runs for j in bad), abs=0.001
    )
    assert any(j.verdict is Verdict.FLAKY for j in bad)


@pytest.mark.parametrize("seed", [3, 5, 7])
def test_a_script_that_fails_now_and_then_everywhere_has_no_boundary(seed):
    _, finding = searched(History("." * 10, background=0.1), seed)
    assert (finding.last_good, finding.fixed_in) == (None, None)


@pytest.mark.parametrize("seed", [7, 16, 17, 23, 32])
def test_chance_failures_neither_hide_a_narrow_window_nor_add_one(seed):
    history = History("......X.....", background=0.1)
    _, finding = searched(history, seed)
    assert (answer_of(finding), len(finding.windows)) == (history.answer, 1)


def test_not_reproduced_says_what_was_covered():
    world, finding = searched(History("..?.."))
    assert (finding.kind, finding.untested) == (Kind.NOT_REPRODUCED, ["1.0.2"])
    assert f"{world.runs} runs on 4 of 5 releases (demo 1.0.0 to 1.1.0)" in finding.summary


@pytest.mark.parametrize(
    ("bad", "kind"), [(4, Kind.NOT_REPRODUCED), (None, Kind.NOT_REPRODUCED), (1, NEVER_WORKED)]
)
def test_a_missing_api_in_old_releases_is_a_bug_only_if_reported_of_them(bad, kind):
    _, finding = searched(History("aa...", bad=bad))
    assert finding.kind is kind


def test_a_name_that_old_releases_miss_in_their_own_code_is_a_bug():
    broken = raising("AttributeError", "module 'collections' has no attribute 'Mapping'")
    space = space_of(["1.0", "1.1", "1.2"])
    finding = World(space, lambda cell: PASS if cell == space.line[2] else broken).search()
    assert answer_of(finding) == (NEVER_WORKED, None, "1.0", "1.2")


def test_only_holes_is_inconclusive():
    _, finding = searched(History("????"))
    assert finding.kind is Kind.INCONCLUSIVE
    assert "no wheel for this platform" in finding.summary


def test_a_spent_budget_gives_the_remaining_range():
    history = History("." * 40 + "X" * 60)
    world, finding = searched(history, max_runs=4)
    assert (finding.kind, finding.first_bad, world.runs) == (Kind.INCONCLUSIVE, None, 4)
    after, up_to = positions(history, finding.remaining.after, finding.remaining.up_to)
    assert (after or 0) < 40 <= up_to < 99
    assert finding.remaining.probability >= 0.95


def test_out_of_time_concludes_at_every_point_and_never_names_a_wrong_release():
    history = History("....XXX...")
    probes = searched(history)[0].probes
    world = history.world(random.Random(0))
    for probe in probes:
        finding = step(replace(world.space, out_of_time=True), world.evidence).finding
        assert finding.first_bad in (None, "1.1.0")
        assert finding.fixed_in in (None, "1.1.3")
        for cell in probe.cells:
            world.run(cell)


@pytest.mark.parametrize(
    ("position", "verdict", "boundary"),
    [(4, Verdict.PASS, (4, 5)), (3, Verdict.FAIL, (2, 3)), (4, Verdict.OTHER, (3, 5))],
)
def test_an_overrule_moves_the_boundary(position, verdict, boundary):
    history = History("....XXXX")
    world, _ = searched(history)
    cell = world.space.line[position]
    world.evidence[cell] = replace(world.evidence[cell], overrule=Overrule(verdict, "ci", "a slip"))
    finding = world.search()
    assert positions(history, finding.last_good, finding.first_bad) == boundary
    assert judge(world.space, world.evidence)[cell].verdict is verdict
    assert f"ci overruled demo {cell.axes['demo']} with Python 3.11 to {verdict}: a slip." in (
        finding.notes
    )
    assert step(replace(world.space, out_of_time=True), world.evidence).finding == finding


@pytest.mark.parametrize(
    ("slots", "rounds", "runs"), [(1, 13.5, 13.5), (2, 8, 15), (8, 3.1, 21), (32, 2, 38)]
)
def test_idle_slots_save_rounds(slots, rounds, runs):
    worlds = [
        searched(History("." * n + "X" * (30 - n)), stop_at_first_bad=True, slots=slots)[0]
        for n in range(1, 30, 2)
    ]
    assert sum(world.rounds for world in worlds) / len(worlds) <= rounds
    assert sum(world.runs for world in worlds) / len(worlds) <= runs


def test_a_budget_that_ends_before_the_fix_is_found_leaves_it_in_doubt():
    history = History("..XX" + "X" * 60 + "..", good=1, bad=2)
    findings = (searched(history, max_runs=runs)[1] for runs in range(8, 24))
    cut_short = [one for one in findings if one.first_bad and not one.fixed_in]
    assert cut_short and all("Whether it is fixed is not known" in one.summary for one in cut_short)


def test_the_summary_says_where_else_the_fix_may_be():
    summary = searched(History("..XX?.."))[1].summary
    assert summary.endswith(
        "fixed in 1.1.1. The fix may be in 1.1.0 already, which could not be judged."
    )


def test_a_fix_that_an_older_series_got_too_is_found():
    history = History("X" * 23 + "." + "X" * 33 + "...")
    assert len(searched(history)[1].windows) == 1
    finding = searched(history, maintained=frozenset([history.releases[23]]))[1]
    assert [positions(history, one.fixed_in) for one in finding.windows] == [(23,), (57,)]


def test_the_last_untried_release_is_repeated_in_the_round_that_tries_it():
    histories = (History("." * n + "X" * (13 - n), good=0, bad=12) for n in range(1, 13))
    rounds = [searched(one, stop_at_first_bad=True, slots=8)[0].rounds for one in histories]
    assert sum(rounds) / len(rounds) < 2.2


def test_the_start_and_the_fix_are_found_in_the_same_rounds():
    history = History("." * 6 + "X" * 17 + "." * 7, bad=15)
    world, finding = searched(history, slots=8)
    assert (answer_of(finding), world.rounds <= 4) == (history.answer, True)


def test_slow_builds_are_not_made_on_a_guess():
    history, options = History("." * 11 + "X" * 19), {"cold_build_seconds": 60.0}
    one, eight = (searched(history, slots=slots, **options)[0] for slots in (1, 8))
    assert eight.environments == one.environments
    assert eight.rounds < one.rounds


@pytest.mark.parametrize("seed", range(20))
def test_the_answer_does_not_depend_on_the_order_in_which_runs_end(seed):
    chance = random.Random(seed)
    history = random_history(chance, rate=1.0)
    in_turn = history.world(chance).search()
    world = history.world(chance, slots=8)
    world.is_late = lambda cell: chance.random() < 0.5
    finding = world.search()
    assert (answer_of(finding), finding.windows) == (answer_of(in_turn), in_turn.windows)


def test_the_next_environment_is_usually_announced():
    world, _ = searched(History("." * 9 + "X" * 21), stop_at_first_bad=True)
    announced = {cell for probe in world.probes for cell in probe.likely_next}
    assert len(announced & set(world.evidence)) >= 3


def test_built_environments_are_preferred():
    history = History("." * 12 + "X" * 8)
    seconds = {r: 0.5 if n in (11, 12) else 60.0 for n, r in enumerate(history.releases)}
    world, _ = searched(history, stop_at_first_bad=True, build_seconds=seconds)
    assert world.environments == 3


def test_costly_releases_are_built_sparingly():
    history = History("." * 20 + "X" * 8 + "." * 12)
    world, finding = searched(history, cold_build_seconds=60.0)
    assert answer_of(finding) == history.answer
    assert world.environments <= 12


def test_a_long_costly_stretch_of_other_failures_is_sampled_and_said_to_be():
    history = History("a" * 60 + "X" * 10)
    world, finding = searched(history, cold_build_seconds=60.0)
    assert answer_of(finding) == history.answer
    assert world.environments < 20
    assert finding.confidence < 0.99
    assert "were not run" in finding.notes[0]


def test_runs_of_other_jobs_do_not_reopen_the_search():
    history = History("....XXX.....")
    world, finding = searched(history, cold_build_seconds=60.0)
    for cell in world.space.line:
        world.run(cell)
    world.evidence[world.space.line[0].with_axes({"demo": "9.0"})] = Observed((PASS,))
    assert answer_of(step(world.space, world.evidence).finding) == answer_of(finding)


@pytest.mark.parametrize(("rate", "count"), [(1.0, 30), (0.9, 15), (0.5, 8)])
def test_random_histories(rate, count):
    for seed in range(count):
        history = random_history(random.Random(seed), rate)
        assert answer_of(history.world(random.Random(seed)).search()) == history.answer, history


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    letters=st.text(".Xao?", min_size=1, max_size=12),
    rate=st.sampled_from([1.0, 0.5]),
    background=st.sampled_from([0.0, 0.2]),
    claims=st.tuples(*[st.none() | st.integers(0, 11)] * 2),
    max_runs=st.integers(1, 60),
    slots=st.integers(1, 4),
)
def test_any_history_ends_within_budget_and_claims_only_what_was_seen(
    letters, rate, background, claims, max_runs, slots
):
    good, bad = (None if claim is None else claim % len(letters) for claim in claims)
    history = History(letters, rate, background, good, bad)
    world, finding = searched(history, max_runs=max_runs, slots=slots)
    assert world.runs <= max_runs
    seen = {cell.axes["demo"]: j for cell, j in judge(world.space, world.evidence).items()}
    if finding.first_bad:
        assert seen[finding.first_bad].failures
    for release in filter(None, (finding.last_good, finding.fixed_in)):
        assert seen[release].verdict in (Verdict.PASS, Verdict.FLAKY)
