"""What was released keeps working: names, stored data, and the keys of stored runs."""

import gzip
import json
from pathlib import Path

import pytest

from bisectrix_runner.contract import Language, Lock, Needs, SandboxKind, Task, Wheel
from scripts.keep_database import rows_by_table
from scripts.snapshot_interface import present_names, released_names
from tests.support.service import Service

HERE = Path(__file__).parent


def test_no_public_name_is_removed():
    released, present = released_names(), present_names()
    assert sorted(released - present) == []
    assert sorted(present - released) == [], "run scripts/snapshot_interface.py"


def only_fields_of(old, new):
    """A later release may add fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: only_fields_of(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(only_fields_of, old, new))
    return new


@pytest.mark.parametrize("schema", ["0003", "0010", "0014", "0015"])
def test_a_released_database_opens_whole(schema, tmp_path, shared_cache):
    expected = json.loads((HERE / f"schema-{schema}.json").read_text())
    path = tmp_path / "home/bisectrix.db"
    path.parent.mkdir()
    path.write_bytes(gzip.decompress((HERE / f"schema-{schema}.db.gz").read_bytes()))
    settings = {"sandbox": "bubblewrap", "private": True}
    with Service(path.parent, shared_cache, token=expected["token"], **settings) as service:
        for route, answer in expected["answers"].items():
            found = service.client.get(route).json()
            assert only_fields_of(answer, found) == answer
    rows = rows_by_table(path)
    assert [table for table, count in expected["rows"].items() if rows[table] < count] == []


def test_stored_runs_are_still_found_by_their_key():
    lock = Lock("3.11", (Wheel("sample", "1.0", "sample-1.0-py3-none-any.whl", "", "ab" * 32),))
    needs = Needs(SandboxKind.DOCKER, 1, "H100")
    task = Task("pass\n", Language.PYTHON, lock, needs, files={"x": b"y"}, variables={"A": "b"})
    assert task.key == "a84bfb85ae38f1d70eba68ac9dfe33c2"
