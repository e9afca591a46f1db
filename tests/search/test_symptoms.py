"""Bugs that are not a plain exception, and failures that are not a bug."""

import random
from dataclasses import replace
from itertools import groupby

import pytest

from benchmarks.search_world import (
    ANOTHER_BUG,
    BUG,
    PASS,
    TOO_OLD,
    World,
    answer_of,
    quoting,
    raising,
    space_of,
)
from bisectrix.model.cell import Verdict
from bisectrix.model.evidence import Hole
from bisectrix.model.finding import Kind, Outputs
from bisectrix.model.space import Criteria
from bisectrix.search.stages.reproduce import wants_gpu
from bisectrix.search.steps import judge
from bisectrix_runner.contract import Ending, Run

HANG = Run(Ending.TIMED_OUT, seconds=20.0)
NO_MODULE = raising("ModuleNotFoundError", "No module named 'yaml'")
NO_FILE = raising("FileNotFoundError", "[Errno 2] No such file or directory: 'data.csv'")
NO_GPU = raising("RuntimeError", "Found no NVIDIA driver on your system.")
NOTHING = (Kind.NOT_REPRODUCED, None, None, None)
FROM_FOUR = (Kind.REGRESSION, "3.0", "4.0", None)


def printing(text, seconds=0.3):
    return Run(Ending.EXITED, 0, stdout=f"{text}\n", seconds=seconds)


def world_of(outcomes, **options):
    """One outcome a release, from 1.0 on; a function is called for each run."""
    by_release = {f"{n}.0": outcome for n, outcome in enumerate(outcomes, 1)}

    def behave(cell):
        outcome = by_release[cell.axes["demo"]]
        return outcome() if callable(outcome) else outcome

    return World(space_of(list(by_release), **options), behave)


@pytest.mark.parametrize(
    ("run", "signature"),
    [
        (HANG, "Timed out after 20 s"),
        (Run(Ending.SIGNALLED, signal="SIGSEGV"), "SIGSEGV"),
        (Run(Ending.OUT_OF_MEMORY), "Ran out of memory"),
        (Run(Ending.OUT_OF_DISK), "Ran out of disk space"),
        (Run(Ending.TOO_MANY_PROCESSES), "Started too many processes"),
        (Run(Ending.TOO_MUCH_OUTPUT), "Printed too much output"),
        (NO_MODULE, "ModuleNotFoundError: No module named 'yaml'"),
        (TOO_OLD, "AttributeError: module 'demo' has no attribute 'compute'"),
        (Run(Ending.EXITED, 3, stderr="wrong sum\n"), "Exit code 3: wrong sum"),
    ],
)
def test_any_failure_that_only_some_releases_have_is_a_bug(run, signature):
    finding = world_of([PASS, PASS, PASS, run, PASS, PASS]).search()
    assert answer_of(finding) == (Kind.REGRESSION, "3.0", "4.0", "5.0")
    assert finding.signature == signature


def test_a_hang_is_run_as_seldom_as_can_be():
    world = world_of([PASS] * 2 + [HANG] * 4 + [PASS] * 7)
    assert answer_of(world.search()) == (Kind.REGRESSION, "2.0", "3.0", "7.0")
    assert sum(r.ending is HANG.ending for o in world.evidence.values() for r in o.runs) <= 6


@pytest.mark.parametrize(
    ("outcomes", "cure"),
    [
        ([NO_MODULE] * 5, "because it lacks the module yaml"),
        ([NO_FILE] * 5, "Have the script create it"),
        ([TOO_OLD] * 2 + [NO_FILE] * 3, "Have the script create it"),
        ([raising("URLError", "Temporary failure in name resolution")] * 5, "the network"),
        ([NO_GPU] * 5, "--gpus 1"),
        ([HANG] * 5, "Raise --timeout"),
        ([Run(Ending.OUT_OF_MEMORY)] * 5, "Raise --memory"),
        (
            [Run(Ending.EXITED, 127, stderr="repro.sh: line 2: jq: command not found")] * 5,
            "tool jq",
        ),
        ([Hole(Verdict.UNRUNNABLE, "It needs 2 GPUs.")] * 5, "It needs 2 GPUs."),
    ],
)
def test_a_setup_failure_everywhere_is_inconclusive(outcomes, cure):
    world = world_of(outcomes, bad="4.0")
    finding = world.search()
    assert finding.kind is Kind.INCONCLUSIVE
    assert cure in finding.summary
    assert not any(j.verdict.shows_bug for j in judge(world.space, world.evidence).values())
    needs_gpu = outcomes[0] == NO_GPU
    assert wants_gpu(world.evidence) == needs_gpu


