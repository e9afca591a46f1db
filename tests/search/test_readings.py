"""Jobs from bug reports: the reader proposes readings, and runs decide."""

from dataclasses import replace

import pytest

from benchmarks.search_world import (
    ANOTHER_BUG,
    BUG,
    PASS,
    TOO_OLD,
    World,
    answer_of,
    raising,
    space_of,
)
from bisectrix.model.cell import Dependencies
from bisectrix.model.finding import Kind
from bisectrix.model.reading import Passage, Quote, Reading
from bisectrix.model.space import Criteria
from bisectrix_runner.contract import Ending, Run

ERROR = Quote(kind="error", actual="ValueError: the shapes do not match")
NO_ANSWER = (Kind.INCONCLUSIVE, None, None, None)
NOT_REPRODUCED = (Kind.NOT_REPRODUCED, None, None, None)
FROM_THREE = (Kind.REGRESSION, "2.0", "3.0", None)
UNTIL_THREE = (Kind.NEVER_WORKED, None, "1.0", "3.0")
ALWAYS = (Kind.NEVER_WORKED, None, "1.0", None)


def reading(quote=None, **fields):
    return Reading(script="demo.compute()", quote=quote, **fields)


def printing(text, code=0):
    return Run(Ending.EXITED, code, stdout=f"{text}\n", seconds=0.3)


def complaining(text):
    return replace(printing(text, 16), facts={"shell": "bash"})


def world_of(readings, *outcomes, **options):
    """For each reading, one outcome a release from 1.0 on. Text is what the script prints."""
    releases = [f"{n}.0" for n in range(1, len(outcomes[0]) + 1)]

    def behave(cell):
        outcome = outcomes[cell.patch.reading][releases.index(cell.axes["demo"])]
        return printing(outcome) if isinstance(outcome, str) else outcome

    return World(space_of(releases, readings=tuple(readings), **options), behave)


def output(actual, expected=""):
    return Quote(kind="output", actual=actual, expected=expected)


