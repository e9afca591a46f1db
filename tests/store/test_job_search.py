import pytest

from bisectrix.model.finding import Kind
from bisectrix.model.job import State
from bisectrix.store.job_reader import JobFilter, JobReader
from tests.http.seeded import seed

FILTERS = {
    "none, newest first": ({}, "cba"),
    "words in any order and case": ({"words": "100% STRASSE"}, "a"),
    "words are not patterns": ({"words": "%a"}, ""),
    "the answer": ({"words": "never"}, "b"),
    "the signature": ({"words": "sigsegv"}, "b"),
    "a grid's error": ({"words": "keyerror"}, "c"),
    "not the names of fields": ({"words": "summary"}, ""),
    "a package": ({"package": "toy"}, "ba"),
    "a state": ({"state": State.CANCELLED}, "a"),
    "a kind": ({"kind": Kind.NEVER_WORKED}, "b"),
    "all must hold": ({"package": "toy", "words": "keyerror"}, ""),
}


@pytest.mark.parametrize(("wanted", "expected"), FILTERS.values(), ids=FILTERS)
def test_jobs_are_found(database, wanted, expected):
    seed(database, "a", "pf", title="a Straße at 100%", state=State.CANCELLED)
    finding = {"kind": "never_worked", "summary": "Never worked.", "signature": "SIGSEGV"}
    seed(database, "b", "ff", finding=finding)
    seed(database, "c", "pf", package="cog", error="KeyError: 'x'")
    search = JobReader(database)
    assert "".join(job.title[0] for job in search.find(JobFilter(**wanted), 10)) == expected
    assert search.packages() == ["cog", "toy"]