@pytest.mark.parametrize("outcome", [NO_GPU, NO_MODULE, Hole(Verdict.UNRUNNABLE, "No GPU.")])
def test_a_hopeless_script_tries_few_costly_releases(outcome):
    world = world_of([outcome] * 30, cold_build_seconds=60.0)
    world.search()
    assert len(world.evidence) == 3


def test_a_bug_stays_one_when_reworded_and_then_moved():
    versions = [("bad shape", "check"), ("shapes differ", "check"), ("shapes differ", "verify")]
    finding = world_of([PASS] * 3 + [raising("ValueError", *v) for v in versions]).search()
    assert (answer_of(finding), finding.other_bugs) == (FROM_FOUR, [])


def test_another_failure_now_and_then_is_not_taken_for_the_bug():
    for seed in range(10):
        chance = random.Random(seed)
        outcomes = [
            lambda run=run, chance=chance: ANOTHER_BUG if chance.random() < 0.3 else run
            for run in [PASS] * 3 + [BUG] * 4
        ]
        assert answer_of(world_of(outcomes).search()) == FROM_FOUR, seed


@pytest.mark.parametrize(
    ("error", "answer"),
    [
        ("ValueError: shapes (2,3) and (4,) do not match", (Kind.REGRESSION, "1.0", "2.0", "3.0")),
        ("TypeError: cannot pickle a generator", (Kind.INCONCLUSIVE, None, None, None)),
    ],
)
def test_the_reported_error_picks_among_failures(error, answer):
    world = world_of(
        [PASS, BUG, PASS, ANOTHER_BUG], criteria=quoting(error) if error else Criteria()
    )
    assert answer_of(world.search()) == answer


def once(first, then):
    runs = iter([first])
    return lambda: next(runs, then)


@pytest.mark.parametrize("expect", [None, "shapes"])
def test_a_failure_that_never_comes_again_is_not_bisected(expect):
    finding = world_of([PASS] * 3 + [once(BUG, PASS)], criteria=Criteria(expect=expect)).search()
    assert finding.kind is Kind.INCONCLUSIVE
    assert finding.summary.startswith("One run in 40 failed on demo 4.0")


def test_one_time_out_on_a_busy_machine_does_not_hide_the_bug():
    finding = world_of([PASS] * 3 + [BUG, PASS, once(HANG, PASS)]).search()
    assert answer_of(finding) == (Kind.REGRESSION, "3.0", "4.0", "5.0")


def test_a_reported_warning_is_bisected():
    warns = replace(PASS, stderr="repro.py:2: RuntimeWarning: overflow encountered in cast")
    criteria = quoting("RuntimeWarning: overflow encountered in cast")
    assert answer_of(world_of([PASS] * 3 + [warns] * 2, criteria=criteria).search()) == FROM_FOUR


def test_a_new_expect_rejudges_the_stored_runs():
    world = world_of([PASS, BUG, BUG, PASS, ANOTHER_BUG])
    assert world.search().first_bad == "5.0"
    world.space = replace(world.space, criteria=Criteria(expect="shapes"), reproduction=None)
    assert answer_of(world.search()) == (Kind.REGRESSION, "1.0", "2.0", "4.0")


@pytest.mark.parametrize(
    ("letters", "options", "answer"),
    [
        ("AAABBB", {}, FROM_FOUR),
        ("AAABAAAA", {}, (Kind.REGRESSION, "3.0", "4.0", "5.0")),
        ("AAABAAAA", {"bad": "2.0"}, (Kind.REGRESSION, "3.0", "4.0", "5.0")),
        ("ABBCBB", {}, (Kind.REGRESSION, "3.0", "4.0", "5.0")),
        ("AAABBCC", {"bad": "5.0"}, FROM_FOUR),
        ("AAABBCC", {"good": "2.0"}, FROM_FOUR),
        ("AAABBB", {"good": "5.0", "bad": "6.0"}, FROM_FOUR),
        ("AAABBB", {"good": "5.0", "bad": "2.0"}, (Kind.NEVER_WORKED, None, "1.0", "4.0")),
        ("aAABBB", {}, FROM_FOUR),
        ("ABBXXX", {}, FROM_FOUR),
        ("AABXBB", {}, (Kind.REGRESSION, "3.0", "4.0", "5.0")),
        ("ABCDEF", {}, (Kind.INCONCLUSIVE, None, None, None)),
        ("ABC", {}, (Kind.INCONCLUSIVE, None, None, None)),
    ],
)
def test_a_script_that_only_prints(letters, options, answer):
    outcomes = [{"X": BUG, "a": TOO_OLD}.get(letter, printing(letter)) for letter in letters]
    assert answer_of(world_of(outcomes, **options).search()) == answer


