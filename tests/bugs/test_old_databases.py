"""The bugs of a released database are filed from its jobs, which may have stored no symptom."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bisectrix.app import App
from bisectrix.bugs.filing import JobsAndBugs
from bisectrix.bugs.grid import GridQuery, GridStore
from bisectrix.settings import load_settings
from bisectrix.store.database import Database
from tests.support.cli import BUG, FINE, publish
from tests.support.wheels import build_wheel

RELEASED = Path(__file__).parents[1] / "compatibility/schema-0003.db.gz"
BISECTION = "b412fee868ac"  # passes on 1.0 and 1.1, and fails on 1.3 and 1.4
ALL_PASS = "UPDATE cell SET verdict = 'pass', failures = 0, detail = '' WHERE job_id = 'later'"
OTHER_RUNS = "UPDATE cell SET run_key = 'other' WHERE job_id = 'later'"
AS_A_GRID = "UPDATE job SET mode = 'grid', finding = NULL, over = NULL WHERE id = 'later'"
ONLY_PRINTS = (
    "UPDATE run SET stdout = exit_code + 1, exit_code = 0, stderr = ''",
    "UPDATE job SET finding = json_set(finding, '$.outputs', json_object('good', '1', 'bad', '2'))",
)


def with_option(name, value):
    changed = f"json_set(options, '$.{name}', json('{json.dumps(value)}'))"
    return f"UPDATE job SET options = {changed} WHERE id = 'later'"


def upgraded_rows(home, statements):
    """After these have changed a later copy of the bisection."""
    path = home / "bisectrix.db"
    path.write_bytes(gzip.decompress(RELEASED.read_bytes()))
    with closing(sqlite3.connect(path)) as old, old:
        old.executescript(
            f"""
            DELETE FROM job WHERE id != '{BISECTION}';
            CREATE TEMP TABLE j AS SELECT * FROM job;
            UPDATE j SET number = 9, id = 'later', finished_at = '2099-01-01 00:00:00.000000';
            CREATE TEMP TABLE c AS SELECT * FROM cell WHERE job_id = '{BISECTION}';
            UPDATE c SET job_id = 'later';
            INSERT INTO job SELECT * FROM j;
            INSERT INTO cell SELECT * FROM c;
            {";".join(statements)}
            """
        )
    with closing(Database(home)) as database:
        JobsAndBugs(database)
        return GridStore(database).rows(GridQuery("sample"), 10)


@pytest.mark.bubblewrap
@pytest.mark.parametrize("logs", ["", "DELETE FROM run"], ids=["with logs", "logs expired"])
def test_a_job_of_schema_0003_can_be_verified(tmp_path, index, shared_cache, logs):
    (tmp_path / "home").mkdir()
    upgraded_rows(tmp_path / "home", [logs])
    publish(index, "ppuffp")
    settings = load_settings(
        home=tmp_path / "home", cache=shared_cache, index=index.url, sandbox="bubblewrap"
    )
    with App(settings) as app:
        for verdict, source in {"pass": FINE, "fail": BUG}.items():
            wheel = build_wheel(tmp_path / verdict, "sample", "1.4", source)
            with app.jobs.running(app.jobs.verification(BISECTION, wheel, None, None)) as worker:
                worker.ended.wait()
            assert app.jobs.store.get(worker.job_id).verdict == verdict


LATER_JOBS = {
    "a workaround": [ALL_PASS, OTHER_RUNS, AS_A_GRID, with_option("env", {"SAFE": "1"})],
    "cancelled": [ALL_PASS, "UPDATE job SET state = 'cancelled' WHERE id = 'later'"],
    "a grid of a script that only prints": [*ONLY_PRINTS, ALL_PASS, AS_A_GRID],
}


@pytest.mark.parametrize("statements", LATER_JOBS.values(), ids=LATER_JOBS)
@pytest.mark.parametrize("logs", ["", "DELETE FROM run"], ids=["with logs", "logs expired"])
def test_a_bug_that_a_later_job_had_hidden_is_back(tmp_path, statements, logs):
    [row] = upgraded_rows(tmp_path, [*statements, logs])
    failing = [cell.axes["sample"] for cell in row.cells if cell.verdict == "fail"]
    assert (failing, row.finding.first_bad, row.job_id) == (["1.3", "1.4"], "1.3", BISECTION)


@pytest.mark.parametrize("statement", ["", with_option("expect", "sum")])
def test_old_jobs_that_fail_alike_are_one_bug(tmp_path, statement):
    [row] = upgraded_rows(tmp_path, [statement])
    assert row.job_count == 2
