"""Who is to blame: the package, a dependency, Python or another axis."""

import pytest

from benchmarks.search_world import ANOTHER_BUG, BUG, PASS, World, answer_of, raising, space_of
from bisectrix.model.cell import Cell, Dependencies, Verdict
from bisectrix.model.evidence import Hole, Observed
from bisectrix.model.finding import Culprit, Kind, Window
from bisectrix.model.space import Criteria, Space
from bisectrix.model.step import Conclusion
from bisectrix.search.steps import judge, step
from bisectrix_runner.contract import Ending, Run

RELEASES = [f"{n}.0" for n in range(1, 9)]
INDEX = dict.fromkeys(["helper", "extra", *(f"filler{n}" for n in range(12))], tuple(RELEASES))
BROKEN_IMPORT = raising("ImportError", "undefined symbol: init", "<module>")


def major(cell, axis="demo"):
    return int(cell.axes[axis].partition(".")[0])


def searched(world):
    finding = world.search()
    assert step(world.space, world.evidence) == Conclusion(finding)
    return finding


def with_dependencies(rule, day, *, forced=lambda release, lock: False, **options):
    """`day` gives a release's dependencies, by major version; today's are all at 8."""

    def majors(cell):
        lock = day(major(cell))
        if cell.dependencies is Dependencies.TODAY:
            lock = dict.fromkeys(lock, 8)
        return {**lock, **{name: int(float(version)) for name, version in cell.pins}}

    return World(
        space_of(RELEASES, **options),
        lambda cell: rule(major(cell), majors(cell)),
        lambda cell: {"demo": cell.axes["demo"], **{n: f"{v}.0" for n, v in majors(cell).items()}},
        lambda cell: bool(cell.pins) and forced(major(cell), majors(cell)),
        INDEX,
    )


def jump_at_five(release):
    return dict.fromkeys(["extra", "helper"], 7 if release >= 5 else 2)


def needs_new_helper(release, lock):
    return release >= 5 and lock["helper"] < 7


ITSELF = Culprit(package="demo", last_good="4.0", first_bad="5.0")
HELPER = Culprit(package="helper", last_good="3.0", first_bad="4.0")
EXCHANGES = {
    "the package": (lambda r, lock: BUG if r >= 5 else PASS, None, ITSELF, False),
    "a dependency": (lambda r, lock: BUG if lock["helper"] >= 4 else PASS, None, HELPER, True),
    "a forced pin that the reverse exchange bears out": (
        lambda r, lock: BUG if lock["helper"] >= 4 else PASS,
        needs_new_helper,
        HELPER,
        False,
    ),
    "a forced pin alone": (
        lambda r, lock: BUG if r >= 5 and lock["helper"] >= 4 else PASS,
        needs_new_helper,
        ITSELF,
        False,
    ),
    "a pin that breaks the import": (
        lambda r, lock: BROKEN_IMPORT if needs_new_helper(r, lock) else BUG if r >= 5 else PASS,
        None,
        ITSELF,
        False,
    ),
    "a dependency, beside a pin that breaks the import": (
        lambda r, lock: (
            BROKEN_IMPORT
            if (r >= 5) != (lock["extra"] >= 7)
            else (BUG if lock["helper"] >= 4 else PASS)
        ),
        None,
        HELPER,
        True,
    ),
}


@pytest.mark.parametrize("name", EXCHANGES)
def test_exchanging_dependencies(name):
    rule, forced, culprit, offers_pin = EXCHANGES[name]
    finding = searched(with_dependencies(rule, jump_at_five, forced=forced or (lambda *_: False)))
    assert answer_of(finding) == (Kind.REGRESSION, "4.0", "5.0", None)
    assert finding.culprit == culprit
    assert ("Pin helper==3.0." in finding.workarounds) == offers_pin


def test_one_dependency_among_many_is_found_by_halving():
    world = with_dependencies(
        lambda r, lock: BUG if lock["helper"] >= 4 else PASS,
        lambda r: dict.fromkeys(INDEX, 7 if r >= 5 else 2),
    )
    assert searched(world).culprit == HELPER
    assert sum(bool(cell.pins) for cell in world.evidence) < len(INDEX)


def test_a_dependency_that_the_release_brought_in():
    error = raising("ValueError", "bad", module="helper")
    world = with_dependencies(
        lambda r, lock: error if lock.get("helper", 0) >= 4 else PASS,
        lambda r: {"helper": 7} if r >= 5 else {},
    )
    assert searched(world).culprit == HELPER


