"""How jobs become rows of the compatibility grid, and how rows are found."""

from contextlib import closing

import pytest

from bisectrix.model.grid import Effect, GridQuery, spots
from bisectrix.model.job import State
from bisectrix.store.database import Database
from bisectrix.store.grid import GridStore
from bisectrix.store.jobs import JobStore
from tests.http.seeded import VERDICTS, seed

LETTERS = {verdict: letter for letter, verdict in VERDICTS.items()}


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as opened:
        yield opened


def rows(database, limit=10, offset=0, **query):
    return GridStore(database).rows(GridQuery("toy", **query), limit, offset)


def drawn(row):
    """A capital is inferred, and "m" is a mix of passing and failing cells."""
    found, text = spots(row, "toy", "toy"), ""
    for spot in map(found.get, row.releases):
        letter = "." if not spot else "m" if spot.mixed else LETTERS[spot.verdict]
        text += letter.upper() if spot and not spot.cell else letter
    return text


INFERENCES = {
    "between two that agree": (["p.pf..f"], "pPpfFFf"),
    "not across the boundary, nor past the ends": ([".p..f."], ".p..f."),
    "flaky is the bug": (["k.f"], "kFf"),
    "not across another failure": (["f.o.f"], "f.o.f"),
    "across a hole, which stays one": (["f.u.f"], "fFuFf"),
    "under each condition apart": (["gcc=7 f.f", "gcc=9 .p."], "fMf"),
    "not from one condition to another": (["gcc=7 f..", "gcc=9 ..f"], "f.f"),
    "across a change of Python": (["python=3.8 p..", "python=3.12 ..p"], "pPp"),
    "not where Pythons disagree": (["python=3.8 p.p", "python=3.12 f.f"], "m.m"),
}


@pytest.mark.parametrize(("lines", "expected"), INFERENCES.values(), ids=INFERENCES)
def test_untested_releases_are_inferred(database, lines, expected):
    seed(database, "script", *lines)
    assert drawn(*rows(database)) == expected


@pytest.mark.parametrize(
    ("later", "state", "expected"),
    [("f.p", State.DONE, "ffp"), ("uu.", State.DONE, "pf."), ("f.p", State.CANCELLED, "pfp")],
)
def test_the_newest_run_of_a_finished_job_counts(database, later, state, expected):
    seed(database, "script", "pf.")
    newer = seed(database, "script", later, state=state)
    assert drawn(*rows(database)) == expected
    JobStore(database).delete(newer)
    assert drawn(*rows(database)) == "pf."


@pytest.mark.parametrize(
    ("line", "kind", "expected"),
    [
        ("ppp", "not_reproduced", "Later."),
        ("pp", "not_reproduced", "First."),
        ("ooo", "inconclusive", "First."),
    ],
)
def test_a_finding_yields_only_to_one_that_saw_as_much(database, line, kind, expected):
    seed(database, "script", "ppf", finding={"summary": "First."})
    seed(database, "script", line, finding={"kind": kind, "summary": "Later."})
    assert rows(database)[0].finding.summary == expected


def test_deleting_the_last_job_takes_its_package_and_axes_along(database):
    grid = GridStore(database)
    job_id = seed(database, "script", "gcc=10 pf", "gcc=9 pf")
    assert (grid.packages(), grid.axes("toy")) == (["toy"], {"gcc": ["9", "10"], "toy": ["1", "2"]})
    JobStore(database).delete(job_id)
    assert (grid.packages(), grid.axes("toy")) == ([], {})


def test_a_release_is_not_blamed_by_a_grid_that_left_others_out(database):
    seed(database, "script", "pf", axes={"toy": ["1", "2"]})
    assert rows(database, effects={Effect.AFFECTS: "2"})
    assert not rows(database, effects={Effect.BREAKS: "2"})


QUERIES = {
    "all, newest first": ({}, "cba"),
    "a page": ({"limit": 1, "offset": 1}, "b"),
    "words in any order and case": ({"words": "100% STRASSE"}, "a"),
    "words are not patterns": ({"words": "%a"}, ""),
    "tested or inferred to affect": ({"effects": {Effect.AFFECTS: "3"}}, "ba"),
    "breaks": ({"effects": {Effect.BREAKS: "2"}}, "a"),
    "breaks, past a hole": ({"effects": {Effect.BREAKS: "4"}}, "c"),
    "fixes": ({"effects": {Effect.FIXES: "4"}}, "b"),
    "an axis": ({"where": {"gcc": "9"}}, "cb"),
    "two axes in one cell": ({"where": {"gcc": "9", "os": "x"}}, "c"),
    "affects there": ({"where": {"gcc": "7"}, "effects": {Effect.AFFECTS: "3"}}, "b"),
    "affects, but not there": ({"where": {"gcc": "9"}, "effects": {Effect.AFFECTS: "3"}}, ""),
}


@pytest.mark.parametrize(("query", "expected"), QUERIES.values(), ids=QUERIES)
def test_rows_are_found(database, query, expected):
    seed(database, "a", "pf.f", title="a Straße at 100%")
    seed(database, "b", "gcc=7 os=x fffp", "gcc=9 os=y pppp")
    seed(database, "c", "gcc=9 os=x ppuf", finding={"last_good": "2", "first_bad": "4"})
    seed(database, "d", "ffff", package="another")
    assert "".join(row.title[0] for row in rows(database, **query)) == expected
