"""How jobs become rows of the compatibility grid, and how rows are found."""

import pytest

from bisectrix.bugs.filing import JobsAndBugs
from bisectrix.bugs.grid import GridQuery, GridStore, GridView, upgrade_queries
from bisectrix.bugs.marks import Effect, Marks
from bisectrix.model.job import State
from tests.http.seeded import VERDICTS, seed

LETTERS = {verdict: letter for letter, verdict in VERDICTS.items()}


def rows(database, limit=10, offset=0, **query):
    return GridStore(database).rows(GridQuery("toy", **query), limit, offset)


def drawn(row):
    """A capital is inferred, "m" is mixed, and "c" passes only under other conditions."""
    found, text = Marks(row, "toy").by_release, ""
    for spot in map(found.get, row.releases):
        letter = "." if not spot else "m" if spot.mixed else LETTERS[spot.verdict]
        letter = "c" if spot and spot.conditional else letter
        text += letter.upper() if spot and not spot.cell else letter
    return text


INFERENCES = {
    "between two that agree": (["p.pf..f"], "pPpfFFf"),
    "not across the boundary, nor past the ends": ([".p..f."], ".p..f."),
    "not from an overrule": (["F.f.f"], "f.fFf"),
    "flaky is the bug": (["k.f"], "kFf"),
    "not across another failure": (["f.o.f"], "f.o.f"),
    "across a hole, which stays one": (["f.u.f"], "fFuFf"),
    "under each condition apart": (["gcc=7 f.f", "gcc=9 .p."], "fMf"),
    "not from one condition to another": (["gcc=7 f..", "gcc=9 ..f"], "f.f"),
    "not across a change of Python": (["python=3.8 p...", "python=3.12 ..pf"], "c.pf"),
    "on each Python apart": (["python=3.8 p.p", "python=3.12 f.f"], "mMm"),
    "no pass over a real run": (["p.pf", "gcc=9 .o.."], "popf"),
    "whatever fails under other conditions": (["f.f", "gcc=9 ooo"], "fFf"),
    "a pass that avoids the bug clears no release": (["ff.", "env.A=1 .pp"], "fmc"),
    "nor does one on a Python that avoids it": (["python=3.12 f.", "python=3.8 pp"], "mc"),
}


@pytest.mark.parametrize(("lines", "expected"), INFERENCES.values(), ids=INFERENCES)
def test_untested_releases_are_inferred(database, lines, expected):
    seed(database, "script", *lines)
    assert drawn(*rows(database)) == expected


@pytest.mark.parametrize(
    ("later", "state", "expected"),
    [("f.p", State.DONE, "kfp"), ("uu.", State.DONE, "pf."), ("f.p", State.CANCELLED, "pf.")],
)
def test_the_runs_of_every_finished_job_count(database, later, state, expected):
    seed(database, "script", "pf.")
    newer = seed(database, "script", later, state=state)
    assert drawn(*rows(database)) == expected
    JobsAndBugs(database).delete(newer)
    assert drawn(*rows(database)) == "pf."