def test_a_changed_output_does_not_hide_a_failure_among_costly_releases():
    outcomes = [printing("A")] * 2 + [BUG] + [printing("A")] * 7 + [printing("B")] * 3
    finding = world_of(outcomes, cold_build_seconds=60.0).search()
    assert answer_of(finding) == (Kind.REGRESSION, "2.0", "3.0", "4.0")


def test_both_outputs_are_kept():
    finding = world_of([printing("days\n[2, 9]")] * 3 + [printing("days\n[9, 2]")] * 2).search()
    assert finding.outputs == Outputs(good="days\n[2, 9]", bad="days\n[9, 2]")
    assert finding.signature == "Prints [9, 2]"


@pytest.mark.parametrize(
    ("before", "after", "differs"),
    [
        ("<Thing at 0x7f3a2c001b50>", "<Thing at 0x7f99aa3c0d10>", False),
        ("wrote /tmp/tmpa8x_1/out.npy", "wrote /tmp/tmpq01zz/out.npy", False),
        ("/x/1f/lib/site-packages/demo/a.py", "/x/9c/lib/site-packages/demo/a.py", False),
        ("ok", "a.py:1: FutureWarning: soon\n  demo.run()\nok", False),
        ("0.30000000000000004", "0.3", False),
        ("[0.1235  1.]", "[0.1234 1.0]", False),
        ("1e-17", "0.0", False),
        ("1.5", "np.float64(1.5)", False),
        ("\x1b[32mok\x1b[0m\r", "ok", False),
        ("0.5", "0.6", True),
        ("float32", "float64", True),
        ("np.float32(1.5)", "np.float64(1.5)", True),
        ("freq 5min", "freq 300min", True),
        ("1.2.0", "1.20.0", True),
        ("gadget @ file", "gadget@ file", True),
        ("0xdeadbeef", "0xdeadbeee", True),
        ("0.0001", "0.0002", True),
        ("1000000", "1000001", True),
        ("1", "1.0", True),
        ("0.5", "-0.5", True),
        ("nan", "0.0", True),
        ("/items/a%20b", "/items/a+b", True),
        ("2022-05-09 00:00:00", "2022-05-09 01:00:00", True),
        ("took 0.5s, sum 3", "took 0.5s, sum 4", True),
        ("a\nb", "a", True),
    ],
)
def test_what_counts_as_a_change_of_output(before, after, differs):
    world = world_of([printing(before), printing(after)], max_runs=30)
    assert world.search().kind is (Kind.REGRESSION if differs else Kind.NOT_REPRODUCED)


@pytest.mark.parametrize("template", ["took {:.2f}s, sum {}", "elapsed: {} {}"])
@pytest.mark.parametrize(("sums", "answer"), [("33333", NOTHING), ("33344", FROM_FOUR)])
def test_what_differs_between_runs_of_one_release_is_no_change(template, sums, answer):
    chance = random.Random(0)
    outcomes = [lambda n=n: printing(template.format(chance.uniform(1, 99), n)) for n in sums]
    assert answer_of(world_of(outcomes).search()) == answer


@pytest.mark.parametrize("template", ["using {}", "using '{}'", "using {}+cu124"])
def test_printing_an_installed_version_is_no_change(template):
    versions = {"1.0": "1.26.4", "2.0": "2.0.0rc1"}
    world = world_of([printing(template.format(one)) for one in versions.values()], max_runs=30)
    world.lock = lambda cell: {"numpy": versions[cell.axes["demo"]]}
    assert world.search().kind is Kind.NOT_REPRODUCED


def test_printing_the_release_is_no_change():
    outcomes = [printing(f"demo {n}.0 gives {2.0 if n < 4 else 3.5}") for n in range(1, 7)]
    assert answer_of(world_of(outcomes).search()) == FROM_FOUR


@pytest.mark.parametrize("values", [2, 10**6])
def test_random_output_is_detected_and_said(values):
    for seed in range(5):
        chance = random.Random(seed)
        outcomes = [lambda chance=chance: printing(chance.randrange(values))] * 4
        finding = world_of(outcomes, max_runs=60).search()
        assert finding.kind is Kind.INCONCLUSIVE
        assert "differs between runs" in finding.summary


def test_a_random_line_does_not_hide_a_change_in_another():
    chance = random.Random(0)
    outcomes = [lambda n=n: printing(f"seed {chance.random()}\nsum {n > 3}") for n in range(1, 7)]
    finding = world_of(outcomes).search()
    assert answer_of(finding) == FROM_FOUR
    assert "Some values differ between runs of one release, and were left out." in finding.notes


