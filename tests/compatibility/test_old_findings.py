"""A finding that has only sentences keeps them, and gains the fields that the views read."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from bisectrix.report.badge import badge
from bisectrix.report.markdown import markdown
from bisectrix.store.database import Database
from bisectrix.store.job_reader import JobReader

LACKS = "It reads `a.csv`. Ask for a script that makes it, or for the file. It has no `main`."
OUTCOMES = {"fail": "Prints 4 5", "other": "KeyError: 'a b'", "pass": "Prints nothing"}
TIMELINE = [
    {"first": f"1.{n}", "last": f"1.{n}", "verdict": verdict, "outcome": outcome}
    for n, (verdict, outcome) in enumerate(OUTCOMES.items())
]
STORED = [
    (
        {"kind": "inconclusive", "summary": LACKS},
        ["**Could you post a script that makes it, or the file?**"],
    ),
    (
        {"kind": "inconclusive", "summary": "1.9 prints a <= b, which may be right or wrong."},
        ["which may be right or wrong."],
    ),
    (
        {"kind": "regression", "summary": "S.", "symptom": "The script prints 4 in place of 3"},
        ["Counted as the bug: it prints `4` in place of `3`."],
    ),
    (
        {"kind": "never_worked", "summary": "Never worked: fails.", "timeline": TIMELINE},
        [">never worked<", "✗ prints `4 5` |", "`KeyError: 'a b'` |", "✓ prints nothing |"],
    ),
]


def test_the_sentences_of_stored_findings_become_fields(tmp_path):
    path = tmp_path / "bisectrix.db"
    path.write_bytes(gzip.decompress((Path(__file__).parent / "reports-0010.db.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as old, old:
        ids = [row[0] for row in old.execute("SELECT id FROM job")]
        for job_id, (finding, _) in zip(ids, STORED, strict=True):
            old.execute("UPDATE job SET finding = ? WHERE id = ?", (json.dumps(finding), job_id))
        why_not = "options = json_set(options, '$.reported.why_not', ?)"
        old.execute(f"UPDATE job SET {why_not} WHERE id = ?", (LACKS, ids[0]))
    with closing(Database(tmp_path)) as database:
        jobs = list(map(JobReader(database).get, ids))
    for job, (stored, pieces) in zip(jobs, STORED, strict=True):
        assert job.finding.summary == stored["summary"]
        assert [one for one in pieces if one not in markdown(job) + badge(job)] == []
    reported = jobs[0].request.reported
    assert (reported.why_not, reported.question) == (
        jobs[0].finding.summary,
        jobs[0].finding.question,
    )