def test_cuda_libraries_are_not_exchanged_one_by_one():
    names = [f"nvidia-lib{n}" for n in range(12)]

    def rule(release, lock):
        fits = all((lock[name] == 7) == (release >= 5) for name in names)
        return BROKEN_IMPORT if not fits else BUG if release >= 5 else PASS

    world = with_dependencies(
        rule, lambda r: dict.fromkeys([*names, "helper", "extra"], 7 if r >= 5 else 2)
    )
    finding = searched(world)
    assert finding.culprit == ITSELF
    assert sum(bool(cell.pins) for cell in world.evidence) == 3
    assert "could not be ruled out: nvidia-lib0" in finding.notes[0]


def test_todays_dependencies_can_be_slower():
    world = with_dependencies(
        lambda r, lock: Run(Ending.EXITED, 0, seconds=3.0 if lock["helper"] >= 4 else 1.0),
        lambda r: {"helper": 2},
        criteria=Criteria(slower_than=2.0),
    )
    finding = searched(world)
    assert (finding.kind, finding.culprit, finding.slowdown.ratio) == (Kind.DEPENDENCY, HELPER, 3)


def test_stop_at_first_bad_skips_the_fix_and_the_culprit():
    world = with_dependencies(
        lambda r, lock: BUG if 5 <= r < 7 else PASS, jump_at_five, stop_at_first_bad=True
    )
    finding = searched(world)
    assert (finding.first_bad, finding.fixed_in, finding.culprit) == ("5.0", None, None)
    assert not any(cell.pins for cell in world.evidence)


@pytest.mark.parametrize("bad", ["3.0", None])
def test_a_bug_that_needs_todays_dependencies(bad):
    world = with_dependencies(
        lambda r, lock: BUG if r < 6 and lock["helper"] >= 4 else PASS,
        lambda r: {"helper": 2, "extra": 2},
        bad=bad,
    )
    finding = searched(world)
    assert answer_of(finding) == (Kind.DEPENDENCY, None, None, "6.0")
    assert finding.culprit == HELPER
    assert finding.summary == (
        f"demo {bad or '5.0'} passes with the dependencies of its day and fails with today's, "
        "fixed in 6.0. The cause is helper 4.0; 3.0 passes."
    )
    first_today = next(cell for cell in world.evidence if cell.dependencies is Dependencies.TODAY)
    assert first_today.axes["demo"] == (bad or "8.0")


def test_todays_dependencies_can_change_an_output():
    world = with_dependencies(
        lambda r, lock: Run(Ending.EXITED, 0, stdout=f"sorted: {lock['helper'] < 4}"),
        lambda r: {"helper": 2},
    )
    finding = searched(world)
    assert (finding.kind, finding.culprit) == (Kind.DEPENDENCY, HELPER)


def test_a_wrong_claim_that_todays_dependencies_break_does_not_hide_a_regression():
    world = with_dependencies(
        lambda r, lock: BROKEN_IMPORT if r < 4 and lock["helper"] > 2 else BUG if r == 6 else PASS,
        lambda r: {"helper": 2},
        bad="2.0",
    )
    assert answer_of(searched(world)) == (Kind.REGRESSION, "5.0", "6.0", "7.0")


def python_changes_at_five(rule, pythons):
    line = tuple(
        Cell.of({"demo": r, "python": "3.12" if n >= 5 else "3.9"})
        for n, r in enumerate(RELEASES, 1)
    )
    supported = {r: pythons(n) for n, r in enumerate(RELEASES, 1)}

    def behave(cell):
        assert cell.axes["python"] in supported[cell.axes["demo"]]
        return BUG if rule(major(cell), cell.axes["python"] == "3.12") else PASS

    return searched(World(Space("demo", "demo", line, pythons=supported), behave))


def both(release):
    return ("3.9", "3.12")


def new_from_five(release):
    return ("3.9", "3.12") if release >= 5 else ("3.9",)


def disjoint(release):
    return ("3.12",) if release >= 5 else ("3.9",)


NEW_ONLY = {"python": ["3.12"]}