def timed(seconds, template, seed):
    chance = random.Random(seed)

    def run(typical):
        taken = typical * chance.uniform(1, 1.2) * (4 if chance.random() < 0.1 else 1)
        return printing(template.format(taken), 5.0) if template else printing("done", taken)

    outcomes = [lambda typical=typical: run(typical) for typical in seconds]
    return world_of(outcomes, criteria=Criteria(slower_than=2.0))


@pytest.mark.parametrize("template", ["", "{:.4f}", "took {:.3f} ms", "elapsed: {}"])
@pytest.mark.parametrize("seed", range(4))
def test_a_slowdown_on_a_busy_machine(template, seed):
    world = timed([1, 1.1, 1, 3, 3, 3.2, 1, 1], template, seed)
    finding = world.search()
    assert answer_of(finding) == (Kind.REGRESSION, "3.0", "4.0", "7.0")
    assert finding.slowdown.measured == ("printed" if template else "wall")
    assert finding.slowdown.ratio == pytest.approx(3, rel=0.25)
    sides = [cell for p in world.probes for cell in p.cells if cell in world.space.line[2:4]]
    assert len(list(groupby(sides))) >= 12


@pytest.mark.parametrize("seconds", [[1] * 8, [1, 1, 1, 1.4, 1.4], [3, 3, 1, 1]])
@pytest.mark.parametrize("seed", range(4))
def test_noise_a_small_slowdown_and_a_speedup_are_no_slowdown(seconds, seed):
    assert answer_of(timed(seconds, "", seed).search()) == NOTHING


def test_a_time_out_is_a_slowdown():
    world = world_of([PASS] * 3 + [HANG] * 2, criteria=Criteria(slower_than=2.0))
    assert answer_of(world.search()) == FROM_FOUR


def ending_with(*lines):
    return Run(Ending.EXITED, 1, stderr="".join(f"{line}\n" for line in lines), seconds=0.3)


IN_SCRIPT = 'Traceback (most recent call last):\n  File "/work/repro.py", line 3, in <module>'
IN_OS = '  File "<frozen os>", line 679, in __getitem__'
CLAIMS = {"good": "2.0", "bad": "5.0"}
NO_ANSWER = (Kind.INCONCLUSIVE, None, None, None)
NO_WHEEL = Hole(Verdict.UNBUILDABLE, "It has no wheel.")
DEEP = [raising("RecursionError", f"too deep in {name}", name) for name in ("add", "compare")]
MISLEADING = {
    "the stack runs out here, then there": ([PASS] * 3 + DEEP, {}, FROM_FOUR),
    "the good release cannot be run": ([NO_WHEEL] * 3 + [BUG] * 3, CLAIMS, NO_ANSWER),
    "the bad release cannot be run": ([PASS] * 3 + [NO_WHEEL] * 3, CLAIMS, NO_ANSWER),
    "a reported output, and a later failure": (
        [printing(1)] * 3 + [printing(2)] * 3 + [TOO_OLD],
        CLAIMS,
        FROM_FOUR,
    ),
    "reported words that every release prints": (
        [printing("mismatches: 0")] * 3 + [printing("mismatches: 2")] * 3,
        {**CLAIMS, "criteria": quoting("mismatches: 2")},
        FROM_FOUR,
    ),
    "a result that looks like the release": (
        [printing("3.0")] * 3 + [printing("4.0")] * 3,
        {},
        FROM_FOUR,
    ),
    "a release after a hyphen": (
        [printing(f"demo-{n}.0 {n > 3}") for n in range(1, 7)],
        {},
        FROM_FOUR,
    ),
    "a missing tool with the bug's exit code": (
        [PASS] * 2 + [ending_with("jq: command not found"), ending_with("wrong sum")],
        {},
        (Kind.REGRESSION, "2.0", "4.0", None),
    ),
    "no argument": (
        [ending_with(IN_SCRIPT, "    sys.argv[1]", "IndexError: list index out of range")] * 3,
        {},
        NO_ANSWER,
    ),
    "no variable": ([ending_with(IN_SCRIPT, IN_OS, "KeyError: 'DATA'")] * 3, {}, NO_ANSWER),
    "no file, in NumPy's words": ([raising("OSError", "data.txt not found.")] * 3, {}, NO_ANSWER),
    "no file, in other words": (
        [raising("ValueError", "Path a.bin does not exist")],
        {},
        NO_ANSWER,
    ),
    "a key that is not found": (
        [raising("LookupError", "alpha: not found")] * 3,
        {},
        (Kind.NEVER_WORKED, None, "1.0", None),
    ),
}


@pytest.mark.parametrize("name", MISLEADING)
def test_what_looks_like_something_else(name):
    outcomes, options, answer = MISLEADING[name]
    assert answer_of(world_of(outcomes, **options).search()) == answer