@pytest.mark.parametrize(
    "options",
    [
        {"env": {"SAFE": "1"}},
        {"timeout": 0.01},
        {"memory": "64M"},
        {"with": ["cog<2"]},
        {"gpus": 1},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_pass_under_other_conditions_replaces_no_verdict(database, options):
    seed(database, "script", "pff")
    seed(database, "script", "ppp", **options)
    [row] = rows(database)
    assert drawn(row) == "pmm"
    [(name, needed)] = row.fails_with.items()
    assert needed == [""] and len(row.passes_with[name]) == 1
    assert not rows(database, effects={Effect.FIXES: "3"})


def test_a_variable_is_the_same_condition_as_an_option_and_as_an_axis(database):
    seed(database, "script", "env.A= ff", "env.A=1 ff")
    seed(database, "script", "p.", env={"A": "1"})
    seed(database, "script", ".p")
    found = [(cell.axes["env.A"], cell.verdict) for cell in rows(database)[0].cells]
    assert found == [("1", "flaky"), ("", "fail"), ("1", "fail"), ("", "flaky")]


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [("pk", "pp", "pk"), ("Pf", "ff", "pf"), ("pf", "po", "pf"), ("pu", "pf", "pf")],
    ids=["flaky, then fewer runs", "an overrule", "another failure", "a hole"],
)
def test_what_a_later_job_does_not_replace(database, first, later, expected):
    seed(database, "script", first)
    seed(database, "script", later)
    assert drawn(*rows(database)) == expected


def test_each_symptom_of_a_script_has_a_row_and_earlier_passes_count_for_it(database):
    seed(database, "script", "p--")
    seed(database, "script", "-f-")
    seed(database, "script", "--f", error="KeyError: 'x'")
    seed(database, "script", "-ff", expect="wrong")
    found = [(row.symptom, row.releases, drawn(row)) for row in rows(database)]
    assert sorted(found) == [
        ("KeyError: 'x'", ["1", "3"], "pf"),
        ("ValueError: wrong", ["1", "2"], "pf"),
        ("ValueError: wrong", ["2", "3"], "ff"),
    ]


NO_NAME = "AttributeError: module 'toy' has no attribute 'ANSWR'"
UNFINISHED = {"kind": "inconclusive", "remaining": {"after": "1", "up_to": "2", "probability": 1}}
KNOWN_BUGS = {
    "nothing failed": ("pp", {}, False),
    "cancelled": ("pf", {"state": State.CANCELLED}, False),
    "failed": ("pf", {"state": State.FAILED}, False),
    "the script is broken": ("oo", {"finding": {"kind": "inconclusive"}}, False),
    "not what its report is about": ("pf", {"finding": {"kind": "inconclusive"}}, False),
    "a fluke": ("pk", {"finding": {"kind": "not_reproduced"}}, False),
    "a misspelt name": ("ff", {"error": NO_NAME, "finding": {"kind": "never_worked"}}, False),
    "a wrong call, in a grid": ("ff", {"error": "TypeError: 'int' is not callable"}, False),
    "its only failure is overruled": ("pP", {}, False),
    "a name that a release took away": ("pf", {"error": NO_NAME}, True),
    "a missing name that was asked about": ("ff", {"error": NO_NAME, "expect": "ANSWR"}, True),
    "it never worked": ("ff", {"finding": {"kind": "never_worked"}}, True),
    "the budget ran out": ("pf", {"finding": UNFINISHED}, True),
}


@pytest.mark.parametrize(("line", "options", "is_listed"), KNOWN_BUGS.values(), ids=KNOWN_BUGS)
def test_only_a_bug_is_listed(database, line, options, is_listed):
    seed(database, "script", line, **options)
    assert bool(rows(database)) == is_listed


def test_a_missing_name_becomes_a_bug_once_a_release_has_it(database):
    seed(database, "script", "-f", error=NO_NAME)
    seed(database, "script", "p-")
    assert drawn(*rows(database)) == "pf"


LATER_FINDINGS = {
    "the same cells pass this time": ("pppp", "not_reproduced", {}, "First."),
    "it saw as much, and more": ("ppffp", "regression", {}, "Later."),
    "a part of the range": ("pp", "not_reproduced", {}, "First."),
    "another range, where it passes": ("----pp", "not_reproduced", {}, "First."),
    "another range, where it fails": ("---fff", "never_worked", {}, "First."),
    "no answer": ("oooo", "inconclusive", {}, "First."),
    "a workaround": ("pppp", "not_reproduced", {"env": {"SAFE": "1"}}, "First."),
    "other conditions": ("pfff", "regression", {"env": {"WORSE": "1"}}, "First."),
}


@pytest.mark.parametrize(
    ("line", "kind", "options", "expected"), LATER_FINDINGS.values(), ids=LATER_FINDINGS
)
def test_a_finding_yields_only_to_one_that_saw_as_much(database, line, kind, options, expected):
    seed(database, "script", "ppff", finding={"summary": "First.", "first_bad": "3"})
    seed(database, "script", line, finding={"kind": kind, "summary": "Later."}, **options)
    assert rows(database)[0].finding.summary == expected


CONDITIONS = {
    "none": (["pff"], None, {}, {}),
    "one Python": (["python=3.12 f.f", "python=3.11 p.."], "2", {"python": ["3.12"]}, {}),
    "one axis of two": (
        ["gcc=7 os=a f", "gcc=7 os=b f", "gcc=9 os=a p", "gcc=9 os=b p"],
        None,
        {"gcc": ["7"]},
        {"gcc": ["9"]},
    ),
    "no longer on this release": (["gcc=7 ff", "gcc=9 pf"], "2", {}, {}),
    "today's dependencies": (
        ["pp", "dependencies=today ff"],
        "1",
        {"dependencies": ["today"]},
        {"dependencies": ["of_the_day"]},
    ),
    "an overrule is no workaround": (["gcc=7 f", "gcc=9 P"], None, {}, {}),
    "a variable that was always set": (["env.A=1 pf"], None, {"env.A": ["1"]}, {}),
}


@pytest.mark.parametrize(
    ("lines", "release", "fails", "passes"), CONDITIONS.values(), ids=CONDITIONS
)
def test_a_bug_is_listed_with_its_conditions(database, lines, release, fails, passes):
    seed(database, "script", *lines)
    [row] = rows(database, effects={Effect.AFFECTS: release} if release else {})
    assert (row.fails_with, row.passes_with) == (fails, passes)


CHANGES = {
    "on one Python of two": (["python=3.11 ppp", "python=3.12 pfp"], {"breaks 2", "fixes 3"}),
    "across a gap": (["p.f.p"], {"may_break 3", "may_fix 5"}),
    "not with a change of Python": (["python=3.12 f.", "python=3.11 .p"], set()),
    "not where it is known to be older": (["gcc=7 pff", "gcc=9 p.f"], {"breaks 2"}),
    "not by a workaround": (["f.", "env.A=1 .p"], set()),
}


@pytest.mark.parametrize(("lines", "expected"), CHANGES.values(), ids=CHANGES)
def test_which_release_breaks_or_fixes(database, lines, expected):
    seed(database, "script", *lines)
    found = Marks(rows(database)[0], "toy").effects()
    assert {f"{one} {at}" for one, at in found if one not in ("affects", "passes")} == expected


def test_a_pass_on_another_python_loses_no_bug_in_an_upgrade(database):
    seed(database, "script", "python=3.12 pf-")
    seed(database, "script", "python=3.11 --p")
    queries = upgrade_queries("toy", "2", "3").items()
    assert [name for name, one in queries if GridStore(database).count(one)] == ["maybe_lost"]


def test_a_search_answers_for_its_passes_on_the_python_of_an_old_release(database):
    finding = {"last_good": "2", "first_bad": "3"}
    seed(database, "script", "python=3.8 p..", "python=3.12 .pf", finding=finding)
    assert drawn(*rows(database)) == "ppf"


def test_todays_dependencies_change_so_their_newest_run_counts(database):
    seed(database, "script", "pp", "dependencies=today ff", finding={"first_bad": "1"})
    seed(database, "script", "dependencies=today pf")
    [row] = rows(database)
    assert (drawn(row), row.finding) == ("pm", None)


@pytest.mark.parametrize(("claim", "expected"), [("start", "ooffpp"), ("fix", "ppffoo")])
def test_a_release_in_doubt_is_no_pass_whichever_job_ran_it(database, claim, expected):
    doubts = [{"claim": claim, "why": "It prints 7, which may be right or wrong."}]
    seed(database, "script", "-pffp-", finding={"first_bad": "3", "doubts": doubts})
    seed(database, "script", "ppffpp")
    [row] = rows(database)
    assert drawn(row) == expected
    assert {c.detail for c in row.cells if c.in_doubt} == {doubts[0]["why"]}
    assert bool(rows(database, effects={Effect.FIXES: "5"})) == (claim != "fix")
    assert bool(rows(database, effects={Effect.BREAKS: "3"})) == (claim != "start")


FILTERS = {
    "a variable is unset where no job set it": ({"env.SAFE": ""}, "ba", "1 of the 3"),
    "a Python that most never ran on": ({"python": "3.9"}, "a", "2 of the 3"),
    "both": ({"env.SAFE": "", "python": "3.12"}, "b", "2 of the 3"),
}


@pytest.mark.parametrize(("where", "expected", "note"), FILTERS.values(), ids=FILTERS)
def test_a_filter_says_how_many_bugs_it_leaves_out(database, where, expected, note):
    seed(database, "a", "python=3.9 pf")
    seed(database, "b", "python=3.12 env.SAFE= pf", "python=3.12 env.SAFE=1 pp")
    seed(database, "c", "python=3.12 pf", env={"SAFE": "1"})
    assert "".join(row.title for row in rows(database, where=where)) == expected
    [said] = GridView(GridStore(database), GridQuery("toy", where=where)).notes()
    assert said.startswith("Left out, since never tested with") and note in said


def test_deleting_the_last_job_takes_its_package_and_axes_along(database):
    grid = GridStore(database)
    job_id = seed(database, "script", "gcc=10 pf", "gcc=9 pf")
    assert (grid.packages(), grid.axes("toy")) == (["toy"], {"gcc": ["9", "10"], "toy": ["1", "2"]})
    JobsAndBugs(database).delete(job_id)
    assert (grid.packages(), grid.axes("toy")) == ([], {})


def test_a_release_is_not_blamed_by_a_grid_that_left_others_out(database):
    seed(database, "script", "pf", axes={"toy": ["1", "2"]})
    assert rows(database, effects={Effect.AFFECTS: "2"})
    assert rows(database, effects={Effect.MAY_BREAK: "2"})
    assert not rows(database, effects={Effect.BREAKS: "2"})


QUERIES = {
    "all, newest first": ({}, "cba"),
    "a page": ({"limit": 1, "offset": 1}, "b"),
    "words in any order and case": ({"words": "100% STRASSE"}, "a"),
    "words are not patterns": ({"words": "%a"}, ""),
    "a grid's error": ({"words": "keyerror"}, "b"),
    "no verdict on a release": ({"untested_on": "3"}, "c"),
    "tested or inferred to affect": ({"effects": {Effect.AFFECTS: "3"}}, "ba"),
    "breaks": ({"effects": {Effect.BREAKS: "2"}}, "a"),
    "breaks, past a hole": ({"effects": {Effect.BREAKS: "4"}}, "c"),
    "fixes": ({"effects": {Effect.FIXES: "4"}}, "b"),
    "fixed": ({"status": "fixed"}, "b"),
    "by the most releases": ({"sort": "releases"}, "bac"),
    "by title": ({"sort": "title", "offset": 1}, "bc"),
    "an axis": ({"where": {"gcc": "9"}}, "cb"),
    "two axes in one cell": ({"where": {"gcc": "9", "os": "x"}}, "c"),
    "affects there": ({"where": {"gcc": "7"}, "effects": {Effect.AFFECTS: "3"}}, "b"),
    "affects, but not there": ({"where": {"gcc": "9"}, "effects": {Effect.AFFECTS: "3"}}, ""),
}


@pytest.mark.parametrize(("query", "expected"), QUERIES.values(), ids=QUERIES)
def test_rows_are_found(database, query, expected):
    seed(database, "a", "pf.f", title="a Straße at 100%")
    seed(database, "b", "gcc=7 os=x fffp", "gcc=9 os=y pppp", error="KeyError: 1")
    seed(database, "c", "gcc=9 os=x ppuf", finding={"last_good": "2", "first_bad": "4"})
    seed(database, "d", "ffff", package="another")
    assert "".join(row.title[0] for row in rows(database, **query)) == expected