OUTPUTS = {
    "a regression": (output("False"), ["True", "True", "False", "False"], FROM_THREE),
    "a fix is no regression": (output("False"), ["False", "False", "True", "True"], UNTIL_THREE),
    "wrong on every release": (output("404", "200"), ["404"] * 4, ALWAYS),
    "only the expected one": (output("404", "200"), ["200"] * 4, NOT_REPRODUCED),
    "the other truth value": (output("False"), ["True"] * 4, NOT_REPRODUCED),
    "neither": (output("404", "200"), ["500"] * 4, NO_ANSWER),
    "a fix in other words": (
        output("Max(2, x)", "Max[x,2]"),
        ["Max(2, x)"] * 2 + ["Max[2, x]"] * 2,
        UNTIL_THREE,
    ),
    "a third output is no pass": (
        output("404", "200"),
        ["500", "404", "404", "200"],
        (Kind.NEVER_WORKED, None, "2.0", "4.0"),
    ),
    "one space": (output("a@ b"), ["a@ b", "a@ b", "a @ b", "a @ b"], UNTIL_THREE),
    "spaces lost in pasting": (output("[1,2]"), ["[1, 2]"] * 2 + ["[1, 3]"] * 2, UNTIL_THREE),
    "an older format": (output("(A)[i]"), ["A[i]", "(A)[i]", "B", "B"], UNTIL_THREE),
    "NumPy 2's scalars": (output("1.5"), ["1.5", "np.float64(1.5)", "2.5", "2.5"], UNTIL_THREE),
    "another dtype": (
        output("np.float32(1.5)"),
        ["np.float64(1.5)"] * 2 + ["np.float32(1.5)"] * 2,
        FROM_THREE,
    ),
    "the last digits": (
        output("0.30000000000000004", "0.3"),
        ["0.3"] * 2 + ["0.30000000000000004"] * 2,
        FROM_THREE,
    ),
    "a set's order": (output("{1, 2}"), ["{2, 1}", "{1, 2}", "{1}", "{1}"], UNTIL_THREE),
    "whole lines only": (output("4"), ["44", "44", "x\n4", "4\ny"], FROM_THREE),
    "a part of a line": (output("...E275..."), ["", "", "a:2: E275 x", "a:3: E275 y"], FROM_THREE),
    "rewrapped": (output("[1,\n 2]"), ["[1, 3]"] * 2 + ["[1, 2]"] * 2, FROM_THREE),
    "the expected one holds the other": (
        output("a", "a\nb"),
        ["a"] * 2 + ["a\nb"] * 2,
        UNTIL_THREE,
    ),
    "only the expected one is quoted": (output("", "7"), ["7", "7", "8", "9"], FROM_THREE),
    "and no release prints it": (output("", "7"), ["8"] * 4, NO_ANSWER),
    "a linter that complains either way": (
        output("E1"),
        [complaining("E1\na.py:1: E2")] * 2 + [complaining("a.py:1: E2")] * 2,
        UNTIL_THREE,
    ),
    "two later outputs, and either may be the fix": (
        output("404"),
        ["404", "404", "500", "200"],
        NO_ANSWER,
    ),
    "an earlier output that is not the fix's": (
        output("404"),
        ["500", "404", "404", "200"],
        (Kind.NEVER_WORKED, None, "2.0", "4.0"),
    ),
    "an earlier output that is the fix's": (
        output("404"),
        ["200", "404", "404", "200"],
        (Kind.REGRESSION, "1.0", "2.0", "4.0"),
    ),
    "only the format changes": (
        Quote(kind="output", actual="[1, 2]", is_about_form=False),
        ["[1, 2]"] * 2 + ["(1, 2)"] * 2,
        NO_ANSWER,
    ),
    "the quote stays while the rest changes": (
        output("a"),
        ["a\n1"] * 2 + ["a\n2"] * 2,
        NO_ANSWER,
    ),
    "a line that works prints the expected value": (
        output("True", "False"),
        ["False\nTrue"] * 2 + ["False\nFalse"] * 2,
        UNTIL_THREE,
    ),
    "a crash that becomes another error": (
        ERROR,
        [PASS, BUG, BUG, ANOTHER_BUG],
        (Kind.REGRESSION, "1.0", "2.0", None),
    ),
    "another error just before the bug": (
        ERROR,
        [PASS, ANOTHER_BUG, BUG, BUG],
        (Kind.REGRESSION, "1.0", "3.0", None),
    ),
    "a quoted error that is our own lack": (
        Quote(kind="error", actual="OSError: Network is unreachable"),
        [raising("OSError", "Network is unreachable")] * 3,
        NO_ANSWER,
    ),
    "a failure is no fix": (output("404"), ["404", "404", BUG, BUG], NO_ANSWER),
    "a missing error": (
        Quote(kind="missing_error", expected="ValueError"),
        [PASS, PASS, BUG, BUG],
        UNTIL_THREE,
    ),
    "any missing error": (Quote(kind="missing_error"), [BUG, BUG, PASS, PASS], FROM_THREE),
    "another error is not the missing one": (
        Quote(kind="missing_error", expected="ValueError"),
        [PASS, ANOTHER_BUG, BUG, BUG],
        UNTIL_THREE,
    ),
    "the quoted error": (ERROR, [PASS, PASS, BUG, BUG], FROM_THREE),
    "caught and printed": (
        ERROR,
        ["ok", "ok", *["ValueError: the shapes do not match"] * 2],
        FROM_THREE,
    ),
    "no error on any release": (ERROR, [PASS] * 4, NOT_REPRODUCED),
    "another failure on every release": (ERROR, [ANOTHER_BUG] * 4, NO_ANSWER),
    "a slowdown": (Quote(kind="slowdown"), [PASS] * 2 + [replace(PASS, seconds=3)] * 2, FROM_THREE),
    "no slowdown here": (Quote(kind="slowdown"), [PASS] * 4, NO_ANSWER),
    "a leak": (
        Quote(kind="memory"),
        [replace(PASS, peak_memory=m << 20) for m in (25, 26, 289, 290)],
        FROM_THREE,
    ),
    "only what any release takes to start": (
        Quote(kind="memory", ratio=1.5),
        [replace(PASS, peak_memory=m << 20) for m in (25, 26, 44, 46)],
        NO_ANSWER,
    ),
    "nothing quoted, and a failure": (None, [PASS, PASS, BUG, BUG], FROM_THREE),
    "nothing quoted, and it always fails": (None, [BUG] * 4, NO_ANSWER),
    "nothing quoted, and an API that is new": (None, [TOO_OLD] * 2 + [PASS] * 2, NO_ANSWER),
    "nothing quoted, and a change of output": (None, ["a", "a", "b", "b"], NO_ANSWER),
    "nothing quoted, and nothing happens": (None, [PASS] * 4, NO_ANSWER),
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_what_the_report_quotes(name):
    quote, outcomes, answer = OUTPUTS[name]
    assert answer_of(world_of([reading(quote)], outcomes, max_runs=80).search()) == answer


def test_the_quoted_output_is_bad_whatever_versions_the_prose_names():
    world = world_of(
        [reading(output("False"))], ["False"] * 2 + ["True"] * 2, good="1.0", bad="4.0"
    )
    finding = world.search()
    assert answer_of(finding) == UNTIL_THREE
    assert finding.summary == (
        "Already prints the wrong output on demo 1.0, the oldest tried, fixed in 3.0."
    )
    assert not any("reported as" in note for note in finding.notes)


def test_the_first_reading_that_shows_the_quote_is_kept():
    readings = [reading(ERROR), reading(ERROR, repairs=["Displayed the value."], certainty=0.95)]
    world = world_of(readings, [PASS] * 4, [PASS, PASS, BUG, BUG], bad="3.0")
    finding = world.search()
    assert (answer_of(finding), finding.repairs) == (FROM_THREE, ["Displayed the value."])
    assert finding.confidence == pytest.approx(0.95, abs=0.005)
    assert sum(len(o.runs) for cell, o in world.evidence.items() if not cell.patch.reading) == 1


def test_a_checker_that_no_longer_crashes_passes_though_it_complains():
    complains = complaining("a.py:1:0: C0114: no docstring")
    world = world_of([reading(ERROR)], [BUG, BUG, complains, complains])
    assert answer_of(world.search()) == UNTIL_THREE


def test_the_releases_that_the_report_names_are_tried_first():
    world = world_of([reading(ERROR)], [PASS] * 5 + [BUG] + [PASS] * 9, named=("6.0",))
    assert world.search().first_bad == "6.0"
    assert world.probes[0].cells == (world.space.line[5],)


def test_with_no_match_the_answer_has_both_sides_and_a_question():
    finding = world_of([reading(ERROR)], [ANOTHER_BUG] * 3, bad="2.0").search()
    [tried] = finding.readings
    assert (tried.release, tried.quoted) == ("2.0", ERROR.actual)
    assert tried.got.endswith("KeyError: 'axis'")
    assert finding.question.endswith("?")
    assert [one.signature for one in finding.other_bugs] == ["KeyError: 'axis'"]


def test_code_that_may_be_incomplete_is_never_not_reproduced():
    world = world_of([reading(ERROR, is_complete=False)], [PASS] * 3)
    assert answer_of(world.search()) == NO_ANSWER


@pytest.mark.parametrize("quote", [output("404", "200"), ERROR, None])
def test_another_failure_with_todays_dependencies_is_never_the_finding(quote):
    world = world_of([reading(quote)], ["500"] * 3)
    world.lock = lambda cell: {"helper": "2" if cell.dependencies is Dependencies.TODAY else "1"}
    world.behave = lambda cell: ANOTHER_BUG if cell.dependencies is Dependencies.TODAY else PASS
    assert world.search().kind in (Kind.INCONCLUSIVE, Kind.NOT_REPRODUCED)


@pytest.mark.parametrize(
    ("prose", "failure", "kind"),
    [
        ("The labels are in the wrong place.", BUG, Kind.INCONCLUSIVE),
        ("It fails.", TOO_OLD, Kind.INCONCLUSIVE),
        ("It fails.", BUG, Kind.DEPENDENCY),
    ],
)
def test_todays_dependencies_are_blamed_only_for_a_failure_that_may_be_the_reported_one(
    prose, failure, kind
):
    criteria = Criteria(passages=(Passage(kind="prose", text=prose),))
    world = world_of([reading()], [PASS] * 3, bad="3.0", criteria=criteria)
    world.index = {"helper": ("1", "2")}
    world.lock = lambda cell: {"helper": "2" if is_new(cell) else "1"}
    world.behave = lambda cell: failure if is_new(cell) else PASS

    def is_new(cell):
        return (
            dict(cell.pins).get("helper", "2" if cell.dependencies is Dependencies.TODAY else "1")
            == "2"
        )

    assert world.search().kind is kind


def test_a_finding_with_nothing_quoted_says_so():
    finding = world_of([reading()], [PASS, PASS, BUG, BUG]).search()
    assert finding.confidence < 0.9
    assert any("quotes no error or output" in note for note in finding.notes)


@pytest.mark.parametrize(
    ("error", "requirement"),
    [
        (("ModuleNotFoundError", "No module named 'yaml'"), "pyyaml"),
        (("ImportError", "Missing optional dependency 'openpyxl'. Use pip."), "openpyxl"),
        (("ModuleNotFoundError", "Requirement 'tabulate>=0.8' not met."), "tabulate"),
        (("RuntimeError", "Install Demo with the 'async' extra to use it."), "Demo[async]"),
        (("ValueError", "Run `pip install -U rich` first"), "rich"),
    ],
)
def test_what_the_script_lacks_is_added(error, requirement):
    def behave(cell):
        if cell.patch.script:
            return printing("noise\nfrom demo import compute")
        if not cell.patch.imports:
            return raising("NameError", "name 'compute' is not defined")
        if cell.patch.requirements != (requirement,):
            return raising(*error)
        return BUG if cell.axes["demo"] >= "3.0" else PASS

    world = world_of([reading(ERROR, import_finder="find()")], [PASS] * 4)
    world.behave = behave
    finding = world.search()
    assert answer_of(finding) == FROM_THREE
    assert finding.repairs == [
        "Added `from demo import compute`.",
        f"Installed {requirement}, which the script asked for.",
    ]


@pytest.mark.parametrize("module", ["pytest", "demo"])
def test_an_import_that_dies_on_every_release_is_no_bug(module):
    dies = raising("TypeError", "required field missing", module=module)
    dies = replace(dies, stderr=dies.stderr.replace("demo.compute()", f"import {module}"))
    finding = world_of([], [dies] * 3).search()
    assert answer_of(finding) == NO_ANSWER
    assert "required field missing" in finding.summary


def test_never_worked_is_said_only_from_the_first_release():
    summaries = [
        world_of([], [BUG] * 2, starts_at_first_release=first).search().summary
        for first in (False, True)
    ]
    assert summaries == [
        "Already fails on demo 1.0, the oldest tried.",
        "Never worked: fails from demo 1.0.",
    ]


def test_a_script_that_is_a_guess_needs_a_quote():
    outcomes = [PASS, PASS, BUG, BUG]
    assert answer_of(world_of([reading(certainty=0.8)], outcomes).search()) == NO_ANSWER
    assert answer_of(world_of([reading(ERROR, certainty=0.8)], outcomes).search()) == FROM_THREE