@pytest.mark.parametrize(
    ("rule", "pythons", "answer", "conditions"),
    [
        (lambda r, new: r >= 5, both, (Kind.REGRESSION, "4.0", "5.0", None), {}),
        (lambda r, new: r >= 5, new_from_five, (Kind.REGRESSION, "4.0", "5.0", None), {}),
        (lambda r, new: new, both, (Kind.ENVIRONMENT, None, None, None), NEW_ONLY),
        (lambda r, new: new, new_from_five, (Kind.ENVIRONMENT, None, None, None), NEW_ONLY),
        (lambda r, new: new and r >= 3, both, (Kind.REGRESSION, "2.0", "3.0", None), NEW_ONLY),
        (lambda r, new: new, disjoint, (Kind.INCONCLUSIVE, None, None, None), {}),
        (
            lambda r, new: r >= 3 and not new,
            both,
            (Kind.REGRESSION, "2.0", "3.0", None),
            {"python": ["3.9"]},
        ),
    ],
)
def test_a_change_of_python_is_never_blamed_on_the_package(rule, pythons, answer, conditions):
    finding = python_changes_at_five(rule, pythons)
    assert (answer_of(finding), finding.conditions) == (answer, conditions)


def test_a_fix_that_may_be_pythons_is_in_doubt_and_not_denied():
    finding = python_changes_at_five(lambda r, new: 2 < r < 5, disjoint)
    assert (finding.first_bad, finding.fixed_in) == ("3.0", None)
    assert "Whether it is fixed is not known. 5.0 passes, but on another Python" in finding.summary


@pytest.mark.parametrize(("last_good", "first_bad"), [("3.11", "3.12"), ("3.9", "3.10")])
def test_a_bug_that_never_worked_is_tried_on_other_pythons(last_good, first_bad):
    pythons = ("3.8", "3.9", "3.10", "3.11", "3.12", "3.13")
    failing = pythons[pythons.index(first_bad) :]
    space = space_of(RELEASES, "3.12", pythons=dict.fromkeys(RELEASES, pythons))
    finding = searched(
        World(space, lambda c: BUG if c.axes["python"] in failing and major(c) < 6 else PASS)
    )
    assert answer_of(finding) == (Kind.NEVER_WORKED, None, "1.0", "6.0")
    assert finding.culprit == Culprit(package="python", last_good=last_good, first_bad=first_bad)


@pytest.mark.parametrize(
    ("is_given", "size", "tries_others"),
    [(True, 8e8, False), (True, 2e7, True), (False, 8e8, True)],
)
def test_a_given_python_is_left_only_if_that_is_cheap(is_given, size, tries_others):
    pythons = dict.fromkeys(RELEASES, ("3.10", "3.11"))
    space = space_of(RELEASES, pythons=pythons, has_given_python=is_given)
    world = World(space, lambda cell: BUG if major(cell) < 6 else PASS)
    world.evidence = dict.fromkeys(space.line, Observed(python_bytes=size))
    notes = searched(world).notes
    assert any(cell.axes["python"] == "3.10" for cell in world.evidence) == tries_others
    assert any("Only Python 3.11" in note for note in notes) != tries_others


def test_other_pythons_are_optional():
    hole = Hole(Verdict.UNBUILDABLE, "It cannot be fetched.")
    space = space_of(RELEASES, pythons=dict.fromkeys(RELEASES, ("3.10", "3.11")))
    world = World(space, lambda cell: BUG if cell.axes["python"] == "3.11" else hole)
    finding = searched(world)
    assert finding.kind is Kind.NEVER_WORKED
    assert finding.notes == ["No other Python could be judged, so Python is not ruled out."]
    assert all(p.optional == (p.cells[0].axes["python"] == "3.10") for p in world.probes)


def matrix(releases, alternatives, behave, **options):
    first = {axis: values[0] for axis, values in alternatives.items()}
    line = tuple(Cell.of({"demo": release, **first}) for release in releases)
    return World(Space("demo", "demo", line, alternatives, **options), behave)


@pytest.mark.parametrize("compilers", [("7", "9"), ("9", "7")])
def test_a_regression_with_one_compiler(compilers):
    abort = Run(Ending.SIGNALLED, signal="SIGABRT", stderr="what(): dispatch_key_.has_value()")
    old_gcc = {"2.1.2": PASS, "2.2.0": abort, "2.2.1": abort, "2.2.2": ANOTHER_BUG}
    world = matrix(
        old_gcc,
        {"gcc": compilers},
        lambda cell: old_gcc[cell.axes["demo"]] if cell.axes["gcc"] == "7" else PASS,
        criteria=Criteria(expect=r"dispatch_key_\.has_value"),
        cold_build_seconds=60.0,
    )
    finding = searched(world)
    assert finding.summary.startswith("Passes on demo 2.1.2, fails since 2.2.0, with gcc 7 only.")
    assert (finding.conditions, finding.fixed_in) == ({"gcc": ["7"]}, None)
    assert "Run with gcc 9." in finding.workarounds
    newest = Cell.of({"demo": "2.2.2", "gcc": "7"})
    assert judge(world.space, world.evidence)[newest].verdict is Verdict.OTHER


