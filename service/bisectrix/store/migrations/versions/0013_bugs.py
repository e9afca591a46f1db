"""Known bugs are records, and jobs that stored no symptom get one from their cells and runs.

The jobs are only marked as waiting. `bugs/filing.py` files them before any is read, and makes the
rows of the compatibility grid again.
"""

import json
import math
from typing import Any

import sqlalchemy as sa
from alembic import op

from bisectrix.judge.masks import differences, printed
from bisectrix.judge.outcomes import signature_of
from bisectrix.model.symptom import Printout
from bisectrix_runner.contract import Ending, Run

revision = "0013"
down_revision = "0012"

_HAS_ENDED = """
package IS NOT NULL AND json_extract(options, '$.verify') IS NULL
AND (state = 'done' OR earlier_finding IS NOT NULL)
"""
_CELLS = """
SELECT * FROM cell WHERE job_id = ? AND pins = '{}'
AND coalesce(json_extract(patch, '$.overlay.kind'), '') = '' ORDER BY number
"""
_RUNS = """
SELECT ending, exit_code, signal, stdout, stderr, facts FROM run
WHERE key = ? AND trial IN (SELECT value FROM json_each(?))
"""


def upgrade() -> None:
    _create_tables()
    sql = op.get_bind().exec_driver_sql
    sql(f"INSERT INTO sighting SELECT id, '', NULL, 0, '', NULL, '' FROM job WHERE {_HAS_ENDED}")
    lacking = "id, options, coalesce(finding, earlier_finding, '{}'), over, releases"
    for job in sql(f"SELECT {lacking} FROM job WHERE reproduction IS NULL AND {_HAS_ENDED}").all():
        cells, options, finding = sql(_CELLS, (job.id,)).all(), *map(json.loads, job[1:3])
        if symptom := _symptom(job, options, finding, cells):
            patch = json.loads(cells[0].patch or "{}")
            kept = {n: patch[n] for n in ("reading", "imports", "requirements") if n in patch}
            was_given_a_gpu = json.loads(cells[0].axes).get("gpu") == "any" and "gpu" not in options
            kept["axes"] = {"gpu": "any"} if was_given_a_gpu else {}
            stored = json.dumps({"symptom": symptom, "adjustments": kept})
            sql("UPDATE job SET reproduction = ? WHERE id = ?", (stored, job.id))


def _symptom(job: Any, options: Any, finding: Any, cells: Any) -> dict[str, Any] | None:
    failing = [cell for cell in cells if cell.failures]
    is_unanswered = finding.get("kind") in ("not_reproduced", "inconclusive")
    if not failing or (is_unanswered and not finding.get("remaining")):
        return None
    bad = max(failing, key=lambda cell: cell.failures == cell.runs)
    if options.get("expect"):
        return {"kind": "pattern", "regex": options["expect"]}
    if slow := finding.get("slowdown"):
        threshold = math.sqrt(slow["good_seconds"] * slow["bad_seconds"])
        return {"kind": "costlier", "threshold": threshold, "measure": slow["measured"]}
    if error := next(filter(None, map(signature_of, _runs(bad))), None):
        return error.as_symptom().model_dump(mode="json")
    if outputs := finding.get("outputs"):
        return _changed_output(job, outputs, bad, cells)
    name, _, message = bad.detail.partition(": ")
    if _runs(bad):  # it ended well, so it printed what a report quotes
        return {"kind": "wrong_output", "steps": [{"wrong": [f"...{message or name}..."]}]}
    return {"kind": "failure", "name": name, "message": message}


def _changed_output(job: Any, excerpts: Any, bad: Any, cells: Any) -> dict[str, Any] | None:
    """From the runs on either side, or from the finding's excerpts if their logs have expired."""
    order, axes = json.loads(job.releases), json.loads(bad.axes)
    values = {cell.number: json.loads(cell.axes).get(job.over) for cell in cells}
    cells = [cell for cell in cells if values[cell.number] in order]  # not the nightlies
    start = min((order.index(values[c.number]) for c in cells if c.failures), default=0)
    passing = [cell for cell in cells if cell.verdict == "pass" and cell.runs]
    if not passing:
        return None
    good = min(passing, key=lambda cell: abs(order.index(values[cell.number]) - start + 0.5))
    runs = _runs(good), _runs(bad)
    texts = [printed(r[0]) for r in runs] if all(runs) else [excerpts["good"], excerpts["bad"]]
    versions = json.loads(good.axes), axes
    before, after = (Printout(text=t, versions=v) for t, v in zip(texts, versions, strict=True))
    positions = differences(before, after)
    for output, own in zip((before, after), runs, strict=True):
        for run in own[1:]:  # what differs between the runs of one release is chance
            positions -= differences(output, Printout(text=printed(run), versions=output.versions))
    if not positions:
        return None
    return {
        "kind": "changed_output",
        "good": {"text": texts[0], "versions": versions[0]},
        "bad": {"text": texts[1], "versions": versions[1]},
        "positions": sorted(positions),
        "over": job.over,
        "before": order[:start],
    }


def _runs(cell: Any) -> list[Run]:
    rows = op.get_bind().exec_driver_sql(_RUNS, (cell.run_key, cell.trials or "[]"))
    return [
        Run(Ending(r.ending), r.exit_code, r.signal, r.stdout, r.stderr, facts=json.loads(r.facts))
        for r in rows
    ]


def _create_tables() -> None:
    def required(*names: str, kind: Any = sa.String) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind(), nullable=False) for name in names]

    op.execute("DELETE FROM grid_mark")
    op.drop_table("grid_entry")
    op.create_table(
        "bug",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("title", sa.String()),
        *required("title_is_public", kind=sa.Boolean),
        sa.Column("merged_into", sa.String(), sa.ForeignKey("bug.id", ondelete="CASCADE")),
    )
    op.create_table(
        "sighting",
        sa.Column("job_id", sa.String(), sa.ForeignKey("job.id", ondelete="CASCADE")),
        *required("script"),
        sa.Column("bug_id", sa.String(), sa.ForeignKey("bug.id")),
        *required("shows_bug", kind=sa.Boolean),
        *required("title"),
        sa.Column("source_url", sa.String()),
        *required("content"),
        sa.PrimaryKeyConstraint("job_id"),
    )
    op.create_table(
        "grid_entry",
        sa.Column("id", sa.Integer(), primary_key=True),
        *required("package", "bug_id", "title"),
        *required("job_count", "release_count", kind=sa.Integer),
        *required("words", "content"),
        sa.ForeignKeyConstraint(["bug_id"], ["bug.id"], ondelete="CASCADE"),
    )
    op.create_index("ix_grid_entry_search", "grid_entry", ["package", "id", "words"])
    indexed = {"bug": ["merged_into"], "sighting": ["script", "bug_id"], "grid_entry": ["bug_id"]}
    for table, columns in indexed.items():
        for column in columns:
            op.create_index(f"ix_{table}_{column}", table, [column])
