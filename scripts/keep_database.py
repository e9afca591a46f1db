"""Keep a small database of today's schema, with what REST says of it, for the upgrade test."""

import gzip
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.cli import publish  # noqa: E402
from tests.support.index import Index  # noqa: E402
from tests.support.service import Service  # noqa: E402

KEPT = ROOT / "tests/compatibility"
SCRIPT = "import sample\nsample.check()\n"


def rows_by_table(path):
    with closing(sqlite3.connect(path)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {t: database.execute(f'SELECT count(*) FROM "{t}"').fetchone()[0] for [t] in tables}


def fill(service):
    """Gives the paths whose answers must stay as they are."""
    options = {"python": "3.11", "source_url": "https://example.org/1"}
    bisection = service.run(SCRIPT, files={"data.txt": "naïve"}, **options)
    grid = service.run(SCRIPT, axes={"sample": ["1.0", "1.3"], "env.MODE": ["", "on"]}, **options)
    overrule = {"verdict": "other", "reason": "Another cause."}
    service.client.put(
        f"/api/v1/jobs/{grid['id']}/cells/1/overrule", json=overrule
    ).raise_for_status()
    service.ended(grid["id"])
    paths = ["/api/v1/jobs", "/api/v1/grid?package=sample"]
    for job in (bisection, grid):
        paths.append(path := f"/api/v1/jobs/{job['id']}")
        paths += [f"{path}/cells/{cell['number']}" for cell in job["cells"]]
    return paths


def main(work):
    with Index(work / "index") as index:
        publish(index, "ppuffp")
        settings = {"index": index.url, "sandbox": "bubblewrap"}
        with Service(work / "home", work / "cache", **settings) as service:
            answers = {path: service.client.get(path).json() for path in fill(service)}
    copy = work / "copy.db"
    with closing(sqlite3.connect(work / "home/bisectrix.db")) as database:
        [schema] = database.execute("SELECT version_num FROM alembic_version").fetchone()
        database.execute("VACUUM INTO ?", (str(copy),))
    target = KEPT / f"schema-{schema}.db.gz"
    if target.exists():
        sys.exit(f"{target} is kept already, and must not change.")
    target.write_bytes(gzip.compress(copy.read_bytes(), mtime=0))
    expected = {"token": service.token, "rows": rows_by_table(copy), "answers": answers}
    (KEPT / f"schema-{schema}.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