def test_only_the_axes_that_matter_are_conditions():
    alternatives = {"gcc": ("9", "8", "7"), "env.FAST": ("", "1"), "os": ("debian", "ubuntu")}
    finding = searched(
        matrix(
            RELEASES,
            alternatives,
            lambda c: BUG if c.axes["gcc"] != "9" and c.axes["env.FAST"] else PASS,
        )
    )
    assert answer_of(finding) == (Kind.ENVIRONMENT, None, None, None)
    assert finding.conditions == {"gcc": ["8", "7"], "env.FAST": ["1"]}
    assert finding.workarounds == ["Run with gcc 9.", "Run with FAST unset."]


def test_an_axis_value_that_cannot_run_is_no_workaround():
    hole = Hole(Verdict.UNBUILDABLE, "No such compiler.")
    finding = searched(
        matrix(
            RELEASES,
            {"gcc": ("7", "9")},
            lambda c: hole if c.axes["gcc"] == "9" else BUG if major(c) > 4 else PASS,
        )
    )
    assert (finding.conditions, finding.workarounds) == ({}, ["Use demo 4.0."])


@pytest.mark.parametrize(
    ("axis", "values", "summary"),
    [
        ("gcc", ["7", "8", "9", "10"], "Passes on gcc 8, fails from 9."),
        ("python", ["3.9", "3.10", "3.11", "3.12"], "Passes on Python 3.10, fails from 3.11."),
    ],
)
def test_bisecting_over_another_axis(axis, values, summary):
    line = tuple(Cell.of({"demo": "1.0", "python": "3.11", axis: value}) for value in values)
    space = Space(axis, "demo", line)
    finding = searched(World(space, lambda c: BUG if c.axes[axis] in values[2:] else PASS))
    assert (finding.summary, finding.over, finding.culprit.package) == (summary, axis, axis)


def test_nightlies_narrow_the_boundary():
    nightlies = [f"5.0.dev{day}" for day in range(10, 30)]
    history = ("4.0rc1", "4.0", *nightlies, "5.0rc1", *RELEASES[4:])
    world = World(
        space_of(RELEASES, nightlies=True),
        lambda c: BUG if c.axes["demo"] in history[history.index("5.0.dev17") :] else PASS,
        index={"demo": history},
    )
    finding = searched(world)
    assert answer_of(finding) == (Kind.REGRESSION, "4.0", "5.0", None)
    assert finding.nightly == Window(last_good="5.0.dev16", first_bad="5.0.dev17")


def test_an_index_without_nightlies_is_said_to_have_none():
    world = World(space_of(RELEASES, nightlies=True), lambda c: BUG if major(c) > 4 else PASS)
    finding = searched(world)
    assert finding.nightly is None
    assert finding.notes == ["The index has no usable pre-release between 4.0 and 5.0."]


def test_an_index_that_has_dropped_older_nightlies_says_how_far_they_go():
    world = World(
        space_of(RELEASES, nightlies=True),
        lambda c: BUG if major(c) > 4 else PASS,
        index={"demo": (*RELEASES, "99.0.dev2", "99.0.dev3")},
    )
    assert searched(world).notes[0].endswith("Its nightlies go back only to 99.0.dev2.")


def test_the_package_is_not_blamed_for_what_either_of_two_dependencies_does():
    world = with_dependencies(
        lambda r, lock: BUG if max(lock.values()) >= 4 else PASS, jump_at_five
    )
    finding = searched(world)
    assert (finding.first_bad, finding.culprit) == ("5.0", None)
    assert "among the dependencies (extra, helper)" in finding.notes[0]


def test_the_index_is_not_asked_about_an_axis_that_is_no_package():
    line = tuple(Cell.of({"demo": "1.0", "gcc": str(n)}) for n in range(7, 13))
    space = Space("gcc", "demo", line, job_id="job")
    world = World(space, lambda cell: BUG if major(cell, "gcc") >= 10 else PASS)
    assert searched(world).workarounds == ["Use gcc 9."]
    assert not world.space.facts
