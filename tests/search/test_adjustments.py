"""The reporter's packages, compiler and device are tried where the bug needs them."""

import pytest

from benchmarks.search_world import ANOTHER_BUG, BUG, PASS, World, answer_of, quoting, space_of
from bisectrix.model.cell import Verdict
from bisectrix.model.evidence import Hole
from bisectrix.model.finding import Kind

RELEASES = [f"{n}.0" for n in range(1, 7)]
FROM_THREE = (Kind.REGRESSION, "2.0", "3.0", None)
QUOTED = quoting("ValueError: the shapes do not match")


def outcome(letters, cell):
    return {".": PASS, "X": BUG, "o": ANOTHER_BUG}[letters[RELEASES.index(cell.axes["demo"])]]


def with_pins(plain, pinned, pins=("gear==1.0",)):
    def lock(cell):
        return {"gear": "1.0" if "gear==1.0" in cell.patch.requirements else "2.0"}

    def behave(cell):
        return outcome(pinned if lock(cell)["gear"] == "1.0" else plain, cell)

    return World(space_of(RELEASES, pins=pins, bad="5.0", criteria=QUOTED), behave, lock)


@pytest.mark.parametrize(
    ("plain", "pinned", "is_kept"),
    [
        ("......", "..XXXX", True),
        ("oooooo", "..XXXX", True),
        ("XXXXXX", "..XXXX", True),
        ("..XXXX", "XXXXXX", False),
    ],
    ids=["to show the bug", "to get to it", "to let a release pass", "not needed"],
)
def test_the_reporters_pins_are_kept_only_where_they_are_needed(plain, pinned, is_kept):
    finding = with_pins(plain, pinned).search()
    assert answer_of(finding) == FROM_THREE
    assert finding.repairs == ["Installed gear==1.0, as the reporter has it."] * is_kept


def test_a_bug_that_the_pins_show_on_another_release_than_the_reporters_is_found():
    assert answer_of(with_pins("......", "..X...").search()) == (*FROM_THREE[:3], "4.0")


@pytest.mark.parametrize("pin", ["gear>=2", "unrelated==1.0"])
def test_a_pin_that_would_change_nothing_is_not_tried(pin):
    world = with_pins("......", "..XXXX", pins=(pin,))
    assert world.search().kind is Kind.NOT_REPRODUCED
    assert not any(cell.patch.requirements for cell in world.evidence)


def with_axes(plain, theirs):
    """The reporter has gcc 9 on a system that is not to be had."""

    def behave(cell):
        if "os" in cell.axes:
            return Hole(Verdict.UNBUILDABLE, "There is no such image.")
        return outcome(theirs if cell.axes.get("gcc") == "9" else plain, cell)

    axes = ({"gcc": "9", "os": "ubuntu:18.04"}, {"gcc": "9"})
    return World(space_of(RELEASES, reporter_axes=axes, bad="5.0", criteria=QUOTED), behave)


def test_as_many_of_the_reporters_axes_as_can_be_had_are_tried():
    world = with_axes("......", "..XXXX")
    assert answer_of(world.search()) == FROM_THREE
    assert world.reproduction.adjustments.axes == {"gcc": "9"}


@pytest.mark.parametrize(
    ("plain", "kind", "cells"),
    [
        ("......", Kind.NOT_REPRODUCED, 2),
        ("..XXXX", Kind.REGRESSION, 0),
        ("oooooo", Kind.INCONCLUSIVE, 0),
    ],
)
def test_the_reporters_axes_cost_little_where_they_do_not_help(plain, kind, cells):
    world = with_axes(plain, plain)
    assert world.search().kind is kind
    assert sum("gcc" in cell.axes for cell in world.evidence) == cells


def test_a_regression_on_the_cpu_is_not_given_up_for_what_always_fails_on_a_gpu():
    space = space_of(RELEASES, may_use_gpu=True, can_add_gpu=True)
    world = World(space, lambda cell: outcome("oooooo" if "gpu" in cell.axes else "..XXXX", cell))
    assert answer_of(world.search()) == FROM_THREE
