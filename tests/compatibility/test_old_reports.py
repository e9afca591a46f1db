"""Jobs that a release made of bug reports keep their answers, also when they are judged again."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.service import Service
from tests.support.wheels import build_wheel

HERE = Path(__file__).parent
GOOD = """
def total(): return 3
def work(): pass
def refuse(): raise ValueError("the size is negative")
"""
BAD = """
def total(): return 40
def work(): raise ValueError("rows and columns do not agree")
def refuse(): pass
"""


def publish(folder):
    """The package of the reports in the database."""
    for number, source in enumerate([GOOD, BAD, BAD, GOOD]):
        build_wheel(folder, "sample", f"1.{number}", source)


@pytest.mark.bubblewrap
def test_old_reports_are_judged_as_before(tmp_path, shared_cache):
    kept = json.loads((HERE / "reports-0010.json").read_text())
    path = tmp_path / "home/bisectrix.db"
    path.parent.mkdir()
    path.write_bytes(gzip.decompress((HERE / "reports-0010.db.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM watch")  # which ties the jobs to their own index
    publish(tmp_path / "wheels")
    settings = {"sandbox": "bubblewrap", "index": tmp_path / "wheels"}
    with Service(path.parent, shared_cache, token=kept["token"], **settings) as service:
        for job_id, summary in kept["summaries"].items():
            job = service.job(job_id)
            assert job["finding"]["summary"] == summary
            number = next(cell["number"] for cell in job["cells"] if cell["verdict"] == "fail")
            overrule = f"/api/v1/jobs/{job_id}/cells/{number}/overrule"
            other = {"verdict": "other", "reason": "To judge it again."}
            service.client.put(overrule, json=other).raise_for_status()
            service.ended(job_id)
            service.client.delete(overrule).raise_for_status()
            found = service.ended(job_id)["finding"]
            assert (found["last_good"], found["first_bad"], found["fixed_in"]) == (
                "1.0",
                "1.1",
                "1.3",
            )
