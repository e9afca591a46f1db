"""The database on an old SQLite, and on a network file system."""

import ast
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import bisectrix
from bisectrix.model.request import JobRequest
from bisectrix.store.database import Database
from bisectrix.store.jobs import JobStore
from tests.support.old_sqlite import NEWER_SQL


@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM job RETURNING id", "ALTER TABLE job DROP COLUMN title", "SELECT unixepoch()"],
)
def test_any_test_that_runs_sql_newer_than_sqlite_3_34_fails(database, statement):
    with pytest.raises(AssertionError, match=r"3\.34 has no"), database.write() as session:
        session.connection().exec_driver_sql(statement)


def test_the_source_has_no_such_sql_where_only_another_process_runs_it():
    newer_calls = r"\.returning\(|(?<![\w.])op\.drop_column|full=True"
    for path in Path(bisectrix.__file__).parent.rglob("*.py"):
        text = path.read_text()
        if "sqlite3" in text or re.search("from (sqlalchemy|sqlmodel|alembic)", text):
            values = (getattr(node, "value", None) for node in ast.walk(ast.parse(text)))
            sql = [x for x in values if isinstance(x, str) and re.match("[A-Z]{4,} ", x)]
            sql += re.findall(r"\bfunc\.(\w+\()", text)
            assert not [*filter(NEWER_SQL.search, sql), *re.findall(newer_calls, text)], path


def test_a_home_on_nfs_keeps_its_jobs_and_gets_no_write_ahead_log(tmp_path, monkeypatch):
    def add(database):
        return JobStore(database).add(JobRequest(script="pass"), "a title", None)

    home = tmp_path / "home"
    with closing(Database(home)) as local:
        jobs = [add(local)]
        assert home.joinpath("bisectrix.db-wal").exists()
    mounts = [("/", "ext4"), (str(tmp_path), "nfs4"), (f"{home}2", "ext4")]
    mounts = [SimpleNamespace(mountpoint=place, fstype=kind) for place, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)
    with closing(Database(home)) as one, closing(Database(home)) as other:
        with ThreadPoolExecutor(4) as threads:
            jobs += threads.map(add, [one, other] * 4)
        assert [JobStore(one).get(job).title for job in jobs] == ["a title"] * 9
        assert not [*home.glob("*-wal"), *home.glob("*-shm")]
    with closing(sqlite3.connect(home / "bisectrix.db")) as plain:
        assert plain.execute("PRAGMA journal_mode").fetchone() == ("delete",)
